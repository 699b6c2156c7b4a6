"""Jobs that are killed, frozen, slowed and cut off, or whose disk fails them."""

import os
import random
import re
import signal
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from clusters import assert_as_unbroken, beside, needs_hosts, steps_logged
from harness import BUILD, ENVIRONMENT, PROGRAM, launcher, lockstep, refusal, run

pytestmark = pytest.mark.slow

RANK_2 = "$(pgrep -x lockstep --ns $(<$HOSTS_TMP/pid/algo-3) --nslist net)"
SILENT, KILLED = "rank 2 on algo-3 has been silent", "rank 2 .* algo-3 exited on signal 9"


@needs_hosts
@pytest.mark.parametrize(
    ("start", "fault", "message", "sharded"),
    [
        ("$LAUNCH/mpirun", f"kill -STOP {RANK_2}", SILENT, False),
        ("$LAUNCH/mpirun", f"kill -STOP {RANK_2}", SILENT, True),
        ("$LAUNCH/mpirun", f"kill -KILL {RANK_2}", KILLED, False),
        ("bare_mpirun", f"kill -KILL {RANK_2}", KILLED, False),
        ("$LAUNCH/mpirun", "ip link set algo-3 down", SILENT, True),
        ("bare_mpirun", "ip link set algo-3 down", SILENT, False),
    ],
    ids=["frozen", "frozen-shard", "killed", "killed-bare", "cut-shard", "cut-bare"],
)
def test_a_lost_rank_ends_the_job_and_is_named(job, start, fault, message, sharded):
    words = f"train job.yaml timeout=3s shard_weights={str(sharded).lower()}"
    script = f"""
    bare_mpirun() {{ mpirun --bind-to none "${{@:1:2}}" "$(type -P lockstep)" "${{@:3}}"; }}
    export -f bare_mpirun
    on algo-1 bash -c '{start} -H algo-1,algo-2,algo-3 {words} 2>&1 >/dev/null |
        cat >&2; exit $PIPESTATUS' &
    await training run
    {fault}
    SECONDS=0
    wait $! || echo $? $SECONDS
    no_ranks() {{ ! pgrep -x -r R,S,T,D lockstep >/dev/null; }}
    await no_ranks
    """
    result = beside("with-hosts", "-n 3 --sshd", script)
    status, seconds = map(int, result.stdout.split())
    assert status in (1, 137) and seconds < 15, result.stderr
    assert re.search(message, " ".join(result.stderr.split())), result.stderr
    assert result.stderr.count("lockstep: error: ") <= 1, result.stderr
    assert start == "bare_mpirun" or "***" not in result.stderr, result.stderr


def descendants(pid):
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    children = [int(word) for path in lists for word in path.read_text().split()]
    return children + [grandchild for child in children for grandchild in descendants(child)]


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def test_thirty_kills_at_random_moments_change_nothing(job):
    chance, ranks, saved = random.Random(5), 0, 0
    for _ in range(30):
        ranks = chance.choice([count for count in (1, 2, 3, 4) if count != ranks])
        command = [*launcher(ranks), PROGRAM, "train", "job.yaml", "checkpoint_every=1"]
        # Killed ranks leave their shared memory behind.
        env = ENVIRONMENT | {"TMPDIR": str(job), "OMPI_MCA_btl_vader_backing_directory": str(job)}
        with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as process:
            # One kill in four falls while it starts or resumes.
            if chance.random() > 0.25:
                for _ in range(2):  # by the second, the first is saved
                    assert any(line.startswith("step ") for line in process.stdout)
                saved += 1
            time.sleep(chance.uniform(0, 0.15))
            assert process.poll() is None
            process.send_signal(signal.SIGSTOP)  # so that mpirun starts no more
            victims = [*descendants(process.pid), process.pid]
            for pid in victims:
                os.kill(pid, signal.SIGKILL)
        while any(map(is_running, victims)):
            time.sleep(0.01)
    reached = Path("run/metrics.jsonl").read_text().count('"event":"step"')
    assert reached >= saved > 15
    lockstep("train", "job.yaml", f"steps={reached + 5}", ranks=2)
    assert steps_logged("run")[-1] == reached + 5
    assert_as_unbroken("run")


@needs_hosts
def test_a_full_disk_leaves_the_last_checkpoint_whole(job):
    script = """
    mkdir disk
    mount -t tmpfs -o size=1m tmpfs disk
    train() { mpirun --oversubscribe -n 2 lockstep train job.yaml output=disk/run "$@"; }
    train steps=5
    cp disk/run/checkpoint.safetensors good
    cat /dev/zero >disk/filler 2>/dev/null || truncate --size -8K disk/filler
    train steps=10 2>stderr || echo $? >status
    cmp good disk/run/checkpoint.safetensors
    ls disk/run >left
    rm disk/filler
    train steps=10
    cp -r disk/run .
    """
    assert "after step 5" in beside("with-hosts", "-n 1", script).stderr
    stderr = Path("stderr").read_text()
    assert Path("status").read_text() == "1\n" and stderr.count("lockstep: error: ") == 1, stderr
    assert "checkpoint.safetensors: cannot write: No space left on device; free some" in stderr
    assert "partial" not in Path("left").read_text()
    assert_as_unbroken("run")


def test_a_slow_checkpoint_is_no_hang(job):
    slowed = ["env", f"LD_PRELOAD={BUILD}/tests/launch/libslow_disk.so", PROGRAM]
    result = run(*launcher(2), *slowed, "train", "job.yaml", "steps=2", "timeout=1s")
    assert result.stderr.count("syncing slowly") >= 2


@contextmanager
def training(ranks, *words):
    """A job that has taken its first step."""
    command = [*launcher(ranks), PROGRAM, "train", "job.yaml", *words]
    with open("stdout", "w") as stdout, open("stderr", "w") as stderr:
        process = subprocess.Popen(command, env=ENVIRONMENT, stdout=stdout, stderr=stderr)
    try:
        while "\nstep " not in Path("stdout").read_text():
            assert process.poll() is None, Path("stderr").read_text()
            time.sleep(0.05)
        yield process
    finally:
        process.terminate()
        process.wait(60)


def test_two_jobs_cannot_write_one_folder(job):
    with training(1) as first:
        assert "another job is writing to run" in refusal("train", "job.yaml", "--restart", ranks=2)
    assert first.returncode == 75
    assert steps_logged("run")[0] == 1


def test_a_second_interrupt_ends_a_job_that_cannot_stop(job):
    with training(2) as mpirun:
        rank, frozen = descendants(mpirun.pid)
        os.kill(frozen, signal.SIGSTOP)
        os.kill(rank, signal.SIGINT)
        time.sleep(0.5)
        assert is_running(rank)
        os.kill(rank, signal.SIGINT)
        assert mpirun.wait(30) == 130


def test_a_straggler_is_named(job):
    with training(2, "batch_size=512", "shuffle=false") as mpirun:
        slow = max(descendants(mpirun.pid))
        deadline = time.monotonic() + 60
        while "straggler" not in Path("stderr").read_text() and time.monotonic() < deadline:
            os.kill(slow, signal.SIGSTOP)
            time.sleep(0.05)
            os.kill(slow, signal.SIGCONT)
            time.sleep(0.003)
        rank = re.search(rb"OMPI_COMM_WORLD_RANK=(.)", Path(f"/proc/{slow}/environ").read_bytes())
        assert f"warning: rank {int(rank[1])} on " in Path("stderr").read_text()
