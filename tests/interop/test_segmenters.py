"""Models that answer for each pixel, from both of PyTorch's exporters, and MONAI's tiles."""

import copy
import json

import h5py
import numpy as np
import pytest
import torch
from harness import lockstep, overrides, refusal, write_h5
from onnx_dense_modules import UNet
from onnx_exports import DenseJob, disturbed, norm, scores_of, without_random_ops

pytest.importorskip("onnxscript", reason="scripts/interop installs the newest PyTorch")
each_exporter = pytest.mark.parametrize("exporter", ["legacy", "dynamo"])


def monai():
    # MONAI 1.6 marks a class with this, which the newest PyTorch no longer has.
    if not hasattr(torch.jit, "interface"):
        torch.jit.interface = lambda marked: marked
    return pytest.importorskip("monai", reason="scripts/interop installs MONAI")


def dynunet(axes, classes, **options):
    strides = [1, 2, 2, 2]
    options |= {"filters": [8, 16, 24, 32], "res_block": axes == 3}
    return monai().networks.nets.DynUNet(axes, 1, classes, [3] * 4, strides, strides[1:], **options)


def model_called(name, classes=3):
    torch.manual_seed(0)
    kind, _, axes = name.partition("-")
    if not axes:
        import torchvision

        options = {} if "lraspp" in name else {"aux_loss": True}
        make = getattr(torchvision.models.segmentation, name)
        return make(weights_backbone=None, num_classes=classes, **options)
    if kind in ("transposed", "padded", "nearest"):
        return UNet(int(axes), kind, classes=classes)
    if kind == "DynUNet":
        return dynunet(int(axes), classes)
    options = {
        "UNet": {"channels": (8, 16, 32), "strides": (2, 2), "num_res_units": 2},
        "BasicUNet": {"features": (8, 8, 16, 16, 32, 8)},
    }.get(kind, {})
    make = getattr(monai().networks.nets, kind)
    return make(spatial_dims=int(axes), in_channels=1, out_channels=classes, **options)


def job_for(folder, name, classes=3):
    shape = {"2": (1, 48, 64), "3": (1, 16, 32, 48) if "Basic" not in name else (1, 32, 32, 48)}
    model = without_random_ops(disturbed(model_called(name, classes)))
    job = DenseJob(folder, model, shape.get(name.partition("-")[2], (3, 64, 80)), 3, 4, 4)
    # With statistics that are not the data's, a deep model gives all pixels one answer.
    torch.optim.swa_utils.update_bn([torch.cat([job.x, torch.randn_like(job.x)])], model)
    return job


def error_of_predict(job, trained):
    with torch.no_grad():
        exact = scores_of(copy.deepcopy(job.model).double().eval(), job.x.double()).softmax(1)
    error = np.abs(job.predict(trained) - exact.numpy()).max()
    assert error <= max(1e-4, 5 * np.abs(job.predict_in_pytorch() - exact.numpy()).max())
    return error


KINDS = ["transposed", "padded", "nearest", "UNet", "DynUNet", "BasicUNet", "SegResNet"]
MODELS = [f"{kind}-{axes}" for kind in KINDS for axes in (2, 3)]
MODELS += ["deeplabv3_resnet50", "deeplabv3_mobilenet_v3_large"]
MODELS += ["fcn_resnet50", "lraspp_mobilenet_v3_large"]


@each_exporter
@pytest.mark.parametrize("any_size", [False, True], ids=["fixed", "dynamic"])
@pytest.mark.parametrize("name", MODELS)
def test_a_step_and_predictions_are_pytorch_s(tmp_path, name, exporter, any_size):
    from safetensors.torch import load_model

    job = job_for(tmp_path, name).export(exporter, any_size=any_size)
    found = job.step_of(job.train())
    exact, rounded = job.step_in_pytorch(torch.float64), job.step_in_pytorch(torch.float32)

    def error(step, names):
        return norm(step[name] - exact[name] for name in names) / norm(map(exact.get, names))

    weights = dict(job.model.named_parameters())
    assert error(found, weights) <= max(0.01, 5 * error(rounded, weights))
    if statistics := [name for name in exact if "running" in name and "aux" not in name]:
        assert error(found, statistics) < 1e-3

    trained = job.train("gently", learning_rate=0.01)
    load_model(job.model, trained, strict=True)
    assert len(json.loads(lockstep("eval", trained, job.data, "--json").stdout)["dice"]) == 3
    assert job.predict_in_pytorch().std(axis=-1).max() > 1e-3
    worst = error_of_predict(job, trained)
    if any_size:
        added = (16, 16, 16) if "-" in name and "padded" not in name else (11, -3, 2)
        size = [side + more for side, more in zip(job.shape[1:], added, strict=False)]
        worst = max(worst, error_of_predict(job.use_size(*size), trained))
    print(
        f"ours {error(found, weights):.1e}, PyTorch's in fp32 {error(rounded, weights):.1e},",
        end="",
    )
    print(f" probabilities {worst:.1e}")


@each_exporter
@pytest.mark.parametrize("name", ["UNet-2", "DynUNet-2", "deeplabv3_mobilenet_v3_large"])
def test_other_classes_load_into_a_model_for_those(tmp_path, name, exporter):
    job = job_for(tmp_path, name, classes=21).export(exporter)
    job.model = model_called(name)
    trained = job.load(job.train(learning_rate=0.01))
    assert "starts fresh" in job.said and job.error_of_predict(trained) < 1e-4


@each_exporter
def test_deep_supervision_is_refused(tmp_path, exporter):
    job = DenseJob(tmp_path, dynunet(2, 3, deep_supervision=True), (1, 32, 32), 3).export(exporter)
    assert "deep_supervision=False" in refusal("plan", *overrides(**job.settings))


@pytest.mark.parametrize("overlap", [0, 0.25, 0.5])
@pytest.mark.parametrize(
    "tile, size",
    [
        ((32, 48), (101, 157)),
        ((32, 48), (21, 131)),
        ((20, 28), (83, 61)),
        ((8, 16, 24), (19, 37, 53)),
        ((16, 16, 24), (5, 41, 24)),
    ],
    ids=str,
)
def test_tiles_are_blended_as_monai_does(tmp_path, tile, size, overlap):
    slide, model = monai().inferers.sliding_window_inference, model_called(f"UNet-{len(tile)}")
    job = DenseJob(tmp_path, model, (1, *tile), 3).export(any_size=True)
    del job.settings["normalize"]
    trained = job.load(job.train(learning_rate=0.01, mean=0.5, std=2))
    x = 0.5 + 2 * torch.randn(2, 1, *size, generator=torch.Generator().manual_seed(3))
    data, out = write_h5(tmp_path / "large.h5", x), tmp_path / "predicted.h5"
    lockstep("predict", trained, data, "--out", out, *overrides(tile=tile, tile_overlap=overlap))
    with torch.no_grad(), h5py.File(out) as file:
        wanted = slide((x - 0.5) / 2, tile, 1, model.eval(), overlap, mode="gaussian").softmax(1)
        worst = np.abs(file["probabilities"][()] - wanted.numpy()).max()
    print(f"differs by {worst:.1e}")
    assert worst < 1e-4
