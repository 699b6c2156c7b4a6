"""Safetensors files, with NumPy alone."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
_LARGEST_HEADER = 16 << 20


def _header(path: Path) -> tuple[dict[str, Any], int]:
    with path.open("rb") as file:
        size = min(int.from_bytes(file.read(8), "little"), _LARGEST_HEADER)
        return json.loads(file.read(size)), 8 + size


def read_metadata(path: Path) -> dict[str, str]:
    """Empty for a file that cannot be read, of which the program will tell."""
    try:
        return dict(_header(path)[0]["__metadata__"])
    except (OSError, ValueError, KeyError, TypeError):
        return {}


def read(path: Path) -> dict[str, Floats]:
    """Maps the tensors of a model that the program has accepted."""
    header, start = _header(path)
    data = np.memmap(path, np.uint8, "c", start)
    return {
        torch_name(name): np.asarray(data[slice(*entry["data_offsets"])])
        .view("<f4")
        .reshape(entry["shape"])
        for name, entry in header.items()
        if name != "__metadata__"
    }


def write(path: Path, shapes: Mapping[str, Sequence[int]], tensors: Iterable[Floats]) -> None:
    """`tensors` yields them in the order of `shapes`, so that only one need be in memory."""
    header, end = {}, 0
    for name, shape in shapes.items():
        first, end = end, end + 4 * math.prod(shape)
        header[name] = {"dtype": "F32", "shape": list(shape), "data_offsets": [first, end]}
    text = json.dumps(header).encode()
    with path.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for tensor in tensors:
            file.write(np.ascontiguousarray(tensor, "<f4").reshape(-1).data)


def torch_name(name: str) -> str:
    """Undoes the importer's ":XX" for a byte that a graph's names may not have."""
    raw = re.sub(rb":([0-9A-F]{2})", lambda found: bytes.fromhex(found[1].decode()), name.encode())
    return raw.decode(errors="replace")
