"""Plans for GPUs that are not there, with the real cuDNN where it is installed."""

import json
import re

import pytest
from gpus import launches_of_a_step, needs_module
from harness import BUILD, ROOT, engines_of, lockstep, overrides, refusal, run

PRESETS = sorted(path.stem for path in (ROOT / "engine" / "model" / "presets").glob("*.yaml"))
PRECISIONS = {"t4": ["fp32", "fp16"]} | dict.fromkeys(
    ["a100", "h100"], ["fp32", "tf32", "bf16", "fp16"]
)
BUILT_IN = {"conv/builtin", "conv_grad/builtin", "conv_grad_weights/builtin"}
UNET = {"preset": "unet", "shape": [1, 128, 128, 128], "classes": 2, "batch_size": 2}


def plan(gpu, preset="resnet50", ranks=1, **settings):
    words = ["--gpu", gpu, "--ranks", ranks, "--json", *overrides(preset=preset, **settings)]
    return json.loads(lockstep("plan", *words).stdout)


@needs_module
@pytest.mark.slow
@pytest.mark.parametrize(
    ("gpu", "precision"), [(gpu, each) for gpu in PRECISIONS for each in PRECISIONS[gpu]]
)
def test_the_kernel_suite_has_every_engine_that_the_presets_get(gpu, precision):
    tested = run(BUILD / "tests" / "bin" / "test_cuda_engines", precision, "--on", gpu).stdout
    missed = {}
    for preset in sorted(set(PRESETS) - {"resnet34"}):  # it has ResNet-18's layers
        for batch in (32, 64, 128, 256) if gpu == "h100" else (32, 256):
            answer = plan(gpu, preset, precision=precision, batch_size=batch, host="64GiB")
            for layer, names in answer["engines"].items():
                for name in set(names) - set(tested.split()):
                    missed[name] = f"{preset}'s {layer}, on {answer['micro_batch']} samples"
    for layer, names in plan(gpu, **UNET, precision=precision)["engines"].items():
        for name in {each if layer == "head" else f"{each}/3d" for each in names}:
            if name not in tested.split():
                missed[name] = f"the U-Net's {layer}"
    assert "unknown" not in tested and missed.keys() - BUILT_IN == set(), missed


def test_resnet50_in_bf16_keeps_to_its_budget_of_work():
    answer = plan("h100", batch_size=256, precision="bf16")
    assert answer["traffic_bytes_per_step"] <= 88e9 and answer["kernels_per_step"] <= 600
    # torchvision gives 4.089 G multiply-adds. The stem has no input gradient, and 8 channels for 3.
    stem = 112 * 112 * 64 * 7 * 7
    multiply_adds = 3 * (4.089e9 - 3 * stem) + 2 * 8 * stem
    assert answer["flops_per_step"] == pytest.approx(2 * 256 * multiply_adds, rel=1e-3)
    bounds = answer["flops_per_step"] / 989e12, answer["traffic_bytes_per_step"] / 3350e9
    assert max(bounds) < answer["least_seconds_per_step"] < sum(bounds)


def test_traffic_counts_every_read_and_write():
    """A batch's passes over one tensor, from the growth of a network by one residual block."""

    def traffic(blocks, batch):
        conv = {"conv": {"out": 64, "kernel": 1, "bias": False}}
        layers = [conv, *[{"residual": {"layers": [conv]}}] * blocks, "global_avgpool"]
        settings = {"shape": [8, 32, 32], "classes": 64, "precision": "bf16", "batch_size": batch}
        return plan("h100", None, layers=layers, **settings)["traffic_bytes_per_step"]

    def added(batch):
        return traffic(2, batch) - traffic(1, batch)

    # The convolution and its two gradients take two passes each, and both sums take three.
    assert added(4) - added(2) == 12 * (2 * 32 * 32 * 64 * 2)


def test_the_work_is_that_of_the_fullest_rank():
    def work(ranks, batch):
        answer = plan("a100", "resnet18", ranks, batch_size=batch, micro_batch=32)
        return answer["flops_per_step"], answer["sent_bytes_per_step"]

    (alone, nothing), (shared, sent) = work(1, 32), work(4, 5 * 32)
    assert shared == 2 * alone and nothing == 0
    assert sent == pytest.approx(2 * 3 / 4 * 4 * 11_689_512, rel=0.01)


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {"precision": "fp32"},
        {"precision": "bf16", "batch_size": 22, "recompute": True},
        {"precision": "bf16", "preset": "resnet20", "batch_size": 4},
    ],
    ids=str,
)
def test_the_standin_runs_as_many_kernels_as_planned(every_layer, tmp_path, settings):
    counted, planned = launches_of_a_step(every_layer, tmp_path, **settings)
    assert counted == planned


@needs_module
def test_a_banned_engine_gives_way_to_the_next():
    def engines(**settings):
        return engines_of(plan("h100", "resnet18", precision="bf16", **settings))

    usual = engines()
    for name in sorted(usual)[::3]:
        assert name not in engines(ban_engines=name.upper())


@pytest.mark.parametrize(("gpu", "precision"), [("t4", "fp32"), ("a100", "tf32")])
def test_the_default_precision_is_tf32_where_the_gpu_has_it(gpu, precision):
    assert plan(gpu, "resnet20") | {"host_cap": 0} == plan(gpu, "resnet20", precision=precision) | {
        "host_cap": 0
    }


def test_a_huge_batch_fits_a_t4():
    answer = plan("t4", precision="fp16", batch_size=8192)
    assert answer["fits"] and answer["micro_batch"] >= 128 and not answer["recompute"]
    assert answer["device_bytes"] <= 14.76 * 2**30


@pytest.mark.parametrize(("precision", "gibibytes"), [("fp32", 3), ("fp16", 1.7)])
def test_a_unet_on_large_volumes_fits_a_t4(precision, gibibytes):
    answer = plan("t4", **UNET, precision=precision)
    assert answer["fits"] and answer["micro_batch"] == 2 and not answer["recompute"]
    assert answer["parts"]["activations"] <= gibibytes * 2**30


def test_volumes_keep_within_a_gpu_kernels_indexes():
    """The top level joins 32 channels of 128^3, so 32 samples have 2^31 values."""
    settings = UNET | {"batch_size": 64, "precision": "bf16"}
    assert 16 <= plan("h100", **settings)["micro_batch"] < 32
    words = ["--gpu", "h100", *overrides(**settings, micro_batch=32)]
    assert "2^31 values" in refusal("plan", *words, status=3)


def test_more_ranks_take_no_more_memory():
    def own_bytes(ranks):
        settings = {"precision": "fp16", "batch_size": 8192, "micro_batch": 128}
        answer = plan("t4", ranks=ranks, **settings)
        return answer["device_bytes"], sum(answer["parts"].values()) - answer["parts"]["libraries"]

    few, many = own_bytes(2), own_bytes(128)
    assert many[0] <= few[0] and many[1] <= few[1]


@pytest.mark.slow
def test_three_billion_parameters_fit_sixteen_t4s():
    layers = [*[{"linear": {"out": 8192}}, "relu"] * 45, {"linear": {"out": "classes"}}]
    words = ["plan", "--gpu", "t4", "host=28GiB"]
    words += overrides(layers=layers, shape=[8192], classes=10, optimizer="adam", batch_size=512)
    assert "It fits." in lockstep(*words, "--ranks", 16).stdout
    needed = re.search(r"it fits on (\d+)", refusal(*words, "--ranks", 1, status=3))[1]
    assert 3e9 * 16 / (14.76 * 2**30) < int(needed) <= 5
    lockstep(*words, "--ranks", needed)


def test_a_preset_is_no_config():
    assert "write preset=resnet50" in refusal("plan", "resnet50")


def test_the_advice_for_idle_ranks_keeps_norm_group_where_it_can():
    words = ["preset=resnet20", "batch_size=256", "micro_batch=128", "--gpu", "t4", "--ranks", 4]
    assert "or micro_batch=64, would fill them" in lockstep("plan", *words).stdout
