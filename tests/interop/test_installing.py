"""An installation works wherever it is put."""

import os
import re

import pytest
from harness import BUILD, ROOT, images, launcher, lockstep, run, write_h5

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    run("cmake", "--install", BUILD, "--prefix", folder / "here")
    return (folder / "here").rename(folder / "moved")


@pytest.fixture
def data(tmp_path):
    return write_h5(tmp_path / "data.h5", *images(128))


def test_it_trains_a_shipped_config_through_its_launcher(tmp_path, prefix, data):
    path = {"PATH": f"{prefix}/bin:{os.environ['PATH']}"}
    words = ["train", "fashion-mnist", f"train={data}", "validation=none", "backend=cpu"]
    result = run(prefix / "share/lockstep/launch/mpirun", "-n", 2, *words, env=path, cwd=tmp_path)
    assert "2 of 2 ranks busy" in result.stdout
    assert (tmp_path / "runs/fashion-mnist/model.safetensors").exists()
    for binary in [prefix / "bin/lockstep", *prefix.rglob("*.so")]:
        assert str(ROOT) not in run("readelf", "--dynamic", binary).stdout.replace(str(binary), "")


def with_pkg_config(examples, prefix, folder):
    env = {"PKG_CONFIG_PATH": str(next(prefix.rglob("pkgconfig")))}
    flags = run("pkg-config", "--cflags", "--libs", "lockstep", env=env).stdout.split()
    source, program = examples / "train_and_predict.c", folder / "train_and_predict"
    run("cc", "-std=c11", "-pedantic", "-Werror", source, *flags, "-o", program)


def with_cmake(examples, prefix, folder):
    run("cmake", "-S", examples, "-B", folder, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", folder)


@pytest.mark.parametrize(("build", "ranks"), [(with_pkg_config, 2), (with_cmake, 1)])
def test_the_example(tmp_path, prefix, data, build, ranks):
    build(prefix / "share/doc/lockstep/examples", prefix, tmp_path)
    env = {"LD_LIBRARY_PATH": str(next(prefix.rglob("liblockstep.so")).parent)}
    command = [*launcher(ranks), tmp_path / "train_and_predict", "fashion-mnist", data, data]
    text = run(*command, env=env | {"CUDA_VISIBLE_DEVICES": ""}, cwd=tmp_path).stdout
    probabilities = [float(found) for found in re.findall(r"probability (\S+)", text)]
    assert len(probabilities) == 5 and sum(probabilities) == pytest.approx(1, abs=0.01)
    assert text.count("accuracy  ") == 1


def test_the_header_is_valid_cpp(prefix):
    run("c++", "-fsyntax-only", "-pedantic", "-Werror", "-xc++", prefix / "include/lockstep.h")


def usages():
    commands = re.findall(r"^  (\w+) ", lockstep("--help").stdout, re.MULTILINE)
    assert len(commands) >= 9
    return {command: lockstep(command, "--help").stdout for command in commands}


def test_help_and_the_man_page_cover_each_command(prefix):
    page = (prefix / "share/man/man1/lockstep.1").read_text().replace("\\-", "-")
    for command, text in usages().items():
        assert f"lockstep {command}" in text.split("Example")[1]
        (entry,) = re.findall(rf"^\\fB{command}\\fR.*", page, re.MULTILINE)
        assert re.findall(r"--\w+", entry) == re.findall(r"--\w+", text.splitlines()[0])


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("p", ["plan", "predict", "pack"]),
        ("train fi", ["finetune", "fine.yaml"]),
        ("train finetune --r", ["--restart"]),
        ("train finetune lear", ["learning_rate="]),
        ("train finetune weights = lear", []),
        ("plan finetune --gpu h", ["h100", "h200"]),
        ("export lear", []),
    ],
)
def test_completion(tmp_path, prefix, line, expected):
    (tmp_path / "fine.yaml").touch()
    script = """source "$1"; shift; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
        _lockstep "$1" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}" """
    words = [prefix / "share/bash-completion/completions/lockstep", prefix / "bin/lockstep"]
    result = run("bash", "-c", script, "bash", *words, *line.split(), cwd=tmp_path)
    assert result.stdout.split() == expected


def test_the_debian_package(tmp_path):
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", tmp_path)
    (package,) = tmp_path.glob("lockstep_*.deb")
    depends = run("dpkg-deb", "--field", package, "Depends").stdout
    assert all(name in depends for name in ["openmpi-bin", "libhdf5", "libprotobuf-c"]), depends
    run("dpkg-deb", "--extract", package, tmp_path / "root")
    assert run(tmp_path / "root/usr/bin/lockstep", "--version").stdout.startswith("lockstep ")
    assert os.access(tmp_path / "root/usr/share/lockstep/launch/sagemaker/entrypoint", os.X_OK)
