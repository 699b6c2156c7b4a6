"""Several threads decode photos, and deliver what one does."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
from delivery import complaint, deliver, save
from harness import ENVIRONMENT, PROGRAM, lockstep, overrides
from numpy.testing import assert_array_equal
from PIL import Image

pytestmark = [pytest.mark.threaded, pytest.mark.usefixtures("workbench")]

STOPPED = 75
KINDS = [
    ("jpg", {}),
    ("jpg", {"progressive": True}),
    ("png", {}),
    ("webp", {}),
    ("webp", {"lossless": True}),
    ("tif", {"compression": "tiff_lzw"}),
    ("tif", {"compression": "jpeg"}),
    ("gif", {"interlace": True}),
    ("bmp", {}),
]
# Ranges that end early leave the threads in the middle of their work.
JOB = {"order": "training", "ranges": ["0:0:2", "1:3:4", "2:0:99", "3:0:1"], "batch_size": 8}


@pytest.fixture
def photos():
    random = np.random.default_rng(0)
    for number in range(72):
        ending, options = KINDS[number % len(KINDS)]
        path = Path(f"photos/{number % 2}/{number:02}.{ending}")
        path.parent.mkdir(parents=True, exist_ok=True)
        pixels = random.integers(0, 256, (*random.integers(20, 40, 2), 3), np.uint8)
        Image.fromarray(pixels).save(path, **options)
    return "photos"


def assert_alike(data, ranks, **settings):
    one = deliver(data, threads=1, **JOB, **settings)
    many = deliver(data, threads=4, ranks=ranks, **JOB, **settings)
    for field in ("ids", "inputs", "targets"):
        assert_array_equal(getattr(many, field), getattr(one, field))
    return many


@pytest.mark.parametrize("ranks", [1, 2])
def test_every_format_with_broken_files_skipped(photos, ranks):
    for path in sorted(Path(photos).glob("0/*"))[: len(KINDS)]:
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    found = assert_alike(
        photos, ranks, image_size=16, bad_files="skip", augment={"resized_crop": True}
    )
    assert len(set(found.ids)) == 72 - len(KINDS)


def test_packed_photos_and_resized_arrays(photos):
    lockstep("pack", photos, "--out", "packed.h5")
    assert_alike("packed.h5", 1, image_size=16)
    images = np.random.default_rng(0).integers(0, 256, (72, 90, 90, 3), np.uint8)
    arrays = save("a.h5", inputs=(images, {"compression": "gzip"}), labels=np.arange(72) % 2)
    assert_alike(arrays, 2, image_size=16, shuffle_buffer="16KiB")


@pytest.mark.parametrize("ranks", [1, 2])
def test_the_first_of_several_photos_that_break_off_is_named(photos, ranks):
    for path in Path(photos).glob("0/*.png"):
        path.write_bytes(path.read_bytes()[:-200])
    assert "photos/0/02.png" in complaint(photos, threads=4, ranks=ranks, image_size=16)


def test_a_run_is_stopped_while_they_work(photos):
    words = overrides(train=photos, validation=photos, image_size=16, threads=3, epochs=9999)
    command = [PROGRAM, "train", "c.yaml", "output=run", *words]
    piped = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, env=ENVIRONMENT, **piped) as job:
        next(line for line in job.stdout if line.startswith("epoch 2/"))
        job.terminate()
        job.communicate()
    assert job.returncode == STOPPED and Path("run/checkpoint.safetensors").exists()
