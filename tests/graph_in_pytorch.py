"""What a graph in the model file's form means, said with PyTorch."""

import math

import torch
import torch.nn.functional as F


def of_rank(family, x):
    return getattr(F, f"{family}{x.dim() - 2}d")


def listed(x, given, default):
    return given or [default] * (x.dim() - 2)


def paddings(x, reach, stride, padding=None, end_padding=None, same=False):
    """Each axis's, at its start and at its end."""
    if not same:
        return list(zip(listed(x, padding, 0), listed(x, end_padding or padding, 0), strict=True))
    sizes = zip(x.shape[2:], reach, stride, strict=True)
    both = [max(0, (math.ceil(size / step) - 1) * step + far - size) for size, far, step in sizes]
    return [(total // 2, total - total // 2) for total in both]


def padded(x, ends, value=0.0):
    return F.pad(x, [size for pair in reversed(ends) for size in pair], value=value)


def reach_of(weight, dilation):
    return [gap * (size - 1) + 1 for size, gap in zip(weight.shape[2:], dilation, strict=True)]


def conv(x, weight, bias=None, stride=None, dilation=None, groups=1, **padding):
    stride, dilation = listed(x, stride, 1), listed(x, dilation, 1)
    x = padded(x, paddings(x, reach_of(weight, dilation), stride, **padding))
    return of_rank("conv", x)(x, weight, bias, stride, 0, dilation, groups)


def conv_transpose(x, weight, bias=None, stride=None, dilation=None, groups=1, **options):
    stride, dilation = listed(x, stride, 1), listed(x, dilation, 1)
    extra = listed(x, options.pop("output_padding", None), 0)
    y = of_rank("conv_transpose", x)(x, weight, None, stride, 0, 0, groups, dilation)
    if options.get("same"):
        both = [far - step for far, step in zip(reach_of(weight, dilation), stride, strict=True)]
        ends = [(max(total, 0) // 2, total - max(total, 0) // 2) for total in both]
    else:
        ends = paddings(x, None, None, **options)
    y = padded(y, [(0, more) for more in extra])
    y = padded(y, [(-start, -end) for start, end in ends])
    return y if bias is None else y + along(y, 1, bias)


def maxpool(x, kernel, stride=None, **padding):
    x = padded(x, paddings(x, kernel, stride or kernel, **padding), -math.inf)
    return of_rank("max_pool", x)(x, kernel, stride or kernel)


def avgpool(x, kernel, stride=None, skips_padding=False, **padding):
    def pool(x):
        x = padded(x, paddings(x, kernel, stride or kernel, **padding))
        return of_rank("avg_pool", x)(x, kernel, stride or kernel)

    return pool(x) / pool(torch.ones_like(x)) if skips_padding else pool(x)


def resize(x, like=None, size=None, scale=None, mode="nearest", align_corners=False):
    size = size if like is None else list(like.shape[2:])
    size = size or [times * length for times, length in zip(scale, x.shape[2:], strict=True)]
    if mode == "pad":
        added = [new - old for new, old in zip(size, x.shape[2:], strict=True)]
        return F.pad(x, [pad for both in added[::-1] for pad in (both // 2, both - both // 2)])
    if mode == "nearest":
        return F.interpolate(x, size)
    linear = ["linear", "bilinear", "trilinear"][x.dim() - 3]
    return F.interpolate(x, size, mode=linear, align_corners=align_corners)


def along(x, axis, vector):
    return vector.reshape([-1] + [1] * (x.dim() - 1 - axis % x.dim()))


def affine(y, axis, weight, bias):
    y = y if weight is None else y * along(y, axis, weight)
    return y if bias is None else y + along(y, axis, bias)


def layernorm(x, weight=None, bias=None, axis=-1, eps=1e-5):
    y = F.layer_norm(x.movedim(axis, -1), [x.shape[axis]], eps=eps).movedim(-1, axis)
    return affine(y, axis, weight, bias)


def groupnorm(x, weight=None, bias=None, groups=None, eps=1e-5):
    y = layernorm(x.reshape(len(x), groups or x.shape[1], -1), eps=eps).reshape(x.shape)
    return affine(y, 1, weight, bias)


def pad(x, axis, before=0, after=0):
    return F.pad(x, [0, 0] * (x.dim() - 1 - axis % x.dim()) + [before, after])


def reduction(function):
    return lambda x, axes, keep=False: function(x, axes, keepdim=keep)


OPS = {
    **{name: getattr(F, name) for name in ("relu", "relu6", "gelu", "silu", "linear")},
    **{name: getattr(F, name) for name in ("hardsigmoid", "hardswish", "mish", "prelu")},
    **{name: getattr(torch, name) for name in ("sigmoid", "tanh", "erf", "exp", "log", "sqrt")},
    **{name: getattr(torch, name) for name in ("add", "sub", "mul", "div", "matmul")},
    **{name: reduction(getattr(torch, name)) for name in ("sum", "mean", "amax")},
    **{op.__name__: op for op in (conv, conv_transpose, maxpool, avgpool, resize, pad)},
    "layernorm": layernorm,
    "groupnorm": groupnorm,
    "instancenorm": groupnorm,
    "leaky_relu": lambda x, slope=0.01: F.leaky_relu(x, slope),
    **{name: getattr(torch, name) for name in ("abs", "detach", "pow", "maximum", "minimum")},
    "gelu_tanh": lambda x: F.gelu(x, approximate="tanh"),
    "elu": F.elu,
    "softplus": F.softplus,
    "equal": lambda a, b: (a == b).to(a.dtype),
    "greater": lambda a, b: (a > b).to(a.dtype),
    "where": lambda condition, yes, no: torch.where(condition != 0, yes, no),
    "shared_dropout": lambda x, **options: x,
    "scale": lambda x, factor: x * factor,
    "softmax": lambda x, axis=-1: x.softmax(axis),
    "expand": lambda x, shape: x.expand(shape),
    "reshape": lambda x, shape: x.reshape(shape),
    "flatten": lambda x: x.flatten(1),
    "transpose": lambda x, order: x.permute(order),
    "concat": lambda *inputs, axis: torch.cat(inputs, axis),
    "gather": lambda x, indices, axis: x.index_select(axis, indices),
    "slice": lambda x, axis, end, start=0, step=1: x.index_select(
        axis, torch.arange(start, end, step)
    ),
    "dropout": lambda x, p: x,
    "batchnorm": lambda x, weight, bias, mean, variance, **options: F.batch_norm(
        x, mean, variance, weight, bias, **options
    ),
}


def size_for(size, samples):
    return size if isinstance(size, int) else int(size[:-1] or 1) * samples


def apply(node, inputs, samples, training=False):
    own = {key: node[key] for key in node.keys() - {"op", "layer", "inputs", "output"}}
    if "shape" in own:
        own["shape"] = [size_for(size, samples) for size in own["shape"]]
    if node["op"] == "batchnorm":
        own["training"] = training
    # PyTorch 1.13 has wrong gradients for some norms of tensors that are not contiguous.
    return OPS[node["op"]](*inputs, **own).contiguous()


def constant_of(entry):
    dtype = torch.int64 if entry.get("type") == "integer" else torch.float64
    return torch.tensor(entry["values"], dtype=dtype).reshape(entry["shape"])


def live_nodes(graph):
    needed, live = {graph["outputs"][0]["value"]}, []
    for node in reversed(graph["nodes"]):
        if node["output"] in needed:
            needed.update(node["inputs"])
            live.insert(0, node)
    return live


def evaluate(graph, tensors, x, training=False, disturb=lambda y: y):
    """The first output. In training, the running statistics among `tensors` are updated."""
    values = {each["name"]: constant_of(each) for each in graph["constants"]}
    values |= tensors | {graph["inputs"][0]["name"]: x, None: None}
    for node in live_nodes(graph):
        y = apply(node, [values[name] for name in node["inputs"]], len(x), training)
        values[node["output"]] = disturb(y)
    return values[graph["outputs"][0]["value"]]
