"""Runs shell scripts beside throw-away hosts, or a throw-away Slurm."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import BUILD, ROOT, metrics, run, train

HERE = Path(__file__).resolve().parent
MPIRUN = ROOT / "launch" / "mpirun"

ON_PATH = {
    "PATH": f"{BUILD}:{os.environ['PATH']}:/usr/sbin",
    "LAUNCH": str(ROOT / "launch"),
    "ASAN_OPTIONS": "detect_leaks=0",
}

# What every script may call.
PRELUDE = r"""
await() {
    local deadline=$((SECONDS + 90))
    until "$@"; do
        ((SECONDS < deadline)) || { echo "gave up waiting for: $*" >&2; exit 124; }
        sleep 0.1
    done
}
training() { grep -qs '"step"' "$1/metrics.jsonl"; }
"""


def needs(*programs):
    """Skips a test unless this is root, with namespaces and these programs."""
    missing = [name for name in programs if not shutil.which(name, path=ON_PATH["PATH"])]
    reason = f"needs {', '.join(missing)}: scripts/packages --install hosts cluster"
    probe = ["unshare", "--pid", "--fork", "--mount-proc", "--net", "--uts", "true"]
    if os.geteuid() or subprocess.run(probe, capture_output=True, check=False).returncode:
        return pytest.mark.skip(reason="needs root, and the right to make namespaces")
    return pytest.mark.skipif(bool(missing), reason=reason)


needs_hosts = needs("ip", "sshd", "jq")
needs_slurm = needs("ip", "sshd", "munged", "slurmctld", "slurmd", "sbatch")


def beside(tool, options, script, **variables):
    """Host algo-K's /opt/ml is hosts/algo-K/ml in the working directory."""
    env = ON_PATH | {"HOSTS_DIR": "hosts"} | {key: str(value) for key, value in variables.items()}
    return run(HERE / tool, *options.split(), "--", "bash", "-euc", PRELUDE + script, env=env)


def steps_logged(output):
    return [line["step"] for line in metrics(output, "step")]


def assert_as_unbroken(output, **settings):
    """The run in `output` has each step once, and the weights of one that nothing disturbed."""
    summary = json.loads((Path(output) / "summary.json").read_text())
    steps = summary["steps"]
    assert steps_logged(output) == list(range(1, steps + 1))
    unbroken = train("job.yaml", "unbroken", steps=steps, **settings)
    assert summary["weights_digest"] == unbroken["weights_digest"]
    return summary
