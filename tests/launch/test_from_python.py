"""The installed Python package, on hosts that share no disk."""

import sys
from pathlib import Path

import pytest
from clusters import assert_as_unbroken, beside, needs_hosts

CALL = """
import sys, h5py, lockstep
with h5py.File("a.h5") as file:
    x, y = file["inputs"][:], file["labels"][:]
run = lockstep.train("job.yaml", (x, y), hosts={"algo-1": 1, "algo-2": 2}, steps=int(sys.argv[1]))
assert run.predict(x).shape == (700, 5)
"""


@needs_hosts
@pytest.mark.slow
def test_no_host_keeps_a_process_of_a_killed_caller_and_the_call_resumes(job):
    Path("call.py").write_text(CALL)
    script = """
    unset TMPDIR
    cp train/a.h5 job.yaml call.py hosts/algo-1/ml
    on algo-1 env -C /opt/ml "$PYTHON" call.py 10000000 &
    await training hosts/algo-1/ml/run
    kill -KILL $!
    is_over() {
        ! pgrep -r R,S,D -x 'lockstep|mpirun|orted|prted' && ! compgen -G 'hosts/*/ml/*-scratch-*'
    }
    await is_over
    steps=$(tail -n 1 hosts/algo-1/ml/run/metrics.jsonl | jq '.step + 5')
    on algo-1 env -C /opt/ml "$PYTHON" call.py "$steps"
    """
    assert "resuming run" in beside("with-hosts", "--sshd", script, PYTHON=sys.executable).stderr
    summary = assert_as_unbroken("hosts/algo-1/ml/run", train="train/a.h5")
    assert [rank["host"] for rank in summary["ranks"]] == ["algo-1", "algo-2", "algo-2"]
