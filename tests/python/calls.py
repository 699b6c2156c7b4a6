"""What the tests of the installed package share."""

import json
import re
import subprocess
import sys
import time
from pathlib import Path

import lockstep
import pytest
from harness import BUILD, ENVIRONMENT, images, overrides, run

PROGRAM = lockstep.prefix() / "bin/lockstep"
LAYERS = [
    {"conv": {"out": 4, "kernel": 3}},
    "batchnorm",
    "relu",
    "flatten",
    {"linear": {"out": "classes"}},
]
X, Y = images(48, (6, 6, 3), classes=3)
scripts = []


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    """Every call must leave its scratch folder empty."""
    (tmp_path / "scratch").mkdir()
    monkeypatch.chdir(tmp_path)
    own = {"TMPDIR": tmp_path / "scratch", "LOCKSTEP_BUILD": BUILD}
    for name, value in (ENVIRONMENT | own).items():
        monkeypatch.setenv(name, str(value))
    yield
    while scripts:
        with scripts.pop() as script:
            script.kill()
    wait_for(lambda: not list(tmp_path.glob("**/lockstep-scratch-*")))


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def fit(train=(X, Y), model=LAYERS, **keys):
    return lockstep.train(model, train, **{"batch_size": 16, "restart": True} | keys)


def bits(model):
    return {name: values.tobytes() for name, values in model.weights().items()}


def program(*words, status=0, **settings):
    return run(PROGRAM, *words, *overrides(**settings), status=status)


def start_script(text, launcher=(), **options):
    """Starts Python in a session of its own, with this file's names at hand."""
    start = f"import sys; sys.path[:0] = {json.dumps(sys.path)}\nfrom calls import *\n"
    # Tests that were started in the background pass on that INT is ignored.
    start += "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
    Path("script.py").write_text(start + text)
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT} | options
    script = subprocess.Popen(
        [*launcher, sys.executable, "script.py"], text=True, start_new_session=True, **options
    )
    scripts.append(script)
    return script


def wait_for_steps():
    log = Path("run/metrics.jsonl")
    wait_for(lambda: log.exists() and log.read_text().count("\n") > 5)


def assert_resumes_to_the_same_bits(**keys):
    metrics = Path("run/metrics.jsonl").read_text()
    steps = int(re.findall(r'"step":(\d+)', metrics)[-1]) + 7
    resumed = fit(restart=False, output="run", steps=steps, log_every=1, **keys)
    assert Path("run/metrics.jsonl").read_text().startswith(metrics)
    assert bits(resumed) == bits(fit(output="whole", steps=steps))
