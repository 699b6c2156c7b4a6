# Fine-tuning whose memory need jumps at epoch 3, when the trunk starts to learn. The plan is for
# that epoch from the start. Give train=, validation= and weights=. See docs/memory.md.
model:
  preset: resnet50
  freeze: [conv1, bn1, layer1, layer2, layer3, layer4]
  unfreeze_epoch: 3
data:
  shape: [3, 224, 224]
training:
  epochs: 6
  batch_size: 64
  optimizer: adamw
  learning_rate: 0.0001
memory:
  host: 2GiB
run:
  backend: cpu
