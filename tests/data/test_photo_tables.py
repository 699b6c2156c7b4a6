"""Photos get the labels of the rows that name them, and never those at their position."""

import csv
import json

import h5py
import numpy as np
import pytest
from delivery import complaint, deliver
from harness import lockstep, metrics, refusal, train
from numpy.testing import assert_array_equal
from PIL import Image

NAMES = ["ant", "bee", "cow"]
ROWS = np.random.default_rng(0).permutation(12).tolist()


def put(path, number):
    """A photo's pixels tell its number."""
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("L", (4, 4), 20 * number).save(path, "PNG")


def table(path, header, rows, end="\n"):
    lines = [header] * bool(header) + [",".join(map(str, row)) for row in rows]
    path.write_text("".join(line + end for line in lines))
    return path


def labelled(spell="{}.png", rows=ROWS):
    return [(spell.format(k), NAMES[k % 3]) for k in rows]


def numbers(found):
    return found.inputs[:, 0, 0, 0] // 20


def assert_joined(found, rows=ROWS):
    assert sorted(numbers(found)) == sorted(rows)
    assert [found.names[k] for k in found.targets] == [NAMES[k % 3] for k in numbers(found)]


@pytest.fixture
def flat(tmp_path):
    for k in ROWS:
        put(tmp_path / f"flat/{k}.png", k)
    return tmp_path / "flat"


@pytest.mark.parametrize("spell", ["{}.png", "{}", "./flat/{}.PNG", "C:\\old\\place\\{}.png"])
def test_names_as_people_write_them(flat, spell):
    labels = table(flat / "labels.csv", "image,label", labelled(spell))
    assert_joined(deliver(flat, train_labels=labels))


def test_tables_as_people_save_them(flat, tmp_path):
    clean = deliver(flat, train_labels=table(tmp_path / "a.csv", "id,label", labelled("{}")))
    for header, rows, end in [
        (None, labelled(), "\n"),
        (None, labelled("{}"), "\n"),
        ("\ufeffLabel,File", [row[::-1] for row in labelled(rows=ROWS[::-1])], "\r\n"),
        (",id,label", [(index, *row) for index, row in enumerate(labelled("{}"))], "\n"),
        ("id,file,label", [(index, *row) for index, row in enumerate(labelled())], "\n"),
        ("Our insects\n\nfile,species", labelled(), "\n"),
    ]:
        found = deliver(flat, train_labels=table(tmp_path / "b.csv", header, rows, end))
        assert_joined(found)
        assert found.fingerprint == clean.fingerprint
    changed = table(tmp_path / "c.csv", "id,label", [(ROWS[0], "doe"), *labelled("{}", ROWS[1:])])
    assert deliver(flat, train_labels=changed).fingerprint != clean.fingerprint


def test_two_columns_that_could_be_the_names_need_inputs(flat, tmp_path):
    rows = [(index, *row) for index, row in enumerate(labelled("{}"))]
    labels = table(tmp_path / "a.csv", "number,photo,label", rows)
    assert "inputs=" in complaint(flat, train_labels=labels)
    assert_joined(deliver(flat, train_labels=labels, inputs="photo"))


def test_folders_suffixes_and_case_settle_a_doubt(tmp_path):
    paths = ["a/x.png", "b/x.png", "b/x.jpg", "ab/x.png", "a/X.png", "a/v1.2.png"]
    for k, path in enumerate(paths):
        put(tmp_path / "set" / path, k)
    cells = ["a/x", "b/x.png", "x.jpg", "elsewhere/ab/x", "X", "v1.2"]
    labels = table(tmp_path / "a.csv", "file,label", zip(cells, NAMES * 2, strict=True))
    assert_joined(deliver(tmp_path / "set", train_labels=labels), range(6))
    table(labels, "file,label", zip(["a/x", "b/x", *cells[2:]], NAMES * 2, strict=True))
    message = complaint(tmp_path / "set", train_labels=labels)
    assert "line 3: 'b/x' may be" in message and "b/x.png" in message and "b/x.jpg" in message


def test_what_is_unmatched_or_doubled_is_refused(flat, tmp_path):
    def said(rows, **more):
        return complaint(flat, train_labels=table(tmp_path / "a.csv", "file,label", rows), **more)

    assert "a.csv, line 14: '99.png' names no photo" in said(labelled(rows=[*ROWS, 99]), ranks=2)
    assert f"{ROWS[-1]}.png: has no row" in said(labelled(rows=ROWS[:-1]))
    doubled = said([*labelled(), (ROWS[0], "ant")], bad_files="skip")
    assert "line 14" in doubled and "on line 2 too" in doubled
    assert "class 'doe' has none of its photos" in said(
        [*labelled(), ("99.png", "doe")], bad_files="skip"
    )
    labels = table(tmp_path / "a.csv", "file,label", labelled(rows=[99, *ROWS[2:]]))
    found = deliver(flat, train_labels=labels, bad_files="skip")
    assert_joined(found, ROWS[2:])
    assert "skipping 1 row" in found.said and "skipping 2 photos" in found.said


def test_labels_are_never_taken_by_position(flat, tmp_path):
    np.save(tmp_path / "a.npy", np.arange(12) % 3)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["labels"] = np.arange(12) % 3
    table(tmp_path / "a.csv", "label", [[k % 3] for k in ROWS])
    for name, cause in [
        ("a.npy", "by position"),
        ("a.h5", "by position"),
        ("a.csv", "which column names the files"),
    ]:
        assert cause in complaint(flat, train_labels=tmp_path / name)
        assert cause in refusal(
            "pack", flat, "--labels", tmp_path / name, "--out", tmp_path / "out.h5"
        )


def test_numbers_are_classes_or_targets(flat, tmp_path):
    rows = [(f"{k}.png", k % 3, k / 4, *np.eye(3)[k % 3]) for k in ROWS]
    labels = table(tmp_path / "a.csv", "file,label,age,a,b,c", rows)
    for columns in ("label", "a,b,c"):
        found = deliver(flat, train_labels=labels, labels=columns)
        assert_array_equal(found.targets, numbers(found) % 3)
    lockstep("pack", flat, "--labels", labels, "labels=age,label", "--out", tmp_path / "a.h5")
    for found in [
        deliver(flat, train_labels=labels, labels="age,label", targets="values"),
        deliver(tmp_path / "a.h5", targets="values"),
    ]:
        assert_array_equal(found.targets, np.stack([numbers(found) / 4, numbers(found) % 3], 1))


def test_paths_start_beside_the_table_or_in_the_working_directory(flat, tmp_path, monkeypatch):
    (tmp_path / "lists").mkdir()
    monkeypatch.chdir(tmp_path)
    for spell in ("flat/{}.png", "..\\flat\\{}.png", f"{flat}/{{}}.png"):
        found = deliver(table(tmp_path / "lists/a.csv", "path,label", labelled(spell)))
        assert_joined(found)
        assert numbers(found).tolist() == ROWS
    paths = tmp_path / "lists/a.csv"
    assert "line 14: 'flat/99.png' is no photo" in complaint(
        table(paths, "path,label", labelled("flat/{}.png", [*ROWS, 99]))
    )
    assert "on line 2 too" in complaint(
        table(paths, "path,label", labelled("flat/{}.png", ROWS * 2))
    )
    assert "name it alone" in complaint("lists/*.csv")
    assert "train_labels=" in complaint(table(paths, "path,label", labelled()))
    assert "no column left for the labels" in complaint(
        table(paths, "path", [[f"flat/{k}.png"] for k in ROWS])
    )
    for k in ROWS:
        put(tmp_path / f"lists/flat/{k}.png", 0)
    assert "another in the working" in complaint(
        table(paths, "path,label", labelled("flat/{}.png"))
    )


def test_hosts_may_each_hold_some_photos_and_one_the_table(tmp_path):
    hosts = [tmp_path / "first", tmp_path / "second"]
    for k in ROWS:
        put(hosts[k % 2] / f"flat/{k}.png", k)
    table(hosts[1] / "a.csv", "path,label", labelled("flat/{}.png"))
    assert_joined(deliver("flat", train_labels="a.csv", hosts=hosts))
    assert_joined(deliver("a.csv", hosts=hosts))


def test_every_command_takes_them(flat, tmp_path):
    config = tmp_path / "config.yaml"
    config.write_text("{model: {layers: [flatten, {linear: {out: classes}}]}, run: {backend: cpu}}")
    labels = table(tmp_path / "labels.csv", "id,label", labelled("{}"))
    paths = table(tmp_path / "paths.csv", "path,label", labelled("flat/{}.png"))
    lockstep("pack", flat, "--labels", labels, "--out", tmp_path / "a.h5")
    lockstep("pack", paths, "--out", tmp_path / "b.h5")
    assert_joined(deliver(tmp_path / "a.h5"))
    assert_joined(deliver(tmp_path / "b.h5"))
    assert "bee" in lockstep("inspect", flat, f"train_labels={labels}").stdout
    train(config, tmp_path / "run", train=paths, validation=flat, validation_labels=labels)
    model, loss = (
        tmp_path / "run/model.safetensors",
        metrics(tmp_path / "run", "epoch")[-1]["validation_loss"],
    )
    for data in ([flat, f"validation_labels={labels}"], [paths], [tmp_path / "a.h5"]):
        assert json.loads(lockstep("eval", model, *data, "--json").stdout)["loss"] == pytest.approx(
            loss, 1e-5
        )

    table(paths, "path", [[f"flat/{k}.png"] for k in (5, 99, 0, 2)])
    (flat / "0.png").write_text("?")
    lockstep("predict", model, paths, "bad_files=skip", "--out", tmp_path / "answers.csv")
    with open(tmp_path / "answers.csv") as file:
        answers = [(row["index"], row["file"]) for row in csv.DictReader(file)]
    assert answers == [("0", f"{flat}/5.png"), ("3", f"{flat}/2.png")]
