"""Runs with every part of a recipe on: the same bits anywhere, and what validation decides."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from harness import images, lockstep, metrics, overrides, refusal, train, write_h5
from models import RESIDUAL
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

AUGMENT = {"flip": True, "resized_crop": True, "trivial_augment": True, "erase": 0.5}
AUGMENT["color_jitter"] = [0.3, 0.3, 0.3, 0.1]
EVERYTHING = {
    "layers": RESIDUAL,
    "train": "colour.h5",
    "validation_split": 0.25,
    "image_size": 12,
    "train_size": 10,
    "augment": AUGMENT,
    "mixup": 0.4,
    "cutmix": 1,
    "ema": 0.7,
    "weight_decay": 0.02,
    "no_decay": ["norm", "bias"],
    "layer_rates": {"0": 0.5, "last_layer": 3},
    "clip_norm": 1,
    "schedule": "plateau",
    "plateau_patience": 0,
    "patience": 9,
    "freeze": ["0", "1"],
    "unfreeze_epoch": 2,
    "unfreeze_warmup": 5,
    "warmup_epochs": 0.5,
    "batch_size": 24,
    "norm_group": 4,
    "micro_batch": 8,
    "epochs": 5,
    "checkpoint_every": 2,
    "backend": "cpu",
}
KINDS = {
    "classes": {"optimizer": "lamb", "betas": [0.8, 0.99], "eps": 1e-5, "learning_rate": 0.2}
    | {"label_smoothing": 0.1, "best_by": "auc"},
    "values": {"optimizer": "lars", "loss": "huber", "best_by": "mae", "learning_rate": 1},
}


def write_colour(kind):
    pixels, labels = images(92, (14, 16, 3), 7)
    values = np.stack([3e5 + 1e4 * labels, labels % 2], 1).astype(np.float32)
    write_h5("colour.h5", pixels, labels if kind == "classes" else values)


def outcome(folder):
    files = [
        (Path(folder) / f"{name}.safetensors").read_bytes() for name in ("model", "ema", "best")
    ]
    lines = [line | {"seconds": 0} for line in metrics(folder, "epoch")]
    return files, lines, summary(Path(folder))["mistakes"]


@pytest.mark.parametrize(
    ("kind", "others"),
    [
        ("classes", [{}, {"shard_weights": True, "recompute": True}]),
        ("values", [{"shard_optimizer": True}]),
    ],
)
def test_the_same_bits_on_any_ranks_and_after_a_kill(kind, others):
    write_colour(kind)
    settings = EVERYTHING | KINDS[kind]
    assert "plateau" in job(**settings | {"output": "alone"}).stdout
    expected = outcome("alone")
    assert expected[0][0] != expected[0][1]
    for number, other in enumerate(others):
        job(ranks=3, **settings | other | {"output": number})
        assert outcome(str(number)) == expected
    assert killed_at_rename(13, **settings)
    assert "resuming" in job(ranks=2, shard_weights=True, **settings).stderr
    assert outcome(RUN) == expected

    words = ["colour.h5", "validation_split=0.25", "backend=cpu", "--json"]
    found = json.loads(lockstep("eval", RUN / "ema.safetensors", *words).stdout)
    assert found["loss"] == pytest.approx(expected[1][-1]["validation_loss"], rel=1e-5)


@pytest.mark.slow
def test_the_same_bits_on_any_gpus(gpu):
    write_colour("classes")
    settings = EVERYTHING | KINDS["classes"] | {"epochs": 2, "precision": "fp16"}
    del settings["backend"]
    gpu.train(None, "alone", **settings)
    gpu.train(None, "three", ranks=3, shard_optimizer=True, **settings)
    assert outcome("three") == outcome("alone")


def test_an_automatic_micro_batch_keeps_the_pairs():
    words = ["plan", "job.yaml", "--json", "backend=cpu", "mixup=1", "batch_size=64"]
    normed = overrides(layers=["flatten", "batchnorm", {"linear": {"out": 5}}], norm_group=9)
    assert json.loads(lockstep(*words, *normed).stdout)["micro_batch"] == 18


def test_patience_ends_a_run_until_it_is_raised():
    settings = {"validation": "wrong.h5", "epochs": 20}
    assert "2 epochs without a gain in validation_loss" in job(patience=2, **settings).stdout
    assert summary()["steps"] == 12 and BEST.read_bytes() != MODEL.read_bytes()
    ended = contents()
    assert "raise patience to go on" in job(patience=2, **settings).stderr
    assert contents() == ended
    job(patience=4, **settings)
    job(patience=4, output="whole", **settings)
    assert summary()["steps"] == 20
    assert MODEL.read_bytes() == Path("whole/model.safetensors").read_bytes()


def test_a_run_that_ended_inside_an_epoch_goes_on_as_if_it_had_not():
    settings = {"validation": "right.h5", "schedule": "plateau", "patience": 3, "ema": 0.1}
    job(steps=6, **settings)
    assert BEST.read_bytes() == (RUN / "ema.safetensors").read_bytes()
    assert "has changed" not in job(steps=12, **settings).stderr
    job(steps=12, output="whole", **settings)
    assert outcome(RUN) == outcome("whole")


def test_patience_waits_for_the_warm_up():
    job(validation="wrong.h5", epochs=20, patience=1, warmup_epochs=3)
    assert summary()["steps"] == 16


def test_best_by_picks_the_model_and_the_loss_breaks_ties():
    """Some labels are wrong, so the loss turns upward while the accuracy is at its best."""
    pixels, labels = images(20, (6, 6, 1), seed=1)
    labels[:4] = (labels[:4] + 1) % 5
    write_h5("noisy.h5", pixels, labels)
    job(validation="noisy.h5", epochs=12, best_by="f1", learning_rate=0.02)
    lines = metrics(RUN, "epoch")
    best = min(lines, key=lambda line: (-line["validation_f1"], line["validation_loss"]))
    assert sum(line["validation_f1"] == best["validation_f1"] for line in lines) > 1
    found = json.loads(lockstep("eval", BEST, "noisy.h5", "--json").stdout)
    assert found["loss"] == pytest.approx(best["validation_loss"], rel=1e-6)


def test_the_averages_are_kept_as_a_model_is():
    assert "ema=0.999 is too slow for 8 steps" in job(ema=0.999).stderr
    averages = (RUN / "ema.safetensors").read_bytes()
    (RUN / "ema.safetensors").unlink()
    job(ema=0.999)
    assert (RUN / "ema.safetensors").read_bytes() == averages
    for name in contents().keys() - {"ema.safetensors", "config.yaml", "metrics.jsonl"}:
        (RUN / name).unlink()
    assert "holds a model, ema.safetensors" in refused_job(ema=0.999)
    job("--restart")
    assert not (RUN / "ema.safetensors").exists()


@pytest.mark.parametrize(
    ("words", "told"),
    [
        ("betas=[0.9,0.99]", "betas is for adam"),
        ("optimizer=adam betas=0.9", "give two"),
        ("patience=3", "add validation"),
        ("schedule=plateau", "add validation"),
        ("best_by=r2 validation=right.h5", "choose among loss, accuracy, precision"),
        ("no_decay=[norms]", "It also takes norm, bias and last_layer"),
        ("layer_rates={7:0.1}", "a colon and a space"),
        ("mixup=1 micro_batch=3", "use a multiple of 2"),
        ("mixup=1 loss=focal", "not for the loss focal"),
        ("scale_targets=true", "for the losses mse"),
        ("train_size=4", "a model that takes any size"),
        ("train_size=8", "more than the 6 pixels"),
        ("augment={cutmix: 1}", "a key of training"),
        ("augment={erase:0.1}", "a space after the colon"),
        ("optimizer=adam betas=0.9,0.99", "several in brackets"),
        ("erase=0.1", "goes inside augment"),
    ],
)
def test_a_recipe_that_cannot_work_is_refused(words, told):
    assert told in refusal("train", "job.yaml", *re.split(r" (?=\w+=)", words))


def test_targets_are_not_scaled_past_a_last_activation():
    write_h5("shares.h5", images(32, (6, 6, 1))[0], np.linspace(0.1, 0.9, 32))
    layers = ["flatten", {"linear": {"out": 1}}, "sigmoid"]
    assert "not standardized" in job(train="shares.h5", loss="mse", layers=layers).stderr
    assert "scale_targets: false" in (RUN / "config.yaml").read_text()


def test_a_model_of_scaled_targets_trains_on_in_the_same_units_and_in_others():
    pixels, labels = images(64, (6, 6, 1))
    write_h5("prices.h5", pixels, 4e5 + 2e4 * labels)
    write_h5("shares.h5", pixels, 0.04 + 0.002 * labels)
    layers = ["flatten", {"linear": {"out": 8}}, "relu", {"linear": {"out": 1}}]
    settings = {"layers": layers, "loss": "mse", "epochs": 10}
    job(train="prices.h5", **settings)
    for data, fresh in [("prices.h5", False), ("shares.h5", True)]:
        told = job(train=data, validation=data, weights=MODEL, output=data[0], **settings).stderr
        assert ("starts fresh" in told) == fresh
        assert metrics(data[0], "epoch")[-1]["validation_r2"] > 0.9


def test_targets_for_each_pixel_are_scaled_and_measured():
    heights = np.random.default_rng(0).random((8, 8, 8), np.float32)
    write_h5("maps.h5", heights, 3000 + 500 * heights)
    settings = {"layers": [{"conv": {"out": 1, "kernel": 1}}], "loss": "l1", "schedule": "linear"}
    train(None, RUN, train="maps.h5", validation="maps.h5", epochs=60, batch_size=4, **settings)
    found = json.loads(lockstep("eval", MODEL, "maps.h5", "--json").stdout)
    assert found["r2"] > 0.999 and found["mae"] == pytest.approx(found["loss"], rel=1e-4)
