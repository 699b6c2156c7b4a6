"""Checkpoints, and the files of every format version."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from harness import images, lockstep, metrics, overrides, refusal, train, write_h5

FORMATS = sorted(Path(__file__).with_name("formats").iterdir())
RECIPE = {"optimizer": "adam", "learning_rate": 0.01, "log_every": 1, "epochs": 2}
RECIPE |= {"freeze": ["0", "1"], "unfreeze_epoch": 2}


def history(output):
    keys = ["step", "loss", "samples", "validation_loss"]
    lines = metrics(output, "step") + metrics(output, "epoch")
    return [[line.get(key) for key in keys] for line in lines]


@pytest.fixture(scope="module")
def whole(tmp_path_factory, config):
    output = tmp_path_factory.mktemp("whole")
    train(config, output, checkpoint_every=4, norm_group=8, micro_batch=8, **RECIPE)
    return output


@pytest.fixture
def copy(tmp_path, whole):
    return shutil.copytree(whole, tmp_path / "run")


def resume(config, output, **settings):
    words = overrides(**{"output": output, "threads": 1, "norm_group": 8} | RECIPE | settings)
    return lockstep("train", config, *words).stderr


def assert_same_run(output, whole):
    assert (output / "model.safetensors").read_bytes() == (whole / "model.safetensors").read_bytes()
    assert history(output) == history(whole)


def test_a_run_in_pieces_on_changing_ranks_is_the_whole_run(tmp_path, config, whole):
    train(config, tmp_path, ranks=2, steps=3, norm_group=8, micro_batch=8, **RECIPE)
    train(config, tmp_path, ranks=2, steps=5, norm_group=8, shard_gradients=True, **RECIPE)
    train(config, tmp_path, ranks=3, steps=9, norm_group=8, shard_weights=True, **RECIPE)
    train(config, tmp_path, ranks=2, steps=11, norm_group=8, shard_optimizer=True, **RECIPE)
    train(config, tmp_path, norm_group=8, recompute=True, **RECIPE)
    assert_same_run(tmp_path, whole)


def test_a_resumed_run_keeps_its_slices(tmp_path, config):
    whole = train(config, tmp_path / "whole", steps=4, slice="4KiB")
    train(config, tmp_path / "cut", steps=2, slice="4KiB")
    resumed = train(config, tmp_path / "cut", steps=4)
    assert resumed["plan"]["slice"] == 4096
    assert resumed["weights_digest"] == whole["weights_digest"]


def test_a_finished_run_is_left_as_it_is(copy, config, whole):
    assert "which ends it; raise epochs" in resume(config, copy)
    assert "which ends it; raise steps" in resume(config, copy, steps=14)
    assert_same_run(copy, whole)
    assert (copy / "summary.json").read_text() == (whole / "summary.json").read_text()


def test_a_run_cannot_end_before_its_checkpoint(copy, config, whole):
    words = overrides(output=copy, norm_group=8, **RECIPE | {"epochs": 1})
    assert "has taken 14 steps" in refusal("train", config, *words, ranks=2)
    assert_same_run(copy, whole)


def test_a_model_without_checkpoints_is_not_overwritten(copy, config, whole):
    for path in copy.glob("checkpoint*"):
        path.unlink()
    assert "holds a model" in refusal("train", config, f"output={copy}", ranks=2)
    assert_same_run(copy, whole)


def test_a_cap_too_small_to_resume_blames_the_checkpoint(copy, config):
    words = overrides(output=copy, norm_group=8, host="1MiB", **RECIPE)
    message = refusal("train", config, *words, status=3)
    assert "A resumed run keeps its norm_group" in message and "=auto" not in message


@pytest.mark.parametrize("harm", ["flip", "cut", "remove"])
def test_a_damaged_checkpoint_gives_way_to_the_one_before(copy, config, whole, harm):
    path = copy / "checkpoint.safetensors"
    content = bytearray(path.read_bytes())
    content[-100] ^= 1
    path.write_bytes(content if harm == "flip" else content[:5000])
    if harm == "remove":
        path.unlink()
    said = resume(config, copy)
    assert "after step 12" in said and ("checkpoint before it" in said) == (harm != "remove")
    assert_same_run(copy, whole)


def test_with_no_sound_checkpoint_nothing_is_overwritten(copy, config):
    for path in copy.glob("checkpoint*"):
        path.write_bytes(path.read_bytes()[:-1])
    before = {path: path.read_bytes() for path in copy.iterdir()}
    assert "--restart" in refusal("train", config, f"output={copy}", ranks=2)
    assert {path: path.read_bytes() for path in copy.iterdir()} == before


def test_another_recipe_is_refused_with_its_differences(copy, config):
    words = overrides(output=copy, **RECIPE | {"seed": 3, "learning_rate": 1})
    message = refusal("train", config, *words, ranks=2)
    assert "norm_group (was 8, now auto), seed (was 0, now 3)" in message
    assert "learning_rate" not in message


def test_other_data_is_refused_but_moved_data_is_not(tmp_path, copy, config, files):
    other = write_h5(tmp_path / "other.h5", *images(209, seed=7))
    words = overrides(output=copy, train=other, norm_group=8, **RECIPE)
    assert "other data: train changed" in refusal("train", config, *words)
    moved = shutil.copy(files["train"], tmp_path / "moved.h5")
    assert "learning_rate (was 0.01, now 0.5)" in resume(
        config, copy, train=moved, learning_rate=0.5, epochs=3
    )


def test_restart_starts_over_but_only_once_the_new_run_can_start(copy, config):
    refusal("train", config, f"output={copy}", "host=1MiB", "--restart", status=3)
    assert (copy / "checkpoint.safetensors").exists()
    train(config, copy, "--restart", steps=2, validation=None)
    assert len(metrics(copy, "epoch")) == 1 and not (copy / "best.safetensors").exists()
    assert not (copy / "checkpoint.previous.safetensors").exists()


def test_a_new_run_loses_neither_its_config_nor_its_starting_weights(tmp_path, config, whole):
    shutil.copy(config, tmp_path / "config.yaml")
    shutil.copy(whole / "best.safetensors", tmp_path)
    words = ["output=.", "weights=best.safetensors", "validation=null", "steps=1", "--restart"]
    lockstep("train", "config.yaml", *words, cwd=tmp_path)
    assert (tmp_path / "config.original.yaml").read_text() == config.read_text()
    assert (tmp_path / "best.safetensors").read_bytes() == (whole / "best.safetensors").read_bytes()


@pytest.mark.parametrize("version", FORMATS, ids=lambda path: path.name)
def test_files_of_each_format_version_still_open(tmp_path, version):
    for path in version.iterdir():
        shutil.copy(path, tmp_path)
    expected = json.loads((version / "expected.json").read_text())
    lockstep("predict", "model.safetensors", "data.h5", "--out", "out.csv", cwd=tmp_path)
    rows = np.loadtxt(tmp_path / "out.csv", delimiter=",", skiprows=1)
    assert rows[:, 1].tolist() == expected["labels"]
    assert rows[:, 2] == pytest.approx(expected["probabilities"], abs=1e-4)

    said = lockstep("train", "recipe.yaml", "output=.", cwd=tmp_path).stderr
    assert "after step 3" in said
    losses = [line["loss"] for line in metrics(tmp_path, "step")]
    assert losses == pytest.approx(expected["later_losses"], 1e-3)


def test_a_newer_format_is_refused(tmp_path, whole, files):
    newer = tmp_path / "newer.safetensors"
    content = (whole / "model.safetensors").read_bytes()
    newer.write_bytes(content.replace(b'"lockstep.format":"2"', b'"lockstep.format":"9"'))
    assert "upgrade" in refusal("eval", newer, files["train"])
