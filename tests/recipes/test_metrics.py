"""Each metric beside scikit-learn's, for a model whose scores are its inputs."""

import json

import h5py
import numpy as np
import pytest
from harness import lockstep, metrics, overrides, refusal, train, write_h5, write_safetensors
from sklearn import metrics as theirs


def identity(folder, scores, targets, **settings):
    """Trains it, with no learning, and gives the words for eval."""
    count = scores.shape[1]
    start = {"0.weight": np.eye(count, dtype=np.float32), "0.bias": np.zeros(count, np.float32)}
    data = write_h5(folder / "data.h5", scores.astype(np.float32), targets)
    settings |= {"layers": [{"linear": {"out": count}}], "normalize": "none", "learning_rate": 0}
    settings |= {"weights": write_safetensors(folder / "start.safetensors", start), "steps": 1}
    train(None, folder / "run", train=data, validation=data, backend="cpu", **settings)
    return [folder / "run/model.safetensors", data, "backend=cpu"]


def check(folder, words, expected, ranks=1):
    found = json.loads(lockstep("eval", *words, "--json", ranks=ranks).stdout)
    (line,) = metrics(folder / "run", "epoch")
    assert (
        found.keys() - {"samples", "loss", "accuracy", "per_class", "confusion", "positive_class"}
        == expected.keys()
    )
    for name, value in expected.items():
        value = value and pytest.approx(value, rel=1e-7, abs=1e-8)
        assert found[name] == value and line[f"validation_{name}"] == value, name
    return found


def probabilities(folder, words):
    lockstep("predict", *words, "--out", folder / "answers.h5")
    with h5py.File(folder / "answers.h5") as file:
        return file["probabilities" if "probabilities" in file else "values"][:]


def by_class(truth, answers, average):
    found = theirs.precision_recall_fscore_support(truth, answers, average=average, zero_division=0)
    return dict(zip(["precision", "recall", "f1"], found, strict=False))


def tied_scores(count, classes, labels):
    scores = np.random.default_rng(1).integers(0, 4, (count, classes))
    return scores + np.eye(classes)[labels] * (np.arange(count) % 2)[:, None]


def test_many_classes_with_ties_and_absent_ones(tmp_path):
    """Class 7 is never right, class 6 never answered, and class 8 neither."""
    labels = np.random.default_rng(0).integers(0, 7, 500)
    scores = tied_scores(500, 9, labels) - [0, 0, 0, 0, 0, 0, 9, 0, 9]
    words = identity(tmp_path, scores, labels)
    answers = probabilities(tmp_path, words)
    expected = by_class(labels, scores.argmax(1), "macro")
    expected["top5"] = theirs.top_k_accuracy_score(labels, scores, k=5, labels=range(9))
    expected["auc"] = np.mean([theirs.roc_auc_score(labels == c, answers[:, c]) for c in range(7)])
    found = check(tmp_path, words, expected)
    assert check(tmp_path, [*words, "micro_batch=7"], expected, ranks=3) == found
    each = theirs.precision_score(labels, scores.argmax(1), average=None, zero_division=0)
    assert [row["precision"] for row in found["per_class"]] == pytest.approx(
        [*each[:6], None, 0, None]
    )


def test_two_classes_go_by_the_second(tmp_path):
    labels = (np.random.default_rng(0).random(300) < 0.1).astype(int)
    scores = tied_scores(300, 2, labels)
    words = identity(tmp_path, scores, labels)
    auc = theirs.roc_auc_score(labels, probabilities(tmp_path, words)[:, 1])
    check(tmp_path, words, by_class(labels, scores.argmax(1), "binary") | {"auc": auc})

    first = json.loads(lockstep("eval", *words, "positive_class=0", "--json").stdout)
    expected = by_class(1 - labels, 1 - scores.argmax(1), "binary") | {"auc": auc}
    assert {name: first[name] for name in expected} == pytest.approx(expected)
    assert first["positive_class"] == "0" and "'0' or '1'" in refusal(
        "eval", *words, "positive_class=no"
    )

    one_class = write_h5(tmp_path / "noes.h5", scores.astype(np.float32), 0 * labels)
    found = json.loads(lockstep("eval", words[0], one_class, "--json").stdout)
    assert (found["auc"], found["recall"], found["f1"]) == (None, 0, 0)


def test_more_yeses_and_noes_than_memory_holds(tmp_path):
    """Its scores differ only in their last bits, where a histogram would see one bin."""
    random = np.random.default_rng(0)
    truth = random.random((9001, 70)) < 0.5
    truth[:, 3] = False
    scores = (random.integers(0, 40, truth.shape) + 5 * truth - 22) * 1e-6
    words = identity(tmp_path, scores, truth.astype(np.float32), loss="bce")
    answers = probabilities(tmp_path, words)
    auc = theirs.roc_auc_score(np.delete(truth, 3, 1), np.delete(answers, 3, 1))
    check(tmp_path, words, by_class(truth, scores > 0, "macro") | {"auc": auc}, ranks=2)
    message = refusal("eval", *words, env={"TMPDIR": str(tmp_path / "none")}, status=3)
    assert "AUC" in message and "set TMPDIR" in message


def test_values_with_ignored_and_constant_ones(tmp_path):
    random = np.random.default_rng(0)
    truth = (random.normal(size=(200, 4)) * [1e5, 1, 0, 0] + [3e5, 0, 0.1, 2]).astype(np.float32)
    scores = (truth + random.normal(size=truth.shape) * [3e4, 2, 1, 0]).astype(np.float32)
    truth[::3, 1] = np.nan
    words = identity(tmp_path, scores, truth, loss="huber", ignore_label="nan")
    columns = zip(truth.T.astype(float), scores.T.astype(float), strict=True)
    columns = [(one[~np.isnan(one)], other[~np.isnan(one)]) for one, other in columns]
    expected = {
        "mae": np.mean([theirs.mean_absolute_error(*pair) for pair in columns]),
        "r2": np.mean([theirs.r2_score(*pair) for pair in columns]),
    }
    assert check(tmp_path, words, expected, ranks=2)["accuracy"] is None


@pytest.mark.parametrize("loss", ["mse", "l1", "huber"])
def test_house_prices_train_with_the_defaults(tmp_path, loss):
    random = np.random.default_rng(0)
    area = random.gamma(9, 200, 2000)
    columns = np.stack(
        [area, np.round(area / 600 + random.random(2000)), 1950 + random.integers(0, 70, 2000)], 1
    )
    price = 3e5 + (columns - columns.mean(0)) @ [120, 8000, 900] + random.normal(0, 3e4, 2000)
    table = tmp_path / "houses.csv"
    np.savetxt(
        table, np.c_[columns, price], "%.1f", ",", header="area,rooms,year,price", comments=""
    )
    settings = overrides(layers=[{"linear": {"out": 1}}], loss=loss, epochs=10, labels="price")
    lockstep("train", *settings, f"train={table}", f"output={tmp_path / 'run'}")

    found = json.loads(lockstep("eval", tmp_path / "run/model.safetensors", table, "--json").stdout)
    design = np.c_[columns, np.ones(2000)]
    best = design @ np.linalg.lstsq(design, price, rcond=None)[0]
    assert found["r2"] > theirs.r2_score(price, best) - 0.01
    assert found["mae"] == pytest.approx(theirs.mean_absolute_error(price, best), rel=0.04)
    assert metrics(tmp_path / "run", "epoch")[-1]["loss"] == pytest.approx(found["loss"], rel=0.05)
