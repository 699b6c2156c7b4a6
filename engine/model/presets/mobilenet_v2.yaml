# MobileNetV2 (Sandler et al., 2018), with torchvision's shapes and names.
- conv: {name: features.0.0, out: 32, kernel: 3, stride: 2, padding: 1, bias: false, init: kaiming}
- batchnorm: {name: features.0.1}
- relu6

- conv: {name: features.1.conv.0.0, out: 32, kernel: 3, padding: 1, groups: 32, bias: false, init: kaiming}
- batchnorm: {name: features.1.conv.0.1}
- relu6
- conv: {name: features.1.conv.1, out: 16, kernel: 1, bias: false, init: kaiming}
- batchnorm: {name: features.1.conv.2}

- conv: {name: features.2.conv.0.0, out: 96, kernel: 1, bias: false, init: kaiming}
- batchnorm: {name: features.2.conv.0.1}
- relu6
- conv: {name: features.2.conv.1.0, out: 96, kernel: 3, stride: 2, padding: 1, groups: 96, bias: false, init: kaiming}
- batchnorm: {name: features.2.conv.1.1}
- relu6
- conv: {name: features.2.conv.2, out: 24, kernel: 1, bias: false, init: kaiming}
- batchnorm: {name: features.2.conv.3}
- residual:
    name: features.3
    layers:
      - conv: {name: conv.0.0, out: 144, kernel: 1, bias: false, init: kaiming}
      - batchnorm: {name: conv.0.1}
      - relu6
      - conv: {name: conv.1.0, out: 144, kernel: 3, padding: 1, groups: 144, bias: false, init: kaiming}
      - batchnorm: {name: conv.1.1}
      - relu6
      - conv: {name: conv.2, out: 24, kernel: 1, bias: false, init: kaiming}
      - batchnorm: {name: conv.3}

- conv: {name: features.4.conv.0.0, out: 144, kernel: 1, bias: false, init: kaiming}
- batchnorm: {name: features.4.conv.0.1}
- relu6
- conv: {name: features.4.conv.1.0, out: 144, kernel: 3, stride: 2, padding: 1, groups: 144, bias: false, init: kaiming}
- batchnorm: {name: features.4.conv.1.1}
- relu6
- conv: {name: features.4.conv.2, out: 32, kernel: 1, bias: false, init: kaiming}
- batchnorm: {name: features.4.conv.3}
- residual:
    name: features.5
    layers: &block32
      - conv: {name: conv.0.0, out: 192, kernel: 1, bias: false, init: kaiming}
      - batchnorm: {name: conv.0.1}
      - relu6
      - conv: {name: conv.1.0, out: 192, kernel: 3, padding: 1, groups: 192, bias: false, init: kaiming}
      - batchnorm: {name: conv.1.1}
      - relu6
      - conv: {name: conv.2, out: 32, kernel: 1, bias: false, init: kaiming}
      - batchnorm: {name: conv.3}
- residual: {name: features.6, layers: *block32}

- conv: {name: features.7.conv.0.0, out: 192, kernel: 1, bias: false, init: kaiming}
- batchnorm: {name: features.7.conv.0.1}
- relu6
- conv: {name: features.7.conv.1.0, out: 192, kernel: 3, stride: 2, padding: 1, groups: 192, bias: false, init: kaiming}
- batchnorm: {name: features.7.conv.1.1}
- relu6
- conv: {name: features.7.conv.2, out: 64, kernel: 1, bias: false, init: kaiming}
- batchnorm: {name: features.7.conv.3}
- residual:
    name: features.8
    layers: &block64
      - conv: {name: conv.0.0, out: 384, kernel: 1, bias: false, init: kaiming}
      - batchnorm: {name: conv.0.1}
      - relu6
      - conv: {name: conv.1.0, out: 384, kernel: 3, padding: 1, groups: 384, bias: false, init: kaiming}
      - batchnorm: {name: conv.1.1}
      - relu6
      - conv: {name: conv.2, out: 64, kernel: 1, bias: false, init: kaiming}
      - batchnorm: {name: conv.3}
- residual: {name: features.9, layers: *block64}
- residual: {name: features.10, layers: *block64}

- conv: {name: features.11.conv.0.0, out: 384, kernel: 1, bias: false, init: kaiming}
- batchnorm: {name: features.11.conv.0.1}
- relu6
- conv: {name: features.11.conv.1.0, out: 384, kernel: 3, padding: 1, groups: 384, bias: false, init: kaiming}
- batchnorm: {name: features.11.conv.1.1}
- relu6
- conv: {name: features.11.conv.2, out: 96, kernel: 1, bias: false, init: kaiming}
- batchnorm: {name: features.11.conv.3}
- residual:
    name: features.12
    layers: &block96
      - conv: {name: conv.0.0, out: 576, kernel: 1, bias: false, init: kaiming}
      - batchnorm: {name: conv.0.1}
      - relu6
      - conv: {name: conv.1.0, out: 576, kernel: 3, padding: 1, groups: 576, bias: false, init: kaiming}
      - batchnorm: {name: conv.1.1}
      - relu6
      - conv: {name: conv.2, out: 96, kernel: 1, bias: false, init: kaiming}
      - batchnorm: {name: conv.3}
- residual: {name: features.13, layers: *block96}

- conv: {name: features.14.conv.0.0, out: 576, kernel: 1, bias: false, init: kaiming}
- batchnorm: {name: features.14.conv.0.1}
- relu6
- conv: {name: features.14.conv.1.0, out: 576, kernel: 3, stride: 2, padding: 1, groups: 576, bias: false, init: kaiming}
- batchnorm: {name: features.14.conv.1.1}
- relu6
- conv: {name: features.14.conv.2, out: 160, kernel: 1, bias: false, init: kaiming}
- batchnorm: {name: features.14.conv.3}
- residual:
    name: features.15
    layers: &block160
      - conv: {name: conv.0.0, out: 960, kernel: 1, bias: false, init: kaiming}
      - batchnorm: {name: conv.0.1}
      - relu6
      - conv: {name: conv.1.0, out: 960, kernel: 3, padding: 1, groups: 960, bias: false, init: kaiming}
      - batchnorm: {name: conv.1.1}
      - relu6
      - conv: {name: conv.2, out: 160, kernel: 1, bias: false, init: kaiming}
      - batchnorm: {name: conv.3}
- residual: {name: features.16, layers: *block160}

- conv: {name: features.17.conv.0.0, out: 960, kernel: 1, bias: false, init: kaiming}
- batchnorm: {name: features.17.conv.0.1}
- relu6
- conv: {name: features.17.conv.1.0, out: 960, kernel: 3, padding: 1, groups: 960, bias: false, init: kaiming}
- batchnorm: {name: features.17.conv.1.1}
- relu6
- conv: {name: features.17.conv.2, out: 320, kernel: 1, bias: false, init: kaiming}
- batchnorm: {name: features.17.conv.3}

- conv: {name: features.18.0, out: 1280, kernel: 1, bias: false, init: kaiming}
- batchnorm: {name: features.18.1}
- relu6
- global_avgpool
- dropout: {p: 0.2}
- linear: {name: classifier.1, out: classes, init: small}
