"""A whole run with every thread at work, for ThreadSanitizer to watch."""

import signal
import subprocess
from pathlib import Path

import pytest
from clusters import assert_as_unbroken, steps_logged
from harness import ENVIRONMENT, PROGRAM, images, launcher, lockstep, overrides, write_h5

pytestmark = [pytest.mark.threaded, pytest.mark.slow]


def signal_after_a_step(number, ranks, words):
    """Returns the job's status."""
    command = [*launcher(ranks), PROGRAM, "train", "job.yaml", *words]
    with subprocess.Popen(command, env=ENVIRONMENT, stdout=subprocess.PIPE, text=True) as process:
        assert any(line.startswith("step ") for line in process.stdout)
        process.send_signal(number)
        process.communicate(timeout=120)
    return process.returncode


def test_a_run_with_stops_checkpoints_and_validation(job):
    # Large enough that the kernels are shared among threads.
    for seed, name in enumerate(["large.h5", "held_out.h5"]):
        write_h5(name, *images(80, (32, 32, 3), seed=seed), compression="gzip")
    settings = {"train": "large.h5", "validation": "held_out.h5", "threads": 2}
    words = overrides(checkpoint_every=1, **settings)
    assert signal_after_a_step(signal.SIGTERM, 1, words) == 75
    assert signal_after_a_step(signal.SIGUSR1, 2, words) == 75
    lockstep("train", "job.yaml", *words, f"steps={steps_logged('run')[-1] + 3}", ranks=3)
    assert Path("run/best.safetensors").exists()
    assert_as_unbroken("run", **settings)
