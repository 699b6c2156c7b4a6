"""The networks that the benchmarks train."""

import json
import math
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import yaml

ROOT = Path(__file__).resolve().parent.parent


@dataclass(frozen=True)
class Model:
    shape: tuple[int, ...]
    classes: int
    batch_size: dict[str, int]  # by back end
    layers: list[Any] | None = None  # else it is the preset of its name
    segments: bool = False
    optimizer: str = "sgd"
    learning_rate: float = 0.001
    timm: str = ""  # its name there, if it comes through ONNX


def unet(widths: list[int], pool: list[int]) -> list[Any]:
    def twice(width: int) -> list[Any]:
        conv = {"out": width, "kernel": 3, "padding": 1, "bias": False}
        return [{"conv": conv}, "batchnorm", "relu"] * 2

    layers = twice(widths[-1])
    for width in reversed(widths[:-1]):
        up = {"conv_transpose": {"out": width, "kernel": pool, "stride": pool}}
        below = [{"maxpool": {"kernel": pool}}, *layers, up]
        layers = [*twice(width), {"concat": {"layers": below}}, *twice(width)]
    return [*layers, {"conv": {"out": "classes", "kernel": 1}}]


def from_timm(name: str) -> Model:
    return Model((3, 224, 224), 1000, {"cpu": 32, "cuda": 128}, timm=name)


SMALL = yaml.safe_load((ROOT / "configs" / "fashion-mnist.yaml").read_text())["model"]["layers"]
WIDE = ["flatten", *[{"linear": {"out": 2048}}, "relu"] * 12, {"linear": {"out": "classes"}}]
MODELS = {
    "small": Model((1, 28, 28), 10, {"cpu": 128, "cuda": 512}, SMALL),
    "resnet20": Model((3, 32, 32), 10, {"cpu": 128, "cuda": 512}),
    "resnet18": Model((3, 224, 224), 1000, {"cpu": 32, "cuda": 128}),
    "resnet50": Model((3, 224, 224), 1000, {"cpu": 32, "cuda": 128}),
    "mobilenet_v2": Model((3, 224, 224), 1000, {"cpu": 32, "cuda": 128}),
    "efficientnet_b0": from_timm("efficientnet_b0"),
    "convnext_tiny": from_timm("convnext_tiny"),
    "densenet121": from_timm("densenet121"),
    "vit_tiny": from_timm("vit_tiny_patch16_224"),
    "unet2d": Model((1, 64, 64), 2, {"cpu": 16, "cuda": 256}, unet([16, 32, 64], [2, 2]), True),
    "unet3d": Model((1, 4, 64, 64), 2, {"cpu": 4, "cuda": 64}, unet([8, 16, 32], [1, 2, 2]), True),
    "wide": Model((1, 32, 64), 10, {"cpu": 32, "cuda": 512}, WIDE, False, "adam", 0.0001),
}
DATA_BYTES = {"cpu": 8 << 20, "cuda": 512 << 20}  # small on a CPU, where it counts in the peaks


def exported(name: str) -> Path:
    """It takes up to a minute, so the file is kept."""
    path = ROOT / "build" / "exports" / f"{name}.onnx"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        command = [sys.executable, "-B", str(ROOT / "bench" / "export.py"), str(path)]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode:
            sys.exit(
                f"cannot export {name}, which needs timm and onnxscript:\n{done.stderr[-800:]}"
            )
    return path


def write_config(
    folder: Path, name: str, precision: str, backend: str, threads: int, batch: int | None = None
) -> Path:
    """A config that both sides read, with random images to match."""
    model = MODELS[name]
    (channels, *size), batch = model.shape, batch or model.batch_size[backend]
    unit = 4 * batch  # so that up to four ranks have no short last batch
    samples = unit * max(1, DATA_BYTES[backend] // (unit * math.prod(model.shape)))
    random = np.random.default_rng(0)
    folder.mkdir()
    with h5py.File(folder / "data.h5", "w") as file:
        if model.segments:
            file["inputs"] = random.integers(0, 256, (samples, *size), np.uint8)
            file["labels"] = random.integers(0, model.classes, (samples, *size), np.uint8)
        else:
            file["inputs"] = random.integers(0, 256, (samples, *size, channels), np.uint8)
            file["labels"] = random.integers(0, model.classes, samples)
    network: dict[str, Any] = {"layers": model.layers} if model.layers else {"preset": name}
    if model.timm:
        network = {"onnx": str(exported(model.timm))}
    recipe = {"optimizer": model.optimizer, "learning_rate": model.learning_rate}
    config = {
        "model": network | {"classes": model.classes},
        "data": {"train": str(folder / "data.h5"), "shape": model.shape, "mean": 0.5, "std": 0.3},
        "training": {"batch_size": batch, "precision": precision} | recipe,
        "run": {"backend": backend, "threads": threads},
    }
    (folder / "config.json").write_text(json.dumps(config))
    return folder / "config.json"
