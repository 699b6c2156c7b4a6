"""The arguments of `train` and `plan`, as a config's name and the settings that override it."""

from __future__ import annotations

import gc
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import _data, _installation, _safetensors, _tables
from ._arrays import is_from
from ._classes import ClassNames
from ._errors import BadInput, Error
from ._job import Job
from ._settings import Settings, path_text

_PICKLES = (".pth", ".pt", ".ckpt", ".bin", ".pth.tar")


@dataclass
class Request:
    operands: list[str]
    settings: Settings
    unexported: frozenset[str] = frozenset()  # tensors of a module that its export lacks


def is_torch_module(model: object) -> bool:
    return is_from("torch", model) and hasattr(model, "state_dict")


def _key_for(model: Any) -> str:
    if isinstance(model, (list, tuple)):
        return "layers"
    if not isinstance(model, (str, os.PathLike)):
        raise BadInput(
            f"the model is a {type(model).__name__}; give a torch module, an ONNX file, a config "
            "file, a preset's name or a list of layers"
        )
    name = path_text(model)
    if name.lower().endswith(_PICKLES):
        raise BadInput(f"{name} holds weights, not a model; give the module, and weights={name!r}")
    if name.lower().endswith(".onnx"):
        return "onnx"
    if name.lower().endswith(".safetensors"):
        return "weights"
    is_config = os.path.isfile(name) or _installation.is_shipped_config(name)
    return "config" if is_config or set(name) & set("./") else "preset"


def _name_model(request: Request, model: Any) -> None:
    key = _key_for(model)
    if request.operands if key == "config" else request.settings.get(key) is not None:
        raise BadInput(f"the model is given twice, first and as {key}=; keep one")
    if key == "config":
        request.operands = [path_text(model)]
    else:
        request.settings[key] = model if key == "layers" else path_text(model)


def _stage_weights(job: Job, settings: Settings, module: Any) -> None:
    weights = settings.get("weights")
    is_path = isinstance(weights, (str, os.PathLike))
    if weights is None or (is_path and not path_text(weights).lower().endswith(_PICKLES)):
        return
    try:
        from ._torch.weights import convert
    except ImportError as error:
        raise Error(f"only torch reads such weights ({error}); run: pip install torch") from None
    settings["weights"] = job.scratch / "weights.safetensors"
    convert(settings["weights"], path_text(weights) if is_path else weights, module)


def _has_own_recipe(request: Request) -> bool:
    """Whether a config, or a model that is trained further, may say how to scale the data."""
    if request.operands:
        return True
    weights = request.settings.get("weights") or ""
    return "lockstep.format" in _safetensors.read_metadata(Path(path_text(weights)))


def prepare(
    job: Job,
    model: Any,
    config: str | os.PathLike[str] | None,
    example: Any,
    settings: Settings,
    checks: bool,
) -> Request:
    """Writes whatever is only in memory. With `checks`, an export is held to its module."""
    request = Request([] if config is None else [path_text(config)], settings)
    is_module = is_torch_module(model)
    if model is not None and not is_module:
        _name_model(request, model)
    _stage_weights(job, settings, model if is_module else None)
    given = {name: settings.pop(name, None) for name in ("train", "validation")}
    given = {name: data for name, data in given.items() if data is not None}
    # Floats, and the numbers in a frame, are what the caller's own code would take as they are.
    sets_scale, data = not _has_own_recipe(request), given.get("train")
    if sets_scale and _tables.is_frame(data[0] if isinstance(data, tuple) and data else data):
        settings.setdefault("pixels", False)
    staged = _data.stage(job, given, settings, ClassNames())
    for name, files in staged.items():
        settings[name] = files.inputs
        settings[f"{name}_labels"] = files.labels or None
    if is_module:
        from ._torch.requests import add_module

        training = staged.get("train")
        request.unexported = add_module(
            job, model, example, training, settings, checks, has_config=bool(request.operands)
        )
        gc.collect()  # its copy of the module is in a cycle, and the job may need that memory
        sets_scale &= not {"normalize", "mean", "std"} & settings.keys()
        if sets_scale and (training.has_floats if training else not checks):
            settings["normalize"] = "none"
    return request
