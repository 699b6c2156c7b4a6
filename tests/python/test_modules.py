"""A torch module goes in, and trained weights come back."""

import copy
import os
import warnings
from collections import OrderedDict
from pathlib import Path

import lockstep
import numpy as np
import pandas as pd
import pytest
import timm
import torch
import torchvision
from calls import PROGRAM, X, Y, bits, fit, own_folder, program  # noqa: F401
from harness import images, overrides, run
from PIL import Image
from torch import nn
from torch.nn import functional

pytestmark = pytest.mark.slow
HAS_DYNAMO = torch.__version__ >= (2, 7)
FLOATS = torch.tensor(X).permute(0, 3, 1, 2) / 64 - 2
LABELS = torch.tensor(Y)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


class Net(nn.Module):
    def __init__(self, outputs=3, features=None):
        super().__init__()
        self.body = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU())
        self.mix = nn.Conv2d(4, 4, 1)
        self.head = nn.Linear(4, outputs)
        self.features = features or (lambda self, x: self.mix(self.body(x)))
        self.body[1].running_mean.normal_()

    def forward(self, x):
        return self.head(self.features(self, x).mean((2, 3)))


def train(module, data=(FLOATS, LABELS), **keys):
    return fit(data, module, **keys)


def snapshot(module):
    tensors = {name: tensor.clone() for name, tensor in module.state_dict().items()}
    return tensors, [part.training for part in module.modules()], type(module)


def assert_unchanged(module, before):
    after = snapshot(module)
    torch.testing.assert_close(after[0], before[0], rtol=0, atol=0)
    assert after[1:] == before[1:]


def assert_steps_as_in_pytorch(module, inputs=FLOATS, scores=lambda output: output, **keys):
    """Two steps on the whole of the data, with a decay that shows what is taken to learn."""
    twin, before, draws = copy.deepcopy(module), snapshot(module), torch.get_rng_state()
    common = {"momentum": 0.9, "weight_decay": 0.1}
    keys |= common | {"batch_size": 48, "norm_group": 48, "epochs": 2, "learning_rate": 0.1}
    result = train(module, (inputs, LABELS), **keys)
    assert_unchanged(module, before)
    assert torch.equal(torch.get_rng_state(), draws)
    optimizer = torch.optim.SGD(
        (twin if twin.training else twin.train()).parameters(), 0.1, **common
    )
    for _ in range(2):
        optimizer.zero_grad()
        functional.cross_entropy(scores(twin(inputs)), LABELS).backward()
        optimizer.step()
    assert result.load_into(module) is module
    for name, tensor in twin.state_dict().items():
        if not name.endswith("num_batches_tracked"):
            torch.testing.assert_close(
                module.state_dict()[name], tensor, atol=2e-5, rtol=1e-4, msg=name
            )
    expected = scores(twin.eval()(inputs)).softmax(1).detach()
    np.testing.assert_allclose(result.predict(inputs), expected, atol=1e-5)


def test_a_regnet_under_a_cap_comes_back_and_equals_the_command_line():
    module = torchvision.models.regnet_y_400mf(num_classes=5)
    pixels, labels = images(64, (96, 96, 3))
    keys = {"host": "400MiB", "batch_size": 32, "epochs": 2, "normalize": "measured"}
    result = lockstep.train(module, train=(pixels, labels), ranks=2, **keys)
    assert result.folder.name == "RegNet"
    assert all(rank["peak_host_bytes"] <= 400 << 20 for rank in result.summary["ranks"])

    lockstep.from_torch(module, torch.randn(1, 3, 96, 96), "model.onnx")
    np.save("x.npy", pixels)
    np.save("y.npy", labels)
    program("train", onnx="model.onnx", train="x.npy", train_labels="y.npy", **keys)
    assert bits(result) == bits(lockstep.load("runs/model"))

    prepare = torchvision.transforms.Normalize(result.mean, result.std)
    inputs = prepare(torch.tensor(pixels).permute(0, 3, 1, 2) / 255)
    with torch.no_grad():
        untrained = module.eval()(inputs).softmax(1).numpy()
        trained = result.load_into(module)(inputs).softmax(1).numpy()
    error = np.abs(result.predict(pixels) - trained).max()
    print(f"probabilities differ by {error:.1e}")
    assert error < 1e-4 and np.abs(untrained - trained).max() > 1e-2


@pytest.mark.parametrize(
    "make",
    [
        lambda: torchvision.models.GoogLeNet(init_weights=False),  # with auxiliary heads
        lambda: timm.create_model("vit_tiny_patch16_224", img_size=32, depth=2, drop_rate=0.1),
    ],
    ids=["googlenet", "vit"],
)
def test_published_models_come_back(make):
    module, inputs = make(), torch.randn(16, 3, 32, 32)
    result = train(module, (inputs, LABELS[:16]))
    expected = result.load_into(module).eval()(inputs).softmax(1).detach()
    np.testing.assert_allclose(result.predict(inputs), expected, atol=1e-5)


def test_a_module_in_evaluation_mode_trains_as_in_training_mode():
    assert_steps_as_in_pytorch(Net().eval())


def test_buffers_ties_spare_parts_and_odd_names():
    def features(self, x):
        x = self.mix(self.body(x * self.weight_of_x + self.mean))
        return self.again(x.relu()) + self.parts["größe 1"](x)

    module = Net(features=features)
    module.register_buffer("weight_of_x", torch.rand(3, 1, 1))
    module.mean = nn.Parameter(torch.rand(3, 1, 1))
    module.again, module.spare = module.mix, nn.Linear(2, 2)
    module.parts = nn.ModuleDict({"größe 1": nn.Conv2d(4, 4, 1)})
    assert_steps_as_in_pytorch(module)


def test_what_is_frozen_stays_so():
    module = Net()
    module.body.requires_grad_(False).eval()
    module.head.bias.requires_grad_(False)
    assert_steps_as_in_pytorch(module)
    with pytest.warns(UserWarning, match=r'freeze=\["body", "head.bias"\]'):
        lockstep.from_torch(module, FLOATS, "model.onnx")


def test_a_norm_that_is_kept_in_evaluation_still_learns():
    module = Net()
    module.body[1].eval()
    assert_steps_as_in_pytorch(module)


def test_a_layer_that_no_gradient_reaches_is_frozen():
    def features(self, x):
        with torch.no_grad():
            x = self.body[0](x)
        return self.mix(x)

    assert_steps_as_in_pytorch(Net(features=features))


def test_a_partial_detach_is_followed_or_refused():
    module = Net(features=lambda self, x: self.mix(y := self.body(x)) * y.detach())
    if HAS_DYNAMO:
        assert_steps_as_in_pytorch(module)
    else:
        with pytest.raises(lockstep.BadInput, match="calls detach"):
            train(module)


def test_scores_may_come_in_a_dict():
    class Wordy(Net):
        def forward(self, x, labels=None, return_dict=True):
            return OrderedDict(hidden=x, logits=super().forward(x))

    assert_steps_as_in_pytorch(Wordy(), scores=lambda output: output["logits"])


def test_floats_are_read_as_the_module_reads_them():
    """The program alone would take these for channels last, and for grey images."""
    flat = nn.Sequential(nn.Flatten(), nn.Linear(108, 3))
    assert_steps_as_in_pytorch(flat, FLOATS.permute(0, 2, 3, 1))
    signal = nn.Sequential(nn.Conv1d(18, 3, 6), nn.Flatten())
    assert_steps_as_in_pytorch(signal, FLOATS.reshape(48, 18, 6))


def test_wrappers_other_types_and_the_caller_s_modes():
    module = Net()
    expected = bits(train(module))
    wrappers = [nn.DataParallel, lambda one: one.double()]
    for wrap in wrappers + ([torch.compile] if HAS_DYNAMO else []):
        wrapped = wrap(copy.deepcopy(module))
        with torch.inference_mode():
            result = train(wrapped)
            result.load_into(wrapped)
        assert bits(result) == expected
        assert (
            next(wrapped.parameters()).detach().float().numpy().tobytes()
            == expected["body.0.weight"]
        )


def test_dropout_is_kept_for_training():
    def dropping(rate):
        torch.manual_seed(0)
        return Net(features=lambda self, x: functional.dropout(self.body(x), rate, self.training))

    assert bits(train(dropping(0.5).eval())) != bits(train(dropping(0.0)))


def test_a_single_value_for_each_sample():
    class Single(Net):
        def forward(self, x):
            return super().forward(x).squeeze(-1)

    module = Single(1)
    with pytest.raises(lockstep.BadInput, match="has one output"):
        train(module)
    result = train(module, (FLOATS, LABELS * 2.5), loss="mse")
    expected = result.load_into(module).eval()(FLOATS).detach()
    np.testing.assert_allclose(result.predict(FLOATS)[:, 0], expected, atol=1e-5)


def test_masks_of_a_size_that_the_module_does_not_take():
    class Dense(nn.Module):
        def __init__(self):
            super().__init__()
            self.down, self.up = nn.Conv2d(3, 4, 4, 4), nn.ConvTranspose2d(4, 3, 4, 4)
            self.head = nn.Conv2d(3, 5, 1)

        def forward(self, x):
            return {"out": self.head(self.up(self.down(x).relu()) + x)}

    module = Dense()
    result = train(module, (FLOATS, (FLOATS[:, 0] > 0).long()))
    larger = torch.randn(2, 3, 12, 20)
    expected = result.load_into(module)(larger)["out"].softmax(1).detach()
    assert module.head.out_channels == 2
    np.testing.assert_allclose(result.predict(larger), expected, atol=1e-5)


def test_photos_in_folders():
    for row, (pixels, label) in enumerate(zip(X, Y)):
        Path(f"photos/{label}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels[..., 0]).save(f"photos/{label}/{row}.png")
    with pytest.raises(lockstep.BadInput, match="<Net> does not say how its inputs were scaled"):
        train(Net(), "photos")
    assert train(Net(), "photos", normalize="imagenet").shape == (3, 6, 6)


def test_the_same_call_resumes_and_a_trained_module_is_not_mistaken_for_it():
    module = Net()
    whole = bits(train(module, epochs=2, output="whole"))
    train(module)
    result = train(module, epochs=2, restart=False)
    assert bits(result) == whole == bits(train(module, epochs=2, restart=False))
    with pytest.raises(lockstep.BadInput, match="other weights than those of <Net>"):
        train(result.load_into(module), epochs=2, restart=False)


def test_a_plan_needs_no_data():
    plan = lockstep.plan(Net(1000), shape=(3, 224, 224), classes=1000, gpu="t4", batch_size=4096)
    assert plan["fits"] and plan["backend"] == "cuda"
    with pytest.raises(lockstep.BadInput, match="give train=, shape= or example="):
        lockstep.plan(Net())


# ---- What is refused ----


def spectral():
    module = Net()
    nn.utils.spectral_norm(module.mix)
    return module


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: Net(features=lambda s, x: s.body(x) * (1 + s.training)), "is not the module"),
        (lambda: Net(features=lambda s, x: s.body(x).sort(3)[0]), "TopK"),
        (lambda: Net(features=lambda s, x: s.body(x - x.mean(0))), "samples"),
        (lambda: nn.Conv2d(5, 3, 6), r"cannot take a batch of \(2, 3, 6, 6\)"),
        (lambda: nn.LazyConv2d(3, 6), "without values"),
        (lambda: nn.Embedding(9, 3), "model of tokens"),
        (spectral, "its buffer mix.weight_[uv]"),
    ],
)
def test_a_module_that_would_not_train_as_it_is_written(make, words):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        module = make()
    with pytest.raises(lockstep.BadInput, match=words):
        train(module)
    with pytest.raises(lockstep.BadInput, match=words):
        lockstep.from_torch(module, FLOATS, "model.onnx")
    assert not Path("model.onnx").exists() and not Path("runs").exists()


def test_from_torch_replaces_only_its_own_file():
    for _ in range(2):
        path = lockstep.from_torch(Net(), FLOATS.numpy(), "new/model.onnx")
    assert os.listdir("new") == ["model.onnx"]
    words = overrides(onnx=path, shape=[3, 6, 6], classes=3, normalize="none")
    assert not run(PROGRAM, "plan", *words).stderr
    path.write_text("mine")
    with pytest.raises(lockstep.BadInput, match="overwrite=True"):
        lockstep.from_torch(Net(), FLOATS, path)
    assert path.read_text() == "mine"


# ---- Weights, in and out ----


def test_a_last_layer_follows_the_classes_and_nothing_else_may_differ():
    module = Net(1000)
    module.num_classes = 1000
    result = train(module)
    wider, longer = Net(), Net()
    wider.mix, longer.more = nn.Conv2d(4, 5, 1), nn.Linear(2, 2)
    for other, words in (
        (wider, "mix.weight is"),
        (longer, "no more.weight"),
        (nn.ReLU(), "ReLU has no"),
    ):
        before = snapshot(other)
        with pytest.raises(lockstep.BadInput, match=words):
            result.load_into(other)
        assert_unchanged(other, before)
    lockstep.load(result.path).load_into(longer, strict=False)
    expected = result.load_into(module).eval()(FLOATS)
    assert module.head.out_features == module.num_classes == 3 and torch.equal(
        longer.eval()(FLOATS), expected
    )


def test_labels_with_a_gap_stay_the_indexes_of_the_outputs():
    assert train(Net(5), (FLOATS, LABELS * 2)).classes == [0, 1, 2, 3, 4]
    assert train(Net(3), (FLOATS, LABELS + 1)).classes == [1, 2, 3]


def test_a_frame_goes_to_the_module_as_it_is():
    frame = pd.DataFrame(np.random.default_rng(0).integers(0, 5, (48, 40))).add_prefix("q")
    module = nn.Linear(40, 3)
    result = train(module, (frame, Y))
    expected = result.load_into(module)(torch.tensor(frame.to_numpy()).float()).softmax(1).detach()
    np.testing.assert_allclose(result.predict(frame), expected, atol=1e-6)


class Payload:
    def __reduce__(self):
        return os.mkdir, ("ran",)


def test_weights_may_be_a_pth_file_that_holds_only_tensors():
    source = Net()
    expected = bits(train(source))
    state = nn.DataParallel(source).state_dict()
    in_loop = nn.ModuleDict(
        {"net": source, "loss": nn.CrossEntropyLoss(torch.ones(3))}
    ).state_dict()
    torch.save(state, "plain.pth")
    torch.save({"epoch": 3, "state_dict": in_loop, "optimizer": {"state": {}}}, "loop.pt")
    for weights in source.state_dict(), "plain.pth", Path("loop.pt"):
        assert bits(train(Net(), weights=weights)) == expected
    assert bits(train(Net(), weights="plain.pth", restart=False)) == expected
    torch.save({"model": state, "ema": state}, "two.pth")
    torch.save({"model": state, "x": Payload()}, "code.pth")
    for name, words in (
        ("two", "several sets"),
        ("code", "could run code"),
        ("absent", "cannot read"),
    ):
        with pytest.raises(lockstep.BadInput, match=words):
            train(Net(), weights=f"{name}.pth")
    assert not Path("ran").exists()
