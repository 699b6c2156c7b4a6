"""Weights from elsewhere come in, and go back out."""

import numpy as np
import pytest
from harness import images, lockstep, read_safetensors, train, write_h5, write_safetensors
from samples import predictions, write_config, write_photos

IMAGENET = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}


def needs(module):
    return pytest.importorskip(module, reason=f"scripts/interop installs {module}")


@pytest.mark.parametrize("dtype", ["fp16", "bf16"])
def test_narrow_tensors_load_exactly(tmp_path, dtype):
    config = write_config(tmp_path)
    train(config, tmp_path / "first")
    tensors, _ = read_safetensors(tmp_path / "first" / "model.safetensors")
    stored, expected = {"1.num_batches_tracked": np.array(5)}, {}
    for name, tensor in tensors.items():
        if dtype == "fp16":
            stored[name] = expected[name] = tensor.astype(np.float16)
        else:
            stored[name] = (tensor.view(np.uint32) >> 16).astype(np.uint16)
            expected[name] = (tensor.view(np.uint32) >> 16 << 16).view(np.float32)
    weights = write_safetensors(tmp_path / "weights.safetensors", stored)
    start = {"weights": weights, "normalize": "measured"}
    train(config, tmp_path / "second", freeze=["1"], learning_rate=0, **start)
    for name, tensor in read_safetensors(tmp_path / "second" / "model.safetensors")[0].items():
        np.testing.assert_array_equal(tensor, expected[name])


@pytest.mark.parametrize("channels", [1, 3])
def test_grey_photos_get_the_channels_of_the_weights(tmp_path, channels):
    photos = write_photos(tmp_path / "photos", ["a", "b"], 16, (12, 12))
    config = write_config(tmp_path, data={"train": str(photos)})
    train(config, tmp_path / "first", shape=[channels, 12, 12])
    train(config, tmp_path / "second", weights=tmp_path / "first" / "model.safetensors", ranks=2)
    tensors, _ = read_safetensors(tmp_path / "second" / "model.safetensors")
    assert tensors["0.weight"].shape[1] == channels


def published(name):
    return needs("huggingface_hub").hf_hub_download(f"timm/{name}.a1_in1k", "model.safetensors")


def timm_model(**options):
    needs("huggingface_hub")
    return needs("timm").create_model("resnet18.a1_in1k", pretrained=True, **options)


def torchvision_model(name, path, classes):
    model = getattr(needs("torchvision").models, name)(num_classes=classes).eval()
    model.load_state_dict(needs("safetensors.torch").load_file(path), strict=True)
    return model


def torchvision_answers(model, pixels):
    torch, transforms = needs("torch"), needs("torchvision").transforms
    with torch.no_grad():
        return model(transforms.Normalize(**IMAGENET)(torch.tensor(pixels))).softmax(1).numpy()


def patches(count, size):
    """Coloured squares, to which a network's answers are far from even."""
    coarse = np.random.default_rng(0).integers(0, 256, (count, 8, 8, 3), dtype=np.uint8)
    inputs = coarse.repeat(size // 8, 1).repeat(size // 8, 2)
    return inputs, inputs.transpose(0, 3, 1, 2).astype(np.float32) / 255


@pytest.mark.parametrize("name", ["resnet18", "resnet50", "mobilenet_v2"])
def test_probabilities_are_pytorch_s(tmp_path, name):
    onnxruntime = needs("onnxruntime")
    inputs, pixels = patches(6, 224)
    if name == "mobilenet_v2":  # random weights, with running statistics that suit them
        weights, fresh = (
            tmp_path / "weights.safetensors",
            needs("torchvision").models.mobilenet_v2(),
        )
        needs("torch").optim.swa_utils.update_bn([needs("torch").tensor(pixels)], fresh)
        needs("safetensors.torch").save_file(fresh.state_dict(), weights)
    else:
        weights = published(name)
    expected = torchvision_answers(torchvision_model(name, weights, 1000), pixels)

    data = write_h5(tmp_path / "data.h5", inputs, np.arange(6))
    frozen = ["features"] if name == "mobilenet_v2" else ["conv1", "bn1"]
    frozen += [] if name == "mobilenet_v2" else [f"layer{number}" for number in (1, 2, 3, 4)]
    config = write_config(tmp_path, None, {"train": str(data)}, learning_rate=0)
    train(config, tmp_path / "run", preset=name, weights=weights, classes=1000, freeze=frozen)
    model = tmp_path / "run" / "model.safetensors"
    ours = predictions(model, data, tmp_path / "answers.h5")
    lockstep("export", model, "--out", tmp_path / "model.onnx")
    exported = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"input": pixels})[0]
    print(f"{name} differs from PyTorch by {abs(ours - expected).max():.1e}")
    print(f"{name} differs from onnxruntime by {abs(ours - exported).max():.1e}")
    np.testing.assert_allclose(ours, expected, rtol=1e-3)
    np.testing.assert_allclose(ours, expected, atol=1e-4, rtol=0)
    np.testing.assert_allclose(ours, exported, atol=1e-4, rtol=0)


def unchanged_answers(folder, preset, weights, inputs):
    data = write_h5(folder / "data.h5", inputs, np.arange(len(inputs)))
    frozen = ["conv1", "bn1", "layer1", "layer2", "layer3", "layer4"]
    config = write_config(folder, None, {"train": str(data)}, learning_rate=0)
    train(config, folder / "run", preset=preset, weights=weights, classes=1000, freeze=frozen)
    return predictions(folder / "run/model.safetensors", data, folder / "answers.h5")


def assert_same_answers(ours, model, pixels, name):
    with needs("torch").no_grad():
        scores = model(
            needs("torchvision").transforms.Normalize(**IMAGENET)(needs("torch").tensor(pixels))
        )
    expected = getattr(scores, "logits", scores).softmax(1).numpy()
    print(f"{name} differs from its own library by {abs(ours - expected).max():.1e}")
    np.testing.assert_allclose(ours, expected, rtol=1e-3)
    np.testing.assert_allclose(ours, expected, atol=1e-4, rtol=0)


def test_the_hubs_resnet_answers_as_in_transformers(tmp_path):
    name, (inputs, pixels) = "microsoft/resnet-50", patches(6, 224)
    model = needs("transformers").ResNetForImageClassification.from_pretrained(name).eval()
    weights = needs("huggingface_hub").hf_hub_download(name, "model.safetensors")
    assert_same_answers(
        unchanged_answers(tmp_path, "resnet50", weights, inputs), model, pixels, name
    )


def test_shards_answer_as_in_timm(tmp_path):
    inputs, pixels = patches(6, 224)
    model = timm_model().eval()
    needs("huggingface_hub").save_torch_state_dict(
        model.state_dict(), tmp_path, max_shard_size="12MB"
    )
    ours = unchanged_answers(
        tmp_path, "resnet18", tmp_path / "model.safetensors.index.json", inputs
    )
    assert_same_answers(ours, model, pixels, "timm/resnet18.a1_in1k in shards")


@pytest.mark.parametrize("channels", [1, 4])
def test_other_channels_get_timms_filters(tmp_path, channels):
    model = timm_model(in_chans=channels)
    data = write_h5(tmp_path / "data.h5", *images(8, (32, 32, channels)))
    config = write_config(tmp_path, None, {"train": str(data)}, learning_rate=0)
    train(config, tmp_path / "run", preset="resnet18", weights=published("resnet18"))
    found = read_safetensors(tmp_path / "run/model.safetensors")[0]["conv1.weight"]
    np.testing.assert_allclose(found, model.conv1.weight.detach(), atol=1e-6)


def test_a_fine_tuned_model_goes_to_torchvision_and_onnxruntime(tmp_path):
    onnxruntime, weights = needs("onnxruntime"), published("resnet18")
    photos = write_photos(tmp_path / "photos", ["a", "b", "c"], 30, (40, 50, 3))
    folder = tmp_path / "run"
    train("finetune", folder, weights=weights, train=photos, image_size=64, backend="cpu")
    model = torchvision_model("resnet18", folder / "model.safetensors", 3)
    assert not model.conv1.weight.equal(torchvision_model("resnet18", weights, 1000).conv1.weight)

    transforms, datasets = needs("torchvision").transforms, needs("torchvision").datasets
    steps = [transforms.Resize(73), transforms.CenterCrop(64), transforms.ToTensor()]
    pixels = np.stack(
        [image for image, _ in datasets.ImageFolder(photos, transforms.Compose(steps))]
    )
    ours = predictions(folder / "model.safetensors", photos, tmp_path / "photos.h5")
    np.testing.assert_allclose(ours, torchvision_answers(model, pixels), atol=0.02)

    inputs, pixels = patches(6, 64)
    data = write_h5(tmp_path / "data.h5", inputs)
    ours = predictions(folder / "model.safetensors", data, tmp_path / "answers.h5")
    lockstep("export", folder / "model.safetensors", "--out", tmp_path / "model.onnx")
    exported = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"input": pixels})[0]
    np.testing.assert_allclose(ours, torchvision_answers(model, pixels), atol=1e-4)
    np.testing.assert_allclose(ours, exported, atol=1e-4)
