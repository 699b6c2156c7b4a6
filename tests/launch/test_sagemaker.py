"""launch/sagemaker/entrypoint, on hosts laid out as SageMaker's containers are."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from clusters import HERE, ON_PATH, assert_as_unbroken, beside, needs_hosts, steps_logged
from harness import ENVIRONMENT, ROOT, images, read_safetensors, run, train, write_h5

ENTRYPOINT = ROOT / "launch" / "sagemaker" / "entrypoint"
pytestmark = pytest.mark.skipif(not shutil.which("jq"), reason="needs jq")


def ml(host):
    return Path(f"hosts/algo-{host}/ml").resolve()


def lay_out(shares, mode="File", channels=("train",), **hyperparameters):
    """Gives each host its /opt/ml, with the training files that its share names."""
    hosts = sorted(f"algo-{number + 1}" for number in range(len(shares)))
    channel = {"TrainingInputMode": mode, "S3DistributionType": "ShardedByS3Key"}
    for number, share in enumerate(shares, 1):
        resources = {"current_host": f"algo-{number}", "network_interface_name": "eth0"}
        files = {
            "resourceconfig": resources | {"hosts": hosts},
            "inputdataconfig": dict.fromkeys(channels, channel),
            "hyperparameters": {"config": "job.yaml", "sagemaker_region": '"x"'} | hyperparameters,
        }
        (ml(number) / "input/config").mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            (ml(number) / f"input/config/{name}.json").write_text(json.dumps(content))
        for name in share:
            (ml(number) / "input/data" / channels[0]).mkdir(parents=True, exist_ok=True)
            shutil.copy(f"train/{name}.h5", ml(number) / "input/data" / channels[0])


def alone(status=0, **variables):
    env = ON_PATH | {"LOCKSTEP_ML_ROOT": str(ml(1))} | variables
    return run(ENTRYPOINT, "train", env=env, status=status)


def stop_alone(output, **variables):
    """Stops a job once it has logged a step, and returns the steps of the run in `output`."""
    env = ENVIRONMENT | ON_PATH | {"LOCKSTEP_ML_ROOT": str(ml(1))} | variables
    with subprocess.Popen(
        [ENTRYPOINT, "train"], env=env, stdout=subprocess.PIPE, text=True
    ) as host:
        assert any(line.startswith("step ") for line in host.stdout)
        host.terminate()
        host.communicate(timeout=120)
    assert host.returncode == 75
    return steps_logged(output)[-1]


def assert_model_is_that_of(steps, **settings):
    train("job.yaml", "expected", "--restart", steps=steps, **settings)
    found, wanted = (
        read_safetensors(folder / "model.safetensors")[0]
        for folder in (ml(1) / "model", Path("expected"))
    )
    assert found.keys() == wanted.keys()
    assert all(found[name].tobytes() == wanted[name].tobytes() for name in wanted)


def test_one_host_trains_and_prints_the_documented_metrics(job):
    # The SDK sends strings as they are, or encoded as JSON.
    settings = {"steps": "30", "optimizer": '"adam"', "nesterov": "False", "clip_norm": 2}
    lay_out(["abc"], "FastFile", ("train", "validation"), **settings)
    (ml(1) / "input/data/validation").mkdir()
    write_h5(ml(1) / "input/data/validation/test.h5", *images(50))
    stdout = alone().stdout
    assert_as_unbroken(ml(1) / "model", optimizer="adam", clip_norm=2)
    assert (ml(1) / "model/model.safetensors").exists()
    assert (ml(1) / "checkpoints/checkpoint.safetensors").exists()
    patterns = re.findall(r'"\w+:\w+": r"(.*)"', (ROOT / "docs/sagemaker.md").read_text())
    assert patterns
    for pattern in patterns:
        assert float(re.search(pattern, stdout, re.MULTILINE)[1]) >= 0


@needs_hosts
@pytest.mark.skipif("SAGEMAKER_PYTHON" not in os.environ, reason="set SAGEMAKER_PYTHON")
def test_the_sdk_takes_the_manuals_examples(tmp_path):
    offline = [
        "unshare",
        "--net",
        "env",
        "-i",
        f"HOME={tmp_path}",
        "AWS_EC2_METADATA_DISABLED=true",
    ]
    script = [HERE / "sdk_requests.py", ROOT / "docs/sagemaker.md"]
    python = ["AWS_DEFAULT_REGION=us-east-1", os.environ["SAGEMAKER_PYTHON"]]
    requests = json.loads(run(*offline, *python, *script).stdout.splitlines()[-1])
    job = requests["CreateTrainingJob"]
    tuned = requests["CreateHyperParameterTuningJob"]["TrainingJobDefinition"]
    wanted = {"config": "/opt/ml/input/data/config/resnet.yaml", "epochs": "90"}
    assert job["HyperParameters"] == tuned["StaticHyperParameters"] == wanted
    for each in (job, tuned):
        channels = [channel["ChannelName"] for channel in each["InputDataConfig"]]
        assert channels == ["config", "train", "validation"]
        assert each["StoppingCondition"]["MaxRuntimeInSeconds"] == 86400
        assert each["CheckpointConfig"]["LocalPath"] == "/opt/ml/checkpoints"
        assert each["EnableManagedSpotTraining"]
        assert len(each["AlgorithmSpecification"]["MetricDefinitions"]) == 4
        assert "ContainerEntrypoint" not in each["AlgorithmSpecification"]


def test_a_lone_channel_named_training_is_trained_on(job):
    # The tuner sends each value as Python prints it.
    settings = {"augment": "{'flip': True, 'crop_padding': 1}", "validation": "None"}
    lay_out(["a"], channels=["training"], steps="3", **settings)
    alone()
    assert_model_is_that_of(3, train="train/a.h5", augment={"flip": True, "crop_padding": 1})


def test_a_config_may_pick_its_files_from_that_channel(job):
    lay_out(["abc"], channels=["training"], steps="3")
    config = Path("job.yaml").read_text()
    Path("job.yaml").write_text(config.replace("n: train", f"n: {ml(1)}/input/data/training/b.h5"))
    alone()
    assert_model_is_that_of(3, train="train/b.h5")


@pytest.mark.parametrize("validation", [None, "held_out.h5"])
def test_a_stopped_job_leaves_its_model_and_resumes(job, validation):
    write_h5("held_out.h5", *images(50, seed=9))
    # It had ended once, so there is an older model and a summary to mistake for its own.
    lay_out(["abc"], validation=validation, steps="2")
    alone()
    lay_out(["abc"], validation=validation)
    steps = stop_alone(ml(1) / "checkpoints")
    assert_model_is_that_of(steps)
    assert not (ml(1) / "model/summary.json").exists()
    lay_out(["abc"], validation=validation, steps=str(steps + 3))
    alone()
    assert_as_unbroken(ml(1) / "model")
    assert_model_is_that_of(steps + 3)


def test_tuning_jobs_share_an_address_but_no_run(job):
    def files(folder):
        return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}

    tuned = {"_tuning_objective_metric": "validation:loss"}
    first = ml(1) / "checkpoints/tune-001"
    lay_out(["abc"], **tuned)
    steps = stop_alone(first, TRAINING_JOB_NAME="tune-001")
    before = files(ml(1) / "checkpoints")
    # A tuner may try the same values twice.
    for name, rate in [("tune-002", 0.002), ("tune-003", 0.001)]:
        lay_out(["abc"], steps="2", learning_rate=str(rate), **tuned)
        assert "step 1/2" in alone(TRAINING_JOB_NAME=name).stdout
        assert_model_is_that_of(2, learning_rate=rate)
    assert files(first) == before

    lay_out(["abc"], steps=str(steps + 3), **tuned)
    assert "step 1/" not in alone(TRAINING_JOB_NAME="tune-001").stdout
    assert_as_unbroken(ml(1) / "model")


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"mode": "Pipe"}, "set input_mode to File or FastFile"),
        ({"config": ""}, "config must name a config"),
        ({"config": "--restart"}, "config must name a config"),
        ({"output": "/tmp"}, "cannot be set on SageMaker"),
        ({"--restart": ""}, "is not the name of a setting"),
        ({"seed": "1\0epochs=2"}, "NUL"),
        ({"optimizer": "$(touch ran); `touch ran`"}, "$(touch ran)"),
    ],
    ids=lambda value: next(iter(value)) if isinstance(value, dict) else "",
)
def test_a_bad_job_leaves_its_reason(job, change, reason):
    lay_out(["a"], **change)
    assert alone(status=2).stderr.count("lockstep: error: ") == 1
    assert reason in (ml(1) / "output/failure").read_text()
    assert not Path("ran").exists()


START = """
start() { on algo-$1 "$LAUNCH/sagemaker/entrypoint" train >algo-$1.log 2>&1 & pids[$1]=$!; }
statuses() { for pid in "${pids[@]}"; do wait $pid && echo 0 || echo $?; done; cat algo-?.log >&2; }
"""


def on_hosts(count, script, wanted):
    result = beside("with-hosts", f"-n {count}", START + script + "\nstatuses")
    assert result.stdout.split() == wanted.split(), result.stderr[-5000:]


@needs_hosts
@pytest.mark.slow
def test_uneven_hosts_stop_and_resume(job):
    shares = ["b", "", "ac"]
    lay_out(shares)
    script = """
    # The containers have one name, no keys, and at first no DNS.
    for k in 1 2 3; do
        on algo-$k hostname aws
        on algo-$k sh -c 'rm /etc/ssh/ssh_host_*; echo 127.0.0.1 localhost >/etc/hosts'
    done
    start 3; start 1
    await grep -qs waiting algo-1.log
    for k in 1 2 3; do on algo-$k sh -c 'cat >/etc/hosts' </etc/hosts; done
    start 2
    await training hosts/algo-1/ml/checkpoints

    ssh-keygen -q -t ed25519 -N '' -f other_key
    ssh -n -i other_key -o BatchMode=yes -o StrictHostKeyChecking=no algo-2 true 2>&1 |
        grep -qF 'Permission denied (publickey)'
    kill -TERM ${pids[3]}
    """
    on_hosts(3, script, "75 75 75")
    assert not list(Path("hosts").glob("*/ml/output/failure"))
    assert_model_is_that_of(steps_logged(ml(1) / "checkpoints")[-1])

    # As after a spot reclaim: every host gets what was uploaded, and the files are dealt anew.
    steps = steps_logged(ml(1) / "checkpoints")[-1] + 9
    before = (ml(1) / "checkpoints/metrics.jsonl").read_text()
    for number in (1, 2, 3):
        shutil.rmtree(ml(number) / "input")
    for number in (2, 3):
        shutil.copytree(ml(1) / "checkpoints", ml(number) / "checkpoints")
    lay_out(["", "cb", "a"], steps=str(steps))
    on_hosts(3, "start 1; start 2; start 3", "0 0 0")
    summary = assert_as_unbroken(ml(1) / "model")
    assert (ml(1) / "model/metrics.jsonl").read_text().startswith(before)
    assert [rank["host"] for rank in summary["ranks"]] == ["algo-1", "algo-2", "algo-3"]
    assert list(Path("hosts").glob("*/ml/model/model.safetensors")) == [
        Path("hosts/algo-1/ml/model/model.safetensors")
    ]


@needs_hosts
@pytest.mark.slow
def test_a_bad_hyperparameter_fails_every_host(job):
    lay_out(["a", "b", "c"], learning_rat="$(touch ran)")
    script = """
    ssh-keygen -q -t ed25519 -N '' -f key
    for k in 1 2 3; do on algo-$k cp key /root/.ssh/id_ed25519; start $k; done
    """
    on_hosts(3, script, "2 2 2")
    for number in (1, 2, 3):
        assert "learning_rate" in (ml(number) / "output/failure").read_text()
    assert not Path("ran").exists()


@needs_hosts
@pytest.mark.slow
def test_a_follower_does_not_outlive_its_leader(job):
    lay_out(["abc", ""])
    script = """
    start 1; start 2
    await training hosts/algo-1/ml/checkpoints
    kill -KILL ${pids[1]}
    """
    on_hosts(2, script, "137 1")
    assert "algo-1" in (ml(2) / "output/failure").read_text()


@needs_hosts
def test_a_host_that_never_comes_is_named(job):
    lay_out(["abc", ""])
    on_hosts(2, "LOCKSTEP_START_SECONDS=1 start 1", "1")
    assert "for algo-2 to start" in (ml(1) / "output/failure").read_text()


@needs_hosts
@pytest.mark.slow
def test_a_job_stopped_while_it_waits_leaves_the_model_of_a_sound_checkpoint(job):
    folder = ml(1) / "checkpoints"
    train("job.yaml", folder, steps=1)
    (folder / "checkpoint.safetensors").replace(folder / "checkpoint.previous.safetensors")
    (folder / "checkpoint.safetensors").write_text("half an upload")
    lay_out(["abc", ""])
    on_hosts(2, "start 1; await grep -qs waiting algo-1.log; kill -TERM ${pids[1]}", "75")
    assert_model_is_that_of(1)
