"""A folder for one call's files, which is removed however the caller ends."""

from __future__ import annotations

import errno
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from ._errors import Error

# Its input ends once the caller and all its jobs have, even if they were killed.
_JANITOR = 'trap "" HUP INT TERM USR1; read -r _; rm -rf -- "$0"'
_NO_ROOM = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG}


class Scratch:
    """The folder is made when a first file is named."""

    def __init__(self, parent: str | Path | None = None) -> None:
        # /tmp is often in memory.
        self._parent = os.path.abspath(parent or os.environ.get("TMPDIR") or "/var/tmp")
        self._remedy = (
            "free some space there"
            if parent
            else "set TMPDIR to a folder with room for the data twice"
        )
        self._folder: Path | None = None
        self._janitor: subprocess.Popen[bytes] | None = None
        self.tables: set[str] = set()  # that have a header, and then a line for each row

    def __enter__(self) -> Scratch:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)
        if self._janitor:
            with self._janitor:
                self._janitor.kill()
        if self._folder and isinstance(error, OSError) and error.errno in _NO_ROOM:
            raise self._cannot_write(error) from error

    def _cannot_write(self, error: OSError) -> Error:
        return Error(
            f"cannot write scratch files in {self._parent}: {error.strerror}; {self._remedy}"
        )

    def __truediv__(self, name: str) -> Path:
        if not self._folder:
            try:
                self._folder = Path(tempfile.mkdtemp(prefix="lockstep-scratch-", dir=self._parent))
            except OSError as error:
                raise self._cannot_write(error) from None
            self._janitor = subprocess.Popen(
                ["/bin/sh", "-c", _JANITOR, self._folder],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env={"PATH": os.defpath},
                start_new_session=True,
            )
        return self._folder / name

    def lifeline(self) -> list[int]:
        """Descriptors that a job keeps open for as long as it needs the files."""
        return [self._janitor.stdin.fileno()] if self._janitor and self._janitor.stdin else []

    def hide(self, message: str) -> str:
        """Calls FOLDER/train.h5 <train>, since the caller knows of no such file."""
        if not self._folder:
            return message
        message = re.sub(
            re.escape(f"{self._folder}/") + r"(?:\w+/)*([\w-]+)(\.\w+)?", r"<\1>", message
        )
        if any(f"<{name}>" in message for name in self.tables):
            return re.sub(r"\bline (\d+)", lambda line: f"row {int(line[1]) - 2}", message)
        return message
