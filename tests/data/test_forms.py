"""The same samples, stored in each of the ways that HDF5 files are published."""

import fcntl
import shutil

import h5py
import numpy as np
import pytest
from delivery import complaint, deliver, save
from harness import images
from numpy.testing import assert_allclose, assert_array_equal

PIXELS, LABELS = images(60, shape=(10, 12, 3))
GREY = PIXELS[..., :1]


def assert_delivers(found, inputs=PIXELS, targets=LABELS):
    assert_array_equal(found.inputs, inputs)
    assert_array_equal(found.targets, targets)


STORAGE = {
    "contiguous": {},
    "a row a chunk": {"chunks": (1, 10, 12, 3)},
    "ragged chunks": {"chunks": (7, 3, 5, 2)},
    "gzip": {"compression": "gzip"},
    "all filters": {"compression": "gzip", "shuffle": True, "fletcher32": True},
    "lzf": {"compression": "lzf"},
}


@pytest.mark.parametrize("storage", STORAGE)
def test_storage(tmp_path, storage):
    labels = LABELS, STORAGE[storage] | {"chunks": True}
    assert_delivers(deliver(save(tmp_path / "a.h5", x=(PIXELS, STORAGE[storage]), y=labels)))


def test_a_missing_filter_is_named_with_its_package(tmp_path):
    with h5py.File(save(tmp_path / "a.h5", labels=LABELS), "a") as file:
        blosc = {"compression": 32001, "allow_unknown_filter": True, "chunks": PIXELS.shape}
        inputs = file.create_dataset("inputs", PIXELS.shape, "u1", **blosc)
        inputs.id.write_direct_chunk((0, 0, 0, 0), b"packed")
    message = complaint(tmp_path / "a.h5", env={"HDF5_PLUGIN_PATH": str(tmp_path)})
    assert "Blosc" in message and "hdf5-filter-plugin-blosc-serial" in message


def test_lzf_with_long_and_overlapping_copies(tmp_path):
    inputs = np.repeat(PIXELS.reshape(60, -1) // 64, np.arange(360) % 90 // 9, 1).astype("u2")
    inputs[::3] = 7
    path = save(tmp_path / "a.h5", inputs=(inputs, {"compression": "lzf", "shuffle": True}))
    assert path.stat().st_size < inputs.nbytes / 3
    assert_array_equal(deliver(path, targets="none").inputs[:, 0, 0], inputs)


@pytest.mark.parametrize("kind", ["i1", ">i2", "u4", "<i4", ">u8", "f2", ">f2", ">f4", "f8", "?"])
def test_other_numbers_become_floats(tmp_path, kind):
    stored = (PIXELS // 2).astype(kind)
    found = deliver(save(tmp_path / "a.h5", inputs=stored, labels=LABELS))
    assert found.stored == "f4"
    assert_delivers(found, stored.astype("f4"))


def test_equal_scaled_values_measure_the_same(tmp_path):
    forms = [PIXELS, (257 * PIXELS.astype(int)).astype(">u2"), PIXELS.astype("f4") / 255]
    forms.append(PIXELS.transpose(0, 3, 1, 2))
    found = [deliver(save(tmp_path / "a.h5", inputs=form, labels=LABELS)) for form in forms]
    assert_delivers(found[1], forms[1])
    assert all(each.moments == found[0].moments for each in found)
    scaled = PIXELS / 255
    assert_allclose(found[0].moments, [*scaled.mean((0, 1, 2)), *scaled.std((0, 1, 2))], 1e-6)


SIGNALS = PIXELS.reshape(60, 1, 60, 6)
BANDS = np.tile(PIXELS[:, :, :10], 5)[..., :13]
AXES = {
    "NHW": (GREY[..., 0], {}, GREY, 2),
    "N1HW": (GREY.transpose(0, 3, 1, 2), {}, GREY, 2),
    "NCHW": (PIXELS.transpose(0, 3, 1, 2), {}, PIXELS, 2),
    "13 bands last": (BANDS, {}, BANDS, 2),
    "13 bands first": (BANDS.transpose(0, 3, 1, 2), {}, BANDS, 2),
    "flat": (PIXELS.transpose(0, 3, 1, 2).reshape(60, -1), {"shape": [3, 10, 12]}, PIXELS, 2),
    "flat NHWC": (PIXELS.reshape(60, -1), {"shape": [3, 10, 12], "layout": "nhwc"}, PIXELS, 2),
    "vectors": (PIXELS.reshape(60, -1), {}, PIXELS.reshape(60, 1, 1, -1), 0),
    "NLC": (SIGNALS[:, 0], {}, SIGNALS, 1),
    "NCL": (SIGNALS[:, 0].transpose(0, 2, 1), {"layout": "ncl"}, SIGNALS, 1),
}


@pytest.mark.parametrize("name", AXES)
def test_axes(tmp_path, name):
    stored, settings, expected, axes = AXES[name]
    found = deliver(save(tmp_path / "a.h5", inputs=stored, labels=LABELS), **settings)
    assert found.axes == axes
    assert_delivers(found, expected)


NAMES = ["ant", "bee", "café", "dog", "eel"]
TWO_WAYS = np.where((LABELS == 2) & (np.arange(60) < 30), 5, LABELS)
LABEL_FORMS = {
    "floats": (LABELS.astype(">f4"), []),
    "(N,1,1,1)": (LABELS.reshape(-1, 1, 1, 1), []),
    "(1,N)": (LABELS[None], []),
    "one-hot": (np.eye(5)[LABELS], []),
    "one-hot booleans": (np.eye(5, dtype=bool)[LABELS], []),
    "digits as text": (LABELS.astype("S"), []),
    "from 1": (LABELS + 1, ["1", "2", "3", "4", "5"]),
    "sparse": (np.array([-1, 2, 9, 10, 300])[LABELS], ["-1", "2", "9", "10", "300"]),
    "strings": (np.array(NAMES, h5py.string_dtype())[LABELS], NAMES),
    "accents apart": (np.array([*NAMES, "cafe\u0301"], h5py.string_dtype())[TWO_WAYS], NAMES),
    "fixed strings": (np.array([name.encode() for name in NAMES])[LABELS], NAMES),
}


@pytest.mark.parametrize("form", LABEL_FORMS)
def test_labels(tmp_path, form):
    labels, names = LABEL_FORMS[form]
    found = deliver(save(tmp_path / "a.h5", inputs=PIXELS, labels=labels))
    assert (found.names, found.counts) == (names, [12] * 5)
    assert_delivers(found)


def test_booleans_unused_classes_and_targets(tmp_path):
    path = save(tmp_path / "a.h5", inputs=PIXELS, labels=LABELS > 1, at=PIXELS[:, 0, 0] / 8)
    found = deliver(path, classes=4)
    assert (found.names, found.counts) == ([], [24, 36, 0, 0])
    assert_delivers(deliver(path, targets="values", labels="at"), targets=PIXELS[:, 0, 0] / 8)


@pytest.mark.parametrize("twin", ["Café", "café.", "ｃafé"])
def test_labels_that_look_alike_are_mentioned(tmp_path, twin):
    names = np.array([*NAMES[:4], twin], h5py.string_dtype())
    said = deliver(save(tmp_path / "a.h5", inputs=PIXELS, labels=names[LABELS])).said
    assert f"'{twin}' (12 samples)" in said and "'café' (12 samples)" in said


def test_names_are_found_or_listed(tmp_path):
    path = tmp_path / "a.h5"
    save(path, train_set_x=PIXELS, train_set_y=LABELS[None], list_classes=[b"a", b"b"])
    assert_delivers(deliver(path))
    save(
        path, **{"train/data": PIXELS, "train/target": LABELS, "test/data": GREY, "test/y": LABELS}
    )
    assert_delivers(deliver(f"{path}:train"))
    assert_delivers(deliver(path, inputs="test/data", labels="test/y"), GREY)
    assert "/test/data uint8 (60, 10, 12, 1), /test/y" in complaint(path)
    assert "no group named 'val'" in complaint(f"{path}:val")


def test_a_shard_of_one_row(tmp_path):
    path = save(tmp_path / "a.h5", x=PIXELS[:1].reshape(1, -1), y=LABELS[:1, None])
    assert_delivers(deliver(path, classes=5), PIXELS[:1].reshape(1, 1, 1, -1), LABELS[:1])


def test_many_files_some_empty_with_labels_apart(tmp_path):
    for name, rows in {"b": slice(25, 25), "c": slice(25, 60), "a": slice(25)}.items():
        save(tmp_path / f"x-{name}.h5", x=PIXELS[rows])
        save(tmp_path / f"y-{name}.h5", y=LABELS[rows].reshape(-1, 1, 1, 1))
    assert_delivers(deliver(tmp_path / "x-*.h5", train_labels=tmp_path / "y-*.h5"))
    save(tmp_path / "x-d.h5")
    assert_array_equal(deliver(tmp_path / "x-*.h5", targets="none").inputs, PIXELS)


@pytest.mark.parametrize("axes", [(0, 3, 2, 1), (3, 2, 1, 0)], ids=["HxWxCxN", "NxHxWxC"])
def test_matlab(tmp_path, axes):
    path = tmp_path / "a.mat"
    with h5py.File(path, "w", userblock_size=512) as file:
        file.create_dataset("X", data=PIXELS.transpose(axes), compression="gzip")
        file["y"] = LABELS[None] + 1.0
        for array in file.values():
            array.attrs["MATLAB_class"] = np.bytes_("double")
    with open(path, "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")
    assert_delivers(deliver(path))


def test_virtual_datasets(tmp_path):
    layout = h5py.VirtualLayout(PIXELS.shape, PIXELS.dtype)
    for name, rows in {"a.h5": slice(30), "b.h5": slice(30, 60)}.items():
        save(tmp_path / name, x=PIXELS[rows])
        layout[rows] = h5py.VirtualSource(name, "x", shape=(30, 10, 12, 3))
    with h5py.File(save(tmp_path / "all.h5", labels=LABELS), "a") as file:
        file.create_virtual_dataset("inputs", layout)
    assert_delivers(deliver(tmp_path / "all.h5"))
    (tmp_path / "b.h5").unlink()
    assert "source b.h5 is missing" in complaint(tmp_path / "all.h5")


def test_no_lock_is_needed(tmp_path):
    with open(save(tmp_path / "a.h5", inputs=PIXELS, labels=LABELS)) as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        assert_delivers(deliver(file.name))


def test_the_fingerprint_follows_the_content_and_not_the_path(tmp_path):
    path = save(tmp_path / "a.h5", inputs=PIXELS, labels=LABELS)
    others = [shutil.copy(path, tmp_path / "b.h5")]
    others.append(save(tmp_path / "c.h5", inputs=255 - PIXELS, labels=LABELS))
    others.append(save(tmp_path / "d.h5", inputs=PIXELS, labels=LABELS[::-1]))
    same = [deliver(other).fingerprint == deliver(path).fingerprint for other in others]
    assert same == [True, False, False]


def changed(array, place, value, kind="f4"):
    array = array.astype(kind)
    array[place] = value
    return array


FAULTS = {
    "/inputs has 60 samples, but /labels in the same file has 59 labels": {"labels": LABELS[:59]},
    "row 41: the label 17 is not in 0 to 4": {"labels": changed(LABELS, 41, 17, "i8")},
    "row 7: the label -1 is not in 0 to 4": {"labels": changed(LABELS, 7, -1, "i1")},
    "row 9: the label 2.5 is not a whole number": {"labels": changed(LABELS, 9, 2.5)},
    "row 9: the label is NaN": {"labels": changed(LABELS, 9, np.nan)},
    "row 3: the label's 5 values are not one-hot": {"labels": changed(np.eye(5)[LABELS], 3, 0.2)},
    "row 2: the label is not UTF-8": {"labels": changed(LABELS, 2, b"caf\xe9", "S4")},
    "row 53: value 42 of the input is NaN": {"inputs": changed(PIXELS, (53, 1, 2, 0), np.nan)},
    "row 0: value 0 of the input is too large": {"inputs": changed(PIXELS, 0, 1e300, "f8")},
    "which axis of samples stored as (6, 10, 6)": {"inputs": PIXELS.reshape(60, 6, 10, 6)},
    "holds no samples": {"inputs": PIXELS[:0], "labels": LABELS[:0]},
}


@pytest.mark.parametrize("message", FAULTS)
def test_faults_are_named(tmp_path, message):
    path = save(tmp_path / "a.h5", **{"inputs": PIXELS, "labels": LABELS} | FAULTS[message])
    said = complaint(path, classes=5)
    assert said.startswith(str(path)) and message in said


def test_one_rank_meets_a_nan_and_all_stop(tmp_path):
    inputs = changed(np.zeros((90, 5000)), (77, 4), np.nan)
    path = save(tmp_path / "a.h5", inputs=inputs, labels=np.arange(90) % 2)
    options = {"order": "training", "shuffle_buffer": "500KiB", "batch_size": 16}
    assert "row 77: value 4 of the input is NaN" in complaint(path, ranks=3, **options)


def test_files_that_are_not_whole(tmp_path):
    path = save(tmp_path / "a.h5", inputs=PIXELS, labels=LABELS)
    path.write_bytes(path.read_bytes()[:9000])
    assert f"{path}: the file is cut off" in complaint(path, ranks=2)
    path.write_text("<!DOCTYPE html><title>Quota exceeded</title>")
    assert f"{path}: not an HDF5 file but an HTML page" in complaint(path)
    assert "b.h5: no such file" in complaint(tmp_path / "b.h5")

    with h5py.File(save(path, inputs=(PIXELS, STORAGE["gzip"]), labels=LABELS), "r") as file:
        chunk = file["inputs"].id.get_chunk_info(1)
    with open(path, "r+b") as file:
        file.seek(chunk.byte_offset + 10)
        file.write(bytes(50))
    assert "damaged" in complaint(path)


def test_absurd_sizes_are_refused(tmp_path):
    with h5py.File(save(tmp_path / "a.h5", labels=LABELS), "a") as file:
        file.create_dataset("inputs", (60, 2**25, 2**25), "u1", chunks=(1, 8, 8))[0, 0, 0] = 1
    assert "claims the shape (60, 33554432, 33554432)" in complaint(tmp_path / "a.h5")


def test_files_must_be_alike(tmp_path):
    save(tmp_path / "a.h5", inputs=PIXELS, labels=LABELS)
    save(tmp_path / "b.h5", inputs=PIXELS / 255, labels=LABELS)
    assert "b.h5: its samples are float64 (10, 12, 3), but those of" in complaint(tmp_path)
