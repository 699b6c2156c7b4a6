# A nine-layer residual network that passes 94% on Fashion-MNIST. scripts/quickstart packs the data.
model:
  layers:
    - conv: {out: 32, kernel: 3, padding: 1, bias: false}
    - batchnorm
    - relu
    - conv: {out: 64, kernel: 3, padding: 1, bias: false}
    - batchnorm
    - relu
    - maxpool: {kernel: 2}
    - residual:
        layers:
          - conv: {out: 64, kernel: 3, padding: 1, bias: false}
          - batchnorm
          - relu
          - conv: {out: 64, kernel: 3, padding: 1, bias: false}
          - batchnorm
    - relu
    - conv: {out: 128, kernel: 3, padding: 1, bias: false}
    - batchnorm
    - relu
    - maxpool: {kernel: 2}
    - residual:
        layers:
          - conv: {out: 128, kernel: 3, padding: 1, bias: false}
          - batchnorm
          - relu
          - conv: {out: 128, kernel: 3, padding: 1, bias: false}
          - batchnorm
    - relu
    - global_avgpool
    - linear: {out: classes}
  norm_group: 64
data:
  train: data/fashion-mnist/train.h5
  validation: data/fashion-mnist/test.h5
  augment: {flip: true, crop_padding: 1}
training:
  epochs: 16
  batch_size: 128
  learning_rate: 0.1
  nesterov: true
  weight_decay: 0.0005
  schedule: cosine
  warmup_epochs: 1
  label_smoothing: 0.1
run:
  log_every: 200
