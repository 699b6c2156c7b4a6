"""Starting weights as other programs save them: other names, shards, channels and classes."""

import json
import re

import numpy as np
import pytest
import yaml
from harness import (
    images,
    lockstep,
    overrides,
    read_safetensors,
    refusal,
    train,
    write_h5,
    write_safetensors,
)
from numpy.testing import assert_allclose, assert_array_equal
from samples import write_config

# A ResNet in small, with torchvision's names.
LAYERS = yaml.safe_load("""
- conv: {name: conv1, out: 4, kernel: 3, bias: false}
- batchnorm: {name: bn1}
- residual:
    name: layer1.0
    layers: &block
      - conv: {name: conv1, out: 4, kernel: 1, bias: false}
      - batchnorm: {name: bn1}
      - conv: {name: conv2, out: 4, kernel: 1, bias: false}
      - batchnorm: {name: bn2}
    shortcut:
      - conv: {name: downsample.0, out: 4, kernel: 1, bias: false}
      - batchnorm: {name: downsample.1}
- residual: {name: layer2.0, layers: *block}
- residual: {name: layer2.1, layers: *block}
- flatten
- linear: {name: fc, out: classes}
""")
NAMES = ["ant", "bee", "cow"]
UNCHANGED = {
    "learning_rate": 0,
    "steps": 1,
    "mean": 0,
    "std": 1,
    "freeze": ["bn1", "layer1", "layer2"],
}


def config_for(folder, names=NAMES, channels=3, layers=LAYERS):
    inputs, labels = images(24, (8, 8, channels), len(names))
    labels = np.array(names, "S")[labels] if isinstance(names, list) else labels
    return write_config(
        folder,
        layers,
        {"train": str(write_h5(folder / "data.h5", inputs, labels)), "layout": "nhwc"},
    )


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    train(config_for(folder), folder / "run")
    return folder / "run/model.safetensors"


@pytest.fixture
def tensors(model):
    return read_safetensors(model)[0]


def loaded(folder, weights, ranks=1, settings=UNCHANGED, **data):
    train(
        config_for(folder, **data),
        folder / "run",
        "--restart",
        weights=weights,
        ranks=ranks,
        **settings,
    )
    return read_safetensors(folder / "run/model.safetensors")[0]


def complaint(folder, weights, **data):
    words = overrides(weights=weights, output=folder / "refused", **UNCHANGED)
    return refusal("train", config_for(folder, **data), *words)


def assert_same(found, expected):
    assert found.keys() == expected.keys()
    for name in expected:
        assert_array_equal(found[name], expected[name], name)


def hubs_name(name):
    kinds = {"conv": "convolution", "bn": "normalization", "0": "convolution", "1": "normalization"}
    for pattern, replacement in [
        (r"^fc", "classifier.1"),
        (r"^(conv|bn)1", lambda m: f"resnet.embedder.embedder.{kinds[m[1]]}"),
        (r"^layer(\d)\.(\d)", lambda m: f"resnet.encoder.stages.{int(m[1]) - 1}.layers.{m[2]}"),
        (r"downsample\.(\d)", lambda m: f"shortcut.{kinds[m[1]]}"),
        (r"(conv|bn)(\d)", lambda m: f"layer.{int(m[2]) - 1}.{kinds[m[1]]}"),
    ]:
        name = re.sub(pattern, replacement, name)
    return name


def write_shards(folder, tensors, count=3):
    places = {
        name: f"model-{1 + k % count:05}-of-{count:05}.safetensors"
        for k, name in enumerate(tensors)
    }
    for shard in set(places.values()):
        write_safetensors(
            folder / shard, {name: tensors[name] for name in tensors if places[name] == shard}
        )
    index = folder / "model.safetensors.index.json"
    index.write_text(json.dumps({"metadata": {"total_size": 0}, "weight_map": places}))
    return index


@pytest.mark.parametrize("prefix", ["module.", "model._orig_mod.module."])
def test_wrappers_prefixes_are_taken_off(tmp_path, tensors, prefix):
    renamed = {prefix + name: tensor for name, tensor in tensors.items()}
    assert_same(loaded(tmp_path, write_safetensors(tmp_path / "w.safetensors", renamed)), tensors)


def test_a_layer_may_itself_be_called_model(tmp_path):
    tensors = {"model.weight": np.ones((3, 192), "f4"), "model.bias": np.ones(3, "f4")}
    weights = write_safetensors(
        tmp_path / "w.safetensors", {f"module.{name}": t for name, t in tensors.items()}
    )
    layers = ["flatten", {"linear": {"name": "model", "out": "classes"}}]
    assert_same(
        loaded(tmp_path, weights, settings=UNCHANGED | {"freeze": []}, layers=layers), tensors
    )


def test_two_sets_of_weights_are_refused(tmp_path, tensors):
    both = {prefix + name: tensors[name] for name in tensors for prefix in ("model.", "module.")}
    message = complaint(tmp_path, write_safetensors(tmp_path / "w.safetensors", both))
    assert "both model.conv1.weight and module.conv1.weight" in message


def test_the_hubs_names_in_shards_on_two_ranks(tmp_path, tensors):
    renamed = {hubs_name(name): tensor for name, tensor in tensors.items()}
    assert "resnet.encoder.stages.1.layers.1.layer.1.normalization.running_var" in renamed
    renamed[hubs_name("bn1.num_batches_tracked")] = np.array(5)
    index = write_shards(tmp_path, renamed)
    assert_same(loaded(tmp_path, index, ranks=2), tensors)
    assert (
        json.loads(lockstep("inspect", index, "--json").stdout)["tensors"].keys() == renamed.keys()
    )
    (tmp_path / "config.json").write_text(
        '{"model_type": "resnet", "downsample_in_bottleneck": true}'
    )
    assert "downsample_in_bottleneck" in complaint(tmp_path, index)


def test_shards_that_are_not_whole_are_refused(tmp_path, tensors):
    index = write_shards(tmp_path, tensors)
    places = json.loads(index.read_text())["weight_map"]
    assert "one of several shards" in complaint(tmp_path, tmp_path / places["conv1.weight"])
    for wrong, cause in [
        (places | {"fc.bias": "gone.safetensors"}, "gone.safetensors: No such file"),
        (places | {"fc.bias": places["fc.weight"]}, "which lacks it"),
        (places | {"fc.bias": "../a.safetensors"}, "beside the index"),
        ({name: places[name] for name in places if name != "fc.bias"}, "does not list 'fc.bias'"),
        ({}, "no weight_map"),
    ]:
        index.write_text(json.dumps({"weight_map": wrong}))
        assert cause in complaint(tmp_path, index)


def test_weights_of_a_larger_network_are_refused(tmp_path, model, tensors):
    assert "layer2.1.conv1.weight" in complaint(tmp_path, model, layers=LAYERS[:4] + LAYERS[5:])
    biased = write_safetensors(
        tmp_path / "a.safetensors", tensors | {"conv1.bias": np.ones(4, "f4")}
    )
    assert "no place for 1 tensor" in complaint(tmp_path, biased)
    beside = write_safetensors(
        tmp_path / "b.safetensors", tensors | {"aux.weight": np.ones(4, "f4")}
    )
    assert_same(loaded(tmp_path, beside), tensors)


@pytest.mark.parametrize(("stored", "channels"), [(3, 1), (3, 2), (3, 7), (1, 3)])
def test_filters_are_adapted_to_other_channels(tmp_path, tensors, stored, channels):
    filters = tensors["conv1.weight"] = tensors["conv1.weight"][:, :stored]
    found = loaded(
        tmp_path, write_safetensors(tmp_path / "w.safetensors", tensors), channels=channels
    )
    repeated = np.tile(filters, (1, channels, 1, 1))[:, :channels] * stored / channels
    expected = filters.sum(1, keepdims=True) if channels == 1 else repeated
    assert_allclose(found.pop("conv1.weight"), expected, atol=1e-7)
    assert_same(found, {name: tensors[name] for name in found})


def test_filters_for_unknown_bands_are_not_adapted(tmp_path, tensors):
    tensors["conv1.weight"] = np.ones((4, 5, 3, 3), "f4")
    assert "[4, 5, 3, 3], not [4, 3, 3, 3]" in complaint(
        tmp_path, write_safetensors(tmp_path / "w.safetensors", tensors)
    )


def assert_rows(found, stored, fresh, rows):
    """`rows` has the stored row of each class, or None for a fresh one."""
    for name in ("fc.weight", "fc.bias"):
        expected = [
            fresh[name][k] if row is None else stored[name][row] for k, row in enumerate(rows)
        ]
        assert_array_equal(found[name], expected)


@pytest.mark.parametrize(
    ("names", "rows"),
    [
        (["bee", "cow", "doe"], [1, 2, None]),
        (["ant", "cow"], [0, 2]),
        (["ant", "ape", "bee", "cow"], [0, None, 1, 2]),
        (["elk", "fox", "gnu"], [None] * 3),
        (range(3), [None] * 3),
    ],
)
def test_the_last_layer_follows_class_names(tmp_path, model, tensors, names, rows):
    found = loaded(tmp_path, model, names=names)
    assert_rows(found, tensors, loaded(tmp_path, None, names=names), rows)
    assert_array_equal(found["conv1.weight"], tensors["conv1.weight"])


def test_a_norm_after_the_last_layer_follows_them_too(tmp_path):
    layers = [*LAYERS, {"batchnorm": {"name": "last"}}]
    train(config_for(tmp_path, layers=layers), tmp_path / "first")
    model, settings = tmp_path / "first/model.safetensors", UNCHANGED | {"freeze": ["last"]}
    found = loaded(tmp_path, model, settings=settings, names=["bee", "cow"], layers=layers)
    for name in ("fc.weight", "last.running_mean"):
        assert_array_equal(found[name], read_safetensors(model)[0][name][1:])


@pytest.mark.parametrize(
    ("labels", "rows"),
    [
        (["cow", "ant", "bee"], [1, 2, 0]),
        (["LABEL_0", "LABEL_1", "LABEL_2"], [0, 1, 2]),
        (["elk", "fox", "gnu"], [None] * 3),
    ],
)
def test_the_hubs_config_names_the_classes(tmp_path, tensors, labels, rows):
    (tmp_path / "config.json").write_text(json.dumps({"id2label": dict(enumerate(labels))}))
    found = loaded(tmp_path, write_safetensors(tmp_path / "model.safetensors", tensors))
    assert_rows(found, tensors, loaded(tmp_path, None), rows)
