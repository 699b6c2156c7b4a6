"""launch/mpirun: where it puts ranks, and how it stops them."""

import os
import shlex
import signal
import subprocess
import time
from pathlib import Path

import pytest
from clusters import MPIRUN, ON_PATH, assert_as_unbroken, beside, needs_hosts, steps_logged
from harness import ENVIRONMENT, run


def stand_in(folder, name, script):
    (folder / name).write_text(f"#!/bin/bash\n{script}\n")
    (folder / name).chmod(0o755)


@pytest.fixture
def plan(tmp_path):
    """The mpirun options for imagined hosts, named by their GPUs and NUMA nodes as in g4n2."""
    # It answers the survey by running it once for each host.
    survey = """
    while [[ $1 != --host ]]; do shift; done
    rank=0
    for host in ${2//,/ }; do host=$host OMPI_COMM_WORLD_RANK=$((rank++)) "${@:7}"; done"""
    stand_in(tmp_path, "mpirun", survey)
    stand_in(tmp_path, "nvidia-smi", "seq -f 'GPU %g: H100' ${host:1:1}")
    stand_in(tmp_path, "lscpu", "echo '# Node'; seq ${host:3:1}; seq ${host:3:1}")
    stand_in(tmp_path, "nproc", "getconf _NPROCESSORS_ONLN")

    def options(*words, status=0, **env):
        env = {"PATH": f"{tmp_path}:{ON_PATH['PATH']}", "CUDA_VISIBLE_DEVICES": "0,1,2,3"} | env
        result = run(MPIRUN, "--dry-run", *words, env=env, status=status)
        return " ".join(shlex.split(result.stdout)) or result.stderr

    return options


@pytest.mark.parametrize(
    ("words", "wanted"),
    [
        ("-H g4n1,g2n1 train c", "--host g4n1:4,g2n1:2 -n 6 --map-by slot --bind-to none"),
        ("-H g4n2a,g4n2b train c", "-n 8 --map-by ppr:2:numa --rank-by slot --bind-to numa"),
        ("-H g4n2,g2n2 train c", "-n 6 --map-by slot --bind-to none"),
        ("-H g8n1 train c", "--host g8n1:4 "),
        ("-H g0n2 train c", "--host g0n2:2 -n 2 --map-by ppr:1:numa"),
        ("-H g4n1 train c run.backend=cpu", "--host g4n1:1 "),
        ("--hosts=g0n1:3,g4n1 --ranks-per-host 2 train c", "--host g0n1:3,g4n1:2 -n 5"),
        ("-H g0n1a,g0n1b -n 5 train c", "--host g0n1a:3,g0n1b:2 -n 5"),
        ("-H g0n1a,g0n1b -n 1 train c", "--host g0n1a:1 -n 1"),
        ("-H g0n1 --interface ib0 train c", "btl_tcp_if_include ib0 --mca oob_tcp_if_include ib0"),
        ("-H g0n1 --interface ib0 train c", "-x NCCL_SOCKET_IFNAME"),
    ],
)
def test_placement(plan, words, wanted):
    assert wanted in plan(*words.split())


def test_a_host_file_as_people_save_it(plan, tmp_path):
    text = "\ufeff# our hosts\r\ng0n1a slots=2 max_slots=8\r\n\r\n g0n1b:3 # new\r\ng0n1c\ng0n1c"
    (tmp_path / "hosts").write_bytes(text.encode())
    assert "--host g0n1a:2,g0n1b:3,g0n1c:2 " in plan("--hostfile", tmp_path / "hosts", "train", "c")


@pytest.mark.parametrize(
    ("words", "wanted"),
    [
        ("-n 0 train c", "-n must be a number from 1 up"),
        ("-H a:x train c", "the ranks of a must be a number"),
        ("-H -oProxyCommand=x train c", "is not a host"),
        ("-H , train c", "list of hosts is empty"),
        ("--hostfile missing train c", "cannot read the host file missing"),
        ("-H a:2 -n 3 train c", "keep one"),
        ("--fast yes train c", "unknown option --fast"),
        ("-n 2", "no command"),
        ("train : id", "a lone ':'"),
    ],
)
def test_bad_usage(plan, words, wanted):
    assert wanted in plan(*words.split(), status=2)


def test_an_error_comes_alone_with_its_status(job):
    stderr = run(MPIRUN, "-n", 2, "train", "job.yaml", "epocs=1", env=ON_PATH, status=2).stderr
    assert stderr.startswith("lockstep: error: ") and stderr.count("\n") == 1, stderr


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT], ids=lambda number: number.name)
def test_a_signal_to_the_group_leaves_a_checkpoint(job, number):
    """As from Ctrl-C or a service manager, which would reach a bare mpirun too."""
    command = ["env", "--default-signal=INT", MPIRUN, "-n", "2", "train", "job.yaml"]
    options = {"env": ENVIRONMENT | ON_PATH, "stdout": subprocess.DEVNULL}
    with subprocess.Popen(command, start_new_session=True, **options) as launcher:
        log = Path("run/metrics.jsonl")
        while launcher.poll() is None and not (log.exists() and log.stat().st_size):
            time.sleep(0.05)
        os.killpg(launcher.pid, number)
        assert launcher.wait(60) == 75
    assert Path("run/checkpoint.safetensors").exists()
    steps = steps_logged("run")[-1] + 7
    run(MPIRUN, "-n", 3, "train", "job.yaml", f"steps={steps}", env=ON_PATH)
    assert_as_unbroken("run")


@needs_hosts
@pytest.mark.slow
def test_hosts_without_a_shared_disk_resume(job):
    script = """
    cp -r train job.yaml hosts/algo-1/ml
    mkdir hosts/algo-2/ml/train
    train() { on algo-1 env -C /opt/ml "$LAUNCH/mpirun" "${@:2}" train job.yaml steps=$1; }
    train 20 -H algo-1,algo-2
    train 45 -H algo-1,algo-2:2 --interface eth0
    """
    beside("with-hosts", "--sshd", script)
    summary = assert_as_unbroken("hosts/algo-1/ml/run")
    assert [rank["host"] for rank in summary["ranks"]] == ["algo-1", "algo-2", "algo-2"]
    assert not list(Path("hosts/algo-2/ml").rglob("*.safetensors"))


@needs_hosts
@pytest.mark.slow
def test_a_stop_while_hosts_are_being_reached_is_not_success(job):
    script = """
    # The first call is the launcher's survey, and the second starts the job.
    printf '%s\\n' '#!/bin/sh' 'mkdir surveyed || { touch called; sleep 1; }' 'exec ssh "$@"' >slow
    chmod +x slow
    on algo-1 "$LAUNCH/mpirun" -H algo-1,algo-2 --ssh "$PWD/slow" train job.yaml &
    await test -e called
    kill -TERM $!
    wait $! || echo $?
    """
    assert beside("with-hosts", "--sshd", script).stdout == "75\n"
