"""What goes into the pack. tests/offline/bare-root proves it in full, but takes minutes."""

import os
import platform
import re
from pathlib import Path

import pytest
from harness import PROGRAM, ROOT, run

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        platform.machine() != "x86_64" or "bookworm" not in Path("/etc/os-release").read_text(),
        reason="the pack is made on x86-64 Debian 12",
    ),
]

OF_THE_HOST = re.compile(r"lib(c|m|stdc\+\+|gcc_s|gomp|resolv)\.so|ld-linux")


def test_the_pack_has_all_that_the_program_and_its_checks_need(tmp_path):
    xz = tmp_path / "xz"  # compressing takes over a minute
    xz.write_text(f"#!/bin/sh\nexec tar -C {tmp_path} -x\n")
    xz.chmod(0o755)
    run(ROOT / "scripts/offline-deps", tmp_path, env={"PATH": f"{tmp_path}:{os.environ['PATH']}"})
    pack = tmp_path / "lockstep-deps"

    needed = re.findall(r"NEEDED +(\S+)", run("objdump", "-p", PROGRAM).stdout)
    libraries = [pack / "lib" / name for name in needed if not OF_THE_HOST.match(name)]
    programs = [pack / "bin" / name for name in ("mpirun", "pkg-config", "protoc-c")]
    listing = run("ldd", *libraries, *programs, *pack.glob("lib/*/*.so")).stdout
    found = re.findall(r"(\S+) => (\S+)", listing)
    elsewhere = {name for name, path in found if not path.startswith(str(pack))}
    assert found and [name for name in elsewhere if not OF_THE_HOST.match(name)] == []

    # Without its site's packages, Python has neither pytest nor PyYAML.
    (tmp_path / "test_it.py").write_text(
        "import os, yaml\n"
        "def test_it(): assert len(os.listdir(os.environ['FASHION_MNIST'])) == 5\n"
    )
    script = """
        python3() { /usr/bin/python3 -S "$@"; }
        unset FASHION_MNIST
        . lockstep-deps/env.sh && python3 -m pytest test_it.py && mpirun -H localhost:2 true
    """
    run("bash", "-c", script, cwd=tmp_path)
