"""CSV as people save and type it: the same result as a clean file, or a message with the cause."""

import unicodedata
from pathlib import Path

import h5py
import numpy as np
import pytest
from delivery import complaint, deliver, save
from harness import lockstep, refusal
from numpy.testing import assert_array_equal

CLEAN = "label,width,height,weight\ncat,1.5,20,1234.5\ndog,2.25,31,980.25\ncat,-0.75,18,2100\n"
NUMBERS = [[1.5, 20, 1234.5], [2.25, 31, 980.25], [-0.75, 18, 2100]]
NAMES = [b"cat", b"dog", b"cat"]
LINES = CLEAN.splitlines()
CONTINENTAL = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def packed(text, *words):
    Path("a.csv").write_bytes(text.encode())
    lockstep("pack", "a.csv", *words, "--out", "a.h5")
    with h5py.File("a.h5") as file:
        return {name: array[()] for name, array in file.items()}


def each_line(change):
    return "\n".join(map(change, LINES))


SAME = {
    "clean": CLEAN,
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "empty rows": CLEAN.replace("\ndog", "\n\n  \n,,,\ndog") + ",,,\n\n",
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", " ,\u00a0"),
    "quotes": each_line(lambda line: '"' + line.replace(",", '","') + '"'),
    "capitals": CLEAN.replace(LINES[0], LINES[0].upper()),
    "title": "Pets of 2024,,,\nExported,Monday\n\n" + CLEAN,
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "code fence": f"```csv\n{CLEAN}```\n",
    "no header": "\n".join(LINES[1:]),
    "trailing separator": each_line(lambda line: line + ","),
    "label last": each_line(lambda line: ",".join(line.split(",")[1:] + line.split(",")[:1])),
    "another name": CLEAN.replace("label", "species"),
    "a column of notes": each_line(lambda line: line + ",note"),
    "a column of dates": each_line(lambda line: line + ",01.02.2024").replace(
        "01.02.2024", "on", 1
    ),
    "a column without a name": CLEAN.replace("height", ""),
    "header again": CLEAN.replace("dog", LINES[0] + "\ndog"),
    "pandas index": "," + "\n".join(f"{i - 1}," * (i > 0) + line for i, line in enumerate(LINES)),
    "decimal comma": CONTINENTAL,
    "thousands points": CONTINENTAL.replace("1234", "1.234").replace("2100", "2.100"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"').replace("2100", '"2,100"'),
    "other spellings": CLEAN.replace("-0.75", "\u22127.5E-1").replace(",20,", ",+20.0,"),
}


@pytest.mark.parametrize("name", SAME)
def test_the_same_as_a_clean_file(name):
    found = packed(SAME[name])
    assert (found["inputs"].tolist(), found["labels"].tolist()) == (NUMBERS, NAMES)


FAULTS = {
    "line 3, column 'height': the value is missing ('')": CLEAN.replace("31", ""),
    "line 2, column 'width': the value is missing ('NaN')": CLEAN.replace("1.5", "NaN"),
    "line 4, column 'width': '(0.75)' is not a plain number": CLEAN.replace("-0.75", "(0.75)"),
    "line 2, column 'width': 'cm' is not": CLEAN.replace("\n", "\n,cm,cm,g\n", 1),
    "line 3, column 'label': the label is empty": CLEAN.replace("dog", ""),
    "line 5: the row has 3 cells": CLEAN.replace("\n", "\r\n") + "cat,1,2",
    "line 3: the row has 5 cells": CLEAN.replace("dog", "dog, large"),
    "line 3: a quote": CLEAN.replace("dog", '"dog'),
    "line 5, column 'label': this looks like a row of totals": CLEAN + "Total,3,69,4314.75",
    "line 2, column 'x': '1,234' may mean 1234 or 1.234": "label;x\n0;1,234\n1;7\n",
    "'2.25' does not have the decimal comma": CONTINENTAL.replace("2,25", "2.25"),
    "'2.550' may mean 2.55 or 2550": "label;x\n0;2.550\n1;7\n",
    "1e39 is too large": CLEAN.replace("2100", "1e39"),
    "line 3, column 'label': the value is missing ('?')": "label,x\n0,1\n?,2\n1,3\n",
    "cannot tell whether column 1 or 3": "0,5,1\n1,6,0\n",
    "column 'x' has '$1,234.50', and an input needs plain": 'x,y,label\n"$1,234.50",1,0\n$2,3,1',
    "column 'x' has '12%'": "x,label\n12%,0\n7%,1",
    "column 'x' has '3 kg'": "x,z,label\n3 kg,1,0\n4 kg,2,1",
    "line 1, column 3: the value is missing": "\n".join(LINES[1:]).replace("20", ""),
    "has a header but no rows": LINES[0],
    "the file is empty": "",
    "line 2: the row is over 16.0 MiB": 'label,x\n0,"' + "x" * 2**24,
}


@pytest.mark.parametrize("message", FAULTS)
def test_faults_are_named(message):
    Path("a.csv").write_bytes(FAULTS[message].encode())
    assert message in refusal("pack", "a.csv", "--out", "a.h5")
    assert not Path("a.h5").exists()


@pytest.mark.parametrize("encoding", ["utf-16", "latin-1"])
def test_other_encodings_are_refused(encoding):
    Path("a.csv").write_text(CLEAN.replace("dog", "dögg"), encoding=encoding)
    assert "UTF-8" in refusal("pack", "a.csv", "--out", "a.h5")


def test_labels_that_look_alike_are_mentioned():
    Path("a.csv").write_text(CLEAN.replace("cat", "Cat.", 1))
    assert "'Cat.' (1 sample) and 'cat'" in lockstep("pack", "a.csv", "--out", "a.h5").stderr


def test_columns_can_be_named():
    found = packed(CLEAN, "inputs=weight", "labels=Width..3")
    assert found["inputs"].tolist() == [[1234.5], [980.25], [2100]]
    assert found["labels"].tolist() == [row[:2] for row in NUMBERS]
    assert packed("0,5,1\n1,6,0\n", "labels=3")["labels"].tolist() == [1, 0]
    assert list(packed("0,5,1\n1,6,0\n", "labels=none")) == ["inputs"]
    assert "no column 'kind'" in refusal("pack", "a.csv", "labels=kind", "--out", "a.h5")


def test_files_are_joined_by_the_names_of_their_columns():
    Path("b.csv").write_text("weight;Label;height;width\n5;emu;6;7\n")
    found = packed(CLEAN, "b.csv")
    assert (found["inputs"][3].tolist(), found["labels"][3]) == ([7, 6, 5], b"emu")


@pytest.mark.parametrize("separator", ", ")
def test_pixels_become_bytes(separator):
    pixels = np.random.default_rng(0).integers(0, 256, (20, 64))
    np.savetxt("rows.txt", np.c_[np.arange(20) % 10, pixels], delimiter=separator)
    found = packed(Path("rows.txt").read_text(), "shape=[1,8,8]")
    assert found["inputs"].dtype == np.uint8
    assert_array_equal(found["inputs"], pixels.reshape(20, 8, 8))
    assert_array_equal(found["labels"], np.arange(20) % 10)
    np.savetxt("rows.txt", pixels % 2, "%d", delimiter=separator)
    assert list(packed(Path("rows.txt").read_text())) == ["inputs"]


REVIEWS = (
    'id,review,sentiment\n7,"Good, GOOD film.\nIt’s ""good""",1\n8,it\'s a bad film,0\n9,…,0\n'
)


def test_text_becomes_tokens():
    found = packed(REVIEWS, "vocabulary=6")
    words = [word.decode() for word in found["vocabulary"]]
    assert words == ["<pad>", "<unk>", "good", "film", "it's", "a"]
    assert [row.tolist() for row in found["inputs"]] == [[2, 2, 3, 4, 2], [4, 5, 1, 3], [1]]
    delivered = deliver("a.h5", ranks=2, micro_batch=1)
    assert delivered.inputs.reshape(3, -1).tolist() == [
        [2, 2, 3, 4, 2],
        [4, 5, 1, 3, 0],
        [1] + [0] * 4,
    ]
    assert deliver("a.h5", max_length=2).inputs.reshape(3, -1).tolist() == [[2, 2], [4, 5], [1, 0]]


def test_words_of_other_scripts_and_unquoted_tabs():
    found = packed('text\tlabel\n"ÉTÉ" Ｄéjà 5" Привет,\t0\nx 好片 été\t1\n')
    words = [[found["vocabulary"][token].decode() for token in row] for row in found["inputs"]]
    assert words == [["été", "déjà", "5", "привет"], ["x", "好", "片", "été"]]


def test_accents_are_composed_in_every_script():
    text = "text,label\nTiếng Việt İstanbul ελληνικά,한국어\nfaçade 한국어,がぞう\n"
    whole, apart = (packed(unicodedata.normalize(form, text)) for form in ("NFC", "NFD"))
    assert {"tiếng", "istanbul", "한국어"} < {word.decode() for word in apart["vocabulary"]}
    for name in ("vocabulary", "labels"):
        assert_array_equal(apart[name], whole[name])


def test_a_vocabulary_with_accents_apart_keeps_its_tokens():
    """The first release composed ê, but neither ế nor Korean."""
    apart = unicodedata.normalize("NFD", "한")
    save(
        "old.h5",
        vocabulary=[word.encode() for word in ("<pad>", "<unk>", "tiê\u0301ng", "한", apart)],
    )
    text = f"text,label\ntie\u0302\u0301ng tiếng 한 {apart},0\n"
    assert packed(text, "vocabulary=old.h5")["inputs"][0].tolist() == [2, 2, 3, 4]


def test_other_text_takes_the_training_vocabulary():
    packed(REVIEWS, "vocabulary=6")
    Path("a.h5").rename("train.h5")
    other = "review,sentiment\nno good film,0\n"
    packed(other)
    assert "stand for other words" in complaint(["a.h5", "train.h5"])
    assert packed(other, "vocabulary=train.h5")["inputs"][0].tolist() == [1, 2, 3]
    assert len(deliver(["a.h5", "train.h5"]).ids) == 4


def test_padded_rows_of_tokens():
    tokens = np.array([[3, 1, 0, 0], [250, 0, 2, 0]], np.uint8)
    found = deliver(save("a.h5", inputs=tokens, labels=[0, 1]), max_length=5)
    assert found.stored == "i4"
    assert found.inputs.reshape(2, -1).tolist() == [[3, 1, 0, 0, 0], [250, 0, 2, 0, 0]]
    path = save("a.h5", inputs=[[1, 2], [3, -1]], labels=[0, 1])
    assert "a.h5, row 1: -1 is not a token" in complaint(path, max_length=5)
