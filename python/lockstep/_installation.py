"""Finds the engine inside this package, and names what it lacks of the system."""

from __future__ import annotations

import functools
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from ._errors import Error


def prefix() -> Path:
    """The folder with the engine's bin, lib, include and share, as `cmake --install` has them."""
    for folder in sys.modules["lockstep"].__path__:  # an editable installation has two
        if Path(folder, "native").is_dir():
            return Path(folder, "native").absolute()
    raise Error(
        f"{Path(__file__).parent} is the package's source, without its engine; run "
        "'pip install .' at the project's root, and import it from another folder"
    )


def program() -> Path:
    return prefix() / "bin/lockstep"


def launcher() -> Path:
    return prefix() / "share/lockstep/launch/mpirun"


def is_shipped_config(name: str) -> bool:
    return (prefix() / f"share/lockstep/configs/{Path(name).stem}.yaml").exists()


def with_program_on_path(environment: Mapping[str, str]) -> dict[str, str]:
    path = environment.get("PATH", os.defpath)
    return {**environment, "PATH": f"{program().parent}{os.pathsep}{path}"}


def _how_to_install(*packages: str) -> str:
    return f"on Debian or Ubuntu, run: sudo apt-get install {' '.join(packages)}"


def require_program(name: str, package: str) -> str:
    """Looks where the system keeps its programs too, since a kernel may have a bare PATH."""
    if found := shutil.which(name) or shutil.which(name, path=os.defpath):
        return found
    raise Error(f"{name} is not on PATH; {_how_to_install(package)}")


@functools.cache
def require_libraries() -> None:
    listing = subprocess.run(
        [require_program("ldd", "libc-bin"), program()], capture_output=True, text=True, check=False
    )
    missing = sorted(set(re.findall(r"(\S+) => not found", listing.stdout)))
    if not missing:
        return
    table = (prefix() / "share/lockstep/library-packages").read_text().splitlines()
    packages = {package for library, package in map(str.split, table) if library in missing}
    remedy = _how_to_install(*sorted(packages)) if packages else "set LD_LIBRARY_PATH"
    raise Error(
        f"the engine needs {', '.join(missing)} from the system; {remedy}\n"
        "If the wheel was built on another kind of system, install the package from its source."
    )
