"""The commands `lockstep` and `lockstep-mpirun`, which become the programs in this package."""

from __future__ import annotations

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

from . import _installation
from ._errors import Error


def _become(path: Path) -> NoReturn:
    try:
        _installation.require_libraries()
    except Error as error:
        sys.exit(f"lockstep: error: {error}")
    for ignored_by_python in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execve(path, [str(path), *sys.argv[1:]], _installation.with_program_on_path(os.environ))


def main() -> NoReturn:
    _become(_installation.program())


def mpirun() -> NoReturn:
    _become(_installation.launcher())


if __name__ == "__main__":
    main()
