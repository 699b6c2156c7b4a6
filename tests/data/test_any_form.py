"""One data set, written in forms drawn at random, gives one tensor."""

import gzip
import os
import struct
from pathlib import Path

import h5py
import numpy as np
import pytest
from harness import SANITIZED, images
from matlab_files import matlab_5
from numpy.testing import assert_array_equal
from PIL import Image
from workbench import predicted, trained

pytestmark = pytest.mark.usefixtures("workbench")
COUNT, SHAPE = 30, [3, 6, 10]
PIXELS, LABELS = images(COUNT, shape=(6, 10, 3), classes=3)
PIXELS, LABELS = PIXELS[np.argsort(LABELS)], np.sort(LABELS)  # as class folders are
LAYERS = [{"conv": {"out": 2, "kernel": 3}}, "relu", "flatten", {"linear": {"out": "classes"}}]
RECIPE = {"layers": LAYERS, "shuffle": False}

TYPES = [
    PIXELS,
    (257 * PIXELS.astype(int)).astype("<u2"),
    (257 * PIXELS.astype(int)).astype(">u2"),
    (PIXELS / 255).astype(">f4"),
    PIXELS / 255,
]
LABEL_FORMS = [LABELS, LABELS.astype(">f4"), LABELS[:, None].astype("u1"), np.eye(3)[LABELS]]


def pick(random, choices):
    return choices[random.integers(len(choices))]


def lay_out(random, inputs):
    """The inputs with their axes in some order, and the settings that say which."""
    planar, flat = random.random(2) < [0.5, 0.25]
    inputs = inputs.transpose(0, 3, 1, 2) if planar else inputs
    if not flat:
        return inputs, {}
    return inputs.reshape(COUNT, -1), {"shape": SHAPE, "layout": "nchw" if planar else "nhwc"}


def shards(random):
    ends = sorted(random.choice(range(1, COUNT), random.integers(3), replace=False))
    return enumerate(np.split(np.arange(COUNT), ends))


def storage(random, shape):
    if random.random() < 0.3:
        return {}
    chunks = tuple(int(random.integers(1, length + 1)) for length in shape)
    return {"chunks": chunks, "compression": pick(random, [None, "gzip", "lzf"])}


def hdf5(random, inputs=None, attributes=None):
    inputs, settings = lay_out(random, pick(random, TYPES) if inputs is None else inputs)
    x, y = pick(random, [("inputs", "labels"), ("X", "y"), ("set/images", "set/target")])
    labels = pick(random, LABEL_FORMS)
    for number, rows in shards(random):
        with h5py.File(f"data/{number}.h5", "w") as file:
            file.create_dataset(x, data=inputs[rows], **storage(random, inputs[rows].shape))
            file[x].attrs.update(attributes or {})
            file[y] = labels[rows]
    return "data", settings


def netcdf(random):
    shift = int(random.integers(1, 200))
    attributes = {"scale_factor": 1 / 255, "add_offset": shift * (1 / 255), "_FillValue": -999}
    return hdf5(random, PIXELS.astype("i2") - shift, attributes)


def virtual(random):
    inputs, settings = lay_out(random, pick(random, TYPES))
    layout = h5py.VirtualLayout(inputs.shape, inputs.dtype)
    for number, rows in shards(random):
        with h5py.File(f"data/{number}.h5", "w") as file:
            source = file.create_dataset("x", data=inputs[rows])
            layout[rows[0] : rows[-1] + 1] = h5py.VirtualSource(source)
    with h5py.File("all.h5", "w") as file:
        file.create_virtual_dataset("x", layout)
        file["y"] = pick(random, LABEL_FORMS)
    return "all.h5", settings


def one_by_one(random):
    inputs, settings = lay_out(random, pick(random, TYPES))
    in_files = random.random() < 0.5
    for row in range(COUNT):
        with h5py.File(f"data/{row * in_files:02}.h5", "a") as file:
            group = file if in_files else file.create_group(str(row))
            group["image"], group["label"] = inputs[row], LABELS[row]
    return "data", settings


def npz(random):
    inputs, settings = lay_out(random, pick(random, TYPES))
    labels = pick(random, LABEL_FORMS)
    write = pick(random, [np.savez, np.savez_compressed])
    for number, rows in shards(random):
        write(
            f"data/{number}.npz", x=np.array(inputs[rows], order=pick(random, "CF")), y=labels[rows]
        )
    return "data/*.npz", settings


def table(random):
    planar, separator = random.random() < 0.5, pick(random, ",;\t")
    cells = (PIXELS.transpose(0, 3, 1, 2) if planar else PIXELS).reshape(COUNT, -1)
    header = separator.join(["label", *(f"p{i}" for i in range(cells.shape[1]))])
    for number, rows in shards(random):
        part = np.c_[LABELS, cells][rows]
        np.savetxt(f"data/{number}.csv", part, "%d", separator, header=header, comments="")
    return "data/*.csv", {"shape": SHAPE, "layout": "nchw" if planar else "nhwc"}


def photos(random):
    for row, label in enumerate(LABELS):
        os.makedirs(f"data/{label}", exist_ok=True)
        suffix = pick(random, ["png", "tif", "bmp", "webp"])
        Image.fromarray(PIXELS[row]).save(f"data/{label}/{row:02}.{suffix}", lossless=True)
    return "data", {}


def pixels_in_one_field(random):
    planar = random.random() < 0.5
    cells = (PIXELS.transpose(0, 3, 1, 2) if planar else PIXELS).reshape(COUNT, -1).tolist()
    spell = pick(random, [lambda row: " ".join(map(str, row)), lambda row: f'"{row}"'])
    rows = [f"{i},{spell(row)},{LABELS[i]}" for i, row in enumerate(cells)]
    Path("data.csv").write_text(pick(random, ["\n", "\r\n"]).join(["id,pixels,label", *rows]))
    return "data.csv", {"shape": SHAPE, "layout": "nchw" if planar else "nhwc"}


def write_arrays(random, stem, **arrays):
    """As .npz or MATLAB 5, compressed or not."""
    compressed, order = random.random() < 0.5, pick(random, "CF")
    if random.random() < 0.5:
        arrays = {name: np.asarray(array, order=order) for name, array in arrays.items()}
        (np.savez_compressed if compressed else np.savez)(stem, **arrays)
    else:
        Path(stem + ".mat").write_bytes(matlab_5(arrays, compressed, pick(random, "<>")))


def containers(random):
    inputs, settings = lay_out(random, pick(random, TYPES))
    labels = pick(random, LABEL_FORMS)
    for number, rows in enumerate(np.split(np.arange(COUNT), pick(random, [1, [13], [7, 19]]))):
        write_arrays(random, f"data/{number}", images=inputs[rows], y=labels[rows])
    return pick(random, ["data", "data/*"]), settings


def matlab_with_samples_last(random):
    inputs, settings = lay_out(random, pick(random, TYPES))
    arrays = {"X": np.moveaxis(inputs, 0, -1), "y": pick(random, LABEL_FORMS).T}
    Path("data.mat").write_bytes(matlab_5(arrays, random.random() < 0.5))
    return "data.mat", settings


def plain_arrays(random):
    """As .npy or IDX, with the labels in a file of their own."""
    inputs, settings = lay_out(random, pick(random, TYPES))
    with pick(random, [open, gzip.open])("inputs", "wb") as file:
        if inputs.dtype.name == "uint16" or random.random() < 0.5:
            np.save(file, np.asarray(inputs, order=pick(random, "CF")))
        else:
            code = {"uint8": 8, "float32": 13, "float64": 14}[inputs.dtype.name]
            file.write(struct.pack(f">xxBB{inputs.ndim}I", code, inputs.ndim, *inputs.shape))
            file.write(inputs.astype(inputs.dtype.newbyteorder(">")).tobytes())
    np.save("labels.npy", pick(random, LABEL_FORMS))
    return "inputs", settings | {"train_labels": "labels.npy"}


def table_of_names(random, suffix):
    rows = [f"{row:02}{pick(random, ['', suffix])},{LABELS[row]}\n" for row in range(COUNT)]
    Path("labels.csv").write_text("".join(["file,label\n", *random.permutation(rows)]))
    return {"train_labels": "labels.csv"}


def arrays_one_by_one(random):
    inputs, settings = lay_out(random, pick(random, TYPES))
    labels_in = pick(random, ["folders", "files", "a table"])
    for row, label in enumerate(LABELS):
        folder = f"data/{label}" if labels_in == "folders" else "data"
        os.makedirs(folder, exist_ok=True)
        if labels_in == "files":
            write_arrays(random, f"{folder}/{row:02}", x=inputs[row], label=label)
        else:
            np.save(f"{folder}/{row:02}", np.asarray(inputs[row], order=pick(random, "CF")))
    return "data", settings | (table_of_names(random, ".npy") if labels_in == "a table" else {})


def photos_with_a_table(random):
    for row in range(COUNT):
        Image.fromarray(PIXELS[row]).save(f"data/{row:02}.png")
    return "data", table_of_names(random, ".png")


FORMATS = [hdf5, hdf5, netcdf, virtual, one_by_one, npz, table, photos]
FORMATS += [pixels_in_one_field, containers, matlab_with_samples_last, plain_arrays]
FORMATS += [arrays_one_by_one, arrays_one_by_one, containers, photos_with_a_table]


@pytest.fixture(scope="module")
def plain():
    """The weights and answers of the plainest form, once a test has found them."""
    return {}


@pytest.mark.parametrize("seed", range((1 if SANITIZED else 3) * len(FORMATS)))
def test_every_form_gives_the_same_weights_and_answers(seed, plain):
    with h5py.File("plain.h5", "w") as file:
        file["inputs"], file["labels"] = PIXELS, LABELS
    if not plain:
        plain["digest"] = trained("plain.h5", "first", **RECIPE)["weights_digest"]
        plain["model"] = os.path.abspath("first/model.safetensors")
        plain["answers"] = predicted("plain.h5", plain["model"])
    os.mkdir("data")
    data, settings = FORMATS[seed % len(FORMATS)](np.random.default_rng(seed))
    assert trained(data, **RECIPE | settings)["weights_digest"] == plain["digest"]
    assert_array_equal(predicted(data), plain["answers"])
    assert_array_equal(predicted("plain.h5"), plain["answers"])
    settings.pop("train_labels", None)
    assert_array_equal(predicted(data, plain["model"], **settings), plain["answers"])
