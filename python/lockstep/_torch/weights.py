"""Weights on their way from PyTorch, and back into a module."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from .. import _safetensors
from .._errors import BadInput
from .subject import unwrap


def _load(path: str) -> Any:
    try:
        return torch.load(path, map_location="cpu", weights_only=True)
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}; check the path") from None
    except Exception as error:
        named = re.search(r"(?:GLOBAL|Unsupported class) (\S+)", str(error))
        cause = f"holds {named[1]}" if named else "is damaged, or holds more than tensors"
        raise BadInput(
            f"{path} {cause}, and so could run code as it is read; if you trust it, load it "
            "yourself, and give its state_dict as weights="
        ) from error


def _is_state_dict(value: Any) -> bool:
    return (
        isinstance(value, Mapping)
        and bool(value)
        and all(isinstance(one, Tensor) for one in value.values())
    )


def _without_prefix(state: Mapping[str, Tensor], module: nn.Module) -> Mapping[str, Tensor]:
    """A training loop keeps the module as one of its attributes, under any name."""
    names = unwrap(module).state_dict().keys()
    first = next(iter(names), "")
    prefixes = [key.removesuffix(first) for key in state if key.endswith(f".{first}")]
    if first in state or len(prefixes) != 1:
        return state
    return {
        key.removeprefix(prefixes[0]): one
        for key, one in state.items()
        if key.startswith(prefixes[0])
    }


def convert(out: Path, weights: Any, module: nn.Module | None) -> None:
    """Writes a state_dict, or the one in a .pth file, as safetensors."""
    name = weights if isinstance(weights, str) else "weights"
    state = _load(weights) if isinstance(weights, str) else weights
    if isinstance(state, Mapping) and not _is_state_dict(state):  # a training loop's checkpoint
        inner = [key for key, value in state.items() if _is_state_dict(value)]
        if len(inner) > 1:
            raise BadInput(
                f"{name} has several sets of tensors, {inner}; load it, and give one as weights="
            )
        state = state[inner[0]] if inner else None
    if not _is_state_dict(state):
        raise BadInput(
            f"{name} is neither a path nor a state_dict; give model.state_dict(), or a file of it"
        )
    state = state if module is None else _without_prefix(state, module)
    shapes = {key: tensor.shape for key, tensor in state.items()}
    _safetensors.write(
        out, shapes, (tensor.detach().cpu().float().numpy() for tensor in state.values())
    )


def _some(names: Iterable[str]) -> str:
    listed = list(names)
    return ", ".join(listed[:3]) + (f" and {len(listed) - 3} more" if len(listed) > 3 else "")


def _outputs_of(layer: nn.Module, tensor: str) -> tuple[str, int] | None:
    """The attribute that counts a layer's outputs, and their axis in one of its tensors."""
    if isinstance(layer, nn.Linear):
        return "out_features", 0
    if isinstance(layer, nn.modules.conv._ConvNd) and layer.groups == 1:
        return "out_channels", int(layer.transposed and tensor == "weight")
    return None


def load_into(
    module: nn.Module,
    weights: Mapping[str, _safetensors.Floats],
    outputs: int,
    may_lack: Collection[str] | None,
) -> None:
    """`may_lack` names what the weights need not have, and is None for anything."""
    if not isinstance(module, nn.Module):
        raise BadInput(f"load_into takes a torch module, not a {type(module).__name__}")
    module = unwrap(module)
    kind, state = type(module).__name__, module.state_dict(keep_vars=True)
    weights = {
        name: one for name, one in weights.items() if not name.endswith("num_batches_tracked")
    }
    if unknown := [name for name in weights if name not in state]:
        raise BadInput(
            f"{kind} has no {_some(unknown)}; give a module like the one that was trained"
        )
    loaded = {id(state[name]) for name in weights}  # a tensor may have several names
    lacking = [
        name
        for name, tensor in state.items()
        if id(tensor) not in loaded
        and not name.endswith("num_batches_tracked")
        and may_lack is not None
        and name not in may_lack
    ]
    if lacking:
        raise BadInput(
            f"the model has no {_some(lacking)}; give a module like the one that was trained, or "
            "if those are unused, strict=False"
        )
    resized = []
    for name, values in weights.items():
        shape = list(state[name].shape)
        if tuple(shape) == values.shape:
            continue
        path, _, own_name = name.rpartition(".")
        layer = module.get_submodule(path)
        if counted := _outputs_of(layer, own_name):
            shape[counted[1]] = outputs
        if not counted or tuple(shape) != values.shape:
            raise BadInput(
                f"{name} is {values.shape} in the model, and {tuple(state[name].shape)} in {kind}; "
                f"build the module for the model's inputs and its {outputs} outputs"
            )
        resized.append((name, layer, own_name, counted[0]))
    with torch.inference_mode(False), torch.no_grad():
        for name, layer, own_name, attribute in resized:
            state[name] = nn.Parameter(
                state[name].new_empty(weights[name].shape), state[name].requires_grad
            )
            setattr(layer, own_name, state[name])
            setattr(layer, attribute, outputs)
        for name, values in weights.items():
            state[name].copy_(torch.from_numpy(values))
    # Models of timm and transformers are built again from these.
    for owner in (module, getattr(module, "config", None)) if resized else ():
        for attribute in "num_classes", "num_labels":
            if isinstance(getattr(owner, attribute, None), int):
                with suppress(AttributeError):
                    setattr(owner, attribute, outputs)
