"""Runs the program's commands, and turns their output into answers and exceptions."""

from __future__ import annotations

import collections
import errno
import json
import os
import re
import signal
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Union

from . import _installation, _process, _settings
from ._errors import BY_STATUS, BadInput, Error
from ._progress import open_display
from ._scratch import Scratch

Hosts = Union[str, Sequence[str], Mapping[str, int]]

# A caller that a launcher started must not pass its place in that job on to ours.
_OF_A_RANK = re.compile(
    r"OMPI_(?!MCA_|ALLOW_)|OMPI_MCA_(orte_(?!tmpdir|keep_fqdn)|ess|pmix$)|PMIX?_(?!MCA_)"
    r"|SLURM_STEP_NUM_TASKS$"
)
_CHANGES = "lockstep: notice: changed since the checkpoint: "


@dataclass(frozen=True)
class Launch:
    """Where a job runs. With neither ranks nor hosts, it is one process without MPI's launcher."""

    ranks: int | None = None
    hosts: Hosts | None = None
    ssh: str | None = None
    interface: str | None = None

    def updated(self, settings: _settings.Settings) -> Launch:
        """Takes its own keys out of `settings`."""
        return replace(self, **{key: settings.pop(key) for key in vars(self) if key in settings})

    def scratch(self) -> Scratch:
        """Other hosts are likelier to see the working directory than /var/tmp."""
        shared = self.hosts and not os.environ.get("TMPDIR") and os.access(".", os.W_OK)
        return Scratch("." if shared else None)

    def command(self) -> list[str]:
        if self.hosts is None and self.ranks in (None, 1):
            return [str(_installation.program())]
        _installation.require_program("mpirun", "openmpi-bin")
        hosts = self.hosts
        if isinstance(hosts, Mapping):
            hosts = [f"{host}:{ranks}" for host, ranks in hosts.items()]
        if hosts is not None and not isinstance(hosts, str):
            hosts = ",".join(map(str, hosts))
        options = vars(self) | {"hosts": hosts}
        given = [f"--{name}={value}" for name, value in options.items() if value is not None]
        return [str(_installation.launcher()), *given]


ALONE = Launch()


class _Listener:
    """Sorts the lines of one command."""

    def __init__(self, scratch: Scratch, quiet: bool, shows_log: bool, staged: list[str]) -> None:
        self.staged = staged  # keys whose files have new names in every call
        self.scratch, self.quiet, self.shows_log = scratch, quiet, shows_log and not quiet
        self.display = open_display(quiet)
        self.events: dict[str, Any] = {}
        self.error: list[str] = []
        self.in_error = False
        self.last_lines: collections.deque[str] = collections.deque(maxlen=20)

    def on_stdout(self, line: str) -> None:
        try:
            event = json.loads(line)
            self.events[event["event"]] = event
        except (ValueError, TypeError, KeyError):  # a library's own output, as with NCCL_DEBUG
            return self.on_stderr(line)
        if event["event"] == "progress":
            self.display.progress(event)

    def on_stderr(self, line: str) -> None:
        line = self.scratch.hide(line)
        for key in self.staged if line.startswith(_CHANGES) else []:
            line = re.sub(rf"(?<=[:,] ){key}( \(was .*?, now .*?\))?(, |$)", "", line)
        # The program names its flags.
        line = re.sub(r"--(restart|overwrite)\b", r"\1=True", line)
        line = re.sub(r"--(out|ranks|hosts)\b", r"\1", line)
        if "Forwarding signal" in line:
            return
        if line.startswith(("lockstep: ", "-----")):
            self.in_error = line.startswith("lockstep: error: ") and not self.error
        if self.in_error:
            self.error.append(line.removeprefix("lockstep: error: "))
        elif line.startswith(("lockstep: warning: ", "lockstep: notice: ")):
            if line != _CHANGES and (not self.quiet or line.startswith("lockstep: warning: ")):
                self.display.say(line.removesuffix(", "), sys.stderr)
        else:
            self.last_lines.append(line)
            if self.shows_log:
                self.display.say(line, sys.stdout)

    def failure(self, status: int) -> Error:
        if self.error:
            return BY_STATUS.get(status, Error)("\n".join(self.error).strip())
        said = [line for line in self.last_lines if line.startswith("lockstep: ")]
        if status in BY_STATUS:
            return BY_STATUS[status](said[-1].removeprefix("lockstep: ") if said else "stopped")
        ending = f"exited with {status}" if status > 0 else f"died ({signal.strsignal(-status)})"
        return Error("\n".join([f"the job {ending}. Its last lines were:", *self.last_lines]))


@dataclass
class Job:
    """The commands of one call."""

    scratch: Scratch
    quiet: bool = False

    def silent(self) -> Job:
        return Job(self.scratch, quiet=True)

    def attempt(
        self, words: Sequence[object], settings: Mapping[str, Any], launch: Launch = ALONE
    ) -> tuple[dict[str, Any], Error | None]:
        """Returns the last event of each kind, and any failure."""
        _installation.require_libraries()
        command = [*launch.command(), *map(str, words), "--events", *_settings.words(settings)]
        inherited = {name: text for name, text in os.environ.items() if not _OF_A_RANK.match(name)}
        staged = [
            key for key, value in settings.items() if self.scratch.hide(str(value)) != str(value)
        ]
        listener = _Listener(self.scratch, self.quiet, words[0] == "train", staged)
        try:
            status = _process.run(
                command,
                _installation.with_program_on_path(inherited),
                self.scratch.lifeline(),
                listener.on_stdout,
                listener.on_stderr,
            )
        except OSError as error:
            if error.errno != errno.E2BIG:
                raise
            raise BadInput(
                "a setting is over 128 KiB, or all are over 2 MiB; name files by a folder or a "
                "pattern, and put long lists in a config file"
            ) from None
        finally:
            listener.display.clear()
        return listener.events, listener.failure(status) if status else None

    def run(
        self, words: Sequence[object], settings: Mapping[str, Any], launch: Launch = ALONE
    ) -> dict[str, Any]:
        events, failure = self.attempt(words, settings, launch)
        if failure:
            raise failure
        return events

    def ask(
        self, words: Sequence[object], settings: Mapping[str, Any], launch: Launch = ALONE
    ) -> dict[str, Any]:
        """The command's answer, as with --json."""
        answer: dict[str, Any] = self.run(words, settings, launch)["answer"]["json"]
        return answer
