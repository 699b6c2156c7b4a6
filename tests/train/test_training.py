"""What a run does and leaves behind."""

import json
import math
import os
import pty
import subprocess

import h5py
import numpy as np
import pytest
import yaml
from harness import (
    ENVIRONMENT,
    PROGRAM,
    engines_of,
    images,
    lockstep,
    metrics,
    overrides,
    read_safetensors,
    refusal,
    train,
    write_h5,
    write_safetensors,
)
from models import LINEAR, RESIDUAL, write_config


@pytest.fixture(scope="module")
def trained(tmp_path_factory, config):
    output = tmp_path_factory.mktemp("trained")
    train(config, output, epochs=8, log_every=10, schedule="cosine", profile=True)
    return output


def test_it_learns(trained):
    epochs = metrics(trained, "epoch")
    assert [(line["epoch"], line["step"]) for line in epochs] == [(n, 7 * n) for n in range(1, 9)]
    assert epochs[-1]["loss"] < epochs[0]["loss"] / 2 and epochs[-1]["validation_accuracy"] > 0.8
    assert [line["step"] for line in metrics(trained, "step")] == [10, 20, 30, 40, 50]


def test_the_written_config_has_no_auto_that_the_result_depends_on(trained):
    written = yaml.safe_load((trained / "config.yaml").read_text())
    autos = {
        key for section in written.values() for key, value in section.items() if value == "auto"
    }
    unimportant = {"inputs", "labels", "layout", "image_size", "resize", "max_length", "vocabulary"}
    unimportant |= {
        "header",
        "pixels",
        "normalize",
        "positive_class",
    }  # the same data, mean and std settle these
    unimportant |= {"patches_per_epoch", "tile"}  # and the same patch these
    unimportant |= {"train_size", "betas", "eps"}  # and the same size and optimizer these
    unimportant |= {"plateau_patience", "scale_targets"}  # resolved where they apply
    sharding = {"shard_optimizer", "shard_gradients", "shard_weights"}
    assert autos <= unimportant | sharding | {"host", "device", "recompute", "threads"}


def test_the_profile_accounts_for_the_steps(trained):
    summary = json.loads((trained / "summary.json").read_text())
    trace = json.loads((trained / "trace.json").read_text())
    assert sum(event["name"] == "step" for event in trace) == 56
    traced = sum(event["dur"] for event in trace if event["name"] == "conv") / 1e6
    assert traced == pytest.approx(summary["kernel_seconds"]["conv"], 1e-3)
    assert sum(summary["kernel_seconds"].values()) <= summary["seconds"]["computing"]


def test_the_profile_holds_each_kernel_to_the_limit_that_binds_it(trained):
    summary = json.loads((trained / "summary.json").read_text())
    limits, trace = summary["limits"], json.loads((trained / "trace.json").read_text())
    assert limits["kernels"].keys() == summary["kernel_seconds"].keys()
    for name, found in limits["kernels"].items():
        launches = [event["args"] for event in trace if event["name"] == name]
        allowed = [
            {
                "arithmetic": each["operations"] / limits["peak_flops"],
                "bandwidth": each["bytes"] / limits["peak_bytes_per_second"],
            }
            for each in launches
        ]
        assert [each["limit"] for each in launches if each["bytes"]] == [
            max(each, key=each.get) for each in allowed if each["bandwidth"]
        ]
        least = sum(max(each.values()) for each in allowed)
        assert found["share"] == pytest.approx(least / summary["kernel_seconds"][name], 1e-3)
    operations = sum(event["args"].get("operations", 0) for event in trace)
    seconds = sum(event["dur"] for event in trace if event["name"] == "step") / 1e6
    share = operations / seconds / limits["peak_flops"]
    assert limits["share_of_peak_flops"] == pytest.approx(share, 1e-3) and operations


def test_best_is_the_epoch_with_the_lowest_validation_loss(tmp_path, config):
    pixels, labels = images(50, seed=1)
    wrong = write_h5(tmp_path / "wrong.h5", pixels, (labels + 1) % 5)
    train(config, tmp_path, validation=wrong, epochs=4)
    losses = [line["validation_loss"] for line in metrics(tmp_path, "epoch")]
    best = json.loads(lockstep("eval", tmp_path / "best.safetensors", wrong, "--json").stdout)
    assert best["loss"] == pytest.approx(min(losses), 1e-5) and min(losses) < losses[-1]


@pytest.mark.parametrize(
    ("settings", "factors"),
    [
        ({"warmup_epochs": 1.5}, [1 / 3, 2 / 3, 1, 1, 1, 1]),
        ({"schedule": "step", "decay_epochs": [1, 2]}, [1, 1, 0.1, 0.1, 0.01, 0.01]),
        (
            {"schedule": "cosine", "warmup_epochs": 1},
            [0.5, 1, *((1 + math.cos(math.pi * t / 4)) / 2 for t in range(4))],
        ),
    ],
    ids=["warmup", "step", "cosine"],
)
def test_schedules(tmp_path, config, settings, factors):
    length = {"epochs": 3, "batch_size": 100, "drop_last": True}
    train(config, tmp_path, layers=LINEAR, learning_rate=0.001, log_every=1, **length, **settings)
    rates = [line["learning_rate"] for line in metrics(tmp_path, "step")]
    assert rates == pytest.approx([0.001 * factor for factor in factors])


def test_balanced_class_weights_are_inverse_to_the_counts(tmp_path, config):
    pixels, labels = images(60, classes=3)
    data = write_h5(tmp_path / "uneven.h5", pixels, labels // 2)
    settings = {"train": data, "validation": None, "layers": LINEAR}
    digests = [
        train(config, tmp_path / str(n), class_weights=weights, **settings)["weights_digest"]
        for n, weights in enumerate(["balanced", [0.75, 1.5], None])
    ]
    assert digests[0] == digests[1] != digests[2]


def test_validation_data_may_be_stored_in_another_way(tmp_path, config, files, trained):
    with h5py.File(files["validation"]) as file:
        planar = np.moveaxis(file["inputs"][:], 3, 1).astype(np.float32) / 255
        other = write_h5(tmp_path / "planar.h5", planar, file["labels"][:])
    train(config, tmp_path, validation=other, epochs=8, schedule="cosine")
    expected = metrics(trained, "epoch")[0]["validation_loss"]
    assert metrics(tmp_path, "epoch")[0]["validation_loss"] == pytest.approx(expected, 1e-4)


def test_a_last_layer_of_another_size_starts_fresh(tmp_path, config, trained):
    data = write_h5(tmp_path / "three.h5", *images(30, classes=3))
    start = trained / "model.safetensors"
    words = overrides(train=data, validation=None, weights=start, output=tmp_path, learning_rate=0)
    assert "the last layer (9) starts fresh" in lockstep("train", config, *words).stderr
    (before, _), (after, _) = read_safetensors(start), read_safetensors(tmp_path / start.name)
    assert after["9.weight"].shape == (3, 24) and np.array_equal(
        after["0.weight"], before["0.weight"]
    )
    means = [
        yaml.safe_load((run / "config.yaml").read_text())["data"]["mean"]
        for run in (trained, tmp_path)
    ]
    assert means[0] == means[1]


def test_weights_that_do_not_match_are_listed(tmp_path, config, trained):
    tensors, _ = read_safetensors(trained / "model.safetensors")
    tensors["stem.weight"] = tensors.pop("0.weight")
    tensors["1.bias"] = tensors["1.bias"][:4]
    weights = write_safetensors(tmp_path / "other.safetensors", tensors)
    message = refusal("train", config, *overrides(weights=weights, output=tmp_path), ranks=2)
    assert "0.weight is missing, 1.bias is [4], not [8]" in message and "stem.weight" in message


def test_divergence_names_the_step_and_keeps_the_last_good_checkpoint(tmp_path, files):
    layers = ["flatten", {"linear": {"out": 8}}, {"linear": {"out": "classes"}}]
    config = write_config(tmp_path / "wild.yaml", layers, data=files)
    words = overrides(learning_rate=1e5, epochs=50, checkpoint_every=1, output=tmp_path)
    message = refusal("train", config, *words, status=1, ranks=2)
    assert "not finite" in message and "layer" in message and "--restart" in message
    failed = int(message.removeprefix("step ").split(":")[0])
    saved = json.loads(lockstep("inspect", tmp_path / "checkpoint.safetensors", "--json").stdout)
    assert saved["step"] == failed - 1 and not (tmp_path / "model.safetensors").exists()


def test_fp16_skips_steps_until_its_loss_scale_serves(tmp_path, config):
    settings = {"backend": "reference", "precision": "fp16", "layers": RESIDUAL[:4] + LINEAR}
    pixels, labels = images(40)
    far = write_h5(tmp_path / "far.h5", pixels, 20 * labels[:, None].astype("f4"))
    settings |= {"train": far, "validation": far, "loss": "mse", "learning_rate": 1e-5}
    summary = train(config, tmp_path, batch_size=2, steps=16, **settings)
    assert 0 < summary["skipped_steps"] < 10
    assert math.isfinite(metrics(tmp_path, "epoch")[0]["validation_loss"])


def test_a_terminal_gets_a_bar_and_a_pipe_gets_lines(tmp_path, config):
    words = ["train", config, f"output={tmp_path}", "log_every=7", "--restart"]
    assert "\nstep 7/7 epoch 1/1 loss=" in lockstep(*words).stdout
    ours, theirs = pty.openpty()
    subprocess.run([PROGRAM, *words], stdout=theirs, env=ENVIRONMENT, check=True)
    shown = os.read(ours, 1 << 16).decode()
    os.close(ours), os.close(theirs)
    assert "] 1/7 " in shown and " left" in shown and "step 7/7" not in shown


@pytest.mark.slow
def test_a_banned_engine_gives_way_to_the_next(tmp_path, config):
    def run(name, **settings):
        summary = train(config, tmp_path / name, steps=3, log_every=1, **settings)
        engines = engines_of(summary["plan"])
        return engines, [line["loss"] for line in metrics(tmp_path / name, "step")]

    usual, losses = run("usual")
    others, other_losses = run("banned", ban_engines=sorted(usual))
    assert usual and others and not usual & others
    assert other_losses == pytest.approx(losses, rel=1e-4)


@pytest.mark.parametrize("name", ["73", "conv_grad", "norm/1", "conv/fast", "conv/reference"])
def test_only_an_engine_can_be_banned(config, name):
    assert f"'{name}' is no engine" in refusal("plan", config, f"ban_engines=[conv/1, {name}]")
