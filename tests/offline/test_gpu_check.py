"""How scripts/gpu-check directs its stages, with a stand-in for every command that it starts."""

import re
import shutil
import tarfile

import pytest
from harness import ROOT, run

pytestmark = pytest.mark.slow  # no code of ours that a sanitizer could watch

PASSED = dict.fromkeys(["build", "gradients", "kernels", "train", "sanitize"], "passed")


class Host:
    """A copy of the script, in a tree of its own."""

    def __init__(self, folder):
        self.folder, self.logs, self.journal = folder, folder / "out/logs", folder / "journal"
        shutil.copytree(ROOT / "scripts", folder / "source/scripts")
        programs = [f"test_cuda_{name}" for name in ("device", "kernels", "engines")]
        for place, names in {
            "bin": ["nvidia-smi", "cmake", "python3", "compute-sanitizer"],
            "source/build/gpu-check/tests/bin": programs,
        }.items():
            (folder / place).mkdir(parents=True)
            for name in names:
                (folder / place / name).symlink_to(ROOT / "tests/offline/standins/command")

    def check(self, *words, status=0, **env):
        env |= {"PATH": f"{self.folder}/bin:/usr/bin:/bin", "JOURNAL": str(self.journal)}
        command = ["source/scripts/gpu-check", "--logs", "out/logs", *words]
        return run(*command, status=status, env=env, cwd=self.folder)

    def log(self, name):
        return (self.logs / f"{name}.log").read_text()

    def verdicts(self):
        return dict(re.findall(r"^(\w+) +\d+ s  (.*)", self.log("summary"), re.MULTILINE))


@pytest.fixture
def host(tmp_path):
    return Host(tmp_path)


def test_the_most_telling_checks_come_first(host):
    host.check()
    assert list(host.verdicts().items()) == list(PASSED.items())
    calls = host.journal.read_text()
    landmarks = [
        "-DCMAKE_CUDA_ARCHITECTURES=90",
        "gpu_tests",
        "-m gpu tests/cuda/test_gpu_gradients.py",
        "test_cuda_engines bf16",
        "-m gpu tests/cuda ",
        "--tool=memcheck",
    ]
    assert sorted(landmarks, key=calls.index) == landmarks
    assert "bench/compare" not in calls


def test_both_commands_leave_eight_files_in_the_callers_folder(host):
    host.check()
    host.check("speed")
    names = [f"{name}.log" for name in [*PASSED, "speed", "summary"]] + ["speed.json"]
    assert sorted(path.name for path in host.logs.iterdir()) == sorted(names)


def test_a_failed_command_fails_its_stage_and_stops_no_other(host):
    host.check(status=1, WHEN="test_cuda_engines tf32", THEN="echo wrong bits; exit 1")
    assert host.verdicts() == PASSED | {"kernels": "FAILED"}
    assert "$ ./test_cuda_engines tf32\nwrong bits" in host.log("kernels")


def test_nothing_runs_after_a_failed_build(host):
    host.check(status=1, WHEN="cmake --preset", THEN="exit 1")
    assert host.verdicts() == dict.fromkeys(PASSED, "not run") | {"build": "FAILED"}
    assert host.journal.read_text().splitlines()[-1].startswith("cmake --preset")


@pytest.mark.parametrize("then", ["echo 3 skipped; exit 0", "echo 1 failed, 2 passed; exit 1"])
@pytest.mark.parametrize("stage", ["gradients", "sanitize"])
def test_tests_that_fail_or_are_all_skipped_fail_their_stage(host, stage, then):
    host.check(stage, status=1, WHEN="-m pytest", THEN=then)
    assert host.verdicts()[stage] == "FAILED"


def test_a_device_that_the_sanitizer_refuses_skips_that_stage(host):
    refusal = "echo ========= Error: Device not supported; exit 1"
    host.check("sanitize", WHEN="compute-sanitizer", THEN=refusal)
    assert host.verdicts()["sanitize"] == "skipped: compute-sanitizer does not support this device"


def test_the_sanitizer_gets_separate_buffers(host):
    host.check("sanitize", WHEN="--tool", THEN="[[ $LOCKSTEP_SEPARATE_BUFFERS == 1 ]]; exit")
    assert host.verdicts()["sanitize"] == "passed"


def test_the_speed_stage_insists_on_compiled_pytorch(host):
    host.check("speed", status=1, WHEN="--require-compiled", THEN="exit 1")
    assert host.verdicts() == {"build": "passed", "speed": "FAILED"}
    assert "--precision bf16 --batch-size 256" in host.journal.read_text()


def test_a_stage_that_hangs_is_ended_with_all_that_it_started(host):
    held = host.folder / "held"
    hang = f"setsid flock {held} sleep 100 & sleep 100"
    host.check("gradients", status=1, WHEN="-m pytest", THEN=hang, PATIENCE="0.006")
    assert host.verdicts()["gradients"].startswith("FAILED: out of time")
    assert held.exists()
    run("flock", "--timeout", 10, held, "true")


def test_a_flood_of_output_is_cut_to_its_ends(host):
    host.check("build", WHEN="cmake --build", THEN="echo first; seq 3000000")
    log = host.log("build")
    assert len(log) < 8 << 20 and "\nfirst\n" in log and log.endswith("\n3000000\n")


def test_the_stages_get_the_pack_and_the_wheels(host):
    (host.folder / "env.sh").write_text("export FASHION_MNIST=packed")
    with tarfile.open(host.folder / "pack.tar.xz", "w:xz") as pack:
        pack.add(host.folder / "env.sh", "lockstep-deps/env.sh")
    wheels = host.folder / "site/nvidia"
    for name, header in {"cudnn": "cudnn.h", "nccl": "nccl.h", "cu13": "cublasLt.h"}.items():
        (wheels / name / "include").mkdir(parents=True)
        (wheels / name / "include" / header).touch()
    show = "echo $FASHION_MNIST $CUDNN_ROOT $NCCL_ROOT $CUBLAS_ROOT"
    env = {"PYTHONPATH": str(wheels.parent), "NCCL_ROOT": "own", "WHEN": "-m pytest", "THEN": show}
    host.check("--pack=pack.tar.xz", "train", **env)
    assert f"packed {wheels}/cudnn own {wheels}/cu13\n" in host.log("train")


@pytest.mark.parametrize(
    "words, env, message",
    [
        (["--fast"], {}, "no stage or option '--fast'"),
        (["--pack", "absent"], {}, "there is no file 'absent'"),
        (["--logs"], {}, "--logs needs a folder"),
        ([], {"PATIENCE": "much"}, "PATIENCE is 'much'"),
        ([], {"WHEN": "nvidia-smi", "THEN": "exit 9"}, "finds no GPU"),
    ],
)
def test_a_bad_start_is_refused(host, words, env, message):
    assert message in host.check(*words, status=2, **env).stderr
    assert not host.logs.exists()
