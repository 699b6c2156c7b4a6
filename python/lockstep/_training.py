"""Training, and exporting a module to train it from the command line."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import _settings
from ._errors import BadInput, Error, warn
from ._job import Hosts, Job, Launch
from ._request import is_torch_module, prepare
from ._run import Run
from ._scratch import Scratch

if TYPE_CHECKING:
    from torch.nn import Module

# What a run's `predict` and `evaluate` keep of its call, so that they fit where it did.
_LASTING_KEYS = ("backend", "threads", "host", "device")


def train(
    model: Any = None,
    train: Any = None,
    validation: Any = None,
    *,
    ranks: int | None = None,
    hosts: Hosts | None = None,
    config: str | os.PathLike[str] | None = None,
    example: Any = None,
    restart: bool = False,
    overwrite: bool = False,
    quiet: bool = False,
    **keys: Any,
) -> Run:
    """Trains a model, or resumes its run. An interrupt writes a checkpoint.

    Args:
        model: a torch module, which stays as it is until `Run.load_into`; an ONNX file; a config
            file; a preset's name; a list of layers; or a trained model to go on from.
        train, validation: a path, a tuple of (inputs, labels), a data frame or a Dataset.
        ranks: processes in all. The weights do not depend on them.
        hosts: names, as in ["a", "b"] or {"a": 4, "b": 4}. The first must see this working
            directory. `ssh=` and `interface=` are as for the launcher.
        config: a config for whatever the other arguments leave out.
        example: a batch that the module takes, if the data's own shape is not one.
        restart: deletes the run in `output`, and starts over.
        overwrite: replaces files there that are not this run's.
        quiet: shows only warnings.
        **keys: any key of a config, such as epochs=3 or host="2GiB".

    Raises:
        BadInput, DoesNotFit, Error: with the program's message.
    """
    settings = {"train": train, "validation": validation} | _settings.flatten(keys)
    launch = Launch(ranks, hosts).updated(settings)
    launch.command()  # a missing mpirun is told before the data is read
    flags = [*["--restart"] * restart, *["--overwrite"] * overwrite]
    with launch.scratch() as scratch:
        job = Job(scratch, quiet)
        request = prepare(job, model, config, example, settings, checks=True)
        events = job.run(["train", *request.operands, *flags], request.settings, launch)
    folder = Path(events["output"]["folder"])
    if hosts and not (folder / "model.safetensors").exists():
        raise Error(
            f"the run is finished, in {folder} on the first of the hosts; copy it to load it"
        )
    run = Run(folder)
    run._defaults = vars(launch) | {key: settings[key] for key in _LASTING_KEYS if key in settings}
    run._unexported = request.unexported
    return run


def from_torch(
    model: Module, example: Any, path: str | os.PathLike[str], *, overwrite: bool = False
) -> Path:
    """Writes a file that `onnx:` can train, once it has given the module's own output.

    `example` is a batch that the module takes. Unless `overwrite` is set, only an earlier export
    of this function's is replaced.
    """
    if not is_torch_module(model):
        raise BadInput(f"the model is a {type(model).__name__}; from_torch takes a torch module")
    from ._torch import exporting, subject

    target = Path(os.path.realpath(_settings.path_text(path)))
    if target.suffix != ".onnx":
        raise BadInput(f"{path}: end the name in .onnx")
    if target.exists() and not overwrite and not exporting.is_own(target):
        raise BadInput(
            f"{path} exists, and is not an export by from_torch; give another name, or "
            "overwrite=True to replace it"
        )
    target.parent.mkdir(parents=True, exist_ok=True)
    with Scratch(target.parent) as scratch:
        draft = scratch / "export" / target.name
        draft.parent.mkdir()
        copy = subject.Subject(model)
        copy.take(subject.as_batch(example))
        export = exporting.export(Job(scratch), copy, draft, any_size=False, checks=True)
        side_files = [file for file in draft.parent.iterdir() if file != draft]  # of large weights
        for taken in (target.parent / file.name for file in side_files):
            if taken.exists() and not target.exists() and not overwrite:
                raise BadInput(f"{taken} exists; export to another folder, or give overwrite=True")
        for file in *side_files, draft:
            file.replace(target.parent / file.name)
    if export.frozen:
        warn(
            f"{path} cannot say which parameters get no gradient; train it with "
            f"{_settings.words({'freeze': export.frozen})[0]}"
        )
    return Path(_settings.path_text(path))
