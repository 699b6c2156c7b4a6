"""Keeps the names that a Dataset such as ImageFolder has for its labels."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np


def _names_of(dataset: Any) -> list[str]:
    """Only if the program would number them alike, as it sorts names, and numbers by value."""
    while hasattr(dataset, "indices") and hasattr(dataset, "dataset"):  # a Subset
        dataset = dataset.dataset
    is_folder = hasattr(dataset, "class_to_idx") and hasattr(dataset, "samples")
    if not is_folder or getattr(dataset, "target_transform", None):
        return []
    names = sorted(dataset.class_to_idx)
    is_in_order = [dataset.class_to_idx[name] for name in names] == list(range(len(names)))
    return names if is_in_order and not all(name.isdigit() for name in names) else []


@dataclass
class ClassNames:
    """Those of a model: empty if its labels are numbers, and None while that is not known."""

    names: list[str] | None = None

    def apply(self, path: str, source: Any, is_training: bool) -> None:
        """Where labels from `source` are the indexes of names, puts those in their .npy file."""
        labels, own = np.load(path, mmap_mode="r"), _names_of(source)
        if labels.ndim != 1 or labels.dtype.kind not in "iu" or not len(labels):
            return
        if is_training:  # without a class, the later ones would move up
            self.names = own if own and len(np.unique(labels)) == len(own) else []
        # A number might be one of the model's names, and not an index.
        by_index = self.names if self.names and not any(map(str.isdigit, self.names)) else []
        names = own if own and self.names != [] else by_index
        if labels.min() >= 0 and labels.max() < len(names):
            np.save(path, np.array(names)[labels])
