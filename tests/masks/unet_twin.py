"""`small_unet`, its losses and a sliding window, in PyTorch in double precision."""

import itertools
import math

import torch
import torch.nn.functional as F

torch.set_num_threads(1)


def load(tensors):
    return {name: torch.tensor(value).double() for name, value in tensors.items()}


def forward(weights, x, training):
    axes = x.dim() - 2
    conv, grow = getattr(F, f"conv{axes}d"), getattr(F, f"conv_transpose{axes}d")
    pool = weights["skip.up.weight"].shape[2:]
    statistics = [weights["norm.running_mean"], weights["norm.running_var"]]
    x = conv(x, weights["first.weight"], padding=1)
    x = F.batch_norm(x, *statistics, weights["norm.weight"], weights["norm.bias"], training).relu()
    deep = getattr(F, f"max_pool{axes}d")(x, pool)
    deep = conv(deep, weights["skip.middle.weight"], weights["skip.middle.bias"], padding=1).relu()
    deep = grow(deep, weights["skip.up.weight"], weights["skip.up.bias"], stride=pool)
    return conv(torch.cat([deep, x], 1), weights["head.weight"], weights["head.bias"], padding=1)


def dice(probabilities, targets, counted):
    shared, both = probabilities * targets * counted, (probabilities + targets) * counted
    return (1 - (2 * shared.flatten(2).sum(2) + 1e-5) / (both.flatten(2).sum(2) + 1e-5)).mean()


def class_loss(name, scores, labels, weights, smoothing):
    """Labels below 0 are ignored."""
    if name == "cross_entropy":
        return F.cross_entropy(scores, labels, weights, ignore_index=-1, label_smoothing=smoothing)
    counted, known = labels >= 0, labels.clamp(min=0)
    if name == "dice":
        one_hot = F.one_hot(known, scores.shape[1]).movedim(-1, 1)
        return dice(scores.softmax(1), one_hot, counted[:, None])
    surprise = F.cross_entropy(scores, known, reduction="none")
    each = counted * (1 if weights is None else weights[known])
    return (each * (1 - (-surprise).exp()) ** 2 * surprise).sum() / each.sum()


def value_loss(name, scores, targets, weights):
    """Targets of NaN are ignored."""
    counted, known = ~targets.isnan(), targets.nan_to_num()
    if name == "dice":
        return dice(scores.sigmoid(), known, counted)
    if name in ("mse", "l1", "huber"):
        return getattr(F, f"{name}_loss")(scores[counted], targets[counted])
    on_yes = None if weights is None else weights.view(-1, *[1] * (scores.dim() - 2))
    each = F.binary_cross_entropy_with_logits(scores, known, pos_weight=on_yes, reduction="none")
    if name == "focal":
        each = each * (known * (1 - scores.sigmoid()) + (1 - known) * scores.sigmoid()) ** 2
    return each[counted].mean()


def loss_of(names, scores, targets, weights=None, smoothing=0):
    weights = weights and torch.tensor(weights).double()
    if targets.is_floating_point():
        return sum(value_loss(name, scores, targets, weights) for name in names)
    return sum(class_loss(name, scores, targets, weights, smoothing) for name in names)


def starts(size, tile, overlap):
    step = max(int(tile * (1 - overlap)), 1)
    return [min(i * step, size - tile) for i in range(math.ceil((size - tile) / step) + 1)]


def sliding_window(network, x, tile, overlap):
    """What MONAI's sliding_window_inference documents for mode="gaussian"."""
    short = [max(side - size, 0) for side, size in zip(tile, x.shape[2:], strict=True)]
    inner = [slice(gap // 2, gap // 2 + size) for gap, size in zip(short, x.shape[2:], strict=True)]
    x = F.pad(x, [end for gap in reversed(short) for end in (gap // 2, gap - gap // 2)])
    weight = torch.ones(())
    for side in tile:
        along = (torch.arange(side).double() - (side - 1) / 2) / (side / 8)
        weight = weight[..., None] * (-(along**2) / 2).exp()
    weight, total, weights = weight.clamp(min=1e-3), None, torch.zeros_like(x[:1, :1])
    places = (starts(*pair, overlap) for pair in zip(x.shape[2:], tile, strict=True))
    for corner in itertools.product(*places):
        box = (..., *(slice(at, at + side) for at, side in zip(corner, tile, strict=True)))
        scores = network(x[box])
        total = x.new_zeros(*scores.shape[:2], *x.shape[2:]) if total is None else total
        total[box] += scores * weight
        weights[box] += weight
    return (total / weights)[(..., *inner)]
