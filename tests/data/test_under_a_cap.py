"""Whatever grows with the data, the host's cap holds from start to exit."""

import json
import os
import re
from pathlib import Path

import h5py
import numpy as np
import pytest
from delivery import deliver, save, start
from harness import PROGRAM, launcher, measures_memory, overrides, read_safetensors, run
from numpy.testing import assert_array_equal
from PIL import Image

pytestmark = pytest.mark.usefixtures("workbench")

SMALL = 30  # MiB, a little above what the bare program takes
WORDS = [{"embedding": {"out": 2}}, {"sequence_pool": {"mode": "mean"}}, {"linear": {"out": 2}}]


def capped(cap, *words, ranks=1):
    """The outcome of a command, whose peak as seen from outside must be under the cap."""
    Path("peaks").write_text("")
    timed = ["/usr/bin/time", "-q", "-a", "-o", "peaks", "-f", "%M"]
    done = run(*launcher(ranks), *timed, PROGRAM, *words, f"host={cap}MiB", status=None)
    assert done.returncode in (0, 3), done.stderr
    assert max(map(int, Path("peaks").read_text().split())) <= cap * 1024
    assert "planning again" not in done.stderr
    return done


def named_cap(done):
    assert done.returncode == 3
    return int(re.search(r"memory\.host=(\d+)MiB", done.stderr)[1])


def training(data, **settings):
    return ["train", "c.yaml", *overrides(train=data, output="run", **{"steps": 2} | settings)]


def needs_more(*words, cap=SMALL, ranks=1):
    """The cap that a command names when it is refused, once it has also run under that."""
    cap = named_cap(capped(cap, *words, ranks=ranks))
    assert capped(cap, *words, ranks=ranks).returncode == 0
    return cap


def weights():
    return Path("run/model.safetensors").read_bytes()


def linked(first, names):
    for name in names:
        os.link(first, name)


def tiny_photos(count, padding=0):
    """Long names make long lists of few files."""
    for label in range(3):
        folder = Path("photos", str(label), *["x" * 200] * padding)
        folder.mkdir(parents=True)
        Image.new("RGB", (4, 4), (90 * label, 9, 9)).save(folder / "0.bmp")
        linked(folder / "0.bmp", (folder / f"{i}.bmp" for i in range(1, count // 3)))
    return sorted(map(str, Path("photos").rglob("*.bmp")))


def table_of(paths):
    rows = np.random.default_rng(0).permutation(paths)
    Path("t.csv").write_text("path,label\n" + "".join(f"{path},{path[7]}\n" for path in rows))
    return "t.csv"


def shards(count):
    Path("shards").mkdir()
    save("one.h5", inputs=np.eye(3, dtype="f4"), labels=[0, 1, 2])
    linked("one.h5", (f"shards/{i}.h5" for i in range(count)))
    return "shards"


def rare_words(rows):
    """Some words are common, and most occur once or twice. Many start alike."""
    random = np.random.default_rng(0)
    numbers = random.zipf(1.05, (rows, 20)) % (1 << 40)
    lines = (" ".join(f"w{n}" if n % 3 else f"longstart{n}" for n in row) for row in numbers)
    Path("words.csv").write_text(
        "text,label\n" + "".join(f"{line},{i % 2}\n" for i, line in enumerate(lines))
    )
    return "words.csv"


# ---- What is bounded ----


@measures_memory
@pytest.mark.parametrize("way", ["folder", "pattern", "paths", "labels"])
def test_long_lists_of_photos_train_under_a_small_cap(way):
    paths = tiny_photos(3000, padding=10)
    data = {"pattern": f"photos/{'*/' * 11}*.bmp", "paths": table_of(paths)}.get(way, "photos")
    labels = {"train_labels": "t.csv", "validation_split": 0.01} if way == "labels" else {}
    if way == "pattern":  # the class is then the folder that a photo lies in
        labels = {"train_labels": "t.csv"}
    assert capped(SMALL + 4, *training(data, **labels)).returncode == 0
    assert capped(SMALL, "eval", "run/model.safetensors", "t.csv").returncode == 0


@measures_memory
def test_many_shards_train_under_a_small_cap_as_under_none():
    words = training(shards(2000), shuffle_buffer="1MiB")
    assert capped(28, *words).returncode == 0
    tight = weights()
    capped(4096, *words, "--restart")
    assert tight == weights()


@measures_memory
@pytest.mark.parametrize("shape, chunks", [((20000, 4), (1, 4)), ((8, 6000), (8, 1))])
def test_tiny_chunks_are_read_a_few_at_a_time(shape, chunks):
    inputs = np.random.default_rng(0).normal(size=shape).astype("f4")
    data = save("a.h5", inputs=(inputs, {"chunks": chunks}), labels=np.arange(shape[0]) % 2)
    assert capped(SMALL, *training(data)).returncode == 0


def test_reading_in_pieces_puts_every_value_in_its_place():
    inputs = np.random.default_rng(0).integers(0, 256, (70, 11, 13, 3), np.uint8)
    data = save("a.h5", inputs=(inputs, {"chunks": (3, 2, 5, 1)}), labels=np.arange(70) % 2)
    assert_array_equal(deliver(data).inputs, inputs)


@measures_memory
def test_many_words_give_one_vocabulary_under_any_cap():
    words = training(rare_words(10000), layers=WORDS, vocabulary=3000)
    assert capped(SMALL, *words).returncode == 0
    texts = [line.split(",")[0] for line in Path("words.csv").read_text().splitlines()[1:]]
    spellings, counts = np.unique(" ".join(texts).split(), return_counts=True)
    commonest = spellings[np.argsort(-counts, kind="stable")[:2998]]
    _, metadata = read_safetensors("run/model.safetensors")
    assert json.loads(metadata["lockstep.vocabulary"])[2:] == list(commonest)


@pytest.mark.threaded
@pytest.mark.parametrize("ranks", [1, 2])
def test_spilled_lists_deliver_the_same_samples(ranks):
    data = table_of(tiny_photos(600, padding=10))
    job = {"order": "training", "threads": 3, "ranks": ranks}
    roomy, tight = deliver(data, **job), deliver(data, host="1MiB", **job)
    assert tight.spilled and not roomy.spilled
    assert tight.fingerprint == roomy.fingerprint and tight.planned == roomy.planned
    for field in ("ids", "inputs", "targets"):
        assert_array_equal(getattr(tight, field), getattr(roomy, field))


def test_the_temporary_folder_is_needed_only_to_spill():
    tiny_photos(900, padding=10)
    nowhere = {"TMPDIR": "nowhere"}
    assert len(deliver("photos", env=nowhere).ids) == 900
    assert "set TMPDIR" in start("out", "photos", host="1MiB", env=nowhere, status=3).stderr


# ---- What is counted ----


@measures_memory
@pytest.mark.parametrize(
    "ending, options",
    [
        ("jpg", {"progressive": True}),
        ("webp", {"method": 0}),
        ("tif", {"compression": "packbits", "strip_size": 1 << 30}),
        ("bmp", {}),
    ],
)
@pytest.mark.parametrize("bad_files", ["error", "skip"])
def test_a_large_photo_is_not_decoded_until_it_fits(ending, options, bad_files):
    tiny_photos(30)
    Image.new("RGB", (3000, 2000), (9, 99, 9)).save(f"photos/1/5b.{ending}", **options)
    needs_more(*training("photos", image_size=16, bad_files=bad_files, threads=2))


@measures_memory
def test_a_large_photo_is_found_anywhere_among_many():
    """Only 8,192 of them settle the form of a sample, and the second is not among those."""
    for label in "01":
        Path("photos", label).mkdir(parents=True)
        Image.new("L", (4, 4), 99).save(f"photos/{label}/00000.jpg")
        linked(f"photos/{label}/00000.jpg", (f"photos/{label}/{i:05}.jpg" for i in range(1, 4200)))
    Image.new("RGB", (3000, 2000), 99).save("photos/0/00000b.jpg", progressive=True)
    cap = needs_more(*training("photos", steps=9, batch_size=1000))
    assert read_safetensors("run/model.safetensors")[0]["1.weight"].shape == (2, 16)

    run(PROGRAM, "pack", "photos", "--out", "photos.h5")
    plan = ["plan", *training("photos.h5")[1:]]
    noted = named_cap(capped(SMALL, *plan))
    with h5py.File("photos.h5", "r+") as file:
        del file.attrs["lockstep_photos"]
    assert cap - 3 <= noted == named_cap(capped(SMALL, *plan)) <= cap + 3


def one_chunk(array):
    return array, {"chunks": array.shape, "compression": "gzip", "compression_opts": 1}


@measures_memory
@pytest.mark.parametrize("ranks", [1, 2])
def test_a_huge_chunk_is_not_unpacked_until_it_fits(ranks):
    inputs = np.resize(np.arange(251, dtype="u1"), (20000, 1000))
    data = save("a.h5", inputs=one_chunk(inputs), labels=np.arange(20000) % 2)
    small = SMALL + 16 * (ranks > 1)
    cap = needs_more(*training(data), cap=small, ranks=ranks)
    assert named_cap(capped(small, "plan", *training(data)[1:], ranks=ranks)) == cap
    needs_more(*training(data, steps=3), cap=small, ranks=ranks)  # resumed
    needs_more("eval", "run/model.safetensors", data, cap=small, ranks=ranks)
    needs_more("predict", "run/model.safetensors", data, "--out", "a.csv", cap=small, ranks=ranks)


@measures_memory
def test_a_huge_chunk_in_the_validation_data_or_the_labels_or_tokens():
    tokens = np.resize(np.arange(1, 50, dtype="i8"), (20000, 100))
    save("few.h5", inputs=tokens[:9], labels=np.arange(9) % 2)
    save("tokens.h5", inputs=one_chunk(tokens), labels=np.arange(20000) % 2)
    save("labels.h5", inputs=tokens[:, :2], labels=one_chunk(np.eye(100)[np.arange(20000) % 100]))
    needs_more(*training("few.h5", validation="tokens.h5"), "--restart")
    needs_more(*training("tokens.h5", layers=WORDS), "--restart")
    needs_more(*training("labels.h5", validation_split=0.01), "--restart")


@measures_memory
def test_many_class_names_are_counted():
    names = np.array([f"the class of number {i}" for i in range(20000)], h5py.string_dtype())
    data = save("a.h5", inputs=np.ones((20000, 1), "f4"), labels=names)
    needs_more(*training(data, batch_size=2))
    needs_more(*training(data, batch_size=2, steps=3))  # resumed


@measures_memory
def test_long_class_names_are_counted_in_eval_and_predict():
    names = np.array([f"{'class' * 20}{i}" for i in range(20000)], h5py.string_dtype())
    data = save("a.h5", inputs=np.ones((20000, 1), "f4"), labels=names)
    few = save("few.h5", inputs=np.ones((20, 1), "f4"), labels=names[:20])
    run(PROGRAM, *training(data, batch_size=2))
    needs_more("eval", "run/model.safetensors", few, cap=SMALL + 4)
    needs_more("predict", "run/model.safetensors", few, "--out", "b.h5", cap=SMALL + 4)


@measures_memory
def test_a_large_vocabulary_is_counted():
    words = training(rare_words(2000), layers=WORDS, vocabulary=25000)
    needs_more(*words)
    needs_more(*words, "steps=3")  # resumed


def deep(layers):
    inputs = np.random.default_rng(0).normal(size=(40, 6, 6, 3)).astype("f4")
    data = save("a.h5", inputs=inputs, labels=np.arange(40) % 2)
    model = {"layers": [*layers, "flatten", {"linear": {"out": 2}}]}
    Path("deep.yaml").write_text(json.dumps({"model": model}))
    return ["train", "deep.yaml", f"train={data}", "output=run", "batch_size=32", "epochs=1"]


@measures_memory
def test_the_tables_of_many_layers_are_counted():
    block = {"residual": {"layers": [{"conv": {"out": 3, "kernel": 1, "init": "small"}}, "gelu"]}}
    needs_more(*deep([block] * 700), "threads=1", cap=42)


@measures_memory
def test_a_search_keeps_few_of_the_kernels_that_it_tries():
    layers = [({"conv": {"out": 8 + i, "kernel": 1}}, "batchnorm") for i in range(50)]
    words = deep([layer for pair in layers for layer in pair])
    done = capped(42, *words)  # whether this is enough depends on the processor
    if done.returncode:
        assert capped(named_cap(done), *words).returncode == 0
    else:
        assert "to save memory" in done.stderr


@measures_memory
def test_nothing_grows_over_the_epochs():
    inputs = np.random.default_rng(0).normal(size=(8, 4)).astype("f4")
    data = save("a.h5", inputs=one_chunk(inputs), labels=np.arange(8) % 2)
    words = training(data, validation=data, steps=None, epochs=300)
    assert capped(named_cap(run(PROGRAM, *words, "host=1MiB", status=3)), *words).returncode == 0
