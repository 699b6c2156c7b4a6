"""Batch norm's groups are never so small that it would learn badly, or nothing."""

import re

import pytest
from harness import images, lockstep, metrics, overrides, refusal, train, write_h5

FLAT = ["flatten", {"linear": {"out": 8}}, "batchnorm", "relu", {"linear": {"out": "classes"}}]


def groups_named(result):
    return [int(n) for n in re.findall(r"norm_group(?:=| is )(\d+)", result.stdout + result.stderr)]


@pytest.mark.parametrize(
    "words",
    [
        "host=1MiB",
        "host=1MiB norm_group=16",
        "micro_batch=4",
        "micro_batch=1 norm_group=16",
        "batch_size=32 --ranks 32",
        "batch_size=64 --ranks 9",
        "batch_size=100 --ranks 12",
    ],
)
def test_no_message_names_a_group_under_eight(config, words):
    assert min(groups_named(lockstep("plan", config, *words.split(), status=None))) >= 8


@pytest.mark.parametrize(("batch", "ranks"), [(100, 12), (256, 7), (256, 16), (80, 4)])
def test_the_advice_for_idle_ranks_fills_them(config, batch, ranks):
    job = ["plan", config, f"batch_size={batch}", "train=null", "validation=null", "--ranks", ranks]
    job += ["shape=[3,12,12]", "classes=5"]
    advice = re.search(r", or (.*), would fill them|(\d+) of \2 ranks", lockstep(*job).stdout)[1]
    said = lockstep(*job, *(advice or "").replace(" with", "").split()).stdout
    assert f"{ranks} of {ranks} ranks busy" in said


@pytest.mark.parametrize("key", ["batch_size", "norm_group"])
def test_groups_of_a_single_value_are_refused(config, tmp_path, key):
    words = overrides(layers=FLAT, output=tmp_path, **{key: 1})
    assert f"layer 2: with {key}=1, batch norm" in refusal("train", config, *words, ranks=2)
    later = overrides(freeze=["2"], unfreeze_epoch=2)
    assert f"{key}=1" in refusal("plan", config, *words, *later)
    lockstep("plan", config, *words, "freeze=['2']")


def test_one_sample_has_values_enough_in_an_image(config, tmp_path):
    assert train(config, tmp_path, batch_size=1, steps=2)["steps"] == 2


def test_a_last_group_of_one_value_still_trains(config, tmp_path):
    data = write_h5(tmp_path / "data.h5", *images(33 * 6))
    train(config, tmp_path / "run", layers=FLAT, train=data, batch_size=33, epochs=4)
    assert metrics(tmp_path / "run", "epoch")[-1]["validation_accuracy"] > 0.9
