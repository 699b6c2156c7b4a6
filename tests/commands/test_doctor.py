import json
import os
import re
import resource
import socket
from pathlib import Path

import pytest
from gpus import standin
from harness import BUILD, ROOT, launcher, lockstep, measures_memory, refusal, run


def doctor(*words, **options):
    return json.loads(lockstep("doctor", "threads=1", *words, "--json", **options).stdout)


def test_on_three_ranks():
    found = doctor("backend=cpu", "memory.host=300MiB", ranks=3)
    assert found["passed"] and found["all_reduce_bytes"] > 1e6 and len(found["ranks"]) == 3
    for rank in found["ranks"]:
        assert rank["host"] == socket.gethostname()
        assert rank["ram_bytes"] == os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        assert (rank["host_cap"], rank["host_cap_origin"]) == (300 << 20, "memory.host")
        assert 0 < rank["score_difference"] < 1e-5 and 0 < rank["gradient_difference"] < 1e-4


@pytest.mark.parametrize("cap", ["ALL", "AVX2"])
def test_it_measures_the_peaks_that_the_core_has(cap):
    (rank,) = doctor("backend=cpu", "host=200MiB", env={"ONEDNN_MAX_CPU_ISA": cap})["ranks"]
    has_bf16 = cap == "ALL" and "avx512_bf16" in Path("/proc/cpuinfo").read_text()
    assert rank["core_fp32_flops"] > 0 and rank["core_bytes_per_second"] > 0
    assert (rank["core_bf16_flops"] is not None) == has_bf16


@measures_memory
def test_it_sees_a_ulimit():
    def limit():
        resource.setrlimit(resource.RLIMIT_DATA, (512 << 20, 512 << 20))

    text = lockstep("doctor", "backend=cpu", "threads=1", preexec_fn=limit).stdout
    assert 400 < float(re.search(r"may use (\S+) MiB of host memory \(ulimit\)", text)[1]) <= 512
    assert "self-test: passed" in text


@pytest.mark.parametrize(
    ("fault", "ranks", "expected"),
    [
        ("conv", 2, r"status 1: .*rank 1.*the scores differ"),
        ("conv_grad_weights", 1, r"status 1: .*the gradients of \S+weight differ"),
        ("sum", 2, r"status 1: .*values of a sum over the ranks are wrong"),
    ],
)
def test_the_self_test_finds_a_planted_fault(fault, ranks, expected):
    text = run(*launcher(ranks), BUILD / "tests" / "sick_doctor", fault).stdout
    assert "self-test: FAILED" in text and re.search(expected, text), text


def test_it_still_describes_the_host_when_the_back_end_is_missing():
    result = lockstep("doctor", "backend=cuda", env={"CUDA_VISIBLE_DEVICES": ""}, status=2)
    assert "of RAM" in result.stdout and "self-test: FAILED" in result.stdout


def test_under_too_small_a_cap_it_advises_nothing_that_it_would_refuse():
    said = lockstep("doctor", "backend=cpu", "host=1MiB", status=3).stderr
    assert "a higher cap" in said and "micro_batch" not in said


def test_it_refuses_a_key_that_it_would_ignore():
    assert "no use for 'precision=bf16'" in refusal("doctor", "precision=bf16")


@pytest.mark.slow
@pytest.mark.parametrize(("ranks", "gpus_listed"), [(1, [4]), (2, [1, 1])])
def test_gpus_on_the_stand_in(ranks, gpus_listed):
    env = standin().env | ({"LOCKSTEP_STANDIN_SURVEY": "1"} if ranks == 1 else {})
    found = doctor("backend=cuda", ranks=ranks, env=env)
    assert found["passed"] and [len(rank["devices"]) for rank in found["ranks"]] == gpus_listed
    gpus = [gpu for rank in found["ranks"] for gpu in rank["devices"]]
    assert len({gpu["name"] for gpu in gpus}) == len(gpus)
    assert all(0 < gpu["free_bytes"] <= gpu["total_bytes"] for gpu in gpus)


def test_version():
    text = lockstep("--version").stdout
    version = re.search(r"Lockstep VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[1]
    assert text.startswith(f"lockstep {version}\n") and "cuda" in text
    readers = ["HDF5", "libmatio", "libzip", "utf8proc", "libpng", "libtiff", "libwebp", "giflib"]
    for library in ["oneDNN", "MPI", *readers, "protobuf-c"]:
        assert re.search(rf"{library} v?[1-9]\d*\.\d+", text), library
