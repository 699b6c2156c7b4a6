# Fine-tunes an ImageNet ResNet-18 on photos, kept in a folder for each class. The new last layer
# learns alone for one epoch, and then every layer does. docs/finetuning.md gives the reasons.
#
#   lockstep train finetune weights=resnet18.safetensors train=photos
model:
  preset: resnet18
  weights: resnet18.safetensors
  freeze: [conv1, bn1, layer1, layer2, layer3, layer4]
  unfreeze_epoch: 2
  unfreeze_warmup: 500
  freeze_statistics: true
data:
  train: photos
  validation_split: 0.2
  image_size: 224
  augment: {flip: true, crop_padding: 12, erase: 0.25}
training:
  epochs: 10
  batch_size: 32
  optimizer: lars
  trust_coefficient: 0.15
  learning_rate: 0.005
  layer_rates: {last_layer: 10}
  weight_decay: 0.0001
  no_decay: [norm, bias, last_layer]
  clip_norm: 1
  schedule: cosine
