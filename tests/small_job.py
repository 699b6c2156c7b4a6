"""A job of four steps an epoch with default settings, in the working directory."""

import json
from pathlib import Path

import pytest
from harness import BUILD, images, lockstep, overrides, refusal, write_h5
from models import LINEAR, write_config

RUN = Path("run")
MODEL, BEST = RUN / "model.safetensors", RUN / "best.safetensors"
CHECKPOINT = RUN / "checkpoint.safetensors"


@pytest.fixture(autouse=True)
def small_job(tmp_path, monkeypatch):
    """The loss on right.h5 falls as the job learns, and that on wrong.h5 rises."""
    monkeypatch.chdir(tmp_path)
    write_h5("train.h5", *images(64, (6, 6, 1)))
    pixels, labels = images(20, (6, 6, 1), seed=1)
    write_h5("right.h5", pixels, labels)
    write_h5("wrong.h5", pixels, (labels + 1) % 5)
    write_config(
        Path("job.yaml"),
        LINEAR,
        data={"train": "train.h5"},
        training={"batch_size": 16, "epochs": 2},
        run={"output": RUN},
    )


def job(*flags, ranks=1, status=0, env=None, **settings):
    words = ["train", "job.yaml", *flags, *overrides(**settings)]
    return lockstep(*words, ranks=ranks, status=status, env=env)


def killed_at_rename(number, *flags, **settings):
    """Whether the job got as far as that rename, before which it died."""
    env = {
        "LD_PRELOAD": str(BUILD / "tests/libsudden_death.so"),
        "ASAN_OPTIONS": "verify_asan_link_order=0",
        "DIE_AT_RENAME": str(number),
    }
    status = job(*flags, status=None, env=env, **settings).returncode
    assert status in (0, -9)
    return status == -9


def contents(folder=RUN):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name != ".lock"}


def refused_job(*flags, ranks=1, status=2, **settings):
    """The error of a job that must leave its folder as it was."""
    before = contents()
    words = ["train", "job.yaml", *flags, *overrides(**settings)]
    message = refusal(*words, ranks=ranks, status=status)
    assert contents() == before
    return message


def summary(folder=RUN):
    return json.loads((folder / "summary.json").read_text())
