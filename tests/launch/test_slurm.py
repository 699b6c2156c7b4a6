"""launch/slurm/train.sbatch, on a real Slurm."""

from pathlib import Path

import pytest
from clusters import assert_as_unbroken, beside, needs_slurm

pytestmark = [needs_slurm, pytest.mark.slow]

SUBMIT = """
submit() { sbatch --quiet --nodes 2 "$LAUNCH/slurm/train.sbatch" job.yaml "$@"; }
in_state() { [[ $(squeue --noheader --states all --jobs $1 --format %T) == "$2" ]]; }
"""


def test_a_job_requeues_itself_and_resumes(job):
    script = """
    submit --restart
    await training run
    scancel --signal USR1 1
    await in_state 1 PENDING
    reached=$(grep -c '"event":"step"' run/metrics.jsonl)
    sed -i "s/steps: 10000000/steps: $((reached + 9))/" job.yaml
    cp run/metrics.jsonl before.jsonl
    await in_state 1 COMPLETED
    """
    beside("with-slurm", "", SUBMIT + script)
    summary = assert_as_unbroken("run")
    assert [rank["host"] for rank in summary["ranks"]] == ["algo-1", "algo-2"]
    # The lines hold rates, so a run that had started over would not repeat them.
    assert Path("run/metrics.jsonl").read_text().startswith(Path("before.jsonl").read_text())
    assert Path("slurm-1.out").read_text().count("requeueing job 1") == 1


def test_a_cancelled_or_failed_job_stays_ended(job):
    script = """
    submit
    await training run
    scancel 1
    await in_state 1 CANCELLED
    submit epocs=2
    await in_state 2 FAILED
    scontrol show job
    """
    jobs = beside("with-slurm", "", SUBMIT + script).stdout
    assert "ExitCode=75:0" in jobs and "ExitCode=2:0" in jobs and jobs.count("Restarts=0") == 2
    assert Path("run/checkpoint.safetensors").exists()
    assert Path("slurm-2.out").read_text().count("lockstep: error: ") == 1
