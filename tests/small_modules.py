"""Small PyTorch modules with the parts of large ones. Each gives five scores."""

import torch
import torch.nn.functional as F
from torch import nn


class Convolutional(nn.Module):
    """Of ResNet, MobileNetV3, ShuffleNet, DenseNet and SqueezeNet."""

    shape = (3, 14, 14)

    def __init__(self):
        super().__init__()
        self.register_buffer("mean", torch.tensor([0.1, 0.2, 0.3]).view(1, 3, 1, 1))
        self.stem = nn.Sequential(
            nn.Conv2d(3, 8, 3, padding=1, bias=False),
            nn.BatchNorm2d(8, momentum=0.01, eps=1e-3),
            nn.ReLU6(),
            nn.MaxPool2d(3, 2, ceil_mode=True),
        )
        self.depthwise = nn.Sequential(
            nn.Conv2d(8, 8, 3, padding=1, groups=8, bias=False), nn.BatchNorm2d(8), nn.Hardswish()
        )
        self.gate = nn.Sequential(
            nn.AdaptiveAvgPool2d(1), nn.Conv2d(8, 4, 1), nn.SiLU(), nn.Conv2d(4, 8, 1)
        )
        self.branch = nn.Sequential(nn.BatchNorm2d(4), nn.ReLU(), nn.Conv2d(4, 8, 3, 1, 2, 2, 2))
        self.head = nn.Sequential(
            nn.AvgPool2d(3, 2, 1, count_include_pad=False),
            nn.Conv2d(12, 5, 1),
            nn.AdaptiveAvgPool2d(1),
            nn.Flatten(),
        )

    def train(self, mode=True):
        super().train(mode).branch[0].eval()
        return self

    def forward(self, x):
        x = self.stem(x - self.mean)
        y = self.depthwise(x)
        kept, changed = (x + y * F.hardsigmoid(self.gate(y))).chunk(2, 1)
        x = torch.cat([kept, self.branch(changed)], 1)
        batch, channels, height, width = x.shape
        x = x.view(batch, 2, channels // 2, height, width).transpose(1, 2)
        return self.head(x.reshape(batch, channels, height, width))


class Transformer(nn.Module):
    """Of ViT, Swin and ConvNeXt."""

    shape = (3, 8, 8)

    def __init__(self):
        super().__init__()
        self.patches = nn.Conv2d(3, 12, 2, 2)
        self.table = nn.Parameter(torch.randn(7, 2))
        self.register_buffer("position_index", torch.arange(16) * 3 % 7)
        self.token = nn.Parameter(torch.randn(1, 1, 12))
        self.layer_scale = nn.Parameter(torch.randn(12))
        self.norm, self.qkv = nn.LayerNorm(12), nn.Linear(12, 36)
        self.attention = nn.MultiheadAttention(12, 3, batch_first=True)
        self.mlp = nn.Sequential(nn.Linear(12, 16), nn.GELU(), nn.Linear(16, 12))
        self.head = nn.Linear(12, 5)

    def attend_in_windows(self, x):
        batch = x.shape[0]
        x = torch.roll(x, (-1, -1), (1, 2)).view(batch, 2, 2, 2, 2, 12).permute(0, 1, 3, 2, 4, 5)
        q, k, v = self.qkv(x.reshape(batch * 4, 4, 12)).view(-1, 4, 3, 2, 6).permute(2, 0, 3, 1, 4)
        bias = self.table[self.position_index].view(4, 4, 2).permute(2, 0, 1)
        scores = (q @ k.transpose(-2, -1) * 6**-0.5 + bias).view(-1, 4, 2, 4, 4)
        regions = x.new_zeros(4, 4)
        regions[2:, 1:3] = 1
        mask = regions.unsqueeze(1) - regions.unsqueeze(2)
        scores = scores + mask.masked_fill(mask != 0, -100.0)[None, :, None]
        return (scores.view(-1, 2, 4, 4).softmax(-1) @ v).transpose(1, 2).reshape(batch, 16, 12)

    def forward(self, x):
        x = self.attend_in_windows(self.norm(self.patches(x).permute(0, 2, 3, 1)))
        token = self.token.expand(x.shape[0], -1, -1)
        x = torch.cat([token, x], 1) + token.flatten(1).tanh().unsqueeze(2).transpose(1, 2)
        x = x + self.attention(x, x, x, need_weights=False)[0]
        return self.head((x + self.layer_scale * self.mlp(x))[:, 0])


class Neighbours(nn.Module):
    """What else people write."""

    shape = (2, 6, 7)

    def __init__(self):
        super().__init__()
        self.first = nn.Conv2d(2, 8, 3, padding=1, padding_mode="reflect")
        self.norms = nn.Sequential(
            nn.GroupNorm(2, 8), nn.PReLU(8), nn.InstanceNorm2d(8, affine=True), nn.ELU(0.5)
        )
        self.up = nn.ConvTranspose2d(8, 2, 3, 2, 1, 1)
        self.place = nn.Conv2d(4, 2, 1)
        self.mixing = nn.Parameter(torch.randn(4, 6))
        self.power = nn.Parameter(torch.tensor([2.5]))
        self.fc = nn.Linear(18, 5)

    def forward(self, x):
        x = self.norms(self.first(x))
        y = torch.tanh(x) * 2
        y[:, :3] += F.softplus(x[:, 5:])
        y[:, 7] = x[:, 0].cumsum(-1) + self.place(self.mixing.view(1, 4, 6, 1))[0, 0]
        larger = F.interpolate(y[:, :2], scale_factor=2.0, mode="bilinear") + F.mish(self.up(y))
        x = torch.cat([larger, F.pixel_shuffle(F.leaky_relu(y, 0.2), 2)], 1)
        x = F.interpolate(x, (5, 9)) + F.interpolate(x, (5, 9), mode="bicubic")
        x = torch.einsum(
            "nchw,cd->ndhw", torch.where(x > 0.5, x.clamp(-1, 2), -x.abs()), self.mixing
        )
        pooled = (x.clamp(min=0.1) ** self.power).mean((2, 3)) ** (1 / self.power)
        x = torch.cat([x.amax((2, 3)), pooled, F.normalize(x.sum((2, 3)))], 1)
        return F.log_softmax(self.fc(x / 4), 1)


class Signal(nn.Module):
    """With one layer used twice, and norms and activations that are written out."""

    shape = (2, 20)

    def __init__(self):
        super().__init__()
        self.conv = nn.Conv1d(2, 4, 4, 2, 1)
        self.twice = nn.Linear(10, 10)
        self.norm = nn.BatchNorm1d(40)
        self.fc = nn.Linear(40, 5, bias=False)

    def forward(self, x):
        x = self.twice(self.conv(x))
        x = 0.5 * x * (1 + torch.tanh(0.7978845608 * (x + 0.044715 * x**3)))
        centred = x - x.mean(1, keepdim=True)
        x = self.twice(centred / torch.sqrt(centred.pow(2).mean(1, keepdim=True) + 1e-3))
        return self.fc(self.norm((x * F.relu6(x + 3) / 6).view(x.size(0), -1)))


class Dropping(nn.Module):
    """Dropout of values and of channels, and both forms of stochastic depth."""

    shape = (3, 6, 6)

    def __init__(self, with_bernoulli=False):
        super().__init__()
        self.with_bernoulli = with_bernoulli  # which PyTorch 1.13 cannot export
        self.first, self.second = nn.Conv2d(3, 4, 3, padding=1), nn.Conv2d(4, 4, 1)
        self.norm, self.fc = nn.BatchNorm2d(4), nn.Linear(144, 5)

    def drop_path(self, x):
        if not self.training:
            return x
        shape = (x.shape[0], 1, 1, 1)
        if self.with_bernoulli:
            return F.dropout2d(x, 0.25) * x.new_empty(shape).bernoulli_(0.75).div_(0.75)
        return x.div(0.75) * (0.75 + torch.rand(shape)).floor()

    def forward(self, x):
        x = self.norm(self.first(x))
        x = x + self.drop_path(self.second(x))
        return self.fc(F.dropout(x.flatten(1), 0.5, self.training))


class Plain(nn.Module):
    """No batch norm, and fresh tensors that are equal, which exporters like to merge or drop."""

    shape = (3, 6, 6)

    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Conv2d(3, 4, 3), nn.Conv2d(4, 4, 3)
        self.norms = nn.Sequential(nn.LayerNorm(16), nn.Tanh(), nn.LayerNorm(16))
        self.fc = nn.Linear(16, 5)
        for layer in (self.first, self.second, self.fc):
            nn.init.zeros_(layer.bias)

    def forward(self, x):
        return self.fc(self.norms(self.second(self.first(x).relu()).flatten(1)))


class Detaching(nn.Module):
    """Rounds with a straight-through gradient, and has a gate that gets none."""

    shape = (6,)

    def __init__(self):
        super().__init__()
        self.first, self.gate, self.fc = nn.Linear(6, 8), nn.Linear(6, 8), nn.Linear(8, 5)

    def forward(self, x):
        y = self.first(x)
        return self.fc((y + (y.sign() - y).detach()) * self.gate(x).detach())


MODULES = [Convolutional, Transformer, Neighbours, Signal]
