"""Data that would pass for what was meant, and give a wrong result without a word."""

import csv
import shlex
from pathlib import Path

import h5py
import numpy as np
import pytest
from delivery import complaint, deliver, save
from harness import images, lockstep, refusal, train
from image_files import png, tiff
from numpy.testing import assert_array_equal
from workbench import MODEL, evaluated, not_predicted, not_trained, predicted, trained

pytestmark = pytest.mark.usefixtures("workbench")
PIXELS, LABELS = images(60, shape=(8, 8, 3), classes=3)
GREY, BOXES = PIXELS[..., 0], PIXELS[:, 0, :4, 0] / 1.0


def npz(path, **arrays):
    np.savez(path, **arrays)
    return path


def write(name, data):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(data)


either_container = pytest.mark.parametrize(("store", "ending"), [(save, "h5"), (npz, "npz")])


# ---- Other datasets ----


def test_inputs_that_cannot_be_read_are_not_passed_over():
    with h5py.File(save("a.h5", meta=BOXES, labels=LABELS), "a") as file:
        file.create_dataset("audio", (60,), h5py.vlen_dtype("f4"))[0] = np.ones(50)
    with h5py.File(save("a.mat", bbox=BOXES.T, labels=LABELS[None]), "a") as file:
        cell = file.create_dataset("#refs#/a", data=GREY[0])
        file["scans"] = np.full((60, 1), cell.ref, h5py.ref_dtype)
    with h5py.File(save("b.mat", bbox=BOXES.T, labels=LABELS[None]), "a") as file:
        file.create_group("X").attrs["MATLAB_sparse"] = 60
    assert "cannot tell which dataset holds the inputs" in complaint("a.h5")
    assert "/scans of a type that is not read" in complaint("a.mat")
    assert "/X is a sparse array" in complaint("b.mat")
    assert_array_equal(deliver("a.h5", inputs="meta").targets, LABELS)
    with h5py.File("a.h5", "a") as file:
        file.move("meta", "features")
    assert_array_equal(deliver("a.h5").targets, LABELS)


@either_container
@pytest.mark.parametrize("told", [{}, {"inputs": "rgb", "labels": "fine"}], ids=["found", "told"])
def test_only_a_plain_name_stands_in_for_that_of_training(store, ending, told):
    trained(store(f"a.{ending}", rgb=PIXELS, fine=LABELS), **told)
    expected, other = evaluated(f"a.{ending}"), f"b.{ending}"
    for name in ("coarse", "coarse_labels"):
        store(other, rgb=PIXELS, **{name: LABELS})
        assert "'fine'" in refusal("eval", MODEL, other)
    assert evaluated(other, labels="coarse_labels") == expected
    assert predicted(other).shape == (60, 3)
    assert "'rgb'" in not_predicted(store(other, depth=PIXELS))
    assert evaluated(store(other, RGB_test=PIXELS, y_test=LABELS)) == expected


def test_validation_is_held_to_the_names_but_fine_tuning_is_not():
    save("b.h5", depth=PIXELS, coarse=LABELS)
    said = not_trained(npz("a.npz", x=PIXELS, fine=LABELS), ranks=2, validation="b.h5")
    assert said.rstrip().endswith("validation_labels=b.h5:coarse")
    trained(
        save("a.h5", rgb=PIXELS, fine=LABELS),
        validation="b.h5:depth",
        validation_labels="b.h5:coarse",
    )
    trained("b.h5", "tuned", weights=MODEL)


@either_container
def test_one_file_holds_both_sides(store, ending):
    test = {"X_test": PIXELS[::-1], "y_test": LABELS[::-1]}
    both = store(f"all.{ending}", X_train=PIXELS, y_train=LABELS, **test)
    trained(f"{both}:train", validation=f"{both}:test")
    expected = evaluated(save("test.h5", **test))
    assert evaluated(f"{both}:test") == evaluated(f"{both}:X_test") == expected
    assert "cannot tell" in refusal("eval", MODEL, both)
    trained(both, inputs="X_train", labels="y_train", validation=f"{both}:X_test")
    assert evaluated(f"{both}:X_test") == expected
    store(both, X_train=PIXELS, y_train=LABELS, X_test=PIXELS[::-1])
    assert "different sides" in refusal("eval", MODEL, f"{both}:X_test")
    assert "found no labels" in not_trained(f"{both}:X_test")


# ---- Rows that were never written ----


@pytest.mark.parametrize("blank", [slice(30, 60), slice(58, 60), slice(20, 28)])
def test_a_half_written_npy(blank):
    pixels = PIXELS.copy()
    pixels[blank] = 0
    np.save("x.npy", pixels)
    np.save("y.npy", LABELS)
    cause = f"x.npy: row {blank.start} and those next after it are blank"
    assert cause in not_trained("x.npy", train_labels="y.npy")
    assert cause in refusal("pack", "x.npy", "--out", "x.h5")
    lockstep("pack", "x.npy", "unwritten=fill", "--out", "x.h5")
    pixels[blank.start - 3] = 0  # so it is sparse
    np.save("x.npy", pixels)
    trained("x.npy", train_labels="y.npy")


@either_container
def test_half_written_labels(store, ending):
    name, labels = f"a.{ending}", np.where(np.arange(60) < 20, LABELS + 1, 0)
    assert "row 20 and all after it have the label 0" in not_trained(store(name, x=GREY, y=labels))
    trained(name, unwritten="fill")
    trained(name, ignore_label=0)
    trained(store(name, x=GREY, y=np.sort(labels)[::-1]))
    trained(store(name, x=GREY, y=np.maximum(labels - 1, 0)))


# ---- Axes ----


def netcdf(path, dimensions, values):
    with h5py.File(save(path, t2m=values, label=LABELS), "a") as file:
        for axis, name in enumerate(dimensions.split()):
            scale = file.create_dataset(name, data=np.arange(values.shape[axis]))
            scale.make_scale()
            file["t2m"].dims[axis].attach_scale(scale)
    return path


def test_dimensions_keep_their_order():
    trained(netcdf("a.nc", "time lat lon band", PIXELS))
    planes = netcdf("b.nc", "valid_time band lat lon", PIXELS.transpose(0, 3, 1, 2))
    assert_array_equal(predicted(planes), predicted("a.nc"))
    turned = netcdf("c.nc", "valid_time lon lat band", PIXELS.transpose(0, 2, 1, 3))
    for said in (
        not_predicted(turned),
        not_trained("a.nc", ranks=2, validation=turned),
        not_trained(["a.nc", turned]),
    ):
        assert "(valid_time,lon,lat,band)" in said and "(time,lat,lon,band)" in said


@pytest.mark.parametrize(
    ("inputs", "shape", "meant"),
    [
        (PIXELS, [8, 8, 3], [3, 8, 8]),
        (GREY, [8, 8, 1], [1, 8, 8]),
        (PIXELS.reshape(60, -1), [8, 8, 3], [3, 8, 8]),
        (PIXELS.reshape(60, 64, 3), [64, 3], [3, 64]),
    ],
)
def test_a_shape_with_its_channels_last(inputs, shape, meant):
    save("a.h5", x=inputs, y=LABELS)
    assert f"set shape={meant}" in complaint("a.h5", shape=shape)
    last = "layout=nhwc" if len(shape) == 3 else "layout=nlc"
    assert f"set shape={meant}" in refusal("pack", "a.h5", f"shape={shape}", last, "--out", "b.h5")
    assert deliver("a.h5", shape=meant).shape[2] == meant[0]


def test_that_many_channels_may_be_meant():
    trained(save("a.h5", x=PIXELS, y=LABELS), shape=[8, 8, 3], layout="nchw", steps=1)
    train("run/config.yaml", "run", steps=2)
    assert predicted("a.h5").shape == (60, 3)


# ---- Answers ----


def test_answers_for_several_files_say_where_they_are_from():
    trained(save("a.h5", x=PIXELS, y=LABELS))
    starts = {"jan.h5": 0, "feb.h5": 20, "mar.h5": 40}
    for name, start in starts.items():
        save(name, x=PIXELS[start : start + 20])
    lockstep("predict", MODEL, *starts, "--out", "b.csv", ranks=2)
    lockstep("predict", MODEL, *starts, "--out", "b.h5")
    rows = list(csv.DictReader(Path("b.csv").read_text().splitlines()))
    assert list(rows[0]) == ["index", "label", "probability", "file", "row"]
    samples = [starts[row["file"]] + int(row["row"]) for row in rows]
    assert samples == [*range(20, 40), *range(20), *range(40, 60)]
    with h5py.File("b.h5") as file:
        assert_array_equal(
            file["rows"] + np.vectorize(starts.get)(file["files"].asstr()[()]), samples
        )
        np.testing.assert_allclose(file["probabilities"], predicted("a.h5")[samples], atol=1e-6)


# ---- Photos ----


@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_a_fourth_band_is_not_alpha(dtype):
    for name in "ab":
        write(f"bands/{name}/0.tif", tiff(PIXELS[0][..., [0, 1, 2, 0]].astype(dtype) // 2))
        write(f"empty/{name}/0.tif", tiff(np.zeros((8, 8, 4), dtype)))
        write(f"faint/{name}/0.tif", tiff(np.full((8, 8, 4), [0, 0, 0, 100], dtype)))
    assert deliver("faint").inputs.max() == np.iinfo(dtype).max - 100
    assert "band 4 of this TIFF is marked as alpha" in not_trained("bands")
    assert deliver("empty").inputs.min() == np.iinfo(dtype).max


@pytest.mark.parametrize(("photos", "lost"), [(2, ".png"), (8, ".npy"), (150, ".npy")])
def test_class_folders_hold_one_kind(photos, lost):
    for k in range(photos):
        write(f"mix/{k % 2}/{k}.png", png(PIXELS[0]))
    for k in range(4):
        np.save(f"mix/{k % 2}/{k}.npy", PIXELS[k])
    assert f"{lost}: the class folders hold both photos and arrays" in not_trained("mix")
    trained("mix/*/*.png")


@pytest.mark.parametrize(
    "names", [("train", "test1"), ("train2017", "val_2017"), ("trainSet", "testSet")]
)
def test_numbered_sides_are_not_classes(names):
    for name in names:
        write(f"all/{name}/0.png", png(PIXELS[0]))
    assert "would be taken for classes" in complaint("all")


def test_a_row_for_one_side_does_not_label_the_other():
    for k in range(4):
        write(f"test/{k}.png", png(PIXELS[k]))
    Path("a.csv").write_text("file,label\n" + "".join(f"train/{k}.png,{k % 2}\n" for k in range(4)))
    assert "'train/0.png' names no photo in test" in not_trained("test", train_labels="a.csv")
    Path("test").rename("photos")
    trained("photos", train_labels="a.csv")


# ---- Advice ----


@pytest.mark.parametrize("name", ["my labels.csv", "y.npy"])
def test_the_command_for_labels_that_are_not_hdf5(name):
    Path("my labels.csv").write_text("label\n" + "".join(f"{label}\n" for label in LABELS))
    np.save("y.npy", LABELS)
    said = not_trained(save("x.h5", rgb=PIXELS, depth=GREY), train_labels=name, inputs="rgb")
    lockstep(*shlex.split(said.split(": lockstep ")[1]))
    assert_array_equal(deliver("packed.h5").targets, LABELS)


def test_advice_names_what_the_user_can_change():
    letters = np.array(["dry", "wet", "storm"], "S")[LABELS].view("S1").reshape(60, 5)
    assert ".astype(str)" in complaint(save("a.nc", x=GREY, label=letters))
    trained(save("a.h5", x=GREY, y=LABELS), image_size=4)
    assert "the model takes [1, 4, 4]" in not_predicted(save("b.h5", x=GREY / 255))
