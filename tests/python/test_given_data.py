"""The same samples train to the same bits, in whatever they are given."""

import random
import shutil
import tracemalloc
from pathlib import Path

import h5py
import lockstep
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
import torch
from calls import LAYERS, X, Y, bits, fit, own_folder, start_script  # noqa: F401
from harness import write_h5
from PIL import Image
from torch.utils.data import DataLoader, Subset, TensorDataset
from torchvision.datasets import ImageFolder

pytestmark = pytest.mark.slow
DENSE = [{"linear": {"out": "classes"}}]
ROWS = np.random.default_rng(0).normal(size=(48, 3)).astype("f4")
NAMES = np.array(["ant", "bee", "cät"])


def mapped(mode):
    np.save("x.npy", X)
    return np.load("x.npy", mmap_mode=mode)


def changed_in_memory():
    np.save("x.npy", np.zeros_like(X))
    array = np.load("x.npy", mmap_mode="c")
    array[:] = X
    return array


def in_h5py(mode="r", **options):
    with h5py.File("mine.h5", "w") as file:
        file["a/one"], file["a/two"], file["b/inputs"], file["b/labels"] = X, Y, X, Y
    return h5py.File("mine.h5", mode, **options)


def pair_in(file):
    return file["a/one"], file["a/two"]


def saved(name, array):
    np.save(name, array)
    return Path(name)


class Samples:
    def __init__(self, make):
        self.make, self.reads = make, 0

    def __len__(self):
        return len(X)

    def __getitem__(self, index):
        self.reads += 1
        return self.make(index)


FORMS = {
    "list": lambda: [X, Y],
    "lists": lambda: (list(X), Y.tolist()),
    "strided": lambda: (np.asfortranarray(X), np.stack([Y, Y], 1)[:, 0].astype(">i2")),
    "tensors": lambda: (torch.tensor(X), torch.tensor(Y)),
    "memmap": lambda: (mapped("r")[:], Y),
    "private memmap": lambda: (changed_in_memory(), Y),
    "h5py": lambda: pair_in(in_h5py()),
    "h5py for writing": lambda: pair_in(in_h5py("r+")),
    "h5py in memory": lambda: pair_in(in_h5py(driver="core")),
    "h5py and array": lambda: (in_h5py()["a/one"], Y),
    "h5py group": lambda: in_h5py()["b"],
    "paths": lambda: (saved("x.npy", X), saved("y.npy", Y)),
    "path and array": lambda: (saved("x.npy", X), Y),
    "array and path": lambda: (X, saved("y.npy", Y)),
    "series": lambda: (X, pd.Series(Y, index=np.arange(48)[::-1], dtype="Int64")),
    "names": lambda: (X, NAMES[Y].tolist()),
    "categories": lambda: (X, pd.Series(NAMES[Y], dtype="category")),
    "polars series": lambda: (X, pl.Series(NAMES[Y])),
    "Dataset": lambda: TensorDataset(torch.tensor(X), torch.tensor(Y)),
    "photos": lambda: Samples(lambda i: (Image.fromarray(X[i]), int(Y[i]))),
    "dicts": lambda: Samples(lambda i: {"id": i, "image": X[i], "label": NAMES[Y[i]]}),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_bits_of_a_file(form):
    expected = fit(write_h5("file.h5", X, Y), output="file")
    data = FORMS[form]()
    run = fit(data)
    assert bits(run) == bits(expected)
    assert np.array_equal(run.predict(data[0] if form == "list" else data), expected.predict(X))
    assert run.evaluate(data)["loss"] == expected.evaluate("file.h5")["loss"]


@pytest.mark.parametrize("library", [pd, pl])
def test_a_frame_is_read_by_its_names(library):
    columns = {"a, b": ROWS[:, 0], "2": ROWS[:, 1], "é": ROWS[:, 2]}
    expected = fit((ROWS, Y), DENSE, output="arrays")
    pair = library.DataFrame(columns), Y
    shuffled = library.DataFrame(dict(reversed(columns.items())))
    run = fit(pair, DENSE, validation=(shuffled, Y))
    assert bits(run) == bits(expected)
    assert np.array_equal(run.predict(shuffled), expected.predict(ROWS))
    assert run.history[-1]["validation_loss"] == pytest.approx(expected.evaluate((ROWS, Y))["loss"])
    run = fit(library.DataFrame({"kind": NAMES[Y]} | columns), DENSE, labels="kind")
    assert bits(run) == bits(expected) and run.classes == list(NAMES)
    assert np.array_equal(run.predict(shuffled), expected.predict(ROWS))


@pytest.mark.parametrize(
    "names",
    [
        [0, 1, 2],
        ["#", "", "a;b;c"],
        ["a", "", ""],
        ["id", "y", "label"],
        pd.MultiIndex.from_product([["a"], "x y z".split()]),
    ],
)
def test_every_column_apart_from_the_labels_is_an_input(names):
    frame, expected = pd.DataFrame(ROWS, columns=names), fit((ROWS, Y), DENSE, output="arrays")
    assert np.array_equal(
        fit((frame, Y), DENSE, validation=(ROWS, Y)).predict(frame), expected.predict(ROWS)
    )


def test_a_frame_s_numbers_are_no_pixels_and_its_columns_may_be_listed():
    counts = pd.DataFrame(np.random.default_rng(0).integers(0, 5, (48, 40))).add_prefix("q")
    expected = bits(fit((counts.to_numpy(), Y), DENSE, normalize="none"))
    assert bits(fit((counts, Y), DENSE, normalize="none")) == expected
    keys = {"inputs": counts.columns, "labels": ["kind"], "normalize": "none"}
    assert bits(fit(counts.assign(kind=Y, other=1), DENSE, **keys)) == expected


def test_an_image_folder_keeps_its_names():
    for row, pixels in enumerate(X):
        Path("photos", NAMES[Y[row]]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(f"photos/{NAMES[Y[row]]}/{row:02}.png")
    whole = ImageFolder("photos")
    run = fit(Subset(whole, range(40)), validation=(X, Y), epochs=9)
    assert run.classes == whole.classes
    assert fit(Subset(whole, range(16, 48)), output="two").classes == [1, 2]
    shutil.rmtree("photos/ant")
    for data in ImageFolder("photos"), "photos", (X, Y):
        assert run.evaluate(data)["accuracy"] == 1


def test_a_number_that_may_be_a_class_s_name_is_no_index():
    run = fit((X, np.array(["1", "2", "other"])[Y]), epochs=9)
    assert run.evaluate((X[Y < 2], Y[Y < 2] + 1))["accuracy"] == 1


def test_a_frame_too_large_to_convert_at_each_start_is_packed(monkeypatch):
    frame = pd.DataFrame(ROWS, columns=list("abc")).assign(kind=NAMES[Y])
    expected = bits(fit(frame, DENSE, validation=frame[:9], labels="kind"))
    monkeypatch.setattr(lockstep._data, "_LARGEST_UNPACKED", 1000)
    run = fit(frame, DENSE, validation=frame[:9], labels="kind")
    assert bits(run) == expected
    assert np.array_equal(run.predict(frame)[:9], run.predict(frame[:9]))


def test_rows_of_other_kinds():
    rows = torch.tensor(ROWS).bfloat16().float().numpy()
    expected = bits(fit((rows, Y), DENSE))
    for inputs in (
        rows.tolist(),
        scipy.sparse.coo_matrix(rows),
        torch.tensor(rows).bfloat16(),
        torch.tensor(rows, requires_grad=True),
        np.ma.masked_invalid(rows),
    ):
        assert bits(fit((inputs, Y), DENSE)) == expected


def test_values_texts_and_masks():
    targets = pd.DataFrame(ROWS[:, :2] * 100 + 5)
    run = fit((ROWS, targets), DENSE, loss="mse", epochs=60, learning_rate=0.05)
    np.testing.assert_allclose(run.predict(ROWS), targets, atol=0.5)

    texts = [f'an "{NAMES[label]}", says; it; is\nnumber {row}' for row, label in enumerate(Y)]
    layers = [{"embedding": {"out": 8}}, {"sequence_pool": {"mode": "mean"}}, *DENSE]
    run = fit((texts, Y), layers, epochs=30, optimizer="adam", learning_rate=0.05)
    assert np.array_equal(run.predict(texts).argmax(1), Y)
    odd = ["ant; one; two", "# bee; three; four"]
    for data in odd, pd.Series(odd), pd.DataFrame({"text": odd}), pl.DataFrame({"text": odd}):
        assert np.array_equal(run.predict(data), run.predict(["ant one two", "bee three four"]))

    assert len(run.predict(["```ant", "bee"])) == 2
    with pytest.raises(lockstep.BadInput, match="only 1 of the 2 rows"):
        run.predict(pd.DataFrame({"text": ["bee", "```ant"]}))

    masks = (X[..., 0] > 128).astype("u1")
    layers = [{"conv": {"out": "classes", "kernel": 1}}]
    run = fit((X, masks), layers, epochs=30, learning_rate=0.5)
    assert (run.predict(X).argmax(1) == masks).mean() > 0.95


def test_listed_files_keep_their_order():
    names = [f"{row * 7 % 48}.png" for row in range(48)]
    for name, pixels in zip(names, X):
        Image.fromarray(pixels).save(name)
    run = fit((names, NAMES[Y]), epochs=5)
    assert run.classes == list(NAMES) and np.array_equal(run.predict(names).argmax(1), Y)
    assert np.array_equal(run.predict(pd.Series(names)), run.predict(X))
    shards = [write_h5("b.h5", X[:9]), write_h5("a.h5", X[9:])]
    assert np.array_equal(run.predict(shards), run.predict(X))


def test_a_dataset_is_read_once_and_its_draws_repeat():
    samples = Samples(
        lambda i: (X[i] // random.randint(1, 2) + (torch.rand(1) > 0.5).numpy(), Y[i])
    )
    states = random.getstate(), torch.get_rng_state()
    with pytest.warns(UserWarning, match="random transforms") as caught:
        first = bits(fit(samples, epochs=2))
        assert samples.reads == 48
        assert random.getstate() == states[0] and torch.equal(torch.get_rng_state(), states[1])
        random.random(), torch.rand(1)
        assert bits(fit(samples, epochs=2)) == first
    assert Path(caught[0].filename).name == "calls.py"


def test_the_keys_of_a_dataset_may_be_named():
    samples = Samples(lambda i: {"scan": X[i], "fine": Y[i], "label": 0})
    assert bits(fit(samples, inputs="scan", labels="fine")) == bits(fit(output="arrays"))


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (lambda: X, "train has no labels"),
        (lambda: (X, Y, Y), "tuple of 3"),
        (lambda: (X, Y[1:]), "47"),
        (lambda: (X[:0], Y[:0]), "no samples"),
        (lambda: [], "no samples"),
        (lambda: (X, 3), "train_labels is a int"),
        (lambda: (X, [*NAMES[Y[1:]], None]), "row 47"),
        (lambda: (X.astype("c8"), Y), "not plain numbers"),
        (lambda: ([[1, 2], [3]], [0, 1]), "no array of one shape"),
        (lambda: (np.ma.masked_less(X, 9), Y), "masked values"),
        (lambda: DataLoader(Samples(int)), r"give its \.dataset"),
        (lambda: (["a text", " "], [0, 1]), "train, row 1: is empty"),
        (lambda: pd.DataFrame({"a": [1, None], "label": [0, None]}), "train, row 1: is empty"),
        (lambda: pl.DataFrame({"a": [None, 1], "label": [None, 0]}), "train, row 0: is empty"),
        (lambda: (pd.DataFrame(ROWS)[::-1], pd.Series(Y)), "index of the inputs in another order"),
        (lambda: (pd.DataFrame(ROWS).assign(town="Ayr"), Y), "the column 'town' is"),
        (lambda: (pl.DataFrame({"a": [1, 2, 3], "b": [4, None, 6]}), Y[:3]), "row 1, column 'b'"),
        (lambda: zip(X, Y), "train is a zip"),
        (lambda: Samples(lambda i: X[i]), r"train\[0\] is no pair"),
        (lambda: Samples(lambda i: {"scan": X[i]}), "name one of them with inputs="),
        (lambda: Samples(lambda i: (X[i, i // 9 :], Y[i])), r"input of train\[9\] is uint8 \(5, "),
    ],
)
def test_what_cannot_be_data_is_named(data, words):
    with pytest.raises(lockstep.BadInput, match=words):
        fit(data())


def test_a_dataset_s_own_exception_is_kept():
    with pytest.raises(ZeroDivisionError):
        fit(Samples(lambda i: (X[i], 1 // (i - 5))))


def test_any_shape_is_written_whole_in_small_pieces(monkeypatch):
    monkeypatch.setattr(lockstep._arrays, "_PIECE", 7)
    draws = np.random.default_rng(0)
    for _ in range(50):
        array = draws.normal(size=draws.integers(1, 6, draws.integers(1, 6))).T
        lockstep._arrays.write_array(Path("a.npy"), array, "a")
        assert np.array_equal(np.load("a.npy"), array)


def test_no_array_is_copied_whole():
    inputs = np.broadcast_to(X.astype("f4").repeat(2, 1)[:, None], (48, 1500, 12, 6, 3))
    tracemalloc.start()
    lockstep.plan([*LAYERS[:3], "global_avgpool", *DENSE], train=(inputs, Y), batch_size=8)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < inputs.nbytes / 4


def test_a_mapped_file_is_not_paged_in_whole():
    array = np.lib.format.open_memmap("large.npy", "w+", "u1", (4096, 3, 100, 100))
    array[:] = np.arange(100)
    del array
    script = start_script("""
import numpy as np, re
def peak(): return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) << 10
before = peak()
lockstep.plan(LAYERS, train=(np.load("large.npy", mmap_mode="r")[1:], np.arange(4095) % 2))
print(peak() - before)
""")
    assert int(script.communicate(timeout=120)[0]) < Path("large.npy").stat().st_size / 4
