"""Runs deliver.c, and puts the ranks' shares of each batch back together."""

import json
import tempfile
from pathlib import Path
from types import SimpleNamespace

import h5py
import numpy as np
from harness import BUILD, launcher, overrides, run

DELIVER = BUILD / "tests/data/deliver"
WHOLE_EPOCH = "0:0:999999"


def save(path, **arrays):
    """Writes arrays by name. One given as (array, options) is created with those options."""
    with h5py.File(path, "w") as file:
        for name, array in arrays.items():
            data, options = array if isinstance(array, tuple) else (array, {})
            file.create_dataset(name, data=data, **options)
    return path


def start(
    out, train, *, ranks=1, hosts=None, ranges=(WHOLE_EPOCH,), status=0, env=None, **settings
):
    """`hosts` are working directories, one to a rank, which stand for disks that differ."""
    mode = [settings.pop("subset", "all"), settings.pop("order", "ordered")]
    mode.append(settings.pop("targets", "classes"))
    words = [DELIVER, out, *mode, *ranges, *overrides(train=train, **settings)]
    if not hosts:
        return run(*launcher(ranks), *words, status=status, env=env)
    each = [word for host in hosts for word in (*launcher(2)[-4:-1], 1, "-wdir", host, *words, ":")]
    return run(*launcher(2)[:-4], *each[:-1], status=status, env=env)


def read_batches(path, facts):
    height, width, channels = facts["shape"]
    shape = (channels, height, width) if facts["planar"] else (height, width, channels)
    target = ("f4", (facts["values"],)) if facts["values"] else "i4"
    types = [np.dtype("i8"), np.dtype((facts["stored"], shape)), np.dtype(target)]
    with open(path, "rb") as file:
        while counts := file.read(16):
            total, mine = np.frombuffer(counts, "i8")
            yield total, [np.frombuffer(file.read(mine * kind.itemsize), kind) for kind in types]


def deliver(train, **options):
    """The facts, with `ids`, `inputs` (NHWC) and `targets` in the order of delivery."""
    ranks, micro = (
        len(options.get("hosts", ())) or options.get("ranks", 1),
        options.get("micro_batch", 4),
    )
    with tempfile.TemporaryDirectory() as folder:
        result = start(Path(folder) / "out", train, **options)
        facts = json.loads(result.stdout)
        shares = [list(read_batches(f"{folder}/out.{rank}", facts)) for rank in range(ranks)]
    pieces = [
        [field[k // ranks * micro :][:micro] for field in batch[k % ranks][1]]
        for batch in zip(*shares, strict=True)
        for k in range(-(-batch[0][0] // micro))
    ]
    found = SimpleNamespace(**facts, said=result.stderr, batches=[total for total, _ in shares[0]])
    if pieces:
        found.ids, found.inputs, found.targets = map(np.concatenate, zip(*pieces, strict=True))
        if found.planar:
            found.inputs = found.inputs.transpose(0, 2, 3, 1)
    return found


def complaint(train, **options):
    """The one error message for data that must be refused."""
    with tempfile.TemporaryDirectory() as folder:
        stderr = start(Path(folder) / "out", train, status=2, **options).stderr
    assert stderr.count("error: ") == 1 and "HDF5-DIAG" not in stderr, stderr
    return stderr.split("error: ")[1].splitlines()[0]
