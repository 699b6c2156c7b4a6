"""With an allocation for each buffer, a memory checker sees a kernel that leaves its own."""

import shutil

import gpus
import pytest
from harness import PROGRAM, lockstep, run

SEPARATE = {"LOCKSTEP_SEPARATE_BUFFERS": "1"}


def words(config, output):
    return ["train", config, f"output={output}", "backend=cuda", "threads=1", "steps=3"]


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["auto", "fp16"])
def test_training_passes_memcheck(every_layer, tmp_path, precision):
    gpus.real()
    if not shutil.which("compute-sanitizer"):
        pytest.skip("needs compute-sanitizer")
    checker = ["compute-sanitizer", "--error-exitcode=1", "--report-api-errors=no"]
    command = [PROGRAM, *words(every_layer, tmp_path), f"precision={precision}"]
    assert "ERROR SUMMARY: 0 errors" in run(*checker, *command, env=SEPARATE).stdout


@pytest.mark.slow
def test_separate_buffers_change_no_bit(every_layer, tmp_path):
    settings = {"precision": "bf16", "recompute": True, "epochs": 1}
    together = gpus.standin().train(every_layer, tmp_path / "together", **settings)
    apart = gpus.standin(**SEPARATE).train(every_layer, tmp_path / "apart", ranks=2, **settings)
    assert apart["weights_digest"] == together["weights_digest"]


@pytest.mark.slow
@pytest.mark.parametrize("variable", [*SEPARATE, "NV_SANITIZER_INJECTION_PORT_BASE"])
def test_only_separate_buffers_show_an_overrun(every_layer, tmp_path, variable):
    def complaints(output, **variables):
        env = gpus.standin("overrun", **variables).env
        return lockstep(*words(every_layer, tmp_path / output), env=env, status=None).stderr

    assert "wrote past the end" in complaints("apart", **{variable: "1"})
    assert "wrote past the end" not in complaints("together")
