"""HDF5 files that keep each sample in a group, a dataset or a file of its own."""

import os

import h5py
import numpy as np
import pytest
from delivery import complaint, deliver, save
from harness import images, lockstep
from numpy.testing import assert_array_equal
from workbench import predicted, trained

pytestmark = pytest.mark.usefixtures("workbench")
PIXELS, LABELS = images(24, shape=(6, 8, 3), classes=3)
NAMES = np.array(["ant", "bee", "cow"], object)


def groups(label=None, name="sample_{}".format):
    with h5py.File("a.h5", "w") as file:
        for index in np.random.default_rng(0).permutation(24):
            group = file.create_group(name(index))
            group.create_dataset("image", data=PIXELS[index], compression="gzip")
            if label:
                label(group, LABELS[index])
    return "a.h5"


def as_dataset(group, label):
    group["label"] = label


LABELLINGS = {
    "a scalar": as_dataset,
    "an array of one": lambda group, label: group.create_dataset("y", data=[label]),
    "one-hot": lambda group, label: group.create_dataset("target", data=np.eye(3)[label]),
    "text": lambda group, label: group.create_dataset("label", data=NAMES[label]),
    "an attribute": lambda group, label: group.attrs.create("label", label),
    "of the image": lambda group, label: group["image"].attrs.create("class", NAMES[label]),
}


def assert_whole(data, **options):
    found = deliver(data, **options)
    assert_array_equal(found.inputs, PIXELS)
    assert_array_equal(found.targets, LABELS)


@pytest.mark.parametrize("labelling", LABELLINGS)
def test_a_group_for_each_sample(labelling):
    assert_whole(groups(LABELLINGS[labelling]))


def test_groups_inside_a_group_and_beside_other_things():
    with h5py.File(groups(as_dataset, lambda index: f"train/{chr(97 + index)}"), "a") as file:
        file["train/class_names"] = [b"ant", b"bee", b"cow"]
        for group in file["train"].values():
            if isinstance(group, h5py.Group):
                group["mask"], group.attrs["grade"] = np.ones((6, 8)), group["label"][()] + 1
    assert "/train/*/image uint8 (24, 6, 8, 3), /train/*/label" in complaint("a.h5:train")
    assert_whole("a.h5:train", inputs="image", ranks=2)
    assert deliver("a.h5:train", inputs="image", labels="grade").names == ["1", "2", "3"]


def test_a_dataset_for_each_sample():
    with h5py.File("a.h5", "w") as file:
        for index, (image, label) in enumerate(zip(PIXELS, LABELS, strict=True)):
            file.create_dataset(f"{index}.png", data=image).attrs["label"] = label
    assert_whole("a.h5")


def files(folder, labelled):
    os.mkdir(folder)
    for index, (image, label) in enumerate(zip(PIXELS, LABELS, strict=True)):
        save(f"{folder}/{index:02}.h5", image=image, **({"label": label} if labelled else {}))
    return folder


def test_a_file_for_each_sample_and_samples_without_labels():
    assert_whole(files("labelled", True))
    trained("labelled")
    expected = predicted(save("plain.h5", x=PIXELS))
    for data in (files("new", False), groups()):
        assert_array_equal(predicted(data), expected)


def test_pack_makes_one_array_of_them():
    lockstep("pack", groups(LABELLINGS["text"]), "--out", "packed.h5")
    assert_whole("packed.h5")


def test_batches_are_not_taken_for_samples():
    save("a.h5", **{f"part{n}/{key}": v for n in "01" for key, v in [("x", PIXELS), ("y", LABELS)]})
    assert "cannot tell which dataset holds the inputs" in complaint("a.h5")
    with h5py.File(save("a.h5", x=PIXELS, ans=LABELS), "a") as file:
        file.attrs["label"] = "run 3"
    assert_whole("a.h5")


def replace_image(group, **options):
    del group["image"]
    group.create_dataset("image", **options)


FAULTS = {
    "cannot open /sample_7/label": lambda group: group.pop("label"),
    "/sample_7/image is uint8 (6, 7, 3), but": lambda g: replace_image(g, data=PIXELS[7, :, :7]),
    "/sample_7/image was created but never": lambda g: replace_image(
        g, shape=(6, 8, 3), dtype="u1"
    ),
    "/sample_7/image has another scale": lambda g: g["image"].attrs.create("scale_factor", 2),
}


@pytest.mark.parametrize("message", FAULTS)
def test_every_sample_must_be_whole_and_like_the_first(message):
    with h5py.File(groups(as_dataset), "a") as file:
        FAULTS[message](file["sample_7"])
    assert message in complaint("a.h5")
