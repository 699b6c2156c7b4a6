"""Optimizers, groups of parameters, schedules and averages, beside PyTorch's and timm's."""

import copy

import numpy as np
import pytest
import torch.nn.functional as F
from harness import images, metrics, read_safetensors, write_h5, write_safetensors
from recipe_twin import CLASSES, STEPS, Twin, tensors_of
from torch import optim
from torch.optim import lr_scheduler


def timm_optimizer(name, groups, **options):
    import timm.optim  # which takes seconds

    return getattr(timm.optim, name)(groups, **options)


# Our settings, and the same optimizer of theirs.
OPTIMIZERS = {
    "lamb": ({"optimizer": "lamb", "clip_norm": 1}, lambda g: timm_optimizer("Lamb", g)),
    "lamb, set": (
        {"optimizer": "lamb", "betas": [0.7, 0.9], "eps": 1e-3},
        lambda g: timm_optimizer("Lamb", g, betas=(0.7, 0.9), eps=1e-3, max_grad_norm=1e9),
    ),
    "lars": ({"optimizer": "lars"}, lambda g: timm_optimizer("Lars", g, momentum=0.9)),
    "lars, set": (
        {"optimizer": "lars", "nesterov": True, "trust_coefficient": 0.5, "eps": 0.01},
        lambda g: timm_optimizer("Lars", g, momentum=0.9, nesterov=True, trust_coeff=0.5, eps=0.01),
    ),
    "rmsprop": (
        {"optimizer": "rmsprop", "betas": 0.9, "eps": 0.0316},
        lambda g: optim.RMSprop(g, alpha=0.9, eps=0.0316, momentum=0.9),
    ),
    "adamw": (
        {"optimizer": "adamw", "betas": [0.8, 0.95], "eps": 1e-4},
        lambda g: optim.AdamW(g, betas=(0.8, 0.95), eps=1e-4),
    ),
}
GROUPS = {"learning_rate": 0.01, "weight_decay": 0.05, "no_decay": ["norm", "bias"]}
GROUPS["layer_rates"] = {"0": 3, "4": 0.5, "4.weight": 0.25, "bias": 2}
FACTORS = {"0.weight": 3, "1.weight": 1, "1.bias": 2, "4.weight": 0.25, "4.bias": 1}


def take_step(twin, optimizer, x, y):
    optimizer.zero_grad()
    F.cross_entropy(twin.model(x), y).backward()
    optimizer.step()


def compare_optimizer(folder, name, **more):
    twin, (settings, make) = Twin(folder), OPTIMIZERS[name]
    twin.train(**GROUPS | settings | more, epochs=2, ema=0.6)
    groups = [
        {"params": [tensor], "lr": 0.01 * FACTORS[key], "weight_decay": 0.05 * (tensor.ndim > 1)}
        for key, tensor in twin.model.named_parameters()
    ]
    optimizer = make(groups)
    average = optim.swa_utils.AveragedModel(
        twin.model, avg_fn=lambda old, new, _: 0.6 * old + 0.4 * new, use_buffers=True
    )
    for x, y in twin.batches(2):
        take_step(twin, optimizer, x, y)
        average.update_parameters(twin.model)
    twin.check()
    twin.check(average.module, "ema.safetensors")


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_an_optimizer_its_groups_and_its_average(tmp_path, name):
    compare_optimizer(tmp_path, name)


def test_on_the_reference_back_end(tmp_path):
    compare_optimizer(tmp_path, "lars, set", backend="reference")


def test_on_a_gpu(tmp_path, gpu):
    compare_optimizer(tmp_path, "lamb", gpus=gpu)


def test_frozen_statistics_leave_the_norms_weights_learning(tmp_path):
    twin = Twin(tmp_path)
    twin.train(freeze_statistics=True, micro_batch=3, no_decay=["last_layer"], weight_decay=0.5)
    groups = [{"params": twin.model[:4].parameters(), "weight_decay": 0.5}]
    optimizer = optim.SGD([*groups, {"params": twin.model[4].parameters()}], 0.01, 0.9)
    twin.model.eval()
    for x, y in twin.batches():
        take_step(twin, optimizer, x, y)
    twin.check()


def test_unfrozen_layers_warm_up_by_themselves(tmp_path):
    twin = Twin(tmp_path)
    twin.train(freeze=["0"], unfreeze_epoch=2, unfreeze_warmup=3, epochs=2, layer_rates={"0": 2})
    groups = [{"params": twin.model[0].parameters()}, {"params": twin.model[1:].parameters()}]
    optimizer = optim.SGD(groups, 0.01, 0.9)
    for step, (x, y) in enumerate(twin.batches(2), 1 - STEPS):
        twin.model[0].requires_grad_(step > 0)
        optimizer.param_groups[0]["lr"] = 0.02 * min(max(step, 0) / 3, 1)
        take_step(twin, optimizer, x, y)
    twin.check()


def logged_rates(twin):
    return [line["learning_rate"] for line in metrics(twin.output, "step")]


@pytest.mark.parametrize(
    ("settings", "make"),
    [
        ({"schedule": "linear"}, lambda o, steps: lr_scheduler.LinearLR(o, 1, 0, steps)),
        ({"schedule": "poly"}, lambda o, steps: lr_scheduler.PolynomialLR(o, steps, 2)),
        (
            {"schedule": "poly", "poly_power": 0.9},
            lambda o, steps: lr_scheduler.PolynomialLR(o, steps, 0.9),
        ),
        (
            {"schedule": "step", "decay_epochs": [2], "decay_factor": 0.5},
            lambda o, _: lr_scheduler.MultiStepLR(o, [STEPS], 0.5),
        ),
    ],
    ids=["linear", "poly", "power", "step"],
)
def test_a_schedule_after_its_warm_up(tmp_path, settings, make):
    twin = Twin(tmp_path)
    twin.train(**settings, epochs=3, warmup_epochs=1)
    optimizer = optim.SGD(twin.model.parameters(), 0.01)
    schedule, expected = make(optimizer, 2 * STEPS), []
    for _ in range(2 * STEPS):
        expected += schedule.get_last_lr()
        optimizer.step()
        schedule.step()
    assert logged_rates(twin)[STEPS:] == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(("best_by", "mode"), [("loss", "min"), ("auc", "max")])
def test_a_plateau_cuts_the_rate(tmp_path, best_by, mode):
    """Half the validation labels are wrong, so that its figures first gain and then stall."""
    twin = Twin(tmp_path)
    pixels, labels = images(40, classes=CLASSES, seed=1)
    noisy = write_h5(
        tmp_path / "noisy.h5", pixels, np.where(np.arange(40) % 2, labels, labels[::-1])
    )
    settings = {"schedule": "plateau", "plateau_patience": 1, "decay_factor": 0.5, "epochs": 10}
    twin.train(**settings, validation=noisy, best_by=best_by, learning_rate=0.001)
    optimizer = optim.SGD(twin.model.parameters(), 0.001)
    plateau, expected = lr_scheduler.ReduceLROnPlateau(optimizer, mode, 0.5, 1), []
    for line in metrics(twin.output, "epoch"):
        expected += [optimizer.param_groups[0]["lr"]] * STEPS
        plateau.step(line[f"validation_{best_by}"])
    assert logged_rates(twin) == pytest.approx(expected, rel=1e-6)
    assert expected[-1] < expected[0] == expected[2 * STEPS]


@pytest.mark.parametrize(
    ("loss", "function"), [("huber", F.huber_loss), (["l1", "mse"], None)], ids=["one", "list"]
)
def test_scaled_targets_train_as_standardized_ones_do(tmp_path, loss, function):
    function = function or (lambda a, b: F.l1_loss(a, b) + F.mse_loss(a, b))
    random = np.random.default_rng(0)
    targets = random.normal(size=(53, CLASSES)) * [1e5, 1, 3, 0.01, 20, 0] + [3e5, 0, -9, 1, 0, 7]
    twin = Twin(tmp_path, targets.astype(np.float32))
    twin.targets = twin.targets.double()
    mean, std = twin.targets.mean(0), twin.targets.std(0, unbiased=False)
    std[std == 0] = 1

    def in_data_units(model):
        model = copy.deepcopy(model).requires_grad_(False)
        model[4].weight *= std[:, None]
        model[4].bias.mul_(std).add_(mean)
        return model

    write_safetensors(twin.weights, tensors_of(in_data_units(twin.model).float()))
    twin.train(loss=loss, scale_targets=True, learning_rate=0.002)
    optimizer, losses = optim.SGD(twin.model.parameters(), 0.002, 0.9), []
    for x, y in twin.batches():
        optimizer.zero_grad()
        scores = twin.model(x)
        function(scores, (y - mean) / std).backward()
        losses.append(function(scores * std + mean, y).item())
        optimizer.step()
    assert [line["loss"] for line in metrics(twin.output, "step")] == pytest.approx(losses, 1e-4)
    ours, _ = read_safetensors(twin.output / "model.safetensors")
    for key, expected in tensors_of(in_data_units(twin.model)).items():
        unit = std.numpy().reshape(-1, *[1] * (expected.ndim - 1)) if key[0] == "4" else 1
        assert np.abs((ours[key] - expected) / unit).max() < 3e-5, key
