"""Model files that hold a graph, as docs/graphs.md describes them."""

import json

import h5py
import numpy as np
from harness import lockstep, overrides, write_safetensors


def write_model(path, graph, tensors, shape, outputs):
    """`graph` may be text already."""
    settings = {"classes": outputs, "shape": shape, "mean": 0, "std": 1, "loss": "mse"}
    metadata = {
        "lockstep.format": "2",
        "lockstep.model": json.dumps(settings),
        "lockstep.classes": json.dumps({"names": None, "numeric": False}),
        "lockstep.graph": graph if isinstance(graph, str) else json.dumps(graph),
    }
    floats = {name: np.asarray(tensor, np.float32) for name, tensor in tensors.items()}
    return write_safetensors(path, floats, metadata)


def predict(model, data, out, env=None, **settings):
    lockstep("predict", model, data, "--out", out, *overrides(**settings), env=env)
    with h5py.File(out) as file:
        return file["values"][()]
