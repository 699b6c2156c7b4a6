"""launch/slurm/train.sbatch, on a real Slurm."""

import re
from pathlib import Path

import pytest
from clusters import assert_as_unbroken, beside, needs_slurm

pytestmark = [needs_slurm, pytest.mark.slow]

SUBMIT = """
submit() { sbatch --quiet --nodes 2 "$LAUNCH/slurm/train.sbatch" job.yaml "$@"; }
in_state() { [[ $(squeue --noheader --states all --jobs $1 --format %T) == "$2" ]]; }
"""

PARTITIONS = """
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
PartitionName=cancel Nodes=algo-1 GraceTime=600
PartitionName=requeue Nodes=algo-2 GraceTime=600 PreemptMode=REQUEUE
PartitionName=cancel_at_once Nodes=algo-3
PartitionName=requeue_at_once Nodes=algo-4 PreemptMode=REQUEUE
PartitionName=cancel_unsaid Nodes=algo-5 GraceTime=6
PartitionName=requeue_unsaid Nodes=algo-6 GraceTime=6 PreemptMode=REQUEUE
PartitionName=urgent Nodes=ALL PriorityTier=2 PreemptMode=OFF
"""


def stand_in(name, script):
    Path("bin").mkdir(exist_ok=True)
    Path("bin", name).write_text(f"#!/bin/bash\n{script}\n")
    Path("bin", name).chmod(0o755)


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


def test_a_preempted_job_is_requeued_only_if_the_cluster_says_so(job):
    Path("partitions.conf").write_text(PARTITIONS)
    names = re.findall(r"PartitionName=(\w+) Nodes=algo", PARTITIONS)
    # Pre-emption by QOS needs an accounting database. So two jobs are only told that it is in use.
    told = (
        "[[ $SLURM_JOB_PARTITION$* != *unsaidshow?config ]] || exec echo PreemptType = preempt/qos"
    )
    stand_in("scontrol", f'{told}\nexec /usr/bin/scontrol "$@"')
    script = """
    PATH=$PWD/bin:$PATH
    for name in $NAMES; do
        sbatch -Q -p $name "$LAUNCH/slurm/train.sbatch" job.yaml output=$name --restart
    done
    for name in $NAMES; do await training $name; done
    sbatch -Q -p urgent --nodes 6 --exclusive --wrap 'until [ -e go ]; do sleep 0.1; done'
    await in_state 7 RUNNING
    squeue --noheader --states all --sort i --jobs 1,2,3,4,5,6 --format %T
    for name in $NAMES; do cp $name/metrics.jsonl $name.before; done
    scancel 4 6
    sed -i "s/steps: 10000000/steps: $(($(grep -c '"event":"step"' requeue.before) + 9))/" job.yaml
    touch go
    await in_state 2 COMPLETED
    """
    options = "-n 6 --config partitions.conf"
    states = beside("with-slurm", options, SUBMIT + script, NAMES=" ".join(names)).stdout.split()
    assert states == ["FAILED", "PENDING", "PREEMPTED", "PENDING", "PREEMPTED", "PENDING"]
    assert all(Path(name, "checkpoint.safetensors").exists() for name in names)
    assert "was pre-empted; submit it again" in Path("slurm-1.out").read_text()
    assert Path("requeue/metrics.jsonl").read_text().startswith(Path("requeue.before").read_text())
    assert_as_unbroken("requeue")


# What is submitted, on nodes with 8 GPUs and 48 CPUs: the ranks, a node's CPUs, and the requeues.
GPU_JOBS = {
    "--nodes 2 --gpus-per-node 2": (4, 8, 1),
    "--gres gpu:1": (1, 4, 1),
    "--nodes 2 --ntasks 2 --gpus-per-node 1": (2, 4, 1),
    "--gpus 2 --ntasks-per-gpu 1": (2, 8, 1),
    "--gpus-per-node 2 --ntasks-per-node 2": (2, 8, 1),
    "--gpus-per-node 2 --cpus-per-task 2": (2, 8, 1),
    "--gpus-per-node 2 --array 0": (2, 8, 1),
    "--gpus-per-node 2 --cpus-per-gpu 3": (2, 6, 0),
    "--gpus-per-node 2 --ntasks-per-node 2 --cpus-per-task 2": (2, 4, 0),
    "--gpus-per-node 8 --exclusive": (8, 48, 0),
    "--gpus-per-node 2 --no-requeue": (2, 1, 0),
    "--nodes 2": (2, 1, 0),
}


def run_gpu_jobs(options, submissions):
    """Each job's ranks, which only say what they were given."""
    stand_in("lockstep", 'echo "rank: $SLURM_CPUS_ON_NODE ${SLURM_RESTART_COUNT-0} ${*: -1}"')
    script = "PATH=$PWD/bin:$PATH\n"
    for number, words in enumerate(submissions):
        script += f'sbatch -Q -o {number}.out {words} "$LAUNCH/slurm/train.sbatch" c --restart\n'
    beside("with-slurm", options, script + "idle() { [[ ! $(squeue -h) ]]; }; await idle")
    assert not list(Path().glob(".lockstep-*"))
    logs = [Path(f"{number}.out").read_text() for number in range(len(submissions))]
    return [re.findall(r"^rank: (.*)", log, re.MULTILINE) for log in logs], logs


def test_a_gpu_job_gets_cpus_for_its_readers(job):
    found, logs = run_gpu_jobs("-n 3 --cpus 48 --gpus 8", GPU_JOBS)
    for (words, (ranks, cpus, requeues)), lines, log in zip(
        GPU_JOBS.items(), found, logs, strict=True
    ):
        assert lines == [f"{cpus} {requeues} --restart"] * ranks, words + "\n" + log
        assert ("lockstep: warning" in log) == ("--no-requeue" in words), words + "\n" + log


def test_a_gpu_job_asks_for_no_more_than_its_share_of_the_cpus(job):
    found, logs = run_gpu_jobs("-n 1 --cpus 8 --gpus 4", ["--gpus-per-node 3"])
    assert found == [["6 1 --restart"] * 3], logs
