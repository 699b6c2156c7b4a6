"""Files that cannot be trained get one message, which says why."""

import json
import os

import numpy as np
import onnx
import pytest
from harness import lockstep, overrides, refusal
from onnx import external_data_helper, helper
from onnx_files import Sketch, verdicts


def small(change=lambda sketch, x: x, batch="N"):
    sketch = Sketch([2, 4, 4], batch)
    return sketch.model(sketch.scores(change(sketch, "x"), 32))


def verdict_on(model, folder):
    (folder / "model.onnx").write_bytes(
        model if isinstance(model, bytes) else model.SerializeToString()
    )
    return verdicts([folder / "model.onnx"])[0]


def batch_size(s):
    return s.Gather(s.Shape("x"), 0)


def mask(s, shape):
    return s.Cast(s.Less(s.RandomUniformLike(shape), 0.5), to=1)


def twice(s, x):
    drawn = mask(s, x)
    return s.Add(s.Mul(x, drawn), s.Mul(s.Relu(x), drawn))


def untracked_norm(s, x):
    ones = np.ones(2, np.float32)
    return s.BatchNormalization(x, ones, ones, ones, ones, training_mode=1)


MIXING = {
    "ReduceMean": lambda s, x: s.Sub(x, s.ReduceMean(x, axes=[0])),
    "ReduceMax": lambda s, x: s.Sub(x, s.ReduceMax(x)),
    "Softmax": lambda s, x: s.Softmax(x, axis=0),
    "LayerNormalization": lambda s, x: s.LayerNormalization(x, 1.0, axis=0),
    "Slice": lambda s, x: s.Slice(x, [-1], [-(2**62)], [0], [-1]),
    "Gather": lambda s, x: s.Add(x, s.Gather(x, 0)),
    "Concat": lambda s, x: s.Concat(x, x, axis=0),
    "Split": lambda s, x: s.Split(x, outputs=2)[0],
    "Pad": lambda s, x: s.Pad(x, [1, 0, 0, 0, 0, 0, 0, 0]),
    "MatMul": lambda s, x: s.MatMul(s.Flatten(x), s.Transpose(s.Flatten(x))),
    "Reshape": lambda s, x: s.Reshape(s.Transpose(x, perm=[1, 0, 2, 3]), [-1, 2, 4, 4]),
    "Div": lambda s, x: s.Div(x, s.Cast(batch_size(s), to=1)),
    "Less": lambda s, x: s.Mul(
        x, s.Reshape(s.Less(s.Range(0, batch_size(s), 1), 3), [-1, 1, 1, 1])
    ),
    "Mul": lambda s, x: s.Mul(x, mask(s, np.zeros(1, np.float32))),
    "BatchNormalization": untracked_norm,
}

OTHERS = {
    "cannot broadcast [N, 2, 4, 4] with [3]": lambda s, x: s.Add(x, np.ones(3, np.float32)),
    "has weights for 3 channels": lambda s, x: s.Conv(x, s.weight("w", np.ones((2, 3, 1, 1)))),
    "has 0 among its strides": lambda s, x: s.MaxPool(x, kernel_shape=[2, 2], strides=[0, 1]),
    "whatever the batch's size": lambda s, x: s.Reshape(x, [2, 32]),
    "over 6 axes": lambda s, x: s.Unsqueeze(x, [4, 5, 6]),
    "has the attribute later": lambda s, x: s.Relu(x, later=1),
    "further outputs": lambda s, x: s.MaxPool(x, kernel_shape=[1, 1], outputs=2)[1],
    "from the samples or the weights": lambda s, x: s.Gather(x, s.Greater(x, 0.0), axis=1),
    "has no gradient": lambda s, x: s.Cast(x, to=7),
    "something else than dropout": lambda s, x: s.Add(x, s.RandomUniformLike(x)),
    "a second time": twice,
    "computes too much": lambda s, x: s.Add(x, s.ReduceSum(s.Range(0.0, 1e9, 1.0))),
    "over 2^31": lambda s, x: s.Expand(s.Unsqueeze(x, [4]), [1, 1, 1, 1, 2**30]),
    "does not depend on its input": lambda s, x: s.constant(np.ones((1, 32), np.float32)),
}


@pytest.mark.parametrize("operator", MIXING)
def test_what_mixes_samples_is_refused_by_name(tmp_path, operator):
    verdict = verdict_on(small(MIXING[operator]), tmp_path)
    assert f"({operator})" in verdict and "mix samples" in verdict


@pytest.mark.parametrize("operator", ["Softmax", "Gather", "Concat", "Slice", "Reshape"])
def test_also_with_a_fixed_batch(tmp_path, operator):
    assert "mix samples" in verdict_on(small(MIXING[operator], batch=2), tmp_path)


@pytest.mark.parametrize("cause", OTHERS)
def test_what_makes_no_sense(tmp_path, cause):
    assert cause in verdict_on(small(OTHERS[cause]), tmp_path)


def test_a_branch_on_a_shape_is_followed(tmp_path):
    def branch(operator, **attributes):
        node = helper.make_node(operator, ["x"], ["y"], **attributes)
        return helper.make_graph([node], operator, [], [onnx.ValueInfoProto(name="y")])

    def model(channels):
        ways = {"then_branch": branch("Relu"), "else_branch": branch("Softmax", axis=0)}
        return small(lambda s, x: s.If(s.Equal(s.Gather(s.Shape(x), 1), channels), **ways))

    assert verdict_on(model(2), tmp_path) == "ok"
    assert "(Softmax) would mix samples" in verdict_on(model(3), tmp_path)


def test_unsupported_operators_are_all_listed_once(tmp_path, files):
    def odd(s, x):
        s.NonZero(x)  # which the output does not need
        y = s.Sin(s.Add(s.LRN(s.LRN(x, size=1), size=1), s.Sin(1.0)))
        s.nodes.append(helper.make_node("Fused", [y], ["fused"], "mine", domain="com.example"))
        return "fused"

    path = tmp_path / "odd.onnx"
    path.write_bytes(small(odd).SerializeToString())
    message = refusal("train", *overrides(onnx=path, output=tmp_path / "run", **files), ranks=2)
    listed = [line.strip() for line in message.splitlines() if line.startswith("  ")]
    assert listed == ["LRN, in lrn1, lrn2", "Sin, in sin6", "com.example.Fused, in mine"]
    found = json.loads(lockstep("inspect", path, "--json").stdout)
    assert found["unsupported"] == {
        "LRN": ["lrn1", "lrn2"],
        "Sin": ["sin6"],
        "com.example.Fused": ["mine"],
    }
    assert found["trainable"] is False


def test_a_file_that_is_cut_off_anywhere(tmp_path):
    whole, paths = small().SerializeToString(), []
    for length in range(0, len(whole), 3):
        paths.append(tmp_path / f"{length}.onnx")
        paths[-1].write_bytes(whole[:length])
    assert all("is cut off" in verdict for verdict in verdicts(paths))
    assert "is cut off" in refusal("inspect", paths[-1])


def test_unsound_and_oversized_graphs(tmp_path):
    cyclic, short, old, nested, two = (small(lambda s, x: s.Relu(s.Relu(x))) for _ in range(5))
    cyclic.graph.node[0].input[0] = cyclic.graph.node[1].output[0]
    short.graph.initializer[0].dims[0] = 2**30
    old.opset_import[0].version = 11
    graph = nested.graph
    for _ in range(20):
        graph = graph.node.add(op_type="If").attribute.add(name="then_branch").g
    graph.name = "innermost"
    two.graph.input.add(name="second")
    assert "has a cycle" in verdict_on(cyclic, tmp_path)
    assert "fc.weight has 640 bytes for [1073741824, 32]" in verdict_on(short, tmp_path)
    assert "opset_version=17" in verdict_on(old, tmp_path)
    assert "over 16 deep" in verdict_on(nested, tmp_path)
    assert "has 2 inputs" in verdict_on(two, tmp_path)
    empty_nodes = b"\x3a\x80\x80\x40" + b"\x0a\x00" * 2**19
    assert "over 262144 nodes" in verdict_on(empty_nodes, tmp_path)
    assert "torch.onnx.export" in verdict_on(b"PK\3\4" + bytes(99), tmp_path)
    assert "git lfs pull" in verdict_on(b"version https://git-lfs.github.com/spec/v1\n", tmp_path)


def test_a_side_file_must_lie_in_the_model_s_folder(tmp_path):
    folder, model = tmp_path / "model", small()
    (folder / "within").mkdir(parents=True)
    weight = model.graph.initializer[0]
    for path in (tmp_path / "private", folder / "within/weights", tmp_path / "model.data"):
        path.write_bytes(weight.raw_data)
    (folder / "link").symlink_to(tmp_path / "private")
    (folder / "sibling").symlink_to(tmp_path / "model.data")
    os.mkfifo(folder / "pipe")

    def verdict(location, **options):
        weight.raw_data = b""
        external_data_helper.set_external_data(weight, str(location), **options)
        return verdict_on(model, folder)

    assert verdict("within/weights") == "ok"
    for outside in ("../private", tmp_path / "private", "within/../../private", "link", "sibling"):
        assert "outside its own folder" in verdict(outside)
    assert "copy that file along with it" in verdict("missing")
    assert "past the end of" in verdict("within/weights", offset=4)
    (folder / "longer").write_bytes(bytes(2**17))
    assert "uses only 640 B" in verdict("longer")
    assert "is a pipe" in verdict("pipe") and "is a folder" in verdict("within")


def test_a_file_in_the_wrong_place(tmp_path, files):
    path = tmp_path / "model.onnx"
    path.write_bytes(small().SerializeToString())
    assert f"write onnx={path}" in refusal("train", path)
    assert f"train it with onnx={path}" in refusal("eval", path, files["train"])
    message = refusal("plan", *overrides(onnx=path, **files))
    assert "takes samples of [N, 2, 4, 4], and the data gives [N, 3, 12, 12]" in message
