"""Training, evaluating and predicting on each kind of data."""

import csv
import json

import h5py
import numpy as np
import pytest
from delivery import save
from harness import images, lockstep, metrics, refusal, train
from PIL import Image

PIXELS, LABELS = images(40, shape=(8, 10, 3), classes=4)
ORDER = np.argsort(LABELS, kind="stable")  # the order of class folders
PIXELS, LABELS = PIXELS[ORDER], LABELS[ORDER]
NAMES = ["-1", '=A1&"x"', "b, c", "é"]
CONFIG = """
model: {layers: [conv: {out: 4, kernel: 3}, relu, flatten, linear: {out: classes}]}
data: {shuffle: false}
training: {batch_size: 16, epochs: 2}
"""


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "config.yaml").write_text(CONFIG)
    return "config.yaml"


@pytest.fixture
def photos(tmp_path):
    for index, (image, label) in enumerate(zip(PIXELS, LABELS, strict=True)):
        (tmp_path / "photos" / NAMES[label]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(tmp_path / "photos" / NAMES[label] / f"{index:02}.png")
    return "photos"


def test_every_form_trains_to_the_same_weights(config, photos):
    planes = PIXELS.transpose(0, 3, 1, 2)
    np.savetxt("rows.csv", np.c_[LABELS, planes.reshape(40, -1)], "%d", ",")
    forms = [
        {"train": save("plain.h5", inputs=PIXELS, labels=LABELS)},
        {"train": save("planes.h5", x=(planes, {"compression": "lzf"}), y=np.eye(4)[LABELS])},
        {"train": save("floats.h5", x=PIXELS.astype("f4") / 255, y=LABELS[None] + 1)},
        {"train": save("words.h5", x=(257 * PIXELS.astype(int)).astype(">u2"), y=LABELS)},
        {"train": "rows.csv", "shape": [3, 8, 10]},
        {"train": photos},
    ]
    digests = [train(config, f"run{i}", **form)["weights_digest"] for i, form in enumerate(forms)]
    assert digests == digests[:1] * len(forms)


def test_photos_from_training_to_predictions(config, photos):
    train(config, "run", train=photos, image_size=6, validation_split=0.25, shuffle=True, epochs=9)
    last = metrics("run", "epoch")[-1]
    assert (last["samples"], last["validation_samples"]) == (30, 10)
    model = "run/model.safetensors"
    accuracy = json.loads(lockstep("eval", model, photos, "--json").stdout)["accuracy"]

    with open("photos/b, c/20.png", "r+b") as file:
        file.truncate(60)
    assert "photos/b, c/20.png: " in refusal("predict", model, photos, "--out", "a.csv")
    for out in ("a.csv", "a.h5"):
        lockstep("predict", model, photos, "--out", out, "bad_files=skip")
    with open("a.csv", newline="") as file, h5py.File("a.h5") as arrays:
        rows = list(csv.DictReader(file))
        labels = list(arrays["labels"].asstr()[()])
        assert list(arrays["classes"].asstr()[()]) == NAMES
        assert labels == [NAMES[best] for best in arrays["probabilities"][()].argmax(1)]
        assert list(arrays["files"].asstr()[()]) == [row["file"] for row in rows]
    assert [int(row["index"]) for row in rows] == [*range(20), *range(21, 40)]
    assert set(labels) == set(NAMES)
    # A spreadsheet must not run a label.
    assert [row["label"] for row in rows] == [label.replace("=", "'=") for label in labels]
    right = [row["file"].split("/")[1] == label for row, label in zip(rows, labels, strict=True)]
    assert np.mean(right) == pytest.approx(accuracy, abs=1 / 39)


def test_a_table_is_read_by_the_names_of_its_columns(config, tmp_path):
    (tmp_path / "a.csv").write_text("age,mass,label\n1,50,7\n2,-50,9\n")
    (tmp_path / "b.csv").write_text("Mass,Age\n50,1\n-50,2\n")
    train(config, "run", train="a.csv", layers=[{"linear": {"out": "classes"}}], epochs=99)
    predict = ["predict", "run/model.safetensors", "b.csv", "--out"]
    assert "is also an input" in refusal(*predict, "b.csv")
    lockstep(*predict, "c.csv")
    assert np.loadtxt("c.csv", delimiter=",", skiprows=1)[:, 1].tolist() == [7, 9]
