"""ONNX's own cases for each operator that we claim.

A case's tensors are given in three ways, as the importer has a path for each: as constants, as
weights, and with the first one made from the samples. It must be right in each way that is not
refused, and one must not be. All cases run side by side in one model.
"""

import re
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np
import onnx
import pytest
from harness import ROOT, lockstep, overrides, write_h5
from onnx import numpy_helper
from onnx_files import Sketch, claimed_operators, verdicts

WAYS = ["constants", "weights", "samples"]
DEBIAN = Path("/usr/share/libonnx-testdata/data/node")

# These have no one right answer for a trained model's evaluation.
IN_TRAINING = r"training_dropout(?!.*zero_ratio)|batchnorm.*training_mode|bernoulli"
# Debian's ONNX 1.12 has other answers for these than PyTorch and later versions of ONNX have.
SINCE_CORRECTED = r"resize_downsample_scales_\w+_align_corners"

# The forms that the manual says are refused, and what the refusal says.
REFUSED = {
    r"string|STRING|FLOAT8|FLOAT4|INT4|INT2|FLOAT6": "text",
    r"resize_tf_crop|scatternd_mean": "those that can be trained are",
    r"einsum_batch_diagonal": "diagonal",
    r"empty": "empty",
    r"constant_pad_negative": "leaves nothing",
    r"attention.*(past|nonpad|padded_kv|cache)": "cannot take",
    r"attention.*window": "has the attribute",
}


@dataclass
class Case:
    name: str
    node: onnx.NodeProto
    inputs: dict
    outputs: list

    def add_to(self, sketch, way, first_feature=0):
        """Gives the name of all its results as a row, and the features that it takes."""
        names, features = {"": ""}, np.zeros(0)
        for k, (name, values) in enumerate(self.inputs.items()):
            is_real = values.dtype.kind == "f" or self.node.op_type == "MaxPool"
            is_real = is_real and values.size and np.isfinite(values).all()
            if way == "samples" and k == 0 and is_real and values.ndim:
                features = values.ravel()
                part = sketch.Slice("x", [first_feature], [first_feature + values.size], [1])
                names[name] = sketch.Reshape(part, [-1, *values.shape[1:]])
            elif way != "constants" and is_real and self.may_learn(k, values):
                names[name] = sketch.weight(f"case.{len(sketch.initializers)}", values)
            else:
                names[name] = sketch.constant(values)
        results = getattr(sketch, self.node.op_type)(
            *[names[name] for name in self.node.input], outputs=len(self.node.output)
        )
        sketch.nodes[-1].attribute.extend(self.node.attribute)
        results = [results] if isinstance(results, str) else results
        rows = []
        for result, expected in zip(results, self.outputs, strict=False):
            row = sketch.Reshape(sketch.Cast(result, to=1), [-1, max(expected.size, 1)])
            if expected.dtype.kind != "O" and np.isnan(expected.astype(float)).any():
                row = sketch.Where(sketch.IsNaN(row), 0.0, row)
            if expected.size:
                rows.append(sketch.Add(row, sketch.Mul(sketch.Slice("x", [0], [1], [1]), 0.0)))
        return rows, features

    def may_learn(self, k, values):
        return self.node.op_type not in ("Range", "Resize", "Pad") or (k == 0 and values.ndim)


def debian_cases():
    def read(folder, kind, ports):
        paths = [folder / f"test_data_set_0/{kind}_{k}.pb" for k in range(len(ports))]
        arrays = [numpy_helper.to_array(onnx.load_tensor(str(path))) for path in paths]
        return [  # it keeps bfloat16 as its bits
            (x.astype(np.uint32) << 16).view(np.float32)
            if port.type.tensor_type.elem_type == onnx.TensorProto.BFLOAT16
            else x
            for x, port in zip(arrays, ports, strict=True)
        ]

    for folder in sorted(DEBIAN.iterdir()):
        model = onnx.load(str(folder / "model.onnx"))
        if is_of_tensors(model.graph) and not re.search(SINCE_CORRECTED, folder.name):
            inputs = read(folder, "input", model.graph.input)
            yield folder.name, model, inputs, read(folder, "output", model.graph.output)


def packaged_cases():
    """PyPI's onnx, which scripts/interop has, makes newer ones."""
    from onnx.backend.test.case.node import collect_testcases

    for case in collect_testcases():
        if is_of_tensors(case.model.graph):
            inputs, outputs = (
                [numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else x for x in part]
                for part in case.data_sets[0]
            )
            yield case.name, case.model, map(np.asarray, inputs), list(map(np.asarray, outputs))


def is_of_tensors(graph):
    ports = [*graph.input, *graph.output]
    return len(graph.node) == 1 and all(port.type.HasField("tensor_type") for port in ports)


def is_current(node, model):
    """Whether the operator is the same in an opset that we read."""
    opset = model.opset_import[0].version
    return onnx.defs.get_schema(node.op_type, max(opset, 13)).since_version <= opset


@pytest.fixture(scope="module")
def cases():
    claimed, found = claimed_operators(), []
    source = debian_cases if onnx.__file__.startswith("/usr/lib/") else packaged_cases
    for name, model, inputs, outputs in source():
        node = model.graph.node[0]
        if node.op_type in claimed and is_current(node, model) and not re.search(IN_TRAINING, name):
            named = dict(zip([port.name for port in model.graph.input], inputs, strict=True))
            found.append(Case(name, node, named, outputs[: None if node.op_type == "Split" else 1]))
    return found


@pytest.fixture(scope="module")
def tried(cases, tmp_path_factory):
    """What the importer says of each case in each way."""
    folder, paths = tmp_path_factory.mktemp("cases"), {}
    for case in cases:
        for way in WAYS:
            sketch = Sketch([1 + max([0] + [values.size for values in case.inputs.values()])])
            rows, _ = case.add_to(sketch, way)
            output = sketch.Concat("x", *rows, axis=1)
            paths[case.name, way] = sketch.save(folder / f"{len(paths)}.onnx", output)
    return dict(zip(paths, verdicts(paths.values()), strict=True))


def run_together(cases, tried, folder):
    """Yields each back end's answer to each case."""
    sketch, features, rows, expected = Sketch([0]), [np.zeros(1)], [], []
    for case in cases:
        for way in (way for way in WAYS if tried[case.name, way] == "ok"):
            own_rows, own_features = case.add_to(sketch, way, sum(map(len, features)))
            features.append(own_features)
            rows += own_rows
            expected += [(case.name, way, each) for each in case.outputs if each.size]
    x, total = np.concatenate(features), sum(values.size for *_, values in expected)
    sketch.shape[1] = len(x)
    output = sketch.Add(sketch.Concat(*rows, axis=1), sketch.weight("last.bias", np.zeros(total)))
    data = write_h5(folder / "data.h5", np.float32([x, x]), np.zeros((2, total), np.float32))
    settings = {"onnx": sketch.save(folder / "cases.onnx", output), "train": data}
    settings |= {"loss": "huber", "normalize": "none", "learning_rate": 0, "freeze": ["case"]}
    lockstep("train", *overrides(output=folder / "run", backend="reference", **settings))
    for backend in ("reference", "cpu"):
        words = ["--out", folder / f"{backend}.h5", *overrides(backend=backend, precision="fp32")]
        lockstep("predict", folder / "run/model.safetensors", data, *words)
        with h5py.File(folder / f"{backend}.h5") as file:
            answers = np.split(file["values"][1], np.cumsum([each.size for *_, each in expected]))
        for answer, (name, way, wanted) in zip(answers, expected, strict=False):
            yield f"{name} as {way} on {backend}", answer, wanted.ravel()


def test_they_pass(cases, tried, tmp_path):
    wrong = []
    for label, answer, wanted in run_together(cases, tried, tmp_path):
        narrow = "16" in label or wanted.dtype.itemsize == 2  # casts between floats do nothing
        wanted = np.nan_to_num(wanted.astype(np.float64)).clip(-3e38, 3e38)
        if not np.allclose(answer, wanted, rtol=1e-2 if narrow else 1e-3, atol=1e-5):
            wrong.append(label)
    assert not wrong, "\n".join(wrong)

    unexplained = {}
    for case in cases:
        said = [tried[case.name, way] for way in WAYS]
        cause = next((text for forms, text in REFUSED.items() if re.search(forms, case.name)), None)
        if "ok" not in said and not (cause and any(cause in each for each in said)):
            unexplained[case.name] = [each.split(".onnx")[1][:150] for each in said]
    assert not unexplained, "\n".join(map(str, unexplained.items()))
    passed = {case.name for case in cases if any(tried[case.name, way] == "ok" for way in WAYS)}
    print(f"{len(passed)} of {len(cases)} pass, and the others are refused")
    assert len(passed) > 450


def test_the_manual_lists_what_we_claim():
    section = (ROOT / "docs/onnx.md").read_text().split("\n## Operators")[1].split("\n#")[0]
    rows = [line for line in section.splitlines() if line.startswith("|")]
    assert set(re.findall(r"`([A-Z]\w+)`", "".join(rows))) == claimed_operators()
