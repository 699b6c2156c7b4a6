"""PyTorch's version of a Lockstep model, with the same parameter names."""

import importlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import sequences
import torch
import torch.nn.functional as F
import yaml
from torch import nn

PRESETS = Path(__file__).resolve().parent.parent / "engine" / "model" / "presets"

Step = Callable[[torch.Tensor], torch.Tensor]


class GroupedBatchNorm(nn.modules.batchnorm._BatchNorm):
    """Batch norm over consecutive groups of samples, as Lockstep trains it."""

    group = 32

    def _check_input_dim(self, x: torch.Tensor) -> None:
        pass

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if not self.training:
            return super().forward(x)
        axes = [0, *range(2, x.dim())]
        per_channel = [1, -1] + [1] * (x.dim() - 2)
        outputs, measured = [], []
        for part in x.split(self.group):
            mean = part.mean(axes, keepdim=True)
            variance = part.var(axes, unbiased=False, keepdim=True)
            outputs.append((part - mean) / torch.sqrt(variance + self.eps))
            if part[:, 0].numel() > 1:
                measured.append((len(part), part.mean(axes), part.var(axes)))
        samples = sum(count for count, _, _ in measured)
        with torch.no_grad():
            for index, running in enumerate([self.running_mean, self.running_var], 1):
                if samples:
                    target = sum(entry[0] * entry[index] for entry in measured) / samples
                    running += self.momentum * (target - running)
        return torch.cat(outputs) * self.weight.view(per_channel) + self.bias.view(per_channel)


class Chain:
    """Layers in order. Their modules belong to the network."""

    def __init__(self, steps: list[Step]) -> None:
        self.steps = steps

    def __call__(self, x: torch.Tensor) -> torch.Tensor:
        for step in self.steps:
            x = step(x)
        return x


class Residual:
    def __init__(self, layers: Chain, shortcut: Chain) -> None:
        self.layers, self.shortcut = layers, shortcut

    def __call__(self, x: torch.Tensor) -> torch.Tensor:
        return self.layers(x) + self.shortcut(x)


class Concat(Residual):
    def __call__(self, x: torch.Tensor) -> torch.Tensor:
        return torch.cat([self.layers(x), self.shortcut(x)], 1)


class ChannelNorm(nn.LayerNorm):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return super().forward(x.movedim(1, -1)).movedim(-1, 1)


def padded_as_in_keras(module: nn.Module, x: torch.Tensor) -> Step:
    """`padding: same` for a module that has none. What is odd goes at the end."""

    def listed(key: str) -> list[int]:
        value = getattr(module, key, 1)
        return [value] * (x.dim() - 2) if isinstance(value, int) else list(value)

    transposed = isinstance(module, nn.modules.conv._ConvTransposeNd)
    pads: list[int] = []
    axes = zip(x.shape[2:], *map(listed, ("kernel_size", "stride", "dilation")), strict=True)
    for size, kernel, stride, dilation in axes:
        both = max(
            0, dilation * (kernel - 1) + 1 - (stride if transposed else size % stride or stride)
        )
        pads = [both // 2, both - both // 2, *pads]
    if transposed:
        return lambda x: F.pad(module(x), [-size for size in pads])
    if "AvgPool" in type(module).__name__:
        return lambda x: module(F.pad(x, pads)) / module(F.pad(torch.ones_like(x), pads))
    filling = -torch.inf if "MaxPool" in type(module).__name__ else 0
    return lambda x: module(F.pad(x, pads, value=filling))


class Network(nn.Module):
    def __init__(self, layers: list[Any], shape: list[int], classes: int, group: int) -> None:
        super().__init__()
        self.classes, self.group = classes, group
        self.padding = sequences.Padding()
        self.chain, _ = self.make_chain(layers, "", "", torch.zeros(2, *shape))
        self.train()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.chain(x)

    def make_chain(
        self, layers: list[Any], parent: str, prefix: str, x: torch.Tensor
    ) -> tuple[Chain, torch.Tensor]:
        """`x` is an example input, from which each layer takes its sizes."""
        steps: list[Step] = []
        for number, layer in enumerate(layers):
            ((kind, given),) = ({layer: None} if isinstance(layer, str) else layer).items()
            options = given or {}
            name = parent + str(options.get("name", f"{prefix}{number}"))
            if kind in ("residual", "concat"):
                shortcut, beside = self.make_chain(
                    options.get("shortcut") or [], f"{name}.", "shortcut.", x
                )
                body, y = self.make_chain(options["layers"], f"{name}.", "layers.", x)
                steps.append((Residual if kind == "residual" else Concat)(body, shortcut))
                x = y if kind == "residual" else torch.cat([y, beside], 1)
                continue
            # In place only where it is safe: after a layer whose gradient does not need its output.
            after_norm = bool(steps) and isinstance(
                steps[-1], nn.modules.batchnorm._BatchNorm | Residual
            )
            same = options.get("padding") == "same"
            module = self.make_layer(
                kind, options | ({"padding": 0} if same else {}), x, after_norm
            )
            self.adopt(name, module.eval())
            steps.append(padded_as_in_keras(module, x) if same else module)
            with torch.no_grad():
                x = steps[-1](x)
        return Chain(steps), x

    def adopt(self, name: str, module: nn.Module) -> None:
        owner: nn.Module = self
        *path, last = name.split(".")
        for part in path:
            if not hasattr(owner, part):
                owner.add_module(part, nn.Module())
            owner = getattr(owner, part)
        owner.add_module(last, module)

    def make_layer(
        self, kind: str, options: dict[str, Any], x: torch.Tensor, inplace: bool
    ) -> nn.Module:
        def pick(*keys: str) -> dict[str, Any]:
            return {key: options[key] for key in keys if key in options}

        def sized(family: str) -> Any:
            return getattr(nn, f"{family}{max(x.dim() - 2, 1)}d")

        channels = x.shape[1]
        out = self.classes if options.get("out") == "classes" else options.get("out")
        eps = float(options.get("eps", 1e-5))
        match kind:
            case "conv" | "conv_transpose":
                window = pick("stride", "padding", "output_padding", "dilation", "groups", "bias")
                family = "Conv" if kind == "conv" else "ConvTranspose"
                return sized(family)(channels, out, options["kernel"], **window)
            case "embedding":
                return sequences.Embedding(self.padding, options)
            case "lstm":
                return sequences.Lstm(self.padding, channels, options)
            case "sequence_pool":
                return sequences.SequencePool(self.padding, options["mode"])
            case "linear" if x.dim() == 3:
                return sequences.StepLinear(channels, out, **pick("bias"))
            case "linear":
                return nn.Linear(channels, out, **pick("bias"))
            case "batchnorm" if self.group:
                norm = GroupedBatchNorm(channels, eps, **pick("momentum"))
                norm.group = self.group
                return norm
            case "batchnorm":
                return sized("BatchNorm")(channels, eps, **pick("momentum"))
            case "groupnorm":
                return nn.GroupNorm(options["groups"], channels, eps)
            case "layernorm":
                return ChannelNorm(channels, eps)
            case "instancenorm":
                return sized("InstanceNorm")(channels, eps, **pick("affine"))
            case "upsample":
                mode = options.get("mode", "nearest")
                mode = {4: "bi", 5: "tri"}.get(x.dim(), "") + mode if mode == "linear" else mode
                return nn.Upsample(scale_factor=options.get("scale", 2), mode=mode)
            case "prelu":
                return nn.PReLU(channels if options.get("per_channel") else 1)
            case "leaky_relu":
                return nn.LeakyReLU(options.get("slope", 0.01))
            case "maxpool" | "avgpool":
                family = "MaxPool" if kind == "maxpool" else "AvgPool"
                return sized(family)(options["kernel"], **pick("stride", "padding"))
            case "global_avgpool":
                return nn.Sequential(sized("AdaptiveAvgPool")(1), nn.Flatten())
            case "dropout":
                return nn.Dropout(options["p"])
            case "relu" | "relu6":
                return (nn.ReLU if kind == "relu" else nn.ReLU6)(inplace)
        return next(getattr(nn, name) for name in dir(nn) if name.lower() == kind)()


def build(config: dict[str, Any], norm_group: int = 0) -> nn.Module:
    """The model of a config that gives `data.shape`, and `model.classes` if a layer needs it.

    Batch norm is PyTorch's own unless `norm_group` is given.
    """
    model = config["model"]
    if "onnx" in model:
        return importlib.import_module("timm").create_model(Path(model["onnx"]).stem)
    layers = model.get("layers") or yaml.safe_load(
        (PRESETS / f"{model['preset']}.yaml").read_text()
    )
    return Network(layers, config["data"]["shape"], model.get("classes", 0), norm_group)
