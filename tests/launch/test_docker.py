"""What the images are built from, as far as that runs without a Docker engine."""

import re
import shutil
from pathlib import Path

import pytest
from harness import PROGRAM, ROOT, run

LOADED_PACKAGES = ROOT / "docker" / "loaded-packages"
pytestmark = pytest.mark.skipif(not shutil.which("dpkg-query"), reason="needs dpkg")


def libraries_of(program):
    found = re.findall(r"=> ((?:/usr)?/lib\S+)", run("ldd", program).stdout)
    return {Path(path).resolve() for path in found}


def database(folder, **files):
    """The environment in which dpkg knows only these packages, each with one file."""
    (folder / "info").mkdir()
    fields = "Status: install ok installed\nVersion: 1\nArchitecture: all\n"
    (folder / "status").write_text("".join(f"Package: {name}\n{fields}\n" for name in files))
    for name, path in files.items():
        (folder / "info" / f"{name}.list").write_text(f"{path}\n")
    return {"DPKG_ADMINDIR": str(folder)}


def test_the_packages_hold_every_library_and_each_holds_one():
    needed, held = libraries_of(PROGRAM), set()
    for package in run(LOADED_PACKAGES, PROGRAM).stdout.split():
        lists = Path("/var/lib/dpkg/info").glob(f"{package}[.:]*list")
        files = [line for each in lists for line in each.read_text().splitlines()]
        own = needed & {Path(path).resolve() for path in files if ".so" in path}
        assert own, package
        held |= own
    assert held == needed


@pytest.mark.parametrize("root", ["", "/usr"])
def test_a_library_of_another_architecture_is_left_out(tmp_path, root):
    (libc,) = libraries_of("/bin/true")
    path = root + str(libc).removeprefix("/usr")
    env = database(tmp_path, native=path, narrow=f"{root}/lib32/{libc.name}")
    assert run(LOADED_PACKAGES, "/bin/true", env=env).stdout == "native\n"


def test_a_library_of_no_package_is_an_error(tmp_path):
    env = database(tmp_path, narrow="/lib32/libc.so.6")
    assert "no package owns" in run(LOADED_PACKAGES, "/bin/true", env=env, status=1).stderr
