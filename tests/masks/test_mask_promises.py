"""On masks too, ranks and interruptions change no bit, and memory does not follow the volume."""

import json
import re
from pathlib import Path

import h5py
import numpy as np
import pytest
from harness import BUILD, PROGRAM, lockstep, measures_memory, metrics, overrides, run
from segmenting import evaluate, fit, predict, scene, small_unet, unfit, words_for, write

RECIPE = {
    "layers": small_unet([1, 2, 2], "groupnorm"),
    "train": "train.h5",
    "validation": "held.h5",
    "patch": [2, 8, 8],
    "patches_per_epoch": 13,
    "batch_size": 5,
    "micro_batch": 1,
    "epochs": 2,
    "foreground": 0.4,
    "ignore_label": 2,
    "loss": ["cross_entropy", "dice"],
    "class_weights": "balanced",
    "optimizer": "adam",
    "augment": {"flip": True, "rotate90": True, "rotate": 20, "crop_padding": 2},
}


@pytest.fixture(autouse=True)
def volumes(in_own_folder):
    raw, label = scene((5, 20, 23))
    write("train.h5", {"compression": "gzip"}, raw=raw, label=label)
    (a, a_mask), (b, b_mask) = scene((3, 11, 19), seed=1), scene((1, 6, 7), seed=2)
    write("held.h5", a__raw=a, a__label=a_mask, b__raw=b, b__label=b_mask)


def results(output):
    epochs = [line | {"seconds": 0} for line in metrics(output, "epoch")]
    summary = json.loads(Path(output, "summary.json").read_text())
    return Path(output, "model.safetensors").read_bytes(), epochs, summary["previews"]


@pytest.mark.threaded
def test_ranks_and_threads_change_no_bit():
    fit(**RECIPE)
    shared = fit(**RECIPE, output="shared", ranks=3, threads=2)
    assert results("shared") == results("run")
    assert all(rank["samples"] for rank in shared["ranks"])
    alone, together = (predict("held.h5", ranks=ranks, micro_batch=2) for ranks in (1, 3))
    assert len(alone) == 4 and all(np.array_equal(alone[name], together[name]) for name in alone)
    assert evaluate("held.h5", ranks=3) == evaluate("held.h5")


def test_nor_does_sharding():
    fit(**RECIPE, slice=512)
    fit(**RECIPE, slice=512, output="shared", ranks=3, shard_weights=True)
    assert results("shared") == results("run")
    alone, together = (predict("held.h5", ranks=ranks, shard_weights=True) for ranks in (1, 3))
    assert all(np.array_equal(alone[name], together[name]) for name in alone)


@pytest.mark.slow
def test_nor_do_gpus(gpu):
    on_gpus = {"backend": "cuda", "env": gpu.shared().env}
    fit(**RECIPE, **on_gpus)
    fit(**RECIPE, **on_gpus, output="shared", ranks=2)
    assert results("shared") == results("run")


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {
            "patch": None,
            "patches_per_epoch": None,
            "foreground": 0,
            "augment": {"flip": True},
            "layers": small_unet(),
            "micro_batch": None,
            "batch_size": 2,
            "validation": None,
            "validation_split": 0.2,
        },
    ],
)
def test_a_kill_and_a_resume_change_no_bit(settings):
    settings = RECIPE | {"checkpoint_every": 1} | settings
    fit(**settings)
    env = {"LD_PRELOAD": str(BUILD / "tests/libsudden_death.so"), "DIE_AT_RENAME": "7"}
    env["ASAN_OPTIONS"] = "verify_asan_link_order=0"
    lockstep("train", *words_for(settings | {"output": "killed"}), env=env, status=-9)
    assert (
        "resuming" in lockstep("train", *words_for(settings | {"output": "killed"}), ranks=2).stderr
    )
    assert results("killed") == results("run")


def test_other_masks_are_other_data():
    fit(**RECIPE)
    with h5py.File("train.h5", "a") as file:
        file["label"][3, 17, 5] = 1 - min(file["label"][3, 17, 5], 1)
    assert "holds a run on other data" in unfit(**RECIPE | {"epochs": 3})


def peak_of(*words, status=0):
    done = run("/usr/bin/time", "-q", "-f", "%M", PROGRAM, *words, status=status)
    return int(done.stderr.split()[-1]) * 1024, done.stderr


@pytest.mark.slow
@measures_memory
def test_memory_follows_the_tile_and_not_the_volume():
    peaks = []
    for planes in (24, 240):  # 6 MB of inputs, and as much again as the cap
        raw, label = (np.tile(part, (planes // 24, 1, 1)) for part in scene((24, 180, 180), 2))
        write("data.h5", {"compression": "lzf", "chunks": (8, 64, 64)}, raw=raw / 1, label=label)
        settings = {"train": "data.h5", "patch": [8, 32, 32], "steps": 9, "host": "60MiB"}
        training, _ = peak_of("train", *words_for(settings), "--restart")
        words = ["run/model.safetensors", "data.h5", "host=60MiB", "tile_overlap=0.1"]
        peaks.append([training, peak_of("predict", *words, "--out", "answers.h5")[0]])
    assert np.max(peaks) <= 60 << 20 and np.all(np.divide(*peaks[::-1]) <= 1.05)


@measures_memory
def test_a_cap_that_is_too_small_names_one_that_will_do():
    raw, label = scene((12, 900, 900), 2)
    write("data.h5", {"compression": "lzf", "chunks": raw.shape}, raw=raw, label=label)
    words = ["train", *words_for({"train": "data.h5", "patch": [4, 16, 16], "steps": 1})]
    peak, message = peak_of(*words, "host=48MiB", status=3)
    enough = int(re.search(r"memory\.host=(\d+)MiB", message)[1])
    assert peak <= 48 << 20 and peak_of(*words, f"host={enough}MiB")[0] <= enough << 20


@pytest.mark.parametrize(
    ("patch", "taken", "pools"), [([50, 50], [56, 56], 3), ([4, 16, 30], [4, 16, 32], 3)]
)
def test_the_preset_follows_its_patch(patch, taken, pools):
    done = lockstep("plan", *overrides(preset="unet", patch=patch), "--graph")
    assert f"so it is {json.dumps(taken, separators=',:')}" in done.stderr
    assert done.stdout.count("grow.weight") >= pools and "deeper." * (pools + 1) not in done.stdout


def test_the_preset_learns():
    raw, label = scene((4, 15, 15), 2)
    write("data.h5", raw=raw, label=label)
    fit(preset="unet", train="data.h5", steps=25, optimizer="adam", learning_rate=0.003)
    assert min(evaluate("data.h5")["dice"]) > 0.9
