"""Whole runs through the CUDA back end: on the stand-in, and on real GPUs where there are any."""

import gpus
import numpy as np
import pytest
from harness import metrics, read_safetensors, refusal, train, write_h5
from texts import classifier, sequences, write_config

RECIPE = {"batch_size": 6, "micro_batch": 3, "learning_rate": 0.2, "log_every": 1, "bptt": 15}
RECIPE["precision"] = "fp32"


def flat_weights(output):
    tensors, _ = read_safetensors(output / "model.safetensors")
    return np.concatenate([tensors[name].ravel() for name in sorted(tensors)])


@pytest.fixture(scope="module", params=["standin", pytest.param("real", marks=pytest.mark.gpu)])
def gpu(request):
    return getattr(gpus, request.param)()


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    """It has been run on the reference, into `start` and `end` beside it."""
    folder = tmp_path_factory.mktemp("gpu_text")
    data = write_h5(folder / "data.h5", *sequences(12, 34))
    layers = classifier("max", dropout=0.2)
    layers.insert(1, {"linear": {"out": 8}})
    path = write_config(folder / "model.yaml", layers, train=data, validation=data)
    train(path, folder / "start", backend="reference", **RECIPE | {"learning_rate": 1e-30})
    train(path, folder / "end", backend="reference", **RECIPE)
    return path


def assert_agrees(output, config, tolerance):
    start, end = config.parent / "start", config.parent / "end"
    moved, error = (
        np.linalg.norm(flat_weights(end) - flat_weights(run)) for run in (start, output)
    )
    assert error < tolerance * moved
    got, want = (metrics(run, "epoch")[-1]["validation_loss"] for run in (output, end))
    assert got == pytest.approx(want, rel=tolerance)


@pytest.mark.slow
def test_it_agrees_with_the_reference_and_with_itself_on_two_ranks(gpu, config, tmp_path):
    alone = gpu.train(config, tmp_path / "alone", **RECIPE)
    assert_agrees(tmp_path / "alone", config, 1e-4)
    other = gpu.train(config, tmp_path / "other", min(2, gpu.count), recompute=True, **RECIPE)
    assert other["weights_digest"] == alone["weights_digest"]


@pytest.mark.slow
def test_a_sharded_embedding_in_slices_agrees_with_the_reference(gpu, config, tmp_path):
    layers = [{"embedding": {"vocabulary": 1000, "out": 8}}, *classifier("max")[1:]]
    data = config.parent / "data.h5"
    path = write_config(tmp_path / "model.yaml", layers, train=data, validation=data)
    train(path, tmp_path / "start", backend="reference", **RECIPE | {"learning_rate": 1e-30})
    train(path, tmp_path / "end", backend="reference", **RECIPE)
    gpu.train(path, tmp_path / "run", min(2, gpu.count), slice=512, shard_weights=True, **RECIPE)
    assert_agrees(tmp_path / "run", path, 1e-4)


@pytest.mark.slow
def test_fp16_follows_fp32(gpu, config, tmp_path):
    gpu.train(config, tmp_path, **RECIPE | {"precision": "fp16"})
    assert_agrees(tmp_path, config, 0.05)


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_the_plan_counts_its_launches(config, tmp_path, precision):
    counted, planned = gpus.launches_of_a_step(
        config, tmp_path, **RECIPE | {"precision": precision}
    )
    assert counted == planned


@pytest.mark.parametrize(
    ("call", "status", "complaint"),
    [
        ("cublasLtCreate:1", 1, "cuBLASLt cannot start"),
        ("cublasLtMatmulAlgoGetHeuristic:0", 3, "cuBLASLt has no algorithm"),
        ("cublasLtMatmul:5", 1, "cuBLASLt cannot run a product"),
    ],
)
def test_a_failed_product_is_reported_and_leaks_nothing(config, tmp_path, call, status, complaint):
    env = gpus.standin(LOCKSTEP_STANDIN_FAIL=call).env
    words = ["train", config, f"output={tmp_path}", "backend=cuda", "batch_size=2"]
    message = refusal(*words, env=env, status=status)
    assert complaint in message and "stand-in:" not in message
