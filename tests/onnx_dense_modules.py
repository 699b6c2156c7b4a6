"""Small modules that answer for each pixel, for the tests of importing."""

import torch
import torch.nn.functional as F
from torch import nn


def layer(kind, axes):
    return getattr(nn, f"{kind}{axes}d")


def block(axes, inputs, outputs):
    conv = layer("Conv", axes)(inputs, outputs, 3, padding=1, bias=False)
    return nn.Sequential(conv, layer("BatchNorm", axes)(outputs), nn.ReLU())


class UNet(nn.Module):
    """`up` is transposed, nearest, or padded: linear, and then padded to the skip's size."""

    def __init__(self, axes=2, up="transposed", channels=1, classes=3):
        super().__init__()
        widths, self.pads = [4, 6, 8], up == "padded"
        self.pool = layer("MaxPool", axes)(2)
        self.down = nn.ModuleList(map(block, [axes] * 3, [channels, *widths], widths))
        self.up, self.merge = nn.ModuleList(), nn.ModuleList()
        linear = {"mode": ["linear", "bilinear", "trilinear"][axes - 1], "align_corners": True}
        for wide, narrow in ((8, 6), (6, 4)):
            self.up.append(
                layer("ConvTranspose", axes)(wide, wide, 2, 2)
                if up == "transposed"
                else nn.Upsample(scale_factor=2, **(linear if self.pads else {}))
            )
            self.merge.append(block(axes, wide + narrow, narrow))
        self.head = layer("Conv", axes)(4, classes, 1)

    def forward(self, x):
        skips = []
        for down in self.down:
            x = down(self.pool(x) if skips else x)
            skips.append(x)
        for up, merge, skip in zip(self.up, self.merge, skips[-2::-1], strict=True):
            x = up(x)
            if self.pads:
                gaps = [skip.size(axis) - x.size(axis) for axis in range(x.dim() - 1, 1, -1)]
                x = F.pad(x, [side for gap in gaps for side in (gap // 2, gap - gap // 2)])
            x = merge(torch.cat([skip, x], 1))
        return self.head(x)


class Pyramid(nn.Module):
    """As DeepLab does, it resizes to the sizes of other tensors, and has a second head."""

    def __init__(self, channels=1, classes=3):
        super().__init__()
        self.stem = nn.Sequential(
            nn.Conv2d(channels, 4, 3, 2, 1), nn.GELU(), nn.Conv2d(4, 4, 3, 2, 1)
        )
        self.head, self.aux = nn.Conv2d(8, classes, 1), nn.Conv2d(4, classes, 1)

    def forward(self, x):
        y = self.stem(x)
        whole = F.interpolate(F.adaptive_avg_pool2d(y, 1), y.shape[2:], mode="bilinear")
        heads = {"out": self.head(torch.cat([y, whole], 1)), "aux": self.aux(y)}
        return {name: F.interpolate(z, x.shape[2:], mode="bilinear") for name, z in heads.items()}


class Residual(nn.Module):
    """It ends as MONAI's UNet does: in a transposed convolution, and perhaps a unit after that."""

    def __init__(self, classes=3, unit=True):
        super().__init__()
        self.down = nn.Sequential(nn.Conv2d(1, 4, 3, 2, 1), nn.InstanceNorm2d(4), nn.PReLU())
        self.up = nn.ConvTranspose2d(4, classes, 3, 2, 1, 1)
        self.unit = nn.Conv2d(classes, classes, 3, padding=1) if unit else None
        if unit:
            self.up = nn.Sequential(self.up, nn.BatchNorm2d(classes), nn.PReLU())

    def forward(self, x):
        y = self.up(self.down(x))
        return y + self.unit(y) if self.unit else y


class Around(nn.Module):
    """A function between two convolutions. It also gets the input."""

    def __init__(self, function):
        super().__init__()
        self.first, self.function, self.head = (
            nn.Conv2d(1, 4, 3, padding=1),
            function,
            nn.Conv2d(4, 3, 1),
        )

    def forward(self, x):
        return self.head(self.function(self.first(x), x))
