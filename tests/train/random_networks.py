"""Seeded networks, large enough for every kind of kernel to be shared among threads."""

ACTIVATIONS = ["relu", "relu6", "gelu", "silu"]


def convolution(random, channels, keeps_shape):
    size = random.choice([1, 3, 3, 5])
    out = channels if keeps_shape else random.choice([12, 16, 20, 32, 48])
    options = {"out": out, "kernel": size, "padding": size // 2, "bias": random.random() < 0.5}
    if not keeps_shape and random.random() < 0.3:
        options["stride"] = 2
    if channels % 4 == 0 and random.random() < 0.4:
        options["groups"] = channels if out == channels else random.choice([2, 4])
    return {"conv": options}, out


def block(random, channels, keeps_shape=False):
    layer, channels = convolution(random, channels, keeps_shape)
    norm = random.choice([["batchnorm"], ["batchnorm"], [{"groupnorm": {"groups": 4}}], []])
    return [layer, *norm, random.choice(ACTIVATIONS)], channels


def image_network(random, channels):
    layers = []
    for _ in range(random.randint(2, 3)):
        more, channels = block(random, channels)
        layers += more
        if random.random() < 0.4:
            layers.append({"residual": {"layers": block(random, channels, True)[0]}})
        if random.random() < 0.4:
            kind = random.choice(["maxpool", "avgpool"])
            layers.append({kind: {"kernel": 3, "stride": 2, "padding": 1}})
    layers.append(random.choice(["flatten", "global_avgpool"]))
    if random.random() < 0.5:
        layers += [{"linear": {"out": 40}}, "batchnorm", "relu", {"dropout": {"p": 0.2}}]
    return [*layers, {"linear": {"out": "classes"}}]


def token_network(random):
    recurrent = [{"lstm": {"hidden": random.randint(40, 90)}} for _ in range(random.randint(1, 2))]
    return [
        {"embedding": {"out": random.randint(20, 70)}},
        *recurrent,
        {"sequence_pool": {"mode": random.choice(["last", "mean", "max"])}},
        {"linear": {"out": "classes"}},
    ]
