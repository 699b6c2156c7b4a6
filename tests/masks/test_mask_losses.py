"""One step on masks against PyTorch, for each loss and on each back end."""

import numpy as np
import pytest
import torch
import unet_twin
from harness import images, metrics, read_safetensors
from models import LINEAR
from segmenting import evaluate, fit, scene, small_unet, unfit, write

SHAPES = {1: (20,), 2: (10, 12), 3: (3, 6, 8)}
WEIGHTS = [0.5, 2, 1]
CASES = {
    "cross_entropy": ("classes", {"class_weights": WEIGHTS, "label_smoothing": 0.1}),
    "focal": ("classes", {"class_weights": WEIGHTS}),
    "dice": ("classes", {}),
    "cross_entropy+dice": ("classes", {"class_weights": WEIGHTS}),
    "bce": ("yeses", {"class_weights": WEIGHTS}),
    "focal+dice": ("yeses", {}),
    "mse": ("values", {}),
    "l1+huber": ("values", {}),
}


def targets_for(kind, mask):
    """As they are stored, and as PyTorch takes them. Most of the first sample is ignored."""
    random = np.random.default_rng(1)
    ignored = random.random(mask.shape) < 0.1
    ignored[0] |= random.random(mask.shape[1:]) < 0.8
    if kind == "classes":
        return np.where(ignored, 9, mask), torch.tensor(np.where(ignored, -1, mask.astype(int)))
    values = np.stack([mask > 0, mask > 1, mask == 0], 1).astype(np.float32)
    if kind == "values":
        values = values * 2 + random.normal(size=values.shape).astype(np.float32)
    ignored = ignored[:, None] & (random.random(values.shape) < 0.9)
    return np.where(ignored, 9, values), torch.tensor(np.where(ignored, np.nan, values)).double()


def check_step(loss, axes, backend, env=None):
    """The batch is cut in two, whose counted pixels differ. The norm is frozen to allow that."""
    kind, extra = CASES[loss]
    pixels, mask = scene((5, *SHAPES[axes]))
    stored, targets = targets_for(kind, mask)
    write("data.h5", raw=pixels[:, None], label=stored)
    settings = extra | {"layers": small_unet([1, 2, 2][3 - axes :]), "loss": loss.split("+")}
    settings |= {"train": "data.h5", "ignore_label": 9, "mean": 0.5, "std": 0.25, "steps": 1}
    settings |= {"batch_size": 5, "micro_batch": 3, "freeze": ["norm"], "log_every": 1}
    settings["scale_targets"] = False
    fit(**settings | {"learning_rate": 0, "output": "start", "backend": "reference"})
    fit(**settings | {"learning_rate": 1, "backend": backend, "precision": "fp32"}, env=env)

    start, end = (read_safetensors(f"{run}/model.safetensors")[0] for run in ("start", "run"))
    weights = unet_twin.load(start)
    learning = [name for name in weights if not name.startswith("norm")]
    for name in learning:
        weights[name].requires_grad_()
    x = (torch.tensor(pixels[:, None]).double() / 255 - 0.5) / 0.25
    scores = unet_twin.forward(weights, x, training=False)
    options = extra.get("class_weights"), extra.get("label_smoothing", 0)
    expected = unet_twin.loss_of(loss.split("+"), scores, targets, *options)
    expected.backward()
    assert metrics("run", "step")[0]["loss"] == pytest.approx(expected.item(), 1e-5)
    for name in learning:
        gradient = weights[name].grad.numpy()
        error = np.linalg.norm(start[name] - end[name] - gradient)
        assert error < 2e-4 * np.linalg.norm(gradient), name
    return unet_twin.loss_of(loss.split("+"), scores, targets).item()


@pytest.mark.parametrize("axes", [2, 3])
@pytest.mark.parametrize("loss", CASES)
@pytest.mark.parametrize("backend", ["cpu", pytest.param("reference", marks=pytest.mark.slow)])
def test_a_step_agrees_with_pytorch(loss, axes, backend):
    plain_loss = check_step(loss, axes, backend)
    if backend == "cpu":
        found = evaluate("data.h5", "start/model.safetensors")
        assert found["loss"] == pytest.approx(plain_loss, 1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("axes", [2, 3])
@pytest.mark.parametrize("loss", CASES)
def test_on_a_gpu_too(gpu, loss, axes):
    check_step(loss, axes, "cuda", gpu.env)


def test_signals_have_masks_too():
    check_step("cross_entropy+dice", 1, "cpu")


def test_batch_norm_takes_its_statistics_over_whole_volumes():
    pixels, mask = scene((4, 4, 6, 8))
    write("data.h5", raw=pixels, label=mask)
    settings = {"layers": small_unet([2, 2, 2]), "train": "data.h5", "mean": 0, "std": 1}
    fit(**settings, learning_rate=0, log_every=1)
    weights = unet_twin.load(read_safetensors("run/model.safetensors")[0])
    scores = unet_twin.forward(weights, torch.tensor(pixels[:, None]).double() / 255, True)
    expected = unet_twin.loss_of(["cross_entropy"], scores, torch.tensor(mask).long())
    assert metrics("run", "step")[0]["loss"] == pytest.approx(expected.item(), 1e-5)


@pytest.mark.parametrize("loss", ["cross_entropy", "bce"])
def test_balanced_weights_follow_the_pixels(loss):
    mask = (scene((4, 9, 9), 4)[1] == 3).astype(np.uint8)
    write("data.h5", raw=mask * 99, label=mask)
    share = float(mask.mean())
    given = [(1 - share) / share] if loss == "bce" else [0.5 / (1 - share), 0.5 / share]
    losses = []
    for weights in ("balanced", given):
        fit("--restart", train="data.h5", loss=loss, class_weights=weights, log_every=1)
        losses.append(metrics("run", "step")[0]["loss"])
    assert losses[0] == pytest.approx(losses[1], 1e-6)


def test_focal_and_sums_serve_whole_samples_too():
    pixels, labels = images(6, (4, 4, 1), 3)
    write("data.h5", inputs=pixels, labels=labels)
    losses = ["cross_entropy", "focal"]
    settings = {"layers": LINEAR, "train": "data.h5", "validation": "data.h5", "loss": losses}
    fit(**settings, batch_size=6, learning_rate=0, mean=0, std=1)
    weights = unet_twin.load(read_safetensors("run/model.safetensors")[0])
    scores = (
        torch.tensor(pixels).flatten(1).double() / 255 @ weights["1.weight"].T + weights["1.bias"]
    )
    expected = unet_twin.loss_of(losses, scores, torch.tensor(labels)).item()
    [epoch] = metrics("run", "epoch")
    assert [epoch["loss"], epoch["validation_loss"]] == pytest.approx([expected] * 2, 1e-5)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"loss": ["mse", "dice"]}, "mse and dice are for different kinds"),
        ({"loss": ["bce", "cross_entropy"]}, "bce and cross_entropy are for different kinds"),
        ({"loss": ["dice", "dice"]}, "lists dice twice"),
        ({"loss": "dice", "class_weights": [1, 2, 3]}, "class_weights is for"),
        ({"loss": "dice", "layers": LINEAR}, "the loss dice is for a model that answers for each"),
        ({"loss": "bce"}, "the label is 2, and a yes or no is from 0 to 1"),
        ({"classes": 1}, "set loss=bce"),
    ],
)
def test_losses_that_do_not_suit_are_refused(settings, words):
    pixels, mask = scene((2, 6, 6))
    assert words in unfit(train=write("data.h5", raw=pixels, label=mask), **settings)
