"""launch/mpirun: where it puts ranks, and how it stops them."""

import json
import os
import shlex
import signal
import subprocess
import sys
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
    stand_in(
        tmp_path, "lscpu", "echo '# Node,CPU'; seq -f %g,0 ${host:3:1}; seq -f %g,1 ${host:3:1}"
    )
    stand_in(tmp_path, "uname", "echo $host")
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
        ("-H g4n2a,g4n2b train c", "--host g4n2a:4,g4n2b:4 -n 8 "),
        ("-H g4n2,g2n2 train c", "--host g4n2:4,g2n2:2 -n 6 "),
        ("-H g8n1 train c", "--host g8n1:4 "),
        ("-H g0n2 train c", "--host g0n2:2 -n 2 "),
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


@pytest.mark.skipif(os.cpu_count() < 2, reason="needs two CPUs")
@pytest.mark.skipif(len(os.sched_getaffinity(0)) < os.cpu_count(), reason="needs every CPU")
@pytest.mark.parametrize(
    ("words", "cpus"), [("", [{0}, {1}]), ("-n 4", [{0}, {0}, {1}, {1}]), ("-n 3", [None] * 3)]
)
def test_ranks_are_bound_to_the_nodes_that_have_cpus(tmp_path, words, cpus):
    """Each of two sockets has a node with its CPU, and a node that is only memory."""
    stand_in(tmp_path, "lscpu", "printf '%s\\n' '# Node,CPU' 2,1 0,0")
    report = "import os; print([$OMPI_COMM_WORLD_RANK, *os.sched_getaffinity(0)])"
    stand_in(
        tmp_path, "lockstep", f'exec {sys.executable} -c "{report}" >$OMPI_COMM_WORLD_RANK.out'
    )
    env = {"PATH": f"{tmp_path}:{ON_PATH['PATH']}", "CUDA_VISIBLE_DEVICES": ""}
    env["HWLOC_SYNTHETIC"] = "package:2 [numa] [numa] core:1 pu:1"
    command = [MPIRUN, *words.split(), "train", "c"]
    if words == "-n 4":  # what --dry-run prints does the same
        command = ["sh", "-c", run(MPIRUN, "--dry-run", *command[1:], env=env).stdout]
    run(*command, env=env, cwd=tmp_path)
    found = sorted(json.loads(path.read_text()) for path in tmp_path.glob("*.out"))
    assert [set(line[1:]) for line in found] == [each or os.sched_getaffinity(0) for each in cpus]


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


@pytest.mark.parametrize("streams", ["2>&1 | head -n 1", ">&- 2>&-"])
def test_a_job_outlives_the_reader_of_its_log(job, streams):
    chatter = "for n in {1..30}; do echo $n; echo $n >&2; sleep 0.02; done; touch ended"
    stand_in(job, "lockstep", chatter)
    env = {"PATH": f"{job}:{ON_PATH['PATH']}"}
    run("bash", "-o", "pipefail", "-c", f"{MPIRUN} -n 2 train job.yaml {streams}", env=env)
    assert Path("ended").exists()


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


@needs_hosts
@pytest.mark.slow
def test_hosts_that_share_a_hostname_go_by_the_names_given(job):
    script = """
    for k in 1 2 3; do on algo-$k hostname box; done
    on algo-1 rm /root/.ssh/authorized_keys # it must not ssh to itself
    on algo-1 "$LAUNCH/mpirun" -H algo-1,algo-2:2,10.77.0.3 train job.yaml steps=5
    """
    assert not beside("with-hosts", "-n 3 --sshd", script).stderr
    hosts = [rank["host"] for rank in assert_as_unbroken("run")["ranks"]]
    assert hosts == ["box", "algo-2", "algo-2", "10.77.0.3"]


@needs_hosts
@pytest.mark.slow
@pytest.mark.skipif("LOCKSTEP_MANY_HOSTS" not in os.environ, reason="set LOCKSTEP_MANY_HOSTS")
def test_beyond_64_hosts_only_the_first_needs_ssh(job):
    script = """
    rm "$HOSTS_TMP"/algo-{2..67}/root-ssh/id_ed25519
    on algo-1 "$LAUNCH/mpirun" -H "$(echo algo-{1..67})" train job.yaml steps=2
    """
    beside("with-hosts", "-n 67 --sshd", script)
    assert len({rank["host"] for rank in assert_as_unbroken("run")["ranks"]}) == 67
