"""Sequences, reviews and small models for the tests of text."""

import csv
import json

import h5py
import numpy as np
import yaml

WORDS, CLASSES = 30, 3
EMBEDDING = {"embedding": {"vocabulary": WORDS, "out": 7}}
HEAD = {"linear": {"out": "classes"}}


def classifier(mode="mean", **lstm):
    stack = {"lstm": {"hidden": 11, "layers": 2} | lstm}
    return [EMBEDDING, stack, {"sequence_pool": {"mode": mode}}, HEAD]


def write_config(path, layers, **data):
    plain = json.loads(json.dumps({"model": {"layers": layers}, "data": data}, default=str))
    path.write_text(yaml.safe_dump(plain))
    return path


def sequences(count, longest, seed=0):
    """Padded rows and labels. One row is empty, one is full, and some hold an inner zero."""
    random = np.random.default_rng(seed)
    lengths = random.integers(1, longest + 1, count)
    lengths[1:3] = 0, longest
    tokens = random.integers(0, WORDS, (count, longest), dtype=np.int32)
    tokens[np.arange(count), lengths - 1] = random.integers(1, WORDS, count)
    tokens[np.arange(longest) >= lengths[:, None]] = 0
    return tokens, np.arange(count) % CLASSES


def write_ragged(path, tokens, labels):
    with h5py.File(path, "w") as file:
        rows = file.create_dataset("inputs", (len(tokens),), h5py.vlen_dtype(np.int64))
        for number, row in enumerate(tokens):
            rows[number] = np.trim_zeros(row, "b")
        file["labels"] = labels
    return path


def write_reviews(path, count, seed, longest=40):
    """Filler words of a popularity that follows the seed, and one that gives the verdict away."""
    random = np.random.default_rng(seed)
    filler = [f"word{number}" for number in range(20)]
    odds = random.dirichlet(np.ones(len(filler)))
    verdicts = [["bad", "good"][number % 2] for number in random.permutation(count)]
    with open(path, "w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["sentiment", "review"])
        for verdict in verdicts:
            words = list(random.choice(filler, random.integers(3, longest), p=odds))
            words[random.integers(len(words))] = {"good": "Superb,", "bad": "awful!"}[verdict]
            rows.writerow([verdict, " ".join(words)])
    return verdicts
