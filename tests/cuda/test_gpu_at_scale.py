"""What only a real GPU can show: real engines of cuDNN on real networks, and real memory."""

import gpus
import pytest
from harness import images, metrics, write_h5

pytestmark = [pytest.mark.gpu, pytest.mark.slow]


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
    real.train("fashion-mnist", tmp_path / "run", **gpus.pack_fashion_mnist(tmp_path))
    last = metrics(tmp_path / "run", "epoch")[-1]
    print(last)
    assert last["validation_accuracy"] > 0.9


def test_resnet50_repeats_its_bits_within_its_plan(real, photos, tmp_path):
    settings = {
        "precision": "fp16",
        "batch_size": 256,
        "micro_batch": 64,
        "steps": 6,
        "workspace": "256MiB",
    }
    digests = set()
    several = real if real.count > 1 else real.shared()
    for name, on, ranks in [("plain", real, 1), ("other", several, min(several.count, 4))]:
        summary = on.train(photos, tmp_path / name, ranks, recompute=ranks > 1, **settings)
        digests.add(summary["weights_digest"])
        for rank in summary["ranks"]:
            print(name, rank)
            assert rank["peak_device_bytes"] > 0
            if real.count >= ranks:  # on a shared GPU, a rank may count the other's memory too
                assert rank["peak_device_bytes"] <= rank["planned_device_bytes"]
            assert rank["peak_host_bytes"] <= rank["planned_host_bytes"]
    assert len(digests) == 1


def test_a_cap_is_kept(real, photos, tmp_path):
    summary = real.train(photos, tmp_path, batch_size=640, steps=2, device="12GiB")
    print(summary)
    assert summary["micro_batch"] < 640
    assert 6 * 2**30 < summary["ranks"][0]["peak_device_bytes"] <= 12 * 2**30
