"""What cannot be read is an error: never absent, and never zero."""

import os
import shlex
import signal
import struct
import subprocess
import time
from pathlib import Path

import h5py
import numpy as np
import pytest
from delivery import complaint, deliver, save
from harness import ENVIRONMENT, PROGRAM, images, lockstep, refusal, train
from numpy.testing import assert_array_equal
from PIL import Image
from workbench import trained

pytestmark = pytest.mark.usefixtures("workbench")
PIXELS, LABELS = images(60, shape=(6, 8, 3), classes=3)
BOXES = np.ones((60, 4))


def make_too_new(path, *names):
    """Gives datasets' layout messages the version that HDF5 2.0 writes."""
    content = Path(path).read_bytes()
    with h5py.File(path) as file:
        for name in names:
            where = struct.pack("<QQ", file[name].id.get_offset(), file[name].nbytes)
            content = content.replace(b"\3\1" + where, b"\5\1" + where)
    Path(path).write_bytes(content)
    return path


def test_a_dataset_that_will_not_open_is_not_passed_over():
    path = make_too_new(save("a.h5", images=PIXELS, bbox=BOXES, labels=LABELS), "images")
    for settings in ({}, {"inputs": "images"}):
        message = complaint(path, **settings)
        assert "a.h5: cannot open /images" in message and "HDF5 2.0" in message
    assert "/images" in complaint("a.h5:images")
    assert_array_equal(deliver(path, inputs="bbox").inputs[:, 0, 0], BOXES)


def test_a_shard_that_will_not_open_is_not_empty():
    save("a.h5", x=PIXELS, y=LABELS)
    make_too_new(save("b.h5", x=PIXELS, y=LABELS), "x", "y")
    assert complaint(".", ranks=2).startswith("./b.h5: cannot open /x")
    save("b.h5", x=PIXELS.astype("c8"))
    assert "./b.h5: found no inputs; it holds /x of a type that is not read" in complaint(".")
    os.remove("b.h5")
    os.symlink("gone.h5", "b.h5")
    assert "b.h5: is a link to nothing" in complaint("*.h5")


def test_a_dataset_of_another_type_may_be_the_one():
    path = save("a.h5", iq=PIXELS.astype("c8"), bbox=BOXES, labels=LABELS)
    assert "cannot tell which dataset holds the inputs" in complaint(path)


@pytest.mark.parametrize("name", ["labels", "answers"])
@pytest.mark.parametrize("link", [h5py.ExternalLink("gone.h5", "y"), h5py.SoftLink("/gone")])
def test_a_broken_link_is_named(name, link):
    with h5py.File(save("a.h5", inputs=PIXELS, kind=LABELS[::-1]), "a") as file:
        file[name] = link
    assert f"/{name} is a link to" in complaint("a.h5") and "gone" in complaint("a.h5")
    assert_array_equal(deliver("a.h5", labels="kind").targets, LABELS[::-1])


def test_a_group_in_another_file_is_not_overlooked():
    with h5py.File(save("a.h5", bbox=BOXES, y=LABELS), "a") as file:
        file["set"] = h5py.ExternalLink(save("b.h5", x=PIXELS, y=LABELS), "/")
    assert "/set is a group of another file" in complaint("a.h5")
    assert_array_equal(deliver("a.h5:set").inputs, PIXELS)


def test_a_shard_that_has_lost_its_labels_brings_no_others():
    save("a.h5", x=PIXELS, y=LABELS, site=LABELS[::-1])
    save("b.h5", x=PIXELS, site=LABELS[::-1])
    assert "the labels would be /y in ./a.h5, but /site in ./b.h5" in complaint(".")


WRITTEN = {
    "chunks at the end": (np.s_[:20], {"chunks": (10, 6, 8, 3)}, 20),
    "compressed chunks": (np.s_[:30], {"chunks": (10, 3, 8, 3), "compression": "gzip"}, 30),
    "chunks within": (np.r_[:10, 20:60], {"chunks": (10, 6, 8, 3)}, 10),
    "one channel": (np.s_[..., :2], {"chunks": (60, 6, 8, 1)}, 0),
    "part of the last chunk": (np.s_[:57], {"chunks": (10, 6, 8, 3)}, 57),
    "contiguous": (np.s_[:23], {}, 23),
    "contiguous, within": (np.r_[:31, 45:60], {}, 31),
    "a fill value": (np.s_[:41], {"fillvalue": 9}, 41),
}


@pytest.mark.parametrize("case", WRITTEN)
def test_rows_that_were_never_written(case):
    part, options, row = WRITTEN[case]
    with h5py.File(save("a.h5", labels=LABELS), "a") as file:
        file.create_dataset("inputs", PIXELS.shape, "u1", **options)[part] = PIXELS[part]
        as_read = file["inputs"][()]
    message = complaint("a.h5")
    assert f"row {row}" in message and "never written" in message and "unwritten=fill" in message
    assert_array_equal(deliver("a.h5", unwritten="fill").inputs, as_read)


def test_labels_that_were_never_written():
    with h5py.File(save("a.h5", inputs=PIXELS), "a") as file:
        file.create_dataset("labels", (60,), "i8", chunks=(10,))[:40] = LABELS[:40]
    assert "/labels has chunks that were never written, first in row 40" in complaint("a.h5")
    assert_array_equal(deliver("a.h5", targets="none").inputs, PIXELS)


def test_sparse_data_is_not_taken_for_unwritten():
    sparse = PIXELS * (np.arange(60) % 5 < 2)[:, None, None, None].astype("u1")
    assert_array_equal(deliver(save("a.h5", inputs=sparse, labels=LABELS)).inputs, sparse)


def virtual(*mappings, source=PIXELS.shape):
    layout = h5py.VirtualLayout(PIXELS.shape, "u1")
    for part in mappings:
        layout[part] = h5py.VirtualSource("source.h5", "x", source)[part]
    with h5py.File(save("a.h5", labels=LABELS), "a") as file:
        file.create_virtual_dataset("inputs", layout)
    return "a.h5"


def test_gaps_in_virtual_datasets():
    save("source.h5", x=PIXELS)
    assert_array_equal(deliver(virtual(np.s_[::2], np.s_[1::2], np.s_[:9])).inputs, PIXELS)
    assert "no source, first in row 25" in complaint(virtual(np.s_[:25], np.s_[26:], np.s_[:9]))
    assert "no source, first in row 0" in complaint(virtual(np.s_[:, :5]))
    assert not deliver("a.h5", unwritten="fill").inputs[:, 5].any()
    save("source.h5", x=PIXELS[:50])
    assert "shorter than it was" in complaint(virtual(np.s_[:30], np.s_[30:]))
    with h5py.File("source.h5", "w") as file:
        file.create_dataset("x", (90, 6, 8, 3), "u1", chunks=(10, 6, 8, 3))[:50] = PIXELS[:50]
    assert "first in row 50" in complaint(virtual(np.s_[:60], source=(90, 6, 8, 3)))
    with h5py.File("source.h5", "a") as file:
        file["x"][:60] = PIXELS
    assert_array_equal(deliver("a.h5").inputs, PIXELS)


@pytest.mark.parametrize("odd_rows", [30, 20])
def test_virtual_sources_that_may_grow(odd_rows):
    endless, rest = h5py.h5s.UNLIMITED, PIXELS.shape[1:]
    layout = h5py.VirtualLayout(PIXELS.shape, "u1", maxshape=(None, *rest))
    for first, rows in enumerate([PIXELS[::2], PIXELS[1::2][:odd_rows]]):
        save(f"{first}.h5", x=(rows, {"maxshape": (None, *rest)}))
        source = h5py.VirtualSource(f"{first}.h5", "x", rows.shape, maxshape=(None, *rest))
        layout[first:endless:2] = source[:endless]
    with h5py.File("a.h5", "w") as file:
        file.create_virtual_dataset("inputs", layout)
    if odd_rows == 30:
        assert_array_equal(deliver("a.h5", targets="none").inputs, PIXELS)
    else:
        assert "no source, first in row 41" in complaint("a.h5", targets="none")


def test_external_files_must_be_whole():
    half = PIXELS.nbytes // 2
    raw = [("0.raw", 0, half), ("1.raw", 16, h5py.h5f.UNLIMITED)]
    save("a.h5", inputs=(PIXELS, {"external": raw}), labels=LABELS)
    assert_array_equal(deliver("a.h5").inputs, PIXELS)
    os.mkdir("raw")
    for name in ("0.raw", "1.raw"):
        os.rename(name, f"raw/{name}")
    assert "0.raw, which is missing" in complaint("a.h5")
    os.truncate("raw/1.raw", half + 15)
    message = complaint("a.h5", env={"HDF5_EXTFILE_PREFIX": "raw"})
    assert f"raw/1.raw, which has {half + 15} bytes and should have {half + 16}" in message


def test_a_pandas_frame_is_refused_with_its_conversion():
    path = save("it's; a.h5", **{"df/block0_values": BOXES, "df/axis1": LABELS})
    with h5py.File(path, "a") as file:
        file["df"].attrs["pandas_type"] = np.bytes_("frame")
    for name in (path, f"{path}:df"):
        words = shlex.split(complaint(name).split("convert it with: ")[1])
        assert "to_csv" in words[2] and (words[3], words[4].strip("/")) == (path, "df")


def many_rows():
    return {"inputs": np.tile(PIXELS, (30, 1, 1, 1)), "labels": np.tile(LABELS, 30)}


def plain_file():
    return save("a.h5", **many_rows()), "a.h5"


def linked_file():
    with h5py.File(save("a.h5", labels=many_rows()["labels"]), "a") as file:
        file["inputs"] = h5py.ExternalLink(save("b.h5", **many_rows()), "inputs")
    return "a.h5", "b.h5"


def external_file():
    rows = many_rows()
    return save("a.h5", inputs=(rows["inputs"], {"external": "b"}), labels=rows["labels"]), "b"


def photo_folder():
    for index, (image, label) in enumerate(zip(PIXELS, LABELS, strict=True)):
        os.makedirs(f"photos/{label}", exist_ok=True)
        Image.fromarray(image).save(f"photos/{label}/{index}.png")
    return "photos", f"photos/{LABELS[0]}/0.png"


@pytest.mark.parametrize("make", [plain_file, linked_file, external_file, photo_folder])
def test_a_file_that_changes_ends_the_run(make):
    data, changing = make()
    words = [f"train={data}", "output=run", "epochs=1000000", "shuffle_buffer=100KiB"]
    with subprocess.Popen(
        [PROGRAM, "train", "c.yaml", *words],
        env=ENVIRONMENT,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    ) as job:
        try:
            while job.poll() is None and not Path("run/config.yaml").exists():
                time.sleep(0.005)
            os.truncate(changing, os.path.getsize(changing) - 50)
            said = job.communicate(timeout=60)[1]
        finally:
            job.send_signal(signal.SIGKILL)
    assert job.returncode == 2 and f"{changing}: has changed since the job began" in said, said


@pytest.mark.parametrize("loss", ["cross_entropy", "mse"])
@pytest.mark.parametrize("side", ["train", "validation"])
def test_resuming_notices_any_changed_label(loss, side):
    inputs, labels = np.tile(BOXES, (100, 1)), np.tile(LABELS, 100)
    files = {"train": save("a.h5", inputs=inputs, labels=labels), "validation": "a.h5"}
    trained("a.h5", validation="a.h5", loss=loss, steps=1)
    first, second = 1500, 1500 + np.argmax(labels[1500:] != labels[1500])
    labels[[first, second]] = labels[[second, first]]
    words = [f"{key}={path}" for key, path in (files | {side: "b.h5"}).items()]
    save("b.h5", inputs=inputs, labels=labels)
    command = ["train", "c.yaml", "output=run", f"loss={loss}", *words]
    if side == "train":
        assert ": train changed" in refusal(*command)
        assert train("c.yaml", "run", loss=loss, steps=2, ranks=2, **files)["steps"] == 2
    else:
        assert "the validation data has changed" in lockstep(*command, "steps=2").stderr
