"""With nothing pinned, neither ranks, threads, interruptions nor processors change a bit."""

import json
import os
import random
import re
import shutil
import signal
import subprocess

import numpy as np
import pytest
from harness import (
    ENVIRONMENT,
    PROGRAM,
    SANITIZED,
    images,
    launcher,
    lockstep,
    measures_memory,
    metrics,
    run,
    write_h5,
)
from models import write_config
from random_networks import image_network, token_network

MIB = 1 << 20
SETTLED = ["micro_batch", "norm_group", "workspace", "shuffle_buffer"]
NETWORKS = 2 if SANITIZED else int(os.environ.get("LOCKSTEP_RANDOM_NETWORKS", 10))


def random_job(folder, seed):
    """A config with nothing but a network, its data and a batch."""
    dice = random.Random(seed)
    count = dice.randint(150, 230)
    if seed % 5 == 4:
        layers, labels = token_network(dice), np.arange(count) % 3
        inputs = np.random.default_rng(seed).integers(1, 50, (count, 24), np.int32)
    else:
        shape = (dice.randint(17, 30), dice.randint(17, 30), dice.choice([1, 3]))
        layers, (inputs, labels) = image_network(dice, shape[2]), images(count, shape, seed=seed)
    return dice, write_config(
        folder / "job.yaml",
        layers,
        data={"train": write_h5(folder / "data.h5", inputs, labels), "validation_split": 0.2},
        training={"batch_size": dice.choice([40, 64, 100, 128])},
    )


def result_of(output):
    epochs = [(line["loss"], line["validation_loss"]) for line in metrics(output, "epoch")]
    return json.loads((output / "summary.json").read_text())["weights_digest"], epochs


def interrupt(config, output, ranks, words, how):
    """Starts the job with no end in sight, and sends a rank the signal after the second epoch."""
    told = 'echo "process $$"; exec "$@"'
    command = [*launcher(ranks), "sh", "-c", told, "sh", PROGRAM, "train", config, *words]
    with subprocess.Popen(
        [*map(str, command), f"output={output}", "checkpoint_every=1", "epochs=100000"],
        env=ENVIRONMENT,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as job:
        for line in job.stdout:
            if line.startswith("process "):
                process = int(line.split()[1])
            elif line.startswith("epoch 2"):
                os.kill(process, how)
                break
        job.communicate()
    assert job.returncode and any(output.glob("checkpoint*.safetensors"))


@pytest.mark.parametrize("seed", range(NETWORKS))
def test_a_random_network_has_one_result(tmp_path, seed):
    dice, config = random_job(tmp_path, seed)

    def layout():
        return dice.randint(1, 4), dice.choice([[], *([f"threads={n}"] for n in (1, 2, 3, 5, 8))])

    interrupt(config, tmp_path / "cut", *layout(), dice.choice([signal.SIGKILL, signal.SIGUSR1]))
    epochs = (tmp_path / "cut/metrics.jsonl").read_text().count("validation_loss") + 2
    job = ["train", config, f"epochs={epochs}"]
    lockstep(*job, f"output={tmp_path / 'plain'}")
    for name in ["whole", "cut"]:
        ranks, words = layout()
        lockstep(*job, f"output={tmp_path / name}", *words, ranks=ranks)
        assert result_of(tmp_path / name) == result_of(tmp_path / "plain"), (ranks, words)


@pytest.fixture(scope="module")
def heavy(tmp_path_factory):
    """Its activations are most of its memory, so that sharding cannot pay for MPI."""
    folder = tmp_path_factory.mktemp("heavy")
    data = write_h5(folder / "data.h5", *images(64, (64, 64, 3)))
    return write_config(
        folder / "heavy.yaml", None, data={"train": data}, training={"batch_size": 64, "epochs": 1}
    ), "preset=resnet20"


def planned(job, cap, *words):
    return json.loads(lockstep("plan", *job, f"host={cap}MiB", "--json", *words).stdout)


def smallest_cap(job, *words):
    said = lockstep("plan", *job, "host=1MiB", *words, status=3).stderr
    return int(re.search(r"memory.host=(\d+)MiB", said)[1])


@measures_memory
def test_under_any_cap_more_ranks_choose_what_one_would(heavy):
    seen, least = set(), smallest_cap(heavy, "--ranks", 12)
    for cap in range(least, least + 120, 7):
        plans = [
            planned(heavy, cap, "--ranks", ranks, f"threads={threads}")
            for ranks, threads in [(1, 1), (1, 48), (2, 1), (3, 8), (12, 2)]
        ]
        (settled,) = {tuple(plan[key] for key in SETTLED) for plan in plans}
        seen.add(settled[1])
    assert seen == {8, 16, 32}


@measures_memory
@pytest.mark.parametrize("ranks", [1, 2, 12])
def test_the_cap_that_is_named_is_the_smallest(heavy, ranks):
    least = smallest_cap(heavy, "--ranks", ranks)
    planned(heavy, least, "--ranks", ranks)
    for less in (1, 2, 5):
        words = [f"host={least - less}MiB", "--ranks", ranks]
        assert f"memory.host={least}MiB" in lockstep("plan", *heavy, *words, status=3).stderr


@measures_memory
def test_a_tight_cap_gives_one_digest_and_costs_threads(heavy, tmp_path):
    cap = smallest_cap(heavy, "--ranks", 2)
    summaries = []
    for ranks, threads in [(1, "auto"), (1, 64), (2, "auto")]:
        output = tmp_path / f"{ranks}-{threads}"
        words = [f"host={cap}MiB", f"threads={threads}", f"output={output}"]
        said = lockstep("train", *heavy, *words, ranks=ranks).stderr
        summaries.append(json.loads((output / "summary.json").read_text()))
        assert max(rank["peak_host_bytes"] for rank in summaries[-1]["ranks"]) <= cap * MIB
        assert threads != 64 or f"threads is {summaries[-1]['threads']}, not 64" in said
    assert len({summary["weights_digest"] for summary in summaries}) == 1


def test_ranks_with_room_for_better_say_how_to_use_it():
    job = ["preset=resnet18", "optimizer=adam", "batch_size=64", "host=330MiB", "--ranks", 8]
    assert json.loads(lockstep("plan", *job, "--json").stdout)["norm_group"] == 8
    said = lockstep("plan", *job).stdout
    better = re.search(r"what one rank would.* There is room for (.*); set those", said)[1]
    assert json.loads(lockstep("plan", *job, *better.split(), "--json").stdout)["norm_group"] == 16


def test_ranks_refuse_to_change_the_result_unasked(heavy):
    """A thousand ranks take more for MPI than one leaves room for."""
    said = lockstep("plan", *heavy, "host=200MiB", "--ranks", 1000, status=3).stderr
    other = re.search(r"the result that one rank gives; it fits with (.*), which give", said)[1]
    lockstep("plan", *heavy, "host=200MiB", "--ranks", 1000, *other.split())
    lockstep("plan", *heavy, re.search(r"memory.host=\d+MiB", said)[0], "--ranks", 1000)


def on_second_rank(script, *command, **options):
    shell = f'if [ "$OMPI_COMM_WORLD_RANK" = 1 ]; then {script}; fi; exec "$@"'
    return run(*launcher(2), "bash", "-c", shell, "bash", *command, **options)


@pytest.mark.slow
@pytest.mark.parametrize("older", ["AVX512_CORE", "AVX2", "sse41"])
def test_ranks_take_the_best_instruction_set_that_all_have(tmp_path, older):
    _, config = random_job(tmp_path, 0)
    job = [PROGRAM, "train", config, "batch_size=64"]
    said = on_second_rank(f"export ONEDNN_MAX_CPU_ISA={older}", *job, f"output={tmp_path}/2").stderr
    if "instruction set" not in said and older != "sse41":
        pytest.skip(f"this processor has nothing better than {older}")
    assert (
        said.count(f"all ranks use the instruction set {older.upper()}, the best that rank 1") == 1
    )
    run(*job, f"output={tmp_path}/1", env={"ONEDNN_MAX_CPU_ISA": older})
    assert result_of(tmp_path / "2") == result_of(tmp_path / "1")


@pytest.mark.parametrize("command", [["train", "digits"], ["eval", "m", "d.h5"], ["doctor"]])
def test_ranks_refuse_to_mix_builds(tmp_path, command):
    notes = run("readelf", "--notes", PROGRAM).stdout
    build = bytes.fromhex(re.search(r"Build ID: (\w+)", notes)[1])
    other = shutil.copy(PROGRAM, tmp_path / "other")
    other.write_bytes(PROGRAM.read_bytes().replace(build, build[::-1]))
    said = on_second_rank(f'shift; exec {other} "$@"', PROGRAM, *command, status=2).stderr
    assert said.count("lockstep: error") == 1 and "rank 1" in said
    assert f"({build[::-1].hex()[:14]}) is not rank 0's ({build.hex()[:14]}" in said
