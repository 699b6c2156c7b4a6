"""Ranks, recomputation and sharding change the speed, and not one bit of the result."""

import json

import numpy as np
import pytest
from harness import images, lockstep, metrics, train, write_h5
from models import LINEAR, MIXED, WITH_DROPOUT, write_config


def model_bytes(output):
    return (output / "model.safetensors").read_bytes()


def losses(output):
    return [(line["loss"], line["validation_loss"]) for line in metrics(output, "epoch")]


@pytest.fixture(scope="module")
def demanding(tmp_path_factory, files):
    """Batches of 104 are four micro-batches, the last short; the last batch is one sample."""
    folder = tmp_path_factory.mktemp("demanding")
    config = write_config(
        folder / "config.yaml",
        WITH_DROPOUT,
        data=files | {"augment": {"flip": True, "crop_padding": 2, "cutout": 3}},
        training={"batch_size": 104, "epochs": 2, "optimizer": "adamw", "clip_norm": 0.5},
        run={"backend": "cpu"},
    )
    train(config, folder / "alone")
    return config, folder / "alone"


@pytest.mark.parametrize(
    ("ranks", "settings"),
    [
        (2, {}),
        (3, {"shard_optimizer": True}),
        (5, {}),
        (1, {"recompute": True}),
        (3, {"shard_gradients": True}),
        (5, {"shard_weights": True}),
        (3, {"recompute": True, "shard_weights": True}),
    ],
)
def test_the_model_file_is_the_same(tmp_path, demanding, ranks, settings):
    config, alone = demanding
    summary = train(config, tmp_path, ranks=ranks, **settings)
    assert model_bytes(tmp_path) == model_bytes(alone)
    assert losses(tmp_path) == losses(alone)
    assert sum(rank["samples"] for rank in summary["ranks"]) == 2 * 209
    assert summary["plan"]["busy_ranks"] == min(ranks, 4)
    for key, value in settings.items():
        assert summary["plan"][key] == value
    for line in metrics(tmp_path, "epoch"):
        assert (line["samples"], line["validation_samples"]) == (209, 50)


def test_sharded_weights_give_the_same_answers(tmp_path, demanding, files):
    """The 50 samples leave one of the ranks with none."""
    words = [demanding[1] / "model.safetensors", files["validation"], "backend=cpu"]
    found = []
    for ranks in (1, 3):
        out = tmp_path / f"{ranks}.csv"
        lockstep("predict", *words, "--out", out, "shard_weights=true", ranks=ranks)
        scores = lockstep("eval", *words, "--json", "shard_weights=true", ranks=ranks).stdout
        found.append((out.read_text(), json.loads(scores)["loss"]))
    assert found[0] == found[1]


def test_another_seed_gives_another_model(tmp_path, demanding):
    config, alone = demanding
    train(config, tmp_path, seed=1)
    assert model_bytes(tmp_path) != model_bytes(alone)


def test_the_written_config_repeats_the_run(tmp_path, demanding):
    _, alone = demanding
    train(alone / "config.yaml", tmp_path, ranks=2)
    assert model_bytes(tmp_path) == model_bytes(alone)


def test_recomputing_every_kind_of_layer_changes_nothing(tmp_path, files):
    config = write_config(tmp_path / "mixed.yaml", MIXED, data=files, run={"backend": "cpu"})
    kept, again = (train(config, tmp_path / str(on), recompute=on) for on in (False, True))
    assert again["plan"]["parts"]["activations"] < kept["plan"]["parts"]["activations"]
    assert again["weights_digest"] == kept["weights_digest"]


def test_a_redone_step_is_the_same_on_any_ranks(tmp_path):
    pixels, labels = images(192)
    inputs = pixels.astype(np.float32) / 255
    inputs[64:128] *= 1e4  # overflows the quanta, and then leaves them too coarse
    data = {"train": write_h5(tmp_path / "data.h5", inputs, labels), "mean": 0, "std": 1}
    config = write_config(tmp_path / "linear.yaml", LINEAR, data=data | {"shuffle": False})
    settings = {"batch_size": 64, "micro_batch": 16, "learning_rate": 1e-7, "backend": "cpu"}
    ways = [{"ranks": 1}, {"ranks": 3}, {"ranks": 3, "shard_weights": True}]
    runs = [train(config, tmp_path / str(i), **settings | way) for i, way in enumerate(ways)]
    assert {run["redone_steps"] for run in runs} == {3}
    assert len({run["weights_digest"] for run in runs}) == 1
