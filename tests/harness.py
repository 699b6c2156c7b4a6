"""Runs the built programs as a user would."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import h5py
import numpy as np
import pytest

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("LOCKSTEP_BUILD", ROOT / "build")).resolve()
PROGRAM = BUILD / "lockstep"
SANITIZED = "LOCKSTEP_SANITIZE:STRING=address" in (BUILD / "CMakeCache.txt").read_text()

ENVIRONMENT = os.environ | {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_odls_base_sigkill_timeout": "0",
}

measures_memory = pytest.mark.skipif(SANITIZED, reason="AddressSanitizer takes memory of its own")


def launcher(ranks):
    if ranks == 1:
        return []
    # Open MPI leaks from plugins that it has unloaded, which no suppression can name.
    quiet = ["-x", "ASAN_OPTIONS=detect_leaks=0"]
    # Jobs that start and end at once would race to make and remove one folder.
    own = f"{tempfile.gettempdir()}/mpi-{os.environ.get('PYTEST_XDIST_WORKER', 'tests')}"
    return [
        "mpirun",
        "--mca",
        "orte_tmpdir_base",
        own,
        "--oversubscribe",
        "--bind-to",
        "none",
        *quiet,
        "-np",
        str(ranks),
    ]


def run(*command, status=0, env=None, timeout=300, **options):
    """Runs a command and checks its exit status, unless that is None."""
    result = subprocess.run(
        [str(word) for word in command],
        env=ENVIRONMENT | (env or {}),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=timeout,
        check=False,
        **options,
    )
    assert status in (
        None,
        result.returncode,
    ), f"{result.returncode}\n{result.stdout}{result.stderr}"
    return result


def lockstep(*words, ranks=1, **options):
    return run(*launcher(ranks), PROGRAM, *words, **options)


def refusal(*words, status=2, **options):
    """The one error message of a command that must fail."""
    stderr = lockstep(*words, status=status, **options).stderr
    assert stderr.count("lockstep: error: ") == 1 and "HDF5-DIAG" not in stderr, stderr
    return stderr.split("lockstep: error: ")[1].split("\n-----")[0]


def overrides(**settings):
    return [f"{key}={json.dumps(value, default=str)}" for key, value in settings.items()]


def train(config, output, *flags, ranks=1, env=None, **settings):
    """Trains, and returns summary.json. `config` may be None."""
    words = overrides(**({"output": output} | settings))
    lockstep("train", *filter(None, [config]), *words, *flags, ranks=ranks, env=env)
    return json.loads((Path(output) / "summary.json").read_text())


def engines_of(plan):
    return {name for names in plan["engines"].values() for name in names}


def metrics(output, event):
    lines = map(json.loads, (Path(output) / "metrics.jsonl").read_text().splitlines())
    return [line for line in lines if line["event"] == event]


def images(count, shape=(12, 12, 3), classes=5, seed=0):
    """Noisy uint8 NHWC images whose class can be learnt, and their labels."""
    random = np.random.default_rng(seed)
    patterns = np.random.default_rng(1234).integers(0, 128, (classes, *shape), dtype=np.uint8)
    labels = random.permutation(count) % classes
    return patterns[labels] + random.integers(0, 128, (count, *shape), dtype=np.uint8), labels


def write_h5(path, inputs, labels=None, **options):
    with h5py.File(path, "w") as file:
        file.create_dataset("inputs", data=inputs, **options)
        if labels is not None:
            file["labels"] = labels
    return path


def read_safetensors(path):
    """A file's tensors and its metadata."""
    raw = Path(path).read_bytes()
    start = 8 + int.from_bytes(raw[:8], "little")
    header = json.loads(raw[8:start])
    metadata = header.pop("__metadata__", {})
    tensors = {}
    for name, entry in header.items():
        assert entry["dtype"] == "F32"
        first, end = entry["data_offsets"]
        tensors[name] = np.frombuffer(raw[start + first : start + end], "<f4").reshape(
            entry["shape"]
        )
    return tensors, metadata


def write_safetensors(path, tensors, metadata=None):
    header, data = ({"__metadata__": metadata} if metadata else {}), b""
    for name, tensor in tensors.items():
        dtype = {"float32": "F32", "float16": "F16", "uint16": "BF16", "int64": "I64"}[
            tensor.dtype.name
        ]
        offsets = [len(data), len(data) + tensor.nbytes]
        header[name] = {"dtype": dtype, "shape": tensor.shape, "data_offsets": offsets}
        data += tensor.tobytes()
    text = json.dumps(header).encode()
    Path(path).write_bytes(len(text).to_bytes(8, "little") + text + data)
    return path
