"""Reads a map-style Dataset, or any other sequence of samples, once."""

from __future__ import annotations

import pickle
import random
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._arrays import NpyWriter, is_from, to_numpy, write_array
from ._errors import BadInput, warn
from ._progress import Display

USUAL_KEYS = {
    "inputs": ("image", "img", "pixel_values", "input", "inputs", "x"),
    "labels": ("label", "labels", "mask", "target", "y"),
}


@contextmanager
def _fixed_draws(place: str) -> Iterator[None]:
    """Makes random transforms draw alike in every call, as resuming needs the same data."""
    generators: list[tuple[Any, Any, Any]] = [
        (random.getstate, random.setstate, random.seed),
        (np.random.get_state, np.random.set_state, np.random.seed),
    ]
    if torch := sys.modules.get("torch"):
        own = torch.default_generator
        generators.append((own.get_state, own.set_state, own.manual_seed))

    def states() -> bytes:
        found = [get() for get, _, _ in generators]
        return pickle.dumps([one.numpy() if is_from("torch", one) else one for one in found])

    with ExitStack() as restoring:
        for get, restore, seed in generators:
            restoring.callback(restore, get())
            seed(0)
        before = states()
        yield
        if states() != before:
            warn(
                f"{place} has random transforms, but is read only once, so all epochs get the same "
                "draw; take them out, and set augment= instead"
            )


class _Column:
    """The inputs of all samples, or their labels."""

    def __init__(self, path: Path, place: str, files: ExitStack) -> None:
        self.path, self.place = path, place
        self.writer = files.enter_context(closing(NpyWriter(path)))
        self.first: NDArray[Any] | None = None
        self.scalars: list[Any] = []  # whose common type is known only at the end

    def append(self, value: Any, index: int) -> None:
        place = self.place.format(index)
        array = to_numpy(value, place)
        first = self.first = array if self.first is None else self.first
        if array.shape != first.shape or (array.ndim and array.dtype != first.dtype):
            raise BadInput(
                f"{place} is {array.dtype} {array.shape}, and {self.place.format(0)} is "
                f"{first.dtype} {first.shape}; give all samples one shape and type, or name a "
                "folder of photos, which may have any size"
            )
        if array.ndim:
            self.writer.append(array)
        else:
            self.scalars.append(array.item())

    def finish(self, count: int) -> None:
        assert self.first is not None
        if self.scalars:
            write_array(self.path, np.array(self.scalars, object), self.place.format("any"))
        else:
            self.writer.finish((count, *self.first.shape))


def _pick(item: Mapping[str, Any], part: str, keys: Mapping[str, Any], place: str) -> Any:
    found = [key for key in ([keys[part]] if keys.get(part) else USUAL_KEYS[part]) if key in item]
    if len(found) != 1:
        raise BadInput(f"{place} has the keys {list(item)}; name one of them with {part}=")
    return item[found[0]]


def _split(item: Any, parts: list[str], keys: Mapping[str, Any], place: str) -> list[Any]:
    if isinstance(item, Mapping):
        values = [_pick(item, part, keys, place) for part in parts]
    elif isinstance(item, (tuple, list)) and len(parts) <= len(item) <= 2:
        values = list(item[: len(parts)])
    elif len(parts) == 1:
        values = [item]
    else:
        raise BadInput(
            f"{place} is no pair of an input and its label; give a Dataset of such pairs, or a "
            "tuple of (inputs, labels)"
        )
    # A palette's indices are classes in a mask, but mean nothing in an input.
    if is_from("PIL", values[0]) and values[0].mode in ("P", "CMYK", "YCbCr"):
        values[0] = values[0].convert("RGB")
    return values


def write_samples(
    paths: Mapping[str, Path], samples: Any, keys: Mapping[str, Any], name: str, display: Display
) -> NDArray[Any]:
    """`paths` has "inputs", and perhaps "labels". Returns the first input."""
    count, parts = len(samples), list(paths)
    if not count:
        raise BadInput(f"{name} has no samples")
    with ExitStack() as files, _fixed_draws(name):
        files.callback(display.clear)
        columns = [
            _Column(paths[part], f"the {part[:-1]} of {name}[{{}}]", files) for part in parts
        ]
        for index in range(count):
            values = _split(samples[index], parts, keys, f"{name}[{index}]")
            for column, value in zip(columns, values):
                column.append(value, index)
            display.progress({"task": f"read {name}", "done": index + 1, "total": count})
        for column in columns:
            column.finish(count)
    assert columns[0].first is not None
    return columns[0].first
