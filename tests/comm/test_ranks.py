"""The collectives and the watchdog, on several processes."""

import os
import signal
import socket
import subprocess
import time

import pytest
from harness import BUILD, ENVIRONMENT, launcher, run

MISBEHAVE = BUILD / "tests" / "comm" / "misbehave"
HOST = socket.gethostname()


@pytest.mark.parametrize(("ranks", "transport"), [(2, "vader"), (3, "tcp"), (5, "vader")])
def test_collectives(ranks, transport):
    env = {
        "CMOCKA_TEST_ABORT": "1",
        "OMPI_MCA_btl": f"self,{transport}",
        "OMPI_MCA_btl_tcp_if_include": "lo",
    }
    result = run(*launcher(ranks), BUILD / "tests" / "bin" / "test_comm", env=env)
    assert (result.stdout + result.stderr).count("PASSED") == ranks


@pytest.mark.threaded
@pytest.mark.parametrize(
    ("how", "culprit", "ranks", "message"),
    [
        ("freeze", 2, 4, f"rank 2 on {HOST} has been silent for 1"),
        ("freeze", 0, 3, f"rank 0 on {HOST} has been silent for 1"),
        ("block", 1, 2, f"rank 1 on {HOST} has been silent for 1"),
        ("block", 0, 1, f"rank 0 on {HOST} has been stuck for 1"),
        ("starve", 2, 3, f"rank 2 on {HOST} has waited 1"),
        ("starve", 0, 1, f"rank 0 on {HOST} has waited 1"),
        ("deadlock", 1, 3, f"for one another: rank 1 on {HOST} waits for rank 0;"),
    ],
    ids=lambda value: str(value)[:8],
)
def test_a_hang_ends_the_job_with_one_message(how, culprit, ranks, message):
    stderr = run(*launcher(ranks), MISBEHAVE, how, culprit, status=1, timeout=50).stderr
    assert stderr.count("lockstep: error: ") == 1 and message in stderr, stderr


@pytest.mark.threaded
@pytest.mark.slow
def test_long_work_is_no_hang():
    run(*launcher(3), MISBEHAVE, "toil", 0)


@pytest.mark.threaded
@pytest.mark.slow
def test_a_slow_disk_is_no_hang():
    assert "the errand ran to its end" in run(*launcher(2), MISBEHAVE, "sync", 0, status=2).stderr


@pytest.mark.threaded
@pytest.mark.slow
def test_a_job_may_be_suspended_as_a_whole():
    command = [*launcher(2), MISBEHAVE, "suspend", "1"]
    with subprocess.Popen(command, env=ENVIRONMENT, stdout=subprocess.PIPE, text=True) as job:
        pids = [int(job.stdout.readline()) for _ in range(2)]
        for pid in pids:
            os.kill(pid, signal.SIGSTOP)
        time.sleep(3)
        for pid in pids:
            os.kill(pid, signal.SIGCONT)
        assert job.wait(50) == 0


def test_srun_without_pmix_is_refused():
    stderr = run(MISBEHAVE, "nothing", 0, env={"SLURM_STEP_NUM_TASKS": "4"}, status=2).stderr
    assert "--mpi=pmix" in stderr
