"""Small networks that between them use every layer and every fusion."""

import json

import yaml


def write_config(path, layers, **sections):
    plain = json.loads(json.dumps(sections, default=str))
    path.write_text(yaml.safe_dump({"model": {"layers": layers}} | plain))
    return path


RESIDUAL = yaml.safe_load("""
- conv: {out: 8, kernel: 3, padding: 1, bias: false}
- batchnorm
- relu
- maxpool: {kernel: 3, stride: 2, padding: 1}
- residual:
    layers:
      - conv: {out: 8, kernel: 3, padding: 1, bias: false}
      - batchnorm
      - relu
      - conv: {out: 8, kernel: 3, padding: 1, bias: false}
      - batchnorm
- relu
- residual:
    layers:
      - conv: {out: 24, kernel: 3, stride: 2, padding: 1, bias: false}
      - batchnorm
      - relu
      - conv: {out: 24, kernel: 3, padding: 1, bias: false}
      - batchnorm
    shortcut:
      - conv: {out: 24, kernel: 1, stride: 2, bias: false}
      - batchnorm
- relu
- global_avgpool
- linear: {out: classes}
""")

MIXED = yaml.safe_load("""
- conv: {out: 12, kernel: [3, 2], stride: [1, 2], padding: [2, 1], dilation: [2, 1], groups: 3}
- groupnorm: {groups: 4}
- gelu
- residual:
    layers:
      - conv: {out: 12, kernel: 3, padding: 1, groups: 12, bias: false}
      - batchnorm: {momentum: 0.3, eps: 0.001}
      - relu6
      - conv: {out: 12, kernel: 1, bias: false}
      - batchnorm
- silu
- residual: {layers: [conv: {out: 12, kernel: 1}], shortcut: [relu]}
- relu
- maxpool: {kernel: 2}
- avgpool: {kernel: 3, stride: 2, padding: 1}
- flatten
- relu
- linear: {out: 16}
- residual: {layers: [linear: {out: 16}, gelu]}
- linear: {out: classes, bias: false}
""")

REORDERED = yaml.safe_load("""
- conv: {out: 4, kernel: 3, stride: 3, bias: false}
- flatten
- batchnorm
- silu
- linear: {out: classes}
""")

SIGNAL = yaml.safe_load("""
- conv: {out: 6, kernel: 5, stride: 2, padding: 2, bias: false}
- batchnorm
- relu
- maxpool: {kernel: 2}
- conv: {out: 6, kernel: 3, dilation: 2}
- avgpool: {kernel: 2}
- flatten
- linear: {out: classes}
""")

U_NET = yaml.safe_load("""
- conv: {out: 6, kernel: 4, padding: same}
- instancenorm: {affine: true}
- prelu
- leaky_relu: {slope: 0.2}
- concat:
    layers:
      - maxpool: {kernel: 3, stride: 2, padding: same}
      - concat:
          layers:
            - conv: {out: 8, kernel: 3, stride: 2, padding: same}
            - layernorm
            - hardswish
            - conv_transpose: {out: 4, kernel: 3, stride: 2, padding: 1, output_padding: 1}
          shortcut: [instancenorm, tanh]
      - conv_transpose: {out: 4, kernel: 5, stride: 2, padding: same, groups: 2, bias: false}
      - leaky_relu
- avgpool: {kernel: 3, stride: 2, padding: same}
- residual: {layers: [upsample: {mode: linear}, sigmoid], shortcut: [upsample, hardsigmoid]}
- conv: {out: 5, kernel: 2, stride: 3, dilation: 2, padding: same}
- mish
- prelu: {per_channel: true}
- flatten
- layernorm: {eps: 0.001}
- linear: {out: classes}
""")

LINEAR = ["flatten", {"linear": {"out": "classes"}}]

WITH_DROPOUT = [*RESIDUAL[:-1], {"dropout": {"p": 0.25}}, RESIDUAL[-1]]
