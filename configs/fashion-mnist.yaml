# A small CNN for Fashion-MNIST. scripts/quickstart packs the data and trains it.
model:
  layers:
    - conv: {out: 32, kernel: 3, padding: 1, bias: false}
    - batchnorm
    - relu
    - maxpool: {kernel: 2}
    - conv: {out: 64, kernel: 3, padding: 1, bias: false}
    - batchnorm
    - relu
    - maxpool: {kernel: 2}
    - flatten
    - linear: {out: 128}
    - relu
    - linear: {out: classes}
data:
  train: data/fashion-mnist/train.h5
  validation: data/fashion-mnist/test.h5
training:
  epochs: 3
  batch_size: 128
  learning_rate: 0.05
  schedule: cosine
run:
  log_every: 100
