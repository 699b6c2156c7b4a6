"""The GPUs that a test can run on: the stand-in's, and this host's own."""

import json
import os
import re
import shutil
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from harness import BUILD, images, lockstep, overrides, run, train, write_h5

MODULES = BUILD / "tests" / "cuda" / "modules"
REQUIRED = "LOCKSTEP_REQUIRE_GPU" in os.environ
FASHION_MNIST = Path(os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist"))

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

    def shared(self):
        """The first GPU, for two ranks that NCCL takes to be on two hosts."""
        module = self.env["LD_LIBRARY_PATH"].split(":")[0] if self.env else BUILD
        env = self.env | {
            "LD_LIBRARY_PATH": library_path(MODULES / "one_gpu", self.env or os.environ),
            "LOCKSTEP_WRAPPED_MODULE": f"{module}/liblockstep-cuda.so",
            "NCCL_SOCKET_IFNAME": "lo",
            "NCCL_IB_DISABLE": "1",
        }
        return Gpus(2, env, self.capability)


def library_path(first, environment):
    return f"{first}:{environment.get('LD_LIBRARY_PATH', '')}".rstrip(":")


def standin(module="standin", **variables):
    """The stand-in, or one with a planted fault. standin/standin.h lists the variables."""
    if not (MODULES / module).exists():
        pytest.skip("the stand-in needs the headers of CUDA and NCCL, and cuDNN")
    path = library_path(MODULES / module, os.environ)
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
    - residual:
        layers: [conv: {{out: 8, kernel: 1, bias: false}}, batchnorm]
        shortcut: [conv: {{out: 8, kernel: 1, bias: false}}, batchnorm]
    - relu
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
  precision: fp32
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


def pack_fashion_mnist(folder):
    """The settings that name the real data set, packed."""
    files = {"train": folder / "train.h5", "validation": folder / "test.h5"}
    for path, prefix in zip(files.values(), ["train", "t10k"], strict=True):
        inputs = FASHION_MNIST / f"{prefix}-images-idx3-ubyte.gz"
        labels = FASHION_MNIST / f"{prefix}-labels-idx1-ubyte.gz"
        lockstep("pack", inputs, "--labels", labels, "--out", path)
    return files


def launches_of_a_step(config, folder, **settings):
    """How many kernels the stand-in ran for the second step, and how many the plan says."""
    counts, env = [], standin(LOCKSTEP_STANDIN_COUNT="1").env
    for steps in (1, 2):
        words = overrides(output=folder, backend="cuda", validation=None, steps=steps, **settings)
        stderr = lockstep("train", config, *words, "--restart", env=env).stderr
        counts.append(int(re.search(r"stand-in ran (\d+)", stderr)[1]))
        summary = json.loads((folder / "summary.json").read_text())
        assert summary["redone_steps"] == 1
    return counts[1] - counts[0], summary["plan"]["kernels_per_step"]
