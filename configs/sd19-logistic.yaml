# Logistic regression on NIST Special Database 19: 128x128 characters in 62 classes, 13 GB in all.
# Give the data as train=FILE.h5. See docs/memory.md.
model:
  classes: 62
  layers:
    - flatten
    - linear: {out: classes}
data:
  shape: [1, 128, 128]
training:
  epochs: 5
  batch_size: 256
  learning_rate: 0.001
memory:
  host: 128MiB
run:
  backend: cpu
  log_every: 100
