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
    readings: dict[str, dict[str, Any]] = field(default_factory=dict)  # by `inspect`, by layout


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


@dataclass
class _Stager:
    """Stages one set of data, whose `name` is that of its files and of its place in messages."""

    job: Job
    name: str
    settings: Settings
    classes: ClassNames | None

    def stage(self, value: Any) -> Files:
        name = self.name
        labels = self.settings.get("train_labels" if name == "train" else "validation_labels")
        if name == "validation" and isinstance(value, float):
            raise BadInput(
                f"validation takes data; to hold out a share, set validation_split={value}"
            )
        is_listed_pair = isinstance(value, list) and len(value) == 2 and is_array(value[0])
        if isinstance(value, tuple) or (self.classes and is_listed_pair):
            if len(value) != 2:
                raise BadInput(
                    f"{name} is a tuple of {len(value)}; give (inputs, labels), or a list of files"
                )
            value, labels = value
        if not self.classes:
            return self._apart(value, None)
        if labels is not None or _tables.is_frame(value) or _paths_of(value):
            return self._apart(value, labels)
        files = self._write_rows(name, value, labelled=True)
        self.classes.apply(files.labels[0], value, name == "train")
        return self.pack(files)

    def _apart(self, inputs: Any, labels: Any) -> Files:
        """`labels` is None if there are none, or if they are among the inputs."""
        input_paths, label_paths = _paths_of(inputs), _paths_of(labels)
        if isinstance(labels, list) and not (input_paths and any(map(os.path.isfile, label_paths))):
            label_paths = []  # they are the names of classes
        if input_paths and (label_paths or labels is None):
            shape = tuple(inputs.shape[1:]) if is_array(inputs) else None
            return Files(input_paths, label_paths, shape, bool(shape) and inputs.dtype.kind == "f")
        in_memory = labels is not None and not label_paths
        if _tables.is_texts(inputs):
            column = to_numpy(labels, f"{self.name}_labels") if in_memory else None
            _tables.write_texts(self._table, inputs, column, self.name)
            return self._own_table(len(inputs), label_paths)
        if in_memory and self.classes:
            label_paths = self._write_rows(f"{self.name}_labels", labels).inputs
            self.classes.apply(label_paths[0], labels, self.name == "train")
        if _tables.is_frame(inputs):
            return self._write_frame(inputs, labels, label_paths)
        files = Files(input_paths) if _is_path(inputs) else self._write_rows(self.name, inputs)
        return self.pack(replace(files, labels=label_paths))

    def _write_rows(self, name: str, value: Any, labelled: bool = False) -> Files:
        """With `labelled`, each row is an input with its label."""
        paths = {"inputs": self.job.scratch / f"{name}.npy"}
        if labelled:
            paths["labels"] = self.job.scratch / f"{name}_labels.npy"
        files = Files([str(paths["inputs"])], [str(paths["labels"])] if labelled else [])
        is_list = isinstance(value, (list, tuple, range))
        if _tables.is_frame(value) or (is_list and not labelled and _has_only_values(value)):
            value = to_numpy(value, name)
        if is_array(value) and labelled:
            raise BadInput(f"{name} has no labels; give a tuple of (inputs, labels)")
        if is_array(value):
            dtype, shape = write_array(paths["inputs"], value, name), tuple(value.shape[1:])
        elif _is_sequence(value):
            first = write_samples(paths, value, self.settings, name, open_display(self.job.quiet))
            dtype, shape, files.used_names = first.dtype, first.shape, True
        elif hasattr(value, "dataset"):
            raise BadInput(f"{name} is a {type(value).__name__}; give its .dataset")
        else:
            raise BadInput(
                f"{name} is a {type(value).__name__}; give a path, a tuple of (inputs, labels), a "
                "data frame or a map-style Dataset"
            )
        return replace(files, sample_shape=shape, has_floats=dtype.kind == "f")

    @property
    def _table(self) -> Path:
        return self.job.scratch / f"{self.name}.csv"

    def _own_table(self, rows: int, labels: list[str]) -> Files:
        if _tables.has_a_line_for_each_row(self._table, rows):
            self.job.scratch.tables.add(self.name)
        return Files([str(self._table)], labels, is_own_table=True)

    def _write_frame(self, frame: Any, labels: Any, label_paths: list[str]) -> Files:
        is_training = self.name == "train"
        if label_paths:
            _tables.check_pair(
                frame, labels, self.name, "inputs" in self.settings or not is_training
            )
        _tables.write_frame(self._table, frame, self.name)
        files = replace(self._own_table(len(frame), label_paths), has_floats=True)
        if not is_training or not label_paths:
            return files
        # Every column is meant, whatever it is called. With its sign, a number is no one's name.
        return self.pack(files, inputs=f"+1..+{len(frame.columns)}", header=True)

    def pack(self, files: Files, **defaults: Any) -> Files:
        packed = self.job.scratch / f"{self.name}.h5"
        takes_keys = files.sample_shape is None  # arrays are written as they are meant
        keys = ("unwritten", *_PACK_KEYS) if takes_keys else ("unwritten",)
        given = {key: self.settings[key] for key in keys if key in self.settings}
        labels = ["--labels", *files.labels] if files.labels else []
        self.job.run(["pack", *files.inputs, *labels, "--out", packed], defaults | given)
        for path in map(Path, files.inputs + files.labels):
            if path.parent == packed.parent:
                path.unlink()
        files.inputs, files.labels = [str(packed)], []
        files.used_names |= takes_keys
        return files


def stage(
    job: Job, given: Settings, settings: Settings, classes: ClassNames | None
) -> dict[str, Files]:
    """Takes data by its name, and changes `settings` to suit the files that it becomes.

    Without `classes`, no labels are wanted.
    """
    stagers = {name: _Stager(job, name, settings, classes) for name in given}
    staged = {name: stagers[name].stage(value) for name, value in given.items()}
    if any(files.is_own_table for files in staged.values()):
        settings.setdefault("header", True)
    unpacked = [
        name for name, files in staged.items() if files.is_own_table and not files.used_names
    ]
    if any(os.path.getsize(staged[name].inputs[0]) > _LARGEST_UNPACKED for name in unpacked):
        for name in unpacked:
            stagers[name].pack(staged[name])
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
