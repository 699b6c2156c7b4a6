"""bench/compare, with the real program against a stand-in for PyTorch."""

import json
import sys
from importlib.machinery import SourceFileLoader
from types import ModuleType

import contenders
import pytest
from harness import PROGRAM, ROOT

pytestmark = pytest.mark.slow


@pytest.fixture
def compare(monkeypatch, tmp_path):
    module = ModuleType("compare")
    SourceFileLoader("compare", str(ROOT / "bench/compare")).exec_module(module)
    module.ROUND_SECONDS = 0
    monkeypatch.setattr(contenders, "BENCH", ROOT / "tests/offline/standins")

    def call(*words, compiled_step):
        """An eager step takes one second."""
        usual = ["small", "--backend=cpu", "--precision=fp32", "--batch-size=6", "--rounds=1"]
        files = [f"--program={PROGRAM}", f"--json={tmp_path}/speed.json"]
        monkeypatch.setattr(sys, "argv", ["compare", *usual, *files, *words])
        monkeypatch.setenv("COMPILED_STEP", compiled_step)
        module.main()

    return call


def pytorch(folder):
    result = json.loads((folder / "speed.json").read_text())["results"][0]["pytorch"]
    return result["compiled"], result["samples_per_second"]


def test_a_failure_to_compile_fails_the_run_and_keeps_its_figures(compare, tmp_path, capsys):
    with pytest.raises(contenders.Failed, match="PyTorch did not get compiled"):
        compare("--require-compiled", "--profile", compiled_step="fails")
    said = capsys.readouterr()
    assert "no working compiler" in said.err and "conv_grad_weights" in said.out
    assert pytorch(tmp_path) == (False, [6])


def test_it_is_only_noted_unless_compiling_is_required(compare, capsys):
    compare(compiled_step="fails")
    assert "PyTorch is eager only" in capsys.readouterr().out


@pytest.mark.parametrize("step, best", [("0.5", (True, [12])), ("2", (False, [6]))])
def test_once_it_has_compiled_the_faster_mode_counts(compare, tmp_path, step, best):
    compare("--require-compiled", compiled_step=step)
    assert pytorch(tmp_path) == best


def test_a_file_that_cannot_be_written_is_refused_before_any_measuring(compare, tmp_path, capsys):
    with pytest.raises(SystemExit):
        compare(f"--json={tmp_path}/absent/speed.json", compiled_step="2")
    assert "starting" not in (said := capsys.readouterr().err) and "cannot be written" in said
