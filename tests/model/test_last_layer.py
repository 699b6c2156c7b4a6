"""Starting weights follow their classes by name, or start fresh, whatever makes the scores."""

import json

import h5py
import numpy as np
import pytest
from graph_files import write_model
from harness import lockstep, read_safetensors, write_h5, write_safetensors

STORED = ["c", "a", "b"]
SHAPES = {"body": [3, 3], "head": [3, 3], "other": [3, 3], "vector": [3], "one": [1]}
LINEAR = ("linear", "h", "head")
HEADS = {  # each node's output is its number, and the flag says if rows can be reordered
    "linear": ([LINEAR], True),
    "two heads": ([LINEAR, ("linear", "h", "other", "vector"), ("add", "0", "1")], True),
    "temperature": ([LINEAR, ("mul", "0", "one")], True),
    "scale for each class": ([LINEAR, ("tanh", "0"), ("mul", "vector", "1")], True),
    "norm": ([LINEAR, ("layernorm", "0", "vector")], True),
    "columns": ([("matmul", "h", "head")], False),
    "read again": ([LINEAR, ("linear", "0", "other"), ("add", "0", "1")], False),
    "shared": ([("linear", "h", "body")], False),
    "skip from the input": ([LINEAR, ("add", "0", "x")], False),
}


def answers(model, data, out):
    lockstep("predict", model, data, "--out", out)
    with h5py.File(out) as file:
        return file["probabilities"][()]


@pytest.mark.parametrize("name", HEADS)
def test_classes_in_another_order(tmp_path, name):
    nodes, by_rows = HEADS[name]
    graph = {
        "inputs": [{"name": "x", "shape": ["N", 3]}],
        "parameters": [{"name": key, "shape": shape} for key, shape in SHAPES.items()],
        "nodes": [{"op": "linear", "inputs": ["x", "body"], "output": "h"}]
        + [{"op": op, "inputs": given, "output": str(i)} for i, (op, *given) in enumerate(nodes)],
        "outputs": [{"name": "scores", "value": str(len(nodes) - 1)}],
    }
    random = np.random.default_rng(0)
    tensors = {key: random.normal(size=shape) for key, shape in SHAPES.items()}
    start = write_model(tmp_path / "start.safetensors", graph, tensors, [3], 3)
    tensors, metadata = read_safetensors(start)
    metadata["lockstep.model"] = metadata["lockstep.model"].replace("mse", "cross_entropy")
    metadata["lockstep.classes"] = json.dumps({"names": STORED, "numeric": False})
    write_safetensors(start, tensors, metadata)
    data = write_h5(tmp_path / "data.h5", random.normal(size=(30, 3)), np.array(STORED * 10, "S"))
    (tmp_path / "config.yaml").write_text("{learning_rate: 0, check_units: false}")

    words = [f"weights={start}", f"train={data}", f"output={tmp_path}/run"]
    notices = lockstep("train", tmp_path / "config.yaml", *words).stderr
    assert ("by their names" if by_rows else "has the classes in another order") in notices
    if by_rows:
        before = answers(start, data, tmp_path / "before.h5")
        after = answers(tmp_path / "run/model.safetensors", data, tmp_path / "after.h5")
        np.testing.assert_allclose(after, before[:, np.argsort(STORED)], atol=1e-6)
