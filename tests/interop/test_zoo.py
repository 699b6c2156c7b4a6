"""Models that people have, from both of PyTorch's exporters, at their full size."""

import json

import gpus
import numpy as np
import pytest
import torch
from harness import PROGRAM, lockstep, overrides, read_safetensors, run
from onnx_exports import Job, disturbed, norm, without_random_ops

pytest.importorskip("onnxscript", reason="scripts/interop installs the newest PyTorch")

MODELS = """resnet50 resnext50_32x4d vgg11 squeezenet1_1 densenet121 regnet_y_400mf
    mobilenet_v3_large efficientnet_b0 shufflenet_v2_x1_0 convnext_tiny
    timm/vit_tiny_patch16_224 swin_t""".split()
each_exporter = pytest.mark.parametrize("exporter", ["legacy", "dynamo"])
each_model = pytest.mark.parametrize("name", MODELS)


def job_for(folder, name, samples=4, group=4, size=224):
    import timm
    import torchvision

    torch.manual_seed(0)
    if name.startswith("timm/"):
        options = {"drop_rate": 0.1, "drop_path_rate": 0.1} if "vit_tiny" in name else {}
        model = timm.create_model(name.removeprefix("timm/"), num_classes=10, **options)
    else:
        model = getattr(torchvision.models, name)(num_classes=10)
    return Job(folder, disturbed(model), (3, size, size), 10, samples, group)


def check_step(job, exporter):
    without_random_ops(job.model)
    found = job.step_of(job.export(exporter).train())
    exact, rounded = job.step_in_pytorch(torch.float64), job.step_in_pytorch(torch.float32)

    def error(step, names):
        return norm(step[name] - exact[name] for name in names) / norm(map(exact.get, names))

    weights = dict(job.model.named_parameters())
    print(f"ours {error(found, weights):.1e}, PyTorch's in fp32 {error(rounded, weights):.1e}")
    assert error(found, weights) <= max(0.01, 5 * error(rounded, weights))
    if statistics := [name for name in exact if "running" in name]:
        assert error(found, statistics) < 1e-3


@each_exporter
@each_model
def test_a_step_is_pytorch_s(tmp_path, name, exporter):
    check_step(job_for(tmp_path, name), exporter)


@each_exporter
@each_model
def test_random_ops_keep_their_bits(tmp_path, name, exporter):
    job = job_for(tmp_path, name, samples=6, group=2).export(exporter)
    job.settings |= {"learning_rate": 1e-3, "micro_batch": 2, "epochs": 2}
    assert job.train("one").read_bytes() == job.train("three", ranks=3).read_bytes()
    graph = json.loads(read_safetensors(tmp_path / "one/model.safetensors")[1]["lockstep.graph"])
    drops = any("dropout" in node["op"] for node in graph["nodes"])
    assert drops != name.startswith(("res", "dense", "reg", "shuffle"))

    if (gpus.BUILD / "liblockstep-cuda.so").exists():
        for gpu in ("t4", "h100"):
            words = overrides(onnx=job.settings["onnx"], batch_size=256)
            assert "It fits." in lockstep("plan", *words, "--gpu", gpu).stdout


@pytest.mark.parametrize("name", ["densenet121", "timm/vit_tiny_patch16_224"])
def test_the_plan_is_the_peak_and_recomputing_saves(tmp_path, name):
    job = job_for(tmp_path, name, samples=32).export("dynamo")
    job.settings |= {"learning_rate": 1e-3, "micro_batch": 32, "norm_group": 32}
    activations = []
    for recompute in (False, True):
        output, measured = tmp_path / str(recompute), tmp_path / "peak"
        words = overrides(**job.settings, output=output, recompute=recompute)
        run("/usr/bin/time", "-f", "%M", "-o", measured, PROGRAM, "train", *words)
        plan = json.loads((output / "summary.json").read_text())["plan"]
        peak = int(measured.read_text()) * 1024
        print(f"planned {plan['host_bytes']}, peak {peak}, {plan['parts']}")
        assert peak <= plan["host_bytes"] <= 1.05 * peak
        activations.append(plan["parts"]["activations"])
    assert activations[1] <= activations[0] / 3


@each_exporter
@pytest.mark.parametrize("name", ["resnet18", "mobilenet_v2"])
def test_a_preset_s_twin_gets_its_program(tmp_path, name, exporter):
    job = job_for(tmp_path, name).export(exporter)
    ours, imported = (
        json.loads(lockstep("plan", model, "classes=10", "batch_size=32", "--json").stdout)
        for model in (f"preset={name}", f"onnx={job.settings['onnx']}")
    )
    for key in ("arena_bytes", "flops_per_step", "traffic_bytes_per_step", "kernels_per_step"):
        assert imported[key] == ours[key]
    assert imported["engines"] == ours["engines"]


class Logits(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, x):
        return self.model(x).logits


@each_exporter
def test_the_hubs_vit_answers_as_in_transformers(tmp_path, exporter):
    from transformers import ViTForImageClassification

    model = Logits(ViTForImageClassification.from_pretrained("google/vit-base-patch16-224"))
    job = Job(tmp_path, model, (3, 224, 224), classes=1000, samples=4)
    found = job.predict(job.export(exporter).train(learning_rate=0))
    print(f"differs by {np.abs(found - job.predict_in_pytorch()).max():.1e}")
    np.testing.assert_allclose(found, job.predict_in_pytorch(), atol=1e-4, rtol=0)
