"""Compares each parameter's change in one step with PyTorch's.

The truth is PyTorch in float64. A parameter may miss it by a few times as much as PyTorch does at
the run's precision.
"""

import copy
import json
from dataclasses import dataclass

import networks
import numpy as np
import torch
import torch.nn.functional as F
from harness import read_safetensors, write_h5, write_safetensors
from torch import nn

FACTOR = 3  # times PyTorch's error
LOOSEST = 1 / 3  # of a parameter's change: more, and a lost half of it might pass
GRIDS = (1, 1.25, 1.6)  # each rounds otherwise; one error alone may be small by luck

CLASSES, MEAN, STD = 1000, 0.5, 0.25
RATE = 2**20  # so that no change is lost in the last bits of a weight
LOSS_SCALE = 2**16  # fp16's first
SMOOTHING = 0.9  # shrinks the gradients, which would overflow fp16 at that scale

STORED = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
PRODUCTS = (nn.Conv2d, nn.Linear, nn.LSTM)

torch.set_num_threads(1)


def pictures(count, side, seed=0):
    """Two classes, told by a tint, so that all pixels pull a gradient the same way."""
    random = np.random.default_rng(seed)
    tints = np.array([[[[0, 32, 128]]], [[[128, 96, 32]]]], np.uint8)
    patterns = tints + random.integers(0, 64, (2, side, side, 3), np.uint8)
    labels = random.permutation(count) % 2
    return patterns[labels] + random.integers(0, 64, (count, side, side, 3), np.uint8), labels


def sentences(count, longest, words, seed=0):
    """Two classes that share half their words. One row is empty, and one is full."""
    random = np.random.default_rng(seed)
    labels = random.permutation(count) % 2
    lengths = random.integers(1, longest + 1, (count, 1))
    lengths[:2, 0] = 0, longest
    tokens = random.integers(1, words * 2 // 3, (count, longest)) + labels[:, None] * (words // 3)
    return (tokens * (np.arange(longest) < lengths)).astype(np.int32), labels


def condition(model, seed):
    """Draws weights whose gradients stand well above the noise of rounding.

    From the usual weights, a deep network's are largely noise in bf16: rounding opens and shuts
    ReLUs, and each layer amplifies that. NumPy draws the same on every processor.
    """
    random = np.random.default_rng(seed)
    residuals = [step for step in model.chain.steps if isinstance(step, networks.Residual)]
    branch_ends = [residual.layers.steps[-1] for residual in residuals]
    for module in model.modules():
        for name, parameter in module.named_parameters(recurse=False):
            values = random.standard_normal(parameter.shape, np.float32)
            if isinstance(module, nn.BatchNorm2d):
                values /= 8
                if name == "weight":
                    values += 1
                elif module not in branch_ends:
                    # Most channels stay clear of the kink. With none on it, the next norm would
                    # cancel the bias.
                    values += np.where(np.arange(len(values)) % 7, 2.5, 0)
                values /= 3 if module in branch_ends else 1
            elif isinstance(module, nn.Embedding):
                values[0] = 0
            else:
                values /= np.sqrt(values[0].size) if values.ndim > 1 else 8
                if isinstance(module, nn.Conv2d) and module.groups > 1:
                    values[:, :, 1, 1] += 2  # a random depthwise filter may blot out its channel
                if isinstance(module, nn.Linear):
                    values = (values - values.mean(-1, keepdims=True)) / 2  # even scores
            parameter.data = torch.from_numpy(values)


def rounded(x, precision, grid=1):
    single = (x * grid).float()
    if precision == "tf32":  # tensor cores ignore the last 13 bits
        return (single.view(torch.int32) & -(2**13)).view(torch.float32).to(x.dtype) / grid
    return single.to(STORED[precision]).to(x.dtype) / grid


class Round(torch.autograd.Function):
    """Rounds a value to one precision, and its gradient to another."""

    @staticmethod
    def forward(context, x, of_value, of_gradient, grid):
        context.rounding = of_gradient, grid
        return rounded(x, of_value, grid)

    @staticmethod
    def backward(context, gradient):
        return rounded(gradient, *context.rounding), None, None, None


def round_layer(layer, precision, grid):
    """Makes a float64 layer round what it would under autocast, or with TF32 allowed."""
    stored = "fp32" if precision == "tf32" else precision
    operand = precision if isinstance(layer, PRODUCTS) else stored
    if not isinstance(layer, nn.Embedding):
        layer.register_forward_pre_hook(lambda _, x: Round.apply(x[0], operand, stored, grid))
    layer.register_forward_hook(lambda _, x, y: Round.apply(y, stored, operand, grid))
    if isinstance(layer, PRODUCTS):
        with torch.no_grad():
            for parameter in layer.parameters():
                parameter.copy_(rounded(parameter, operand, grid))


def norm(tensor):
    return torch.linalg.vector_norm(tensor).item()


@dataclass
class Miss:
    """Both are shares of the parameter's true change."""

    error: float
    allowance: float

    def __repr__(self):
        return f"{self.error:.2g} of {self.allowance:.2g}"


def beyond_allowance(misses):
    return {name: miss for name, miss in misses.items() if not miss.error <= miss.allowance}


class Problem:
    """A network, its weights and one batch, with the true gradient. PyTorch runs on `device`.

    `floor` is the least allowance. It is for what the emulation lacks: sums in fp32, and the rare
    ReLU that these tip over.
    """

    def __init__(self, folder, layers, data, group, floor, device="cpu", seed=0):
        self.inputs, self.labels = map(torch.from_numpy, data)
        self.group, self.floor, self.device = group, floor, device
        self.yardsticks = {}
        shape = list(self.batch(slice(1), torch.float32)[0].shape[1:])
        model = {"layers": layers, "classes": CLASSES}
        self.model = networks.build({"model": model, "data": {"shape": shape}})
        condition(self.model, seed)
        state = self.model.state_dict().items()
        self.start = {name: value.numpy() for name, value in state if "num_batches" not in name}

        weights = write_safetensors(folder / "start.safetensors", self.start)
        scaling = {"mean": MEAN, "std": STD} if self.inputs.dtype == torch.uint8 else {}
        config = {
            "model": model | {"weights": str(weights), "norm_group": group},
            "data": {"train": str(write_h5(folder / "data.h5", *data)), "shuffle": False} | scaling,
            "training": {
                "steps": 1,
                "batch_size": len(self.labels),
                "micro_batch": len(self.labels),
                "learning_rate": RATE,
                "momentum": 0,
                "label_smoothing": SMOOTHING,
            },
        }
        self.config = folder / "problem.yaml"
        self.config.write_text(json.dumps(config))

        self.truth = self.gradients(self.copy(torch.float64))
        self.sizes = {name: norm(gradient) for name, gradient in self.truth.items()}
        # A bias that the next norm cancels must stay, as closely as its layer's weight must move.
        self.cancelled = set()
        for name in self.sizes:
            beside = self.sizes[name.replace("bias", "weight")]
            if self.sizes[name] < 1e-9 * beside:
                self.cancelled.add(name)
                self.sizes[name] = beside

    def copy(self, dtype):
        return copy.deepcopy(self.model).to(self.device, dtype)

    def batch(self, rows, dtype):
        inputs, labels = self.inputs[rows].to(self.device), self.labels[rows].to(self.device)
        if inputs.dtype != torch.uint8:
            return inputs[:, None], labels
        return (inputs.permute(0, 3, 1, 2).contiguous().to(dtype) / 255 - MEAN) / STD, labels

    def gradients(self, model, autocast=None):
        """Times LOSS_SCALE. Norm groups run one by one, through PyTorch's own batch norm."""
        dtype = next(model.parameters()).dtype
        for first in range(0, len(self.labels), self.group):
            inputs, labels = self.batch(slice(first, first + self.group), dtype)
            with torch.autocast(self.device, autocast, enabled=autocast is not None):
                scores = model(inputs)
            loss = F.cross_entropy(
                scores.to(dtype), labels, reduction="sum", label_smoothing=SMOOTHING
            )
            (loss * (LOSS_SCALE / len(self.labels))).backward()
        return {name: parameter.grad for name, parameter in model.named_parameters()}

    def emulated(self, precision, grid):
        """PyTorch's gradients at a precision, whatever the processor can do in it."""
        model = self.copy(torch.float64)
        for layer in model.modules():
            if not list(layer.children()):
                round_layer(layer, precision, grid)
        gradients = self.gradients(model)
        for name in gradients:
            layer = model.get_submodule(name.rpartition(".")[0])
            if precision != "tf32" and isinstance(layer, PRODUCTS):
                gradients[name] = rounded(gradients[name], precision, grid)
        return gradients

    def native(self, precision):
        """PyTorch's gradients as its users get them, with all that a GPU's engines lose."""
        torch.backends.cudnn.allow_tf32 = precision == "tf32"
        torch.backends.cuda.matmul.allow_tf32 = precision == "tf32"
        autocast = STORED[precision] if precision in ("bf16", "fp16") else None
        return self.gradients(self.copy(torch.float32), autocast)

    def errors(self, gradients):
        return {
            name: norm(gradients[name] - truth) / self.sizes[name]
            for name, truth in self.truth.items()
        }

    def allowances(self, precision):
        if precision not in self.yardsticks:
            runs = [self.errors(self.emulated(precision, grid)) for grid in GRIDS]
            if self.device == "cuda":
                runs.append(self.errors(self.native(precision)))
            worst = np.max([list(errors.values()) for errors in runs], 0)
            self.yardsticks[precision] = np.maximum(worst, np.median(worst))
        allowances = np.maximum(FACTOR * self.yardsticks[precision], self.floor)
        return dict(zip(self.truth, allowances.tolist(), strict=True))

    def compare(self, gpu, output, precision, **settings):
        """Takes the step on `gpu`, and returns each parameter's Miss."""
        if self.device == "cuda":
            torch.cuda.empty_cache()  # Lockstep plans for what is free
        summary = gpu.train(self.config, output, precision=precision, **settings)
        assert summary["skipped_steps"] == 0
        end, _ = read_safetensors(output / "model.safetensors")
        gradients = {}
        for name in self.truth:
            change = torch.from_numpy(end[name].astype(np.float64) - self.start[name])
            gradients[name] = change.to(self.device) * (-LOSS_SCALE / RATE)
        errors, allowances = self.errors(gradients), self.allowances(precision)

        loose = {name: share for name, share in allowances.items() if not share <= LOOSEST}
        assert not loose, f"PyTorch itself is too far off for these to be checked: {loose}"
        misses = {name: Miss(errors[name], allowances[name]) for name in self.truth}
        worst = max(misses, key=lambda name: errors[name] / allowances[name])
        print(f"{precision}: {worst} misses by {misses[worst]}", end="; ")
        print(f"the largest allowance is {max(allowances.values()):.2g}")
        return misses
