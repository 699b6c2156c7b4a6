#!/usr/bin/env python3
"""Times training on one GPU, in Lockstep and then in PyTorch at its best.

PyTorch gets channels-last tensors, autocast, cuDNN's autotuning, torch.compile, a fused optimizer,
and batches that are already on the GPU. Lockstep reads its batches from an HDF5 file. Memory is all
that the process holds on the GPU, context and libraries included.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np
import torch
import torchvision

ROOT = Path(__file__).resolve().parent.parent
DEVICE = "cuda"
CLASSES, BATCHES_STORED = 1000, 10
STEPS_IN_A_LAP, LAPS = 10, 6  # the first lap is a warm-up
HALF_TYPES = {"bf16": torch.bfloat16, "fp16": torch.float16}


@dataclass
class Result:
    laps: list[float]  # samples per second
    device_bytes: int

    @property
    def speed(self) -> float:
        return statistics.median(self.laps[1:])

    def row(self, name: str) -> str:
        spread = f"{min(self.laps[1:]):.0f} to {max(self.laps[1:]):.0f}"
        return f"| {name} | {self.speed:.0f} | {spread} | {self.device_bytes / 2**30:.2f} |"


def write_data(path: Path, options: argparse.Namespace) -> None:
    random = np.random.default_rng(0)
    count = BATCHES_STORED * options.batch_size
    with h5py.File(path, "w") as file:
        file["inputs"] = random.integers(0, 256, (count, options.size, options.size, 3), np.uint8)
        file["labels"] = random.integers(0, CLASSES, count)


def time_lockstep(data: Path, options: argparse.Namespace) -> Result:
    config, output = data.with_name("bench.yaml"), data.with_name("run")
    settings = {
        "model": {"preset": options.preset, "classes": CLASSES},
        "data": {"train": str(data)},
        "training": {
            "steps": LAPS * STEPS_IN_A_LAP,
            "batch_size": options.batch_size,
            "precision": options.precision,
            "weight_decay": 1e-4,
        },
        "run": {"output": str(output), "backend": "cuda", "log_every": STEPS_IN_A_LAP},
    }
    config.write_text(json.dumps(settings))
    subprocess.run([options.program, "train", config], check=True)
    lines = map(json.loads, (output / "metrics.jsonl").read_text().splitlines())
    summary = json.loads((output / "summary.json").read_text())
    return Result(
        [line["samples_per_second"] for line in lines if line["event"] == "step"],
        summary["ranks"][0]["peak_device_bytes"],
    )


def time_pytorch(data: Path, options: argparse.Namespace) -> Result:
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = options.precision != "fp32"
    torch.backends.cuda.matmul.allow_tf32 = options.precision != "fp32"
    with h5py.File(data) as file:
        images = torch.from_numpy(file["inputs"][: options.batch_size]).to(DEVICE)
        labels = torch.from_numpy(file["labels"][: options.batch_size]).to(DEVICE)
    model = torchvision.models.get_model(options.preset, num_classes=CLASSES)
    model.to(DEVICE, memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(model.parameters(), 0.01, 0.9, weight_decay=1e-4, fused=True)
    scaler = torch.amp.GradScaler(DEVICE, enabled=options.precision == "fp16")
    half = HALF_TYPES.get(options.precision)

    def loss_of(images: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        with torch.autocast(DEVICE, half, enabled=half is not None):
            scores = model((images.permute(0, 3, 1, 2) / 255 - 0.5) / 0.29)
            return torch.nn.functional.cross_entropy(scores, labels)

    forward = loss_of if options.mode == "eager" else torch.compile(loss_of, mode=options.mode)
    laps = []
    for lap in range(LAPS):
        started = time.perf_counter()
        for _ in range(STEPS_IN_A_LAP):
            optimizer.zero_grad()
            scaler.scale(forward(images, labels)).backward()
            scaler.step(optimizer)
            scaler.update()
        torch.cuda.synchronize()
        laps.append(STEPS_IN_A_LAP * options.batch_size / (time.perf_counter() - started))
        if lap == 0:
            torch.cuda.empty_cache()  # autotuning took more than a step needs
    free, total = torch.cuda.mem_get_info()
    return Result(laps, total - free)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=ROOT / "build" / "lockstep")
    parser.add_argument("--preset", default="resnet50")
    parser.add_argument("--precision", default="bf16", choices=["fp32", "tf32", *HALF_TYPES])
    parser.add_argument("--batch-size", type=int, default=256)
    parser.add_argument("--size", type=int, default=224, help="of the images")
    parser.add_argument("--mode", default="default", help="torch.compile's, or eager")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder) / "noise.h5"
        write_data(data, options)
        ours = time_lockstep(data, options)
        theirs = time_pytorch(data, options)
    print(f"\n{options.preset}, {options.precision}, batches of {options.batch_size}", end=", ")
    print(f"{options.size} pixels, {torch.cuda.get_device_name()}\n")
    print("| | samples/s | range | GiB |\n| --- | --- | --- | --- |")
    print(ours.row("Lockstep"))
    print(theirs.row(f"PyTorch {torch.__version__} ({options.mode})"))
    speed, memory = ours.speed / theirs.speed, ours.device_bytes / theirs.device_bytes
    print(f"| ratio | {speed:.2f} | | {memory:.2f} |")


if __name__ == "__main__":
    main()
