model:
  layers:
    - conv: {out: 2, kernel: 3}
    - batchnorm
    - relu
    - flatten
    - linear: {out: classes}
data:
  train: data.h5
training:
  epochs: 3
  batch_size: 8
  optimizer: adam
  learning_rate: 0.02
run:
  backend: reference
  threads: 1
  log_every: 1
