"""Turns whatever was given as data into files that the program reads."""

from __future__ import annotations

import glob
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from . import _tables
from ._arrays import is_array, is_from, to_numpy, write_array
from ._classes import ClassNames
from ._datasets import write_samples
from ._errors import BadInput
from ._job import Job
from ._progress import open_display
from ._settings import Settings, path_text

_LARGEST_UNPACKED = 1 << 30  # a table that the program converts by itself
_PACK_KEYS = ("inputs", "labels", "header", "pixels", "shape", "max_length", "vocabulary")


@dataclass
class Files:
    inputs: list[str]
    labels: list[str] = field(default_factory=list)
    # Of arrays, whose samples the caller's own code would take as they are:
    sample_shape: tuple[int, ...] | None = None
    has_floats: bool = False
    is_own_table: bool = False
    used_names: bool = False  # the keys `inputs` and `labels` have done their work


def _is_path(value: object) -> bool:
    return isinstance(value, (str, os.PathLike))


def _paths_of(value: Any) -> list[str]:
    """Empty unless it is in files already."""
    if _is_path(value):
        return [path_text(value)]
    if isinstance(value, list) and value and all(map(_is_path, value)):
        return [path_text(path) for path in value]
    if not is_from("h5py", value):
        return []
    if not value:
        raise BadInput("an h5py file has been closed; keep it open, or give its path")
    file = value.file
    if file.mode == "r" and file.driver == "sec2" and os.path.isfile(file.filename):
        return [path_text(file.filename) + ("" if value.name == "/" else f":{value.name}")]
    if not is_array(value):
        raise BadInput(f"{file.filename} is not open just for reading; give two of its datasets")
    return []


def _has_only_values(value: Any) -> bool:
    """Whether a list, of any depth, ends in numbers or text rather than in samples."""
    while isinstance(value, (list, tuple, range)) and value:
        value = value[0]
    return value is None or np.isscalar(value)


def _is_sequence(value: object) -> bool:
    is_indexed = hasattr(value, "__len__") and hasattr(value, "__getitem__")
    return is_indexed and not isinstance(value, (Mapping, bytes))


def _write_rows(job: Job, name: str, value: Any, labelled: bool, keys: Settings) -> Files:
    """With `labelled`, each row is an input with its label."""
    paths = {"inputs": job.scratch / f"{name}.npy"}
    if labelled:
        paths["labels"] = job.scratch / f"{name}_labels.npy"
    files = Files([str(paths["inputs"])], [str(paths["labels"])] if labelled else [])
    is_list = isinstance(value, (list, tuple, range))
    if _tables.is_frame(value) or (is_list and not labelled and _has_only_values(value)):
        value = to_numpy(value, name)
    if is_array(value) and labelled:
        raise BadInput(f"{name} has no labels; give a tuple of (inputs, labels)")
    if is_array(value):
        dtype, shape = write_array(paths["inputs"], value, name), tuple(value.shape[1:])
    elif _is_sequence(value):
        first = write_samples(paths, value, keys, name, open_display(job.quiet))
        dtype, shape, files.used_names = first.dtype, first.shape, True
    elif hasattr(value, "dataset"):
        raise BadInput(f"{name} is a {type(value).__name__}; give its .dataset")
    else:
        raise BadInput(
            f"{name} is a {type(value).__name__}; give a path, a tuple of (inputs, labels), a "
            "data frame or a map-style Dataset"
        )
    files.sample_shape, files.has_floats = shape, dtype.kind == "f"
    return files


def _pack(job: Job, files: Files, name: str, settings: Settings) -> Files:
    packed = job.scratch / f"{name}.h5"
    keys = ("unwritten", *(_PACK_KEYS if files.sample_shape is None else ()))
    labels = ["--labels", *files.labels] if files.labels else []
    given = {key: settings[key] for key in keys if key in settings}
    job.run(["pack", *files.inputs, *labels, "--out", packed], given)
    for path in map(Path, files.inputs + files.labels):
        if path.parent == packed.parent:
            path.unlink()
    files.inputs, files.labels = [str(packed)], []
    files.used_names |= files.sample_shape is None
    return files


def _own_table(job: Job, name: str, rows: int, labels: list[str]) -> Files:
    path = job.scratch / f"{name}.csv"
    if _tables.has_a_line_for_each_row(path, rows):
        job.scratch.tables.add(name)
    return Files([str(path)], labels, is_own_table=True)


def _stage_apart(
    job: Job, name: str, inputs: Any, labels: Any, settings: Settings, classes: ClassNames
) -> Files:
    """`labels` is None if there are none, or if they are among the inputs."""
    input_paths, label_paths = _paths_of(inputs), _paths_of(labels)
    if isinstance(labels, list) and not (input_paths and any(map(os.path.isfile, label_paths))):
        label_paths = []  # they are the names of classes
    if input_paths and (label_paths or labels is None):
        shape = tuple(inputs.shape[1:]) if is_array(inputs) else None
        return Files(input_paths, label_paths, shape, bool(shape) and inputs.dtype.kind == "f")
    if _tables.is_texts(inputs):
        column = None if labels is None or label_paths else to_numpy(labels, f"{name}_labels")
        _tables.write_texts(job.scratch / f"{name}.csv", inputs, column, name)
        return _own_table(job, name, len(inputs), label_paths)
    if labels is not None and not label_paths:
        label_paths = _write_rows(job, f"{name}_labels", labels, False, {}).inputs
        classes.apply(label_paths[0], labels, name == "train")
    if _tables.is_frame(inputs):
        if label_paths:
            _tables.check_pair(inputs, labels, name, name != "train" or "inputs" in settings)
        _tables.write_frame(job.scratch / f"{name}.csv", inputs, name)
        files = replace(_own_table(job, name, len(inputs), label_paths), has_floats=True)
        if name != "train" or not label_paths:
            return files
        # Every column is meant, whatever it is called. With its sign, a number is no one's name.
        every_column = {"inputs": f"+1..+{len(inputs.columns)}", "header": True}
        return _pack(job, files, name, every_column | settings)
    files = (
        Files(input_paths) if _is_path(inputs) else _write_rows(job, name, inputs, False, settings)
    )
    files.labels = label_paths
    return _pack(job, files, name, settings)


def _stage_one(
    job: Job, name: str, value: Any, settings: Settings, classes: ClassNames | None
) -> Files:
    labelled, labels = (
        bool(classes),
        settings.get("train_labels" if name == "train" else "validation_labels"),
    )
    if name == "validation" and isinstance(value, float):
        raise BadInput(f"validation takes data; to hold out a share, set validation_split={value}")
    is_listed_pair = labelled and isinstance(value, list) and len(value) == 2 and is_array(value[0])
    if isinstance(value, tuple) or is_listed_pair:
        if len(value) != 2:
            raise BadInput(
                f"{name} is a tuple of {len(value)}; give (inputs, labels), or a list of files"
            )
        value, labels = value
    if not classes:
        return _stage_apart(job, name, value, None, settings, ClassNames())
    if labels is not None or _tables.is_frame(value) or _paths_of(value):
        return _stage_apart(job, name, value, labels, settings, classes)
    files = _write_rows(job, name, value, True, settings)
    classes.apply(files.labels[0], value, name == "train")
    return _pack(job, files, name, settings)


def stage(
    job: Job, given: Settings, settings: Settings, classes: ClassNames | None
) -> dict[str, Files]:
    """Takes data by its name, and changes `settings` to suit the files that it becomes.

    Without `classes`, no labels are wanted.
    """
    staged = {
        name: _stage_one(job, name, value, settings, classes) for name, value in given.items()
    }
    tables = {name: files for name, files in staged.items() if files.is_own_table}
    if tables:
        settings.setdefault("header", True)
    tables = {name: files for name, files in tables.items() if not files.used_names}
    if any(os.path.getsize(files.inputs[0]) > _LARGEST_UNPACKED for files in tables.values()):
        for name, files in tables.items():
            _pack(job, files, name, settings)
    if any(files.used_names for files in staged.values()):
        settings.pop("inputs", None)
        settings.pop("labels", None)
    return staged


def in_given_order(job: Job, paths: list[str]) -> list[str]:
    """The program takes files in order of name, so these get numbered links."""
    if len(paths) < 2:
        return paths
    folder = job.scratch / "files"
    folder.mkdir()
    for index, path in enumerate(paths):
        if not os.path.isfile(path):
            raise BadInput(f"{path} is no file; give one folder or pattern, or a list of files")
        (folder / f"{index:09}-{os.path.basename(path)[-200:]}").symlink_to(os.path.abspath(path))
    return [f"{glob.escape(str(folder))}/*"]
