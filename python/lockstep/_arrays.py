"""Streams arrays of any library into .npy files, a piece at a time."""

from __future__ import annotations

import math
import mmap
import numbers
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import BadInput

_PIECE = 1 << 20  # values
_HEADER_BYTES = 512  # which the number of rows cannot outgrow


def is_from(library: str, value: object) -> bool:
    """Tells without importing the library."""
    return any(kind.__module__.split(".")[0] == library for kind in type(value).__mro__)


def is_array(value: Any) -> bool:
    return hasattr(value, "shape") and hasattr(value, "dtype")


def is_missing(item: object) -> bool:
    return not isinstance(item, str) and (item is None or str(item) in ("nan", "<NA>", "NaT"))


def _without_objects(array: NDArray[Any]) -> NDArray[Any]:
    """Numbers with NaN for what is missing, or else text with "" for it."""
    items = [None if is_missing(item) else item for item in array.flat]
    if all(item is None or isinstance(item, (numbers.Real, np.bool_)) for item in items):
        return np.array([np.nan if item is None else item for item in items]).reshape(array.shape)
    if not all(item is None or isinstance(item, (str, bytes, numbers.Real)) for item in items):
        raise ValueError("it holds objects that are neither numbers nor text")
    texts = [item.decode() if isinstance(item, bytes) else item for item in items]
    return np.array(["" if text is None else str(text) for text in texts]).reshape(array.shape)


def to_numpy(value: Any, place: str) -> NDArray[Any]:
    if is_from("torch", value):
        value = value.detach().cpu()
        value = value.to_dense() if value.is_sparse else value
        value = value.float() if value.is_floating_point() and value.element_size() < 4 else value
    elif hasattr(value, "toarray"):  # SciPy's sparse matrices
        value = value.toarray()
    if isinstance(value, np.ma.MaskedArray) and np.any(value.mask):
        raise BadInput(f"{place} has masked values; replace them, as with .filled()")
    try:
        array = np.asarray(value)
        return _without_objects(array) if array.dtype.kind in "OT" else array
    except (ValueError, TypeError, RuntimeError) as error:
        raise BadInput(f"{place} is no array of one shape and type: {error}") from None


def _pieces(shape: tuple[int, ...]) -> Iterator[tuple[int | slice, ...]]:
    row = math.prod(shape[1:])
    if row > _PIECE and len(shape) > 2:
        yield from ((index, *rest) for index in range(shape[0]) for rest in _pieces(shape[1:]))
    else:
        rows = max(1, _PIECE // max(row, 1))
        yield from ((slice(first, first + rows),) for first in range(0, max(shape[0], 1), rows))


def _release_pages(array: Any) -> None:
    """What has been read of a mapped file would count as the caller's memory."""
    while isinstance(array, np.ndarray) and not isinstance(array.base, mmap.mmap):
        array = array.base
    if isinstance(array, np.memmap) and array.mode != "c":  # whose changes are in those pages alone
        mapping: Any = array.base
        mapping.madvise(mmap.MADV_DONTNEED)


class NpyWriter:
    """Takes values in C order, and learns their shape when it ends."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("wb")
        self._file.seek(_HEADER_BYTES)
        self.dtype: np.dtype[Any] = np.dtype("f4")

    def append(self, values: NDArray[Any]) -> None:
        self.dtype = values.dtype
        self._file.write(values.tobytes())

    def finish(self, shape: tuple[int, ...]) -> None:
        fields = {"descr": self.dtype.str, "fortran_order": False, "shape": shape}
        text = repr(fields).ljust(_HEADER_BYTES - 11) + "\n"
        self._file.seek(0)
        self._file.write(b"\x93NUMPY\1\0" + len(text).to_bytes(2, "little") + text.encode())

    def close(self) -> None:
        self._file.close()


def write_array(path: Path, array: Any, place: str) -> np.dtype[Any]:
    if hasattr(array, "tocsr"):
        array = array.tocsr()
    # Text has no width until all of it is seen, and a series is not sliced by place.
    if getattr(array.dtype, "kind", "f") in "OT" or hasattr(array, "to_frame"):
        array = to_numpy(array, place)
    shape = tuple(map(int, array.shape))
    if not shape:
        raise BadInput(f"{place} is a single value; give an array whose first axis is the samples")
    with closing(NpyWriter(path)) as writer:
        for piece in _pieces(shape):
            writer.append(to_numpy(array[piece if len(piece) > 1 else piece[0]], place))
            _release_pages(array)
        writer.finish(shape)
    return writer.dtype
