"""What predict, pack, export and report may replace, and where else they can write."""

import os
import shutil
import stat
from pathlib import Path

import h5py
import numpy as np
import pytest
from harness import (
    PROGRAM,
    images,
    launcher,
    lockstep,
    measures_memory,
    refusal,
    run,
    write_h5,
)
from small_job import CHECKPOINT, MODEL, RUN, job, small_job  # noqa: F401

COMMANDS = {
    "out.csv": ["predict", MODEL, "right.h5"],
    "out.h5": ["predict", MODEL, "right.h5"],
    "packed.h5": ["pack", "right.h5"],
    "out.onnx": ["export", MODEL],
    "out.safetensors": ["export", CHECKPOINT],
    "out.html": ["report", RUN],
}
each_command = pytest.mark.parametrize("name", COMMANDS)


def write(name, *flags, out=None):
    lockstep(*COMMANDS[name], "--out", out or name, *flags)
    return Path(out or name).read_bytes()


def assert_spared(name, *words):
    before = Path(name).read_bytes()
    message = refusal(*(words or COMMANDS[name]), "--out", name)
    assert Path(name).read_bytes() == before and name in message
    return message


@each_command
def test_only_a_command_s_own_output_is_replaced_unasked(name):
    job()
    Path(f"{name}.partial").write_text("mine")
    Path(f"{name}.lockstep-1.partial").write_text("another job's")
    written = write(name)
    assert write(name) == written
    Path(name).write_text("mine")
    assert "--overwrite" in assert_spared(name)
    assert write(name, "--overwrite") == written
    assert sorted(path.read_text() for path in Path().glob("*.partial")) == [
        "another job's",
        "mine",
    ]


@each_command
def test_an_empty_file_is_filled_and_stays_private(name):
    job()
    Path(name).touch(0o600)
    assert write(name) and stat.S_IMODE(Path(name).stat().st_mode) == 0o600


@each_command
def test_a_link_is_judged_and_written_where_it_leads(name):
    job()
    Path("links").mkdir()
    link = Path("links", name)
    link.symlink_to(f"../{name}")
    assert write(name, out=link) == Path(name).read_bytes() and link.is_symlink()
    Path(name).write_text("mine")
    assert_spared(str(link), *COMMANDS[name])


def test_an_input_is_never_replaced():
    job()
    Path("table.csv").write_text("x,label\n1,a\n2,b\n")
    os.link("right.h5", "linked.h5")
    os.link(MODEL, "model.onnx")
    os.link(MODEL, "model.csv")
    os.symlink(RUN / "metrics.jsonl", "metrics.html")
    write("packed.h5")
    cases = [
        ("linked.h5", "predict", MODEL, "right.h5"),
        ("right.h5", "predict", MODEL, "r*.h5"),
        ("table.csv", "predict", MODEL, "*.csv"),
        ("model.csv", "predict", MODEL, "right.h5"),
        ("packed.h5", "pack", "packed.h5"),
        ("packed.h5", "pack", "table.csv", "vocabulary=packed.h5"),
        ("wrong.h5", "pack", "right.h5", "--labels", "wrong.h5"),
        ("model.onnx", "export", MODEL),
        (str(CHECKPOINT), "export", CHECKPOINT),
        ("metrics.html", "report", RUN),
    ]
    for case in cases:
        assert "is also an input" in assert_spared(*case, "--overwrite")


def test_the_refusal_comes_before_the_data_is_read():
    job()
    Path("broken.csv").write_text('"')
    for words in (["predict", MODEL], ["pack"]):
        assert "--overwrite" in assert_spared("wrong.h5", *words, "broken.csv")


def test_one_command_s_output_is_not_another_s():
    job()
    write("out.h5"), write("packed.h5")
    assert_spared("out.h5", *COMMANDS["packed.h5"])
    assert_spared("packed.h5", *COMMANDS["out.h5"])


@pytest.mark.parametrize("name", ["out.h5", "packed.h5"])
def test_hdf5_that_the_user_added_to_is_the_user_s(name):
    job()
    write(name)
    with h5py.File(name, "a") as file:
        file["notes"] = [1]
    assert_spared(name)


def test_a_foreign_shard_stops_pack_before_it_writes_any():
    shutil.copy("wrong.h5", "s-00001-of-00002.h5")
    assert "s-00001-of-00002.h5" in refusal("pack", "right.h5", "--out", "s.h5", "--shards", 2)
    assert not Path("s-00000-of-00002.h5").exists()


def test_a_table_that_only_resembles_answers_is_the_user_s():
    job()
    answers = write("out.csv").decode()
    header, *rows = answers.splitlines(keepends=True)
    for text in (
        answers.replace("\n", ",checked\n"),
        answers + "looked at these on Monday\n",
        header + "".join(reversed(rows)),
        header + "0,cat,0.9\n",
        "index,value\n0,1.5\n1,20\n",
    ):
        Path("out.csv").write_text(text)
        assert_spared("out.csv")


@pytest.mark.parametrize("loss", ["cross_entropy", "mse"])
def test_answers_of_every_form_are_known_again(loss):
    pixels, labels = images(64, (6, 6, 1))
    names = np.array([b'a,"b"', b"c\nd", b"=e", b"f", b"g"])[labels]
    write_h5("train.h5", pixels, np.stack([labels, -labels], 1) / 7 if loss == "mse" else names)
    job(loss=loss, validation_split=0.25)
    for out in ("out.csv", "out.h5"):
        for data in (["right.h5", "wrong.h5"], ["train.h5", "validation_split=0.25"], ["right.h5"]):
            lockstep("predict", MODEL, *data, "--out", out)
    assert len(Path("out.csv").read_text().split("\n19,")) == 2
    with h5py.File("out.h5", "w") as file:
        file["values"] = np.zeros((20, 3), "f4")
    assert_spared("out.h5")


@pytest.mark.parametrize("name", ["out.onnx", "out.safetensors"])
def test_an_exported_model_gives_way_to_other_weights_only_on_request(name):
    job()
    first = write(name)
    job(epochs=3)
    assert "--overwrite" in assert_spared(name)
    assert write(name, "--overwrite") != first


def test_a_checkpoint_serves_as_a_model_and_becomes_one():
    job(optimizer="adam")
    assert write("out.safetensors") == MODEL.read_bytes()
    assert lockstep("eval", CHECKPOINT, "right.h5").stdout == (
        lockstep("eval", MODEL, "right.h5").stdout
    )
    lockstep("predict", CHECKPOINT, "right.h5", "--out", "other.csv")
    assert Path("other.csv").read_bytes() == write("out.csv")
    damaged = bytearray(CHECKPOINT.read_bytes())
    damaged[-50] ^= 1
    CHECKPOINT.write_bytes(damaged)
    assert "checksum" in refusal("export", CHECKPOINT, "--out", "damaged.safetensors")


@pytest.mark.parametrize("name", ["out.csv", "out.onnx", "out.html"])
def test_streams_get_the_file_s_bytes_and_no_log(name):
    job()
    expected = write(name)
    os.mkfifo("pipe")
    script = """set -e
        "$@" --out /dev/null
        "$@" --out /dev/stdout | cat > piped
        { echo before; "$@" --out /dev/stdout; echo after; } > redirected
        cat pipe > from_pipe & "$@" --out pipe; wait"""
    run("sh", "-c", script, "sh", PROGRAM, *COMMANDS[name])
    assert Path("piped").read_bytes() == Path("from_pipe").read_bytes() == expected
    assert Path("redirected").read_bytes() == b"before\n" + expected + b"after\n"


def test_hdf5_cannot_go_down_a_pipe():
    os.mkfifo("pipe.h5")
    assert "pipe" in refusal("pack", "right.h5", "--out", "pipe.h5")


def test_an_array_has_the_probabilities_and_is_never_taken_for_answers():
    job()
    words = COMMANDS["out.h5"]
    write("out.h5")
    lockstep(*words, "--out", "out.npy")
    with h5py.File("out.h5") as file:
        np.testing.assert_array_equal(np.load("out.npy"), file["probabilities"])
    assert "--overwrite" in assert_spared("out.npy", *words)
    lockstep(*words, "--out", "out.npy", "--overwrite")


# ---- predict on several ranks ----


@pytest.mark.parametrize("name", ["out.csv", "out.h5", "out.npy"])
def test_answers_do_not_depend_on_the_ranks(name):
    """Of the last batch one rank has a part, and one nothing."""
    job()
    words = ["predict", MODEL, "train.h5", "micro_batch=5", "--out"]
    lockstep(*words, f"1{name}")
    lockstep(*words, f"4{name}", ranks=4)
    assert Path(f"4{name}").read_bytes() == Path(f"1{name}").read_bytes()


def test_a_bad_answer_on_one_rank_leaves_none_waiting():
    job(classes=3000)
    pixels = images(24, (6, 6, 1))[0].astype("f4") / 255
    pixels[9] = 3e38
    write_h5("huge.h5", pixels)
    words = ["predict", MODEL, "huge.h5", "micro_batch=8", "check_units=false", "--out", "out.csv"]
    assert "row 9: the model's outputs are NaN" in refusal(*words, ranks=3)
    assert not list(Path().glob("out.csv*"))


@measures_memory
def test_rank_0_takes_no_more_memory_than_the_others():
    job(classes=50000, steps=1)
    write_h5("many.h5", images(256, (6, 6, 1))[0])
    timed = ["/usr/bin/time", "-a", "-o", "peaks", "-f%M"]
    run(*launcher(4), *timed, PROGRAM, "predict", MODEL, "many.h5", "--out", "out.h5")
    peaks = [int(line) for line in Path("peaks").read_text().split()]
    assert max(peaks) - min(peaks) < 6 * 1024  # one rank's answers take 6.1 MiB
