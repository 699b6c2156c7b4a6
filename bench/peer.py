"""PyTorch at its best, as a worker that bench/compare directs.

Usage: peer.py CONFIG.json. It answers each line of JSON on stdin, {"micro_batch", "compiled",
"channels_last", "steps"}, by training that many steps and printing {"seconds", "peak_bytes"}.
"""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import h5py
import networks
import torch
from torch import Tensor, nn

TYPES = {"bf16": torch.bfloat16, "fp16": torch.float16}


class Trainer:
    def __init__(self, config: dict[str, Any]) -> None:
        data, training = config["data"], config["training"]
        self.device = torch.device(config["run"]["backend"])
        self.batch_size, self.precision = training["batch_size"], training["precision"]
        self.mean, self.std = data["mean"], data["std"]
        torch.set_num_threads(config["run"]["threads"])
        torch.backends.cudnn.benchmark = True
        torch.backends.cudnn.allow_tf32 = self.precision != "fp32"
        torch.backends.cuda.matmul.allow_tf32 = self.precision != "fp32"

        # All the data lies on the device, in order: PyTorch pays for no loader.
        with h5py.File(data["train"]) as file:
            images = torch.from_numpy(file["inputs"][:]).to(self.device)
            self.labels = torch.from_numpy(file["labels"][:]).to(self.device)
        channels, *size = data["shape"]
        self.images = images.reshape(-1, *size, channels).movedim(-1, 1)
        self.first = 0

        self.model: Any = networks.build(config).to(self.device)
        self.learning_rate = training["learning_rate"]
        self.uses_adam = training.get("optimizer") == "adam"
        self.lay_out(channels_last=True)
        self.scaler = torch.amp.GradScaler(self.device.type, enabled=self.precision == "fp16")
        self.compiled: Callable[[Tensor, Tensor], Tensor] | None = None

    def lay_out(self, channels_last: bool) -> None:
        last = torch.channels_last if self.images.dim() == 4 else torch.channels_last_3d
        layout = last if channels_last else torch.contiguous_format
        self.channels_last = channels_last
        # With one channel both layouts hold already, and only a copy gets the strides that tell.
        self.images = self.images.clone(memory_format=layout)
        for parameter in self.model.parameters():
            if parameter.dim() == self.images.dim():
                parameter.data = parameter.data.clone(memory_format=layout)
        self.make_optimizer()

    def make_optimizer(self) -> None:
        parameters, rate = self.model.parameters(), self.learning_rate
        self.optimizer = (
            torch.optim.Adam(parameters, rate, fused=True)
            if self.uses_adam
            else torch.optim.SGD(parameters, rate, momentum=0.9, fused=True)
        )

    def loss(self, images: Tensor, labels: Tensor) -> Tensor:
        inputs = (images / 255).sub_(self.mean).div_(self.std)
        mixed = self.precision in TYPES
        with torch.autocast(self.device.type, TYPES.get(self.precision), enabled=mixed):
            total = nn.functional.cross_entropy(self.model(inputs), labels.long(), reduction="sum")
        return total / (self.batch_size * labels[0].numel())

    def step(self, micro_batch: int, compiled: bool) -> None:
        if compiled and not self.compiled:
            graphs = self.device.type == "cuda" and micro_batch == self.batch_size
            mode = "reduce-overhead" if graphs else None
            self.compiled = torch.compile(self.loss, dynamic=False, mode=mode)
        loss = self.compiled if compiled and self.compiled else self.loss
        self.optimizer.zero_grad()
        for first in range(self.first, self.first + self.batch_size, micro_batch):
            part = slice(first, first + micro_batch)
            self.scaler.scale(loss(self.images[part], self.labels[part])).backward()
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.first = (self.first + self.batch_size) % len(self.labels)

    def train(
        self, micro_batch: int, compiled: bool, steps: int, channels_last: bool = True
    ) -> dict[str, Any]:
        if channels_last != self.channels_last:
            self.lay_out(channels_last)
        if self.device.type == "cuda":  # cuDNN's trials in an earlier order are not training's peak
            torch.cuda.reset_peak_memory_stats()
        started = time.perf_counter()
        for _ in range(steps):
            self.step(micro_batch, compiled)
        if self.device.type == "cuda":
            torch.cuda.synchronize()
        # Disabled, or told to suppress errors, torch.compile runs eagerly and says nothing.
        if compiled and not torch._dynamo.utils.counters["stats"]["unique_graphs"]:
            sys.exit("torch.compile made no graph")
        return {"seconds": time.perf_counter() - started, "peak_bytes": self.peak_bytes()}

    def peak_bytes(self) -> int:
        """On a GPU, its allocator's peak and what the context and libraries hold, less the data."""
        if self.device.type == "cuda":
            free, total = torch.cuda.mem_get_info()
            besides = total - free - torch.cuda.memory_reserved()
            return torch.cuda.max_memory_reserved() + besides - self.images.nbytes
        status = Path("/proc/self/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) * 1024


def main() -> None:
    trainer = Trainer(json.loads(Path(sys.argv[1]).read_text()))
    for line in sys.stdin:
        print(json.dumps(trainer.train(**json.loads(line))), flush=True)


if __name__ == "__main__":
    main()
