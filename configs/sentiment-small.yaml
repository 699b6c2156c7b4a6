# A small LSTM that learns a few thousand reviews in seconds. docs/text.md packs the data.
model:
  layers:
    - embedding: {vocabulary: 5000, out: 32}
    - lstm: {hidden: 32}
    - sequence_pool: {mode: mean}
    - linear: {out: classes}
data:
  train: data/reviews/train.h5
  validation: data/reviews/test.h5
  max_length: 400
training:
  epochs: 6
  batch_size: 32
  optimizer: adamw
  learning_rate: 0.01
  weight_decay: 0.01
  schedule: cosine
run:
  log_every: 125
