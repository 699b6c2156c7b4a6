"""PyTorch's version of the sequence layers. A sequence is (N, C, L), as a signal is."""

from typing import Any

import torch
from torch import Tensor, nn


class Padding:
    """Left by the embedding for later layers: (N, 1, L), true up to the last nonzero token."""

    real = torch.empty(0)


class Embedding(nn.Embedding):
    def __init__(self, padding: Padding, options: dict[str, Any]) -> None:
        super().__init__(options["vocabulary"], options["out"], padding_idx=0)
        self.padding = padding

    def forward(self, tokens: Tensor) -> Tensor:
        self.padding.real = (tokens != 0).flip(2).cumsum(2).flip(2) > 0
        return super().forward(tokens[:, 0].long()).transpose(1, 2) * self.padding.real


class Lstm(nn.LSTM):
    bptt = 0

    def __init__(self, padding: Padding, inputs: int, options: dict[str, Any]) -> None:
        super().__init__(inputs, options["hidden"], options.get("layers", 1), batch_first=True)
        self.padding = padding

    def forward(self, x: Tensor) -> Tensor:
        outputs, state = [], None
        for chunk in x.transpose(1, 2).split(self.bptt or x.shape[2], 1):
            output, (hidden, cell) = super().forward(chunk, state)
            outputs.append(output)
            state = hidden.detach(), cell.detach()
        return torch.cat(outputs, 1).transpose(1, 2) * self.padding.real


class StepLinear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.transpose(1, 2)).transpose(1, 2)


class SequencePool(nn.Module):
    def __init__(self, padding: Padding, mode: str) -> None:
        super().__init__()
        self.padding, self.mode = padding, mode

    def forward(self, x: Tensor) -> Tensor:
        real = self.padding.real
        lengths = real.sum(2)
        if self.mode == "mean":
            pooled = (x * real).sum(2) / lengths.clamp(min=1)
        elif self.mode == "max":
            pooled = x.masked_fill(~real, -torch.inf).max(2).values
        else:
            pooled = x[torch.arange(len(x)), :, lengths[:, 0] - 1]
        return pooled.masked_fill(lengths == 0, 0)
