"""Interrupts, crashes and deaths: the run can go on, and no process or file is left."""

import os
import pty
import re
import signal
import threading
from pathlib import Path

import lockstep
import pytest
from calls import (
    X,
    Y,
    assert_resumes_to_the_same_bits,
    bits,
    fit,
    own_folder,  # noqa: F401
    start_script,
    wait_for,
    wait_for_steps,
)

pytestmark = pytest.mark.slow
each_launch = pytest.mark.parametrize("ranks", [1, 2])
ENDLESS = {"steps": 10**8, "log_every": 1, "output": "run", "quiet": True}


def processes_here():
    """The names of the other processes in this working directory, by their ids."""
    found = {}
    for folder in Path("/proc").glob("[0-9]*"):
        try:
            if (folder / "cwd").readlink() == Path.cwd() and int(folder.name) != os.getpid():
                found[int(folder.name)] = (folder / "comm").read_text().strip()
        except OSError:
            pass
    return found


@each_launch
def test_ctrl_c_writes_a_checkpoint(ranks):
    script = start_script(f"""
try:
    fit(ranks={ranks}, **{ENDLESS | {"quiet": False}})
except KeyboardInterrupt:
    print("interrupted")
""")
    wait_for_steps()
    os.killpg(script.pid, signal.SIGINT)
    *_, stopped, last = script.communicate(timeout=120)[0].splitlines()
    assert "resume" in stopped and last == "interrupted" and not processes_here()
    assert_resumes_to_the_same_bits(ranks=3 - ranks)


@each_launch
def test_no_process_outlives_a_killed_caller(ranks):
    script = start_script(f"fit(ranks={ranks}, **{ENDLESS})")
    wait_for_steps()
    assert list(processes_here().values()).count("lockstep") == ranks
    script.kill()
    script.communicate(timeout=120)
    wait_for(lambda: not processes_here())
    assert_resumes_to_the_same_bits()


def test_a_second_interrupt_ends_a_job_that_is_stuck():
    script = start_script(f"fit(**{ENDLESS})")
    wait_for_steps()
    (rank,) = (pid for pid, name in processes_here().items() if name == "lockstep")
    os.kill(rank, signal.SIGSTOP)
    status = Path(f"/proc/{rank}/status")
    for state in "stopped", r"ShdPnd:\s*0*4000":  # the second is a TERM that waits
        wait_for(lambda state=state: re.search(state, status.read_text()))
        script.send_signal(signal.SIGINT)
    assert "KeyboardInterrupt" in script.communicate(timeout=120)[0] and not processes_here()


@pytest.mark.parametrize(
    ("ranks", "number", "kind", "words"),
    [
        (1, signal.SIGSEGV, lockstep.Error, "Segmentation fault"),
        (2, signal.SIGKILL, lockstep.Error, "Killed"),
        (1, signal.SIGUSR1, lockstep.Stopped, "resume"),
        (2, signal.SIGUSR1, lockstep.Stopped, "resume"),
    ],
)
def test_what_befalls_a_rank_is_an_exception(ranks, number, kind, words):
    def strike():
        wait_for_steps()
        os.kill(max(pid for pid, name in processes_here().items() if name == "lockstep"), number)

    thread = threading.Thread(target=strike)
    thread.start()
    with pytest.raises(lockstep.Error, match=words) as raised:
        fit(ranks=ranks, **ENDLESS)
    thread.join()
    assert type(raised.value) is kind and not processes_here()


def test_a_terminal_gets_a_bar():
    ours, theirs = pty.openpty()
    script = start_script("fit()", stdout=theirs)
    os.close(theirs)
    assert script.wait() == 0
    shown = os.read(ours, 1 << 16).decode()
    os.close(ours)
    assert re.search(r"\repoch 1/1 loss \S+ \[#{5}\.{11}\] 1/3 .*\r\033\[Kepoch 1/1 loss=", shown)


def test_hosts_get_a_job_whose_files_are_in_the_working_directory(monkeypatch):
    expected = bits(fit())
    monkeypatch.delenv("TMPDIR")
    run = fit(hosts={"localhost": 2})
    assert bits(run) == expected and len(run.summary["ranks"]) == 2
    assert f"{Path.cwd()}/lockstep-scratch-" in (run.folder / "config.yaml").read_text()


def test_a_caller_that_is_itself_a_rank_starts_its_own_job():
    launcher = ["mpirun", "--oversubscribe", "--bind-to", "none", "-n", "2"]
    text = "import os; fit(ranks=2, output=os.environ['OMPI_COMM_WORLD_RANK']).predict(X, ranks=1)"
    script = start_script(text, launcher=launcher)
    output = script.communicate(timeout=120)[0]
    assert script.returncode == 0, output
    assert bits(lockstep.load("0")) == bits(lockstep.load("1"))


def test_a_scratch_folder_that_cannot_be_written_is_named(monkeypatch):
    script = start_script(
        "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (999, 999)); fit()"
    )
    assert "set TMPDIR" in script.communicate(timeout=120)[0].splitlines()[-1]
    monkeypatch.setenv("TMPDIR", "absent")
    with pytest.raises(lockstep.Error, match="absent: No such file.*set TMPDIR"):
        fit((X, Y))
