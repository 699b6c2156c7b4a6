# What the self-test trains for one step. With these settings a weight moves by its gradient.
model:
  classes: 10
  norm_group: 4
  layers:
    - conv: {out: 16, kernel: 3, padding: 1, bias: false}
    - batchnorm
    - relu
    - maxpool: {kernel: 2}
    - residual:
        layers:
          - conv: {out: 16, kernel: 3, padding: 1, groups: 16}
          - groupnorm: {groups: 4}
          - silu
          - conv: {out: 16, kernel: 3, padding: 1}
    - gelu
    - flatten
    - dropout: {p: 0.25}
    - linear: {out: 1024}
    - silu
    - linear: {out: classes}
data:
  shape: [3, 16, 16]
  mean: 0.5
  std: 0.25
  validation_split: 0.5 # so that inference is planned too
  shuffle: false
  shuffle_buffer: 1MiB
training:
  micro_batch: 4
  learning_rate: 1
  momentum: 0
  precision: fp32
memory:
  shard_optimizer: false
run:
  timeout: 1min
