"""Writes one of timm's models as ONNX, with random weights, as the manual says to export it.

Usage: export.py NAME.onnx
"""

import sys
from pathlib import Path

import timm
import torch

path = Path(sys.argv[1])
torch.manual_seed(0)
torch.onnx.export(
    timm.create_model(path.stem).train(),
    (torch.randn(2, 3, 224, 224),),
    path,
    dynamo=True,
    optimize=False,
    dynamic_shapes=({0: torch.export.Dim.DYNAMIC},),
    verbose=False,
)
