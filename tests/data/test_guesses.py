"""Labels and axes are guessed only where that is certain."""

import os

import h5py
import numpy as np
import pytest
from delivery import complaint, deliver, save
from harness import images, metrics, read_safetensors, refusal, train
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from workbench import MODEL, evaluated, not_trained, predicted, trained

pytestmark = pytest.mark.usefixtures("workbench")
PIXELS, LABELS = images(48, shape=(6, 8, 3), classes=3)
ROWS = np.arange(48)


def as_scale(file):
    file["depth"].make_scale("depth")


NOT_LABELS = {
    "a dimension scale": ("depth", LABELS, as_scale),
    "a coordinate": (
        "depth",
        LABELS,
        lambda file: file["x"].attrs.create("coordinates", "a depth"),
    ),
    "a fold": ("cv_fold", LABELS, None),
    "rising": ("depth", ROWS**2 / 10, None),
    "falling": ("depth", -ROWS, None),
    "never repeating": ("patient", ROWS * 7 % 48, None),
}


@pytest.mark.parametrize("case", NOT_LABELS)
def test_a_coordinate_or_index_is_not_the_labels(case):
    name, values, mark = NOT_LABELS[case]
    with h5py.File(save("a.h5", x=PIXELS, **{name: values}), "a") as file:
        if mark:
            mark(file)
    message = complaint("a.h5")
    assert "found no labels" in message and name in message and "labels=NAME" in message
    assert_allclose(deliver("a.h5", labels=name, targets="values").targets[:, 0], values, 1e-6)


def test_labels_are_found_beside_an_index():
    found = deliver(save("a.h5", x=PIXELS, ans=LABELS, index=ROWS, time=ROWS))
    assert_array_equal(found.targets, LABELS)
    with h5py.File(save("a.h5", x=PIXELS, label=LABELS, y=ROWS % 7), "a") as file:
        file["x"].attrs["coordinates"] = "y label"
    assert_array_equal(deliver("a.h5").targets, LABELS)


@pytest.mark.parametrize(
    "shape, channels",
    [((8, 6, 5), 0), ((3, 20, 4), 0), ((4, 4, 16), 0), ((13, 40, 48), 13), ((8, 8, 30), 30)]
    + [((1, 3, 8, 9), 3), ((1, 8, 9, 3), 3), ((2, 2, 3), 3), ((1, 1, 9), 1)],
)
def test_axes_are_certain_or_asked_for(shape, channels):
    path = save("a.h5", x=images(48, shape)[0], y=LABELS)
    if channels:
        assert deliver(path).shape[2] == channels
    else:
        assert f"nhwc for {shape[2]} channels, or nchw for {shape[0]}" in complaint(path)
        assert deliver(path, layout="nchw").shape[2] == shape[0]


def test_a_shape_does_not_settle_a_cube():
    path = save("a.h5", x=images(48, (5, 5, 5))[0], y=LABELS)
    assert "first or last; set data.layout" in complaint(path, shape=[5, 5, 5])


@pytest.mark.parametrize("shape", [(1, 5, 8, 8), (5, 8, 8, 1), (2, 5, 8, 8)])
def test_a_volume_is_not_an_image(shape):
    path = save("a.h5", x=images(48, shape)[0], y=LABELS)
    found = deliver(path)
    assert (found.axes, found.shape) == (3, [5 * 8, 8, min(shape)])
    if 1 in shape:
        assert deliver(path, layout="nchw").shape == [8, 8, 5]


def test_a_single_class():
    for index in range(6):
        os.makedirs(f"root/images/{index % 2}", exist_ok=True)
        Image.fromarray(PIXELS[index]).save(f"root/images/{index % 2}/{index}.png")
    assert not_trained("root/").endswith("name it: root/images\n")
    assert not_trained("root", layers=["flatten", {"linear": {"out": 2}}]).endswith("/images\n")
    assert "a single class, '0'" in not_trained("root/images/0")
    save("a.h5", x=PIXELS, y=0 * LABELS)
    assert "every label in /y is 0" in not_trained("a.h5", ranks=2)
    trained("a.h5", classes=2)
    assert [each["samples"] for each in evaluated("a.h5")["per_class"]] == [48, 0]


@pytest.mark.parametrize("stray, first", [(-1, 0), (-100, 0), (255, 0), (-1, 1), (255, 1)])
def test_a_stray_label(stray, first):
    path = save("a.h5", x=PIXELS, y=np.where(ROWS % 20 == 17, stray, LABELS + first))
    message = complaint(path)
    assert f"row 17: the label {stray} " in message and f"ignore_label={stray}" in message
    assert "classes=4" in message and str(stray) in deliver(path, classes=4).names
    found = deliver(path, ignore_label=stray)
    assert_array_equal(found.ids, ROWS[ROWS % 20 != 17])
    assert_array_equal(found.targets, LABELS[found.ids])


@pytest.mark.parametrize("values", [[-1, 1], [0, 255], [0, 128, 255], [-2, -1, 0, 1, 2]])
def test_other_numbers_are_classes_unasked(values):
    path = save("a.h5", x=PIXELS, y=np.resize(values, 48))
    assert deliver(path).names == list(map(str, values))


IGNORED = {
    "-100": (LABELS, -100, "cross_entropy"),
    "nan": (LABELS / 1, np.nan, "cross_entropy"),
    "unknown": (np.array([b"ant", b"bee", b"penguin"])[LABELS], b"unknown", "cross_entropy"),
    "NaN": (np.array([b"ant", b"bee", b"cow"])[LABELS], b"", "cross_entropy"),
    "-1": (np.eye(3)[LABELS], -1, "bce"),
}


@pytest.mark.parametrize("name", IGNORED)
def test_an_ignored_sample_is_as_if_it_were_not_there(name):
    labels, mark, loss = IGNORED[name]
    kept, marked = ROWS % 5 > 0, labels.copy()
    marked[~kept] = mark
    options = {"loss": loss, "shuffle": False, "normalize": "none", "micro_batch": 4}
    options |= {"class_weights": "balanced"} if loss != "bce" else {}
    save("marked.h5", x=PIXELS, y=marked)
    save("without.h5", x=PIXELS[kept], y=labels[kept])
    summary = trained("marked.h5", ignore_label=name, ranks=1 + (name == "-100"), **options)
    assert summary["weights_digest"] == trained("without.h5", "other", **options)["weights_digest"]
    assert evaluated("marked.h5") == evaluated("without.h5")
    assert len(predicted("marked.h5", dataset="values" if loss == "bce" else "labels")) == 48


def test_an_ignored_value_counts_in_neither_loss_nor_accuracy():
    targets = np.eye(3)[LABELS]
    known = np.random.default_rng(0).random(targets.shape) < 0.7
    save("a.h5", x=PIXELS, y=np.where(known, targets, -1))
    assert f"row {np.argmin(known.all(1))}: value" in not_trained("a.h5", loss="bce")
    options = {"loss": "bce", "ignore_label": -1, "batch_size": 48, "normalize": "none"}
    trained("a.h5", learning_rate=0, **options)
    answers, start = predicted("a.h5", dataset="values"), read_safetensors(MODEL)[0]
    loss = -np.log(np.where(targets, answers, 1 - answers))[known].mean()
    found = evaluated("a.h5")
    assert [found["loss"], metrics("run", "epoch")[0]["loss"]] == pytest.approx([loss, loss], 1e-5)
    assert found["accuracy"] == pytest.approx(((answers > 0.5) == targets)[known].mean())
    trained("a.h5", learning_rate=1, **options)
    gradient = ((answers - targets) * known).sum(0) / known.sum()
    assert_allclose(start["1.bias"] - read_safetensors(MODEL)[0]["1.bias"], gradient, atol=1e-5)


def test_targets_are_checked_before_the_first_step():
    save("good.h5", x=PIXELS, y=LABELS / 2)
    save("a.h5", x=PIXELS, y=np.where(ROWS == 40, 1.5, LABELS / 2))
    for files in ({"data": "a.h5"}, {"data": "good.h5", "validation": "a.h5"}):
        message = not_trained(loss="bce", **files)
        assert message.startswith(
            "a.h5, row 40: value 0 of the target is 1.5, and bce takes 0 to 1"
        )
    assert not os.path.exists("refused/config.yaml")
    assert "every label is 0" in complaint(save("a.h5", x=PIXELS, y=0 * LABELS), ignore_label=0)


def test_labels_that_look_alike_are_not_two_classes_unasked():
    save("a.h5", x=PIXELS, y=np.array([b"Cat", b"cat", b"dog"])[LABELS])
    assert "may be one class" in not_trained("a.h5") and "classes=3" in not_trained("a.h5")
    trained("a.h5", classes=3)
    assert len(evaluated("a.h5")["per_class"]) == 3


@pytest.mark.parametrize("seed", range(8))
def test_every_class_of_two_samples_is_on_both_sides_of_the_split(seed):
    random = np.random.default_rng(seed)
    labels = random.permutation(np.repeat(np.arange(6), [2, 2, 3, 1, 15, 25]))
    share = [0.02, 0.2, 0.5, 0.8][seed % 4]
    options = {"validation_split": share, "seed": seed, "subset": "held"}
    path = save("a.h5", x=PIXELS, y=labels)
    held = deliver(path, ranks=1 + (seed == 1), **options).ids
    counts, all_counts = np.bincount(labels[held], minlength=6), np.bincount(labels)
    assert ((counts > 0) & (counts < all_counts))[all_counts > 1].all()
    assert len(held) == max(round(share * 48), 5)
    kept = deliver(path, **options | {"subset": "kept", "order": "training"}).ids
    assert sorted([*held, *kept]) == list(ROWS)


def test_a_split_that_has_every_class_is_left_alone():
    options = {"validation_split": 0.3, "subset": "held"}
    path = save("a.h5", x=PIXELS, y=LABELS)
    assert_array_equal(deliver(path, **options).ids, deliver(path, targets="values", **options).ids)


def samples(count=24):
    return np.random.default_rng(0).random((count, 5), "f4")


@pytest.mark.parametrize("name", ["is_train", "sample_weight", "subject"])
def test_facts_about_the_samples_are_no_labels(name):
    assert "found no labels" in not_trained(save("a.h5", data=samples(), **{name: [0, 1] * 12}))


def test_a_name_that_may_mean_no_label():
    save("a.h5", inputs=samples(), labels=np.array([b"cat", b"dog", b"NA", b""] * 6))
    assert "'ignore_label=NA'" in not_trained("a.h5", ignore_label="nan")
    summary = trained("a.h5", validation="a.h5", ignore_label="NA")
    assert np.sum(summary["confusion"], 1).tolist() == [6, 6]


def test_bce_needs_both_answers():
    save("a.h5", inputs=samples(), labels=np.array([[-1.0], [1]] * 12))
    assert "0 for no and 1 for yes" in not_trained("a.h5", loss="bce")
    assert "every target that counts is 1" in not_trained("a.h5", 2, loss="bce", ignore_label=-1)
    save("a.h5", inputs=samples(), labels=np.array([[-1], [1], [np.nan], [0]] * 6))
    trained("a.h5", loss="bce", ignore_label=-1)
    assert evaluated("a.h5")["samples"] == 12


def test_the_starting_model_s_classes_are_not_in_doubt():
    trained(save("a.h5", inputs=samples(), labels=[-1, 0, 1] * 8), "first", classes=3)
    assert "ignore_label=-1" in not_trained("a.h5")
    trained("a.h5", weights="first/model.safetensors")
    assert predicted("a.h5").shape == (24, 3)


def test_a_resumed_run_may_name_what_was_guessed():
    save("a.h5", x=samples(), y=[0, 1] * 12, fold=[1, 0] * 12)
    expected = trained("a.h5", "whole", epochs=2)["weights_digest"]
    trained("a.h5")
    words = ["train", "c.yaml", "train=a.h5", "output=run", "epochs=2"]
    assert "other data" in refusal(*words, "labels=fold")
    resumed = train("c.yaml", "run", train="a.h5", epochs=2, inputs="x", labels="y")
    assert resumed["weights_digest"] == expected
