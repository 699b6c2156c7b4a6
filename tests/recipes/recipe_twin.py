"""One small network, trained by Lockstep and, with the library's own classes, by PyTorch."""

import io

import numpy as np
import torch
from harness import (
    BUILD,
    images,
    overrides,
    read_safetensors,
    run,
    train,
    write_h5,
    write_safetensors,
)
from torch import nn

torch.set_num_threads(1)

SIDE, BATCH, CLASSES, SAMPLES = 12, 16, 6, 53  # the last batch is odd
STEPS = -(-SAMPLES // BATCH)
# The linear layer is two blocks of the gradient's norm.
LAYERS = [{"conv": {"out": 8, "kernel": 3, "bias": False}}, "batchnorm", "relu", "flatten"]
LAYERS.append({"linear": {"out": CLASSES}})


def draws(count, height=SIDE, width=SIDE, **settings):
    printed = run(BUILD / "tests/print_draws", count, height, width, *overrides(**settings)).stdout
    return np.loadtxt(io.StringIO(printed))


def tensors_of(model):
    state = model.state_dict().items()
    return {name: value.numpy().copy() for name, value in state if "num_batches" not in name}


class Twin:
    def __init__(self, folder, targets=None):
        pixels, labels = images(SAMPLES, (SIDE, SIDE, 3), CLASSES)
        targets = labels if targets is None else targets
        self.data, self.output = write_h5(folder / "data.h5", pixels, targets), folder / "run"
        self.inputs = (torch.from_numpy(pixels).movedim(-1, 1).double() / 255 - 0.5) / 0.25
        self.targets = torch.from_numpy(targets)
        torch.manual_seed(0)
        self.model = nn.Sequential(
            nn.Conv2d(3, 8, 3, bias=False),
            nn.BatchNorm2d(8),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(800, CLASSES),
        )
        self.model[1].running_mean += 0.1
        self.start = tensors_of(self.model)
        self.weights = write_safetensors(folder / "start.safetensors", self.start)
        self.model.double()

    def train(self, gpus=None, **settings):
        usual = {"layers": LAYERS, "train": self.data, "weights": self.weights, "mean": 0.5}
        usual |= {"std": 0.25, "shuffle": False, "batch_size": BATCH, "log_every": 1}
        if gpus:
            return gpus.train(None, self.output, precision="fp32", **usual | settings)
        return train(None, self.output, **{"backend": "cpu"} | usual | settings)

    def batches(self, epochs=1):
        return list(zip(self.inputs.split(BATCH), self.targets.split(BATCH), strict=True)) * epochs

    def check(self, model=None, name="model.safetensors"):
        """Each tensor is off by a small share of how far it has moved."""
        ours, _ = read_safetensors(self.output / name)
        for key, expected in tensors_of(model or self.model).items():
            moved = np.linalg.norm(expected - self.start[key])
            allowed = 1e-3 * moved + 2e-7 * np.linalg.norm(expected)
            assert np.linalg.norm(ours[key] - expected) <= allowed, key
