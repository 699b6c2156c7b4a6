"""Seeded graphs as a model's file has them: branches, broadcasts, views and shared parameters."""

import math
import random
from dataclasses import dataclass

import torch
from graph_in_pytorch import apply, constant_of, size_for

OUTPUTS = 3
ACTIVATIONS = """relu relu relu relu6 leaky_relu gelu silu sigmoid tanh hardsigmoid hardswish mish
    erf gelu_tanh elu softplus abs""".split()


class DoesNotFit(Exception):
    """The move that was drawn cannot be made on this value."""


def need(condition):
    if not condition:
        raise DoesNotFit


def batch_size(per_sample):
    return "N" if per_sample == 1 else f"{per_sample}N"


@dataclass
class Value:
    name: str
    examples: list  # for batches of 1 and of 2

    @property
    def shape(self):
        sizes = zip(*(each.shape for each in self.examples), strict=True)
        return [one if one == two else batch_size(one) for one, two in sizes]

    @property
    def rank(self):
        return len(self.shape)

    @property
    def plain_axes(self):
        return [axis for axis, size in enumerate(self.shape) if isinstance(size, int)]

    @property
    def batch_axis(self):
        return next(axis for axis in range(self.rank) if axis not in self.plain_axes)


class Author:
    """Each move takes a value that has the batch, and gives another."""

    def __init__(self, seed, large=False, dropout=False):
        self.random = random.Random(seed)
        self.torch_random = torch.Generator().manual_seed(self.random.getrandbits(32))
        self.most_elements = 60000 if large else 2000
        self.sizes = [3, 8, 17, 24, 32] if large else [1, 2, 3, 4, 5, 6, 7, 9, 17]
        self.draws_dropout = dropout
        self.graph = {key: [] for key in ("inputs", "parameters", "constants", "nodes", "outputs")}
        self.tensors, self.weights, self.values = {}, [], []

    def chance(self, p):
        return self.random.random() < p

    def size(self):
        return self.random.choice(self.sizes)

    def normal(self, shape):
        return torch.randn(shape, generator=self.torch_random).double()

    def node(self, op, *inputs, **attributes):
        entry = {"op": op, "inputs": [each and each.name for each in inputs]} | attributes
        entry["output"] = f"v{len(self.graph['nodes'])}"
        try:
            examples = [
                apply(entry, [each and each.examples[n] for each in inputs], n + 1) for n in (0, 1)
            ]
        except (RuntimeError, ValueError) as error:  # such as a kernel that is too large
            raise DoesNotFit from error
        need(0 < examples[0].numel() <= 4 * self.most_elements and examples[0].dim() <= 6)
        self.graph["nodes"].append(entry)
        return Value(entry["output"], examples)

    # Values without the batch

    def parameter(self, tensor, **entry):
        name = f"p{len(self.tensors)}.weight"
        self.tensors[name] = tensor.float().double()
        self.graph["parameters"].append({"name": name, "shape": list(tensor.shape)} | entry)
        return Value(name, [tensor, tensor])

    def constant(self, values, shape, **entry):
        entry |= {"name": f"c{len(self.graph['constants'])}", "shape": shape, "values": values}
        self.graph["constants"].append(entry)
        return Value(entry["name"], [constant_of(entry)] * 2)

    def weight(self, shape, spread=1.0):
        """A new parameter, one that is in use already, or something made from parameters."""
        count, draw = math.prod(shape), self.random.random()
        need(count <= 10 * self.most_elements)
        alike = [each for each in self.weights if each.examples[0].numel() == count]
        if alike and draw < 0.35:
            shared = self.random.choice(alike)
            return shared if shared.shape == shape else self.node("reshape", shared, shape=shape)
        if draw > 0.95 and shape:
            order = self.random.sample(range(len(shape)), len(shape))
            turned = self.weight([shape[order.index(axis)] for axis in range(len(shape))], spread)
            return self.node("transpose", turned, order=order)
        if 0.92 < draw <= 0.95:
            return self.node("tanh", self.weight(shape, spread))
        if 0.90 < draw <= 0.92 and count < 100:
            return self.constant((self.normal([count]) * spread).float().tolist(), shape)
        if 0.88 < draw <= 0.90 and len(shape) == 2:
            left, right = self.weight([shape[0], 2], spread), self.weight([2, shape[1]])
            return self.node("matmul", left, right)
        if 0.86 < draw <= 0.88 and len(shape) < 5:
            return self.node("mean", self.weight([3, *shape], spread), axes=[0])
        self.weights.append(self.parameter(self.normal(shape) * spread))
        return self.weights[-1]

    def vector(self, size, p=0.7):
        return self.weight([size]) if self.chance(p) else None

    # Moves

    def axis_of(self, x):
        need(x.plain_axes)
        return self.random.choice(x.plain_axes) - (x.rank if self.chance(0.3) else 0)

    def activate(self, x):
        op = self.random.choice(ACTIVATIONS)
        return self.node(
            op, x, **{"leaky_relu": {"slope": 0.25}, "elu": {"alpha": 0.5}}.get(op, {})
        )

    def prelu(self, x):
        need(x.batch_axis == 0 and 2 <= x.rank <= 5)
        return self.node("prelu", x, self.weight([self.random.choice([1, x.shape[1]])]))

    def positive(self, x):
        return self.node("exp", self.node("tanh", x))

    def curve(self, x):
        if self.chance(0.2):
            return self.node("mul", x, self.node("detach", self.partner(x)))
        if self.chance(0.3):
            return self.node("scale", x, factor=self.random.choice([-0.5, 0.25, 2]))
        return self.node(self.random.choice(["log", "sqrt"]), self.positive(x))

    def partner(self, x):
        """Something that can be broadcast with x."""
        alike = [each for each in self.values if each.shape == x.shape]
        if self.chance(0.4) and alike:
            return self.random.choice(alike)
        if self.chance(0.3):
            return self.activate(self.reduce(x, keep=True))
        shape = [size if isinstance(size, int) and self.chance(0.6) else 1 for size in x.shape]
        shape = [
            self.size() if own == 1 and self.chance(0.3) else size
            for own, size in zip(x.shape, shape, strict=True)
        ]
        return self.weight(shape[self.random.randint(0, x.rank) if self.chance(0.4) else 0 :])

    def combine(self, x):
        op = self.random.choice("add add add sub mul mul mul div pow maximum minimum where".split())
        left, right = self.random.sample([x, self.partner(x)], 2)
        if op == "pow":
            return self.node(op, self.positive(left), self.node("tanh", right))
        if op == "where":
            condition = self.node("greater", x, self.constant([0.125], [1]))
            if self.chance(0.5):
                condition = self.node("equal", condition, self.constant([0.0], []))
            return self.node(op, condition, left, right)
        return self.node(op, left, self.positive(right) if op == "div" else right)

    def reduce(self, x, keep=None):
        need(x.plain_axes)
        axes = self.random.sample(x.plain_axes, self.random.randint(1, min(3, len(x.plain_axes))))
        op = self.random.choice(["sum", "mean", "mean", "amax"])
        return self.node(op, x, axes=axes, keep=keep or self.chance(0.5))

    def reshape(self, x):
        shape, axis = x.shape, self.random.randrange(x.rank)
        size, make = size_for(shape[axis], 1), batch_size if axis == x.batch_axis else int
        if self.chance(0.4) and axis + 1 in x.plain_axes:
            shape[axis : axis + 2] = [make(size * shape[axis + 1])]
        else:
            factor = self.random.choice([k for k in range(1, size + 1) if size % k == 0])
            shape[axis : axis + 1] = [make(size // factor), factor]
        return self.node("reshape", x, shape=shape)

    def transpose(self, x):
        first = int(x.batch_axis == 0 and self.chance(0.7))
        order = [0] * first + self.random.sample(range(first, x.rank), x.rank - first)
        return self.node("transpose", x, order=order)

    def rearrange(self, x):
        axis, op = self.axis_of(x), self.random.choice(["slice", "pad", "gather", "expand"])
        size, up_to = x.shape[axis], self.random.randint
        if op == "slice":
            start = up_to(0, size // 2)
            return self.node(
                op, x, axis=axis, start=start, end=up_to(start + 1, size), step=up_to(1, 3)
            )
        if op == "pad":
            return self.node(op, x, axis=axis, before=up_to(0, 2), after=up_to(0, 2))
        if op == "gather":
            indices = [self.random.randrange(size) for _ in range(self.size())]
            return self.node(
                op, x, self.constant(indices, [len(indices)], type="integer"), axis=axis
            )
        return self.node(op, x, shape=[self.size() if own == 1 else own for own in x.shape])

    def concat(self, x):
        axis = self.axis_of(x) % x.rank

        def others(value):
            return value.rank, value.shape[:axis], value.shape[axis + 1 :]

        parts = [x, self.activate(x)] + [v for v in self.values if others(v) == others(x)]
        if self.chance(0.2):  # as a ViT's class token is
            token = self.weight([size if isinstance(size, int) else 1 for size in x.shape])
            parts[1] = self.node("expand", token, shape=x.shape)
        chosen = self.random.sample(parts, self.random.randint(2, min(4, len(parts))))
        return self.node("concat", *chosen, axis=axis)

    def normalize_rows(self, x):
        axis = self.axis_of(x)
        size = x.shape[axis]
        if self.chance(0.5) or size < 3:
            return self.node("softmax", x, axis=axis)
        return self.node("layernorm", x, self.vector(size), self.vector(size), axis=axis, eps=1e-3)

    def linear(self, x, out=None):
        need(x.rank - 1 in x.plain_axes)
        out, size = out or self.size(), x.shape[-1]
        return self.node("linear", x, self.weight([out, size], size**-0.5), self.vector(out))

    def product(self, x):
        need(x.rank > 2 and x.batch_axis < x.rank - 2)
        *leading, rows, columns = x.shape
        if self.chance(0.5):  # attention
            swap = [*range(x.rank - 2), x.rank - 1, x.rank - 2]
            keys = self.node("transpose", self.linear(x, columns), order=swap)
            return self.node("matmul", self.node("softmax", self.node("matmul", x, keys)), x)
        leading = [size if isinstance(size, int) and self.chance(0.3) else 1 for size in leading]
        leading = leading[self.random.randint(0, len(leading)) :]
        if self.chance(0.5):
            return self.node("matmul", self.weight([*leading, self.size(), rows], rows**-0.5), x)
        return self.node("matmul", x, self.weight([*leading, columns, self.size()], columns**-0.5))

    def for_each_axis(self, x, *choices):
        need(x.batch_axis == 0 and 3 <= x.rank <= 5)
        return [self.random.choice(choices) for _ in range(x.rank - 2)]

    def window(self, x, most_padding):
        options = {"stride": self.for_each_axis(x, 1, 1, 1, 2, 3)}
        if self.chance(0.25):
            return options | {"same": True}
        for key in ["padding", "end_padding"][: self.random.randint(0, 2)]:
            options[key] = [self.random.randint(0, most) for most in most_padding]
        return options

    def convolve(self, x):
        kernel, channels = self.for_each_axis(x, 1, 2, 3, 3), x.shape[1]
        options = self.window(x, kernel) | {"dilation": self.for_each_axis(x, 1, 1, 1, 2)}
        divisors = [k for k in range(1, channels + 1) if channels % k == 0]
        groups = self.random.choice([1, 1, channels, self.random.choice(divisors)])
        out = groups * (self.size() if groups == 1 else self.random.choice([1, 1, 2]))
        op, shape = "conv", [out, channels // groups, *kernel]
        if self.chance(0.3):
            op, shape = "conv_transpose", [channels, out // groups, *kernel]
            if "same" not in options:
                options["output_padding"] = [self.random.randrange(k) for k in options["stride"]]
        weight = self.weight(shape, (channels // groups * math.prod(kernel)) ** -0.5)
        return self.node(op, x, weight, self.vector(out, 0.5), groups=groups, **options)

    def pool(self, x):
        kernel = self.for_each_axis(x, 1, 2, 3)
        options = self.window(x, [size - 1 for size in kernel]) | {"kernel": kernel}
        if self.chance(0.5):
            return self.node("maxpool", x, **options)
        return self.node("avgpool", x, skips_padding=self.chance(0.5), **options)

    def resize(self, x):
        sizes = self.for_each_axis(x, *self.sizes)
        options = (
            {"size": sizes}
            if self.chance(0.5)
            else {"scale": [self.random.choice([1, 2, 3]) for _ in sizes]}
        )
        like = []
        others = [y for y in self.values if y.batch_axis == 0 and y.rank == x.rank]
        if self.chance(0.4):
            like, options = [self.random.choice(others)], {}
        if like and all(a <= b for a, b in zip(x.shape[2:], like[0].shape[2:], strict=True)):
            options |= {"mode": "pad"} if self.chance(0.7) else {}
        elif self.chance(0.6):
            options |= {"mode": "linear", "align_corners": self.chance(0.3)}
        return self.node("resize", x, *like, **options)

    def normalize_channels(self, x):
        need(x.batch_axis == 0 and 3 <= x.rank <= 5 and math.prod(x.shape[2:]) > 3)
        channels = x.shape[1]
        op = self.random.choice(["batchnorm", "batchnorm", "groupnorm", "instancenorm"])
        if op == "batchnorm":
            affine = self.weight([channels]), self.weight([channels])
            mean = self.parameter(self.normal([channels]) / 4, kind="running_mean")
            variance = self.parameter(self.normal([channels]).abs() + 0.5, kind="running_variance")
            return self.node(op, x, *affine, mean, variance, eps=1e-3, momentum=0.25)
        groups = self.random.choice([k for k in range(1, channels + 1) if channels % k == 0])
        options = {"groups": groups} if op == "groupnorm" else {}
        return self.node(op, x, self.vector(channels), self.vector(channels), eps=1e-3, **options)

    def block(self, x):
        """What the tuned kernels are for, with branches that the patterns must notice."""
        y = self.normalize_channels(self.convolve(x))
        self.values += [y] * self.chance(0.2)
        if self.chance(0.5):
            y = self.node(
                "add",
                self.normalize_channels(self.activate(y)),
                self.random.choice([y, self.normalize_channels(y)]),
            )
        y = self.activate(y)
        return self.pool(y) if self.chance(0.4) else y

    def dropout(self, x):
        need(self.draws_dropout)
        if self.chance(0.5):
            return self.node("dropout", x, p=0.25)
        axes = [axis for axis in x.plain_axes if self.chance(0.6)]
        return self.node("shared_dropout", x, p=0.25, axes=axes, unscaled=self.chance(0.3))

    def as_volume(self, x):
        sizes = [x.examples[0].numel()]
        while len(sizes) < 4:
            factor = self.random.choice([k for k in range(1, 8) if sizes[0] % k == 0][-3:])
            sizes = [sizes[0] // factor, *sizes[1:], factor]
        return self.node("reshape", self.batch_first(x), shape=["N", *sizes])

    # The whole

    def batch_first(self, x):
        order = [x.batch_axis, *x.plain_axes]
        return self.node("transpose", x, order=order) if x.batch_axis else x

    def scores_of(self, x):
        x = self.batch_first(x)
        if x.shape[0] == "N" and x.rank > 1 and self.chance(0.7):
            return self.linear(self.node("flatten", x), OUTPUTS)
        return self.linear(self.node("reshape", x, shape=["N", x.examples[0].numel()]), OUTPUTS)

    def moves(self):
        moves = [self.activate, self.combine, self.convolve, self.block, self.transpose] * 2
        moves += [self.curve, self.combine, self.reduce, self.reshape, self.concat, self.linear]
        moves += [self.rearrange, self.rearrange, self.normalize_rows, self.product, self.pool]
        moves += [self.resize, self.normalize_channels, self.as_volume, self.prelu, self.dropout]
        return moves

    def write(self):
        """What a move leaves behind when it does not fit stays in the graph, dead."""
        shape = [self.size() for _ in range(self.random.choice([1, 2, 2, 3, 3, 3]))]
        self.graph["inputs"].append({"name": "x", "shape": ["N", *shape]})
        x = Value("x", [self.normal([n, *shape]) for n in (1, 2)])
        if self.chance(0.7):  # so that gradients are needed all the way back
            x = self.node("add", x, self.parameter(self.normal(shape)))
        self.values.append(x)
        moves = self.moves()
        wanted = self.random.randint(4, 14)
        while len(self.values) < wanted:
            x = self.values[-1] if self.chance(0.7) else self.random.choice(self.values)
            try:
                y = self.random.choice(moves)(x)
                need(y.examples[0].numel() <= self.most_elements)
            except DoesNotFit:
                continue
            self.values.append(y)
        self.most_elements = math.inf
        scores = self.scores_of(self.values[-1])
        for value in self.random.sample(self.values[:-1], 2):
            scores = self.node("add", scores, self.scores_of(value))
        self.graph["outputs"].append({"name": "y", "value": scores.name})
        return self
