"""Photos, against Pillow doing what torchvision's transforms ask of it."""

import io

import h5py
import numpy as np
import pytest
from delivery import complaint, deliver, save
from harness import images, lockstep, refusal
from numpy.testing import assert_array_equal
from PIL import Image, ImageOps


def scene(width, height, seed=0):
    """Smooth colour with fine grain, which shows both a shift and aliasing."""
    random = np.random.default_rng(seed)
    coarse = Image.fromarray(random.integers(30, 226, (7, 7, 3), np.uint8))
    smooth = np.asarray(coarse.resize((width, height), Image.BICUBIC)).astype(int)
    grain = random.integers(-30, 31, (height, width, 1))
    return Image.fromarray((smooth + grain).clip(0, 255).astype(np.uint8))


def put(path, image, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, **options)
    return path


def framed(path, size=56, resize=64, mode="RGB"):
    with Image.open(path) as file:
        image = ImageOps.exif_transpose(file).convert("RGBA" if file.mode == "P" else "RGB")
    width, height = (resize * side // min(image.size) for side in image.size)
    left, top = round((width - size) / 2), round((height - size) / 2)
    image = image.convert(mode).resize((width, height), Image.BILINEAR)
    return np.asarray(image.crop((left, top, left + size, top + size))).reshape(size, size, -1)


def assert_like_pillow(found, paths, most=1, **options):
    for sample, path in zip(found.inputs, sorted(paths), strict=True):
        gap = np.abs(sample.astype(int) - framed(path, **options))
        assert gap.max() <= most and gap.mean() < 0.3 * most, path


def encoded(blobs):
    rows = np.empty(len(blobs), h5py.vlen_dtype(np.uint8))
    for index, blob in enumerate(blobs):
        rows[index] = np.frombuffer(blob, np.uint8)
    return rows


def test_seeded_sizes_are_resized_as_pillow_does(tmp_path):
    sizes = [(1, 1), (3, 200), (56, 56), *np.random.default_rng(0).integers(8, 250, (40, 2))]
    paths = [
        put(tmp_path / f"a/{index}.{'jpg' if index % 3 else 'png'}", scene(*size, index))
        for index, size in enumerate(sizes)
    ]
    assert_like_pillow(deliver(tmp_path, image_size=56, threads=3), paths)
    assert_like_pillow(deliver(tmp_path, image_size=31, resize=80), paths, size=31, resize=80)


def test_large_photos_shrink_in_the_decoder_and_stay_close(tmp_path):
    sizes = [(300, 401), (803, 900), (1403, 1501)]
    paths = [put(tmp_path / f"a/{size[0]}.jpg", scene(*size), quality=90) for size in sizes]
    assert_like_pillow(deliver(tmp_path, image_size=56), paths, most=4)


def test_sharp_colours_stay_close_at_any_subsampling_and_up_to_the_edge(tmp_path):
    random = np.random.default_rng(0)
    for index in range(18):
        side = 8 * random.integers(12, 140) + 1
        patches = Image.fromarray(random.integers(40, 216, (23, 23, 3), np.uint8))
        pixels = np.array(patches.resize((side, side), Image.NEAREST))
        pixels[-1] = pixels[:, -1] = 0  # a rim, alone in its blocks
        put(
            tmp_path / f"a/{index:02}.jpg",
            Image.fromarray(pixels),
            quality=90,
            subsampling=index % 3,
        )
    found = deliver(tmp_path, image_size=24, resize=24)
    assert_like_pillow(found, tmp_path.glob("a/*"), most=4, size=24, resize=24)


def test_kinds_of_colour(tmp_path):
    image = scene(90, 70)
    paths = [put(tmp_path / f"a/{m}.png", image.convert(m)) for m in ("1", "L", "LA", "P", "RGBA")]
    paths += [put(tmp_path / f"a/{m}.jpg", image.convert(m)) for m in ("L", "CMYK")]
    paths.append(put(tmp_path / "a/progressive.JPEG", image, progressive=True))
    paths.append(put(tmp_path / "a/misnamed.jpg", image, format="PNG"))
    assert_like_pillow(deliver(tmp_path, image_size=56), paths)
    assert_like_pillow(deliver(tmp_path, shape=[1, 56, 56]), paths, most=4, mode="L")


@pytest.mark.parametrize("ending", ["jpg", "png"])
def test_exif_orientations(tmp_path, ending):
    paths = []
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[0x112] = orientation
        paths.append(put(tmp_path / f"a/{orientation}.{ending}", scene(131, 80), exif=exif))
    assert_like_pillow(deliver(tmp_path, image_size=56), paths)


@pytest.mark.parametrize("channels", [1, 3])
def test_photos_of_one_size_are_taken_as_they_are(tmp_path, channels):
    pixels, labels = images(24, shape=(10, 12, channels), classes=12)
    blobs = []
    for index, (image, label) in enumerate(zip(pixels, labels, strict=True)):
        path = put(tmp_path / f"set/{label}/{index}.png", Image.fromarray(image.squeeze()))
        blobs.append(path.read_bytes())
    from_folder = deliver(tmp_path / "set")
    order = sorted(range(24), key=lambda index: f"{labels[index]}/{index}.png")
    assert_array_equal(from_folder.inputs, pixels[order])
    assert_array_equal(from_folder.targets, labels[order])
    from_hdf5 = deliver(save(tmp_path / "a.h5", images=encoded(blobs), labels=labels), threads=2)
    assert_array_equal(from_hdf5.inputs, pixels)


@pytest.fixture
def pets(tmp_path):
    for index in range(12):
        put(
            tmp_path / f"pets/{['cat', 'dog'][index % 2]}/{index:02}.jpg",
            scene(60 + index, 50, index),
        )
    return tmp_path / "pets"


def test_stray_files_are_passed_over(pets):
    for name in ("README.txt", "cat/Thumbs.db", "cat/._00.jpg", "dog/.DS_Store"):
        (pets / name).write_text("?")
    put(pets / ".ipynb_checkpoints/a.png", scene(5, 5))
    put(pets / "preview.png", scene(5, 5))
    found = deliver(pets)
    assert (found.names, found.counts, found.shape) == (["cat", "dog"], [6, 6], [224, 224, 3])
    assert "preview.png" in found.said and "differ in size" in found.said


BREAKAGES = {
    "Premature end": lambda data: data[:-30],
    "not a JPEG, PNG": lambda data: b"<html>",
    "the image is empty": lambda data: b"",
    "claims 65000 by 65000 pixels": lambda data: data.replace(b"\0\x32\0\x3f", b"\xfd\xe8" * 2, 1),
}


@pytest.mark.parametrize("cause", BREAKAGES)
def test_a_broken_photo_is_named_and_skipped_on_request(pets, cause):
    whole = deliver(pets, image_size=16)
    broken = pets / "dog/03.jpg"
    broken.write_bytes(BREAKAGES[cause](broken.read_bytes()))
    message = complaint(pets, image_size=16)
    assert message.startswith(f"{broken}: ") and cause in message and "bad_files=skip" in message
    found = deliver(pets, image_size=16, bad_files="skip")
    assert f"skipping {broken}" in found.said and found.counts == [6, 5]
    assert_array_equal(found.inputs, np.delete(whole.inputs, 7, 0))


def test_broken_rows_are_skipped_alike_on_any_ranks(pets, tmp_path):
    blobs = [path.read_bytes() for path in sorted(pets.glob("*/*"))]
    png = io.BytesIO()
    scene(40, 40).save(png, "PNG")
    blobs[0], blobs[5], blobs[6] = png.getvalue()[:2000], b"", b"junk"
    path = save(tmp_path / "a.h5", inputs=encoded(blobs), labels=np.arange(12))
    assert f"{path}, row 5: " in complaint(path, image_size=16)
    found = deliver(path, image_size=16, bad_files="skip", classes=12, ranks=2)
    kept = [1, 2, 3, 4, 7, 8, 9, 10, 11]
    assert_array_equal(found.targets, kept)
    assert_array_equal(found.inputs, deliver(pets, image_size=16).inputs[kept])


def test_pack_keeps_photos_encoded(pets, tmp_path):
    lockstep("pack", pets, "--out", tmp_path / "a.h5")
    with h5py.File(tmp_path / "a.h5") as file:
        assert file["inputs"][6].tobytes() == (pets / "dog/01.jpg").read_bytes()
    packed, loose = (deliver(path, image_size=16) for path in (tmp_path / "a.h5", pets))
    assert packed.names == ["cat", "dog"]
    assert_array_equal(packed.inputs, loose.inputs)
    (pets / "cat/02.jpg").write_bytes((pets / "cat/02.jpg").read_bytes()[:-30])
    assert "cat/02.jpg: " in refusal("pack", pets, "--out", tmp_path / "b.h5")
    assert (
        "11 samples" in lockstep("pack", pets, "--out", tmp_path / "b.h5", "bad_files=skip").stdout
    )


CROPPED = {"order": "training", "augment": {"resized_crop": True}, "image_size": 16}


def test_resized_crops_go_by_sample_and_epoch(pets):
    epochs = {"ranges": ["0:0:9", "1:0:9"], "batch_size": 5, "micro_batch": 2}
    alone = deliver(pets, **epochs, **CROPPED)
    assert_array_equal(deliver(pets, ranks=3, threads=2, **epochs, **CROPPED).inputs, alone.inputs)
    first, second = (
        alone.inputs[np.argsort(alone.ids, kind="stable")].reshape(12, 2, -1).swapaxes(0, 1)
    )
    assert (first != second).any(1).all()
    assert_array_equal(deliver(pets, shuffle=False, **CROPPED).inputs.reshape(12, -1), first)
    centred = deliver(pets, **CROPPED | {"order": "ordered"})
    assert_array_equal(centred.inputs, deliver(pets, image_size=16).inputs)


@pytest.mark.parametrize("axes", [(0, 1, 2, 3), (0, 3, 1, 2)])
def test_resized_crops_of_arrays_have_torchvisions_spread(tmp_path, axes):
    ramps = np.stack([*np.mgrid[:250, :250], np.zeros((250, 250))], -1).astype(np.uint8)
    path = save(tmp_path / "a.h5", inputs=ramps[None].transpose(axes), labels=[0])
    crops = deliver(path, ranges=[f"{epoch}:0:1" for epoch in range(600)], **CROPPED).inputs * 1.0
    heights = (crops[:, 14, 0, 0] - crops[:, 1, 0, 0]) * 16 / 13
    widths = (crops[:, 0, 14, 1] - crops[:, 0, 1, 1]) * 16 / 13
    areas, aspects = heights * widths / 250**2, np.log(widths / heights)
    assert 0.075 < areas.min() < 0.1 and areas.max() > 0.9
    assert areas.mean() == pytest.approx(0.48, abs=0.03)
    assert 0.27 < np.abs(aspects).max() < 0.31 and abs(aspects.mean()) < 0.02
    assert crops[..., :2].mean() == pytest.approx(124.5, abs=3)
