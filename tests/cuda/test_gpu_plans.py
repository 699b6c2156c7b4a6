"""Plans for GPUs that are not there, with the real cuDNN where it is installed."""

import json

import pytest
from gpus import needs_module
from harness import ROOT, lockstep, overrides

PRESETS = sorted(path.stem for path in (ROOT / "engine" / "graph" / "presets").glob("*.yaml"))


def plan(folder, gpu, preset="resnet50", ranks=1, **settings):
    """The plan, and the warnings that came with it."""
    side = 32 if preset == "resnet20" else 224
    config = folder / "imagined.yaml"
    config.write_text(
        f"model: {{preset: {preset}, classes: 1000}}\ndata: {{shape: [3, {side}, {side}]}}\n"
    )
    words = ["--gpu", gpu, "--ranks", ranks, "--json", *overrides(**settings)]
    result = lockstep("plan", config, *words)
    return json.loads(result.stdout), result.stderr


@needs_module
@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize(("gpu", "precision"), [("t4", "fp16"), ("a100", "tf32"), ("h100", "bf16")])
def test_cudnn_plans_every_convolution(tmp_path, gpu, precision, preset):
    settings = {"precision": precision, "batch_size": 64, "micro_batch": 64}
    answer, warnings = plan(tmp_path, gpu, preset, **settings)
    assert answer["fits"] and "bounds each convolution's workspace" not in warnings


def test_a_huge_batch_fits_a_t4(tmp_path):
    answer, _ = plan(tmp_path, "t4", precision="fp16", batch_size=8192)
    assert answer["fits"] and answer["micro_batch"] >= 128 and not answer["recompute"]
    assert answer["device_bytes"] <= 14.76 * 2**30


def test_more_ranks_take_no_more_memory(tmp_path):
    def own_bytes(ranks):
        settings = {"precision": "fp16", "batch_size": 8192, "micro_batch": 128}
        answer, _ = plan(tmp_path, "t4", ranks=ranks, **settings)
        return answer["device_bytes"], sum(answer["parts"].values()) - answer["parts"]["libraries"]

    few, many = own_bytes(2), own_bytes(128)
    assert many[0] <= few[0] and many[1] <= few[1]
