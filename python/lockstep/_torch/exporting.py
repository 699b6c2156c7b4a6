"""Exports a module as ONNX for training, and holds the engine's reading of that to the module."""

from __future__ import annotations

import importlib.util
import io
import logging
import shutil
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from .._errors import BadInput, DoesNotFit, Error, warn
from .._job import Job
from .._safetensors import torch_name
from .subject import Subject, apart

_MARK = b"lockstep.buffers"
_TOLERANCE = 1e-3  # of the largest score

# A step that changes nothing, and so leaves a model with the file's own weights.
_IDLE_STEP = {
    "loss": "mse",
    "learning_rate": 0,
    "momentum": 0,
    "freeze_statistics": True,
    "scale_targets": False,
    "normalize": "none",
}
_ON_ANY_EXAMPLE = {"backend": "cpu", "precision": "fp32", "unwritten": "fill", "check_units": False}
CHANNELS_FIRST = {2: "ncl", 3: "nchw", 4: "ncdhw"}  # by the axes of a sample


@dataclass
class Export:
    frozen: list[str]  # for the key `freeze`
    unexported: frozenset[str]  # names in the state_dict


@contextmanager
def _hushed() -> Iterator[None]:
    """The exporters warn of training mode, and print their graphs when they fail."""
    level = logging.root.manager.disable
    logging.disable()
    try:
        with (
            warnings.catch_warnings(),
            redirect_stdout(io.StringIO()),
            redirect_stderr(io.StringIO()),
        ):
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(level)


def _with_dynamo(subject: Subject, path: Path, axes: list[int]) -> None:
    torch.onnx.export(
        subject.module,
        (subject.example,),
        path,
        dynamo=True,
        optimize=False,
        external_data=False,
        dynamic_shapes=(dict.fromkeys(axes, torch.export.Dim.AUTO),),
    )


def _by_tracing(subject: Subject, path: Path, axes: list[int]) -> None:
    if subject.lost_in_a_trace:
        raise BadInput(
            f"{subject.name} {subject.lost_in_a_trace} in training, which only PyTorch's newer "
            "exporter can follow; run: pip install --upgrade torch onnxscript"
        )
    with subject.with_buffers_kept():
        torch.onnx.export(
            subject.module,
            (subject.example.clone(),),
            str(path),
            opset_version=17,
            training=torch.onnx.TrainingMode.PRESERVE,
            do_constant_folding=False,
            input_names=["x"],
            dynamic_axes={"x": {axis: f"axis{axis}" for axis in axes}},
            **{"dynamo": False} if torch.__version__ >= (2, 5) else {},
        )


def _exporters() -> list[Callable[[Subject, Path, list[int]], None]]:
    has_dynamo = torch.__version__ >= (2, 7)
    needed = "onnxscript" if has_dynamo else "onnx" if torch.__version__ >= (2, 0) else "torch"
    if not importlib.util.find_spec(needed):
        raise Error(f"PyTorch needs {needed} to export a module; run: pip install {needed}")
    return [_with_dynamo, _by_tracing] if has_dynamo else [_by_tracing]


def _field(number: int, payload: bytes) -> bytes:
    """As a protocol buffer has it."""
    size, digits = len(payload), []
    while size > 127:
        digits.append(size & 127 | 128)
        size >>= 7
    return bytes([number << 3 | 2, *digits, size]) + payload


def _list_buffers(subject: Subject, path: Path) -> None:
    """Adds an entry to the model's metadata_props, which may follow its other fields."""
    state = subject.module.state_dict(keep_vars=True)
    names = [name for name, one in state.items() if not isinstance(one, torch.nn.Parameter)]
    with path.open("ab") as file:
        file.write(_field(14, _field(1, _MARK) + _field(2, "\n".join(names).encode())))


def is_own(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - (1 << 20)))
        return _MARK in file.read()


def _check(job: Job, subject: Subject, path: Path) -> None:
    folder = job.scratch / "check"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    inputs, targets, packed, answers = (
        folder / name for name in ("example.npy", "scores.npy", "example.h5", "answers.npy")
    )
    expected = subject.expected.float().numpy()
    np.save(inputs, subject.example.numpy())
    np.save(targets, expected)
    settings = _ON_ANY_EXAMPLE | {"layout": CHANNELS_FIRST.get(subject.example.ndim - 1)}
    job.run(["pack", inputs, "--labels", targets, "--out", packed], {"unwritten": "fill"})
    job.run(
        ["train"], settings | _IDLE_STEP | {"onnx": path, "train": packed, "output": folder / "run"}
    )
    job.run(["predict", folder / "run/model.safetensors", packed, "--out", answers], settings)
    error = np.abs(np.load(answers).reshape(expected.shape) - expected).max()
    shutil.rmtree(folder)
    if not error <= _TOLERANCE * np.abs(expected).max() + 1e-6:
        raise BadInput(
            f"the export of {subject.name} is not the module: on the example, scores of up to "
            f"{np.abs(expected).max():.3g} differ by {error:.3g}. An export follows the path of "
            "training, so look for an 'if self.training' that is no dropout or batch norm"
        )


def _shortest_names(frozen: list[str], learning: list[str]) -> list[str]:
    """Names whole parts of the module, since a list of every tensor may be very long."""

    def starts(name: str) -> list[str]:
        words = name.split(".")
        return [".".join(words[:count]) for count in range(1, len(words) + 1)]

    taken = {start for name in learning for start in starts(name)}
    # A bare number would count layers.
    chosen = (
        next((one for one in starts(name) if one not in taken and not one.isdigit()), name)
        for name in frozen
    )
    return list(dict.fromkeys(chosen))


def _attempt(job: Job, subject: Subject, path: Path, checks: bool) -> Export:
    _list_buffers(subject, path)
    facts = job.ask(["inspect", path], {})
    if facts["trainable"] is False:
        raise BadInput(job.scratch.hide(facts["reason"]))
    try:
        if checks:
            _check(job, subject, path)
    except DoesNotFit:
        warn(f"this host lacks the memory to check the export of {subject.name}")
    state = subject.module.state_dict(keep_vars=True)
    trained = [name for name, tensor in facts["tensors"].items() if tensor["trained"]]
    frozen = [
        name
        for name in trained
        if torch_name(name) in state and id(state[torch_name(name)]) not in subject.learning
    ]
    return Export(
        _shortest_names(frozen, list(set(trained) - set(frozen))),
        frozenset(state.keys() - map(torch_name, facts["tensors"])),
    )


def export(job: Job, subject: Subject, path: Path, any_size: bool, checks: bool) -> Export:
    """Takes the first of PyTorch's exporters whose file is sound. `path` is alone in its folder."""
    if checks and not subject.expected.isfinite().all():
        raise BadInput(
            f"{subject.name} gives NaN or infinity for the example; give another example="
        )
    any_size |= subject.expected.ndim > 2
    axes = [0, *range(2, subject.example.ndim)] if any_size else [0]
    failures = []
    for exporter in _exporters():
        for earlier in path.parent.iterdir():
            earlier.unlink()
        try:
            with apart(), _hushed():
                exporter(subject, path, axes)
        except (BadInput, OSError) as error:
            failures.append(error)
            continue
        except Exception as error:
            cause = str(error.__cause__ or error).strip().split("\n")[0].split("  [Caused")[0]
            remedy = "rewrite that part of it, or try a newer torch"
            failures.append(BadInput(f"PyTorch cannot export {subject.name}: {cause}; {remedy}"))
            failures[-1].__cause__ = error
            continue
        try:
            return _attempt(job.silent(), subject, path, checks)
        except BadInput as error:
            failures.append(error)
    raise failures[0]
