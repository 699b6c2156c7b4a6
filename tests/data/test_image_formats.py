"""Each format of photo gives the pixels that were saved, at their depth, or is named as bad."""

import struct

import numpy as np
import pytest
from delivery import complaint, deliver
from harness import lockstep, measures_memory, refusal, train
from image_files import bmp, padded, png, saved, tiff
from numpy.testing import assert_array_equal
from PIL import Image

HEIGHT, WIDTH = 37, 45


def noise(channels, dtype="u1", seed=0):
    random = np.random.default_rng(seed)
    return random.integers(0, np.iinfo(dtype).max + 1, (HEIGHT, WIDTH, channels), dtype)


def on_white(pixels):
    """As three channels."""
    white = np.iinfo(pixels.dtype).max
    if pixels.shape[2] in (2, 4):
        alpha = pixels[..., -1:] / white
        pixels = np.rint(pixels[..., :-1] * alpha + white * (1 - alpha)).astype(pixels.dtype)
    return np.broadcast_to(pixels, (*pixels.shape[:2], 3))


def write(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


def read(folder, files, **settings):
    """The files get no suffix, so only their content tells what they are."""
    write(folder, {f"a/{index:03}": data for index, data in enumerate(files)})
    return deliver(folder, targets="none", **settings)


def assert_read(folder, cases, most=0):
    """`cases` are pairs of a file and its pixels."""
    found = read(folder, [data for data, _ in cases])
    for index, (sample, (_, pixels)) in enumerate(zip(found.inputs, cases, strict=True)):
        gap = np.abs(on_white(sample).astype(int) - on_white(pixels))
        assert gap.max() <= most, f"case {index}"
    return found


def by_pillow(folder, image, kind, **options):
    path = write(folder, {".file": saved(image, kind, **options)}) / ".file"
    return path.read_bytes(), np.asarray(Image.open(path).convert("RGBA"))


def test_what_pillow_writes(tmp_path):
    image = Image.fromarray(noise(4))
    opaque = image.convert("RGB")
    kinds = [(mode, "TIFF", {}) for mode in ("1", "L", "P", "CMYK")]
    kinds += [("RGB", "TIFF", {"compression": name}) for name in ("tiff_lzw", "packbits", "jpeg")]
    kinds += [
        ("1", "TIFF", {"compression": "group4"}),
        ("RGB", "WEBP", {}),
        ("RGB", "WEBP", {"lossless": True}),
    ]
    kinds += [(mode, "BMP", {}) for mode in ("1", "L", "P", "RGB")]
    kinds += [("P", kind, {"transparency": 40}) for kind in ("GIF", "PNG")]
    kinds += [("L", "GIF", {"interlace": interlace}) for interlace in (False, True)]
    kinds += [("RGB", "PNG", {"transparency": opaque.getpixel((3, 4))})]
    cases = [by_pillow(tmp_path, opaque.convert(mode), kind, **more) for mode, kind, more in kinds]
    cases += [by_pillow(tmp_path, image, kind) for kind in ("TIFF", "WEBP", "PNG")]
    cases += [by_pillow(tmp_path, image.convert("LA"), kind) for kind in ("TIFF", "PNG")]
    cases += [(saved(image, "BMP"), np.asarray(image))]
    later = {"save_all": True, "append_images": [Image.fromarray(noise(4, seed=1))]}
    cases += [by_pillow(tmp_path, image, kind, **later) for kind in ("GIF", "WEBP")]
    assert assert_read(tmp_path, cases, most=1).stored == "u1"


@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_seeded_layouts_of_tiff_and_png(tmp_path, dtype):
    random, cases = np.random.default_rng(0), []
    for seed in range(48):
        pixels = noise(1 + seed % 4, dtype, seed)
        planar, deflate, tiled, big = random.integers(0, 2, 4).tolist()
        layout = {"planar": planar, "deflate": deflate, "tile": 16 * tiled, "order": "<>"[big]}
        cases.append((tiff(pixels, rows=random.integers(1, 50), **layout), pixels))
        cases.append((png(pixels, interlaced=bool(tiled)), pixels))
    grey, colour = noise(1, dtype), noise(4, dtype)
    cases.append((tiff(~grey, tags={262: 0}), grey))
    colour[..., :3] = np.minimum(colour[..., :3], colour[..., 3:])
    cases.append((tiff(colour, tags={338: 1}), colour[..., :3] + ~colour[..., 3:]))
    assert assert_read(tmp_path, cases).stored == dtype


def test_kinds_of_bmp(tmp_path):
    size, rgba = (WIDTH, HEIGHT), noise(4)
    bgra, rgb, palette = rgba[..., [2, 1, 0, 3]], rgba[..., :3], rgba[0, :16, :3]
    indexes = noise(1)[..., 0] % 16
    nibbles = np.pad(indexes, [(0, 0), (0, 1)])
    nibbles = nibbles[:, ::2] << 4 | nibbles[:, 1::2]
    words = noise(1, "u2")
    fives = np.rint((words >> [10, 5, 0] & 31) * (255 / 31)).astype("u1")
    sixes = np.rint((words >> [11, 5, 0] & [31, 63, 31]) * 255.0 / [31, 63, 31]).astype("u1")
    masks = [255 << shift for shift in (0, 8, 16, 24)]
    # Each row: five pixels spelt out, and forty of one value.
    bytewise = b"".join(
        b"\0\5" + row[:5].tobytes() + bytes([0, 40, row[5], 0, 0]) for row in indexes[::-1]
    )
    nibblewise = b"".join(
        b"\0\5" + row[:3].tobytes() + bytes([0, 40, row[2] % 16 * 17, 0, 0])
        for row in nibbles[::-1]
    )
    runs, jumped = indexes[:, np.minimum(range(WIDTH), 5)], np.zeros_like(indexes)
    jumped[-4, 2:6] = 9
    cases = [
        (bmp((WIDTH, -HEIGHT), 24, padded(bgra[..., :3])), rgb),
        (bmp(size, 24, padded(bgra[::-1, :, :3]), header=12), rgb),
        (bmp(size, 32, padded(bgra[::-1] * np.uint8([1, 1, 1, 0]))), rgb),
        (bmp(size, 32, padded(rgba[::-1]), packing=3, header=124, masks=masks), rgba),
        (bmp(size, 32, padded(rgba[::-1]), packing=3, masks=masks[:3]), rgb),
        (bmp(size, 16, padded(words[::-1])), fives),
        (bmp(size, 16, padded(words[::-1]), packing=3, masks=[0xF800, 0x7E0, 0x1F]), sixes),
        (bmp(size, 4, padded(nibbles[::-1]), palette=palette, header=12), palette[indexes]),
        (bmp(size, 8, bytewise + b"\0\1", packing=1, palette=palette), palette[runs]),
        (bmp(size, 4, nibblewise + b"\0\1", packing=2, palette=palette), palette[runs]),
        (bmp(size, 8, b"\0\2\2\3\4\x09\0\1", packing=1, palette=palette), palette[jumped]),
    ]
    assert_read(tmp_path, cases)


def test_what_a_gifs_frame_leaves_uncovered_is_white(tmp_path):
    small = noise(1)[:20, :30]
    data = bytearray(saved(Image.fromarray(small[..., 0]), "GIF"))
    struct.pack_into("<HH", data, 6, WIDTH, HEIGHT)
    struct.pack_into("<HH", data, data.index(b",\0\0\0\0\x1e\0\x14\0") + 1, 5, 7)
    found = assert_read(
        tmp_path, [(data, np.pad(small, [(7, 10), (5, 10), (0, 0)], constant_values=255))]
    )
    assert found.shape == [HEIGHT, WIDTH, 1]


def test_every_format_is_resized_and_turned_alike(tmp_path):
    image, files = Image.fromarray(noise(3)).quantize(64), []
    for orientation in (1, 3, 6, 7):
        exif = Image.Exif()
        exif[0x112] = orientation
        files.append(saved(image, "PNG", exif=exif))
        files.append(saved(image.convert("RGB"), "WEBP", lossless=True, exif=exif))
        files.append(saved(image, "TIFF", tiffinfo={0x112: orientation}))
        files.append(tiff(np.asarray(image.convert("RGB")), tags={0x112: orientation}))
    files = [saved(image, "GIF"), saved(image, "BMP"), *files]
    found = read(tmp_path, files, image_size=9).inputs
    assert_array_equal(found, found[[2] * 6 + [6] * 4 + [10] * 4 + [14] * 4])
    assert len({sample.tobytes() for sample in found}) == 4


def test_sixteen_bits_are_resized_at_their_depth_and_mix_with_eight(tmp_path):
    faint, plain = noise(1, "u2") // 512 + 30000, noise(1)
    alone = read(tmp_path / "plain", [png(plain)], image_size=16, resize=16)
    files = [png(faint[:, :HEIGHT]), tiff(faint[:, :HEIGHT]), png(plain)]
    found = read(tmp_path / "mixed", files, image_size=16, resize=16, ranks=2)
    exact = Image.fromarray(faint[:, :HEIGHT, 0].astype("f4")).resize((16, 16), Image.BILINEAR)
    assert np.abs(found.inputs[:2, ..., 0] - np.asarray(exact)).max() < 0.55
    assert_array_equal(found.inputs[2], alone.inputs[0].astype("u2") * 257)
    lockstep("pack", tmp_path / "mixed", "--out", tmp_path / "a.h5")
    assert_array_equal(
        deliver(tmp_path / "a.h5", targets="none", image_size=16, resize=16).inputs, found.inputs
    )


def bad_files():
    image, grey = Image.fromarray(noise(3)), noise(1)
    jpeg = saved(image, "JPEG")
    return [
        ("x.ppm", saved(image, "PPM"), "its format is PPM"),
        ("x.jpg", b"\0\0\0\x18ftypheic" + bytes(99), "its format is HEIC"),
        ("x", b"\0\0\0\x1cftypavif" + bytes(99), "its format is AVIF"),
        ("x.dat", bytes(128) + b"DICM", "its format is DICOM"),
        ("x.tga", saved(image, "TGA"), "not a JPEG, PNG, TIFF, WebP, GIF or BMP image"),
        ("x.tif", tiff(grey.astype("f4")), "32-bit floats"),
        ("x.tif", tiff(grey.astype("i2")), "16-bit signed integers"),
        ("x.tif", tiff(noise(4), tags={338: 0}), "4 bands"),
        ("x.tif", tiff(noise(13), tags={262: 1}), "13 bands"),
        ("x.tif", saved(image, "TIFF", save_all=True, append_images=[image]), "stack of pages"),
        ("x.tif", tiff(grey, tags={254: 1}), "preview"),
        ("x.tif", saved(image, "TIFF")[:-900], "cannot decode this TIFF"),
        ("x.webp", saved(image, "WEBP")[:-90], "WebP: it is cut off"),
        ("x.gif", saved(image, "GIF")[:-90], "GIF: it is cut off"),
        ("x.bmp", saved(image, "BMP")[:-90], "BMP: it is cut off"),
        ("x.bmp", bmp((WIDTH, HEIGHT), 8, b"\4\1", packing=1), "BMP: it is cut off"),
        ("x.bmp", bmp((60000, 60000), 8, b"\0\1", packing=1), "over the limit"),
        ("x.jpg", jpeg[:-900] + jpeg[-2:], "premature end of data"),
    ]


def two_classes(folder):
    return write(
        folder, {f"{name}/{k}.png": png(noise(3, seed=k)) for name in "ab" for k in range(2)}
    )


def test_a_bad_file_is_named_with_its_cause(tmp_path):
    cases = bad_files()
    write(two_classes(tmp_path), {f"b/{k}{name}": data for k, (name, data, _) in enumerate(cases)})
    write(tmp_path, {"b/notes": b"BMW and P6\n2 are no images", "b/0.txt": b"0 0.5 0.5"})
    found = deliver(tmp_path, bad_files="skip")
    assert found.counts == [2, 2] and found.said.count("skipping") == len(cases)
    said = dict(line.split(": ", 1) for line in found.said.splitlines() if "skipping" in line)
    for k, (name, _, cause) in enumerate(cases):
        assert cause in said[f"skipping {tmp_path}/b/{k}{name}"]
    assert complaint(tmp_path).startswith(f"{tmp_path}/b/0x.ppm: its format is PPM")


def test_one_of_another_format_among_many_is_found_at_the_start(tmp_path):
    dot = png(noise(1)[:1, :1])
    write(
        tmp_path, {f"{'ab'[k % 2]}/{k:05}.png": dot for k in range(8200)} | {"a/00000x.heic": b"?"}
    )
    assert "00000x.heic" in complaint(tmp_path, ranges=[])


@pytest.mark.parametrize("left", ["nothing", "photos.zip", "link"])
def test_a_class_without_photos_is_refused(tmp_path, left):
    lost = two_classes(tmp_path / "set") / "c"
    lost.symlink_to("unmounted") if left == "link" else lost.mkdir()
    write(lost, {left: b"PK"} if "." in left else {})
    assert complaint(lost.parent).startswith(f"{lost}: this class has no photos")
    assert "no photos" in refusal("pack", lost.parent, "--out", tmp_path / "a.h5")
    assert len(deliver(lost.parent, targets="none").ids) == 4


def test_skipping_may_not_empty_a_class(tmp_path):
    write(two_classes(tmp_path), {"c/0.heic": b"?", "c/1.jpg": b""})
    assert "leaves the class 'c' no photo" in complaint(tmp_path, bad_files="skip", ranks=2)
    assert len(deliver(tmp_path, bad_files="skip", targets="none").ids) == 4


def test_a_class_may_be_empty_on_one_host(tmp_path):
    hosts = [tmp_path / "first", tmp_path / "second"]
    write(two_classes(hosts[0] / "set"), {"c/0.png": png(noise(3))})
    (two_classes(hosts[1] / "set") / "c").mkdir()
    assert deliver("set", hosts=hosts).counts == [2, 2, 1]


@measures_memory
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("TIFF", {"compression": "tiff_adobe_deflate", "strip_size": 1 << 30}),
        ("WEBP", {"lossless": True, "method": 0}),
        ("GIF", {}),
        ("BMP", {}),
        ("PNG", {}),
    ],
)
def test_a_large_photo_takes_no_more_memory_than_was_planned(tmp_path, kind, options):
    def peak_and_plan(side):
        image = Image.fromarray(noise(3)).convert("P" if kind == "GIF" else "RGB")
        data = saved(image.resize((side, side), Image.NEAREST), kind, **options)
        folder = write(tmp_path / str(side), {"a/0": data, "b/0": data})
        summary = train(config, tmp_path / f"run{side}", train=folder, image_size=32, epochs=2)
        return np.array([summary["ranks"][0]["peak_host_bytes"], summary["plan"]["host_bytes"]])

    config = tmp_path / "config.yaml"
    config.write_text("{model: {layers: [flatten, {linear: {out: classes}}]}, run: {backend: cpu}}")
    peak, planned = peak_and_plan(2500) - peak_and_plan(64)
    assert peak < planned + (1 << 20)
    assert kind != "PNG" or planned < 4 << 20
