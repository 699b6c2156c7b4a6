"""Each parameter's change in one step, beside PyTorch's: at real sizes on a GPU, and at small ones
on the stand-in, where planted faults show that the comparison can fail."""

import functools

import gpus
import networks
import pytest
import torch
import yaml
from gradients import Problem, beyond_allowance, pictures, sentences

PRECISIONS = ["bf16", "fp16", "tf32", "fp32"]
HEAD = {"linear": {"out": "classes", "name": "head"}}
WITH_RELUS, SMOOTH = 2e-3, 1e-4  # the least allowance
TWO_RANKS = {"ranks": 2, "micro_batch": 16}


def normed(name, out, kernel=1, stride=1, groups=1):
    window = {"kernel": kernel, "stride": stride, "padding": kernel // 2, "groups": groups}
    return [
        {"conv": {"name": name, "out": out, "bias": False} | window},
        {"batchnorm": {"name": f"{name}_norm"}},
    ]


def bottleneck(name, width, out, stride=1, projects=False):
    layers = [*normed("reduce", width), "relu", *normed("mix", width, 3, stride), "relu"]
    block = {"name": name, "layers": [*layers, *normed("expand", out)]}
    shortcut = {"shortcut": normed("project", out, 1, stride)} if projects else {}
    return [{"residual": block | shortcut}, "relu"]


def inverted(name, width, out, stride=1):
    return [
        *[*normed(f"{name}expand", width), "relu6"],
        *[*normed(f"{name}mix", width, 3, stride, groups=width), "relu6"],
        *normed(f"{name}reduce", out),
    ]


def preset(name):
    """Without its dropout, whose random numbers PyTorch does not have."""
    layers = yaml.safe_load((networks.PRESETS / f"{name}.yaml").read_text())
    return [layer for layer in layers if "dropout" not in layer]


def lstm(words, inputs, hidden, layers):
    return [
        {"embedding": {"vocabulary": words, "out": inputs}},
        {"lstm": {"hidden": hidden, "layers": layers}},
        {"sequence_pool": {"mode": "mean"}},
        HEAD,
    ]


SMALL_RESNET = [
    *[*normed("stem", 32, 7, 2), "relu", {"maxpool": {"kernel": 3, "stride": 2, "padding": 1}}],
    *bottleneck("first", 32, 64, projects=True),
    *bottleneck("second", 32, 96, stride=2, projects=True),
    *bottleneck("last", 32, 96),
    *["global_avgpool", HEAD],
]
SMALL_MOBILENET = [
    *[*normed("stem", 16, 3, 2), "relu6"],
    *inverted("first.", 32, 16, stride=2),
    {"residual": {"name": "last", "layers": inverted("", 32, 16)}},
    *[*normed("widen", 32), "relu6", "global_avgpool", HEAD],
]
# Convolutions, norms, a residual sum and a depthwise convolution all meet the wide tensor.
WIDE = [
    *[*normed("stem", 512, 3, 2), "relu"],
    *bottleneck("block", 32, 512),
    *[*normed("depthwise", 512, 3, 2, groups=512), "relu", "global_avgpool", HEAD],
]

# Layers, data, the norm group and the least allowance.
SMALL = {
    "resnet": lambda: (SMALL_RESNET, pictures(32, 40), 16, WITH_RELUS),
    "mobilenet": lambda: (SMALL_MOBILENET, pictures(32, 32), 16, WITH_RELUS),
    "lstm": lambda: (lstm(30, 12, 20, 2), sentences(12, 20, 30), 12, SMOOTH),
}
REAL = {
    "resnet50": lambda: (preset("resnet50"), pictures(128, 224), 32, WITH_RELUS),
    "mobilenet_v2": lambda: (preset("mobilenet_v2"), pictures(128, 224), 32, WITH_RELUS),
    "lstm": lambda: (lstm(2000, 200, 500, 3), sentences(64, 200, 2000), 64, SMOOTH),
    "wide": lambda: (WIDE, pictures(256, 224), 16, WITH_RELUS),
}


def maker(table, device, tmp_path_factory):
    return functools.cache(
        lambda name: Problem(tmp_path_factory.mktemp(name), *table[name](), device=device)
    )


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return maker(SMALL, "cpu", tmp_path_factory)


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    gpus.real()
    if not torch.cuda.is_available():
        (pytest.fail if gpus.REQUIRED else pytest.skip)("needs PyTorch for CUDA")
    return maker(REAL, "cuda", tmp_path_factory)


def assert_agrees(problems, name, gpu, output, precision, **settings):
    gpu.require(precision)
    wrong = beyond_allowance(problems(name).compare(gpu, output, precision, **settings))
    assert not wrong, f"these changed otherwise than in PyTorch: {wrong}"


@pytest.mark.gpu
@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "precision"),
    [
        *[("resnet50", precision) for precision in ("bf16", "fp16", "tf32")],
        ("mobilenet_v2", "fp16"),
        *[("lstm", precision) for precision in PRECISIONS],
    ],
)
def test_a_step_at_a_real_size(real, tmp_path, name, precision):
    assert_agrees(real, name, gpus.real(), tmp_path, precision)


@pytest.mark.gpu
@pytest.mark.slow
def test_a_step_with_a_tensor_over_2_gib(real, tmp_path):
    gpus.real().require("bf16")
    problem = real("wide")
    sample, _ = problem.batch(slice(1), torch.float32)
    values = problem.model.stem(sample.cpu()).numel() * len(problem.labels)
    assert 2 * values > 3 * 2**30  # so that a third of it lies past the reach of 31 bits
    assert_agrees(real, "wide", gpus.real(), tmp_path, "bf16")


@pytest.mark.parametrize(
    ("name", "precision"),
    [
        (name, precision)
        if precision == "bf16" and name != "resnet"
        else pytest.param(name, precision, marks=pytest.mark.slow)
        for name in SMALL
        for precision in PRECISIONS
    ],
)
def test_a_step_on_the_standin(small, tmp_path, name, precision):
    assert_agrees(small, name, gpus.standin(), tmp_path, precision)


@pytest.mark.slow
def test_a_step_on_two_ranks_of_the_standin(small, tmp_path):
    assert_agrees(small, "resnet", gpus.standin(), tmp_path, "bf16", **TWO_RANKS)


def caught(problem, module, output, **settings):
    """The parameters that fail in bf16, where the allowances are largest."""
    return set(beyond_allowance(problem.compare(gpus.standin(module), output, "bf16", **settings)))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "cancelled"),
    [
        ("resnet", set()),
        ("mobilenet", {"first.reduce_norm.bias", "last.reduce_norm.bias"}),
        ("lstm", set()),
    ],
    ids=list(SMALL),
)
def test_a_run_that_learns_nothing_is_caught(small, tmp_path, name, cancelled):
    wrong = caught(small(name), "standin", tmp_path, learning_rate=1e-30)
    assert wrong == set(small(name).truth) - cancelled


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["zero_gradient", "doubled_gradient"])
def test_a_wrong_weight_gradient_is_caught(small, tmp_path, fault):
    """The fault is in 3x3 convolutions of stride 2."""
    assert caught(small("resnet"), fault, tmp_path) == {"second.mix.weight"}


@pytest.mark.slow
def test_a_missing_residual_gradient_is_caught(small, tmp_path):
    problem = small("resnet")
    wrong = caught(problem, "no_residual_gradient", tmp_path)
    upstream = {name for name in problem.truth if not name.startswith(("last.", "head."))}
    assert {name for name in upstream if "_norm" not in name} <= wrong <= upstream


@pytest.mark.slow
def test_a_rank_that_is_left_out_is_caught(small, tmp_path):
    problem = small("resnet")
    assert caught(problem, "rank_left_out", tmp_path, **TWO_RANKS) == set(problem.truth)
