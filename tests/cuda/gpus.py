"""The GPUs that a test can run on: the stand-in's, and this host's own."""

import os
import re
import shutil
from dataclasses import dataclass, field

import pytest
from harness import BUILD, images, run, train, write_h5

MODULES = BUILD / "tests" / "cuda" / "modules"
REQUIRED = "LOCKSTEP_REQUIRE_GPU" in os.environ

needs_module = pytest.mark.skipif(
    not (BUILD / "liblockstep-cuda.so").exists() and not REQUIRED,
    reason="this build has no CUDA module",
)


@dataclass
class Gpus:
    count: int
    env: dict = field(default_factory=dict)
    capability: float = 8.0

    def require(self, precision):
        if precision in ("bf16", "tf32") and self.capability < 8:
            pytest.skip(f"this GPU has no {precision}")

    def train(self, config, output, ranks=1, **settings):
        if ranks > self.count:
            pytest.skip(f"needs {ranks} GPUs")
        return train(config, output, ranks=ranks, env=self.env, backend="cuda", **settings)


def standin(module="standin", **variables):
    """The stand-in, or one with a planted fault. standin/standin.h lists the variables."""
    if not (MODULES / module).exists():
        pytest.skip("the stand-in needs the headers of CUDA and NCCL, and cuDNN")
    path = f"{MODULES / module}:{os.environ.get('LD_LIBRARY_PATH', '')}".rstrip(":")
    return Gpus(4, {"LD_LIBRARY_PATH": path, "CUDA_VISIBLE_DEVICES": "0,1,2,3"} | variables)


def real():
    query = ["nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader"]
    listing = run(*query, status=None).stdout if shutil.which("nvidia-smi") else ""
    capabilities = [float(found) for found in re.findall(r"^\d+\.\d$", listing, re.MULTILINE)]
    if "CUDA_VISIBLE_DEVICES" in os.environ:
        del capabilities[len(os.environ["CUDA_VISIBLE_DEVICES"].replace(",", " ").split()) :]
    if not capabilities or not (BUILD / "liblockstep-cuda.so").exists():
        (pytest.fail if REQUIRED else pytest.skip)("needs an NVIDIA GPU and the CUDA module")
    return Gpus(len(capabilities), capability=min(capabilities))


# Every kind of kernel, on whole octets of channels and on ragged ones. An epoch is two batches of
# five micro-batches and a short one.
EVERY_LAYER = """
model:
  norm_group: 4
  layers:
    - conv: {{out: 8, kernel: 3, padding: 1, bias: false}}
    - batchnorm
    - relu
    - maxpool: {{kernel: 3, stride: 2, padding: 1}}
    - residual:
        layers:
          - conv: {{out: 8, kernel: 3, padding: 1, groups: 8}}
          - silu
          - conv: {{out: 8, kernel: 1, bias: false}}
          - batchnorm
    - relu6
    - conv: {{out: 6, kernel: 3, padding: 1, groups: 2}}
    - groupnorm: {{groups: 2}}
    - gelu
    - maxpool: {{kernel: 2, stride: 1}}
    - avgpool: {{kernel: 2}}
    - flatten
    - dropout: {{p: 0.1}}
    - linear: {{out: classes}}
data:
  train: {train}
  validation: {validation}
  augment: {{flip: true, crop_padding: 1, cutout: 2}}
training:
  epochs: 2
  batch_size: 20
  micro_batch: 4
  learning_rate: 0.02
  weight_decay: 0.01
  label_smoothing: 0.1
  clip_norm: 2
run:
  log_every: 1
"""


def write_config(folder):
    path = folder / "every_layer.yaml"
    path.write_text(
        EVERY_LAYER.format(
            train=write_h5(folder / "train.h5", *images(46)),
            validation=write_h5(folder / "validation.h5", *images(10, seed=1)),
        )
    )
    return path
