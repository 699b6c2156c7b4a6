# A wide CNN for 28x28 digits. Given 28,000 images at once, its first two layers alone would make
# 10 GiB of activations; predict streams them. Give the data as train=FILE.h5. See docs/memory.md.
model:
  classes: 10
  layers:
    - conv: {out: 64, kernel: 5, padding: 2}
    - relu
    - conv: {out: 64, kernel: 5, padding: 2}
    - relu
    - maxpool: {kernel: 2}
    - conv: {out: 128, kernel: 3, padding: 1}
    - relu
    - maxpool: {kernel: 2}
    - flatten
    - linear: {out: 256}
    - relu
    - dropout: {p: 0.5}
    - linear: {out: classes}
data:
  shape: [1, 28, 28]
training:
  epochs: 5
  optimizer: adam
  learning_rate: 0.001
memory:
  device: 4GB
