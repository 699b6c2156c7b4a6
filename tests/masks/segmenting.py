"""Small networks that answer for each pixel, data for them, and what their loader delivers."""

import json
from pathlib import Path

import h5py
import numpy as np
from harness import BUILD, launcher, lockstep, overrides, refusal, run

POINTWISE = [{"conv": {"out": "classes", "kernel": 1}}]
UNSCALED = {"mean": 0, "std": 1}


def small_unet(pool=2, norm="batchnorm"):
    """Of any number of axes, unless `pool` is a list."""
    deeper = [
        {"maxpool": {"kernel": pool}},
        {"conv": {"name": "middle", "out": 6, "kernel": 3, "padding": 1}},
        "relu",
        {"conv_transpose": {"name": "up", "out": 4, "kernel": pool, "stride": pool}},
    ]
    return [
        {"conv": {"name": "first", "out": 4, "kernel": 3, "padding": 1, "bias": False}},
        {norm: {"name": "norm"} | ({"groups": 2} if norm == "groupnorm" else {})},
        "relu",
        {"concat": {"name": "skip", "layers": deeper}},
        {"conv": {"name": "head", "out": "classes", "kernel": 3, "padding": 1}},
    ]


def scene(shape, classes=3, seed=0):
    """A mask of blocks, and noisy uint8 pixels from which it can be learnt."""
    random = np.random.default_rng(seed)
    mask = random.integers(0, classes, [-(-side // 3) for side in shape])
    for axis, side in enumerate(shape):
        mask = mask.repeat(3, axis).take(range(side), axis)
    mask.flat[:classes] = range(classes)
    pixels = mask * (200 // classes) + random.integers(0, 56, shape)
    return pixels.astype(np.uint8), mask.astype(np.uint8)


def write(path, options=None, **arrays):
    """Two underscores in a name stand for a slash."""
    with h5py.File(path, "w") as file:
        for name, array in arrays.items():
            file.create_dataset(name.replace("__", "/"), data=array, **options or {})
    return path


def words_for(settings):
    model = {} if {"preset", "weights"} & settings.keys() else {"layers": POINTWISE}
    return overrides(**model | {"output": "run", "batch_size": 4, "threads": 1} | settings)


def fit(*flags, ranks=1, env=None, **settings):
    """Trains, and returns summary.json."""
    lockstep("train", *words_for(settings), *flags, ranks=ranks, env=env)
    return json.loads(Path(settings.get("output", "run"), "summary.json").read_text())


def unfit(ranks=1, **settings):
    return refusal("train", *words_for(settings), ranks=ranks)


def evaluate(data, model="run/model.safetensors", ranks=1, **settings):
    words = ["eval", model, data, "--json", *overrides(**settings)]
    return json.loads(lockstep(*words, ranks=ranks).stdout)


def predict(data, model="run/model.safetensors", ranks=1, env=None, **settings):
    """Every dataset of the answers, by its name."""
    words = ["predict", model, data, "--out", "answers.h5", *overrides(**settings)]
    lockstep(*words, ranks=ranks, env=env)
    found = {}
    with h5py.File("answers.h5") as file:
        file.visititems(
            lambda name, item: found.update({name: item[()]} if hasattr(item, "shape") else {})
        )
    return found


def delivered(shape, target, epoch=0, ranks=1, env=None, stored="<f4", **settings):
    """An epoch's inputs and targets in order of id, and the bytes that rank 0 read."""
    record = np.dtype([("id", "<i8"), ("input", stored, shape), ("target", *target)])
    program = BUILD / "tests/masks/deliver_windows"
    done = run(*launcher(ranks), program, "windows", epoch, *words_for(settings), env=env)
    parts = [np.fromfile(f"windows.{rank}", record) for rank in range(ranks)]
    all_of_them = np.sort(np.concatenate(parts), order="id")
    return all_of_them["input"], all_of_them["target"], int(done.stdout)
