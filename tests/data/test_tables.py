"""What is guessed about a table and what is not, and how later tables follow the model's."""

import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from delivery import deliver
from harness import images, lockstep, metrics, read_safetensors, refusal, write_safetensors
from numpy.testing import assert_array_equal
from PIL import Image
from workbench import MODEL, evaluated, not_predicted, not_trained, predicted, trained

pytestmark = pytest.mark.usefixtures("workbench")
COUNT = 24
PIXELS, LABELS = images(COUNT, shape=(36,), classes=3)
A, B, C = (np.random.default_rng(0).integers(8, 800, (3, COUNT)) / 8 + 1 / 16).tolist()
ROWS, FLAGS = list(range(COUNT)), [row % 2 for row in range(COUNT)]
KINDS = [["ant", "bee", "cow"][label] for label in LABELS]
SENTENCES = [f"it was the {row}th time that we had seen it" for row in ROWS]
PIXEL_NAMES = ",".join(f"p{i}" for i in range(36))


def table(header, *columns, path="a.csv"):
    rows = [",".join(map(str, row)) for row in zip(*columns, strict=True)]
    Path(path).write_text("\n".join([header] * bool(header) + rows) + "\n")
    return path


def packed(*words, out="a.h5"):
    lockstep("pack", *words, "--out", out)
    with h5py.File(out) as file:
        return {name: array[()] for name, array in file.items()}


def refused(*words):
    return refusal("pack", *words, "--out", "a.h5")


# ---- The first row ----

CERTAIN = {
    "answers Y and N": (None, A, B, ["YN"[flag] for flag in FLAGS]),
    "a class called target": (None, A, B, [["target", "clutter"][flag] for flag in FLAGS]),
    "text and numbers": (None, SENTENCES, FLAGS),
    "text and names": (None, SENTENCES, KINDS),
    "names over numbers": ("a,b,species", A, B, KINDS),
    "a known name": ("tweet,label", SENTENCES, KINDS),
    "pandas's numbers": ("0,1,2", A, B, FLAGS),
    "pandas's numbers and index": (",0,1", ROWS, FLAGS[::-1], KINDS),
    "years and a name": ("2019,2020,2021,2022,risk", A, B, C, A, FLAGS),
}


@pytest.mark.parametrize("name", CERTAIN)
def test_a_first_row_that_is_certain(name):
    header, *columns = CERTAIN[name]
    assert len(packed(table(header, *columns), f"labels={len(columns)}")["labels"]) == COUNT


DOUBTFUL = {
    "text over text": ("tweet,mood", SENTENCES, KINDS),
    "wavelengths": ("400,450,species", A, B, KINDS),
    "years": ("2019,2020,2021", A, B, C),
    "0, 1, 2 over whole numbers": ("0,1,2", LABELS, FLAGS, LABELS),
}


@pytest.mark.parametrize("name", DOUBTFUL)
def test_a_first_row_that_may_be_data(name):
    header, *columns = DOUBTFUL[name]
    words = [table(header, *columns), f"labels={len(columns)}"]
    assert "a.csv, line 1: cannot tell" in refused(*words) and "header=true" in refused(*words)
    assert len(packed(*words, "header=true")["labels"]) == COUNT
    assert len(packed(*words, "header=false")["labels"]) == COUNT + 1


@pytest.mark.parametrize("header", [None, "species"])
def test_the_number_of_samples_settles_a_file_of_labels(header):
    np.save("x.npy", PIXELS)
    names = ["emu", *KINDS[1:]]
    found = packed("x.npy", "--labels", table(header, names))
    assert [name.decode() for name in found["labels"]] == names


def test_a_list_of_photos_with_spaces():
    for row in range(3):
        Image.fromarray(PIXELS[row].reshape(6, 6)).save(f"{row}.png")
    Path("list.txt").write_text("2.png 0\n0.png 1\n1.png 0\n")
    found = deliver("list.txt")
    pairs = zip(found.inputs.reshape(3, -1).tolist(), found.targets, strict=True)
    assert {PIXELS.tolist().index(pixels): label for pixels, label in pairs} == {2: 0, 0: 1, 1: 0}


# ---- Labels and indexes ----

UNCERTAIN = {
    "column 'sex' or 'survived' holds": ("age,sex,survived", A, FLAGS, FLAGS[::-1]),
    "column 'x', 'y', 'z' or 'part' holds": ("x,y,z,part", A, B, C, KINDS),
    "column 'category', 'amount' or 'fraud' holds": ("category,amount,fraud", KINDS, A, FLAGS),
    "column 'label' or 'class' holds": ("a,label,class", A, LABELS, KINDS),
    "column 1 counts the rows": (None, ROWS, A, KINDS),
    "column 'No' counts the rows": ("No,a,label", [row + 1 for row in ROWS], A, KINDS),
    "column 'row' counts the rows": ("row,a,label", ROWS[::-1], A, KINDS),
    "column 'sex' or 'rings' holds": ("sex,a,rings", KINDS, A, [row // 2 + 3 for row in ROWS]),
    "column 'grade' or 'kind' holds": ("a,grade,kind", A, LABELS + 3, KINDS),
    "line 1: has one name fewer": ("a,b,label", ROWS[::-1], A, B, KINDS),
    "column 'n', 'a' or 'b' holds": ("n,a,b", ROWS[::-1], A, B),
    "the photos in column 'file'": ("file,a,b,label", [f"{i:04}.png" for i in ROWS], A, B, KINDS),
}


@pytest.mark.parametrize("message", UNCERTAIN)
def test_columns_that_are_not_certain(message):
    assert message in not_trained(table(*UNCERTAIN[message]))


def test_any_column_may_hold_values_to_predict():
    table("rooms,area,price", LABELS + 1, A, B)
    assert "'rooms', 'area' or 'price' holds the labels" in not_trained("a.csv", loss="mse")
    found = deliver(table("x,y", A, B), targets="values")
    assert found.targets[:, 0].tolist() == B


@pytest.mark.parametrize("name", ["", "Unnamed: 0", "Unnamed: 0.1", "index", "level_0"])
def test_an_index_is_neither_label_nor_input(name):
    found = packed(table(f"{name},a,kind", ROWS, A, LABELS))
    assert (found["inputs"][:, 0].tolist(), found["labels"].tolist()) == (A, LABELS.tolist())
    assert list(packed(table(f"{name},a,b", FLAGS[:2], A[:2], B[:2]))) == ["inputs"]


def test_measurements_that_rise_by_one_are_no_index():
    halves = [row + 0.5 for row in ROWS]
    assert packed(table("t,a,label", halves, A, FLAGS))["inputs"][:, 0].tolist() == halves


def test_labels_in_another_order_than_their_rows():
    words = [table("id,a", ROWS, A), "--labels", table(",0", ROWS, LABELS, path="y.csv")]
    assert_array_equal(packed(*words)["labels"], LABELS)
    table("id,kind", ROWS[::-1], LABELS[::-1], path="y.csv")
    assert "y.csv has the IDs of a.csv in another order" in refused(*words)


def test_labels_that_number_an_array_s_rows_out_of_order():
    np.save("x.npy", PIXELS)
    words = ["x.npy", "--labels", table("id,label", ROWS[::-1], LABELS[::-1], path="y.csv")]
    assert "y.csv: its IDs number the rows of x.npy, but out of order" in refused(*words)
    table(",label", [3 * row % 71 for row in ROWS[::-1]], LABELS, path="y.csv")  # after a split
    assert_array_equal(packed(*words)["labels"], LABELS)


def test_a_series_that_pandas_named_0():
    np.save("x.npy", PIXELS)
    words = ["x.npy", "--labels", table("0", LABELS)]
    assert "25 labels; give one label for each sample, or if" in refused(*words)
    assert_array_equal(packed(*words, "header=true")["labels"], LABELS)


@pytest.mark.parametrize("labels", [KINDS, [f"{label}.0" for label in LABELS]])
def test_missing_labels_can_be_ignored(labels):
    table("a,label", A, ["", *labels[1:]])
    assert "a.csv, line 2, column 'label'" in not_trained("a.csv")
    summary = trained("a.csv", validation="a.csv", ignore_label="nan")
    assert np.sum(summary["confusion"], 1).tolist() == np.bincount(LABELS[1:]).tolist()
    assert len(packed("a.csv", "ignore_label=nan")["labels"]) == COUNT


def test_a_key_that_pack_does_not_use():
    assert "image_size=8 has no effect on pack" in refused(table("a,y", A, B), "image_size=8")
    assert "after --labels" in refused("a.csv", "train_labels=a.csv")


# ---- The scale ----


def pixel_table(path="a.csv", pixels=PIXELS, first=None):
    cells = pixels.tolist()
    cells[0][0] = cells[0][0] if first is None else first
    return table(PIXEL_NAMES + ",label", *zip(*cells, strict=True), LABELS[: len(cells)], path=path)


@pytest.mark.parametrize("odd", [300, -1, 0.5])
def test_one_cell_keeps_the_scale(odd):
    expected = PIXELS.astype("f4") / 255
    expected[0, 0] = np.float32(odd) / np.float32(255)
    assert_array_equal(packed(pixel_table(first=odd))["inputs"], expected)
    packed(pixel_table("clean.csv"), out="clean.h5")
    for first, later in [("a.csv", "clean.csv"), ("clean.h5", "a.h5")]:
        trained(first)
        assert_array_equal(predicted(later)[1:], predicted(first)[1:])


def test_a_later_table_takes_the_model_s_scale():
    wide = PIXELS.astype(int)
    wide[12:, 0] = 300
    trained(pixel_table(pixels=wide), validation=pixel_table("bytes.csv", wide[:12]))
    expected = predicted("a.csv")
    assert_array_equal(predicted("bytes.csv"), expected[:12])
    packed("bytes.csv", out="bytes.h5")
    assert "pack it again with pixels=false" in not_predicted("bytes.h5")
    packed("bytes.csv", "pixels=false", out="bytes.h5")
    assert_array_equal(predicted("bytes.h5", ranks=2), expected[:12])
    trained("bytes.csv")
    assert_array_equal(predicted("a.csv")[:12], predicted("bytes.csv"))


def test_a_few_rows_that_were_scaled_already():
    trained(pixel_table())
    pixel_table("b.csv", PIXELS[:3] / 255)
    assert "pixels=false if they have been divided" in not_predicted("b.csv")
    assert predicted("b.csv", pixels=False) == pytest.approx(predicted("a.csv")[:3], abs=1e-6)


def test_tokens_are_never_scaled():
    layers = [{"embedding": {"out": 2, "vocabulary": 301}}, "flatten", {"linear": {"out": 3}}]
    trained(pixel_table(), layers=layers)
    assert_array_equal(predicted(pixel_table("b.csv", first=300))[1:], predicted("a.csv")[1:])


# ---- Later tables ----


def test_a_later_table_is_read_by_name():
    trained(table("a,b,c,kind", A, B, C, KINDS), inputs="1..2", labels="4")
    expected, loss = predicted("a.csv"), evaluated("a.csv")["loss"]
    table("kind,id,extra,B,A", KINDS, ROWS, FLAGS, B, A, path="moved.csv")
    assert_array_equal(predicted("moved.csv", ranks=2), expected)
    assert evaluated("moved.csv")["loss"] == loss
    assert_array_equal(predicted(table(None, A, B, C, KINDS, path="bare.csv")), expected)
    table("a,mass,flag", A, B, FLAGS, path="other.csv")
    assert "other.csv: has no column 'b', which is an input" in not_predicted("other.csv")
    assert_array_equal(predicted("other.csv", inputs="a,mass"), expected)
    assert "holds the labels" in refusal("eval", MODEL, table("a,b,c,flag", A, B, C, FLAGS))


def test_fine_tuning_reads_by_name():
    trained(table("a,b,label", A, B, KINDS), "first")
    start = {"weights": "first/model.safetensors"}
    expected = trained("a.csv", **start)["weights_digest"]
    assert trained(table("label,b,a", KINDS, B, A), **start)["weights_digest"] == expected
    assert "has no column 'a'" in not_trained(table("label,b,c", KINDS, B, A), **start)


def test_a_later_table_without_names_is_read_by_place():
    trained(table(None, A, KINDS, B, C), labels="2", inputs="4,1")
    expected = predicted("a.csv")
    assert_array_equal(predicted(table("a,k,b,c", A, KINDS, B, C)), expected)


def test_places_that_have_moved():
    trained(table("a,b,label", A, B, LABELS))
    expected = predicted("a.csv")
    assert "column 1 counts the rows" in not_predicted(table(None, ROWS, A, B))
    assert_array_equal(predicted("a.csv", inputs="2..3"), expected)
    assert "in column 3, and this one seems to in column 1" in not_predicted(
        table(None, LABELS, A, B)
    )
    assert_array_equal(predicted("a.csv", inputs="2..3", labels="1"), expected)


def test_another_column_does_not_stand_in_for_the_labels():
    trained(table("a,y,label", A, FLAGS, LABELS % 2), inputs="a", labels="y")
    assert "no column 'y'" in refusal("eval", MODEL, table("a,label", A, FLAGS))
    trained(table("a,y,label", A, FLAGS, LABELS % 2), inputs="a")
    assert "lacks the model's labels, 'label'" in refusal("eval", MODEL, table("a,y", A, FLAGS))


@pytest.mark.parametrize("inputs", ["table", "array", "photos", "arrays"])
def test_columns_of_labels_in_another_order(inputs):
    data = table("a,b", A, B, path="x.csv") if inputs == "table" else "x"
    if inputs == "array":
        np.save(data := "x.npy", PIXELS)
    Path("x").mkdir()
    for row, image in enumerate(PIXELS.reshape(-1, 6, 6)):
        if inputs == "photos":
            Image.fromarray(image).save(f"x/{row}.png")
        elif inputs == "arrays":
            np.save(f"x/{row}.npy", image)
    table("id,price,rent", ROWS, A, B, path="y.csv")
    table("id,rent,price", ROWS, B, A, path="turned.csv")
    trained(data, train_labels="y.csv", labels="2..3", loss="mse")
    assert "in another order" in refusal("eval", MODEL, data, "validation_labels=turned.csv")
    packed(data, "--labels", "turned.csv", "labels=2..3")
    assert "in another order" in refusal("eval", MODEL, "a.h5")
    named = evaluated(data, validation_labels="turned.csv", labels="price,rent")
    assert named["loss"] == evaluated(data, validation_labels="y.csv")["loss"]


def test_a_later_table_may_lack_its_labels():
    trained(table(None, LABELS, A, B), labels="1")
    assert_array_equal(predicted(table(None, A, B, path="b.csv")), predicted("a.csv"))


def test_a_checkpoint_of_format_1_resumes_on_a_table_that_is_now_in_doubt():
    prices = [f"${row}.50" for row in range(12)]
    table("No,flag,price,kind", ROWS[:12], FLAGS[:12], prices, ["ant", "bee", "cow"] * 4)
    assert "'flag' or 'kind' holds the labels" in not_trained("a.csv")
    Path("run").mkdir()
    shutil.copy(
        Path(__file__).with_name("table-format-1.safetensors"), "run/checkpoint.safetensors"
    )
    lockstep("train", "c.yaml", "train=a.csv", "output=run", "epochs=2")
    assert [line["epoch"] for line in metrics("run", "epoch")] == [2]
    assert evaluated("a.csv")["samples"] == 12


def test_names_in_another_encoding():
    Path("latin.csv").write_bytes(
        Path(table("°C,b,label", A, B, FLAGS)).read_text().encode("latin-1")
    )
    trained("latin.csv")
    assert_array_equal(predicted(table("b,°C", B, A)), predicted("latin.csv"))


def test_packed_tables_must_agree():
    packed(table("a,b,label", A, B, KINDS), out="1.h5")
    packed(table("b,a,label", B, A, KINDS), out="2.h5")
    packed(table("a,c,label", A, C, KINDS), out="3.h5")
    assert "2.h5: has the columns of 1.h5 in another order" in not_trained(["1.h5", "2.h5"], 2)
    trained("1.h5")
    assert "3.h5: its input columns have other names" in not_predicted("3.h5")
    assert_array_equal(predicted(table("b,a", B, A)), predicted("1.h5"))


def test_a_model_that_has_only_a_digest_of_its_columns():
    packed(table("a,b,label", A, B, KINDS))
    trained("a.h5")
    expected = predicted("a.csv")
    tensors, metadata = read_safetensors(MODEL)
    with h5py.File("a.h5", "a") as file:
        metadata["lockstep.columns"] = str(file.attrs["lockstep_columns"])
        del file.attrs["lockstep_table"]
    write_safetensors(MODEL, tensors, metadata)
    assert_array_equal(predicted("a.h5"), expected)
    assert "in another order" in not_predicted(table("b,a", B, A))
    assert_array_equal(predicted("a.csv", inputs="a,b"), expected)
    assert "have other names" in not_predicted(table("c,d", A, B))


# ---- Pixels in one field ----

SPELLINGS = {
    "spaces": lambda row: " ".join(map(str, row)),
    "commas": lambda row: '"' + ",".join(map(str, row)) + '"',
    "a list": lambda row: f'"{row.tolist()}"',
    "as NumPy prints it": lambda row: f'"{row.reshape(6, 6)}"',
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_pixels_in_one_field(name):
    bright = PIXELS | 128  # "130 200 255" looks like one number, in thousands
    cells = [SPELLINGS[name](row) for row in bright]
    found = packed(table("emotion,pixels,Usage", LABELS, cells, ["Training"] * COUNT))
    assert found["inputs"].dtype == np.uint8
    assert_array_equal(found["inputs"], bright)
    assert_array_equal(found["labels"], LABELS)


def test_other_lists_in_one_field():
    cells = [f"{a} {b} -1e-2" for a, b in zip(A, B, strict=True)]
    assert_array_equal(
        packed(table("v,label", cells, FLAGS))["inputs"][0], np.float32([A[0], B[0], -0.01])
    )
    table("v,label", [*cells[:-1], "1 2 3 4"], FLAGS)
    assert "line 25, column 'v': the cell has 4 numbers, but the first row's has 3" in refused(
        "a.csv"
    )
    assert "vocabulary" in packed("a.csv", "vocabulary=9")
    assert "'1 2 x' is not a list" in refused(table("v,label", [*cells[:-1], "1 2 x"], FLAGS))
