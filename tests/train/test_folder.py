"""A run's folder is true of its weights, and costs the user no file."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml
from harness import images, lockstep, metrics
from models import LINEAR
from small_job import (
    BEST,
    CHECKPOINT,
    MODEL,
    RUN,
    contents,
    job,
    killed_at_rename,
    refused_job,
    small_job,  # noqa: F401
    summary,
)

STEERING = {
    "learning_rate": 0.5,
    "micro_batch": 4,
    "workspace": "1MiB",
    "backend": "reference",
    "ban_engines": ["conv/winograd"],
    "precision": "tf32",
}


def written_config():
    return yaml.safe_load((RUN / "config.yaml").read_text())


def notes():
    return [line for line in (RUN / "config.yaml").read_text().splitlines() if line[0] == "#"]


# ---- A finished run ----


@pytest.mark.parametrize("length", [{}, {"steps": 6}], ids=["whole epochs", "inside an epoch"])
def test_a_finished_run_refuses_each_key_that_would_change_it(length):
    job(validation="right.h5", backend="cpu", **length)
    for key, value in STEERING.items():
        message = refused_job(validation="right.h5", **length, **{key: value})
        assert f"finished run with another recipe: {key} (was" in message
    message = refused_job(ranks=2, learning_rate=1, micro_batch=2, **length)
    assert "micro_batch (was 16, now 2), learning_rate (was 0.01, now 1)" in message


def test_it_is_finished_though_its_summary_or_last_checkpoint_is_gone():
    job(checkpoint_every=3)
    shutil.copytree(RUN, "whole")
    for name in ("summary.json", CHECKPOINT.name):
        (RUN / name).unlink()
        assert "learning_rate" in refused_job(learning_rate=0.5)
        shutil.copy(Path("whole", name), RUN)


def test_a_run_taken_back_to_end_sooner_keeps_its_later_model():
    job(checkpoint_every=3)
    later = MODEL.read_bytes()
    CHECKPOINT.unlink()
    job(steps=7)
    assert (RUN / "model.earlier.safetensors").read_bytes() == later != MODEL.read_bytes()
    assert summary()["steps"] == 7


@pytest.mark.parametrize("length", [{}, {"steps": 6}], ids=["whole epochs", "inside an epoch"])
def test_a_requeued_job_changes_nothing(length):
    settings = {"validation": "right.h5", "profile": True, "micro_batch": 64} | length
    job(**settings)
    lockstep("report", RUN)
    before = contents()
    job(**settings)
    job(**settings, ranks=2, threads=3, host="4GiB", log_every=1, recompute=True)
    job(validation="right.h5", **length)
    assert contents() == before


@pytest.mark.parametrize("name", ["model.safetensors", "config.yaml", "summary.json"])
def test_a_lost_file_comes_back_with_the_settings_that_made_the_weights(name):
    job(micro_batch=4, workspace="2MiB", backend="reference")
    before, config, told = contents(), written_config(), summary()
    (RUN / name).unlink()
    job()
    assert written_config() == config and MODEL.read_bytes() == before[MODEL.name]
    for key in ("backend", "micro_batch", "weights_digest"):
        assert summary()[key] == told[key]
    assert summary()["plan"] is None if name == "summary.json" else summary() == told


def test_going_on_with_other_settings_is_noted_in_the_config():
    job(schedule="cosine")
    lockstep("report", RUN)
    job(schedule="cosine", epochs=3, learning_rate=0.02)
    job(schedule="cosine", epochs=4, learning_rate=0.02, threads=2)
    assert notes() == [
        "# Changed after step 8: learning_rate (was 0.01, now 0.02), "
        "the cosine's steps (were 8, now 12)",
        "# Changed after step 12: the cosine's steps (were 12, now 16)",
    ]
    assert not (RUN / "report.html").exists() and summary()["steps"] == 16
    job("--restart")
    assert notes() == [] and not list(RUN.glob("config.original*"))


def test_a_change_that_made_no_weights_leaves_no_trace():
    job(validation="right.h5")
    model = MODEL.read_bytes()
    assert killed_at_rename(5, validation="wrong.h5", epochs=3, learning_rate=0.5)
    assert "learning_rate (was 0.01" in refused_job(validation="wrong.h5", learning_rate=0.5)
    job(validation="wrong.h5")
    assert written_config()["training"]["learning_rate"] == 0.01 and notes() == []
    assert MODEL.read_bytes() == model


def test_threads_are_not_pinned():
    job(threads=1, epochs=1)
    job()
    assert written_config()["run"]["threads"] == "auto"
    job(output="fresh")
    assert summary()["threads"] == summary(Path("fresh"))["threads"]


# ---- What is left of a run ----


@pytest.mark.parametrize("kept", [MODEL, BEST], ids=lambda path: path.stem)
def test_a_lone_model_is_replaced_only_on_request(kept):
    job(validation="right.h5", output="first")
    RUN.mkdir()
    for flag in ("--restart", "--overwrite"):
        for path in RUN.iterdir():
            path.unlink()
        shutil.copy(Path("first", kept.name), RUN)
        assert f"holds a model, {kept.name}" in refused_job(epochs=1)
        job(flag, epochs=1)
        assert not BEST.exists() and summary()["steps"] == 4


def test_a_job_killed_at_any_rename_comes_to_the_same_end():
    job(validation="wrong.h5", output="whole")
    number = 0
    while killed_at_rename(number := number + 1, validation="wrong.h5"):
        job(validation="wrong.h5")
        for path in (MODEL, BEST):
            assert path.read_bytes() == Path("whole", path.name).read_bytes()
        assert len(metrics(RUN, "epoch")) == 2 and not list(RUN.glob("*.partial"))
        shutil.rmtree(RUN)
    assert number > 5


def test_a_new_run_leaves_nothing_that_tells_of_the_old():
    job(validation="right.h5", profile=True, checkpoint_every=2)
    job(validation="wrong.h5")
    lockstep("report", RUN)
    shutil.copy(CHECKPOINT, f"{CHECKPOINT}.damaged")
    refused_job("--restart", host="1MiB", status=3)
    refused_job("--restart", train="missing.h5")
    job("--restart", learning_rate=1e38, log_every=100, status=1)
    assert {name for name in contents() if "tfevents" not in name} == {
        "config.yaml",
        "metrics.jsonl",
    }
    assert not any(b"loss" in data for name, data in contents().items() if name != "config.yaml")


def test_logs_without_a_model_give_way():
    job(profile=True)
    lockstep("report", RUN)
    for path in RUN.glob("*.safetensors"):
        path.unlink()
    job(epochs=1)
    assert summary()["steps"] == 4 and not {"trace.json", "report.html"} & set(contents())


# ---- The user's own files ----


@pytest.mark.parametrize("name", ["metrics.jsonl", "summary.json", "trace.json"])
def test_a_user_s_file_with_a_run_s_name(name):
    mine, path = '{"steps": 3, "event": "lunch"}\n', RUN / name
    RUN.mkdir()
    path.write_text(mine)
    assert f"{path} exists, and no run wrote it" in refused_job(profile=True)
    job("--restart", profile=True)
    assert path.with_stem(f"{path.stem}.original").read_text() == mine != path.read_text()
    path.write_text(mine)
    assert "--overwrite" in refused_job(profile=True, epochs=3)
    job("--overwrite", profile=True, epochs=3)
    assert path.read_text() != mine and len(list(RUN.glob("*.original*"))) == 1


def test_a_user_s_model_beside_a_checkpoint():
    job()
    MODEL.write_text("other weights")
    assert "model.safetensors exists, and no run wrote it" in refused_job(epochs=3)


@pytest.mark.parametrize("other", [{"seed": 5}, {"layers": [*LINEAR, "relu", LINEAR[-1]]}])
def test_another_run_s_models_are_kept_when_this_one_goes_on(other):
    job(output="other", **other)
    job(validation="right.h5")
    for path in (MODEL, BEST):
        shutil.copy("other/model.safetensors", path)
    job(validation="right.h5", epochs=3)
    kept = contents()
    assert kept["model.original.safetensors"] == kept["best.earlier.safetensors"]
    assert kept["model.original.safetensors"] == contents(Path("other"))[MODEL.name]
    job(validation="right.h5", epochs=4)
    assert not list(RUN.glob("*-2.safetensors"))


def test_files_that_the_run_does_not_write_are_left_alone():
    names = ["report.html", "trace.json", "model.safetensors.partial", "best.earlier.safetensors"]
    names += ["checkpoint.safetensors.partial", "config.yaml.partial", "events.out.tfevents.1.host"]
    RUN.mkdir()
    for name in names:
        (RUN / name).write_text("mine")
    job()
    job(epochs=3)
    job("--restart")
    assert [(RUN / name).read_text() for name in names] == ["mine"] * len(names)


def test_every_config_of_the_user_s_is_kept():
    job(output="first")
    RUN.mkdir()
    copied = Path(shutil.copy("first/config.yaml", RUN)).read_text()
    job()
    edited = f"# my notes\n{(RUN / 'config.yaml').read_text()}"
    (RUN / "config.yaml").write_text(edited)
    lockstep("train", RUN / "config.yaml", "epochs=3")
    assert (RUN / "config.original.yaml").read_text() == copied
    assert (RUN / "config.original-2.yaml").read_text() == edited


@pytest.mark.parametrize("weights", [MODEL, BEST, CHECKPOINT], ids=lambda path: path.stem)
def test_starting_weights_are_never_replaced(weights):
    job(validation="right.h5")
    Path("link").symlink_to(weights)
    message = refused_job("--restart", "--overwrite", validation="right.h5", weights="link")
    assert "starts from these weights" in message


@pytest.mark.parametrize("link", [os.link, os.symlink], ids=["hard", "symbolic"])
def test_a_linked_copy_of_a_run_goes_on_alone(link):
    first = Path("first").resolve()
    job(validation="right.h5", profile=True, output=first)
    before = contents(first)
    for flags, epochs in (([], 3), (["--restart"], 1)):
        shutil.copytree(first, RUN, copy_function=link)
        job(*flags, validation="right.h5", profile=True, epochs=epochs)
        assert contents(first) == before and len(metrics(RUN, "epoch")) == epochs
        shutil.rmtree(RUN)


def test_converted_or_packed_data_is_known_by_every_input():
    pixels, labels = images(64, (6, 6, 1))
    np.savez("data.npz", x=pixels, y=labels)
    job(train="data.npz", epochs=1)
    lockstep("pack", "data.npz", "--out", "packed.h5")
    job(train="packed.h5", epochs=2)
    pixels[21, 3, 3] ^= 1
    np.savez("data.npz", x=pixels, y=labels)
    assert "on other data" in refused_job(train="data.npz", epochs=3, ranks=2)
