"""Whole runs through the CUDA back end: on the stand-in, and on real GPUs where there are any."""

import json

import gpus
import numpy as np
import pytest
import yaml
from harness import ROOT, lockstep, metrics, overrides, read_safetensors, train


def flat_weights(output):
    tensors, _ = read_safetensors(output / "model.safetensors")
    return np.concatenate([tensors[name].ravel() for name in sorted(tensors)])


@pytest.fixture(scope="module")
def expected(every_layer, tmp_path_factory):
    """The reference's run, and how far it moved the weights."""
    start, end = tmp_path_factory.mktemp("start"), tmp_path_factory.mktemp("end")
    train(every_layer, start, backend="reference", steps=1, learning_rate=1e-30)
    train(every_layer, end, backend="reference")
    return end, np.linalg.norm(flat_weights(end) - flat_weights(start))


@pytest.fixture(scope="module")
def one_rank(gpu, every_layer, tmp_path_factory):
    output = tmp_path_factory.mktemp("one_rank")
    return output, gpu.train(every_layer, output)


def assert_agrees(output, expected, tolerance):
    reference, moved = expected
    assert np.linalg.norm(flat_weights(output) - flat_weights(reference)) < tolerance * moved
    for event, key in [("step", "loss"), ("epoch", "validation_loss")]:
        got, want = ([line[key] for line in metrics(run, event)] for run in (output, reference))
        assert got == pytest.approx(want, rel=tolerance)


def test_training_agrees_with_the_reference(one_rank, expected):
    output, summary = one_rank
    assert summary["backend"] == "cuda" and summary["steps"] == 6
    assert_agrees(output, expected, 1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(("precision", "tolerance"), [("fp16", 0.02), ("bf16", 0.08)])
def test_mixed_precision_follows_fp32(gpu, every_layer, expected, tmp_path, precision, tolerance):
    gpu.require(precision)
    gpu.train(every_layer, tmp_path, precision=precision)
    assert_agrees(tmp_path, expected, tolerance)


@pytest.mark.parametrize(
    "settings",
    [
        pytest.param({"ranks": 1, "recompute": True}, marks=pytest.mark.slow),
        pytest.param({"ranks": 2}, marks=pytest.mark.slow),
        pytest.param({"ranks": 3, "shard_optimizer": True}, marks=pytest.mark.slow),
        pytest.param({"ranks": 2, "shard_gradients": True}, marks=pytest.mark.slow),
        {"ranks": 3, "shard_weights": True},
    ],
    ids=str,
)
def test_the_bits_stay_the_same(gpu, every_layer, one_rank, tmp_path, settings):
    summary = gpu.train(every_layer, tmp_path, **settings)
    assert summary["weights_digest"] == one_rank[1]["weights_digest"]
    assert len({rank["device"] for rank in summary["ranks"]}) == settings["ranks"]


@pytest.mark.slow
@pytest.mark.parametrize("shard", [{}, {"shard_optimizer": True}, {"shard_weights": True}], ids=str)
def test_nccl_between_two_ranks_on_one_gpu_gives_the_bits_of_one(
    gpu, every_layer, one_rank, tmp_path, shard
):
    summary = gpu.shared().train(every_layer, tmp_path, ranks=2, **shard)
    assert summary["weights_digest"] == one_rank[1]["weights_digest"]
    assert [rank["device"][-7:] for rank in summary["ranks"]] == ["(GPU 0)"] * 2
    assert all(rank["samples"] for rank in summary["ranks"])


@pytest.mark.slow
def test_the_default_precision_follows_fp32(gpu, every_layer, expected, tmp_path):
    summary = gpu.train(every_layer, tmp_path, precision=None)
    assert summary["plan"]["precision"] == ("tf32" if gpu.capability >= 8 else "fp32")
    assert_agrees(tmp_path, expected, 0.02)


@pytest.mark.slow
def test_a_resumed_run_has_the_same_bits(gpu, every_layer, one_rank, tmp_path):
    gpu.train(every_layer, tmp_path, steps=2, ranks=min(2, gpu.count), shard_weights=True)
    assert gpu.train(every_layer, tmp_path)["weights_digest"] == one_rank[1]["weights_digest"]


@pytest.mark.slow
def test_a_model_gives_the_reference_its_answers(gpu, every_layer, one_rank):
    def evaluate(backend, env=gpu.env, ranks=1):
        words = [one_rank[0] / "model.safetensors", every_layer.parent / "train.h5", "--json"]
        words += overrides(precision="fp32", micro_batch=16, shard_weights=True, backend=backend)
        return json.loads(lockstep("eval", *words, env=env, ranks=ranks).stdout)

    got, want = evaluate("cuda"), evaluate("reference")
    assert evaluate("cuda", gpu.shared().env, ranks=2)["loss"] == got["loss"]
    assert got["accuracy"] == want["accuracy"]
    assert got["loss"] == pytest.approx(want["loss"], rel=1e-5)


@pytest.mark.slow
@pytest.mark.skipif(not gpus.FASHION_MNIST.exists(), reason="needs dataset-fashion-mnist")
def test_a_narrow_network_learns_fashion_mnist_on_the_standin(tmp_path):
    layers = yaml.safe_load((ROOT / "configs/fashion-mnist.yaml").read_text())["model"]["layers"]
    for layer in layers:
        if "conv" in layer:
            layer["conv"]["out"] = 8
    settings = {"layers": layers, "batch_size": 64, "micro_batch": 32, "steps": 50, "log_every": 1}
    settings |= gpus.pack_fashion_mnist(tmp_path) | {"validation": None}
    gpus.standin().train("fashion-mnist", tmp_path / "cuda", ranks=2, **settings)
    train("fashion-mnist", tmp_path / "cpu", backend="cpu", **settings)
    got, want = (
        [line["loss"] for line in metrics(tmp_path / run, "step")] for run in ("cuda", "cpu")
    )
    assert got[:10] == pytest.approx(want[:10], rel=1e-3)
    assert len(got) == 50 and np.mean(got[-5:]) < got[0] / 2
