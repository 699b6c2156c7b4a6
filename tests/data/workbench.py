"""Short forms of the commands, for tests that use the fixture of this name."""

import json

import h5py
from harness import lockstep, overrides, refusal, train

MODEL = "run/model.safetensors"


def trained(data, output="run", **settings):
    """The summary of a new run."""
    return train("c.yaml", output, "--restart", train=data, **settings)


def not_trained(data, ranks=1, **settings):
    """Why a new run is refused."""
    words = overrides(train=data, output="refused", **settings)
    return refusal("train", "c.yaml", "--restart", *words, ranks=ranks)


def evaluated(data, model=MODEL, ranks=1, **settings):
    words = overrides(**settings)
    return json.loads(lockstep("eval", model, data, *words, "--json", ranks=ranks).stdout)


def predicted(data, model=MODEL, dataset="probabilities", ranks=1, **settings):
    lockstep("predict", model, data, *overrides(**settings), "--out", "answers.h5", ranks=ranks)
    with h5py.File("answers.h5") as file:
        return file[dataset][()]


def not_predicted(data, model=MODEL, **settings):
    return refusal("predict", model, data, *overrides(**settings), "--out", "answers.h5")
