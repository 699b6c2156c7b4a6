"""One small set of images with masks, and ways to save it and to check what is read."""

from pathlib import Path

import numpy as np
from PIL import Image
from segmenting import UNSCALED, delivered, scene

PIXELS, MASKS = scene((5, 20, 37))
COLOURS = np.stack([PIXELS, PIXELS // 2, 255 - PIXELS], -1)
PALETTE = [0, 0, 0, 128, 0, 0, 0, 128, 0]


def expect(pixels=PIXELS, masks=MASKS, **settings):
    """Whole samples in order, with any channels last."""
    settings = UNSCALED | {"shuffle": False} | settings
    inputs, targets, _ = delivered(pixels.shape[1:], ("<i4", masks.shape[1:]), **settings)
    scale = {"uint8": 255, "uint16": 65535}.get(pixels.dtype.name, 1)
    assert np.array_equal(inputs, pixels.astype(np.float32) / np.float32(scale))
    assert np.array_equal(targets, masks)


def save(pattern, arrays, convert=Image.fromarray, **options):
    for number, array in enumerate(arrays):
        path = Path(pattern.format(number))
        path.parent.mkdir(parents=True, exist_ok=True)
        convert(array).save(path, **options)


def with_palette(mask, palette=PALETTE):
    image = Image.fromarray(mask, "P")
    image.putpalette(palette)
    return image


def each(name, arrays):
    return {name.format(number): array for number, array in enumerate(arrays)}
