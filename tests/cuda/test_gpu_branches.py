"""Seeded networks of nested branches, where the passes join nodes and add gradients in place."""

import random

import gpus
import pytest
from gradients import Problem, beyond_allowance, pictures

NORMED = [{"conv": {"out": 8, "kernel": 1, "bias": False}}, "batchnorm"]
NORMS_ON_NORMS = [
    {"residual": {"layers": NORMED, "shortcut": [{"residual": {"layers": NORMED}}]}},
    "relu",
    {"residual": {"layers": [{"residual": {"layers": NORMED}}], "shortcut": NORMED}},
    "relu",
]


def branch(draw, depth):
    layers = []
    for _ in range(draw.randint(1, 2)):
        kind = draw.choice(["conv", "conv", "depthwise", "residual" if depth < 2 else "conv"])
        if kind == "residual":
            layers += residual(draw, depth + 1)
            continue
        conv = {"out": 8, "kernel": 3, "padding": 1, "groups": 8 if kind == "depthwise" else 1}
        layers += [
            {"conv": conv | {"bias": False}},
            *draw.choice([[], ["batchnorm"], ["batchnorm"]]),
        ]
    return layers


def residual(draw, depth):
    shortcut = {"shortcut": branch(draw, depth + 1)} if draw.random() < 0.5 else {}
    block = {"residual": {"layers": branch(draw, depth)} | shortcut}
    return [block, *draw.choice([[], ["relu"], ["relu"], ["relu6"], ["silu"]])]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_every_parameter_moves_as_in_pytorch(tmp_path, seed):
    draw = random.Random(seed)
    stem = [{"conv": {"out": 8, "kernel": 3, "bias": False}}, "batchnorm"]
    blocks = [layer for _ in range(3) for layer in residual(draw, 0)] if seed else NORMS_ON_NORMS
    layers = [*stem, *blocks, "global_avgpool", {"linear": {"out": "classes"}}]
    problem = Problem(tmp_path, layers, pictures(8, 7), group=4, floor=2e-3, seed=seed)
    misses = problem.compare(gpus.standin(), tmp_path / "run", "fp32", recompute=seed % 2 == 1)
    assert not beyond_allowance(misses)
