"""The same answer on any ranks, and memory that grows as the square root of the length."""

import json

import numpy as np
import pytest
from harness import lockstep, measures_memory, metrics, overrides, train, write_h5
from texts import classifier, sequences, write_config, write_ragged

RECIPE = {"backend": "cpu", "batch_size": 12, "micro_batch": 4, "epochs": 2, "optimizer": "adamw"}
UNFROZEN = {"freeze": [], "unfreeze_epoch": None}


def model_bytes(output):
    return (output / "model.safetensors").read_bytes()


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    """It has been run, with nothing recomputed, into the folder `plain` beside it."""
    folder = tmp_path_factory.mktemp("text")
    data = write_h5(folder / "padded.h5", *sequences(41, 100))
    layers = classifier("max", hidden=40, layers=3, dropout=0.3)
    path = write_config(folder / "model.yaml", layers, train=data)
    train(path, folder / "plain", recompute=False, **RECIPE)
    return path


@pytest.mark.parametrize(
    ("ranks", "settings"),
    [
        (1, {"recompute": True}),
        (2, {"recompute": False}),
        (2, {"recompute": True, "shard_weights": True}),
        (3, {"recompute": False, "shard_gradients": True}),
        (3, {"recompute": True}),
        (1, {"mean": 5, "std": 3}),
    ],
    ids=str,
)
def test_the_model_file_is_the_same(tmp_path, config, ranks, settings):
    train(config, tmp_path, ranks=ranks, **RECIPE | settings)
    assert model_bytes(tmp_path) == model_bytes(config.parent / "plain")


def test_rows_of_varying_length_are_padded_rows(tmp_path, config):
    ragged = write_ragged(tmp_path / "ragged.h5", *sequences(41, 100))
    for name, files in [("padded", {}), ("ragged", {"train": ragged})]:
        train(config, tmp_path / name, shuffle=False, **RECIPE | files)
    assert model_bytes(tmp_path / "ragged") == model_bytes(tmp_path / "padded")


def test_a_resumed_run_is_the_whole_run(tmp_path, config):
    train(config, tmp_path, **RECIPE | {"steps": 3})
    train(config, tmp_path, ranks=2, recompute=True, **RECIPE)
    assert model_bytes(tmp_path) == model_bytes(config.parent / "plain")


def test_dropout_between_layers_is_for_training_only(tmp_path, config):
    data, losses = config.parent / "padded.h5", []
    for dropout in (0, 0.5):
        output = tmp_path / str(dropout)
        still = {"layers": classifier(dropout=dropout), "learning_rate": 0, "validation": data}
        train(config, output, **RECIPE | still | {"epochs": 1})
        losses.append(metrics(output, "epoch")[0])
    assert losses[0]["loss"] == pytest.approx(losses[0]["validation_loss"], 1e-6)
    assert losses[1]["loss"] != pytest.approx(losses[1]["validation_loss"], 1e-5)
    assert losses[1]["validation_loss"] == losses[0]["validation_loss"]


def plan(folder, *flags, **settings):
    words = overrides(**{"threads": 1, "host": "16GiB"} | settings)
    return json.loads(lockstep("plan", "sentiment", *words, *flags, "--json", cwd=folder).stdout)


def test_memory_grows_as_the_square_root_of_the_length(tmp_path):
    def activations(length, recompute):
        settings = {"backend": "cpu", "micro_batch": 32, "max_length": length}
        return plan(tmp_path, recompute=recompute, **settings)["parts"]["activations"]

    assert activations(4000, True) <= 2.5 * activations(1000, True)
    assert activations(1000, False) > 8 * activations(1000, True)


def test_recomputing_comes_before_a_smaller_micro_batch(tmp_path):
    planned = plan(tmp_path, backend="cpu", host="512MiB")
    assert planned["fits"] and planned["recompute"] and planned["micro_batch"] == 32


def test_the_sentiment_model_fits_a_small_gpu(tmp_path):
    planned = plan(tmp_path, "--gpu", "t4", device="2GiB")
    assert planned["fits"] and planned["device_bytes"] <= 2 << 30 and planned["micro_batch"] == 64


@pytest.mark.slow
@measures_memory
def test_the_sentiment_model_trains_in_512_mib(tmp_path):
    """The arena is taken whole whatever the lengths, so all samples but one are short."""
    tokens = np.zeros((64, 1000), np.int32)
    tokens[:, :3], tokens[0] = 7, np.arange(19000, 20000)
    data = {"train": write_h5(tmp_path / "long.h5", tokens, np.arange(64) % 2), "validation": None}
    settings = {"backend": "cpu", "host": "512MiB", "micro_batch": 32, "steps": 1}
    rank = train("sentiment", tmp_path / "run", **data | settings | UNFROZEN)["ranks"][0]
    assert 0.9 * rank["planned_host_bytes"] < rank["peak_host_bytes"] <= 512 << 20
