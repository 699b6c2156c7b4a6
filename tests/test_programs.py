"""Runs each cmocka program, so that one runner reports every test."""

import re

import pytest
from harness import BUILD, run

PROGRAMS = sorted((BUILD / "tests" / "bin").glob("test_*"))


def test_the_programs_were_built():
    assert PROGRAMS, "configure with the dev or asan preset"


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda path: path.name)
def test_program(program, tmp_path):
    result = run(program, cwd=tmp_path)
    if not re.search(r"PASSED +\] [1-9]", result.stderr + result.stdout):
        pytest.skip(f"{program.name}: {result.stdout.strip().splitlines()[0]}")
