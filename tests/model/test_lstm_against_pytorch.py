"""Three steps on sequences of mixed lengths, beside PyTorch in double precision."""

import networks
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from harness import lockstep, metrics, read_safetensors, train, write_h5, write_safetensors
from texts import CLASSES, EMBEDDING, HEAD, classifier, sequences, write_config

BATCH, RATE, LONGEST = 8, 0.2, 50  # four segments, the last of which reaches past the end
LSTM = {"lstm": {"hidden": 7}}
MAX = {"sequence_pool": {"mode": "max"}}

MODELS = {
    "mean": classifier("mean"),
    "max": classifier("max"),
    "last": classifier("last"),
    "bag of words": [EMBEDDING, {"sequence_pool": {"mode": "mean"}}, HEAD],
    "step by step": [
        EMBEDDING,
        {"residual": {"layers": [LSTM, "gelu"]}},
        {"linear": {"out": 9}},
        "relu",
        LSTM,
        MAX,
        HEAD,
    ],
    "gated": [
        EMBEDDING,
        "layernorm",
        {"concat": {"layers": [LSTM, "tanh"]}},
        "hardswish",
        "prelu",
        MAX,
        HEAD,
    ],
    "convolution": [EMBEDDING, {"conv": {"out": 6, "kernel": 3, "padding": 1}}, LSTM, MAX, HEAD],
    "two pools": [
        EMBEDDING,
        LSTM,
        {"residual": {"layers": [MAX], "shortcut": [{"sequence_pool": {"mode": "last"}}]}},
        HEAD,
    ],
    "flattened": [EMBEDDING, LSTM, "flatten", HEAD],
}


def tensors_of(model):
    return {name: tensor.numpy().astype(np.float32) for name, tensor in model.state_dict().items()}


def train_in_pytorch(model, tokens, labels, settings):
    for module in model.modules():
        module.bptt = settings.get("bptt", 0)
    optimizer = torch.optim.SGD(model.parameters(), RATE, momentum=0.9)
    losses = []
    for epoch in range(1, settings.get("epochs", 1) + 1):
        frozen = settings.get("freeze", []) if epoch < settings.get("unfreeze_epoch", 99) else []
        for name, parameter in model.named_parameters():
            parameter.requires_grad = name.split(".")[0] not in frozen
        for inputs, targets in zip(tokens.split(BATCH), labels.split(BATCH), strict=True):
            optimizer.zero_grad(set_to_none=True)
            loss = F.cross_entropy(model(inputs), targets)
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
    return losses


def compare(folder, layers, **settings):
    """The last batch is short, and the validation data is longer than any training sample."""
    whole = any(kind in str(layers) for kind in ("flatten", "conv", "residual"))
    training, other = sequences(21, LONGEST), sequences(9, LONGEST if whole else 90, seed=1)
    torch.manual_seed(0)
    model = networks.build(
        {"model": {"layers": layers, "classes": CLASSES}, "data": {"shape": [1, LONGEST]}}
    )
    start = tensors_of(model)
    files = {
        "train": write_h5(folder / "train.h5", *training),
        "validation": write_h5(folder / "other.h5", *other),
    }
    train(
        write_config(folder / "model.yaml", layers, shuffle=False, **files),
        folder / "run",
        weights=write_safetensors(folder / "start.safetensors", start),
        **{"backend": "cpu", "batch_size": BATCH, "micro_batch": 5, "learning_rate": RATE}
        | {"log_every": 1}
        | settings,
    )
    tokens, labels = map(torch.from_numpy, training)
    losses = train_in_pytorch(model.double(), tokens[:, None], labels, settings)

    ours, theirs = read_safetensors(folder / "run" / "model.safetensors")[0], tensors_of(model)
    assert ours.keys() == theirs.keys()
    for name, expected in theirs.items():
        moved, error = (np.linalg.norm(expected - got[name]) for got in (start, ours))
        assert error <= 2e-4 * moved + 2e-7 * np.linalg.norm(expected) * (moved > 0), name
    assert not ours["0.weight"][0].any()
    assert [line["loss"] for line in metrics(folder / "run", "step")] == pytest.approx(losses, 1e-5)
    tokens, labels = map(torch.from_numpy, other)
    assert metrics(folder / "run", "epoch")[-1]["validation_loss"] == pytest.approx(
        F.cross_entropy(model(tokens[:, None]), labels).item(), 1e-5
    )


@pytest.mark.parametrize("name", MODELS)
def test_three_steps(tmp_path, name):
    compare(tmp_path, MODELS[name], recompute=True)


@pytest.mark.parametrize("name", ["mean", "step by step"])
def test_three_steps_on_the_reference(tmp_path, name):
    compare(tmp_path, MODELS[name], backend="reference")


@pytest.mark.parametrize("name", ["mean", "bag of words", "convolution"])
def test_an_embedding_in_slices(tmp_path, name):
    """Its eight words to a slice put the data's words in four."""
    layers = [{"embedding": {"vocabulary": 4000, "out": 7}}, *MODELS[name][1:]]
    compare(tmp_path, layers, slice=256, recompute=name == "mean")
    words = ["plan", tmp_path / "model.yaml", "slice=256", "batch_size=5", "--graph"]
    assert lockstep(*words).stdout.count("= embedding_slice(") == 500


@pytest.mark.parametrize("bptt", [3, 13])  # within a segment, and at its border
def test_bptt_detaches_the_state(tmp_path, bptt):
    compare(tmp_path, classifier("last"), bptt=bptt)


@pytest.mark.parametrize("freeze", [["0"], ["1"], ["0", "1"]], ids="+".join)
def test_layers_that_unfreeze(tmp_path, freeze):
    compare(tmp_path, classifier(), freeze=freeze, unfreeze_epoch=2, epochs=2, recompute=True)
