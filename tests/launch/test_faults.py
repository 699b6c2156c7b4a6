"""Jobs that are killed, frozen and cut off."""

import os
import random
import signal
import subprocess
import time
from pathlib import Path

import pytest
from clusters import assert_as_unbroken, beside, needs_hosts, steps_logged
from harness import ENVIRONMENT, PROGRAM, launcher, lockstep

pytestmark = pytest.mark.slow

RANK_2 = "$(pgrep -x lockstep --ns $(<$HOSTS_TMP/pid/algo-3) --nslist net)"


@needs_hosts
@pytest.mark.parametrize(
    ("start", "fault", "message"),
    [
        ("$LAUNCH/mpirun", f"kill -STOP {RANK_2}", "rank 2 on algo-3 has been silent"),
        ("$LAUNCH/mpirun", f"kill -KILL {RANK_2}", "rank 2 "),
        ("$LAUNCH/mpirun", "ip link set algo-3 down", "rank 2 on algo-3 has been silent"),
        ("bare_mpirun", "ip link set algo-3 down", "rank 2 on algo-3 has been silent"),
    ],
    ids=["frozen", "killed", "cut", "cut-under-bare-mpirun"],
)
def test_a_lost_rank_ends_the_job_and_is_named(job, start, fault, message):
    script = f"""
    bare_mpirun() {{ mpirun --bind-to none "${{@:1:2}}" "$(type -P lockstep)" "${{@:3}}"; }}
    export -f bare_mpirun
    on algo-1 bash -c '{start} -H algo-1,algo-2,algo-3 train job.yaml timeout=3s 2>&1 >/dev/null |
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
    assert message in result.stderr and result.stderr.count("lockstep: error: ") <= 1, result.stderr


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
    chance, ranks = random.Random(5), 0
    for _ in range(30):
        ranks = chance.choice([count for count in (1, 2, 3, 4) if count != ranks])
        command = [*launcher(ranks), PROGRAM, "train", "job.yaml", "checkpoint_every=1"]
        # Killed ranks leave their shared memory behind.
        env = ENVIRONMENT | {"TMPDIR": str(job), "OMPI_MCA_btl_vader_backing_directory": str(job)}
        with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as process:
            # One kill in four falls while it starts or resumes.
            if chance.random() > 0.25:
                assert any(line.startswith("step ") for line in process.stdout)
            time.sleep(chance.uniform(0, 0.15))
            assert process.poll() is None
            process.send_signal(signal.SIGSTOP)  # so that mpirun starts no more
            victims = [*descendants(process.pid), process.pid]
            for pid in victims:
                os.kill(pid, signal.SIGKILL)
        while any(map(is_running, victims)):
            time.sleep(0.01)
    reached = Path("run/metrics.jsonl").read_text().count('"event":"step"')
    assert reached > 30
    lockstep("train", "job.yaml", f"steps={reached + 5}", ranks=2)
    assert steps_logged("run")[-1] == reached + 5
    assert_as_unbroken("run")
