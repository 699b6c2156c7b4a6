"""What the loader cuts out of images and volumes, and how it turns that."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from models import LINEAR
from segmenting import UNSCALED, delivered, scene, unfit, write

GZIP = {"compression": "gzip", "compression_opts": 1}
MOVES = {"flip": True, "vertical_flip": True, "rotate90": True}


def numbered(shape):
    """Each pixel is its own number from 1, and its class follows from that."""
    numbers = np.arange(1, np.prod(shape) + 1).reshape(shape)
    return numbers.astype(np.float32), (numbers * 7 // 5 % 3).astype(np.uint8)


def windows(patch, **settings):
    settings = UNSCALED | {"train": "data.h5", "patch": patch} | settings
    return delivered(tuple(patch), ("<i4", tuple(patch)), **settings)


def poses(image):
    return [np.rot90(turned, k, (-2, -1)) for turned in (image, image[..., ::-1]) for k in range(4)]


@pytest.mark.parametrize("options", [{}, {"chunks": (3, 5, 4)}, {"chunks": (2, 7, 9)} | GZIP])
def test_patches_are_boxes_from_everywhere(options):
    raw, label = numbered((5, 12, 11))
    write("data.h5", options, raw=raw, label=label)
    inputs, targets, _ = windows([2, 8, 7], patches_per_epoch=999, batch_size=64)
    corners = [np.unravel_index(int(first) - 1, raw.shape) for first in inputs[:, 0, 0, 0]]
    assert len(inputs) == 999 and len(set(corners)) == 4 * 5 * 5
    for (z, y, x), patch, target in zip(corners, inputs, targets, strict=True):
        box = np.s_[z : z + 2, y : y + 8, x : x + 7]
        assert np.array_equal(patch, raw[box]) and np.array_equal(target, label[box])


def test_patches_follow_the_epoch_and_not_the_ranks():
    raw, label = numbered((3, 30, 31))
    write("data.h5", raw=raw, label=label)
    settings = {"augment": MOVES | {"rotate": 30}, "foreground": 0.5, "micro_batch": 1}
    alone, shared = (windows([8, 8], ranks=ranks, **settings)[:2] for ranks in (1, 3))
    assert len(alone[0]) == 3 * 4 * 4
    assert np.array_equal(alone[0], shared[0]) and np.array_equal(alone[1], shared[1])
    assert not np.array_equal(alone[0], windows([8, 8], epoch=1, **settings)[0])


def test_a_short_volume_is_padded_with_the_mean_and_ignored_there():
    raw, label = numbered((2, 5, 6))
    write("data.h5", raw=raw, label=label)
    [patch], [target], _ = windows([5, 5, 6], mean=-3)
    assert np.array_equal(patch, np.pad(raw, [(1, 2), (0, 0), (0, 0)], constant_values=-3))
    assert np.array_equal(
        target, np.pad(label.astype(int), [(1, 2), (0, 0), (0, 0)], constant_values=-1)
    )


@pytest.mark.parametrize("augment", [{}, {"rotate": 180}])
def test_foreground_is_the_share_that_holds_a_label(augment):
    label = np.zeros((9, 200, 200), np.uint8)
    label[1, :2, :2] = label[7, 150:152, 31:33] = 1
    write("data.h5", raw=label, label=label)
    settings = {"patches_per_epoch": 200, "batch_size": 50, "augment": augment}
    for share in (0, 0.3, 1):
        holding = windows([2, 8, 8], foreground=share, **settings)[1].reshape(200, -1).max(1) == 1
        assert share * 200 <= holding.sum() <= share * 200 + 2


def test_held_out_samples_give_no_patches():
    raw, label = numbered((10, 6, 6))
    write("data.h5", raw=raw, label=label)
    inputs, _, _ = windows([4, 4], validation_split=0.3, foreground=0.5, patches_per_epoch=300)
    assert len(np.unique((inputs - 1) // 36)) == 7
    whole = UNSCALED | {"train": "data.h5", "validation_split": 0.3}
    once, _, _ = delivered((6, 6), ("<i4", (6, 6)), **whole)
    assert sorted((once[:, 0, 0] - 1) // 36) == list(np.unique((inputs - 1) // 36))


def test_an_input_and_its_mask_turn_together():
    raw, label = numbered((2, 6, 6))
    write("data.h5", raw=raw, label=label)
    inputs, targets, _ = windows([2, 6, 6], augment=MOVES, patches_per_epoch=80)
    found = [[np.array_equal(patch, pose) for pose in poses(raw)].index(True) for patch in inputs]
    assert set(found) == set(range(8))
    assert all(np.array_equal(got, poses(label)[k]) for k, got in zip(found, targets, strict=True))
    for name, expected in [("flip", raw[..., ::-1]), ("vertical_flip", raw[:, ::-1])]:
        inputs, _, _ = windows([2, 6, 6], augment={name: True}, patches_per_epoch=20)
        assert {patch.tobytes() for patch in inputs} == {raw.tobytes(), expected.tobytes()}


def test_a_rotation_blends_inputs_and_never_masks():
    """Two channels hold each pixel's place, so a patch tells where it came from."""
    places = np.moveaxis(np.mgrid[1:41, 1:41], 0, -1).astype(np.float32)
    label = scene((40, 40))[1]
    write("data.h5", raw=places, label=label * 2)
    settings = UNSCALED | {"train": "data.h5", "patch": [9, 12], "patches_per_epoch": 60}
    inputs, targets, _ = delivered((9, 12, 2), ("<i4", (9, 12)), augment={"rotate": 40}, **settings)
    inside = [
        i
        for i in range(60)
        if inputs[i].min() > 2 and inputs[i].max() < 39 and targets[i].min() >= 0
    ]
    inside = [i for i in inside if np.abs(np.diff(inputs[i], 2, 1)).max() < 1e-4]
    across = inputs[inside, 4, 6] - inputs[inside, 4, 5]
    degrees = np.degrees(np.arctan2(*across.T))
    assert len(inside) > 20 and -40 <= degrees.min() < -25 and 25 < degrees.max() <= 40
    assert np.hypot(*across.T) == pytest.approx(1, abs=1e-4)
    nearest = np.round(inputs[inside] - 1).astype(int)
    assert (targets[inside] == label[nearest[..., 0], nearest[..., 1]]).mean() > 0.999
    assert (targets == -1).any()  # where a corner has left the image


@pytest.mark.parametrize("shape", [(3, 7, 7), (7, 7, 3), (2, 5, 7, 7)])
def test_samples_with_one_label_turn_too(shape):
    image = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    write("data.h5", inputs=np.stack([image] * 40), labels=np.arange(40) % 2)
    settings = {"train": "data.h5", "layers": LINEAR, "stored": "u1"}
    last = shape[-1] == 3
    planes = np.moveaxis(image, -1, 0) if last else image
    inputs, _, _ = delivered(shape, ("<i4", ()), augment=MOVES, **settings)
    inputs = np.moveaxis(inputs, -1, 1) if last else inputs
    assert {got.tobytes() for got in inputs} == {pose.tobytes() for pose in poses(planes)}

    [got, *_], _, _ = delivered(shape, ("<i4", ()), augment={"rotate": 45}, **settings)
    got = (np.moveaxis(got, -1, 0) if last else got).reshape(-1, 7, 7)
    angles = torch.linspace(-45, 45, 1801).deg2rad()
    turns = torch.stack(
        [angles.cos(), -angles.sin(), 0 * angles, angles.sin(), angles.cos(), 0 * angles], 1
    )
    source = torch.tensor(planes.copy()).float().reshape(1, -1, 7, 7).expand(1801, -1, -1, -1)
    grid = F.affine_grid(turns.view(-1, 2, 3), source.shape, align_corners=False)
    errors = (F.grid_sample(source, grid, align_corners=False) - torch.tensor(got.copy())).abs()
    assert errors.flatten(1).max(1).values.min() < 1 < errors[900].max()


@pytest.mark.parametrize("size", [(8, 200, 200), (40, 400, 400)])  # kept in memory, and on disk
def test_compressed_chunks_are_inflated_once(size):
    raw, label = scene(size)
    write("data.h5", {"chunks": (4, 100, 100)} | GZIP, raw=raw, label=label)
    *_, read = windows([4, 16, 16], patches_per_epoch=1000, batch_size=100)
    assert read == raw.nbytes + label.nbytes


def test_without_a_disk_chunks_are_read_again_and_rightly():
    raw, label = scene((40, 400, 400))
    write("data.h5", {"chunks": (4, 100, 100)} | GZIP, raw=raw, label=label)
    settings = {"patches_per_epoch": 200, "batch_size": 100}
    *kept, least = windows([4, 16, 16], **settings)
    *again, read = windows([4, 16, 16], env={"TMPDIR": "/no/such/folder"}, **settings)
    assert read > least and all(map(np.array_equal, kept, again))


def test_a_rank_reads_only_its_own_windows():
    raw, label = scene((30, 300, 300))
    write("data.h5", raw=raw.astype(np.float32), label=label)
    settings = {"batch_size": 6, "micro_batch": 1, "ranks": 3}
    few, many = (windows([2, 10, 10], patches_per_epoch=n, **settings)[2] for n in (6, 306))
    assert many - few == 100 * 200 * (4 + 1)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"patch": [4, 6], "augment": {"rotate90": True}}, "height and width to be equal"),
        ({"foreground": 0.5}, "foreground is for patches"),
        ({"image_size": 8}, "never interpolated"),
        ({"patch": [4, 4], "layers": LINEAR}, "patch is for a model that answers for each pixel"),
        ({"patch": [4, 4], "tile": [2, 4, 4]}, "tile has 3 numbers"),
        ({"patch": [2, 4, 4], "validation_split": 0.5}, "is one sample"),
    ],
)
def test_windows_that_do_not_suit_are_refused(settings, words):
    raw, label = scene((6, 8, 8))
    assert words in unfit(train=write("data.h5", raw=raw, label=label), **settings)
