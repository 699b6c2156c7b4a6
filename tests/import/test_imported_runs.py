"""An imported model has what a preset has."""

import json

import numpy as np
import onnx
import pytest
from harness import (
    PROGRAM,
    images,
    lockstep,
    measures_memory,
    overrides,
    read_safetensors,
    refusal,
    run,
    write_h5,
    write_safetensors,
)
from onnx import numpy_helper
from onnx_files import Sketch
from samples import write_photos

RANDOM = np.random.default_rng(0)
FILTERS = RANDOM.normal(0, 0.2, (4, 3, 3, 3))

HEADS = {
    "gemm": lambda s, x: s.scores(s.GlobalAveragePool(x), 4, classes=9),
    "conv": lambda s, x: s.Reshape(
        s.GlobalAveragePool(s.Relu(s.Conv(x, s.weight("fc.weight", np.ones((9, 4, 1, 1)))))),
        [-1, 9],
    ),
    "matmul": lambda s, x: s.LogSoftmax(
        s.ReduceMean(
            s.MatMul(s.Transpose(x, perm=[0, 2, 3, 1]), s.weight("fc.weight", np.ones((4, 9)))),
            axes=[1, 2],
            keepdims=0,
        )
    ),
}


def write_model(path, head=HEADS["gemm"], shape=(3, 12, 12), activation="Relu"):
    s = Sketch(shape)
    x = s.Conv(
        s.Sub("x", s.weight("centre", np.full((3, 1, 1), 0.25))), s.weight("stem.weight", FILTERS)
    )
    norm = {"weight": 1, "bias": 0, "running_mean": 0, "running_var": 1}
    x = s.BatchNormalization(x, *(s.weight(f"norm.{key}", [norm[key]] * 4) for key in norm))
    return s.save(path, head(s, s.Dropout(getattr(s, activation)(x), 0.25)))


@pytest.fixture
def settings(tmp_path, files):
    model = write_model(tmp_path / "model.onnx")
    return {
        "onnx": model,
        "output": tmp_path / "run",
        "normalize": "none",
        "batch_size": 32,
    } | files


def train(settings, ranks=1, **more):
    result = lockstep("train", *overrides(**settings | more), ranks=ranks)
    return read_safetensors((settings | more)["output"] / "model.safetensors")[0], result.stderr


@pytest.mark.parametrize("head", HEADS)
def test_a_last_layer_of_another_size_starts_fresh(settings, head):
    write_model(settings["onnx"], HEADS[head])
    tensors, said = train(settings, freeze=["stem.weight"], learning_rate=0)
    assert "the last layer (fc) starts fresh" in said
    assert sorted(tensors["fc.weight"].shape)[-2:] == [4, 5]
    assert tensors["fc.weight"].std() > 0.1 and np.abs(tensors["fc.weight"]).max() <= 0.5
    np.testing.assert_array_equal(tensors["stem.weight"], np.float32(FILTERS))


def test_one_that_cannot_change_is_refused(settings):
    write_model(settings["onnx"], lambda s, x: s.Flatten(s.GlobalAveragePool(x)))
    assert "has no last layer whose size" in refusal("train", *overrides(**settings))


def test_a_lone_layer_changes_too(settings):
    s = Sketch((3, 12, 12))
    s.save(settings["onnx"], s.LogSoftmax(s.scores("x", 432, classes=3)))
    assert train(settings)[0]["fc.weight"].shape == (5, 432)


def test_a_mean_of_probabilities_is_no_score(settings):
    def ensemble(s, x):
        scores = s.scores(s.GlobalAveragePool(x), 4)
        return s.Div(s.Add(s.Softmax(scores), s.Softmax(s.Neg(scores))), 2.0)

    write_model(settings["onnx"], ensemble)
    assert "(softmax) is the last" in refusal("train", *overrides(**settings))
    assert "ends in a softmax" in lockstep("inspect", settings["onnx"]).stderr


def test_a_norm_that_is_used_twice_moves_twice_as_far(settings, tmp_path):
    s = Sketch([2])
    norm = [s.weight(f"norm.{key}", [1, 1]) for key in ("weight", "bias", "mean", "var")]
    both = s.Add(s.BatchNormalization("x", *norm), s.BatchNormalization("x", *norm))
    s.save(settings["onnx"], s.scores(both, 2))
    x = np.float32(RANDOM.normal(3, 1, (10, 2)))
    tensors, _ = train(
        settings, train=write_h5(tmp_path / "x.h5", x, np.arange(10) % 5), validation=None
    )
    np.testing.assert_allclose(tensors["norm.mean"], 0.81 + 0.19 * x.mean(0), rtol=1e-5)


def test_what_learns(settings):
    tensors, _ = train(settings, classes=9, freeze=["stem", "fc.bias"], weight_decay=0.1)
    start = {
        x.name: numpy_helper.to_array(x) for x in onnx.load(settings["onnx"]).graph.initializer
    }
    unchanged = {name for name in start if np.array_equal(start[name], tensors[name])}
    assert tensors.keys() == start.keys() and unchanged == {"centre", "stem.weight", "fc.bias"}


def test_other_weights_take_the_place_of_its_own(settings, tmp_path):
    tensors, _ = train(settings)
    weights = write_safetensors(tmp_path / "weights.safetensors", tensors)
    again, _ = train(settings, weights=weights, learning_rate=0, output=tmp_path / "again")
    np.testing.assert_array_equal(again["fc.weight"], tensors["fc.weight"])
    del settings["normalize"]
    message = refusal("train", *overrides(**settings | {"output": tmp_path / "unscaled"}))
    assert "model.onnx does not say how its inputs were scaled" in message


def test_nothing_later_needs_the_file(settings, tmp_path, files):
    settings |= {"epochs": 2, "micro_batch": 8, "norm_group": 8}
    whole = tmp_path / "whole"
    train(settings, output=whole)
    train(settings, steps=9)
    write_model(settings["onnx"], activation="Tanh")
    assert "holds a run of another model" in refusal("train", *overrides(**settings), ranks=2)
    settings["onnx"].unlink()
    train(settings, ranks=3)
    model = tmp_path / "run/model.safetensors"
    assert model.read_bytes() == (whole / "model.safetensors").read_bytes()
    lockstep("eval", model, files["validation"])
    lockstep("export", model, "--out", tmp_path / "again.onnx")
    assert "It fits." in lockstep("plan", f"weights={model}").stdout
    again, _ = train(
        settings, onnx=tmp_path / "again.onnx", output=tmp_path / "again", learning_rate=0
    )
    np.testing.assert_array_equal(again["fc.weight"], read_safetensors(model)[0]["fc.weight"])


def test_the_files_that_a_run_started_from_may_move(settings, tmp_path):
    def refused(**more):
        return refusal("train", *overrides(**settings | more), ranks=2)

    whole, _ = train(settings, output=tmp_path / "whole", steps=4)
    train(settings, steps=2)
    other = write_model(tmp_path / "other.onnx", activation="Tanh")
    assert f"another model than {other}" in refused(onnx=other)
    assert "absent.onnx" in refused(onnx="absent.onnx")
    redrawn = onnx.load(settings["onnx"])
    redrawn.graph.initializer[1].raw_data = bytes(4 * FILTERS.size)
    onnx.save(redrawn, other)
    assert "finished run that started from other weights" in refused(onnx=other, steps=2)
    settings["onnx"] = settings["onnx"].rename(tmp_path / "moved.onnx")
    assert "other weights" not in train(settings, steps=3)[1]
    resumed, log = train(settings, onnx=other, steps=4, ranks=2)
    assert "other weights" in log and np.array_equal(resumed["fc.weight"], whole["fc.weight"])
    train(settings, onnx=other, steps=4)

    settings |= {"output": tmp_path / "tuned", "weights": write_safetensors(tmp_path / "a", whole)}
    train(settings, steps=1)
    train(settings, steps=2, onnx=other, weights=write_safetensors(tmp_path / "b", whole))
    changed = write_safetensors(tmp_path / "c", whole | {"fc.bias": whole["fc.bias"] + 1})
    assert f"other weights than those of {changed}" in refused(weights=changed, steps=3)


def test_a_list_of_buffers_ends_the_guessing(settings):
    model = onnx.load(settings["onnx"])
    onnx.helper.set_model_props(model, {"lockstep.buffers": "fc.bias\nstem.weight"})
    onnx.save(model, settings["onnx"])
    tensors, log = train(settings, classes=9, freeze_statistics=True, weight_decay=0.1)
    start = {x.name: numpy_helper.to_array(x) for x in model.graph.initializer}
    unchanged = {name for name in start if np.array_equal(start[name], tensors[name])}
    assert unchanged == {"stem.weight", "fc.bias", "norm.running_mean", "norm.running_var"}
    assert "does not mark its buffers" not in log


def test_only_the_first_rank_reads_it(settings, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    words = [PROGRAM, "train", *overrides(**settings | {"onnx": "model.onnx"})]
    launch = ["-x", "ASAN_OPTIONS=detect_leaks=0", "-np", 1, "--wdir"]
    first, second = [*launch, tmp_path, *words], [*launch, tmp_path / "elsewhere", *words]
    run("mpirun", "--oversubscribe", "--bind-to", "none", *first, ":", *second)
    assert json.loads((tmp_path / "run/summary.json").read_text())["plan"]["ranks"] == 2


def test_the_data_follows_the_file_s_input(settings, tmp_path):
    photos = write_photos(tmp_path / "photos", ["a", "b"], 8, (30, 20))
    train(settings, train=photos, validation=None)
    found = json.loads(lockstep("inspect", tmp_path / "run/model.safetensors", "--json").stdout)
    assert found["shape"] == [3, 12, 12]

    larger = write_h5(tmp_path / "larger.h5", *images(20, (16, 16, 3)))
    settings |= {"train": larger, "validation": None, "output": tmp_path / "larger"}
    assert "set image_size=12" in refusal("train", *overrides(**settings))
    write_model(settings["onnx"], shape=(3, "height", "width"))
    train(settings)


def test_a_plan_needs_no_data(settings):
    plan = json.loads(lockstep("plan", f"onnx={settings['onnx']}", "--graph", "--json").stdout)
    assert plan["fits"] and plan["graph"]["inputs"][0]["shape"] == ["N", 3, 12, 12]
    assert {"name": "fc.bias", "shape": [9], "uniform": 0.5} in plan["graph"]["parameters"]


def test_inspect(settings):
    found = json.loads(lockstep("inspect", settings["onnx"], "--json").stdout)
    assert found["inputs"] == [{"name": "x", "dtype": "F32", "shape": [None, 3, 12, 12]}]
    assert found["parameters"] == 4 * 27 + 8 + 45 and found["operators"]["Conv"] == 1
    assert found["tensors"]["norm.running_var"] == {"dtype": "F32", "shape": [4], "trained": False}
    assert found["trainable"] is True and len(found["outputs"]) == 1
    text = lockstep("inspect", settings["onnx"]).stdout
    assert "x, F32 [N, 3, 12, 12]" in text and "stem.weight" in text and "can be trained" in text


@measures_memory
@pytest.mark.parametrize("in_side_file", [False, True])
def test_weights_are_streamed_within_the_cap(tmp_path, in_side_file):
    """A second copy of the 64 MiB would not fit."""
    s, wide = Sketch([2048]), RANDOM.standard_normal((8192, 2048), np.float32) / 45
    model = s.model(s.scores(s.Gemm("x", s.weight("wide.weight", wide), transB=1), 8192))
    onnx.save(
        model, str(tmp_path / "model.onnx"), save_as_external_data=in_side_file, location="data"
    )
    data = write_h5(tmp_path / "data.h5", wide[:10], np.arange(10) % 5)
    words = overrides(onnx=tmp_path / "model.onnx", train=data, output=tmp_path / "run")
    words += overrides(normalize="none", freeze=["wide"], backend="reference", host="128MiB")
    run("/usr/bin/time", "-f", "%M", "-o", tmp_path / "peak", PROGRAM, "train", *words)
    assert int((tmp_path / "peak").read_text()) < 128 * 1024
    trained = read_safetensors(tmp_path / "run/model.safetensors")[0]
    np.testing.assert_array_equal(trained["wide.weight"], wide)
