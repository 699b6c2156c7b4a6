"""What is built installs anywhere, needs only NumPy, and names what the system lacks."""

import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import lockstep
import pytest
from calls import PROGRAM, fit, own_folder  # noqa: F401
from harness import BUILD, ROOT, run

pytestmark = pytest.mark.slow
SYSTEM_PATH = "/usr/bin:/bin"
TRAINING = """
import lockstep, numpy as np
x = np.random.default_rng(0).normal(size=(256, 4))
y = x[:, 0] > 0
run = lockstep.train([{"linear": {"out": 2}}], train=(x, y), ranks=2, epochs=20, batch_size=64)
assert len(run.summary["ranks"]) == 2 and run.evaluate((x, y))["accuracy"] > 0.9
assert run.predict(x).shape == (256, 2)
"""


def built(pattern):
    (path,) = (BUILD / "dist").glob(pattern)
    return path


def install(source):
    """Returns a function that runs a new environment's programs, with a bare PATH."""
    run(sys.executable, "-m", "venv", "--without-pip", "new env")
    pip = [sys.executable, "-m", "pip", "--python", "new env/bin/python"]
    run(*pip, "install", "--no-compile", source, env={"LOCKSTEP_CUDA": "OFF"}, timeout=1200)

    def call(name, *words, status=0):
        return run("env", "-i", f"PATH={SYSTEM_PATH}", f"new env/bin/{name}", *words, status=status)

    return call


def test_a_wheel_trains_on_two_ranks_with_numpy_alone():
    call = install(built("*.whl"))
    (site,) = Path("new env").glob("lib/*/site-packages")
    assert {path.name.split("-")[0] for path in site.glob("*.dist-info")} == {
        "lockstep_engine",
        "numpy",
    }
    call("python", "-c", TRAINING)
    assert lockstep.__version__ in call("lockstep", "--version").stdout
    assert "2 ranks" in call("lockstep-mpirun", "-n", "2", "doctor").stdout
    call("python", "-m", "lockstep", "plan", "preset=resnet20", "host=1MiB", status=3)
    assert (site / "lockstep/py.typed").exists()
    native = site / "lockstep/native"
    assert (
        str(ROOT)
        not in run("readelf", "-d", native / "bin/lockstep", native / "lib/liblockstep.so").stdout
    )

    text = "import lockstep; lockstep.train('resnet20', weights='a.pth')"
    assert "pip install torch" in call("python", "-c", text, status=1).stderr

    (dnnl,) = (
        name for name in run("patchelf", "--print-needed", PROGRAM).stdout.split() if "dnnl" in name
    )
    run("patchelf", "--replace-needed", dnnl, "libabsent.so.2", native / "bin/lockstep")
    owners = native / "share/lockstep/library-packages"
    owners.write_text(owners.read_text().replace(dnnl, "libabsent.so.2"))
    for words in ["lockstep", "--version"], ["python", "-c", TRAINING]:
        stderr = call(*words, status=1).stderr
        assert "needs libabsent.so.2" in stderr and "apt-get install libdnnl" in stderr


@pytest.mark.skipif(
    "LOCKSTEP_REBUILD" not in os.environ, reason="builds again: scripts/interop runs it"
)
@pytest.mark.parametrize("kind", ["sdist", "git"])
def test_a_source_trains_on_two_ranks_once_it_is_gone(kind):
    if kind == "git":
        run("git", "clone", "--quiet", ROOT, "source")
        call = install(f"git+file://{Path.cwd()}/source")
    else:
        Path("source").mkdir()
        call = install(shutil.copy(built("*.tar.gz"), "source"))
    shutil.rmtree("source")
    call("python", "-c", TRAINING)


def test_the_sdist_has_only_the_project_s_own_files():
    listing = ["git", "ls-files", "--cached", "--others", "--exclude-standard"]
    known = set(subprocess.check_output(listing, cwd=ROOT, text=True).splitlines())
    with tarfile.open(built("*.tar.gz")) as archive:
        names = {name.split("/", 1)[1] for name in archive.getnames()}
    assert names - known == {"PKG-INFO"} and not any(name.startswith("tests") for name in names)


def test_a_build_names_all_that_is_missing():
    hidden = {"PKG_CONFIG_LIBDIR": "/nowhere"}
    words = ["cmake", "-S", ROOT, "-B", "build", "-DCMAKE_DISABLE_FIND_PACKAGE_MPI=ON"]
    stderr = run(*words, env=hidden, status=1).stderr
    (command,) = (line.split() for line in stderr.splitlines() if "apt-get" in line)
    assert stderr.count("CMake Error") == 1 and command[:3] == ["sudo", "apt-get", "install"]
    listed = set(run(ROOT / "scripts/packages", "build").stdout.split())
    assert {"libopenmpi-dev", "libhdf5-dev", "libyaml-dev"} <= set(command[3:]) <= listed


def test_a_missing_mpirun_is_named(monkeypatch):
    which = shutil.which
    monkeypatch.setattr(
        shutil, "which", lambda name, **how: name != "mpirun" and which(name, **how)
    )
    assert fit().history
    with pytest.raises(lockstep.Error, match="mpirun .* apt-get install openmpi-bin"):
        fit(ranks=2)
