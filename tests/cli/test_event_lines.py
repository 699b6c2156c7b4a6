"""--events, for a program that drives this one."""

import json

import pytest
from harness import lockstep
from small_job import MODEL, job, small_job  # noqa: F401


def events(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


@pytest.mark.parametrize("ranks", [1, 2])
def test_training_tells_its_folder_and_its_progress(ranks):
    result = job("--events", output=None, ranks=ranks)
    output, first, *_ = events(result)
    assert output == {"event": "output", "folder": "runs/job"}
    expected = {
        "event": "progress",
        "task": "train",
        "done": 1,
        "total": 8,
        "epoch": 1,
        "epochs": 2,
    }
    assert first.items() >= expected.items() and first["loss"] > 0
    assert "model: runs/job/model.safetensors" in result.stderr


def test_an_answer_comes_in_both_forms():
    job()
    words = ["eval", MODEL, "right.h5"]
    answer = events(lockstep(*words, "--events"))[-1]
    assert answer["json"] == json.loads(lockstep(*words, "--json").stdout)
    assert answer["text"] and lockstep(*words).stdout.endswith(answer["text"])


def test_a_plan_that_does_not_fit_still_answers():
    (answer,) = events(lockstep("plan", "job.yaml", "host=1MiB", "--events", status=3))
    assert answer["json"]["fits"] is False


def test_none_gets_into_the_output_file():
    job()
    words = ["predict", MODEL, "right.h5", "--out", "/dev/stdout"]
    assert lockstep(*words, "--events").stdout == lockstep(*words).stdout
