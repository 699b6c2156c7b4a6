"""Imported models that answer for each pixel, and the sizes that they take."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from harness import lockstep, overrides, read_safetensors, refusal, write_h5
from onnx_dense_modules import Around, Pyramid, Residual, UNet
from onnx_exports import DenseJob, Job, disturbed
from onnx_files import Sketch
from PIL import Image
from torch import nn


def job_for(folder, model, size=(8, 12), channels=1, any_size=True):
    job = DenseJob(folder, disturbed(model), (channels, *size), classes=3, samples=4)
    return job.export(any_size=any_size)


def gently(job, **settings):
    return job.load(job.train("gently", learning_rate=0.01, **settings))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize(
    ("make", "size", "other", "any_size"),
    [
        pytest.param(lambda: UNet(2), (8, 12), (16, 4), False, id="transposed"),
        pytest.param(lambda: UNet(2, "padded"), (9, 14), (16, 11), True, id="padded"),
        pytest.param(lambda: UNet(2, "padded"), (8, 12), (15, 10), True, id="padded_later"),
        pytest.param(lambda: UNet(2, "padded"), (9, 14), (17, 10), False, id="padded_as_ever"),
        pytest.param(lambda: UNet(3, "nearest"), (4, 8, 12), (8, 4, 16), True, id="nearest"),
        pytest.param(lambda: UNet(1, "padded"), (16,), (24,), False, id="signal"),
        pytest.param(Pyramid, (8, 12), (19, 13), True, id="pyramid"),
    ],
)
def test_a_step_is_pytorch_s_and_so_is_another_size(tmp_path, make, size, other, any_size):
    job = job_for(tmp_path, make(), size, any_size=any_size)
    assert not job.wrong_tensors(job.train())
    trained = gently(job)
    assert job.use_size(*other).error_of_predict(trained) < 1e-5


def test_sizes_are_raised_on_all_ranks(tmp_path):
    job = job_for(tmp_path, UNet()).use_size(13, 18)
    job.settings |= {"train": job.data, "learning_rate": 0.01, "norm_group": 1, "batch_size": 2}
    whole = job.train("whole", ranks=2)
    assert whole.read_bytes() == job.train("alone").read_bytes()
    assert '["N",1,16,20]' in read_safetensors(whole)[1]["lockstep.graph"]
    job.train("patches", patch=[7, 9])
    assert "do not divide patch=[7,9], so it is [8,12]" in job.said


def gated(gate):
    return lambda y, x: y * gate(y).mean((2, 3), keepdim=True)


# Each takes any size, and has something in it that an import works out for one.
SIZED = {
    "pool": (False, gated(lambda y: F.avg_pool2d(y, (8, 12)))),
    "slice": (False, gated(lambda y: y[:, :, : int(y.shape[2]) // 2])),
    "count": (False, lambda y, x: y * y.sum((2, 3), keepdim=True) / int(y.shape[2])),
    "half": (True, gated(lambda y: y[:, :, : y.shape[2] // 2])),
    "end": (True, gated(lambda y: y[..., -2:])),
    "factor": (True, lambda y, x: y / x.shape[3]),
    "pad": (True, gated(lambda y: F.pad(y, (0, y.shape[3] % 8)))),
    "rounding_up": (True, gated(lambda y: F.max_pool2d(y, 2, ceil_mode=True))),
    "fixed_resize": (True, gated(lambda y: F.interpolate(y, (8, 12)).relu())),
    "shrinking": (True, gated(lambda y: F.interpolate(y, scale_factor=0.5).relu())),
}


@pytest.mark.parametrize("name", SIZED)
def test_a_size_that_is_worked_in_is_the_only_one(tmp_path, name):
    any_size, function = SIZED[name]
    job = job_for(tmp_path, Around(function), any_size=any_size)
    trained = gently(job)
    message = refusal("eval", trained, job.data, "tile=[16,24]")
    assert "does not take tiles of [16,24]; set tile=[8,12]" in message
    if name == "pool":
        assert "does not take tiles of [4,6]" in refusal("eval", trained, job.data, "tile=[4,6]")
        job.use_size(16, 24)
        assert np.array_equal(job.predict(trained), job.predict(trained, tile=[8, 12]))


def test_a_file_for_one_size_takes_no_other_patch(tmp_path):
    job = job_for(tmp_path, UNet(), any_size=False)
    message = refusal("plan", *overrides(**job.settings, patch=[4, 4]))
    assert "takes samples of [N, 1, 8, 12]" in message and "with dynamic sizes" in message


@pytest.mark.parametrize(
    "make",
    [Pyramid, Residual, lambda classes: Residual(classes, unit=False)],
    ids=["resized", "residual", "transposed"],
)
def test_a_last_layer_follows_the_classes(tmp_path, make):
    job = job_for(tmp_path, make(classes=7))
    first, start = next(iter(job.model.state_dict().items()))
    job.model = make(classes=3)
    trained = job.load(job.train(learning_rate=0))
    assert "starts fresh" in job.said and torch.equal(job.model.state_dict()[first], start)
    assert all(x.any() for name, x in job.model.named_parameters() if name.endswith("weight"))
    assert job.error_of_predict(trained) < 1e-5


def test_a_model_without_a_last_layer_names_its_pixels(tmp_path):
    job = job_for(tmp_path, nn.Sequential(nn.Conv2d(1, 4, 1), nn.BatchNorm2d(4)))
    message = refusal("plan", *overrides(**job.settings))
    assert "is [N, 4, 8, 12], but the targets need [N, 3, 8, 12]" in message


@pytest.mark.parametrize("size", [(8, 12), (16,)])
def test_one_output_is_a_yes_or_no(tmp_path, size):
    job = DenseJob(tmp_path, UNet(len(size), classes=1), (1, *size), classes=2).export()
    del job.settings["classes"]
    assert "set loss=bce" in refusal("train", *overrides(**job.settings, output=tmp_path / "no"))
    job.loss = lambda y, labels: F.binary_cross_entropy_with_logits(y[:, 0], labels.to(y.dtype))
    assert not job.wrong_tensors(job.train(loss="bce"))
    found = job.predict(gently(job, loss="dice"))
    wanted = job.model.eval()(job.x).sigmoid().detach()
    np.testing.assert_allclose(found.reshape(wanted.shape), wanted, atol=1e-5)


@pytest.mark.parametrize("last", [nn.Sigmoid(), nn.Softmax(1)], ids=["sigmoid", "softmax"])
def test_probabilities_are_refused_even_if_resized(tmp_path, last):
    layers = nn.Conv2d(1, 3, 2, 2), last, nn.Upsample(scale_factor=2, mode="bilinear")
    job = job_for(tmp_path, nn.Sequential(*layers))
    assert "is the last, but the loss" in refusal("plan", *overrides(**job.settings))


def test_a_stack_of_answers_is_refused(tmp_path):
    s = Sketch([1, "H", "W"])
    y = s.Unsqueeze(s.Conv("x", s.weight("w", np.ones((3, 1, 1, 1)))), [1])
    path = s.save(tmp_path / "model.onnx", s.Concat(y, y, axis=1))
    assert "deep_supervision=False" in refusal("plan", f"onnx={path}")
    assert "cannot be trained" in lockstep("inspect", path).stdout


def test_a_model_for_colours_takes_grey_photos(tmp_path):
    job = job_for(tmp_path, Pyramid(channels=3), channels=3)
    grey = np.random.default_rng(0).integers(0, 256, (4, 8, 12), np.uint8)
    for folder, pictures in (("images", grey), ("masks", job.labels.numpy().astype(np.uint8))):
        (tmp_path / "photos" / folder).mkdir(parents=True)
        for i, picture in enumerate(pictures):
            Image.fromarray(picture).save(tmp_path / "photos" / folder / f"{i}.png")
    job.x = torch.tensor(grey / np.float32(255))[:, None].expand(-1, 3, -1, -1)
    assert not job.wrong_tensors(job.train(train=tmp_path / "photos"))


@pytest.mark.parametrize("sides", [(4, 4), ("H", "W")], ids=["fixed", "dynamic"])
@pytest.mark.parametrize("declared", [None, ["N", 3, "h", "w"]], ids=["silent", "symbolic"])
@pytest.mark.parametrize("dense", [False, True], ids=["classifier", "dense"])
def test_the_graph_says_what_a_model_answers_for(tmp_path, sides, declared, dense):
    s, side = Sketch([1, *sides]), 1 if dense else 4
    y = s.Conv("x", s.weight("w", np.ones((3, 1, side, side))))
    path = s.save(tmp_path / "model.onnx", y, declared=declared)
    labels = np.arange(96).reshape(6, 4, 4) % 3 if dense else np.arange(6) % 3
    data = write_h5(tmp_path / "data.h5", np.ones((6, 1, 4, 4), np.float32), labels)
    said = lockstep("plan", *overrides(onnx=path, train=data, normalize="none")).stderr
    assert ("taken for a classifier" in said) == (not dense and "H" in sides)
    assert "can be trained" in lockstep("inspect", path).stdout


def test_a_classifier_of_volumes(tmp_path):
    layers = nn.Conv3d(2, 4, 3), nn.BatchNorm3d(4), nn.MaxPool3d(2), nn.AdaptiveAvgPool3d(1)
    model = disturbed(nn.Sequential(*layers, nn.Flatten(), nn.Linear(4, 5)))
    job = Job(tmp_path, model, (2, 6, 8, 10)).export()
    assert not job.wrong_tensors(job.train())
