# Fine-tunes an ImageNet ResNet-18 on photos, kept in a folder for each class. The new last layer
# learns alone for three epochs, and then every layer does. docs/finetuning.md says more.
#
#   lockstep train finetune weights=resnet18.safetensors train=photos
model:
  preset: resnet18
  weights: resnet18.safetensors
  freeze: [conv1, bn1, layer1, layer2, layer3, layer4]
  unfreeze_epoch: 4
  norm_group: 16
data:
  train: photos
  validation_split: 0.2
  image_size: 224
  augment: {flip: true, resized_crop: true}
training:
  epochs: 6
  batch_size: 32
  optimizer: adamw
  learning_rate: 0.002
  weight_decay: 0.01
  schedule: cosine
