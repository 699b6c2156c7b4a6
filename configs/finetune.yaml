# Fine-tunes an ImageNet ResNet-18 on photos, kept in a folder for each class. The new last layer
# learns alone for two epochs, and then every layer does. docs/finetuning.md gives the reasons.
#
#   lockstep train finetune weights=resnet18.safetensors train=photos
model:
  preset: resnet18
  weights: resnet18.safetensors
  freeze: [conv1, bn1, layer1, layer2, layer3, layer4]
  unfreeze_epoch: 3
  freeze_statistics: true
data:
  train: photos
  validation_split: 0.2
  image_size: 224
  augment: {flip: true, resized_crop: 0.6}
training:
  epochs: 6
  batch_size: 32
  optimizer: lamb
  learning_rate: 0.0004
  layer_rates: {last_layer: 50}
  weight_decay: 0.01
  no_decay: [norm, bias, last_layer]
  schedule: cosine
