# Segments images: HDF5 with `raw` and `label`, TIFFs, or images/ beside masks/. For volumes, give
# a patch of three numbers. docs/masks.md says more.
#
#   lockstep train unet train=cells.h5:train validation=cells.h5:test
#   lockstep train unet train=scans validation_split=0.2 patch=[64,64,64] batch_size=2
model:
  preset: unet
data:
  train: data
  patch: 128
  patches_per_epoch: 400
  foreground: 0.33
  augment: {flip: true, vertical_flip: true, rotate90: true}
training:
  epochs: 20
  batch_size: 8
  loss: [cross_entropy, dice]
  optimizer: adamw
  learning_rate: 0.002
  weight_decay: 0.0001
  schedule: cosine
