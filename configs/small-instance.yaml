# A plain CNN whose batch of 256 photos needs far more than a 7.5 GiB instance has, if it is run
# whole. Give the data as train=FILE.h5. See docs/memory.md.
model:
  classes: 10
  layers:
    - conv: {out: 64, kernel: 3, padding: 1}
    - relu
    - conv: {out: 64, kernel: 3, padding: 1}
    - relu
    - maxpool: {kernel: 2}
    - conv: {out: 128, kernel: 3, padding: 1}
    - relu
    - maxpool: {kernel: 2}
    - conv: {out: 128, kernel: 3, padding: 1}
    - relu
    - maxpool: {kernel: 2}
    - flatten
    - linear: {out: 512}
    - relu
    - dropout: {p: 0.5}
    - linear: {out: classes}
data:
  shape: [3, 224, 224]
training:
  epochs: 10
  batch_size: 256
  optimizer: adam
  learning_rate: 0.0001
memory:
  host: 7GiB
  shard_optimizer: true
run:
  backend: cpu
