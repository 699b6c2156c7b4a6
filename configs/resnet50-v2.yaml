# ResNet-50 on ImageNet by torchvision's second recipe, for which it reports 80.9%. This config has
# not been run to the end. docs/recipes.md says where it differs.
#
#   lockstep train resnet50-v2 train=imagenet/train validation=imagenet/val
model:
  preset: resnet50
  norm_group: 128
data:
  image_size: 224
  resize: 232
  train_size: 176
  normalize: imagenet
  augment: {resized_crop: true, flip: true, trivial_augment: true, erase: 0.1}
training:
  epochs: 600
  batch_size: 1024
  learning_rate: 0.5
  schedule: cosine
  warmup_epochs: 5
  weight_decay: 0.00002
  no_decay: [norm]
  label_smoothing: 0.1
  mixup: 0.2
  cutmix: 1.0
  ema: 0.999966
  best_by: accuracy
