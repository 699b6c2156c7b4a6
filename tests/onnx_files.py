"""ONNX files, written node by node."""

import numpy as np
import onnx
from harness import BUILD, run
from onnx import helper, numpy_helper


class Sketch:
    """`sketch.Relu(x)` adds a node and gives its output's name. Numbers become constants."""

    def __init__(self, shape, batch="N"):
        self.shape, self.nodes, self.initializers = [batch, *shape], [], []

    def weight(self, name, values):
        self.initializers.append(numpy_helper.from_array(np.asarray(values, np.float32), name))
        return name

    def constant(self, values):
        values = np.asarray(values, np.float32 if isinstance(values, float) else None)
        return self.Constant(value=numpy_helper.from_array(values))

    def __getattr__(self, operator):
        def add(*inputs, outputs=1, **attributes):
            inputs = [each if isinstance(each, str) else self.constant(each) for each in inputs]
            name = f"{operator.lower()}{len(self.nodes)}"
            results = [f"{name}.{k}" for k in range(outputs)]
            self.nodes.append(helper.make_node(operator, inputs, results, name, **attributes))
            return results[0] if outputs == 1 else results

        return add

    def scores(self, x, inputs, classes=5):
        weight = np.random.default_rng(0).normal(0, inputs**-0.5, (classes, inputs))
        weight, bias = self.weight("fc.weight", weight), self.weight("fc.bias", np.zeros(classes))
        return self.Gemm(self.Flatten(x), weight, bias, transB=1)

    def model(self, output, opset=17, declared=None):
        ports = [
            [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)]
            for name, shape in (("x", self.shape), (output, declared))
        ]
        graph = helper.make_graph(self.nodes, "sketch", *ports, self.initializers)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)])

    def save(self, path, output, **options):
        path.write_bytes(self.model(output, **options).SerializeToString())
        return path


def verdicts(paths):
    """For each file "ok", or why it is refused."""
    return run(BUILD / "tests/try_imports", *paths).stdout.splitlines()


def claimed_operators():
    return set(verdicts([]))
