"""Writes data frames and texts as CSV, which the program reads by the names of its columns."""

from __future__ import annotations

import csv
import os
from pathlib import Path
from typing import Any

from ._arrays import is_array, is_from, is_missing
from ._errors import BadInput


def is_frame(value: object) -> bool:
    return hasattr(value, "columns") and (is_from("pandas", value) or is_from("polars", value))


def write_frame(path: Path, frame: Any) -> None:
    if is_from("pandas", frame):
        frame.to_csv(path, index=False)
    else:
        frame.write_csv(path)


def is_texts(value: Any) -> bool:
    """Of prose, or of the names of photos."""
    is_column = len(value.shape) == 1 if is_array(value) else isinstance(value, (list, tuple))
    return is_column and isinstance(next(iter(value), None), (str, os.PathLike))


def write_texts(path: Path, texts: Any, labels: Any, name: str) -> None:
    """`labels` is an array, or None."""
    columns = {"file" if os.path.exists(next(iter(texts))) else "text": texts}
    if labels is not None:
        if len(labels) != len(texts):
            raise BadInput(f"{name} has {len(texts)} inputs and {len(labels)} labels")
        parts = labels.reshape(len(labels), -1).T
        columns |= {f"label{k}" if k else "label": part for k, part in enumerate(parts)}
    with path.open("w", newline="", encoding="utf-8", errors="surrogateescape") as file:
        writer = csv.writer(file)
        writer.writerow(columns)
        for index, row in enumerate(zip(*columns.values())):
            # Alone in its row, it would be passed over, and later answers would move up.
            if is_missing(row[0]) or not str(row[0]).strip():
                raise BadInput(f"{name}[{index}] is empty; take it out, or give it a word")
            writer.writerow("" if is_missing(cell) else cell for cell in row)
