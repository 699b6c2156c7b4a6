"""Valid inputs for each fuzz target to start from. `seeds.py FOLDER` writes them out."""

import gzip
import io
import json
import struct
import sys
from pathlib import Path

import numpy as np
import tifffile
from image_files import bmp, png, saved, tiff
from matlab_files import Categorical, matlab_5
from PIL import Image
from random_graphs import Author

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

TABLE_RECORD = {
    "digest": 1 << 40,
    "pixels": True,
    "width": 3,
    "names": ["a", "b", "kind"],
    "inputs": [1, 0],
    "labels": [2],
    "inputs_setting": "b,1..1",
    "labels_setting": "kind",
}
MODEL_RECORD = {
    "inputs": "x",
    "labels": None,
    "layout": "nhwc",
    "whole": True,
    "gaps": False,
    "divisor": 255,
    "mean": [0.5, 0.5],
    "std": [1, 2],
    "split": {"share": 0.5, "seed": 0, "samples": 9, "boundary": 4, "exceptions": [1], "labels": 7},
}
FORMAT_2 = METADATA | {
    "lockstep.format": "2",
    "lockstep.record": json.dumps(MODEL_RECORD),
    "lockstep.columns": json.dumps(TABLE_RECORD),
    "lockstep.vocabulary": '["<pad>", "<unk>", "a"]',
}
STEP = {"event": "step", "step": 1, "epoch": 1, "loss": 2.5, "learning_rate": 0.1}
EPOCH = STEP | {"event": "epoch", "step": 9, "validation_accuracy": 0.5, "seconds": 3, "samples": 9}
SUMMARY = {
    "steps": 9,
    "backend": "cpu",
    "ranks": [{"host": "a", "device": "b", "samples": 9, "bytes_read": 1, "peak_host_bytes": 2}],
    "plan": {"host_cap": 3, "host_parts": {"weights": 1}, "given_up": ["recompute"]},
    "seconds": {"computing": 1.5, "saving": 0.5},
    "kernel_seconds": {"conv": 1},
    "classes": ["a", "<b>"],
    "confusion": [[1, 3], [0, 2]],
}


def npz(save=np.savez, **arrays):
    file = io.BytesIO()
    save(file, **arrays)
    return file.getvalue()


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


def stack(shape, dtype, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, np.arange(np.prod(shape)).reshape(shape).astype(dtype), **options)
    return file.getvalue()


def masks():
    return [
        stack((5, 6, 7), "u1"),
        stack((5, 6, 7), "i2", truncate=True, extratags=[(42113, "s", 0, "-9", True)]),
        stack((5, 2, 6, 7), "u2", imagej=True, truncate=True, byteorder=">"),
        stack((5, 9, 11), "?", photometric="minisblack"),
        stack((3, 2, 6, 5), "u2", imagej=True),
        stack((2, 5, 4, 6), "f4", ome=True, metadata={"axes": "CZYX"}),
        stack((2, 3, 20, 18), "u1", photometric="rgb", planarconfig="separate", tile=(16, 16)),
        stack((2, 9, 8, 3), "u1", photometric="rgb", compression="zlib", rowsperstrip=4),
        *(photo(mode, "PNG") for mode in ("P", "1", "LA", "RGB")),
        photo("L", "GIF"),
        photo("L", "JPEG", orientation=6),
    ]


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
    + [b"epochs=2\ndata.shape=[1,2]\naugment={flip: true}\nhost=1.5GiB"]
    + [path.read_bytes() for path in sorted(ROOT.glob("configs/*.yaml"))],
    "csv": [
        b"\xef\xbb\xbfPets\r\n\r\nid;label;x;y\r\n1;cat;1.234,5;2e3\r\n2;dog;-3;true\r\n",
        'review,sentiment\n"It’s ""good"",\n好",1\nbad,0\n'.encode(),
        b'emotion,pixels\n0,1 2 3 4 5 6\n1,"[7, 8, 9, 1, 2, 300]"\n',
        b",0,1,2\n0,0.5,$1,Y\n1,0.25,2%,N\n2,1,3 kg,Y\n",
        b"path,x_id,kind\na.png,1,cat\nb.png,2,dog\nc.png,3,cat\n",
        b"a/1.png 0\nb/2.png 1\n",
        b"kind,B,a\nx,1,2\ny,3,400\n\0" + json.dumps(TABLE_RECORD).encode(),
        b"0 1.5 2\n1 2.5 3\n",
        b'text\tlabel\n"a" b\tc\n',
    ],
    "idx": with_gzip(
        [
            struct.pack(">xxBB3I", code, 3, *NUMBERS.shape) + NUMBERS.astype(kind).tobytes()
            for code, kind in [(8, "u1"), (13, ">f4")]
        ]
    ),
    "graph": [json.dumps(Author(seed, dropout=True).write().graph).encode() for seed in range(24)],
    "lzf": [b"\2abc\x20\1\xe0\5\0\0z"],
    "mask": masks(),
    "matlab": [
        matlab_5({"X": NUMBERS.T.astype("f8"), "y": np.float64([[1], [2], [1]])}),
        matlab_5({"X": NUMBERS.astype("i2"), "y": np.uint8([1, 2, 1])}, compressed=False),
        matlab_5(
            {"s": {"x": NUMBERS / 7, "label": ["a", "é😀", "b"], "o": Categorical()}}, False, ">"
        ),
        matlab_5({"x": NUMBERS * 1j, "y": np.array(["ab", "c", "d"]), "z": NUMBERS}, False),
    ],
    "npz": [
        npz(x=NUMBERS.astype("u1"), y=np.array(["a", "b", "c"])),
        npz(np.savez_compressed, arr_0=NUMBERS.astype("f4", order="F"), arr_1=[1, 2, 1]),
        npz(image=NUMBERS, label=1, notes=np.zeros(3, "i1,i1")),
    ],
    "report": [
        "\n".join(map(json.dumps, [STEP, EPOCH])).encode() + b"\n\0" + json.dumps(SUMMARY).encode()
    ],
    "npy": [
        npy(NUMBERS.astype(">i2")),
        npy(NUMBERS.astype("f4", order="F")),
        npy(np.array(["a", "é€", "c"])),
        npy(np.array([[1, 2, 3]])),
        npy(np.float32(1)),
    ],
    "onnx": [path.read_bytes() for path in sorted(ROOT.glob("tests/import/dynamo/*.onnx"))],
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
        safetensors(FORMAT_2),
        b'{"weight_map": {"a": "shard.safetensors"}}',
        b'{"model_type": "resnet", "hidden_act": "relu", "id2label": {"0": "a", "1": "b"}}',
    ],
}

if __name__ == "__main__":
    from onnx_cases import WAYS, cases_of
    from onnx_files import claimed_operators

    small = (case.alone(way) for case in cases_of(claimed_operators()) for way in WAYS)
    SEEDS["onnx"] += [model.SerializeToString() for model in small if model.ByteSize() < 4096]
    for target, files in SEEDS.items():
        Path(sys.argv[1], target).mkdir(parents=True, exist_ok=True)
        for index, data in enumerate(files):
            Path(sys.argv[1], target, f"seed-{index}").write_bytes(data)
