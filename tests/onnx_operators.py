"""Runs an ONNX model with PyTorch, by the operators' definitions. Debian 12 has no onnxruntime."""

import math

import onnx
import torch
from onnx import helper, numpy_helper
from torch.nn import functional


def of_rank(family, x):
    return getattr(functional, f"{family}{x.dim() - 2}d")


def padded(x, pads, value=0.0):
    starts, ends = pads[: len(pads) // 2], pads[len(pads) // 2 :]
    pairs = zip(reversed(starts), reversed(ends), strict=True)
    return functional.pad(x, [size for pair in pairs for size in pair], value=value)


def conv(x, weight, bias=None, *, kernel_shape, strides, pads, group, dilations):
    assert list(weight.shape[2:]) == kernel_shape
    return of_rank("conv", x)(padded(x, pads), weight, bias, strides, 0, dilations, group)


def conv_transpose(x, weight, bias=None, *, kernel_shape, strides, pads, output_padding, **rest):
    assert list(weight.shape[2:]) == kernel_shape
    function = of_rank("conv_transpose", x)
    y = function(x, weight, None, strides, groups=rest["group"], dilation=rest["dilations"])
    y = padded(padded(y, [0] * len(strides) + output_padding), [-size for size in pads])
    return y if bias is None else y + bias.reshape([-1] + [1] * len(strides))


def average_pool(x, kernel_shape, strides, pads, count_include_pad=0):
    def pool(x):
        return of_rank("avg_pool", x)(padded(x, pads), kernel_shape, strides)

    return pool(x) if count_include_pad else pool(x) / pool(torch.ones_like(x))


def resize(x, roi, scales, sizes, mode, coordinate_transformation_mode, nearest_mode):
    assert roi is scales is None and list(x.shape[:2]) == sizes[:2].tolist()
    if mode == b"nearest":
        assert (coordinate_transformation_mode, nearest_mode) == (b"asymmetric", b"floor")
        return functional.interpolate(x, sizes[2:].tolist())
    corners = {b"align_corners": True, b"half_pixel": False}[coordinate_transformation_mode]
    linear = ["linear", "bilinear", "trilinear"][x.dim() - 3]
    return functional.interpolate(x, sizes[2:].tolist(), mode=linear, align_corners=corners)


def instance_norm(x, weight, bias, epsilon):
    centred = x - x.mean(-1, keepdim=True)
    deviation = (centred.square().mean(-1, keepdim=True) + epsilon).sqrt()
    return centred / deviation * weight[:, None] + bias[:, None]


def lstm(x, weight, recurrent, biases, hidden_size):
    hidden = cell = torch.zeros(x.shape[1], hidden_size)
    outputs = []
    for step in x:
        gates = step @ weight[0].T + hidden @ recurrent[0].T + biases.reshape(2, -1).sum(0)
        entry, exit, forget, candidate = gates.chunk(4, 1)
        cell = forget.sigmoid() * cell + entry.sigmoid() * candidate.tanh()
        hidden = exit.sigmoid() * cell.tanh()
        outputs.append(hidden)
    return torch.stack(outputs)[:, None]


def reduction(function):
    return lambda x, axes, keepdims: function(x, list(map(int, axes)), keepdim=bool(keepdims))


OPERATORS = {
    **{name: getattr(torch, name.lower()) for name in "Add Sub Mul Div MatMul Where IsNaN".split()},
    **{name: getattr(torch, name.lower()) for name in "Abs Erf Exp Log Pow Sqrt Sign Tanh".split()},
    "AveragePool": average_pool,
    "BatchNormalization": lambda x, weight, bias, mean, variance, epsilon: functional.batch_norm(
        x, mean, variance, weight, bias, eps=epsilon
    ),
    "Cast": lambda x, to: x.to({1: torch.float32, 7: torch.int64}[to]),
    "Clip": torch.clamp,
    "Concat": lambda *inputs, axis: torch.cat(inputs, axis),
    "Conv": conv,
    "ConvTranspose": conv_transpose,
    "CumSum": lambda x, axis: x.cumsum(int(axis)),
    "Elu": functional.elu,
    "Equal": torch.eq,
    "Expand": lambda x, shape: x * torch.ones(shape.tolist()),
    "Flatten": lambda x: x.flatten(1),
    "Gather": lambda x, indices, axis: x[(slice(None),) * axis + (indices,)],
    "Gemm": lambda x, weight, bias=0, transB=0: x @ (weight.T if transB else weight) + bias,
    "Greater": torch.gt,
    "HardSigmoid": lambda x, alpha=0.2, beta=0.5: (alpha * x + beta).clamp(0, 1),
    "Identity": lambda x: x,
    "InstanceNormalization": instance_norm,
    "LeakyRelu": lambda x, alpha: functional.leaky_relu(x, alpha),
    "LessOrEqual": torch.le,
    "LSTM": lstm,
    "Max": torch.maximum,
    "Min": torch.minimum,
    "MaxPool": lambda x, kernel_shape, strides, pads: of_rank("max_pool", x)(
        padded(x, pads, -math.inf), kernel_shape, strides
    ),
    "Pad": lambda x, pads: padded(x, pads.tolist()),
    "PRelu": lambda x, slope: torch.where(x < 0, slope * x, x),
    "ReduceMax": reduction(torch.amax),
    "ReduceMean": reduction(torch.mean),
    "ReduceSum": reduction(torch.sum),
    "Relu": torch.relu,
    "Reshape": lambda x, shape: x.reshape([n or x.shape[i] for i, n in enumerate(shape.tolist())]),
    "Resize": resize,
    "Shape": lambda x: torch.tensor(x.shape),
    "Sigmoid": torch.sigmoid,
    "Slice": lambda x, start, end, axis, step: x.index_select(
        int(axis), torch.arange(int(start), int(end), int(step))
    ),
    "Softmax": lambda x, axis=-1: x.softmax(axis),
    "Softplus": functional.softplus,
    "Squeeze": lambda x, axes: x.squeeze(int(axes)),
    "Transpose": lambda x, perm: x.permute(perm),
    "Unsqueeze": lambda x, axes: x.unsqueeze(int(axes)),
}


def run(path, inputs):
    graph = onnx.load(str(path)).graph
    values = {each.name: torch.tensor(numpy_helper.to_array(each)) for each in graph.initializer}
    values |= {"input": torch.tensor(inputs), "": None}
    for node in graph.node:
        attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        given = [values[name] for name in node.input]
        values[node.output[0]] = OPERATORS[node.op_type](*given, **attributes)
    return [values[output.name].numpy() for output in graph.output]
