"""Slips that are easy to make: each gets a message with its cause, and its absence gets none."""

import unicodedata
from pathlib import Path

import h5py
import numpy as np
import pytest
from delivery import save
from harness import images, lockstep, read_safetensors, refusal, train, write_safetensors
from PIL import Image

PIXELS, LABELS = images(24, shape=(6, 6, 3), classes=3)
MODEL = "run/model.safetensors"
CONFIG = "model: {layers: [flatten, linear: {out: 4}, relu, linear: {out: classes}]}\n"


@pytest.fixture(autouse=True)
def in_a_folder_with_a_config(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("c.yaml").write_text(CONFIG)
    save("a.h5", inputs=PIXELS, labels=LABELS)


def predicting(data, **options):
    return lockstep("predict", MODEL, data, "--out", "answers.csv", **options).stderr


def photos(*folders):
    for folder in folders:
        Path(folder).mkdir(parents=True, exist_ok=True)
        Image.fromarray(PIXELS[0]).save(f"{folder}/0.png")


def packing(header, row, rows=30):
    """What pack says of a table, and the inputs and labels that it finds."""
    Path("t.csv").write_text("\n".join([header, *map(row, range(rows))]))
    said = lockstep("pack", "t.csv", "--out", "t.h5").stderr
    with h5py.File("t.h5") as file:
        return said, file["inputs"][()].tolist(), file["labels"][()].tolist()


def test_columns_with_other_names():
    Path("a.csv").write_text("height,weight,label\n1,50,7\n2,-50,9\n")
    Path("b.csv").write_text("age,mass\n1,50\n")
    Path("c.csv").write_text("Height,Weight\n0.001,0.001\n")
    Path("d.csv").write_text("1,50\n")
    train("c.yaml", "run", train="a.csv")
    assert "b.csv: " in refusal("predict", MODEL, "b.csv", "--out", "answers.csv")
    assert "warning" not in predicting("c.csv") + predicting("d.csv")


def test_outputs_that_are_not_numbers():
    train("c.yaml", "run", train="a.h5")
    tensors, metadata = read_safetensors(MODEL)
    huge = {name: np.full_like(tensors[name], 3e38) for name in ("1.bias", "3.weight")}
    write_safetensors(MODEL, tensors | huge, metadata)
    for out in ("b.csv", "b.h5"):
        message = refusal("predict", MODEL, "a.h5", "--out", out)
        assert "a.h5, row 0: the model's outputs are NaN" in message and not Path(out).exists()
    assert "outputs are NaN" in refusal("eval", MODEL, "a.h5", ranks=2)


def test_ids_are_no_inputs():
    header = "Customer ID,order_id,PassengerId,humid,COVID,label"
    said, inputs, _ = packing(header, lambda i: f"{i},{i},{i},0.5,7,{i % 2}")
    assert inputs[0] == [0.5, 7]
    assert "columns 'Customer ID', 'order_id', 'PassengerId' (taken for an ID" in said
    assert "2 columns for the inputs: 'humid', 'COVID'" in lockstep("inspect", "t.csv").stderr
    _, inputs, labels = packing("row_id,x,class_id", lambda i: f"{i},0.5,{i % 3}")
    assert (inputs[0], labels[:4]) == ([0.5], [0, 1, 2, 0])


def test_many_inputs_are_listed_in_short():
    header = ",".join(f"p{i}" for i in range(40)) + ",label"
    assert "'p9', 'p10', ..., 'p39'\n" in packing(header, lambda i: "1," * 40 + "0")[0]


def test_text_that_never_repeats_is_no_label():
    answers = ["no", "yes"]
    _, _, labels = packing("name,age,bought", lambda i: f"n{i},{i + 20},{answers[i % 2]}")
    assert labels[:2] == [b"no", b"yes"]


def test_splits_are_not_classes():
    photos("s/train/cat", "s/train/bus", "s/val/cat", "vehicles/train", "vehicles/bus")
    assert "train=s/train validation=s/val" in refusal("train", "c.yaml", "train=s")
    assert "warning" not in lockstep("inspect", "vehicles").stderr
    for name in ("train", "test"):
        save(f"s/{name}.h5", inputs=PIXELS, labels=LABELS)
    assert "takes in both s/train.h5 and s/test.h5" in refusal("inspect", "s/*.h5")
    train("c.yaml", "run", train=["s/train.h5", "s/test.h5"])
    photos("i/seg_train/cat", "i/seg_test/cat", "things/bullet_train", "things/test_tube")
    assert "train=i/seg_train validation=i/seg_test" in refusal("train", "c.yaml", "train=i")
    assert "2 samples" in lockstep("inspect", "things").stdout


@pytest.mark.parametrize("shards", [1, 2])
def test_shards_of_two_packs(shards):
    lockstep("pack", "a.h5", "--out", "s/a.h5", "--shards", 4)
    lockstep("pack", "a.h5", "--out", "s/b.h5", "--shards", 3)
    assert "48 samples" in lockstep("inspect", "s").stdout
    lockstep("pack", "a.h5", "--out", "s/a.h5", "--shards", shards)
    remedy = refusal("train", "c.yaml", "train=s/").split("as in '")[1].split("'")[0]
    assert "24 samples" in lockstep("inspect", remedy).stdout


def test_photos_outside_class_folders():
    photos("p/cat", "p/dog", "p", "new")
    said = lockstep("train", "c.yaml", "train=p", "output=run").stderr
    assert "passing over 1 photo outside the class folders, such as p/0.png" in said
    message = refusal("eval", MODEL, "new")
    assert "new: has no folders named after the model's classes (cat, dog)" in message
    assert "use predict" in message


@pytest.mark.parametrize(
    "setting, message",
    [
        ("layers=[flatten, linear: {out: 3}, softmax]", "already apply softmax"),
        ("freeze=conv1", "no layer is called 'conv1'; those with weights are 1, 3"),
        ("freeze=1,3", "as in freeze=[1,3]"),
        ("freeze=2", "layer 2 has no weights"),
    ],
)
def test_settings_that_cannot_be_meant(setting, message):
    assert message in refusal("train", "c.yaml", "train=a.h5", setting)


def test_train_for_training():
    Path("c.yaml").write_text(CONFIG + "data: {train: a.h5}\ntrain: {epochs: 2}\n")
    assert "c.yaml:3: unknown section 'train'; did you mean training?" in refusal("train", "c.yaml")


def test_paths_may_start_at_home(tmp_path):
    Path("c.yaml").write_text(CONFIG + "data: {train: ~/a.h5}\nrun: {output: ~/run}\n")
    lockstep("train", "c.yaml", env={"HOME": str(tmp_path)})
    assert Path(MODEL).exists() and not Path("~").exists()


def test_more_outputs_than_named_classes():
    Path("a.csv").write_text("x,label\n1,red\n2,blue\n3,blue\n")
    message = refusal("train", "c.yaml", "train=a.csv", "layers=[linear: {out: 10}]")
    assert message.startswith("a.csv, row 0: the data has 2 distinct labels")
    assert "has 10 classes" in message and "out: classes" in message


def test_messages_name_the_files_that_were_given():
    np.save("x.npy", np.float32([[1, 2], [3, np.nan]]))
    np.save("y.npy", [0, 1])
    np.save("halves.npy", [0, 0.5])
    words = ["train", "c.yaml", "train=x.npy"]
    assert refusal(*words).startswith("x.npy: has no labels; name a file of them with train_labels")
    assert " x.npy, row 1: " in refusal(*words, "train_labels=y.npy", ranks=2)
    assert refusal(*words, "train_labels=halves.npy").startswith("halves.npy, row 1: ")
    assert refusal(*words, "train_labels=y.npy", "shape=[5]").startswith("x.npy: ")


def test_text_packed_with_too_many_words():
    packing("text,label", lambda i: f"word{i},{i % 2}")
    layers = "layers=[embedding: {vocabulary: 9, out: 2}, flatten, linear: {out: 2}]"
    assert "again with vocabulary=9" in refusal("train", "c.yaml", "train=t.h5", layers)


def test_names_of_any_script_line_up():
    def widths(lines):
        return {sum(1 + (unicodedata.east_asian_width(c) == "W") for c in line) for line in lines}

    names = np.array([name.encode() for name in ["aéééééé", "猫と犬と鳥", "dog"]])
    save("a.h5", inputs=PIXELS, labels=names[LABELS])
    train("c.yaml", "run", train="a.h5")
    table = lockstep("eval", MODEL, "a.h5").stdout.splitlines()[-4:]
    assert table[0].endswith("aééééé    dog 猫と犬") and len(widths(table)) == 1
    counts = lockstep("inspect", "a.h5").stdout.splitlines()[-4:-1]
    assert len(widths(counts)) == 1
