"""What only a real GPU can show: real engines of cuDNN on real networks, and real memory."""

import os
from pathlib import Path

import gpus
import numpy as np
import pytest
from harness import ROOT, images, lockstep, metrics, train, write_h5

pytestmark = [pytest.mark.gpu, pytest.mark.slow]

FASHION_MNIST = Path(os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist"))


@pytest.fixture(scope="module")
def real():
    return gpus.real()


@pytest.fixture(scope="module")
def photos(real, tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    data = write_h5(folder / "photos.h5", *images(640, (224, 224, 3), classes=10))
    config = folder / "photos.yaml"
    config.write_text(
        f"model: {{preset: resnet50}}\ndata: {{train: {data}}}\nrun: {{log_every: 1}}\n"
    )
    return config


def test_fashion_mnist_is_learnt(real, tmp_path):
    for name, prefix in [("train", "train"), ("test", "t10k")]:
        inputs = FASHION_MNIST / f"{prefix}-images-idx3-ubyte.gz"
        labels = FASHION_MNIST / f"{prefix}-labels-idx1-ubyte.gz"
        lockstep("pack", inputs, "--labels", labels, "--out", tmp_path / f"{name}.h5")
    config = ROOT / "configs" / "fashion-mnist.yaml"
    data = {"train": tmp_path / "train.h5", "validation": tmp_path / "test.h5"}
    real.train(config, tmp_path / "run", precision="fp16", **data)
    last = metrics(tmp_path / "run", "epoch")[-1]
    print(last)
    assert last["validation_accuracy"] > 0.9


@pytest.mark.parametrize("preset", ["resnet18", "mobilenet_v2"])
def test_the_first_steps_agree_with_the_cpu(real, photos, tmp_path, preset):
    settings = {"preset": preset, "batch_size": 16, "steps": 3, "learning_rate": 1e-4}
    real.train(photos, tmp_path / "cuda", **settings)
    train(photos, tmp_path / "cpu", backend="cpu", threads=4, **settings)
    got, want = (
        [line["loss"] for line in metrics(tmp_path / run, "step")] for run in ("cuda", "cpu")
    )
    np.testing.assert_allclose(got, want, rtol=2e-3)


def test_resnet50_repeats_its_bits_within_its_plan(real, photos, tmp_path):
    settings = {
        "precision": "fp16",
        "batch_size": 256,
        "micro_batch": 64,
        "steps": 6,
        "workspace": "256MiB",
    }
    digests = set()
    for name, ranks, recompute in [("plain", 1, False), ("other", min(real.count, 4), True)]:
        summary = real.train(photos, tmp_path / name, ranks, recompute=recompute, **settings)
        digests.add(summary["weights_digest"])
        for rank in summary["ranks"]:
            print(name, rank)
            assert 0 < rank["peak_device_bytes"] <= rank["planned_device_bytes"]
            assert rank["peak_host_bytes"] <= rank["planned_host_bytes"]
    assert len(digests) == 1


def test_a_cap_is_kept(real, photos, tmp_path):
    summary = real.train(photos, tmp_path, batch_size=640, steps=2, device="12GiB")
    print(summary)
    assert summary["micro_batch"] < 640
    assert 6 * 2**30 < summary["ranks"][0]["peak_device_bytes"] <= 12 * 2**30
