"""A finished run, in its folder."""

from __future__ import annotations

import html
import json
import os
from pathlib import Path
from typing import Any

from ._errors import BadInput
from ._job import run_alone
from ._model import Model
from ._scratch import Scratch
from ._settings import path_text


class Run(Model):
    """The final model of a run, with what else its folder holds.

    Attributes:
        history: the lines of metrics.jsonl.
        summary: what summary.json has.
    """

    __module__ = "lockstep"

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder).expanduser().absolute()
        summary, checkpoint = self.folder / "summary.json", self.folder / "checkpoint.safetensors"
        if not summary.exists():
            raise BadInput(
                f"{folder} holds an unfinished run; resume it by its call, or load {checkpoint}"
                if checkpoint.exists()
                else f"{folder} holds no finished run; load a run's folder, or a model's file"
            )
        super().__init__(self.folder / "model.safetensors")
        self.summary: dict[str, Any] = json.loads(summary.read_bytes())
        metrics = self.folder / "metrics.jsonl"
        lines = metrics.read_bytes().splitlines() if metrics.exists() else []
        self.history: list[dict[str, Any]] = list(map(json.loads, lines))

    @property
    def best(self) -> Model:
        """The model of the epoch that validated best."""
        return self._other_model("best", "validation or validation_split")

    @property
    def ema(self) -> Model:
        """The averaged weights."""
        return self._other_model("ema", "ema")

    def _other_model(self, name: str, keys: str) -> Model:
        self._require_unchanged()
        path = self.folder / f"{name}.safetensors"
        if not path.exists():
            raise AttributeError(f"{self.folder} has no {path.name}; train with {keys}")
        model = Model(path)
        model._defaults, model._unexported = self._defaults, self._unexported
        return model

    def report(self, out: str | os.PathLike[str] | None = None, *, overwrite: bool = False) -> Path:
        """Writes one page with its curves, mistakes, memory and time."""
        self._require_unchanged()
        path = self.folder / "report.html" if out is None else Path(path_text(out)).absolute()
        run_alone("report", self.folder, "--out", path, *["--overwrite"] * overwrite)
        return path

    def __repr__(self) -> str:
        return f"<lockstep.Run {self.folder}: {self.shape} to {len(self.classes)} outputs>"

    def _repr_html_(self) -> str:
        # In a frame, the page's styles stay out of the notebook.
        with Scratch() as scratch:
            page = html.escape(self.report(scratch / "report.html").read_text(encoding="utf-8"))
        style = "width: 100%; height: 48em; border: 0"
        return (
            f'<iframe sandbox title="The run\'s report" style="{style}" srcdoc="{page}"></iframe>'
        )


def load(path: str | os.PathLike[str]) -> Model:
    """Opens a model or a checkpoint, or the folder of a finished run as a `Run`."""
    return Run(path) if os.path.isdir(path_text(path)) else Model(path)
