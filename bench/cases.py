"""The networks that the benchmarks train."""

import json
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np
import yaml

ROOT = Path(__file__).resolve().parent.parent


@dataclass(frozen=True)
class Model:
    shape: tuple[int, int, int]
    classes: int
    batch_size: dict[str, int]  # by back end


MODELS = {
    "small": Model((1, 28, 28), 10, {"cpu": 128, "cuda": 512}),
    "resnet20": Model((3, 32, 32), 10, {"cpu": 128, "cuda": 512}),
    "resnet18": Model((3, 224, 224), 1000, {"cpu": 32, "cuda": 128}),
    "resnet50": Model((3, 224, 224), 1000, {"cpu": 32, "cuda": 128}),
    "mobilenet_v2": Model((3, 224, 224), 1000, {"cpu": 32, "cuda": 128}),
}
DATA_BYTES = {"cpu": 8 << 20, "cuda": 512 << 20}  # small on a CPU, where it counts in the peaks


def write_config(
    folder: Path, name: str, precision: str, backend: str, threads: int, batch: int | None = None
) -> Path:
    """A config that both sides read, with random images to match."""
    model = MODELS[name]
    (channels, height, width), batch = model.shape, batch or model.batch_size[backend]
    samples = batch * max(4, DATA_BYTES[backend] // (batch * channels * height * width))
    random = np.random.default_rng(0)
    folder.mkdir()
    with h5py.File(folder / "data.h5", "w") as file:
        file["inputs"] = random.integers(0, 256, (samples, height, width, channels), np.uint8)
        file["labels"] = random.integers(0, model.classes, samples)
    small = yaml.safe_load((ROOT / "configs" / "fashion-mnist.yaml").read_text())["model"]
    config = {
        "model": (small if name == "small" else {"preset": name}) | {"classes": model.classes},
        "data": {"train": str(folder / "data.h5"), "shape": model.shape, "mean": 0.5, "std": 0.3},
        "training": {"batch_size": batch, "learning_rate": 0.001, "precision": precision},
        "run": {"backend": backend, "threads": threads},
    }
    (folder / "config.json").write_text(json.dumps(config))
    return folder / "config.json"
