# A three-layer LSTM that classifies reviews of up to 1,000 words, with the gradient of all of
# them. It fits host=512MiB, or device=2GiB on a GPU. docs/text.md packs the data.
#
# It is set up for fine-tuning: add weights=FILE. The first epoch then fits the new head alone, and
# the plan already holds the memory that the other layers need from the second.
# From fresh weights, add freeze=[] unfreeze_epoch=null.
model:
  layers:
    - embedding: {vocabulary: 20000, out: 200, name: embedding}
    - lstm: {hidden: 500, layers: 3, dropout: 0.3, name: lstm}
    - sequence_pool: {mode: mean}
    - dropout: {p: 0.1}
    - linear: {out: 2, name: head}
  freeze: [embedding, lstm]
  unfreeze_epoch: 2
data:
  train: data/reviews/train.h5
  validation: data/reviews/test.h5
  max_length: 1000
training:
  epochs: 5
  batch_size: 64
  optimizer: adamw
  learning_rate: 0.001
  weight_decay: 0.01
  schedule: cosine
  clip_norm: 1
