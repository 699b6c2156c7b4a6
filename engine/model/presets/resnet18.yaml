# ResNet-18 (He et al., 2015), with torchvision's shapes and names.
- conv: {name: conv1, out: 64, kernel: 7, stride: 2, padding: 3, bias: false, init: kaiming}
- batchnorm: {name: bn1}
- relu
- maxpool: {kernel: 3, stride: 2, padding: 1}

- residual:
    name: layer1.0
    layers: &block1
      - conv: {name: conv1, out: 64, kernel: 3, padding: 1, bias: false, init: kaiming}
      - batchnorm: {name: bn1}
      - relu
      - conv: {name: conv2, out: 64, kernel: 3, padding: 1, bias: false, init: kaiming}
      - batchnorm: {name: bn2}
- relu
- residual: {name: layer1.1, layers: *block1}
- relu

- residual:
    name: layer2.0
    layers:
      - conv: {name: conv1, out: 128, kernel: 3, stride: 2, padding: 1, bias: false, init: kaiming}
      - batchnorm: {name: bn1}
      - relu
      - conv: {name: conv2, out: 128, kernel: 3, padding: 1, bias: false, init: kaiming}
      - batchnorm: {name: bn2}
    shortcut:
      - conv: {name: downsample.0, out: 128, kernel: 1, stride: 2, bias: false, init: kaiming}
      - batchnorm: {name: downsample.1}
- relu
- residual:
    name: layer2.1
    layers:
      - conv: {name: conv1, out: 128, kernel: 3, padding: 1, bias: false, init: kaiming}
      - batchnorm: {name: bn1}
      - relu
      - conv: {name: conv2, out: 128, kernel: 3, padding: 1, bias: false, init: kaiming}
      - batchnorm: {name: bn2}
- relu

- residual:
    name: layer3.0
    layers:
      - conv: {name: conv1, out: 256, kernel: 3, stride: 2, padding: 1, bias: false, init: kaiming}
      - batchnorm: {name: bn1}
      - relu
      - conv: {name: conv2, out: 256, kernel: 3, padding: 1, bias: false, init: kaiming}
      - batchnorm: {name: bn2}
    shortcut:
      - conv: {name: downsample.0, out: 256, kernel: 1, stride: 2, bias: false, init: kaiming}
      - batchnorm: {name: downsample.1}
- relu
- residual:
    name: layer3.1
    layers:
      - conv: {name: conv1, out: 256, kernel: 3, padding: 1, bias: false, init: kaiming}
      - batchnorm: {name: bn1}
      - relu
      - conv: {name: conv2, out: 256, kernel: 3, padding: 1, bias: false, init: kaiming}
      - batchnorm: {name: bn2}
- relu

- residual:
    name: layer4.0
    layers:
      - conv: {name: conv1, out: 512, kernel: 3, stride: 2, padding: 1, bias: false, init: kaiming}
      - batchnorm: {name: bn1}
      - relu
      - conv: {name: conv2, out: 512, kernel: 3, padding: 1, bias: false, init: kaiming}
      - batchnorm: {name: bn2}
    shortcut:
      - conv: {name: downsample.0, out: 512, kernel: 1, stride: 2, bias: false, init: kaiming}
      - batchnorm: {name: downsample.1}
- relu
- residual:
    name: layer4.1
    layers:
      - conv: {name: conv1, out: 512, kernel: 3, padding: 1, bias: false, init: kaiming}
      - batchnorm: {name: bn1}
      - relu
      - conv: {name: conv2, out: 512, kernel: 3, padding: 1, bias: false, init: kaiming}
      - batchnorm: {name: bn2}
- relu

- global_avgpool
- linear: {name: fc, out: classes}
