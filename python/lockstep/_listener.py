"""Sorts the lines of one command into events, things to show, and its error."""

from __future__ import annotations

import collections
import json
import re
import signal
import sys
from typing import Any

from ._errors import BY_STATUS, Error
from ._progress import open_display
from ._scratch import Scratch

_CHANGES = "lockstep: notice: changed since the checkpoint: "


class Listener:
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
        line = re.sub(r"--(ranks|hosts)\b", r"\1", line).replace("--out ", "the output ")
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
