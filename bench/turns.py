"""Training jobs that take short turns, so that a drift in the machine's speed touches all alike."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

WARM_UP_STEPS = 2  # DDP lays out its buckets anew after the first
TURN_SECONDS = 0.1  # far less than a drift in the speed of a core lasts

Command = list[str]
Jobs = dict[Path, Command]  # by the folder into which each logs its steps


class Step(NamedTuple):
    seconds: float
    sent_bytes: float


def ranks_under(pid: int) -> list[int]:
    """The trainers among a process and its descendants. Launchers would pass signals on."""
    process = Path(f"/proc/{pid}")
    if (process / "comm").read_text().startswith(("lockstep", "python")):
        return [pid]
    children = " ".join(path.read_text() for path in process.glob("task/*/children"))
    return [rank for child in children.split() for rank in ranks_under(int(child))]


class Contender:
    """Jobs that run at once, and only in their turn."""

    def __init__(self, commands: Jobs) -> None:
        self.outputs = list(commands)
        self.jobs = []
        for output, command in commands.items():
            with output.with_suffix(".log").open("w") as log:
                self.jobs.append(subprocess.Popen(command, stdout=log, stderr=log))
        self.ranks: list[int] = []
        self.seconds = 0.0
        self.reached: list[dict[int, float]] = [{} for _ in commands]  # when each step was seen

    def steps(self) -> list[int]:
        for job, output in zip(self.jobs, self.outputs, strict=True):
            if job.poll() is not None:
                sys.exit(f"a job failed:\n{output.with_suffix('.log').read_text()}")
        logs = [output / "metrics.jsonl" for output in self.outputs]
        return [log.read_text().count('"event":"step"') if log.exists() else 0 for log in logs]

    def send(self, number: signal.Signals) -> None:
        for rank in self.ranks:
            os.kill(rank, number)

    def run_until(self, steps: int) -> None:
        while min(self.steps()) < steps:
            time.sleep(0.005)

    def warm_up(self) -> None:
        self.run_until(WARM_UP_STEPS)
        self.ranks = [rank for job in self.jobs for rank in ranks_under(job.pid)]
        self.send(signal.SIGSTOP)

    def end(self) -> None:
        with suppress(ProcessLookupError):  # a launcher ends the others once one is gone
            self.send(signal.SIGKILL)
        for job in self.jobs:
            job.terminate()
            job.wait()

    def take_turn(self) -> None:
        started = time.monotonic()
        self.send(signal.SIGCONT)
        time.sleep(TURN_SECONDS)
        self.send(signal.SIGSTOP)
        self.seconds += time.monotonic() - started
        for steps, reached in zip(self.steps(), self.reached, strict=True):
            reached.setdefault(steps, self.seconds)

    def take_step(self) -> Step:
        """A turn of one whole step, since a link would go on sending after any other."""
        steps, sent, started = min(self.steps()), self.sent_bytes(), time.monotonic()
        self.send(signal.SIGCONT)
        self.run_until(steps + 1)
        self.send(signal.SIGSTOP)
        return Step(time.monotonic() - started, self.sent_bytes() - sent)

    def steps_per_second(self) -> float:
        """In its turns since this was last asked."""
        rate = 0.0
        for reached in self.reached:
            first, last = min(reached), max(reached)
            rate += (last - first) / (reached[last] - reached[first])
            for steps in [steps for steps in reached if steps < last]:
                del reached[steps]
        return rate

    def peak_bytes(self) -> int:
        """Of the fullest rank."""
        statuses = [Path(f"/proc/{rank}/status").read_text() for rank in self.ranks]
        return 1024 * max(int(status.split("VmHWM:")[1].split()[0]) for status in statuses)

    def sent_bytes(self) -> float:
        """So far, as the mean of the counters of the ranks' hosts."""
        tables = [Path(f"/proc/{rank}/net/dev").read_text() for rank in self.ranks]
        return fmean(int(table.split("eth0:")[1].split()[8]) for table in tables)


@contextmanager
def contending(entries: list[Jobs]) -> Iterator[list[Contender]]:
    with ExitStack() as stack:
        contenders = []
        for commands in entries:
            contenders.append(Contender(commands))
            stack.callback(contenders[-1].end)
            contenders[-1].warm_up()
        yield contenders


def rates_in_turns(contenders: list[Contender], seconds: float) -> list[float]:
    until = contenders[0].seconds + seconds
    while contenders[0].seconds < until or any(len(r) < 3 for c in contenders for r in c.reached):
        for contender in contenders:
            contender.take_turn()
    return [contender.steps_per_second() for contender in contenders]


def rounds_of_turns(entries: list[Jobs], rounds: int, seconds: float) -> list[list[float]]:
    """Each contender's steps a second, in each round."""
    with contending(entries) as contenders:
        rates_in_turns(contenders, 0)  # each was stopped somewhere within a step
        return [rates_in_turns(contenders, seconds) for _ in range(rounds)]
