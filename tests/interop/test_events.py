"""The TensorBoard file says what metrics.jsonl says, whatever happened to the run."""

import shutil
import struct
from collections import defaultdict

import numpy as np
import pytest
from harness import metrics, train
from samples import write_config

TAGS = {
    "train/loss": ("step", "loss"),
    "train/learning_rate": ("step", "learning_rate"),
    "train/samples_per_second": ("step", "samples_per_second"),
    "epoch/loss": ("epoch", "loss"),
    "epoch/seconds": ("epoch", "seconds"),
    "validation/loss": ("epoch", "validation_loss"),
}
TAGS |= {
    f"validation/{name}": ("epoch", f"validation_{name}")
    for name in ("accuracy", "precision", "recall", "f1", "auc")
}


def crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    return crc ^ 0xFFFFFFFF


def with_checksum(data):
    crc = crc32c(data)
    return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def fields(message):
    """A protocol buffer's values, by field number."""
    found, stream = defaultdict(list), iter(message)

    def varint(byte):
        return byte if byte < 128 else byte - 128 + 128 * varint(next(stream))

    for key in stream:
        size = {1: 8, 5: 4}.get(key & 7) or varint(next(stream))
        found[key >> 3].append(bytes(next(stream) for _ in range(size)) if key & 7 else size)
    return found


def read_records(folder):
    assert crc32c(b"123456789") == 0xE3069283
    paths = sorted(folder.glob("*tfevents*"))
    assert len(paths) <= 2
    data, events, scalars = b"".join(path.read_bytes() for path in paths), [], defaultdict(list)
    while data:
        end = 12 + int.from_bytes(data[:8], "little")
        assert data[: end + 4] == with_checksum(data[:8]) + with_checksum(data[12:end])
        events.append(fields(data[12:end]))
        data = data[end + 4 :]
    assert events[0][3] == [b"brain.Event:2"]
    for event in events:
        for value in map(fields, fields(b"".join(event[5]))[1]):
            scalars[value[1][0].decode()].append((event[2][0], *struct.unpack("<f", value[2][0])))
    return scalars


def tensorboard_reader(folder):
    """Each call reads what is new, as a TensorBoard that is left running does."""
    name = "tensorboard.backend.event_processing.event_accumulator"
    module = pytest.importorskip(name, reason="scripts/test installs TensorBoard")
    accumulator = module.EventAccumulator(str(folder))

    def read():
        tags = accumulator.Reload().Tags()["scalars"]
        return {tag: [(each.step, each.value) for each in accumulator.Scalars(tag)] for tag in tags}

    return read


@pytest.fixture(params=["records", "tensorboard"])
def check(request, tmp_path):
    folder = tmp_path / "run"
    read = tensorboard_reader(folder) if request.param == "tensorboard" else None

    def compare():
        scalars = read() if read else read_records(folder)
        for tag, (event, key) in TAGS.items():
            lines = metrics(folder, event)
            expected = [(line["step"], line[key]) for line in lines if line.get(key) is not None]
            got = scalars.get(tag, [])
            np.testing.assert_allclose(got, expected, rtol=1e-6, atol=6e-4 * (key == "seconds"))
        return [step for step, _ in scalars["train/loss"]]

    return compare


def test_across_resumes_and_a_restart(tmp_path, check):
    config, folder = write_config(tmp_path), tmp_path / "run"
    train(config, folder, steps=7)  # its last epoch line is not part of the longer run
    assert check() == [2, 4, 6]
    early = (folder / "checkpoint.safetensors").read_bytes()
    train(config, folder, steps=15, ranks=2)
    assert check() == [2, 4, 6, 8, 10, 12, 14]

    (folder / "checkpoint.safetensors").write_bytes(early)  # as if it had crashed at step 15
    train(config, folder, steps=10, log_every=3)
    assert check() == [2, 4, 6, 9]
    train(config, folder, "--restart", steps=4)
    assert check() == [2, 4]


def test_without_validation(tmp_path, check):
    train(write_config(tmp_path), tmp_path / "run", validation=None)
    assert check() == [2, 4]


def test_a_torn_or_lost_file_does_not_hide_later_steps(tmp_path):
    config, folder = write_config(tmp_path), tmp_path / "run"
    train(config, folder)
    (path,) = folder.glob("*tfevents*")
    path.write_bytes(path.read_bytes()[:-5])
    shutil.copy(path, folder / "events.out.tfevents.0000000001.lockstep")  # restored from a backup
    train(config, folder, epochs=2)
    assert [step for step, _ in read_records(folder)["train/loss"]] == [2, 4, 6, 8, 10]
    max(folder.glob("*tfevents*")).unlink()
    train(config, folder, epochs=3)
    assert [step for step, _ in read_records(folder)["train/loss"]] == [12, 14]


def test_other_programs_files_are_left_alone(tmp_path):
    theirs = tmp_path / "events.out.tfevents.1700000000.host.12.0"
    theirs.write_text("theirs")
    train(write_config(tmp_path).rename(tmp_path / "mine.yaml"), tmp_path, "--restart")
    assert theirs.read_text() == "theirs"
