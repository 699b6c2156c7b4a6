# ResNet-20 for 32x32 images (He et al., 2015), with projection shortcuts.
- conv: {name: conv1, out: 16, kernel: 3, padding: 1, bias: false, init: kaiming}
- batchnorm: {name: bn1}
- relu

- residual:
    name: layer1.0
    layers: &block1
      - conv: {name: conv1, out: 16, kernel: 3, padding: 1, bias: false, init: kaiming}
      - batchnorm: {name: bn1}
      - relu
      - conv: {name: conv2, out: 16, kernel: 3, padding: 1, bias: false, init: kaiming}
      - batchnorm: {name: bn2}
- relu
- residual: {name: layer1.1, layers: *block1}
- relu
- residual: {name: layer1.2, layers: *block1}
- relu

- residual:
    name: layer2.0
    layers:
      - conv: {name: conv1, out: 32, kernel: 3, stride: 2, padding: 1, bias: false, init: kaiming}
      - batchnorm: {name: bn1}
      - relu
      - conv: {name: conv2, out: 32, kernel: 3, padding: 1, bias: false, init: kaiming}
      - batchnorm: {name: bn2}
    shortcut:
      - conv: {name: downsample.0, out: 32, kernel: 1, stride: 2, bias: false, init: kaiming}
      - batchnorm: {name: downsample.1}
- relu
- residual:
    name: layer2.1
    layers: &block2
      - conv: {name: conv1, out: 32, kernel: 3, padding: 1, bias: false, init: kaiming}
      - batchnorm: {name: bn1}
      - relu
      - conv: {name: conv2, out: 32, kernel: 3, padding: 1, bias: false, init: kaiming}
      - batchnorm: {name: bn2}
- relu
- residual: {name: layer2.2, layers: *block2}
- relu

- residual:
    name: layer3.0
    layers:
      - conv: {name: conv1, out: 64, kernel: 3, stride: 2, padding: 1, bias: false, init: kaiming}
      - batchnorm: {name: bn1}
      - relu
      - conv: {name: conv2, out: 64, kernel: 3, padding: 1, bias: false, init: kaiming}
      - batchnorm: {name: bn2}
    shortcut:
      - conv: {name: downsample.0, out: 64, kernel: 1, stride: 2, bias: false, init: kaiming}
      - batchnorm: {name: downsample.1}
- relu
- residual:
    name: layer3.1
    layers: &block3
      - conv: {name: conv1, out: 64, kernel: 3, padding: 1, bias: false, init: kaiming}
      - batchnorm: {name: bn1}
      - relu
      - conv: {name: conv2, out: 64, kernel: 3, padding: 1, bias: false, init: kaiming}
      - batchnorm: {name: bn2}
- relu
- residual: {name: layer3.2, layers: *block3}
- relu

- global_avgpool
- linear: {name: fc, out: classes}
