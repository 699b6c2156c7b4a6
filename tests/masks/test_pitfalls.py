"""Files that could be misread without an error, and what a run must not lose or leak."""

from pathlib import Path

import h5py
import numpy as np
import pytest
import tifffile
from harness import lockstep, refusal
from PIL import Image
from segmenting import delivered, evaluate, fit, predict, scene, unfit, words_for, write
from specimens import COLOURS, MASKS, PIXELS, each, expect, save, with_palette

MODEL = "run/model.safetensors"
BLOCKS = MASKS.repeat(4, 1).repeat(4, 2)[:, :20, :37]


def said_in_training(**settings):
    return lockstep("train", *words_for({"steps": 1} | settings), "--restart").stderr


@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_a_jpeg_keeps_black_and_white(mode):
    save("d/images/{}.png", PIXELS)
    save("d/masks/{}.jpg", MASKS > 0, lambda mask: Image.fromarray(mask).convert(mode))
    assert len(np.unique(Image.open("d/masks/0.jpg"))) > 8
    expect(masks=MASKS > 0, train="d")


@pytest.mark.parametrize(
    ("masks", "loss"), [(BLOCKS * 127, "cross_entropy"), (BLOCKS, "cross_entropy"), (BLOCKS, "bce")]
)
def test_but_not_class_numbers(masks, loss):
    save("d/images/{}.png", PIXELS)
    save("d/masks/{}.jpg", masks)
    assert "JPEG does not keep class numbers" in unfit(train="d", loss=loss)


@pytest.mark.parametrize("settings", [{}, {"classes": 2}, {"loss": "bce"}])
def test_masks_that_were_resized_smoothly(settings):
    save("d/images/{}.png", PIXELS)
    small = (MASKS[:, :13, :17] > 0).astype(np.uint8) * 255
    save("d/masks/{}.png", small, lambda mask: Image.fromarray(mask).resize((37, 20), 2))
    assert "blurred" in unfit(train="d", **settings)


def test_a_palettes_black_counts_where_it_is_used():
    save("d/images/{}.png", PIXELS[:2])
    save("d/masks/{}.png", MASKS[:1], with_palette)
    short = [0, 0, 0, 128, 0, 0] + [0] * 6
    with_palette(MASKS[1] % 2, short).save("d/masks/1.png")
    expect(PIXELS[:2], np.stack([MASKS[0], MASKS[1] % 2]), train="d")
    with_palette(MASKS[1], short).save("d/masks/1.png")
    assert "1.png: its palette gives index 2 another colour" in unfit(train="d")


def test_a_photo_in_colour_can_be_a_target():
    save("d/inputs/{}.png", PIXELS)
    save("d/targets/{}.png", COLOURS)
    _, targets, _ = delivered((20, 37), ("<f4", (20, 37, 3)), train="d", loss="mse", shuffle=False)
    assert np.array_equal(targets, COLOURS)


def test_turned_photos():
    exif = Image.Exif()
    exif[274] = 6
    save("d/images/{}.png", np.rot90(PIXELS, 1, (1, 2)), exif=exif)
    save("d/masks/{}.png", MASKS)
    expect(train="d")
    assert "0.png and any others with an EXIF orientation" in said_in_training(train="d")
    save("d/masks/{}.png", np.rot90(MASKS, 1, (1, 2)))
    assert "after its EXIF orientation" in unfit(train="d", output="other")
    save("d/masks/{}.png", np.rot90(MASKS, 1, (1, 2)).astype(np.int32) * 300, exif=exif)
    expect(train="d")


def test_a_stack_that_was_not_written_to_its_end():
    cut = np.concatenate([PIXELS[:3], PIXELS[3:] * 0])
    write("data.h5", raw=cut, label=MASKS * (cut > 0))
    assert "/raw: row 3 and those after it are blank" in unfit(train="data.h5", ranks=2)
    fit(train="data.h5", steps=1, unwritten="fill")
    fit(train="data.h5", steps=1, layout="ncdhw", output="scan")
    write("data.h5", raw=cut, label=MASKS)
    assert "row 3 and those after" in unfit(train="data.h5", layout="ncdhw", output="other")


def test_channels_do_not_pass_for_images():
    fit(train=write("data.h5", raw=PIXELS, label=MASKS), steps=1)
    tifffile.imwrite("two.tif", PIXELS[:2], imagej=True, metadata={"axes": "CYX"})
    words = ["predict", MODEL, "--out", "new.h5"]
    assert "(2, 20, 37), and so has 2 channels, but the model" in refusal(*words, "two.tif")
    assert "so has 3 channels" in refusal(*words, write("rgb.h5", raw=COLOURS[0]))


def test_a_geotiffs_missing_values():
    values = np.where(MASKS == 1, -9999, PIXELS).astype(np.float32)
    tifffile.imwrite("volume.tif", values, extratags=[(42113, "s", 0, "-9999", True)])
    tifffile.imwrite("labels.tif", MASKS)
    inputs, _, _ = delivered((20, 37), ("<i4", (20, 37)), train="volume.tif", shuffle=False)
    assert np.array_equal(inputs[MASKS != 1], PIXELS[MASKS != 1])
    assert inputs[MASKS == 1] == pytest.approx(PIXELS[MASKS != 1].mean(), 0.05)


def netcdf(path, **variables):
    """Each is the names of its dimensions, and its values."""
    with h5py.File(path, "w") as file:
        for variable, (dimensions, values) in variables.items():
            file[variable] = values
            for axis, name in enumerate(dimensions.split()):
                if name not in file:
                    file.create_dataset(name, data=np.arange(values.shape[axis])).make_scale()
                file[variable].dims[axis].attach_scale(file[name])
    return path


def test_a_square_grid_keeps_the_order_of_its_dimensions():
    square, mask = COLOURS[:, :, :20], ("time lat lon", MASKS[:, :, :20])
    turned = ("time lon lat band", square.swapaxes(1, 2))
    fit(train=netcdf("a.nc", raw=("time lat lon band", square), label=mask), steps=1)
    planes = netcdf("b.nc", raw=("time band lat lon", np.moveaxis(square, 3, 1)))
    assert np.array_equal(predict(planes)["probabilities"], predict("a.nc")["probabilities"])

    said = unfit(train=netcdf("c.nc", raw=turned, label=mask), output="other")
    assert "c.nc:/label has the dimensions (time,lat,lon), but the first input has" in said
    said = refusal("predict", "run/model.safetensors", "c.nc", "--out", "new.h5")
    assert "(time,lon,lat,band), but the training data had (time,lat,lon)" in said


def test_nnunets_unlabelled_images_are_left_out():
    save("d/imagesTr/case_{}_0000.png", PIXELS)
    save("d/imagesTs/other_{}_0000.png", PIXELS[:1])
    save("d/labelsTr/case_{}.png", MASKS)
    expect(train="d")


def test_a_group_of_other_names_is_mentioned():
    usual = each("a{}__raw", PIXELS) | each("a{}__label", MASKS) | each("a{}__weight", MASKS)
    assert "passing over" not in said_in_training(train=write("data.h5", **usual))
    write("data.h5", **usual, b__ct=PIXELS[0], b__ann=MASKS[0])
    assert "passing over 2 arrays, such as data.h5:/b/ann" in said_in_training(train="data.h5")


def test_a_folder_of_masks_is_no_class_unannounced():
    save("d/images/{}.png", PIXELS)
    save("d/masks/{}.png", MASKS)
    classifier = ["flatten", {"linear": {"out": "classes"}}]
    assert "are its two classes" in said_in_training(train="d", layers=classifier)
    unpadded = [{"conv": {"out": "classes", "kernel": 3}}]
    assert "padding: same" in unfit(train="d", layers=unpadded, output="other")
    Path("d/masks/3.png").unlink()
    assert "d/images/3.png has no mask" in lockstep("inspect", "d").stderr


def test_a_scans_slices_stay_on_one_side_of_a_split():
    scans = [scene((3 + number, 8, 8), seed=number) for number in range(4)]
    Path("d").mkdir()
    for number, (pixels, mask) in enumerate(scans):
        write(f"d/{number}.h5", raw=pixels, label=mask)
    fit(train="d", steps=1, layout="nchw", validation_split=0.25)
    found = predict("d", validation_split=0.25)
    (held,) = {int(name.split("/")[0]) for name in found}
    assert (
        len(found[f"{held}/labels"]) == evaluate("d", validation_split=0.25)["samples"] == 3 + held
    )
    kept = np.concatenate([mask for number, (_, mask) in enumerate(scans) if number != held])
    settings = {"layout": "nchw", "validation_split": 0.25, "shuffle": False}
    assert np.array_equal(delivered((8, 8), ("<i4", (8, 8)), train="d", **settings)[1], kept)


@pytest.mark.parametrize("labelled", range(2))
def test_each_side_of_a_split_needs_labels(labelled):
    masks = np.full_like(MASKS[:2], 255)
    masks[labelled] = MASKS[labelled]
    data = write("data.h5", raw=PIXELS[:2], label=masks)
    settings = {"ignore_label": 255, "validation_split": 0.5, "layout": "nchw"}
    assert "every pixel that validation_split" in unfit(train=data, **settings)


def test_corrected_masks_are_not_replaced():
    save("d/images/{}.png", PIXELS)
    save("d/masks/{}.png", MASKS)
    fit(train="d", steps=1)
    for out in 2 * ["found.h5", "d/images/found"]:
        assert "wrote 5 predictions" in lockstep("predict", MODEL, "d/images", "--out", out).stdout
    with h5py.File("found.h5", "r+") as file:
        file["0/labels"][0, 0] = 9
    with Image.open("d/images/found/0.png") as image:
        image.putpixel((0, 0), 9)
        image.save("d/images/found/0.png", **image.info)
    for out in ["found.h5", "d/images/found"]:
        assert "as predict wrote" in refusal("predict", MODEL, "d/images", "--out", out)


def test_the_preset_is_fine_tuned_on_patches_of_another_size():
    data = write("data.h5", raw=PIXELS, label=MASKS)
    settings = {"preset": "unet", "train": data, "steps": 1, "batch_size": 1}
    fit(patch=8, **settings)
    fit(patch=16, weights=MODEL, output="more", **settings)
    fit(patch=16, weights=MODEL, output="more", **settings | {"steps": 2})
    assert len(evaluate(data, "more/model.safetensors")["dice"]) == 3
