"""From a CSV of reviews to predictions, and what is refused on the way."""

import csv
import json

import h5py
import numpy as np
import pytest
from harness import lockstep, metrics, overrides, read_safetensors, refusal, train, write_h5
from texts import EMBEDDING, HEAD, WORDS, classifier, sequences, write_config, write_reviews

LAYERS = [{"embedding": {"out": 8}}, {"lstm": {"hidden": 8}}, {"sequence_pool": {"mode": "max"}}]
RECIPE = {"backend": "cpu", "optimizer": "adam", "learning_rate": 0.03, "batch_size": 16}
LSTM, POOL = {"lstm": {"hidden": 4}}, {"sequence_pool": {"mode": "mean"}}


def words_of(output):
    return json.loads(read_safetensors(output / "model.safetensors")[1]["lockstep.vocabulary"])


def predict(output, data, *words, **options):
    lockstep(
        "predict",
        output / "model.safetensors",
        data,
        "--out",
        data.with_suffix(".out.csv"),
        *words,
        **options,
    )
    with open(data.with_suffix(".out.csv"), newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A folder with packed reviews, a config, and its run."""
    folder = tmp_path_factory.mktemp("reviews")
    write_reviews(folder / "train.csv", 200, seed=0)
    write_reviews(folder / "other.csv", 50, seed=1)
    lockstep("pack", folder / "train.csv", "--out", folder / "train.h5")
    files = {"train": folder / "train.h5", "validation": folder / "other.csv"}
    config = write_config(folder / "model.yaml", [*LAYERS, HEAD], **files)
    train(config, folder / "run", epochs=4, **RECIPE)
    return folder


def test_validation_text_is_read_in_the_training_words(trained):
    assert metrics(trained / "run", "epoch")[-1]["validation_accuracy"] == 1


def test_the_vocabulary_travels_in_the_model(trained):
    with h5py.File(trained / "train.h5") as file:
        packed = list(file["vocabulary"].asstr())
    assert words_of(trained / "run") == packed and {"superb", "awful"} < set(packed)


@pytest.mark.parametrize("ranks", [1, 2])
def test_predict_reads_all_of_a_text_longer_than_any_in_training(tmp_path, trained, ranks):
    verdicts = write_reviews(tmp_path / "long.csv", 20, seed=2, longest=300)
    rows = predict(trained / "run", tmp_path / "long.csv", ranks=ranks)
    assert [row["label"] for row in rows] == verdicts


def test_max_length_keeps_the_start(tmp_path, trained):
    (tmp_path / "two.csv").write_text("review\nword1 word2 word3 superb\nword1 word2 word3 awful\n")
    whole = predict(trained / "run", tmp_path / "two.csv")
    cut = predict(trained / "run", tmp_path / "two.csv", "max_length=3")
    assert [row["label"] for row in whole] == ["good", "bad"]
    assert cut[0]["probability"] == cut[1]["probability"]


def test_fine_tuning_keeps_the_words_of_its_starting_weights(tmp_path, trained):
    start = {"weights": trained / "run" / "model.safetensors", "train": trained / "other.csv"}
    for steps in (1, 2):  # and so does resuming it
        train(trained / "model.yaml", tmp_path, steps=steps, **RECIPE | start)
        assert words_of(tmp_path) == words_of(trained / "run")


def test_text_is_cut_into_as_many_words_as_the_embedding_has(tmp_path, trained):
    layers = [{"embedding": {"vocabulary": 9, "out": 4}}, POOL, HEAD]
    train(trained / "model.yaml", tmp_path, train=trained / "train.csv", layers=layers, steps=1)
    assert len(words_of(tmp_path)) == 9


def test_tokens_that_stand_for_other_words_are_refused(tmp_path, trained):
    model, packed = trained / "run" / "model.safetensors", tmp_path / "other.h5"
    lockstep("pack", trained / "other.csv", "--out", packed)
    assert "stand for other words" in refusal("eval", model, packed)
    lockstep("pack", trained / "other.csv", "--out", packed, f"vocabulary={trained / 'train.h5'}")
    assert json.loads(lockstep("eval", model, packed, "--json").stdout)["accuracy"] == 1


@pytest.fixture
def config(tmp_path):
    data = write_h5(tmp_path / "tokens.h5", *sequences(12, 20))
    return write_config(tmp_path / "tokens.yaml", classifier(), train=data)


def test_a_model_without_words_cannot_read_text(tmp_path, config, trained):
    train(config, tmp_path / "run", steps=1)
    model = tmp_path / "run" / "model.safetensors"
    message = refusal("predict", model, trained / "other.csv", "--out", tmp_path / "out.csv")
    assert "tokens that have no words" in message


@pytest.mark.parametrize("key", ["train", "validation"])
def test_a_token_outside_the_vocabulary_is_refused_with_its_row(tmp_path, config, key):
    tokens, labels = sequences(12, 20)
    tokens[7, 0] = WORDS
    data = write_h5(tmp_path / "odd.h5", tokens, labels)
    message = refusal("train", config, f"{key}={data}", f"output={tmp_path}/run")
    assert "odd.h5" in message and "row 7" in message and f"token {WORDS} is outside" in message


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"layers": [LSTM, POOL, HEAD]}, "start the model with an embedding"),
        ({"layers": [EMBEDDING, EMBEDDING, POOL, HEAD]}, "must be the first layer"),
        ({"layers": [EMBEDDING, POOL, LSTM, HEAD]}, "move it before sequence_pool"),
        ({"layers": [EMBEDDING, LSTM, HEAD]}, "end the model with sequence_pool"),
        ({"layers": [EMBEDDING, {"conv": {"out": 4, "kernel": 3}}, POOL, HEAD]}, "18 steps for 20"),
        ({"layers": [EMBEDDING, "sequence_pool", HEAD]}, "needs 'mode'"),
        ({"layers": ["embedding", POOL, HEAD]}, "needs 'out'"),
        ({"layers": classifier("sum")}, "last, mean"),
        ({"layers": classifier(hidden=10000)}, "at most 16 layers of 8192"),
        ({"layers": [EMBEDDING, POOL, HEAD], "bptt": 5}, "bptt is for a model with an lstm"),
        ({"augment": {"flip": True}}, "not tokens"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_model_that_makes_no_sense(config, settings, expected):
    assert expected in refusal("plan", config, *overrides(**settings))


def test_small_integers_are_tokens_and_not_pixels(tmp_path, config):
    tokens, labels = sequences(12, 20)
    narrow = write_h5(tmp_path / "narrow.h5", tokens.astype(np.uint8), labels)
    runs = [
        train(config, tmp_path / name, shuffle=False, **files)["weights_digest"]
        for name, files in [("wide", {}), ("narrow", {"train": narrow})]
    ]
    assert runs[0] == runs[1]
