"""The two sides of bench/compare: each trains a case, pinned to the same cores, and is timed."""

import json
import os
import select
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

BENCH = Path(__file__).resolve().parent

SETTLING_STEPS = 2  # Lockstep does its first step twice, and with many layers perhaps its second

# Untuned, glibc hands PyTorch's activations back to the kernel after every step.
TUNED_MALLOC = {
    "MALLOC_TRIM_THRESHOLD_": str(16 << 30),
    "MALLOC_MMAP_THRESHOLD_": str(4 << 30),
    "MALLOC_TOP_PAD_": str(256 << 20),
}


class Failed(Exception):
    """A contender stopped, and this is the last thing it said."""


class Refused(Failed):
    """Lockstep cannot run this case on this machine."""


@dataclass
class Start:
    """What a fresh process showed in its first steps."""

    seconds_to_first_step: float
    step_seconds: float
    peak_bytes: int


def last_words(log: Path) -> str:
    return (log.read_text().strip().splitlines() or ["it said nothing"])[-1]


def pinned(cores: set[int]) -> list[str]:
    return ["taskset", "--cpu-list", ",".join(map(str, sorted(cores)))]


class Lockstep:
    def __init__(self, program: Path, config: Path, cores: set[int]) -> None:
        self.command = [*pinned(cores), str(program), "train", str(config), "--restart"]
        self.doctor = [*pinned(cores), str(program), "doctor", "--json", "backend=cpu"]
        self.cores = len(cores)
        self.output, self.log = config.parent / "run", config.parent / "lockstep.log"
        self.batch_size = json.loads(config.read_text())["training"]["batch_size"]

    def train(self, steps: int, log_every: int, *settings: str) -> tuple[float, list[float]]:
        """Seconds until the first logged step had ended, and the rate in each logged line."""
        words = [f"steps={steps}", f"log_every={log_every}", f"output={self.output}", *settings]
        started, first = time.perf_counter(), 0.0
        with self.log.open("w") as log:
            process = subprocess.Popen(
                self.command + words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
            )
            for line in process.stdout or ():
                log.write(line)
                if not first and line.startswith("step "):
                    first = time.perf_counter() - started
        if status := process.wait():
            raise (Refused if status == 2 else Failed)(last_words(self.log))
        events = map(json.loads, (self.output / "metrics.jsonl").read_text().splitlines())
        return first, [line["samples_per_second"] for line in events if line["event"] == "step"]

    def summary(self) -> dict[str, Any]:
        return json.loads((self.output / "summary.json").read_text())

    def peak_flops(self, precision: str) -> float | None:
        """Of its cores, if they have instructions for that precision."""
        report = json.loads(subprocess.run(self.doctor, capture_output=True, check=True).stdout)
        each = report["ranks"][0].get(f"core_{precision}_flops")
        return each and each * self.cores

    def start(self) -> Start:
        first, rates = self.train(SETTLING_STEPS + 1, 1)
        rank, step = self.summary()["ranks"][0], self.batch_size / rates[-1]
        return Start(first - step, step, rank["peak_device_bytes"] or rank["peak_host_bytes"])

    def rate(self, steps: int) -> float:
        """Samples a second over at least `steps` steps, after a quarter as many to warm up."""
        window = max(1, steps // 4)
        warming = -(-SETTLING_STEPS // window)
        _, rates = self.train(window * (warming + -(-steps // window)), window)
        return 1 / fmean(1 / rate for rate in rates[warming:])

    def profile(self, steps: int) -> str:
        """All that a run with profile=true prints."""
        self.train(steps, steps, "profile=true")
        return self.log.read_text()


class Peer:
    """A PyTorch process. It sleeps between orders, so it can wait while Lockstep is timed."""

    def __init__(self, config: Path, cores: set[int], tuned: bool) -> None:
        self.log = config.parent / "peer.log"
        self.started = time.perf_counter()
        self.channels_last = True
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                [*pinned(cores), sys.executable, "-B", str(BENCH / "peer.py"), str(config)],
                env=os.environ | (TUNED_MALLOC if tuned else {}),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                bufsize=0,
                start_new_session=True,  # so that its compilers can be stopped with it
            )

    def __enter__(self) -> "Peer":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self) -> None:
        if self.process.returncode is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.communicate()

    def pin(self, cores: set[int]) -> None:
        for thread in Path(f"/proc/{self.process.pid}/task").iterdir():
            os.sched_setaffinity(int(thread.name), cores)

    def order(self, micro_batch: int, compiled: bool, steps: int) -> None:
        assert self.process.stdin
        order = {"micro_batch": micro_batch, "compiled": compiled, "steps": steps}
        order["channels_last"] = self.channels_last
        self.process.stdin.write(f"{json.dumps(order)}\n".encode())

    def answer(self, timeout: float | None = None) -> dict[str, Any]:
        assert self.process.stdout
        if not select.select([self.process.stdout], [], [], timeout)[0]:
            raise Failed("it ran out of time")
        if not (line := self.process.stdout.readline()):
            raise Failed(last_words(self.log))
        return json.loads(line)

    def step_seconds(self, micro_batch: int, compiled: bool, steps: int) -> float:
        self.order(micro_batch, compiled, steps)
        return self.answer()["seconds"] / steps

    def start(self, micro_batch: int) -> Start:
        self.step_seconds(micro_batch, False, 1)
        first = time.perf_counter() - self.started
        self.order(micro_batch, False, 1)
        second = self.answer()
        return Start(first - second["seconds"], second["seconds"], second["peak_bytes"])
