"""What training would take, before it takes any."""

from __future__ import annotations

import html
import os
from typing import Any

from . import _settings
from ._errors import DoesNotFit
from ._job import Job
from ._request import prepare
from ._scratch import Scratch


class Plan(dict[str, Any]):
    """The fields of `lockstep plan --json`, which show as a table.

    Attributes:
        text: the plan as the program prints it.
        reason: why it does not fit, with the cap that would do, or None.
    """

    __module__ = "lockstep"
    text = ""
    reason: str | None = None

    def __repr__(self) -> str:
        return self.text + (f"\n{self.reason}" if self.reason else "")

    def _repr_html_(self) -> str:
        places = ["host", "device"] if self["device_bytes"] else ["host"]
        rows = {
            part.replace("_", " "): [self[f"{place}_parts"][part] for place in places]
            for part in self["parts"]
        }
        rows["total"] = [self[f"{place}_bytes"] for place in places]
        rows["cap"] = [self[f"{place}_cap"] for place in places]
        head = "".join(f"<th>{place}</th>" for place in places)
        body = "".join(
            f"<tr><th>{name}</th>{''.join(f'<td>{size / 2**20:,.1f}</td>' for size in sizes)}</tr>"
            for name, sizes in rows.items()
        )
        given_up = "".join(f"<li>{html.escape(line)}</li>" for line in self["given_up"])
        return (
            f"<table><thead><tr><th>MiB of one rank</th>{head}</tr></thead><tbody>{body}</tbody>"
            f"</table><p><b>{html.escape(self.reason or 'It fits.')}</b></p><ul>{given_up}</ul>"
            "<details><summary>The whole plan</summary>"
            f"<pre>{html.escape(self.text)}</pre></details>"
        )


def plan(
    model: Any = None,
    train: Any = None,
    validation: Any = None,
    *,
    gpu: str | None = None,
    ranks: int | None = None,
    config: str | os.PathLike[str] | None = None,
    example: Any = None,
    quiet: bool = False,
    **keys: Any,
) -> Plan:
    """Shows the memory and work that `train` would take with the same arguments.

    `shape` and `classes` stand in for data. `gpu` is a name such as "t4", and need not be here.
    A job that does not fit is no error: its plan has `fits` False.
    """
    options = {"gpu": gpu, "ranks": ranks}
    flags = [f"--{name}={value}" for name, value in options.items() if value is not None]
    settings = {"train": train, "validation": validation} | _settings.flatten(keys)
    with Scratch() as scratch:
        job = Job(scratch, quiet)
        request = prepare(job, model, config, example, settings, checks=False)
        events, failure = job.attempt(["plan", *request.operands, *flags], request.settings)
        if failure and not (isinstance(failure, DoesNotFit) and "answer" in events):
            raise failure
        result = Plan(events["answer"]["json"])
        result.text = scratch.hide(events["answer"]["text"])
    result.reason = str(failure) if failure else None
    return result
