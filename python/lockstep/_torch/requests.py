"""Makes a module the model of a request: finds the samples that it takes, and exports it."""

from __future__ import annotations

import re
from typing import Any

from torch import nn

from .._data import Files
from .._errors import BadInput
from .._job import Job
from .._settings import Settings
from .exporting import CHANNELS_FIRST, export
from .subject import Subject, as_batch, random_batch

Shape = tuple[int, ...]


def _whole_numbers(settings: Settings, key: str, count: int | None = None) -> Shape:
    value = settings[key]
    sizes = tuple(value) if hasattr(value, "__len__") else (value,) * (count or 1)
    if not all(hasattr(size, "__index__") and size > 0 for size in sizes):
        raise BadInput(f"{key} is {value!r}; give whole numbers from 1 up")
    return tuple(map(int, sizes))


def _usual_shapes(module: nn.Module) -> list[Shape]:
    """The size that one of timm's models was made for."""
    size = dict(getattr(module, "pretrained_cfg", None) or {}).get("input_size")
    return [tuple(size)] if size else []


def _shapes_for_masks(shape: Shape, settings: Settings) -> list[Shape]:
    """The program rounds a size up to one that the model takes, and repeats a grey channel."""
    sizes = (
        _whole_numbers(settings, "patch", len(shape) - 1) if settings.get("patch") else shape[1:]
    )
    return [
        (channels, *(-(-size // step) * step for size in sizes))
        for channels in (shape[0], 3)
        for step in (1, 8, 16, 32, 64)
    ]


def _read_by_program(job: Job, data: Files, settings: Settings) -> dict[str, Any]:
    """That reads every label or mask, so it is asked again only for another layout."""
    layout = str(settings.get("layout"))
    if layout not in data.readings:
        keys = {key: value for key, value in settings.items() if key != "train"}
        data.readings[layout] = job.silent().ask(["inspect", *data.inputs], keys)
    return data.readings[layout]


def _likely_shapes(
    job: Job, module: nn.Module, data: Files | None, settings: Settings
) -> dict[Shape, str | None]:
    """Each with the layout that the data then needs, in the order in which to try them."""
    if settings.get("shape") is not None and not settings.get("patch"):
        return {_whole_numbers(settings, "shape"): None}
    if not data:
        side = _whole_numbers(settings, "image_size", 2) if settings.get("image_size") else ()
        return dict.fromkeys([(3, *side)] if side else _usual_shapes(module))
    own = data.sample_shape
    is_free = own and not {"layout", "image_size", "patch"} & settings.keys()
    as_it_is = {own: CHANNELS_FIRST.get(len(own))} if own and is_free else {}
    try:
        facts = _read_by_program(job, data, settings)
    except BadInput as error:
        if as_it_is and "layout" in str(error):
            return as_it_is
        raise
    shape = tuple(facts["shape"])
    read: dict[Shape, str | None] = dict.fromkeys(
        _shapes_for_masks(shape, settings) if facts.get("masks") else [shape]
    )
    if own is None:  # photos get the size and channels of the export
        return read | dict.fromkeys(
            [(3, *shape[1:]), *_usual_shapes(module), (3, 224, 224)] if len(shape) == 3 else []
        )
    # Floats are as the module would be called with them, and pixels as they were stored.
    if data.has_floats and shape not in (own, (1, *own)):
        return as_it_is | read
    return read | {key: layout for key, layout in as_it_is.items() if key not in read}


def _find_example(subject: Subject, shapes: dict[Shape, str | None], settings: Settings) -> None:
    failures = []
    for shape, layout in shapes.items():
        try:
            subject.take(random_batch(shape))
        except BadInput as error:
            failures.append(error)
            continue
        if layout:
            settings["layout"] = layout
        return
    raise (
        failures[0]
        if failures
        else BadInput(
            f"the shape of {subject.name}'s samples is not known; give train=, shape= or example="
        )
    )


def _keep_outputs(job: Job, subject: Subject, data: Files | None, settings: Settings) -> None:
    """The program makes the last layer follow the data, which is not always what a module means."""
    outputs = subject.expected.shape[1]
    if outputs == 1 and "loss" not in settings:
        raise BadInput(
            f"{subject.name} has one output, and the default loss is for classes; set "
            'loss="bce" for a yes or no, loss="mse" for a value, or classes= for a new last layer'
        )
    if not data or (data.sample_shape is None and not data.is_own_table):
        return
    labels = list(_read_by_program(job, data, settings).get("class_counts") or ())
    # It would number labels with a gap afresh, and PyTorch takes them for the outputs' indexes.
    if labels and all(map(str.isdigit, labels)) and len(labels) <= max(map(int, labels)) < outputs:
        settings["classes"] = outputs


def add_module(
    job: Job,
    module: nn.Module,
    example: Any,
    data: Files | None,
    settings: Settings,
    checks: bool,
    has_config: bool,
) -> frozenset[str]:
    """Sets `onnx`, and what that file cannot say. Returns the tensors that it lacks."""
    if given := next((key for key in ("onnx", "preset", "layers") if settings.get(key)), None):
        raise BadInput(f"the model is given twice, as a module and as {given}=; keep one")
    subject = Subject(module)
    if example is None:
        _find_example(subject, _likely_shapes(job, subject.module, data, settings), settings)
    else:
        subject.take(as_batch(example))
        shape = tuple(subject.example.shape[1:])
        if data and data.sample_shape == shape and len(shape) > 1:
            settings.setdefault("layout", CHANNELS_FIRST.get(len(shape)))
    if not has_config and "classes" not in settings:
        _keep_outputs(job, subject, data, settings)
    # Its name is that of the default output.
    path = settings["onnx"] = job.scratch / "model" / (re.sub(r"\W", "", subject.name) + ".onnx")
    path.parent.mkdir()
    result = export(job, subject, path, any_size=bool(settings.get("train_size")), checks=checks)
    if result.frozen:
        asked = settings.get("freeze")
        listed = asked if isinstance(asked, (list, tuple)) else [] if asked is None else [asked]
        settings["freeze"] = [*listed, *result.frozen]
    return result.unexported
