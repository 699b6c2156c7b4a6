"""What the tests of this folder train on."""

import h5py
import yaml
from harness import images, lockstep, write_h5
from PIL import Image

SMALL = yaml.safe_load("""
- conv: {out: 4, kernel: 3, bias: false}
- batchnorm
- relu
- flatten
- linear: {out: classes}
""")

AWKWARD_NAMES = ["<script>alert(1)<script>", "=1+1", "a'b\" onmouseover='x", "café &amp; 猫"]


def write_config(folder, layers=SMALL, data=None, **training):
    """An epoch is five steps."""
    if not data:
        data = {
            "train": str(write_h5(folder / "train.h5", *images(80))),
            "validation": str(write_h5(folder / "validation.h5", *images(40, seed=1))),
        }
    config = {
        "model": {"layers": layers},
        "data": data,
        "training": {"batch_size": 16} | training,
        "run": {"backend": "cpu", "threads": 1, "log_every": 2},
    }
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    return folder / "config.yaml"


def write_photos(folder, names, count, shape=(12, 12, 3)):
    for number, (image, label) in enumerate(zip(*images(count, shape, len(names)), strict=True)):
        (folder / names[label]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / names[label] / f"{number}.png")
    return folder


def predictions(model, data, out):
    lockstep("predict", model, data, "backend=cpu", "threads=1", "--out", out)
    with h5py.File(out) as file:
        return file["probabilities" if "probabilities" in file else "values"][:]
