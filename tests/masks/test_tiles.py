"""Tiled answers against a sliding window in PyTorch, and the figures and files made of them."""

import base64
import io
import json
import random
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
import unet_twin
from harness import BUILD, lockstep, metrics, overrides, read_safetensors, refusal, run
from PIL import Image
from segmenting import evaluate, fit, predict, scene, small_unet, write

MODEL = "run/model.safetensors"


def trained(axes, **settings):
    pixels, mask = scene((4, *[10] * axes))
    write("train.h5", raw=pixels, label=mask)
    layers = small_unet([2] * axes)
    common = {"train": "train.h5", "layers": layers, "mean": 0.4, "std": 0.3, "steps": 6}
    fit(**common | {"optimizer": "adam", "learning_rate": 0.03} | settings)
    weights = unet_twin.load(read_safetensors(MODEL)[0])
    return lambda x: unet_twin.forward(weights, x, training=False)


def scores_for(network, pixels, tile, overlap=0.5):
    x = (torch.tensor(pixels[:, None]).double() / 255 - 0.4) / 0.3
    return unet_twin.sliding_window(network, x, tile, overlap)


@pytest.mark.parametrize("axes", [1, 2, 3])
def test_any_size_tile_and_overlap_blend_as_a_sliding_window(axes):
    network, draws = trained(axes), random.Random(axes)
    largest = {1: [700], 2: [90, 300], 3: [9, 30, 150]}[axes]  # wider than a column
    for case in range(5):
        size = [draws.randint(2, side) for side in largest] if case else largest
        tile = [2 * draws.randint(2, 7) for _ in size]
        overlap = draws.choice([0, 0.25, 0.5, 0.6])
        pixels, _ = scene((1 + case % 2, *size), seed=case)
        found = predict(write("new.h5", raw=pixels), tile=tile, tile_overlap=overlap)
        expected = scores_for(network, pixels, tile, overlap).softmax(1).numpy()
        assert np.abs(found["probabilities"] - expected).max() < 1e-5, (size, tile, overlap)
        assert np.array_equal(found["labels"], found["probabilities"].argmax(1))
        if case < 2:
            tiling = overrides(tile=tile, tile_overlap=overlap)
            lockstep("predict", MODEL, "new.h5", "--out", f"{case}.npy", *tiling)
            assert np.array_equal(np.load(f"{case}.npy"), found["probabilities"])


def test_one_array_needs_samples_of_one_size():
    trained(2)
    write("new.h5", a__raw=scene((2, 8, 8))[0], b__raw=scene((2, 8, 10))[0])
    assert "differ in size" in refusal("predict", MODEL, "new.h5", "--out", "answers.npy")


def test_a_whole_sample_is_padded_to_what_the_strides_divide():
    network = trained(2)
    pixels, _ = scene((2, 13, 31))
    found = predict(write("new.h5", raw=pixels))
    assert found["probabilities"] == pytest.approx(
        scores_for(network, pixels, [14, 32]).softmax(1).numpy(), abs=1e-5
    )
    with h5py.File("answers.h5") as file:
        assert [item.compression for item in file.values()] == ["gzip", "gzip"]


def check_tiles_on(backend, env=None):
    network = trained(3, patch=[4, 8, 8])
    pixels, _ = scene((1, 5, 9, 14))
    found = predict(write("new.h5", raw=pixels), env=env, backend=backend, precision="fp32")
    expected = scores_for(network, pixels, [4, 8, 8]).softmax(1).numpy()
    assert found["probabilities"] == pytest.approx(expected, abs=1e-5)


@pytest.mark.slow
def test_the_reference_runs_tiles():
    check_tiles_on("reference")


@pytest.mark.slow
def test_a_gpu_runs_tiles(gpu):
    check_tiles_on("cuda", gpu.env)


def test_the_c_api_answers_each_pixel_of_a_window():
    network = trained(3, patch=[4, 6, 8])
    pixels, _ = scene((3, 4, 6, 8))
    (pixels / 255).astype(np.float32).tofile("floats")
    found = np.float32(run(BUILD / "tests/data/answer", MODEL, "floats").stdout.split())
    expected = scores_for(network, pixels, [4, 6, 8]).softmax(1).movedim(1, -1).flatten().numpy()
    assert found == pytest.approx(expected, abs=1e-5)


def test_dice_and_iou_are_over_all_counted_pixels():
    pixels, mask = scene((3, 21, 17), seed=5)
    mask[mask == 1] = 0
    mask[0, :9] = 255
    write("held.h5", raw=pixels, label=mask)
    network = trained(
        2, validation="held.h5", ignore_label=255, patch=[8, 8], tile=[12, 12], classes=4, steps=30
    )
    scores = scores_for(network, pixels, [12, 12])
    answers, counted = scores.argmax(1).numpy(), mask != 255
    shared = np.array([((answers == c) & (mask == c)).sum() for c in range(4)])
    both = np.array([((answers == c) & counted).sum() + (mask == c).sum() for c in range(4)])
    assert both[3] == 0 and shared[2] > 0
    found = evaluate("held.h5")
    assert found["dice"] == pytest.approx([*(2 * shared[:3] / both[:3]), None])
    assert found["iou"] == pytest.approx([*(shared[:3] / (both - shared)[:3]), None])
    assert found["accuracy"] == pytest.approx((answers == mask)[counted].mean())
    labels = torch.tensor(np.where(counted, mask.astype(int), -1))
    assert found["loss"] == pytest.approx(
        unet_twin.loss_of(["cross_entropy"], scores, labels), 1e-5
    )
    last = metrics("run", "epoch")[-1]
    for name in ("loss", "dice", "iou", "samples"):
        assert last[f"validation_{name}"] == pytest.approx(found[name], 1e-6)

    first = json.loads(Path("run/summary.json").read_text())["previews"][0]
    truth, predicted = (
        np.array(Image.open(io.BytesIO(base64.b64decode(first[key]))))
        for key in ("truth", "predicted")
    )
    assert np.array_equal(truth, mask[0]) and np.array_equal(predicted, answers[0])
    lockstep("report", "run")
    assert Path("run/report.html").read_text().count("<img ") == 9


@pytest.mark.parametrize(
    ("loss", "shape", "names"),
    [
        ("bce", (3, 8, 9, 2), {"labels": (3, 8, 9, 2), "probabilities": (3, 2, 8, 9)}),
        ("dice", (3, 2, 8, 9), {"labels": (3, 2, 8, 9), "probabilities": (3, 2, 8, 9)}),
        ("bce", (3, 8, 9), {"labels": (3, 8, 9), "probabilities": (3, 1, 8, 9)}),
        ("mse", (3, 8, 9, 2), {"values": (3, 8, 9, 2)}),
        ("mse", (3, 2, 8, 9), {"values": (3, 2, 8, 9)}),
        ("mse", (3, 8, 9), {"values": (3, 8, 9)}),
    ],
)
def test_answers_have_the_shape_of_the_labels(loss, shape, names):
    pixels, mask = scene((3, 8, 9), 2)
    labels = mask if len(shape) == 3 else np.stack([mask, 1 - mask], shape.index(2))
    write("data.h5", raw=pixels, label=labels)
    fit(train="data.h5", loss=loss, steps=60, learning_rate=0.2, optimizer="adam")
    found = predict("data.h5")
    assert {name: array.shape for name, array in found.items()} == names
    assert np.array_equal(found["values"].round() if loss == "mse" else found["labels"], labels)


def test_held_out_samples_are_predicted_with_their_rows():
    pixels, mask = scene((10, 6, 6))
    fit(train=write("data.h5", raw=pixels, label=mask), validation_split=0.3, patch=[4, 4])
    everything, held = predict("data.h5"), predict("data.h5", validation_split=0.3)
    assert len(held["rows"]) == 3 == evaluate("data.h5", validation_split=0.3)["samples"]
    assert held["probabilities"] == pytest.approx(
        everything["probabilities"][held["rows"]], abs=1e-6
    )


def test_photos_get_png_masks_and_nothing_else_is_replaced():
    for name, size in [("a", (9, 14)), ("deep/b", (20, 7))]:
        pixels, mask = scene(size, 2)
        for folder, array in [("images", pixels), ("masks", mask * 255)]:
            Path("data", folder, name).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(array).save(f"data/{folder}/{name}.png")
    fit(train="data", patch=[6, 6], steps=40, learning_rate=0.2, optimizer="adam")
    for _ in range(2):
        lockstep("predict", MODEL, "data/images", "--out", "found")
    for name in ("a", "deep/b"):
        found, truth = (np.array(Image.open(f"{to}/{name}.png")) for to in ("found", "data/masks"))
        assert np.array_equal(found, truth)
    assert predict("data").keys() >= {"a/labels", "deep/b/probabilities"}
    assert "exists, and is not a mask" in refusal(
        "predict", MODEL, "data/images", "--out", "data/masks"
    )
    assert "would be lost" in refusal(
        "predict", MODEL, "data", "--out", "data/images", "--overwrite"
    )
    assert "end the name in .h5" in refusal("predict", MODEL, "data", "--out", "found.csv")
    with h5py.File("answers.h5", "a") as file:
        file["notes"] = 1
    assert "exists, and is not" in refusal("predict", MODEL, "data", "--out", "answers.h5")
