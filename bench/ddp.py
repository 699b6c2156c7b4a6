"""One rank of PyTorch's DDP or FSDP2 over gloo, for bench/scaling.

Usage: mpirun ... ddp.py CONFIG.json ddp|fsdp2 FOLDER. The config's batch is this rank's. It trains
until it is ended, and rank 0 logs each step in the folder, as Lockstep does.
"""

import json
import os
import sys
from pathlib import Path

import torch.distributed as dist
from peer import Trainer
from torch import nn
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel


def shard(trainer: Trainer) -> None:
    """Layer by layer, which takes the least memory."""
    mesh = dist.init_device_mesh("cpu", (dist.get_world_size(),))
    for layer in trainer.model.modules():
        if isinstance(layer, nn.Linear):
            fully_shard(layer, mesh=mesh)
    fully_shard(trainer.model, mesh=mesh)
    trainer.make_optimizer()


def main() -> None:
    config, kind, folder = Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3])
    rank, ranks = (int(os.environ[f"OMPI_COMM_WORLD_{name}"]) for name in ("RANK", "SIZE"))
    dist.init_process_group("gloo", rank=rank, world_size=ranks)
    folder.mkdir(exist_ok=True)
    if rank == 0:
        status = Path("/proc/self/status").read_text()
        (folder / "idle_kib").write_text(status.split("VmRSS:")[1].split()[0])
    trainer = Trainer(json.loads(config.read_text()))
    if kind == "fsdp2":
        shard(trainer)
    else:
        trainer.model = DistributedDataParallel(
            trainer.model, broadcast_buffers=False, gradient_as_bucket_view=True
        )
    with open(os.devnull if rank else folder / "metrics.jsonl", "w") as log:
        while True:
            trainer.step(trainer.batch_size, False)
            print('{"event":"step"}', file=log, flush=True)


if __name__ == "__main__":
    main()
