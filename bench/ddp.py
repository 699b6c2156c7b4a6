"""One rank of PyTorch's DDP over gloo, for bench/scaling.

Usage: mpirun ... ddp.py CONFIG.json STEPS. The config's batch is this rank's. Rank 0 prints the
seconds that each step took, after a few to warm up.
"""

import json
import os
import sys
from pathlib import Path

import torch.distributed as dist
from peer import Trainer
from torch.nn.parallel import DistributedDataParallel

WARM_UP_STEPS = 2  # DDP lays out its buckets anew after the first


def main() -> None:
    rank, ranks = (int(os.environ[f"OMPI_COMM_WORLD_{name}"]) for name in ("RANK", "SIZE"))
    dist.init_process_group("gloo", rank=rank, world_size=ranks)
    trainer = Trainer(json.loads(Path(sys.argv[1]).read_text()))
    trainer.model = DistributedDataParallel(
        trainer.model, broadcast_buffers=False, gradient_as_bucket_view=True
    )
    steps = range(WARM_UP_STEPS + int(sys.argv[2]))
    seconds = [trainer.train(trainer.batch_size, False, 1)["seconds"] for _ in steps]
    if rank == 0:
        print(json.dumps(seconds[WARM_UP_STEPS:]), flush=True)
    dist.barrier()
    os._exit(0)  # tearing down gloo can deadlock


if __name__ == "__main__":
    main()
