"""How data becomes a tensor is decided at training, and every later command holds to it."""

import json
import os
import shutil
from pathlib import Path

import h5py
import numpy as np
import onnx
import pytest
import yaml
from delivery import save
from harness import (
    BUILD,
    ROOT,
    images,
    lockstep,
    metrics,
    read_safetensors,
    refusal,
    run,
    train,
    write_safetensors,
)
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from workbench import MODEL, evaluated, not_predicted, not_trained, predicted, trained

pytestmark = pytest.mark.usefixtures("workbench")
PIXELS, LABELS = images(36, shape=(8, 12, 3), classes=3)
PIXELS, LABELS = PIXELS[np.argsort(LABELS)], np.sort(LABELS)  # as class folders are
FLOATS = PIXELS.astype("f4")
RELEASED = ROOT / "tests/train/formats/1-split"
POOLED = [{"conv": {"out": 2, "kernel": 3}}, "global_avgpool", {"linear": {"out": "classes"}}]


def data(name, inputs=PIXELS):
    return save(f"{name}.h5", inputs=inputs, labels=LABELS[: len(inputs)])


def settings_of(folder):
    return yaml.safe_load(Path(folder, "config.yaml").read_text())["data"]


# ---- Units ----

OTHER_UNITS = {
    "floats to 255": (PIXELS, FLOATS, "255 times larger"),
    "integers": (PIXELS.reshape(36, -1), PIXELS.reshape(36, -1).astype("i8"), "255 times larger"),
    "bytes": (FLOATS, PIXELS, "255 times smaller"),
    "bytes in uint16": (PIXELS, PIXELS.astype("u2"), "257 times smaller"),
    "12 bits": (PIXELS, PIXELS.astype("u2") * 16, "16 times smaller"),
    "-1 to 1": (PIXELS, FLOATS / 127.5 - 1, "outside 0 to 1"),
    "bytes after standardizing": (FLOATS / 64 - 2, PIXELS, "floats well outside that range"),
    "a narrow range": (PIXELS.astype("u2") + 30000, PIXELS, "vary over 30 times more"),
    "Celsius": (FLOATS / 9 + 273, FLOATS / 9, "deviations from"),
    "Celsius in one channel": (FLOATS / 9 + 273, FLOATS / 9 + [273, 0, 273], "deviations from"),
    "0 and 1 in uint8": (255 * (PIXELS // 128), PIXELS // 128, "255 times smaller"),
    "per cent": (FLOATS / 100, FLOATS, "100 times larger"),
}


@pytest.mark.parametrize("case", OTHER_UNITS)
def test_other_units_are_refused_everywhere(case):
    first, other, cause = OTHER_UNITS[case]
    trained(data("a", first), normalize="none", learning_rate=0)
    messages = [
        not_predicted(data("b", other)),
        refusal("eval", MODEL, "b.h5", ranks=1 + (case == "bytes")),
        not_trained("a.h5", validation="b.h5"),
        not_trained("b.h5", weights=MODEL),
    ]
    assert all(message.startswith("b.h5: ") and cause in message for message in messages)


def test_other_units_will_do_once_their_scaling_is_given():
    trained(data("a"))
    scaling = {key: [255 * value for value in settings_of("run")[key]] for key in ("mean", "std")}
    assert_allclose(predicted(data("b", FLOATS), **scaling), predicted("a.h5"), atol=1e-5)
    trained("b.h5", "tuned", weights=MODEL, normalize="measured")
    assert_allclose(settings_of("tuned")["std"], scaling["std"])


def test_a_dark_or_sparse_sample_is_not_in_other_units():
    trained(data("a"))
    dark = PIXELS[:1] // 200
    assert_array_equal(predicted(data("b", dark)), predicted(data("c", dark / np.float32(255))))
    words = np.eye(2000, dtype="f4")
    trained(save("a.h5", inputs=words[:, :999] + words[:, 1001:], labels=np.arange(2000) % 2))
    assert predicted(data("b", 3 * words[:1, :999])).shape == (1, 2)


SAME_UNITS = {
    "night": (PIXELS, PIXELS // 50),
    "a quiet class": (FLOATS - 128, (FLOATS - 128) / 50),
    "a drift": (FLOATS / 255 + 100, FLOATS / 255 + 116),
}


@pytest.mark.parametrize("case", SAME_UNITS)
def test_data_may_differ_in_the_same_units(case):
    first, other = SAME_UNITS[case]
    trained(data("a", first), validation=data("b", other))
    assert predicted("b.h5").shape == (36, 3)


def test_the_user_may_vouch_for_the_units():
    words = {"validation": data("b", FLOATS / 1000)}
    assert "check_units=false" in not_trained(data("a", FLOATS), **words)
    trained("a.h5", check_units=False, **words)
    assert "check_units=false" in not_predicted("b.h5")
    assert predicted("b.h5", check_units=False).shape == (36, 3)


def test_a_model_of_format_1_takes_the_data_that_its_round_std_did_not_suit():
    trained(data("a", PIXELS.astype("u2")), mean=0.5, std=0.25)
    expected = predicted("a.h5")
    tensors, metadata = read_safetensors(MODEL)
    del metadata["lockstep.record"]
    write_safetensors(MODEL, tensors, metadata)
    assert_array_equal(predicted("a.h5"), expected)
    assert "times larger" in not_predicted(data("b", FLOATS))


def answer(inputs, *words, status=0):
    inputs.astype("f4").tofile("floats")
    done = run(BUILD / "tests/data/answer", MODEL, "floats", *words, status=status)
    return done.stderr if status else np.array(done.stdout.split(), float).reshape(-1, 3)


def test_the_predictor_holds_to_the_record():
    trained(data("a"))
    holed = np.where(PIXELS[2, 0, 0, 1] == PIXELS, np.nan, PIXELS / 255)
    assert_allclose(answer(PIXELS / 255), predicted("a.h5"), atol=1e-6)
    assert "255 times larger" in answer(PIXELS, status=2)
    assert "outside 0 to 1" in answer(PIXELS / 127.5 - 1, status=2)
    assert answer(PIXELS, "mean=128", "std=64").shape == (36, 3)
    assert "is NaN" in answer(holed, status=2)
    with h5py.File(data("b", holed), "a") as file:
        file["inputs"].attrs["_FillValue"] = np.nan
    trained("b.h5")
    assert_allclose(answer(holed), predicted("b.h5"), atol=1e-6)


# ---- Starting weights ----


def test_weights_that_do_not_say_their_scaling_need_normalize():
    trained(data("a"), mean=0.25, std=2)
    weights = write_safetensors("w.safetensors", read_safetensors(MODEL)[0])
    assert "set normalize" in not_trained("a.h5", weights=weights, ranks=2)
    assert "set normalize" in not_trained("a.h5", weights=weights, mean=0)
    expected = [
        ({"weights": MODEL}, [0.25], [2]),
        ({"normalize": "none"}, [0], [1]),
        ({"normalize": "none", "std": 3}, [0], [3]),
        ({"normalize": "imagenet"}, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
        ({"normalize": "measured"}, PIXELS.mean((0, 1, 2)) / 255, PIXELS.std((0, 1, 2)) / 255),
    ]
    for settings, mean, std in expected:
        trained("a.h5", "tuned", **{"weights": weights} | settings)
        assert_allclose([settings_of("tuned")[key] for key in ("mean", "std")], [mean, std], 1e-6)


def test_imagenet_s_numbers_are_for_pixels_of_any_channels():
    trained(data("a", PIXELS[..., 0]), normalize="imagenet")
    assert settings_of("run")["mean"] == pytest.approx([0.449])
    trained(data("a", PIXELS[..., [0, 1, 2, 0]]), normalize="imagenet")
    assert settings_of("run")["mean"] == [0.485, 0.456, 0.406, 0.485]
    assert "times larger" in not_trained(data("b", FLOATS), normalize="imagenet")


# ---- Names and axes ----


def test_the_datasets_of_training_are_taken_where_there_are_more():
    trained(save("a.h5", rgb=PIXELS, kind=LABELS))
    save("b.h5", rgb=PIXELS, depth=PIXELS[::-1], kind=LABELS, site=LABELS[::-1])
    assert evaluated("b.h5") == evaluated("a.h5") == evaluated(data("c"))


def test_a_fault_in_the_named_labels_brings_no_others():
    trained(save("a.h5", x=PIXELS, coarse=LABELS, labels=LABELS[::-1]), labels="coarse")
    save("b.h5", x=PIXELS, coarse=LABELS + 1, labels=LABELS)
    assert "the label 3 is not one of the model's" in refusal("eval", MODEL, "b.h5")


def test_the_order_of_axes_is_that_of_training():
    cubes = PIXELS[:, :3, :3]
    planes = cubes.transpose(0, 3, 1, 2)
    trained(data("planes", planes), layout="nchw")
    assert_array_equal(predicted("planes.h5"), predicted(data("cubes", cubes), layout="nhwc"))
    trained(data("a"))
    expected = predicted("a.h5")
    assert_array_equal(predicted(data("b", PIXELS.transpose(0, 3, 1, 2))), expected)
    assert "first or last" in not_predicted(data("flat", PIXELS.reshape(36, -1)))
    assert_array_equal(predicted("flat.h5", layout="nhwc"), expected)


def test_fine_tuning_reads_arrays_as_the_parent_did():
    flat = data("flat", PIXELS.reshape(36, -1))
    trained(flat, layers=POOLED, shape=[3, 8, 12], layout="nhwc")
    trained(flat, "tuned", layers=POOLED, weights=MODEL, learning_rate=0)
    assert_array_equal(predicted(flat, "tuned/model.safetensors"), predicted(flat))
    trained(data("a"), layers=POOLED, image_size=6)
    trained("a.h5", "tuned", layers=POOLED, weights=MODEL)
    assert settings_of("tuned")["shape"] == [3, 6, 6]


# ---- Geometry ----


def photos(folder, size=None):
    for index, (pixels, label) in enumerate(zip(PIXELS, LABELS, strict=True)):
        os.makedirs(f"{folder}/{label}", exist_ok=True)
        image = Image.fromarray(pixels)
        image.resize(size or image.size).save(f"{folder}/{label}/{index:02}.png")
    return folder


def shrunk_whole(folder):
    paths = sorted(Path(folder).rglob("*.png"))
    return data("shrunk", np.stack([Image.open(p).resize((12, 8), Image.BILINEAR) for p in paths]))


def exported():
    lockstep("export", MODEL, "--out", "m.onnx")
    return {entry.key: json.loads(entry.value) for entry in onnx.load("m.onnx").metadata_props}


@pytest.mark.parametrize("source", [photos, data])
def test_a_model_of_whole_images_is_shown_whole_images(source):
    trained(source("same"), validation=photos("other", (30, 40)), learning_rate=0)
    assert_allclose(predicted("other"), predicted(shrunk_whole("other")), atol=0.01)
    assert np.abs(predicted("other", resize=9) - predicted("other")).max() > 0.05
    assert metrics("run", "epoch")[0]["validation_loss"] == pytest.approx(
        evaluated("other")["loss"]
    )
    assert exported() == {"classes": ["0", "1", "2"], "resize": 8, "whole": True}
    assert json.loads(lockstep("inspect", MODEL, "--json").stdout)["whole"]


def test_an_export_names_its_columns():
    Path("a.csv").write_text("mass,label,age\n1.5,0,50\n2,1,-50\n")
    trained("a.csv")
    assert exported() == {"classes": ["0", "1"], "columns": ["mass", "age"], "divisor": 1}


@pytest.mark.parametrize("geometry", [{}, {"image_size": 6, "resize": 8}], ids=["whole", "cropped"])
def test_fine_tuning_keeps_the_geometry(geometry):
    trained(photos("same"), layers=POOLED, **geometry)
    options = {"layers": POOLED, "weights": MODEL, "learning_rate": 0, "steps": 1}
    trained(photos("other", (30, 40)), "tuned", **options)
    expected = predicted("other")
    assert_array_equal(predicted("other", "tuned/model.safetensors"), expected)
    train("c.yaml", "tuned", train="other", **options | {"steps": 2})
    train("tuned/config.yaml", "again")
    for folder in ("tuned", "again"):
        assert_array_equal(predicted("other", f"{folder}/model.safetensors"), expected)
    trained("other", "tuned", image_size=10, **options)
    assert settings_of("tuned")["shape"] == [3, 10, 10]


# ---- The split ----


def test_eval_and_predict_take_the_rows_that_were_held_out():
    labels = np.where(np.arange(36) < 2, 3, LABELS)
    save("a.h5", inputs=PIXELS, labels=labels)
    summary = trained("a.h5", validation_split=0.15, seed=5)
    assert json.loads(read_safetensors(MODEL)[1]["lockstep.record"])["split"]["exceptions"]
    found = evaluated("a.h5", validation_split=0.15, ranks=2)
    assert found["confusion"] == summary["confusion"]
    assert found["loss"] == pytest.approx(metrics("run", "epoch")[0]["validation_loss"])

    save("unlabelled.h5", inputs=PIXELS)
    rows = predicted("unlabelled.h5", dataset="index", validation_split=0.15)
    assert_array_equal(np.bincount(labels[rows]), np.sum(summary["confusion"], 1))
    assert_allclose(predicted("a.h5", validation_split=0.15), predicted("a.h5")[rows], 1e-6)
    lockstep("predict", MODEL, "a.h5", "validation_split=0.15", "--out", "a.csv")
    assert_array_equal(np.loadtxt("a.csv", delimiter=",", skiprows=1)[:, 0], rows)
    longer = train("c.yaml", "run", train="a.h5", validation_split=0.15, seed=5, epochs=2)
    assert_array_equal(np.sum(longer["confusion"], 1), np.sum(summary["confusion"], 1))


def test_rows_that_were_not_held_out_do_not_pass_for_them():
    trained(data("a"), validation_split=0.25)
    assert "validation_split=0.25 seed=0" in not_predicted("a.h5", validation_split=0.5)
    assert "seed=0" in not_predicted("a.h5", validation_split=0.25, seed=1)
    assert "length differs" in not_predicted(data("b", PIXELS[:30]), validation_split=0.25)
    save("b.h5", inputs=PIXELS[::-1], labels=LABELS[::-1])
    assert "labels differ" in refusal("eval", MODEL, "b.h5", "validation_split=0.25")
    trained("a.h5")
    assert "no rows held out" in not_predicted("a.h5", validation_split=0.25)


# ---- Files of format 1 ----


@pytest.fixture
def released():
    shutil.copytree(RELEASED, ".", dirs_exist_ok=True)
    with h5py.File("data.h5") as file:
        return file["inputs"][()]


def test_a_released_model_goes_by_its_mean_and_std_and_needs_its_seed(released):
    model = "model.safetensors"
    assert "255 times larger" in not_predicted(save("b.h5", x=released.astype("f4")), model)
    assert "seed=0" in not_predicted("data.h5", model, validation_split=0.25)
    found = evaluated("data.h5", model, validation_split=0.25, seed=0)
    assert found["confusion"] == [[0, 2, 1], [0, 1, 0], [0, 0, 0]]


def test_a_released_run_that_ignored_a_scale_goes_on_as_it_would_have(released):
    with h5py.File("data.h5", "a") as file:
        file["inputs"].attrs.update(scale_factor=0.5, add_offset=-40)
    lockstep("train", "recipe.yaml", "output=.", "steps=4")
    lockstep("train", "recipe.yaml", "output=.")
    expected = json.loads(Path("expected.json").read_text())["later_losses"]
    assert [line["loss"] for line in metrics(".", "step")] == pytest.approx(expected, 1e-3)


def test_a_damaged_record_is_refused():
    trained(data("a"), validation_split=0.25)
    tensors, metadata = read_safetensors(MODEL)
    record = json.loads(metadata["lockstep.record"])
    for change in ({"std": [1]}, {"split": record["split"] | {"exceptions": [36]}}, {"whole": 2}):
        write_safetensors(
            MODEL, tensors, metadata | {"lockstep.record": json.dumps(record | change)}
        )
        assert "its record of the data is not whole" in not_predicted("a.h5")


def test_a_run_whose_last_validation_is_not_finite_fails():
    spiked = np.tile(FLOATS[:, 0, 0], (200, 1))
    spiked[300] = 3e38
    save("a.h5", inputs=FLOATS[:, 0, 0], labels=LABELS)
    save("b.h5", inputs=spiked, labels=np.tile(LABELS, 200))
    words = ["train=a.h5", "validation=b.h5", "output=run", "mean=0", "std=0.01", "learning_rate=0"]
    assert "last validation loss is not finite" in refusal("train", "c.yaml", *words, status=1)
    assert not Path(MODEL).exists()
