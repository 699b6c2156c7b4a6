"""ONNX's own cases for each operator that we claim, side by side in one model.

A case must be right in each way of giving its tensors that is not refused, and one must not be.
"""

import re

import h5py
import numpy as np
import pytest
from harness import ROOT, lockstep, overrides, write_h5
from onnx_cases import WAYS, cases_of
from onnx_files import Sketch, claimed_operators, verdicts

# The forms that the manual says are refused, and what the refusal says.
REFUSED = {
    r"string|STRING|FLOAT8|FLOAT4|INT4|INT2|FLOAT6": "text",
    r"resize_tf_crop|scatter.*mean": "those that can be trained are",
    r"einsum_batch_diagonal": "diagonal",
    r"empty": "empty",
    r"constant_pad_negative": "leaves nothing",
    r"attention.*(past|nonpad|padded_kv|cache)": "cannot take",
    r"attention.*window": "has the attribute",
}


@pytest.fixture(scope="module")
def cases():
    return cases_of(claimed_operators())


@pytest.fixture(scope="module")
def tried(cases, tmp_path_factory):
    """What the importer says of each case in each way."""
    folder, paths = tmp_path_factory.mktemp("cases"), {}
    for case in cases:
        for way in WAYS:
            paths[case.name, way] = path = folder / f"{len(paths)}.onnx"
            path.write_bytes(case.alone(way).SerializeToString())
    return dict(zip(paths, verdicts(paths.values()), strict=True))


def run_together(cases, tried, folder):
    """Yields each back end's answer to each case."""
    sketch, features, rows, expected = Sketch([0]), [np.zeros(1)], [], []
    for case in cases:
        for way in (way for way in WAYS if tried[case.name, way] == "ok"):
            own_rows, own_features = case.add_to(sketch, way, sum(map(len, features)))
            features.append(own_features)
            rows += own_rows
            expected += [(case.name, way, each) for each in case.outputs if each.size]
    x, total = np.concatenate(features), sum(values.size for *_, values in expected)
    sketch.shape[1] = len(x)
    output = sketch.Add(sketch.Concat(*rows, axis=1), sketch.weight("last.bias", np.zeros(total)))
    data = write_h5(folder / "data.h5", np.float32([x, x]), np.zeros((2, total), np.float32))
    settings = {"onnx": sketch.save(folder / "cases.onnx", output), "train": data}
    settings |= {"loss": "huber", "normalize": "none", "learning_rate": 0, "freeze": ["case"]}
    lockstep("train", *overrides(output=folder / "run", backend="reference", **settings))
    for backend in ("reference", "cpu"):
        words = ["--out", folder / f"{backend}.h5", *overrides(backend=backend, precision="fp32")]
        lockstep("predict", folder / "run/model.safetensors", data, *words)
        with h5py.File(folder / f"{backend}.h5") as file:
            answers = np.split(file["values"][1], np.cumsum([each.size for *_, each in expected]))
        for answer, (name, way, wanted) in zip(answers, expected, strict=False):
            yield f"{name} as {way} on {backend}", answer, wanted.ravel()


def test_they_pass(cases, tried, tmp_path):
    wrong = []
    for label, answer, wanted in run_together(cases, tried, tmp_path):
        narrow = "16" in label or wanted.dtype.itemsize == 2  # casts between floats do nothing
        wanted = np.nan_to_num(wanted.astype(np.float64)).clip(-3e38, 3e38)
        if not np.allclose(answer, wanted, rtol=1e-2 if narrow else 1e-3, atol=1e-5):
            wrong.append(label)
    assert not wrong, "\n".join(wrong)

    unexplained = {}
    for case in cases:
        said = [tried[case.name, way] for way in WAYS]
        causes = [text for forms, text in REFUSED.items() if re.search(forms, case.name)]
        if "ok" not in said and not any(cause in each for cause in causes for each in said):
            unexplained[case.name] = [each.split(".onnx")[1][:150] for each in said]
    assert not unexplained, "\n".join(map(str, unexplained.items()))
    passed = {case.name for case in cases if any(tried[case.name, way] == "ok" for way in WAYS)}
    print(f"{len(passed)} of {len(cases)} pass, and the others are refused")
    assert len(passed) > 450


def test_the_manual_lists_what_we_claim():
    section = (ROOT / "docs/onnx.md").read_text().split("\n## Operators")[1].split("\n#")[0]
    rows = [line for line in section.splitlines() if line.startswith("|")]
    assert set(re.findall(r"`([A-Z]\w+)`", "".join(rows))) == claimed_operators()
