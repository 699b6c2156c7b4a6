"""A trained model, in its file."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _data, _safetensors, _settings, _tables
from ._arrays import is_array
from ._classes import ClassNames
from ._errors import BadInput, Error
from ._job import Job, Launch, run_alone
from ._safetensors import Floats
from ._scratch import Scratch
from ._settings import Settings

if TYPE_CHECKING:
    from torch.nn import Module


def _stamp_of(path: Path) -> tuple[int, int] | None:
    return (path.stat().st_ino, path.stat().st_mtime_ns) if path.exists() else None


class Model(os.PathLike[str]):
    """A model or a checkpoint. It serves as its path, as in `weights=model`.

    Attributes:
        path: its safetensors file.
        shape: of one sample, with the channels first.
        mean, std: a sample becomes (x - mean) / std, after uint8 is divided by 255.
        classes: what each output stands for: its label, or else its index.
    """

    __module__ = "lockstep"

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser().absolute()
        facts = run_alone("inspect", self.path)["answer"]["json"]
        self._stamp = _stamp_of(self.path)
        metadata = _safetensors.read_metadata(self.path)
        if "lockstep.format" not in metadata:
            raise BadInput(
                f"{path} is no model that Lockstep trained; load a run's folder or model"
            )
        self.shape: tuple[int, ...] = tuple(facts["shape"])
        self.mean: list[float] = facts["mean"]
        self.std: list[float] = facts["std"]
        names = facts["class_names"] or range(facts["classes"])
        is_numeric = json.loads(metadata["lockstep.classes"])["numeric"]
        self.classes: list[Any] = list(map(int, names) if is_numeric else names)
        self._is_checkpoint = facts["kind"] == "checkpoint"
        self._reads_text = "lockstep.vocabulary" in metadata
        # What the call that trained it knew:
        self._defaults: Settings = {}
        self._unexported: frozenset[str] = frozenset()

    def _require_unchanged(self) -> None:
        if _stamp_of(self.path) != self._stamp:
            raise Error(
                f"{self.path} has been replaced or removed since it was loaded; load it again, or "
                "to keep several runs, give each its own output"
            )

    def __fspath__(self) -> str:
        self._require_unchanged()
        return str(self.path)

    def __repr__(self) -> str:
        return f"<lockstep.Model {self.path}: {self.shape} to {len(self.classes)} outputs>"

    @contextmanager
    def _call(
        self, data: Any, labelled: bool, quiet: bool, keys: Settings
    ) -> Iterator[tuple[Job, _data.Files, Settings, Launch]]:
        self._require_unchanged()
        names = [name for name in self.classes if isinstance(name, str)]
        settings = self._defaults | _settings.flatten(keys)
        launch = Launch().updated(settings)
        is_text = self._reads_text and isinstance(data, list) and _tables.is_texts(data)
        if is_text and not os.path.exists(data[0]):
            data = np.array(data, object)  # and so no list of files
        with launch.scratch() as scratch:
            job = Job(scratch, quiet)
            classes = ClassNames(names) if labelled else None
            files = _data.stage(job, {"data": data}, settings, classes)["data"]
            try:
                yield job, files, settings, launch
            except BadInput as error:
                shape = tuple(data.shape) if is_array(data) else ()
                if shape and shape[0] > 1 and math.prod(shape) == math.prod(self.shape):
                    raise BadInput(f"{error}. If it is one sample, give data[None]") from None
                raise

    def evaluate(self, data: Any, *, quiet: bool = False, **keys: Any) -> dict[str, Any]:
        """Measures the loss and the metrics on labelled data, as `lockstep eval --json` does."""
        with self._call(data, True, quiet, keys) as (job, files, settings, launch):
            settings["validation_labels"] = files.labels or None
            return job.ask(["eval", self.path, *files.inputs], settings, launch)

    def predict(self, data: Any, *, quiet: bool = False, **keys: Any) -> Floats:
        """Gives probabilities or values as [samples, outputs], and for masks with space's axes.

        The samples keep their order. Those of a folder or a pattern are in order of name.
        """
        with self._call(data, False, quiet, keys) as (job, files, settings, launch):
            inputs, out = _data.in_given_order(job, files.inputs), job.scratch / "answers.npy"
            job.run(["predict", self.path, *inputs, "--out", out], settings, launch)
            answers: Floats = np.load(out)
            is_whole = not {"validation_split", "bad_files"} & settings.keys()
            if _tables.is_frame(data) and is_whole and len(answers) != len(data):
                raise BadInput(
                    f"only {len(answers)} of the {len(data)} rows were read as samples; take out "
                    "any that are blank, or give the column as a series"
                )
            return answers

    def predict_to(
        self,
        out: str | os.PathLike[str],
        data: Any,
        *,
        overwrite: bool = False,
        quiet: bool = False,
        **keys: Any,
    ) -> Path:
        """Writes the answers as `lockstep predict` does, so any number of them fits in memory.

        `out` ends in .npy; or in .csv or .h5, which name each photo; or is a folder for masks.
        """
        path = _settings.path_text(out)
        with self._call(data, False, quiet, keys) as (job, files, settings, launch):
            is_npy = path.endswith(".npy")
            inputs = _data.in_given_order(job, files.inputs) if is_npy else files.inputs
            flags = ["--out", path, *["--overwrite"] * overwrite]
            job.run(["predict", self.path, *inputs, *flags], settings, launch)
        return Path(path)

    def weights(self) -> dict[str, Floats]:
        """Its tensors under PyTorch's names, mapped from the file."""
        self._require_unchanged()
        with Scratch() as scratch:
            plain = self.export(scratch / "model.safetensors") if self._is_checkpoint else self.path
            return _safetensors.read(plain)

    def load_into(self, module: Module, *, strict: bool = True) -> Module:
        """Copies the weights into a torch module, and returns that.

        A last layer gets the model's number of outputs. If anything else differs, nothing is
        changed. Without `strict`, tensors that only the module has are left as they are.
        """
        from ._torch.weights import load_into

        load_into(module, self.weights(), len(self.classes), self._unexported if strict else None)
        return module

    def export(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> Path:
        """Writes it as ONNX, or a checkpoint as a plain model."""
        out = _settings.path_text(path)
        run_alone("export", os.fspath(self), "--out", out, *["--overwrite"] * overwrite)
        return Path(out)
