"""The back end's kernels, built for the host, against the reference."""

import re
import shutil

import pytest
from gpus import standin
from harness import BUILD, ROOT, run


@pytest.mark.parametrize(
    "command",
    [
        "test_cuda_device",
        "test_cuda_kernels bf16",
        pytest.param("test_cuda_kernels fp32", marks=pytest.mark.slow),
        pytest.param("test_cuda_engines bf16 2", marks=pytest.mark.slow),
    ],
)
def test_on_the_standin(command):
    program, *words = command.split()
    result = run(BUILD / "tests" / "bin" / program, *words, env=standin().env)
    assert "Stand-in for" in result.stdout and "SKIPPED" not in result.stdout
    assert "stand-in:" not in result.stderr


@pytest.mark.slow
def test_the_suite_passes_with_an_allocation_for_each_argument():
    env = standin(LOCKSTEP_SEPARATE_BUFFERS="1").env
    for command in (["test_cuda_device"], ["test_cuda_kernels", "fp16"]):
        result = run(BUILD / "tests" / "bin" / command[0], *command[1:], env=env)
        assert "SKIPPED" not in result.stdout and "stand-in:" not in result.stderr


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
@pytest.mark.parametrize("source", ["norm.cu", "norm_grad.cu", "pool.cu"])
def test_batch_norm_takes_at_most_80_registers_on_an_h100(source, tmp_path):
    includes = [f"-I{ROOT / folder}" for folder in (".", "engine", "include")]
    flags = ["-std=c++17", "-O3", "-arch=sm_90", "-cubin", "-Xptxas=-v", "-o", tmp_path / "code"]
    report = run("nvcc", *includes, *flags, ROOT / "kernels" / "cuda" / source).stderr
    registers = [int(count) for count in re.findall(r"Used (\d+) registers", report)]
    in_memory = re.findall(r"(\d+) bytes (?:stack frame|spill stores|spill loads)", report)
    assert len(in_memory) == 3 * len(registers) > 60
    assert max(registers) <= 80 and set(in_memory) == {"0"}
