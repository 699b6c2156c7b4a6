"""NetCDF's attributes, which say what stored numbers stand for."""

import h5py
import numpy as np
import pytest
from delivery import complaint, deliver, save
from harness import images, lockstep, refusal
from numpy.testing import assert_allclose, assert_array_equal
from workbench import predicted, trained

pytestmark = pytest.mark.usefixtures("workbench")
PIXELS, LABELS = images(40, shape=(6, 8, 2), classes=3)
KELVIN = 270 + PIXELS / 8 + [0, 500]
MISSING = np.random.default_rng(0).random(KELVIN.shape) < 0.1


def variable(path, values, attributes, labels=LABELS, **options):
    with h5py.File(save(path, t2m=(values, options), label=labels), "a") as file:
        file["t2m"].attrs.update(attributes)
    return path


def marked(values, mark, kind):
    return np.where(MISSING, mark, values).astype(kind)


COUNTS = (KELVIN - 500) * 8
SCALED = {"scale_factor": 0.125, "add_offset": 500}
STORED = {
    "_FillValue": (marked(KELVIN, -9999, "f4"), {"_FillValue": np.float32(-9999)}),
    "NaN": (marked(KELVIN, np.nan, "f4"), {"_FillValue": np.float32("nan")}),
    "a wider attribute": (marked(KELVIN, 1e20, "f4"), {"missing_value": 1e20}),
    "two marks": (marked(KELVIN, -1, ">f8"), {"_FillValue": -2.0, "missing_value": [-3, -1]}),
    "packed": (marked(COUNTS, -32768, "i2"), SCALED | {"_FillValue": np.int16(-32768)}),
    "valid_range": (marked(COUNTS, 9999, "i2"), SCALED | {"valid_range": np.int16([-5000, 5000])}),
    "a range in kelvin": (
        marked(COUNTS, 9999, "i2"),
        SCALED | {"valid_range": [200.0, 900.0], "missing_value": 9999},
    ),
    "_Unsigned": (
        marked(KELVIN * 64, 65535, "u2").view("i2"),
        {"scale_factor": 1 / 64, "_Unsigned": np.bytes_("true"), "_FillValue": np.int16(-1)},
    ),
}


@pytest.mark.parametrize("form", STORED)
def test_values_are_unpacked_and_missing_ones_are_not_measured(form):
    found = deliver(variable("a.nc", *STORED[form]))
    assert_array_equal(found.inputs, marked(KELVIN, np.nan, "f4"))
    present = np.ma.masked_array(KELVIN, MISSING).reshape(-1, 2)
    assert_allclose(found.moments, [*present.mean(0), *present.std(0)])


def test_the_default_fill_needs_no_attribute():
    fill = 9.969209968386869e36
    path = variable("a.nc", marked(KELVIN, fill, "f4"), {}, fillvalue=fill)
    assert_array_equal(deliver(path).inputs, marked(KELVIN, np.nan, "f4"))


def test_bytes_are_pixels_unless_they_have_a_scale():
    path = variable("a.nc", marked(PIXELS, 255, "u1"), {"_FillValue": np.uint8(255)})
    assert_array_equal(deliver(path).inputs, marked(PIXELS / 255, np.nan, "f4"))
    assert_array_equal(deliver(variable("a.nc", PIXELS, {"scale_factor": 2})).inputs, 2.0 * PIXELS)


@pytest.mark.parametrize("layout", ["nhwc", "nchw"])
@pytest.mark.parametrize("normalize", ["measured", "none"])
def test_a_missing_input_is_the_training_data_s_mean(layout, normalize):
    axes = (0, 3, 1, 2) if layout == "nchw" else (0, 1, 2, 3)
    values, attributes = STORED["packed"]
    variable("a.nc", values.transpose(axes), attributes)
    mean = np.ma.masked_array(KELVIN, MISSING).reshape(-1, 2).mean(0).data
    filled = save("filled.h5", x=marked(KELVIN, mean, "f4"), y=LABELS)
    options = {"normalize": normalize, "learning_rate": 1e-8 if normalize == "none" else 0.01}
    trained("a.nc", **options)
    assert_array_equal(predicted("a.nc"), predicted(filled))
    variable("one.nc", values[:1], attributes, LABELS[:1])
    assert_allclose(predicted("one.nc"), predicted(filled)[:1], 1e-5)


def test_pack_keeps_what_the_values_mean_and_a_notice_tells_of_gaps():
    digest = trained(variable("a.nc", *STORED["packed"]))["weights_digest"]
    lockstep("pack", "a.nc", "--out", "packed.h5")
    assert trained("packed.h5")["weights_digest"] == digest
    said = lockstep("eval", "run/model.safetensors", "a.nc").stderr
    assert "notice: a.nc: " in said and "missing become their channel's mean" in said


def test_a_folder_of_files_each_packed_its_own_way():
    variable("a.nc", COUNTS[:25].astype("i2"), SCALED, LABELS[:25])
    variable("b.nc", (KELVIN[25:] * 16).astype("i2"), {"scale_factor": 1 / 16}, LABELS[25:])
    assert_array_equal(deliver(".").inputs, KELVIN)


def test_targets_are_unpacked_and_a_missing_one_is_not_a_value():
    with h5py.File(variable("a.nc", KELVIN, {}, np.where(LABELS, LABELS, -9)), "a") as file:
        file["label"].attrs["_FillValue"] = -9
    assert f"row {np.argmin(LABELS)}: the label is missing" in complaint("a.nc")
    assert "target is NaN" in complaint("a.nc", targets="values")
    for name in (-9, "nan"):
        assert_array_equal(deliver("a.nc", ignore_label=name).ids, np.flatnonzero(LABELS))
    with h5py.File("a.nc", "a") as file:
        file["label"].attrs["scale_factor"] = 0.5
    found = deliver("a.nc", targets="values", ignore_label=-9)
    assert_array_equal(found.targets[:, 0], LABELS[LABELS > 0] / 2)


def test_attributes_that_cannot_be_meant():
    assert "/t2m: its scale_factor is 0" in complaint(variable("a.nc", PIXELS, {"scale_factor": 0}))
    assert "add_offset is not one" in complaint(variable("a.nc", PIXELS, {"add_offset": "1"}))
    assert "seem to be missing" in complaint(variable("a.nc", KELVIN, {"valid_max": 0.0}))


def test_resuming_notices_another_scale():
    trained(variable("a.nc", COUNTS.astype("i2"), SCALED), steps=1)
    variable("a.nc", COUNTS.astype("i2"), SCALED | {"add_offset": 501})
    assert "train changed" in refusal("train", "c.yaml", "train=a.nc", "output=run")
