"""The back end's kernels, built for the host, against the reference."""

import pytest
from gpus import standin
from harness import BUILD, run


@pytest.mark.parametrize(
    "command",
    [
        "test_cuda_device",
        "test_cuda_kernels bf16",
        pytest.param("test_cuda_kernels fp32", marks=pytest.mark.slow),
        pytest.param("test_cuda_kernels fp16", marks=pytest.mark.slow),
    ],
)
def test_on_the_standin(command):
    program, *words = command.split()
    result = run(BUILD / "tests" / "bin" / program, *words, env=standin().env)
    assert "Stand-in for" in result.stdout and "SKIPPED" not in result.stdout
    assert "stand-in:" not in result.stderr
