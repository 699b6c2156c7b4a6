"""The ways in which people keep images and their masks all give the same samples."""

import json
from pathlib import Path

import h5py
import numpy as np
import pytest
import tifffile
from harness import lockstep, refusal
from PIL import Image
from segmenting import delivered, evaluate, fit, predict, scene, unfit, write
from specimens import COLOURS, MASKS, PALETTE, PIXELS, each, expect, save, with_palette


@pytest.mark.parametrize(
    ("arrays", "settings"),
    [
        ({"inputs": PIXELS, "labels": MASKS}, {}),
        ({"Images": PIXELS[:, None], "Masks": MASKS[..., None].astype(np.float32)}, {}),
        ({"ct": PIXELS, "seg": MASKS.astype(">i8"), "spacing": [1, 1]}, {}),
        ({"raw": PIXELS, "label": np.eye(3)[MASKS], "weight": MASKS}, {}),
        ({"a": PIXELS, "b__c": MASKS, "label": MASKS * 0}, {"inputs": "a", "labels": "b/c"}),
        ({"volumes__raw": PIXELS, "volumes__labels__cells": MASKS}, {}),
        ({"X_train": PIXELS, "y_train": MASKS, "X_test": MASKS}, {"train": "data.h5:train"}),
        (
            {"train__raw": PIXELS, "train__label": MASKS, "test__raw": MASKS},
            {"train": "data.h5:train"},
        ),
        (each("case{}__raw", PIXELS) | each("case{}__label", MASKS), {}),
        (each("images__{}", PIXELS) | each("masks__{}", MASKS), {}),
    ],
)
def test_datasets_of_one_file(arrays, settings):
    write("data.h5", **arrays)
    expect(**{"train": "data.h5"} | settings)


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 3, 1, 2), (3, 0, 1, 2)])
def test_channels_lie_anywhere(order):
    expect(COLOURS, train=write("data.h5", raw=COLOURS.transpose(order), label=MASKS), tile=[8, 8])


def test_the_models_axes_settle_what_an_array_is():
    write("data.h5", raw=PIXELS, label=MASKS)
    deep = [{"conv": {"out": "classes", "kernel": [1, 1, 1]}}]
    for settings in ({"layers": deep}, {"layout": "ncdhw"}, {"patch": [5, 20, 37]}):
        expect(PIXELS[None], MASKS[None], train="data.h5", **settings)


def test_hdf5_files_of_their_own():
    Path("both").mkdir()
    for number, (pixels, mask) in enumerate(zip(PIXELS, MASKS, strict=True)):
        write(f"both/with_labels{number}.h5", raw=pixels, label=mask)
    expect(train="both", patch=None, layout="nchw")
    expect(train=write("em.h5", stack=PIXELS), train_labels=write("truth.h5", stack=MASKS))


def test_volumes_of_differing_sizes():
    sizes = {"a": (3, 9, 20), "b": (7, 6, 6), "c/d": (12, 15, 5)}
    scenes = {name: scene(size) for name, size in sizes.items()}
    arrays = {f"{name}/raw": raw for name, (raw, _) in scenes.items()}
    write("data.h5", **arrays, **{f"{name}/label": mask for name, (_, mask) in scenes.items()})
    assert "differ in size; train on windows" in unfit(train="data.h5")
    fit(train="data.h5", patch=[4, 6, 6], steps=150, learning_rate=0.3, optimizer="adam")
    found = predict("data.h5")
    assert all(np.array_equal(found[f"{name}/labels"], mask) for name, (_, mask) in scenes.items())
    assert evaluate("data.h5")["dice"] == [1, 1, 1]


@pytest.mark.parametrize(
    ("images", "masks", "settings"),
    [
        ("d/images/{}.png", "d/masks/{}.png", {"train": "d"}),
        ("d/images/{}.bmp", "d/masks/{}.tif", {"train": "d/images/"}),
        ("d/Images/IMG_{}.PNG", "d/Labels/{}-mask.png", {"train": "d"}),
        ("d/p{}.png", "d/p{}_mask.gif", {"train": "d"}),
        ("images/{}.png", "images/{}_mask.png", {"train": "images"}),
        ("d/{}/image.png", "d/{}/mask.png", {"train": "d"}),
        ("d/imagesTr/case_{}_0000.png", "d/labelsTr/case_{}.png", {"train": "d/imagesTr"}),
        ("d/images/train/{}.png", "d/masks/train/{}.png", {"train": "d/images/train"}),
        ("train/{}.png", "train_masks/{}_mask.png", {"train": "train"}),
        ("d/images/mask_wearer{}.png", "d/masks/mask_wearer{}.png", {"train": "d"}),
        ("a/{}.png", "b/{}.png", {"train": "a/*.png", "train_labels": "b"}),
    ],
)
def test_photos_are_paired_by_name(images, masks, settings):
    save(images, COLOURS)
    save(masks, MASKS * 100)
    expect(COLOURS, **settings)


@pytest.mark.parametrize(
    ("convert", "options"),
    [
        (with_palette, {}),
        (with_palette, {"transparency": 0, "bits": 2}),
        (lambda mask: Image.fromarray(mask * 127).convert("RGBA"), {}),
        (lambda mask: Image.fromarray(mask * 127).quantize(3), {}),  # greys, in any order
        (lambda mask: Image.fromarray(mask.astype(np.int32) * 300), {}),
    ],
)
def test_masks_of_every_kind_of_png(convert, options):
    save("d/images/{}.png", PIXELS)
    save("d/masks/{}.png", MASKS, convert, **options)
    expect(train="d")


@pytest.mark.parametrize("mask", [MASKS > 0, (MASKS > 0).astype(np.uint8) * 255])
def test_masks_of_black_and_white(mask):
    save("d/images/{}.png", PIXELS)
    save("d/masks/{}.png", mask)
    expect(masks=MASKS > 0, train="d")
    _, targets, _ = delivered((20, 37), ("<f4", (20, 37)), train="d", loss="bce", shuffle=False)
    assert np.array_equal(targets, MASKS > 0)


@pytest.mark.parametrize(
    ("pixels", "stored", "options"),
    [
        (PIXELS, None, {}),
        (PIXELS.astype(np.uint16) * 99, None, {"compression": "zlib", "rowsperstrip": 3}),
        (
            PIXELS.astype(np.float32) - 9,
            None,
            {"tile": (16, 16), "bigtiff": True, "byteorder": ">"},
        ),
        (PIXELS.astype(np.int16) - 99, None, {"imagej": True}),
        (PIXELS, None, {"truncate": True}),
        (PIXELS.astype(np.uint16) * 99, None, {"imagej": True, "truncate": True, "byteorder": ">"}),
        (COLOURS, None, {"photometric": "rgb", "truncate": True}),
        (COLOURS, None, {"photometric": "rgb"}),
        (
            COLOURS,
            COLOURS.transpose(0, 3, 1, 2),
            {"photometric": "rgb", "planarconfig": "separate"},
        ),
        (COLOURS[..., :2], COLOURS.transpose(0, 3, 1, 2)[:, :2], {"imagej": True}),
        (
            COLOURS[..., :2],
            COLOURS.transpose(3, 0, 1, 2)[:2],
            {"ome": True, "metadata": {"axes": "CZYX"}},
        ),
        (COLOURS[..., :2], COLOURS.transpose(3, 0, 1, 2)[:2], {}),
    ],
)
def test_tiffs_of_many_pages(pixels, stored, options):
    tifffile.imwrite("train-volume.tif", pixels if stored is None else stored, **options)
    tifffile.imwrite("train-labels.tif", MASKS > 0, photometric="minisblack")
    expect(pixels, MASKS > 0, train="train-volume.tif", layout="nchw")
    expect(pixels[None], MASKS[None] > 0, train="train-volume.tif", layout="ncdhw")


def test_a_model_keeps_the_values_of_its_classes():
    write("data.h5", raw=PIXELS, label=np.array([1, 4, 300])[MASKS])
    fit(train="data.h5", steps=150, learning_rate=0.3, optimizer="adam")
    assert np.array_equal(predict("data.h5")["labels"], np.array([1, 4, 300])[MASKS])
    described = json.loads(lockstep("inspect", "run/model.safetensors", "--json").stdout)
    assert described["class_names"] == ["1", "4", "300"]
    message = refusal(
        "eval", "run/model.safetensors", write("other.h5", raw=PIXELS, label=MASKS + 1)
    )
    assert "other.h5:/label, row 0, at [0,1]: the label is 2, which is none of" in message
    assert "times larger" in refusal(
        "eval", "run/model.safetensors", write("big.h5", raw=PIXELS * 1.0, label=MASKS * 0 + 1)
    )


def test_packed_and_missing_values_are_undone():
    with h5py.File("data.nc", "w") as file:
        file["raw"] = np.where(MASKS == 1, -1, PIXELS).astype(np.int16)
        file["raw"].attrs.update(scale_factor=np.float32(0.5), _FillValue=np.int16(-1))
        file["label"] = MASKS
    inputs, _, _ = delivered((20, 37), ("<i4", (20, 37)), train="data.nc", shuffle=False)
    assert np.array_equal(inputs[MASKS != 1], PIXELS[MASKS != 1] / 2)
    assert inputs[MASKS == 1] == pytest.approx(PIXELS[MASKS != 1].mean() / 2, 0.05)


@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        (
            {"label": MASKS[:, :, 1:]},
            "data.h5:/raw is (5, 20, 37), but its mask data.h5:/label is (5, 20, 36)",
        ),
        ({"label": MASKS[:4]}, "but its mask data.h5:/label is (4, 20, 37)"),
        ({"label": np.arange(5)}, "end it with global_avgpool and linear"),
        ({}, "data.h5:/raw: has no mask"),
        ({"membrane": MASKS}, "found no masks; it holds /membrane"),
        ({"label": MASKS, "mask": MASKS}, "whether data.h5:/label or data.h5:/mask is meant"),
        ({"label": MASKS, "test__raw": PIXELS, "train__raw": PIXELS}, "different sides of a split"),
        ({"label": MASKS * 0}, "nothing to tell apart"),
        ({"label": MASKS / 2}, "the label is 0.5, and a class is a whole number"),
        ({"label": MASKS.astype(int) - 1}, "make it ignore_label"),
        ({"label": np.where(MASKS, MASKS, np.nan)}, "set ignore_label=nan"),
        ({"label": np.array([0, 1, 255])[MASKS]}, "set ignore_label=255"),
        ({"label": np.arange(MASKS.size).reshape(MASKS.shape)}, "if they number objects"),
        ({"label": np.where(PIXELS % 8, (MASKS > 0) * 255, PIXELS + 99)}, "blurred"),
        ({"label": np.stack([MASKS > 0] * 2, -1)}, "not just one of them is 1"),
        ({"label": MASKS, "raw": np.where(MASKS, PIXELS, np.inf)}, "the input is infinite"),
    ],
)
def test_bad_arrays_are_refused(arrays, words):
    assert words in unfit(train=write("data.h5", **{"raw": PIXELS} | arrays))


def remove(path):
    return lambda: Path(path).unlink()


def cut_off(path):
    return lambda: Path(path).write_bytes(Path(path).read_bytes()[:-30])


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (
            remove("d/masks/2.png"),
            "d/images/2.png has no mask of its name, the nearest being d/masks/3.png",
        ),
        (
            remove("d/images/4.png"),
            "d/masks/4.png has no image of its name, the nearest being d/images/3.png",
        ),
        (
            lambda: save("d/masks/1.png", MASKS[:1, 1:]),
            "d/images/1.png is (20, 37, 1), but its mask d/masks/1.png is (19, 37)",
        ),
        (lambda: save("d/images/1.jpg", PIXELS[:1]), "whether d/images/1.jpg or d/images/1.png"),
        (lambda: save("d/masks/1.png", COLOURS[:1]), "d/masks/1.png: this mask is in colour"),
        (lambda: with_palette(MASKS[0], PALETTE[::-1]).save("d/masks/1.png"), "one palette"),
        (cut_off("d/masks/3.png"), "d/masks/3.png: cannot decode"),
        (cut_off("d/images/3.png"), "d/images/3.png: cannot decode"),
        (lambda: np.save("d/images/9.npy", PIXELS[0]), "9.npy: images with masks are read from"),
    ],
)
def test_bad_folders_are_refused(spoil, words):
    save("d/images/{}.png", PIXELS)
    save("d/masks/{}.png", MASKS, with_palette)
    spoil()
    assert words in unfit(train="d")


def test_a_cut_off_tiff_is_refused_once_on_all_ranks():
    tifffile.imwrite("volume.tif", PIXELS, imagej=True)
    tifffile.imwrite("labels.tif", MASKS)
    Path("volume.tif").write_bytes(Path("volume.tif").read_bytes()[:3000])
    assert "volume.tif: " in unfit(train="volume.tif", ranks=2)


def test_inspect_counts_the_pixels_of_each_class():
    write("data.h5", raw=PIXELS, label=MASKS * 100)
    found = json.loads(lockstep("inspect", "data.h5", "--json").stdout)
    assert (found["masks"], found["samples"], found["shape"]) == (True, 5, [1, 20, 37])
    assert found["class_counts"] == dict(
        zip(["0", "100", "200"], np.bincount(MASKS.flat), strict=True)
    )
    assert "1 volume of [5,20,37]" in lockstep("inspect", "data.h5", "patch=[2,4,4]").stdout


@pytest.mark.parametrize("shape", [(10,), (10, 10), (40,), (40, 3)])
def test_inspect_takes_no_table_of_targets_for_a_mask(shape):
    inputs = np.random.default_rng(0).random((50, *shape))
    targets = inputs.reshape(50, shape[0], -1)[..., 0]
    write("data.h5", inputs=inputs, labels=targets if shape[0] > 10 else np.uint8(targets > 0.5))
    assert json.loads(lockstep("inspect", "data.h5", "--json").stdout)["samples"] == 50


def test_arrays_are_packed_first():
    np.save("x.npy", PIXELS)
    np.save("y.npy", MASKS)
    assert "lockstep pack IMAGES.npy --labels" in unfit(train="x.npy", train_labels="y.npy")
    lockstep("pack", "x.npy", "--labels", "y.npy", "--out", "data.h5")
    expect(train="data.h5")


def test_a_model_looks_for_the_inputs_that_it_was_trained_on():
    fit(train=write("data.h5", ct=PIXELS, label=MASKS), steps=1)
    alone = predict(write("plain.h5", raw=PIXELS))
    beside = predict(write("both.h5", ct=PIXELS, pet=255 - PIXELS))
    assert np.array_equal(alone["probabilities"], beside["probabilities"])
    words = ["predict", "run/model.safetensors", write("other.h5", pet=PIXELS), "--out", "new.h5"]
    assert "no array of numbers is named 'ct', as in training" in refusal(*words)
    lockstep(*words, "inputs=pet")
