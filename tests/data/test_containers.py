""".npz, MATLAB 5, a file for each sample, and the formats that are only named."""

import csv
import gzip
import io
import json
import pickle
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest
from delivery import complaint, deliver
from harness import PROGRAM, images, lockstep, measures_memory, refusal, run
from matlab_files import Categorical, matlab_5
from numpy.testing import assert_array_equal
from workbench import MODEL, evaluated, not_trained, predicted, trained

pytestmark = pytest.mark.usefixtures("workbench")
PIXELS, LABELS = images(24, shape=(6, 7), classes=3)
NAMES = np.array(["ant", "bee", "cöw"])
SAMPLES_LAST = PIXELS.transpose(1, 2, 0)


def npz(save=np.savez, **arrays):
    save("a.npz", **arrays)
    return "a.npz"


def mat(path="a.mat", compressed=True, order="<", **variables):
    Path(path).write_bytes(matlab_5(variables, compressed, order))
    return path


def packed(*words):
    lockstep("pack", *words, "--out", "out.h5")
    with h5py.File("out.h5") as file:
        return {name: array[()] for name, array in file.items()}


def refused(*words):
    return refusal("pack", *words, "--out", "out.h5")


def assert_whole(*words, inputs=PIXELS, labels=LABELS):
    found = packed(*words)
    assert found["inputs"].dtype == inputs.dtype
    assert_array_equal(found["inputs"], inputs)
    assert_array_equal(found["labels"], labels)


def encoded(names):
    return [name.encode() for name in names]


# ---- .npz ----


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("order", "CF")
def test_npz(save, order):
    wide = PIXELS.astype(">i2", order=order)
    assert_whole(npz(save, images=wide, labels=LABELS[:, None]), inputs=PIXELS.astype("i2"))
    assert_whole(npz(save, arr_0=PIXELS, arr_1=NAMES[LABELS]), labels=encoded(NAMES[LABELS]))


def test_npz_in_zip64(monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 10)
    npz(x=PIXELS, y=LABELS)
    assert b"PK\6\6" in Path("a.npz").read_bytes()
    assert_whole("a.npz")


def test_gzipped_npy_in_fortran_order():
    with gzip.open("x.npy.gz", "wb") as file:
        np.save(file, np.asfortranarray(PIXELS))
    assert_array_equal(packed("x.npy.gz")["inputs"], PIXELS)


def test_both_sides_of_a_split_in_one_file():
    npz(x_train=PIXELS[:12], y_train=LABELS[:12], x_test=PIXELS[12:], y_test=LABELS[12:])
    message = refused("a.npz")
    assert "/x_train uint8 (12, 6, 7)" in message and "inputs=NAME" in message
    assert "has nothing named 'val'" in refused("a.npz:val")
    rest = {"inputs": PIXELS[12:], "labels": LABELS[12:]}
    assert_whole("a.npz:test", **rest)
    assert_whole("a.npz:x_test", **rest)
    assert_whole("a.npz", "inputs=x_test", "labels=y_test", **rest)
    assert_whole("a.npz:x_test", "--labels", "a.npz:y_test", **rest)
    assert np.sum(trained("a.npz:train", validation="a.npz:test")["confusion"]) == 12


def test_labels_in_a_container_are_certain_or_refused():
    assert "found no labels" in not_trained(npz(x=PIXELS, fold=LABELS))
    assert "may be an index" in refused(npz(x=PIXELS, depth=np.arange(24) * 10))
    assert "has 24 samples, but a.npz:y.npy has 23 labels" in refused(npz(x=PIXELS, y=LABELS[1:]))
    message = refused(npz(x=PIXELS, y=NAMES[LABELS].astype(object), site=LABELS))
    assert "/y holds objects" in message and "astype()" in message
    message = refused(mat(X=PIXELS, Y=Categorical(), site=LABELS))
    assert "/Y is sparse, complex, an object" in message
    assert_whole("a.mat", "labels=site")


@pytest.mark.parametrize("order", "CF")
def test_a_damaged_npz(order):
    data = Path(npz(x=PIXELS.astype("u1", order=order), y=LABELS)).read_bytes()
    Path("a.npz").write_bytes(data[:500] + bytes([data[500] ^ 1]) + data[501:])
    assert "a.npz:x.npy: cannot read the zip archive: CRC error" in refused("a.npz")
    Path("a.npz").write_bytes(data[:-100])
    assert "a.npz: the zip archive is cut off" in refused("a.npz")


# ---- MATLAB 5 ----


@pytest.mark.parametrize("compressed, order", [(True, "<"), (False, "<"), (True, ">")])
@pytest.mark.parametrize("stored", [PIXELS, SAMPLES_LAST], ids=["first", "last"])
def test_matlab_5(stored, compressed, order):
    assert_whole(mat("a.mat", compressed, order, X=stored, y=LABELS[:, None].astype("f8")))
    assert_array_equal(packed(mat("a.mat", compressed, order, X=stored / 7))["inputs"], PIXELS / 7)


def test_labels_as_matlab_keeps_them():
    assert_whole(mat(X=PIXELS, y=LABELS))
    assert_whole(mat(X=SAMPLES_LAST, T=np.eye(3)[LABELS].T), labels=np.eye(3)[LABELS])
    assert_whole(mat(X=PIXELS), "--labels", mat("y.mat", y=LABELS))
    names = np.array(["ant", "é😀", "bumblebee"])[LABELS]
    for stored in (names, list(names)):
        assert_whole(mat(meas=PIXELS, species=stored), labels=encoded(names))
    sides = {"train": {"images": PIXELS, "labels": LABELS}, "test": {"images": PIXELS[:2]}}
    assert_whole(mat(dataset=sides, title="digits") + ":train")


def test_the_axis_of_samples_in_matlab():
    wide = PIXELS.reshape(24, 42)
    assert_whole(mat(X=wide, y=LABELS), inputs=wide)
    trained("a.mat")
    for few in (wide[:2], wide[:2].T):
        assert_array_equal(predicted(mat("few.mat", X=few)), predicted("a.mat")[:2])
    assert "either may be the samples" in refused(mat(X=wide[:, :24], y=LABELS))


@pytest.mark.parametrize("compressed", [True, False])
def test_a_damaged_matlab_file(compressed):
    data = matlab_5({"y": LABELS, "X": PIXELS}, compressed)
    Path("a.mat").write_bytes(data[:-9])
    assert "a.mat: the MATLAB file is cut off" in refused("a.mat")
    more_rows = data.replace(np.int32([24, 6, 7]).tobytes(), np.int32([24, 6, 8]).tobytes())
    Path("a.mat").write_bytes(data[:-9] + bytes(9) if compressed else more_rows)
    assert "a.mat: the MATLAB file is damaged" in refused("a.mat")


@measures_memory
@pytest.mark.parametrize("write", [mat, lambda **arrays: npz(np.savez_compressed, **arrays)])
def test_memory_does_not_follow_a_container(write):
    peaks = []
    for rows in (5000, 25000):
        words = ["pack", write(x=np.zeros((rows, 2000), "u1", order="F")), "--out", "out.h5"]
        peaks.append(int(run("/usr/bin/time", "-f%M", PROGRAM, *words).stderr.split()[-1]))
    assert peaks[1] - peaks[0] < 4096


# ---- A file for each sample ----

ORDER = sorted(range(24), key=str)  # of the names 0.npy, 1.npy, 10.npy ...
WRITERS = {
    "npy": lambda path, x: np.save(path, x),
    "npz": lambda path, x: np.savez(path, x=x, spacing=[1.0, 2.0]),
    "mat": lambda path, x: mat(path, x=x),
}


def one_by_one(place, suffix="npy"):
    for row, pixels in enumerate(PIXELS):
        Path(place(row)).mkdir(parents=True, exist_ok=True)
        WRITERS[suffix](f"{place(row)}/{row}.{suffix}", pixels)


def in_classes(suffix="npy"):
    one_by_one(lambda row: f"root/{NAMES[LABELS[row]]}", suffix)


def table(path, header, rows):
    Path(path).write_text("".join(f"{row}\n" for row in [header, *rows]))
    return path


@pytest.mark.parametrize("suffix", WRITERS)
def test_class_folders(suffix):
    in_classes(suffix)
    order = sorted(ORDER, key=LABELS.__getitem__)
    found = deliver("root", ranks=2)
    assert found.names == list(NAMES)
    assert_array_equal(found.inputs[..., 0], PIXELS[order])
    assert_array_equal(found.targets, LABELS[order])


def test_slips_in_class_folders():
    in_classes()
    for path, message in [
        ("root/bee/odd.npy", "root/bee/odd.npy: its rows are uint8 (6, 6)"),
        ("root/z.npy", "root/z.npy: lies outside the class folders"),
    ]:
        np.save(path, PIXELS[0, :, :6])
        assert message in complaint("root")
        Path(path).unlink()
    Path("root/doe").mkdir()
    assert "root/doe: holds no .npy" in complaint("root")
    Path("root/doe/0.npy").symlink_to("gone.npy")
    assert "root/doe/0.npy: cannot read" in complaint("root")
    one_by_one(lambda row: f"sides/{['train', 'test'][row % 2]}/{LABELS[row]}")
    assert "train=sides/train validation=sides/test" in complaint("sides")


def test_a_label_in_each_file():
    Path("flat").mkdir()
    for row in range(24):
        np.savez(f"flat/{row}.npz", image=PIXELS[row], label=LABELS[row])
        mat(f"{row}.mat", scan={"PID": str(row), "image": PIXELS[row], "label": LABELS[row]})
    for data in ("flat", "flat/*.npz", "*.mat"):
        assert_whole(data, inputs=PIXELS[ORDER], labels=LABELS[ORDER])


def test_files_are_joined_with_a_table_by_name():
    one_by_one(lambda _: "flat")
    rows = [f"{row},{LABELS[row]}" for row in reversed(range(24))]
    joined = {"inputs": PIXELS[ORDER], "labels": LABELS[ORDER]}
    assert_whole("flat", "--labels", table("y.csv", "id,label", rows), **joined)
    paths = ["flat/" + row.replace(",", ".npy,") for row in rows]
    assert_whole(table("p.csv", "path,kind", paths), inputs=PIXELS[::-1], labels=LABELS[::-1])
    for wrong, message in [
        (rows[1:], "flat/23.npy: no row of y.csv names it"),
        ([*rows, "99,0"], "y.csv, line 26: '99' names none of the files"),
        ([*rows, "1,0"], "'1' names a file a second time"),
    ]:
        assert message in refused("flat", "--labels", table("y.csv", "id,label", wrong))
    np.save("y.npy", LABELS)
    assert "by position" in refused("flat", "shape=[1,6,7]", "--labels", "y.npy")
    assert "is one sample or many; set shape" in refused("flat")


def test_answers_name_their_files():
    in_classes()
    one_by_one(lambda _: "flat")
    np.save("all.npy", PIXELS)
    trained("root")
    expected = predicted("all.npy")
    assert evaluated("root")["samples"] == 24
    assert_array_equal(predicted("flat", ranks=2), expected[ORDER])
    assert_array_equal(predicted("flat/5.npy"), expected[5:6])
    lockstep("predict", MODEL, "flat", "--out", "answers.csv")
    with open("answers.csv", encoding="utf-8-sig") as file:
        assert [row["file"] for row in csv.DictReader(file)] == [f"flat/{i}.npy" for i in ORDER]


def test_a_folder_of_shards():
    Path("shards").mkdir()
    np.savez("shards/a.npz", x=PIXELS[:10], y=LABELS[:10])
    mat("shards/b.mat", x=SAMPLES_LAST[..., 10:], y=LABELS[10:])
    assert_whole("shards")
    Path("shards/a.npz").rename("shards/train.npz")
    Path("shards/b.mat").rename("shards/test.mat")
    assert "takes in both shards/train.npz and shards/test.mat" in refused("shards")


# ---- Formats that are not read ----


def archive(*names):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as zipped:
        for name in names:
            zipped.writestr(name, "1")
    return file.getvalue()


NAMED = {
    "a.nc": (b"CDF\1" + bytes(99), "NetCDF-3; convert it to NetCDF-4"),
    "b.cdf": (b"CDF\2" + bytes(99), "NetCDF-3"),
    "a.hdf": (b"\x0e\3\x13\1" + bytes(99), "HDF4"),
    "a.mat": (np.int32([0, 1, 1, 0, 2]).tobytes() + b"x\0" + bytes(8), "MATLAB 4"),
    "a.parquet": (b"PAR1\x15\0" + bytes(99), "Parquet"),
    "a.feather": (b"ARROW1\0\0", "Arrow or Feather"),
    "a.h5": (pickle.dumps([1], 5), "a Python pickle"),
    "a.pkl.gz": (gzip.compress(pickle.dumps([1], 3)), "a Python pickle"),
    "a.pt": (archive("a/data.pkl", "a/version"), "a PyTorch file"),
    "old.pt": (pickle.dumps(0x1950A86A20F9469CFC6C, 2), "a PyTorch file"),
    "a.xlsx": (archive("[Content_Types].xml", "xl/workbook.xml"), "an Excel workbook"),
    "a.xls": (b"\xd0\xcf\x11\xe0" + bytes(99), "an Excel 97-2003 workbook"),
    "a.zip": (archive("train.csv"), "a zip archive with no .npy file"),
    "a.txt": (json.dumps([{"x": 1, "y": 2}]).encode(), "JSON"),
    "a.csv.xz": (b"\xfd7zXZ\0", "compressed with xz"),
}


@pytest.mark.parametrize("name", NAMED)
def test_other_formats_are_named(name):
    data, words = NAMED[name]
    Path(name).write_bytes(data)
    assert f"{name}: this is {words}" in not_trained(name)
