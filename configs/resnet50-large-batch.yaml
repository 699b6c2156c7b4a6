# ResNet-50 on ImageNet with LARS and batches of 32,768, as in TensorFlow's models for TPUs. This
# config has not been run to the end. docs/recipes.md says where it differs.
#
#   lockstep train resnet50-large-batch train=imagenet/train validation=imagenet/val
model:
  preset: resnet50
  norm_group: 128
data:
  image_size: 224
  normalize: imagenet
  drop_last: true
  augment: {resized_crop: true, flip: true}
training:
  epochs: 91
  batch_size: 32768
  optimizer: lars
  learning_rate: 34
  schedule: poly
  warmup_epochs: 12
  weight_decay: 0.0001
  no_decay: [norm, bias]
  label_smoothing: 0.1
  best_by: accuracy
