"""The graph that a model's file carries, and what `plan --graph` shows of it."""

import copy
import json
import re

import numpy as np
import pytest
from graph_files import predict, write_model
from harness import (
    ROOT,
    images,
    lockstep,
    metrics,
    read_safetensors,
    refusal,
    train,
    write_h5,
    write_safetensors,
)

PAGE = (ROOT / "docs/graphs.md").read_text()
GATE = json.loads(PAGE.split("```json\n")[1].split("```")[0])
TENSORS = {"gate.weight": np.eye(4), "head.weight": np.arange(8).reshape(2, 4), "head.bias": [1, 2]}


def test_the_manual_s_example_gives_its_answers(tmp_path):
    x = np.random.default_rng(0).normal(size=(5, 4)).astype(np.float32)
    model = write_model(tmp_path / "model.safetensors", GATE, TENSORS, [4], 2)
    expected = x / (1 + np.exp(-x)) @ TENSORS["head.weight"].T + TENSORS["head.bias"]
    found = predict(model, write_h5(tmp_path / "data.h5", x), tmp_path / "out.h5")
    np.testing.assert_allclose(found, expected, 1e-5)


def changed(where, index, **fields):
    graph = copy.deepcopy(GATE)
    graph[where][index] |= fields
    return graph


def with_node(op, *inputs, **attributes):
    node = {"op": op, "inputs": inputs, "output": "new"} | attributes
    return GATE | {"nodes": [node, *GATE["nodes"]]}


@pytest.mark.parametrize(
    ("graph", "complaint"),
    [
        (json.dumps(GATE)[:-9], "it is not JSON"),
        ("[" * 100000, "it is not JSON"),
        (GATE | {"nodes": []}, "'nodes' must be a list of 1 to"),
        (GATE | {"node": []}, "there is no key 'node'"),
        (
            changed("nodes", 1, op="sigmiod"),
            "nodes[1]: unknown op 'sigmiod'; did you mean 'sigmoid'",
        ),
        (changed("nodes", 1, op="conv_grad"), "unknown op"),
        (changed("nodes", 0, inputs=["y", "gate.weight"]), "nothing before it is called 'y'"),
        (changed("nodes", 1, output="x"), "the name 'x' is taken"),
        (changed("nodes", 0, layer='<a href="">'), "a name of letters"),
        (changed("parameters", 0, shape=[4, 5]), "needs a weight of [4, 4]"),
        (changed("parameters", 0, shape=[2**31 - 1] * 6), "over 2^38 weights"),
        (changed("inputs", 0, shape=[4]), '"N" and then'),
        (
            changed("outputs", 0, value="open"),
            "its first output is [N, 4], but the targets need [N, 2]",
        ),
        (with_node("mean", "x", axes=[0]), "would mix samples"),
        (with_node("softmax", "x", axis=-2), "would mix samples"),
        (with_node("reshape", "x", shape=[4, "N"]), "would mix samples"),
        (with_node("concat", "x", "x", axis=0), "would mix samples"),
        (with_node("add", "x", "gate.weight"), "cannot broadcast [4, 4] with [N, 4]"),
        (with_node("matmul", "gate.weight", "x"), "samples must stay apart"),
        (with_node("slice", "x", axis=1, end=9), "cannot take 0 up to 9"),
        (with_node("expand", "x", shape=[2**30, 2**30, "N", 4]), "over 2^31 values"),
        (with_node("relu", "x", slope=1), "there is no key 'slope'"),
        (with_node("scale", "x"), "'factor' is missing"),
        (with_node("permute", "x"), "did you mean 'transpose'"),
        (with_node("reshape", "x", shape=["N", -1]), "none is inferred"),
        (with_node("maxpool", "x", kernel=[2], same=True, padding=[1]), "'same' settles 'padding'"),
        (with_node("lengths", "x"), "needs integers"),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "",
)
def test_a_bad_graph_is_refused(tmp_path, graph, complaint):
    model = write_model(tmp_path / "model.safetensors", graph, TENSORS, [4], 2)
    message = refusal("export", model, "--out", tmp_path / "model.onnx")
    assert message.startswith(f"{model}: its graph: ") and complaint in message


def train_words(tmp_path, graph, tensors):
    model = write_model(tmp_path / "model.safetensors", graph, tensors, [4], 2)
    random = np.random.default_rng(0)
    data = write_h5(tmp_path / "data.h5", random.normal(size=(64, 4)), np.zeros((64, 2)))
    (tmp_path / "config.yaml").write_text("{loss: mse, check_units: false}")
    return [
        "train",
        tmp_path / "config.yaml",
        f"weights={model}",
        f"train={data}",
        f"output={tmp_path}/run",
    ]


def test_a_last_layer_that_contradicts_the_graph_is_refused(tmp_path):
    turned = TENSORS | {"head.weight": TENSORS["head.weight"].T}
    message = refusal(*train_words(tmp_path, GATE, turned))
    assert "head.weight is [4, 2], not [2, 4]" in message and "its graph agree" in message


def test_a_weight_that_is_not_used_is_named(tmp_path):
    result = lockstep(*train_words(tmp_path, changed("nodes", 2, inputs=["x", "x"]), TENSORS))
    assert "do not depend on 1 parameter, such as gate.weight" in result.stderr


def test_each_dropout_has_its_own_mask(tmp_path):
    twins = [{"op": "dropout", "inputs": ["x"], "output": name, "p": 0.5} for name in "ab"]
    gap = {"op": "sub", "inputs": ["a", "b"], "output": "gated"}
    graph = GATE | {"nodes": [*twins, gap, GATE["nodes"][-1]]}
    lockstep(*train_words(tmp_path, graph, TENSORS | {"head.bias": [0, 0]}))
    assert metrics(tmp_path / "run", "epoch")[0]["loss"] > 1


@pytest.fixture(scope="module")
def model(tmp_path_factory, config):
    folder = tmp_path_factory.mktemp("trained")
    train(config, folder, steps=2)
    return folder / "model.safetensors"


def test_the_graph_is_the_model_whatever_the_layers_say(tmp_path, model, files):
    tensors, metadata = read_safetensors(model)
    metadata["lockstep.graph"] = metadata["lockstep.graph"].replace('"relu"', '"tanh"')
    other = write_safetensors(tmp_path / "other.safetensors", tensors, metadata)
    results = [lockstep("eval", path, files["validation"]).stdout for path in (model, other)]
    assert results[0] != results[1]


def test_a_model_s_file_alone_trains_on_and_resumes(tmp_path, model, config, files):
    bare = tmp_path / "bare.yaml"
    bare.write_text("{batch_size: 32, learning_rate: 0.05, backend: cpu}")
    settings = {"weights": model, "freeze": ["0"]} | files
    expected = train(config, tmp_path / "layers", steps=4, **settings)["weights_digest"]
    train(bare, tmp_path / "graph", steps=2, **settings)
    model.rename(aside := model.with_suffix(".aside"))
    try:
        assert (
            train(bare, tmp_path / "graph", steps=4, ranks=2, **settings)["weights_digest"]
            == expected
        )
    finally:
        aside.rename(model)
    other = write_h5(tmp_path / "other.h5", *images(20, classes=7))
    words = ["train", bare, f"weights={model}", f"train={other}", f"output={tmp_path}/other"]
    assert "missing.safetensors" in refusal(*words, "weights=missing.safetensors")
    assert "starts fresh" in lockstep(*words, "classes=7").stderr
    assert "classes    7" in lockstep("inspect", tmp_path / "other/model.safetensors").stdout


def test_so_does_a_released_one():
    released = ROOT / "tests/train/formats/1/model.safetensors"
    assert "It fits." in lockstep("plan", f"weights={released}").stdout


def test_plan_shows_the_graph(model, config):
    stored = json.loads(read_safetensors(model)[1]["lockstep.graph"])
    assert json.loads(lockstep("plan", config, "--graph", "--json").stdout)["graph"] == stored
    assert "graph" not in json.loads(lockstep("plan", config, "--json").stdout)
    text = lockstep("plan", config, "--graph", "recompute=true").stdout
    assert re.search(r"\n  0 +%\d+ \[N, 8, 12, 12\] = conv\(input, 0.weight\) stride=", text)
    assert re.search(r"\[N, 12, 12, 8\] = conv\(", text) and "(recomputed)" in text
    assert "It fits." in text


def test_the_longest_names_that_layers_can_have_read_back(tmp_path, config, files):
    layers = [{"conv": {"out": 3, "kernel": 1, "name": "n" * 64}}]
    for _ in range(19):
        layers = [{"residual": {"layers": layers, "name": "n" * 64}}]
    train(config, tmp_path, layers=[*layers, "flatten", {"linear": {"out": "classes"}}], steps=1)
    assert (
        "accuracy" in lockstep("eval", tmp_path / "model.safetensors", files["validation"]).stdout
    )
