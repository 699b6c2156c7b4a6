"""Runs the program's commands, and turns their output into answers and exceptions."""

from __future__ import annotations

import errno
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Union

from . import _installation, _process, _settings
from ._errors import BadInput, Error
from ._listener import Listener
from ._scratch import Scratch

Hosts = Union[str, Sequence[str], Mapping[str, int]]

# A caller that a launcher started must not pass its place in that job on to ours.
_OF_A_RANK = re.compile(
    r"OMPI_(?!MCA_|ALLOW_)|OMPI_MCA_(orte_(?!tmpdir|keep_fqdn)|ess|pmix$)|PMIX?_(?!MCA_)"
    r"|SLURM_STEP_NUM_TASKS$"
)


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
        listener = Listener(self.scratch, self.quiet, words[0] == "train", staged)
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


def run_alone(*words: object) -> dict[str, Any]:
    """For a command that needs no settings and no scratch files."""
    return Job(Scratch()).run(words, {})
