"""Whole runs, compared with the same steps in PyTorch in double precision."""

import functools
import json
import math

import networks
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from harness import (
    images,
    lockstep,
    metrics,
    read_safetensors,
    train,
    write_h5,
    write_safetensors,
)
from models import LINEAR, MIXED, REORDERED, RESIDUAL, SIGNAL, U_NET, write_config

MEAN, STD, CLASSES = 0.5, 0.25, 5
BATCH, GROUP = 20, 8
DEFAULTS = {"learning_rate": 0.005, "momentum": 0.9, "epochs": 1}

torch.set_num_threads(1)


def tensors_of(model):
    state = model.state_dict().items()
    return {name: value.numpy().copy() for name, value in state if "num_batches" not in name}


def make_optimizer(model, settings):
    common = {"lr": 0, "weight_decay": settings.get("weight_decay", 0)}
    kind = settings.get("optimizer", "sgd")
    if kind == "sgd":
        common |= {"momentum": settings["momentum"], "nesterov": settings.get("nesterov", False)}
    kinds = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam, "adamw": torch.optim.AdamW}
    kinds["rmsprop"] = functools.partial(torch.optim.RMSprop, momentum=settings["momentum"])
    return kinds[kind](model.parameters(), **common)


def loss_of(scores, targets, settings):
    if "loss" in settings:
        function = {"mse": F.mse_loss, "bce": F.binary_cross_entropy_with_logits}
        function |= {"l1": F.l1_loss, "huber": F.huber_loss}
        return function[settings["loss"]](scores, targets.double())
    weights = settings.get("class_weights")
    return F.cross_entropy(
        scores,
        targets,
        weight=weights and torch.tensor(weights).double(),
        label_smoothing=settings.get("label_smoothing", 0),
    )


def train_in_pytorch(model, inputs, targets, settings):
    optimizer, losses = make_optimizer(model, settings), []
    optimizer.param_groups[0]["lr"] = settings["learning_rate"]
    for epoch in range(1, settings["epochs"] + 1):
        model.train().requires_grad_(True)
        for name in (
            settings.get("freeze", []) if epoch < settings.get("unfreeze_epoch", 99) else []
        ):
            model.get_submodule(name).eval().requires_grad_(False)
        for x, y in zip(inputs.split(BATCH), targets.split(BATCH), strict=True):
            optimizer.zero_grad(set_to_none=True)
            loss = loss_of(model(x), y, settings)
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), settings.get("clip_norm", math.inf))
            optimizer.step()
            losses.append(loss.item())
    return losses


def compare(folder, layers, shape=(12, 12, 3), targets=None, tolerance=2e-3, **given):
    """Trains both ways on 53 samples, so that the last batch and its last group are short."""
    pixels, labels = images(53, shape, CLASSES)
    targets = labels if targets is None else targets
    data = write_h5(folder / "data.h5", pixels, targets)
    inputs = (torch.from_numpy(pixels).movedim(-1, 1).double() / 255 - MEAN) / STD
    torch.manual_seed(0)
    described = {
        "model": {"layers": layers, "classes": CLASSES},
        "data": {"shape": inputs.shape[1:]},
    }
    model = networks.build(described, GROUP)
    for name, tensor in model.state_dict().items():  # so that a statistic that is ignored shows
        if "running" in name:
            tensor += torch.rand_like(tensor) / 4
    start = tensors_of(model)

    settings = DEFAULTS | given
    train(
        write_config(folder / "model.yaml", layers, data={"train": data, "validation": data}),
        folder / "run",
        weights=write_safetensors(folder / "start.safetensors", start),
        **{"backend": "cpu", "batch_size": BATCH, "norm_group": GROUP, "micro_batch": 2 * GROUP}
        | {"mean": MEAN, "std": STD, "shuffle": False, "log_every": 1}
        | settings,
    )
    losses = train_in_pytorch(model.double(), inputs, torch.from_numpy(targets), settings)

    ours, _ = read_safetensors(folder / "run" / "model.safetensors")
    theirs = tensors_of(model)
    assert ours.keys() == theirs.keys()
    for name, expected in theirs.items():
        moved = np.linalg.norm(expected - start[name])
        error = np.linalg.norm(ours[name] - expected)
        assert error <= tolerance * moved + 3e-7 * np.linalg.norm(expected) * (moved > 0), name
    assert [line["loss"] for line in metrics(folder / "run", "step")] == pytest.approx(losses, 1e-4)

    with torch.no_grad():
        scores = model.eval()(inputs)
    plain = {"loss": settings["loss"]} if "loss" in settings else {}
    expected_loss = loss_of(scores, torch.from_numpy(targets), plain).item()
    assert metrics(folder / "run", "epoch")[-1]["validation_loss"] == pytest.approx(
        expected_loss, 1e-4
    )
    return scores


@pytest.mark.parametrize("backend", ["reference", "cpu"])
@pytest.mark.parametrize(
    "layers", [RESIDUAL, MIXED, REORDERED, U_NET], ids=["residual", "mixed", "reordered", "unet"]
)
def test_three_steps(tmp_path, layers, backend):
    compare(tmp_path, layers, backend=backend)


@pytest.mark.parametrize("layers", [SIGNAL, U_NET], ids=["plain", "unet"])
def test_signals(tmp_path, layers):
    compare(tmp_path, layers, shape=(40, 3))


@pytest.mark.parametrize("layers", [RESIDUAL, U_NET], ids=["residual", "unet"])
def test_volumes(tmp_path, layers):
    compare(tmp_path, layers, shape=(8, 12, 12, 3))


@pytest.mark.parametrize(
    "settings",
    [
        {"momentum": 0},
        {"nesterov": True, "weight_decay": 0.1},
        {"optimizer": "adam", "weight_decay": 0.1},
        {"optimizer": "adamw", "weight_decay": 0.1},
        {"optimizer": "rmsprop", "learning_rate": 1e-4, "weight_decay": 0.1},
        {"optimizer": "rmsprop", "learning_rate": 1e-4, "momentum": 0},
        {"clip_norm": 0.5},
        {"label_smoothing": 0.2, "class_weights": [1, 2, 0.5, 0, 3], "clip_norm": 2},
    ],
    ids=lambda settings: "-".join(map(str, settings.items())),
)
def test_optimizers_and_losses(tmp_path, settings):
    compare(tmp_path, LINEAR, **settings)


@pytest.mark.parametrize("loss", ["mse", "bce", "l1", "huber"])
def test_targets_that_are_values(tmp_path, loss):
    targets = np.random.default_rng(0).random((53, CLASSES)).round().astype(np.float32)
    compare(tmp_path, REORDERED, targets=targets, loss=loss)


@pytest.mark.parametrize(
    "settings",
    [
        {"freeze": ["0", "1", "4"]},
        {"freeze": ["4.layers.1", "6.shortcut"]},
        {"freeze": ["0", "1", "4"], "unfreeze_epoch": 2, "epochs": 2, "weight_decay": 0.1},
    ],
    ids=["start", "middle", "unfrozen"],
)
def test_frozen_layers(tmp_path, settings):
    compare(tmp_path, RESIDUAL, **settings)


def test_adam_counts_a_layers_steps_from_its_unfreezing(tmp_path):
    layers = ["flatten", {"linear": {"out": 8}}, "gelu", {"linear": {"out": "classes"}}]
    frozen = {"freeze": ["1"], "unfreeze_epoch": 2, "epochs": 2}
    compare(tmp_path, layers, optimizer="adam", learning_rate=0.001, **frozen)


def test_eval_and_predict_give_pytorchs_answers(tmp_path):
    probabilities = compare(tmp_path, MIXED).softmax(1).numpy()
    model, data = tmp_path / "run" / "model.safetensors", tmp_path / "data.h5"
    answers, labels = probabilities.argmax(1), images(53, classes=CLASSES)[1]

    lockstep("predict", model, data, "--out", tmp_path / "out.csv", "micro_batch=8", ranks=3)
    rows = np.loadtxt(tmp_path / "out.csv", delimiter=",", skiprows=1)
    assert rows[:, 0].tolist() == list(range(53)) and rows[:, 1].tolist() == answers.tolist()
    assert rows[:, 2] == pytest.approx(probabilities.max(1), abs=1e-5)

    result = json.loads(lockstep("eval", model, data, "--json", ranks=2).stdout)
    confusion = np.zeros((CLASSES, CLASSES), int)
    np.add.at(confusion, (labels, answers), 1)
    assert result["samples"] == 53 and result["confusion"] == confusion.tolist()
    assert result["accuracy"] == pytest.approx((answers == labels).mean())
    recalls = [row["recall"] for row in result["per_class"]]
    assert recalls == pytest.approx(confusion.diagonal() / confusion.sum(1))
