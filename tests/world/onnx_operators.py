"""Runs an ONNX model with PyTorch, by the operators' definitions. Debian 12 has no onnxruntime."""

import onnx
import torch
from onnx import helper, numpy_helper
from torch.nn import functional


def windowed(family, x, *weights, kernel_shape, strides, pads, **options):
    starts, ends = pads[: len(strides)], pads[len(strides) :]
    assert starts == ends and (not weights or list(weights[0].shape[2:]) == kernel_shape)
    function = getattr(functional, f"{family}{x.dim() - 2}d")
    return function(x, *(weights or [kernel_shape]), stride=strides, padding=starts, **options)


OPERATORS = {
    "Add": torch.add,
    "AveragePool": lambda x, count_include_pad=0, **window: windowed(
        "avg_pool", x, count_include_pad=bool(count_include_pad), **window
    ),
    "BatchNormalization": lambda x, weight, bias, mean, variance, epsilon: functional.batch_norm(
        x, mean, variance, weight, bias, eps=epsilon
    ),
    "Clip": torch.clamp,
    "Conv": lambda *inputs, group, dilations, **window: windowed(
        "conv", *inputs, groups=group, dilation=dilations, **window
    ),
    "Div": torch.div,
    "Erf": torch.erf,
    "Flatten": lambda x: x.flatten(1),
    "Gemm": lambda x, weight, bias=0, transB=0: x @ (weight.T if transB else weight) + bias,
    "GlobalAveragePool": lambda x: x.mean(list(range(2, x.dim())), keepdim=True),
    "Identity": lambda x: x,
    "InstanceNormalization": lambda x, weight, bias, epsilon: functional.instance_norm(
        x, weight=weight, bias=bias, eps=epsilon
    ),
    "IsNaN": torch.isnan,
    "MaxPool": lambda x, **window: windowed("max_pool", x, **window),
    "Mul": torch.mul,
    "Relu": torch.relu,
    "Reshape": lambda x, shape: x.reshape([n or x.shape[i] for i, n in enumerate(shape.tolist())]),
    "Shape": lambda x: torch.tensor(x.shape),
    "Sigmoid": torch.sigmoid,
    "Softmax": lambda x: x.softmax(-1),
    "Sub": torch.sub,
    "Where": torch.where,
}


def run(path, inputs):
    graph = onnx.load(path).graph
    values = {each.name: torch.tensor(numpy_helper.to_array(each)) for each in graph.initializer}
    values["input"] = torch.tensor(inputs)
    for node in graph.node:
        attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        given = [values[name] for name in node.input]
        values[node.output[0]] = OPERATORS[node.op_type](*given, **attributes)
    return [values[output.name].numpy() for output in graph.output]
