"""pack, from IDX, CIFAR, .npy and HDF5; and inspect."""

import gzip
import json
import resource
import shlex
import signal
import struct
from pathlib import Path

import h5py
import numpy as np
import pytest
from delivery import complaint, deliver, save
from harness import PROGRAM, images, lockstep, measures_memory, refusal, run
from numpy.testing import assert_array_equal

PIXELS, LABELS = images(50, shape=(6, 7))
IDX_CODES = {"u1": 8, "i1": 9, "i2": 11, "i4": 12, "f4": 13, "f8": 14}


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def idx(array, kind="u1"):
    header = struct.pack(f">xxBB{array.ndim}I", IDX_CODES[kind], array.ndim, *array.shape)
    return header + array.astype(f">{kind}").tobytes()


def contents(path="out.h5"):
    with h5py.File(path) as file:
        return {name: array[()] for name, array in file.items()}


def packed(*words):
    lockstep("pack", *words, "--out", "out.h5")
    return contents()


def refused(*words, **options):
    before = set(Path().iterdir())
    message = refusal("pack", *words, "--out", "out.h5", **options)
    assert set(Path().iterdir()) == before
    return message


@pytest.mark.parametrize("kind", IDX_CODES)
def test_idx(kind):
    Path("x").write_bytes(gzip.compress(idx(PIXELS // 2, kind)))
    Path("y").write_bytes(idx(LABELS))
    found = packed("x", "--labels", "y")
    assert found["inputs"].dtype == kind
    assert_array_equal(found["inputs"], PIXELS // 2)
    assert_array_equal(found["labels"], LABELS)


def test_idx_faults():
    Path("x").write_bytes(idx(PIXELS))
    Path("y").write_bytes(idx(LABELS[:49]))
    assert "x has 50 samples, but y has 49 labels" in refused("x", "--labels", "y")
    assert "put --labels before" in refused("x", "y")
    assert "z: no such file" in refused("x", "z")
    Path("x").write_bytes(idx(PIXELS)[:-1])
    assert "x: the header claims 50 rows of uint8 (6, 7)" in refused("x")
    Path("x").write_bytes(gzip.compress(idx(PIXELS)[:-43]))
    assert "x: cut off at row 48 of 50" in refused("x")
    Path("x").write_bytes(gzip.compress(idx(PIXELS))[:-4])
    assert "x: the gzipped data is cut off" in refused("x")


@pytest.mark.parametrize("labels", [1, 2])
def test_cifar(labels):
    rows = np.random.default_rng(0).integers(0, 256, (9, 3072 + labels), np.uint8)
    Path("batch_1.bin").write_bytes(rows[:5].tobytes())
    Path("batch_2.bin.gz").write_bytes(gzip.compress(rows[5:].tobytes()))
    assert_array_equal(packed("batch_*")["labels"], rows[:, labels - 1])
    planes = rows[:, labels:].reshape(9, 3, 32, 32)
    assert_array_equal(deliver("out.h5", classes=256).inputs, planes.transpose(0, 2, 3, 1))
    if labels == 2:
        assert_array_equal(packed("batch_*", "labels=coarse")["labels"], rows[:, 0])
    Path("batch_1.bin").write_bytes(rows.tobytes()[:-1])
    assert "cut off" in refused("batch_1.bin")


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("kind", ["u1", ">i4", "<f2", ">f8", "?"])
def test_npy(kind, order):
    np.save("x.npy", PIXELS.astype(kind, order=order))
    assert_array_equal(packed("x.npy")["inputs"], PIXELS.astype(kind))


@pytest.mark.parametrize("kind", ["<U7", ">U7", "S7"])
def test_npy_names_as_labels(kind):
    names = np.array(["ant", "bumblee", "c", "d", "e" if kind == "S7" else "é€"])[LABELS]
    np.save("x.npy", PIXELS)
    with open("y.npy", "wb") as file:
        np.lib.format.write_array(file, names.astype(kind), version=(2, 0))
    assert [name.decode() for name in packed("x.npy", "--labels", "y.npy")["labels"]] == list(names)


def test_labels_from_any_kind_of_file():
    np.save("x.npy", PIXELS)
    np.save("y.npy", LABELS[None])
    save("y.h5", y=LABELS.reshape(-1, 1, 1, 1))
    Path("y.txt").write_text("".join(f"{label}\n" for label in LABELS))
    Path("y.csv").write_text("id,kind\n" + "".join(f"{i},{y}\n" for i, y in enumerate(LABELS)))
    for labels in ("y.npy", "y.h5", "y.txt", "y.csv"):
        assert_array_equal(packed("x.npy", "--labels", labels)["labels"], LABELS)
        assert_array_equal(deliver("x.npy", train_labels=labels).targets, LABELS)


def test_a_source_that_is_read_directly_leaves_nothing_behind(tmp_path):
    np.save("x.npy", PIXELS)
    (tmp_path / "scratch").mkdir()
    found = deliver("x.npy", targets="none", ranks=2, env={"TMPDIR": str(tmp_path / "scratch")})
    assert_array_equal(found.inputs[..., 0], PIXELS)
    assert not list(tmp_path.glob("scratch/lockstep-*"))


def test_what_is_not_data_is_named():
    np.save("objects.npy", np.array([{}, []], object))
    Path("page.csv").write_text("<!DOCTYPE html>\n<p>Sign in")
    assert "objects.npy: holds objects" in refused("objects.npy")
    assert "page.csv: this is an HTML page" in refused("page.csv")


def npy(shape):
    header = f"{{'descr': '<f8', 'fortran_order': False, 'shape': {shape}, }}\n".encode()
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header + bytes(64)


ABSURD = [
    struct.pack(">xxBB3I", 8, 3, 2**32 - 1, 2**32 - 1, 2**32 - 1),
    gzip.compress(struct.pack(">xxBB3I", 8, 3, 2**32 - 1, 28, 28)),
    gzip.compress(struct.pack(">xxBB2I", 8, 2, 1, 2**29)),
    npy((2**62, 4)),
    npy((4, 10**30)),
    b"\x93NUMPY\2\0\xff\xff\xff\xff",
]


@measures_memory
@pytest.mark.parametrize("data", ABSURD, ids=range(len(ABSURD)))
def test_absurd_headers_are_refused_under_a_memory_cap(data):
    Path("x").write_bytes(data)
    cap = 64 << 20
    assert "claims" in refused(
        "x", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
    )


def test_shape_and_layout_are_recorded():
    cubes, labels = images(8, shape=(3, 3, 3))
    np.save("x.npy", cubes.reshape(8, -1))
    assert packed("x.npy", "shape=[3,3,3]", "layout=nhwc")["inputs"].shape == cubes.shape
    assert_array_equal(deliver("out.h5", targets="none").inputs, cubes)
    assert "does not match the shape [2, 3, 3]" in refused("x.npy", "shape=[2,3,3]")


def test_shards_and_a_shuffle():
    rows = np.arange(5000)
    save("a.h5", x=(np.stack([rows, -rows], 1), {"compression": "gzip"}), y=rows)
    lockstep("pack", "a.h5", "--out", "new/b.h5", "--shards", 3, "--shuffle")
    paths = sorted(Path("new").iterdir())
    assert [path.name for path in paths] == [f"b-0000{i}-of-00003.h5" for i in range(3)]
    shards = [contents(path) for path in paths]
    assert [len(shard["labels"]) for shard in shards] == [1667, 1667, 1666]
    order = np.concatenate([shard["labels"] for shard in shards])
    assert_array_equal(np.concatenate([shard["inputs"] for shard in shards])[:, 1], -order)
    assert_array_equal(np.sort(order), rows)
    assert abs(np.corrcoef(order, rows)[0, 1]) < 0.05
    assert_array_equal(packed("a.h5", "--shuffle")["labels"], order)
    assert np.mean(packed("a.h5", "--shuffle", "seed=1")["labels"] == order) < 0.01
    assert "earlier pack" in lockstep("pack", "a.h5", "--out", "new/b.h5", "--shards", 2).stderr


@measures_memory
def test_memory_does_not_follow_the_data():
    peaks = []
    for rows in (4000, 40000):
        np.save("x.npy", np.zeros((rows, 2000), np.uint8))
        words = ["pack", "x.npy", "--out", "out.h5", "--shuffle"]
        peaks.append(int(run("/usr/bin/time", "-f%M", PROGRAM, *words).stderr.split()[-1]))
    assert peaks[1] - peaks[0] < 4096


def test_a_full_disk_leaves_the_old_file():
    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))

    np.save("x.npy", np.zeros((1000, 1000), np.uint8))
    Path("out.h5").write_text("old")
    # HDF5 cannot free a file that it could not close.
    options = {"preexec_fn": limit_files, "env": {"ASAN_OPTIONS": "detect_leaks=0"}}
    assert "out.h5: cannot write: File too large" in refused(
        "x.npy", "--overwrite", status=1, **options
    )
    assert Path("out.h5").read_text() == "old"


def test_a_source_is_never_overwritten():
    save("out.h5", inputs=PIXELS, labels=LABELS)
    assert "is also an input" in refused("out.h5")


def test_each_format_version_is_read_or_refused():
    found = deliver(Path(__file__).with_name("packed-format-1.h5"))
    assert found.inputs.reshape(2, -1).tolist() == [[1, 2, 3, 4], [5, 6, 7, 8]]
    assert (found.shape, found.names, list(found.targets)) == ([2, 2, 1], ["cat", "dog"], [1, 0])
    with h5py.File(save("a.h5", inputs=PIXELS, labels=LABELS), "a") as file:
        file.attrs["lockstep_format"] = 2
    assert "format 2" in complaint("a.h5")


def test_inspect_describes_data():
    save("a.h5", pictures=PIXELS, kinds=LABELS + 1)
    text = lockstep("inspect", "a.h5").stdout
    assert "/pictures uint8 (50, 6, 7), contiguous" in text and "shape [1, 6, 7]" in text
    facts = json.loads(lockstep("inspect", "a.h5", "--json").stdout)
    assert facts["class_counts"] == dict.fromkeys("12345", 10)
    assert (facts["samples"], facts["sorted"], facts["advice"]) == (50, False, None)
    assert facts["mean"] == pytest.approx([PIXELS.mean() / 255])
    save("a.h5", inputs=PIXELS, labels=LABELS / 2)
    assert "1 value for each sample" in lockstep("inspect", "a.h5").stdout
    save("a.h5", inputs=PIXELS)
    assert "none found" in lockstep("inspect", "a.h5").stdout


def test_the_command_that_inspect_gives_mends_the_layout():
    inputs = np.zeros((4000, 20, 20), np.uint8), {"compression": "gzip", "chunks": (1000, 5, 5)}
    save("it's $orted.h5", x=inputs, y=np.repeat(np.arange(4), 1000))

    def advice(path):
        return json.loads(lockstep("inspect", path, "shuffle_buffer=1MiB", "--json").stdout)[
            "advice"
        ]

    cause, command = advice("it's $orted.h5").split("; mend it with: lockstep ")
    assert "poorly mixed" in cause
    lockstep(*shlex.split(command))
    assert advice("packed.h5") is None
