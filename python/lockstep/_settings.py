"""Keyword arguments as the program's KEY=VALUE."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from ._errors import BadInput

Settings = dict[str, Any]
_SECTIONS = ("model", "data", "training", "memory", "run")


def flatten(keywords: Mapping[str, Any]) -> Settings:
    """Names are unique, so `memory={"host": ...}` and `memory.host` are both just `host`."""
    settings: Settings = {}
    for key, value in keywords.items():
        section, _, name = key.partition(".")
        if key in _SECTIONS and isinstance(value, Mapping):
            settings.update(value)
        else:
            settings[name if name and section in _SECTIONS else key] = value
    for key in "inputs", "labels":
        if np.ndim(settings.get(key, 0)):
            settings[key] = ",".join(map(str, settings[key]))
    if re.fullmatch(r"cpu|gpu|cuda(:\d+)?", str(settings.get("device"))):
        raise BadInput('device is a cap on memory, as in "8GiB"; set backend="cuda" or "cpu"')
    return settings


def path_text(path: str | os.PathLike[str]) -> str:
    """In a form that the program cannot take for an option."""
    if not isinstance(path, (str, os.PathLike)):
        raise BadInput(f"a path is needed where a {type(path).__name__} was given")
    text = os.path.expanduser(os.fspath(path))
    return f"./{text}" if text.startswith("-") else text


def _plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist"):  # arrays, tensors and their scalars
        return value.tolist()
    if isinstance(value, range):
        return list(value)
    raise TypeError(f"a {type(value).__name__} is no number, text, path, list or dict")


def words(settings: Mapping[str, Any]) -> list[str]:
    """JSON is YAML, so text stays text."""
    result = []
    for key, value in settings.items():
        try:
            result.append(f"{key}={json.dumps(value, ensure_ascii=False, default=_plain)}")
        except (TypeError, ValueError) as error:
            raise BadInput(f"{key}: {error}; the manual's config.md says what it takes") from None
    return result
