"""ONNX's own cases for single operators, as parts of models.

A case's tensors are given in three ways, as the importer has a path for each: as constants, as
weights, and with the first one made from the samples.
"""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper
from onnx_files import Sketch

WAYS = ["constants", "weights", "samples"]
DEBIAN = Path("/usr/share/libonnx-testdata/data/node")

# These have no one right answer for a trained model's evaluation.
IN_TRAINING = r"training_dropout(?!.*zero_ratio)|batchnorm.*training_mode|bernoulli"
# Debian's ONNX 1.12 has other answers for these than PyTorch and later versions of ONNX have.
SINCE_CORRECTED = r"resize_downsample_scales_\w+_align_corners"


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

    def alone(self, way):
        sketch = Sketch([1 + max([0] + [values.size for values in self.inputs.values()])])
        rows, _ = self.add_to(sketch, way)
        output = sketch.Mul(sketch.Concat("x", *rows, axis=1), sketch.weight("last.weight", 1))
        return sketch.model(output)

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


def cases_of(claimed):
    found = []
    source = debian_cases if onnx.__file__.startswith("/usr/lib/") else packaged_cases
    for name, model, inputs, outputs in source():
        node = model.graph.node[0]
        if node.op_type in claimed and is_current(node, model) and not re.search(IN_TRAINING, name):
            named = dict(zip([port.name for port in model.graph.input], inputs, strict=True))
            found.append(Case(name, node, named, outputs[: None if node.op_type == "Split" else 1]))
    return found
