"""The program among pipes, closed streams and OpenMP's settings."""

import itertools
import os
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
from harness import ENVIRONMENT, PROGRAM, launcher, lockstep, metrics, run
from small_job import MODEL, RUN, contents, job, small_job, summary  # noqa: F401

CLOSINGS = [
    " ".join(chosen)
    for count in (1, 2, 3)
    for chosen in itertools.combinations(["<&-", ">&-", "2>&-"], count)
]
ANSWERING = [
    ["eval", MODEL, "right.h5", "--json"],
    ["inspect", "right.h5"],
    ["predict", MODEL, "right.h5", "--out", "/dev/stdout"],
    ["--version"],
    ["train", "--help"],
]
CORES = os.sched_getaffinity(0)


def redirected(redirection, *words, status=0):
    return run("sh", "-c", f'exec "$@" {redirection}', "sh", PROGRAM, *words, status=status)


@pytest.mark.parametrize("closing", CLOSINGS)
def test_closed_streams_put_nothing_into_files(closing):
    for epochs in (1, 2):  # resuming says things on stderr too
        redirected(closing, "train", "job.yaml", "profile=true", "log_every=1", f"epochs={epochs}")
    assert len(metrics(RUN, "step")) == 8 and not (RUN / ".lock").read_bytes()
    for text in (b"loss=", b"lockstep: ", b"backend: cpu ("):
        assert not [name for name, data in contents().items() if text in data]
    predict = ["predict", MODEL, "right.h5", "normalize=none", "--out"]
    redirected(closing, *predict, "closed.csv")
    lockstep(*predict, "open.csv")
    assert Path("closed.csv").read_bytes() == Path("open.csv").read_bytes()


@pytest.mark.parametrize("redirection", [">&-", ">/dev/full"])
def test_a_lost_answer_is_an_error_and_a_lost_log_is_not(redirection):
    redirected(redirection, "train", "job.yaml")
    for words in ANSWERING:
        assert "lockstep: error: " in redirected(redirection, *words, status=1).stderr


def without_reader(*words, **streams):
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing) as pipe:
        options = {"stdout": pipe, "stderr": pipe} | streams
        return subprocess.run([PROGRAM, *words], env=ENVIRONMENT, check=False, **options)


def test_work_goes_on_when_the_reader_of_the_log_leaves():
    assert without_reader("train", "job.yaml", "log_every=1").returncode == 0
    assert summary()["steps"] == 8
    assert without_reader("predict", MODEL, "right.h5", "--out", "out.csv").returncode == 0
    assert len(Path("out.csv").read_text().splitlines()) == 21
    assert without_reader("train", "job.yaml", "seed=1").returncode == 2


def test_the_reader_of_an_answer_leaves():
    job()
    for words in ANSWERING:
        ended = without_reader(*words, stderr=subprocess.PIPE)
        assert (ended.returncode, ended.stderr) == (-signal.SIGPIPE, b"")


@contextmanager
def training(*before, **env):
    """Gives the cores that each thread of each rank may use, once steps are being taken."""
    note_pid = ["sh", "-c", 'echo $$ >> pids; exec "$@"', "sh"]
    command = [*before, *note_pid, PROGRAM, "train", "job.yaml", "epochs=1000000", "--restart"]
    with subprocess.Popen(command, env=ENVIRONMENT | env, stdout=subprocess.PIPE) as process:
        try:
            assert any(line.startswith(b"step ") for line in process.stdout)
            pids = Path("pids").read_text().split()
            tasks = [task for pid in pids for task in Path(f"/proc/{pid}/task").iterdir()]
            yield [os.sched_getaffinity(int(task.name)) for task in tasks]
        finally:
            for pid in Path("pids").read_text().split():
                os.kill(int(pid), signal.SIGTERM)
            process.communicate(timeout=60)


BINDINGS = [
    {"OMP_PROC_BIND": "true"},
    {"OMP_PLACES": "cores"},
    {"OMP_PROC_BIND": "master", "OMP_PLACES": "threads"},
    {"GOMP_CPU_AFFINITY": " ".join(map(str, sorted(CORES)))},
    {"OMP_PROC_BIND": "spread", "GOMP_SPINCOUNT": "10", "OMP_STACKSIZE": "2M"},
]
two_cores = pytest.mark.skipif(len(CORES) < 2, reason="needs two cores")


@two_cores
@pytest.mark.parametrize("env", BINDINGS, ids=" ".join)
def test_binding_takes_no_cores_away(env):
    job(output="unbound")
    job(env=env)
    assert summary()["threads"] == summary(Path("unbound"))["threads"]
    with training(**env) as affinities:
        assert len(affinities) > 2 and all(cores == CORES for cores in affinities)


@two_cores
def test_bound_ranks_do_not_share_one_core():
    with training(*launcher(2), OMP_PROC_BIND="true") as affinities:
        assert all(cores == CORES for cores in affinities)


@two_cores
@pytest.mark.parametrize(
    "env", [*BINDINGS[:4], {"GOMP_CPU_AFFINITY": str(min(CORES))}], ids=" ".join
)
def test_the_launcher_s_affinity_holds(env):
    with training("taskset", "-c", str(max(CORES)), **env) as affinities:
        assert all(cores == {max(CORES)} for cores in affinities)
