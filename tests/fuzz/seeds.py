"""Valid inputs for each fuzz target to start from. `seeds.py FOLDER` writes them out."""

import gzip
import io
import json
import struct
import sys
from pathlib import Path

import numpy as np
from image_files import bmp, png, saved, tiff
from PIL import Image

ROOT = Path(__file__).resolve().parents[2]
NUMBERS = np.arange(24).reshape(3, 2, 4)

LAYERS = """\
model:
  layers:
    - conv: &c {out: 4, kernel: [3, 1], stride: 1, padding: [1, 0], dilation: 1, bias: false}
    - batchnorm: {momentum: 0.2, eps: 1e-3}
    - residual: {layers: [{conv: {<<: *c, groups: 2}}, gelu], shortcut: [{groupnorm: {groups: 2}}]}
    - maxpool: {kernel: 2}
    - avgpool: {kernel: 2, stride: 1, padding: 1}
    - dropout: {p: 0.5}
    - flatten
    - linear: {out: classes}
  freeze: ["0"]
data: {train: [a.h5, "b:c"], shape: [3, 8, 8], mean: [0.5], augment: {flip: true, cutout: 2}}
training: {schedule: step, decay_epochs: [1, 2.5], class_weights: balanced}
memory: {host: 1.5GiB}
run: {timeout: 2min, log_every: 10}
"""

METADATA = {
    "lockstep.format": "1",
    "lockstep.model": "{model: {classes: 2}, data: {shape: [2], mean: 0, std: 1}}",
    "lockstep.classes": '{"names": ["a", "b"], "numeric": false}',
}


def with_gzip(files):
    return files + [gzip.compress(data, mtime=0) for data in files]


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def photo(mode, kind, orientation=1, **options):
    file, exif = io.BytesIO(), Image.Exif()
    exif[0x112] = orientation
    image = Image.linear_gradient("L").resize((90, 70)).convert(mode)
    image.save(file, kind, exif=exif, **options)
    return file.getvalue()


def other_photos():
    pixels = np.arange(19 * 18 * 4).reshape(19, 18, 4) * 47
    image, deep, palette = (
        Image.fromarray(pixels.astype("u1")),
        pixels.astype("u2"),
        [(1, 2, 3)] * 4,
    )
    frames = {"save_all": True, "append_images": [image.rotate(90)]}
    files = [png(deep, interlaced=True), png(deep[..., :1])]
    files += [tiff(deep, tile=16, planar=True), tiff(deep[..., :1], order=">", deflate=True)]
    for mode, packing in [
        ("1", "group4"),
        ("P", "packbits"),
        ("RGB", "jpeg"),
        ("CMYK", "tiff_lzw"),
    ]:
        files.append(saved(image.convert(mode), "TIFF", compression=packing))
    files += [
        photo("RGB", "WEBP", 6),
        saved(image, "WEBP", lossless=True),
        saved(image, "WEBP", **frames),
    ]
    files += [saved(image, "GIF", **frames), saved(image.convert("L"), "GIF", interlace=False)]
    files += [saved(image.convert(mode), "BMP") for mode in ("1", "P", "RGB", "RGBA")]
    runs = b"\2\1\0\3\1\2\3\0\0\0\0\2\1\1\2\3\0\1"
    files += [
        bmp((6, 4), 8 // packing, runs, packing=packing, palette=palette) for packing in (1, 2)
    ]
    files += [
        bmp((2, -2), 16, bytes(range(8)), packing=3, header=108, masks=[15, 240, 3840, 61440])
    ]
    return [*files, bmp((3, 2), 4, bytes(8), header=12, palette=palette)]


def safetensors(metadata):
    header = {
        "__metadata__": metadata,
        "0.weight": {"dtype": "F32", "shape": [2, 2], "data_offsets": [0, 16]},
        "0.bias": {"dtype": "BF16", "shape": [], "data_offsets": [16, 18]},
    }
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + bytes(18)


SEEDS = {
    "cifar": with_gzip([bytes(3073), bytes(2 * 3074)]),
    "config": [LAYERS.encode(), b"model: {preset: resnet20, classes: 4}"]
    + [path.read_bytes() for path in sorted(ROOT.glob("configs/*.yaml"))],
    "csv": [
        b"\xef\xbb\xbfPets\r\n\r\nid;label;x;y\r\n1;cat;1.234,5;2e3\r\n2;dog;-3;true\r\n",
        'review,sentiment\n"It’s ""good"",\n好",1\nbad,0\n'.encode(),
        b"0 1.5 2\n1 2.5 3\n",
        b'text\tlabel\n"a" b\tc\n',
    ],
    "idx": with_gzip(
        [
            struct.pack(">xxBB3I", code, 3, *NUMBERS.shape) + NUMBERS.astype(kind).tobytes()
            for code, kind in [(8, "u1"), (13, ">f4")]
        ]
    ),
    "lzf": [b"\2abc\x20\1\xe0\5\0\0z"],
    "npy": [
        npy(NUMBERS.astype(">i2")),
        npy(NUMBERS.astype("f4", order="F")),
        npy(np.array(["a", "é€", "c"])),
        npy(np.array([[1, 2, 3]])),
    ],
    "photo": [
        photo("RGB", "JPEG", 6),
        photo("CMYK", "JPEG", 3),
        photo("L", "JPEG", progressive=True),
        photo("P", "PNG", 7),
        photo("RGBA", "PNG"),
        photo("RGB", "JPEG", subsampling=1),
        *other_photos(),
    ],
    "safetensors": [
        safetensors({}),
        safetensors(METADATA),
        b'{"weight_map": {"a": "shard.safetensors"}}',
    ],
}

if __name__ == "__main__":
    for target, files in SEEDS.items():
        Path(sys.argv[1], target).mkdir(parents=True, exist_ok=True)
        for index, data in enumerate(files):
            Path(sys.argv[1], target, f"seed-{index}").write_bytes(data)
