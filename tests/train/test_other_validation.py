"""Validation data may change during a run, and the best model is then judged afresh."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from harness import images, lockstep, metrics, write_h5
from small_job import (
    BEST,
    MODEL,
    RUN,
    contents,
    job,
    killed_at_rename,
    refused_job,
    small_job,  # noqa: F401
    summary,
)

EARLIER = RUN / "best.earlier.safetensors"


def weights_after(epochs):
    job(epochs=epochs, output=f"after{epochs}")
    return Path(f"after{epochs}/model.safetensors").read_bytes()


def test_a_harder_set_is_not_held_to_the_easier_one_s_loss():
    job(validation="right.h5")
    assert str(EARLIER) in job(validation="wrong.h5", epochs=4, ranks=2).stderr
    losses = [line["validation_loss"] for line in metrics(RUN, "epoch")]
    assert losses[1] < losses[2] < losses[3]
    assert [path.read_bytes() for path in (EARLIER, BEST, MODEL)] == [
        weights_after(epochs) for epochs in (2, 3, 4)
    ]
    assert metrics(RUN, "validation_changed") == [
        {"event": "validation_changed", "epoch": 2, "step": 8}
    ]
    lockstep("report", RUN)
    assert "lowest validation loss, at step 12" in (RUN / "report.html").read_text()


def test_a_finished_run_is_validated_again():
    job(validation="wrong.h5")
    before, told = contents(), summary()
    job(validation="right.h5", ranks=2)
    assert BEST.read_bytes() == MODEL.read_bytes() == before[MODEL.name] != before[BEST.name]
    assert EARLIER.read_bytes() == before[BEST.name]
    measured = json.loads(lockstep("eval", MODEL, "right.h5", "--json").stdout)
    (line,) = metrics(RUN, "validation_changed")
    assert line["validation_loss"] == pytest.approx(measured["loss"])
    mistakes = summary()["mistakes"]
    assert summary() == told | {"confusion": measured["confusion"], "mistakes": mistakes} != told
    assert told["mistakes"] and all("right.h5" in each["place"] for each in mistakes)
    assert "right.h5" in (RUN / "config.yaml").read_text()
    settled = contents()
    job(validation="right.h5")
    assert contents() == settled


def test_a_run_that_ended_inside_an_epoch_is_validated_again():
    job(validation="wrong.h5", steps=6)
    job(validation="right.h5", steps=6)
    assert BEST.read_bytes() == MODEL.read_bytes() and EARLIER.read_bytes() == weights_after(1)
    assert [line["step"] for line in metrics(RUN, "epoch")] == [4, 6]


def test_validation_may_be_added_and_removed_and_no_best_is_lost():
    job()
    job(validation="right.h5", epochs=3)
    job(validation="wrong.h5", epochs=4)
    job(epochs=4)
    assert not BEST.exists() and "confusion" not in summary()
    assert EARLIER.read_bytes() == weights_after(3)
    assert (RUN / "best.earlier-2.safetensors").read_bytes() == weights_after(4)


def test_moved_validation_data_is_the_same_data():
    job(validation="wrong.h5")
    job(validation=shutil.copy("wrong.h5", "moved.h5"), epochs=3)
    assert BEST.read_bytes() == weights_after(1) and not EARLIER.exists()


@pytest.mark.parametrize("name", ["first.h5", "second.h5"])
def test_a_change_in_the_middle_of_the_inputs_is_found(name):
    pixels, labels = images(5000, (6, 6, 1), seed=1)
    job(validation=write_h5("first.h5", pixels, labels))
    pixels[100:600] = 255 - pixels[100:600]
    write_h5(name, pixels, labels)
    assert "no longer has the validation loss" in job(validation=name, epochs=3, ranks=2).stderr
    assert EARLIER.read_bytes() == weights_after(2) and BEST.read_bytes() == weights_after(3)


def test_a_split_is_part_of_the_recipe():
    job(validation_split=0.25)
    assert "validation_split (was 0.25, now 0)" in refused_job(validation="right.h5", epochs=3)


def test_data_on_which_a_finished_run_has_no_loss_costs_it_nothing():
    job(validation="right.h5")
    pixels, labels = images(20, (6, 6, 1))
    write_h5("huge.h5", np.full(pixels.shape, 3e38, "f4"), labels)
    assert "not finite" in refused_job(validation="huge.h5", check_units=False)


@pytest.mark.slow
@pytest.mark.parametrize("epochs", [2, 3], ids=["finished", "going on"])
@pytest.mark.parametrize("then", ["right.h5", "wrong.h5"])
def test_a_kill_on_the_way_mixes_no_losses_and_loses_no_model(epochs, then):
    """Each set's best is the last weights, unless it was held to a loss on the other."""
    first, last = weights_after(2), weights_after(epochs)
    job(validation="right.h5", output="start")
    number = 0
    while True:
        shutil.rmtree(RUN, ignore_errors=True)
        shutil.copytree("start", RUN)
        if not killed_at_rename(number := number + 1, validation="wrong.h5", epochs=epochs):
            break
        job(validation=then, epochs=epochs)
        assert BEST.read_bytes() == MODEL.read_bytes() == last and summary()["steps"] == 4 * epochs
        kept = [path.read_bytes() for path in RUN.glob("best*")]
        assert first in kept or then == "right.h5"
    assert number > 7
