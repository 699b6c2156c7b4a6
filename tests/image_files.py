"""Image files of the kinds that Pillow does not write. Pixels are (height, width, channels)."""

import io
import struct
import zlib

import numpy as np

ADAM7 = [
    (0, 0, 8, 8),
    (0, 4, 8, 8),
    (4, 0, 8, 4),
    (0, 2, 4, 4),
    (2, 0, 4, 2),
    (0, 1, 2, 2),
    (1, 0, 2, 1),
]


def saved(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def png(pixels, interlaced=False):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    height, width, channels = pixels.shape
    pixels = pixels.astype(pixels.dtype.newbyteorder(">"))
    passes = (
        [pixels[y::down, x::across] for y, x, down, across in ADAM7] if interlaced else [pixels]
    )
    rows = b"".join(b"\0" + row.tobytes() for part in passes if part.size for row in part)
    kind = [0, 4, 2, 6][channels - 1]
    header = struct.pack(">IIBBxxB", width, height, 8 * pixels.itemsize, kind, interlaced)
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        map(chunk, [b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND"])
    )


def tiff(pixels, *, order="<", planar=False, tile=0, rows=7, deflate=False, tags=None):
    """`tags` replace those that follow from the pixels. A second or fourth channel is alpha."""
    height, width, channels = pixels.shape
    pixels = pixels.astype(pixels.dtype.newbyteorder(order))
    if tile:
        pixels = np.pad(pixels, [(0, -height % tile), (0, -width % tile), (0, 0)])
    down, across = (tile, tile) if tile else (rows, width)
    pieces = [
        plane[y : y + down, x : x + across].tobytes()
        for plane in (np.moveaxis(pixels, 2, 0) if planar else [pixels])
        for y in range(0, height, down)
        for x in range(0, width, across)
    ]
    pieces = [zlib.compress(piece) if deflate else piece for piece in pieces]
    sizes = [len(piece) for piece in pieces]
    starts = 8 + np.cumsum([0, *sizes[:-1]])
    fields = {
        256: width,
        257: height,
        258: [8 * pixels.itemsize] * channels,
        259: 8 if deflate else 1,
    }
    fields |= {262: 1 if channels < 3 else 2, 277: channels, 284: 1 + planar}
    fields |= {339: ["uif".index(pixels.dtype.kind) + 1] * channels}
    fields |= (
        {322: tile, 323: tile, 324: starts, 325: sizes}
        if tile
        else {273: starts, 278: rows, 279: sizes}
    )
    fields |= {338: 2} if channels in (2, 4) else {}
    body, entries = b"".join(pieces), []
    for tag, values in sorted((fields | (tags or {})).items()):
        data = np.array(values, order + "u4", ndmin=1).tobytes()
        place = data if len(data) == 4 else struct.pack(order + "I", 8 + len(body))
        body += data
        entries.append(struct.pack(order + "HHI", tag, 4, len(data) // 4) + place)
    start = (b"II" if order == "<" else b"MM") + struct.pack(order + "HI", 42, 8 + len(body))
    return start + body + struct.pack(order + "H", len(entries)) + b"".join(entries) + bytes(4)


def bmp(size, bits, data, *, packing=0, header=40, masks=(), palette=()):
    """`data` is the rows as they are stored. A negative height puts the top row first."""
    if header == 12:
        start = struct.pack("<IHHHH", 12, *size, 1, bits)
    else:
        start = struct.pack(
            "<IiiHHII8xII", header, *size, 1, bits, packing, len(data), len(palette), 0
        )
    start = (start + struct.pack(f"<{len(masks)}I", *masks)).ljust(header, b"\0")
    start += b"".join(bytes(colour[::-1]) + bytes(header != 12) for colour in palette)
    return b"BM" + struct.pack("<I4xI", 14 + len(start) + len(data), 14 + len(start)) + start + data


def padded(rows):
    return b"".join(row.tobytes() + bytes(-row.nbytes % 4) for row in rows)
