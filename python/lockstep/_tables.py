"""Writes data frames and texts as CSV, which the program reads by the names of its columns."""

from __future__ import annotations

import csv
import os
import re
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from ._arrays import is_array, is_from, is_missing
from ._errors import BadInput


def is_frame(value: object) -> bool:
    return hasattr(value, "columns") and (is_from("pandas", value) or is_from("polars", value))


def _refuse_empty_row(name: str, index: int) -> NoReturn:
    """The program would pass it over, and later answers would move up."""
    raise BadInput(f"{name}, row {index}: is empty; fill it in, or take it out")


def write_frame(path: Path, frame: Any, name: str) -> None:
    is_pandas = is_from("pandas", frame)
    filled = np.zeros(len(frame), bool)
    for column in (one for _, one in frame.items()) if is_pandas else frame.get_columns():
        filled |= np.asarray(column.notna() if is_pandas else column.is_not_null())
    if not filled.all():
        _refuse_empty_row(name, int(filled.argmin()))
    # In quotes, no text is taken for a separator or a comment.
    names = [str(column).strip() or f"Unnamed: {k}" for k, column in enumerate(frame.columns)]
    if is_pandas:
        frame.to_csv(path, header=names, index=False, quoting=csv.QUOTE_NONNUMERIC)
    else:
        frame.rename(dict(zip(frame.columns, names))).write_csv(path, quote_style="non_numeric")


def has_a_line_for_each_row(path: Path, rows: int) -> bool:
    with path.open("rb") as file:
        return (
            sum(block.count(b"\n") for block in iter(lambda: file.read(1 << 20), b"")) == rows + 1
        )


def check_pair(frame: Any, labels: Any, name: str, are_inputs_named: bool) -> None:
    """Of a frame that was given apart from its labels, every column is meant as an input."""
    if is_from("pandas", frame) and is_from("pandas", labels) and hasattr(labels, "index"):
        ours, theirs = frame.index, labels.index
        if not ours.equals(theirs) and len(ours) == len(theirs) and ours.isin(theirs).all():
            raise BadInput(
                f"{name}: the labels have the index of the inputs in another order; give "
                "labels.loc[inputs.index], or to pair them by place, labels.to_numpy()"
            )
    for column, dtype in zip(frame.columns, frame.dtypes):
        is_number = re.match(
            r"(sparse.)?(u?int(?!erval)|float|double|bool|decimal)", str(dtype).lower()
        )
        if not is_number and len(frame.columns) > 1 and not are_inputs_named:
            raise BadInput(
                f"{name}: the column {column!r} is {dtype}; turn it into numbers, as with "
                "get_dummies, or take it out"
            )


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
        writer = csv.writer(file, quoting=csv.QUOTE_ALL)
        writer.writerow(columns)
        for index, row in enumerate(zip(*columns.values())):
            if is_missing(row[0]) or not str(row[0]).strip():
                _refuse_empty_row(name, index)
            text = re.sub("^```", "'''", str(row[0]))  # which is no fence around the table
            writer.writerow([text, *("" if is_missing(cell) else cell for cell in row[1:])])
