"""Writes MATLAB 5 files, as `save -v7` and `save -v6` do."""

import struct
import zlib

import numpy as np

# By NumPy's type: the class of an array, and the type of its stored values.
TYPES = {
    "f8": (6, 9), "f4": (7, 7), "i1": (8, 1), "u1": (9, 2), "i2": (10, 3), "u2": (11, 4),
    "i4": (12, 5), "u4": (13, 6), "i8": (14, 12), "u8": (15, 13),
}  # fmt: skip
CELL, STRUCT, CHAR, OBJECT, MATRIX, COMPRESSED, COMPLEX = 1, 2, 4, 17, 14, 15, 0x800


def element(order, kind, data):
    if 0 < len(data) <= 4:
        return struct.pack(order + "I", len(data) << 16 | kind) + data.ljust(4, b"\0")
    return struct.pack(order + "II", kind, len(data)) + data + bytes(-len(data) % 8)


def numbers(order, array):
    kind = array.dtype.str[1:]
    if kind == "f8" and np.array_equal(array, array.clip(0, 255).round()):
        kind = "u1"  # MATLAB keeps doubles in the narrowest type that holds them
    return element(order, TYPES[kind][1], array.astype(order + kind).tobytes("F"))


def contents(order, value):
    """The class, shape and elements of a dict (a struct), a list (cells), text or numbers."""
    if isinstance(value, dict):
        names = b"".join(name.encode().ljust(32, b"\0") for name in value)
        head = element(order, 5, struct.pack(order + "i", 32)) + element(order, 1, names)
        return STRUCT, (1, 1), head + b"".join(matrix(order, "", item) for item in value.values())
    if isinstance(value, list):
        return CELL, (len(value), 1), b"".join(matrix(order, "", item) for item in value)
    array = np.asarray(value)
    if array.dtype.kind == "U":
        rows = [np.frombuffer(row.encode("utf-16-le"), "<u2") for row in array.reshape(-1)]
        width = max(map(len, rows))
        units = np.array([np.pad(row, (0, width - len(row)), constant_values=32) for row in rows])
        return CHAR, units.shape, numbers(order, units)
    array = np.atleast_2d(array)
    if array.dtype.kind == "c":
        return 6 | COMPLEX, array.shape, numbers(order, array.real) + numbers(order, array.imag)
    return TYPES[array.dtype.str[1:]][0], array.shape, numbers(order, array)


class Categorical:
    """One of MATLAB's objects, whose values lie elsewhere in the file."""


def matrix(order, name, value):
    if isinstance(value, Categorical):
        words = [element(order, 1, word.encode()) for word in (name, "MCOS", "categorical")]
        flags = element(order, 6, struct.pack(order + "II", OBJECT, 0))
        return element(order, MATRIX, b"".join([flags, *words, matrix(order, "", np.uint32(1))]))
    kind, shape, rest = contents(order, value)
    flags = element(order, 6, struct.pack(order + "II", kind, 0))
    dims = element(order, 5, struct.pack(f"{order}{len(shape)}i", *shape))
    return element(order, MATRIX, flags + dims + element(order, 1, name.encode()) + rest)


def matlab_5(variables, compressed=True, order="<"):
    data = b"MATLAB 5.0 MAT-file".ljust(124) + struct.pack(order + "HH", 0x100, 0x4D49)
    for name, value in variables.items():
        plain = matrix(order, name, value)
        packed = zlib.compress(plain, 1)
        data += struct.pack(order + "II", COMPRESSED, len(packed)) + packed if compressed else plain
    return data
