# ResNet-50 on a g4dn.2xlarge. Its "32 GB" is the host's RAM; its T4 has 14.76 GiB.
# Give the data as train=. See docs/memory.md.
model:
  preset: resnet50
  classes: 1000
data:
  shape: [3, 224, 224]
  augment: {flip: true, resized_crop: true}
training:
  epochs: 90
  batch_size: 512
  learning_rate: 0.2
  weight_decay: 0.0001
  schedule: cosine
  warmup_epochs: 5
  precision: fp16
memory:
  host: 30GB
