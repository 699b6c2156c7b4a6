import json
import resource

import h5py
import numpy as np
import onnx
import pytest
import texts
import torch
import yaml
from harness import images, lockstep, read_safetensors, refusal, train, write_h5, write_safetensors
from models import MIXED, REORDERED, RESIDUAL, SIGNAL, U_NET, WITH_DROPOUT
from onnx_dense_modules import Pyramid, UNet
from onnx_exports import DenseJob
from samples import AWKWARD_NAMES, SMALL, predictions, write_config, write_photos

# A vector that still has pixels of size 1 meets one that has none.
POOLED = yaml.safe_load("""
- conv: {out: 6, kernel: 3}
- global_avgpool
- residual: {layers: [linear: {out: 6}, groupnorm: {groups: 2}]}
- linear: {out: classes}
""")
ALL_CONVOLUTIONS = [{"conv": {"out": "classes", "kernel": 3, "name": "input"}}, "global_avgpool"]
TABLE = [{"linear": {"out": 8}}, "batchnorm", "relu6", {"linear": {"out": "classes"}}]
IMAGE = (12, 14, 3)


@pytest.fixture
def runtime():
    onnxruntime = pytest.importorskip("onnxruntime", reason="scripts/test installs onnxruntime")
    return lambda path, inputs: onnxruntime.InferenceSession(path).run(None, {"input": inputs})


def export(model, out):
    lockstep("export", model, "--out", out)
    exported = onnx.load(str(out))
    onnx.checker.check_model(exported)
    onnx.shape_inference.infer_shapes(exported, strict_mode=True)
    return exported


@pytest.mark.parametrize(
    ("layers", "shape", "loss"),
    [
        pytest.param(WITH_DROPOUT, IMAGE, "cross_entropy", id="residual"),
        pytest.param(MIXED, IMAGE, "cross_entropy", id="mixed"),
        pytest.param(REORDERED, IMAGE, "mse", id="reordered"),
        pytest.param(POOLED, IMAGE, "bce", id="pooled"),
        pytest.param(ALL_CONVOLUTIONS, IMAGE, "cross_entropy", id="convolutions"),
        pytest.param(U_NET, (12, 8, 3), "cross_entropy", id="unet"),
        pytest.param(SIGNAL, (40, 2), "cross_entropy", id="signal"),
        pytest.param(TABLE, (7,), "cross_entropy", id="table"),
    ],
)
def test_the_file_gives_lockstep_s_answers(tmp_path, runtime, layers, shape, loss):
    inputs, labels = images(48, shape)
    targets = labels if loss == "cross_entropy" else np.eye(5, dtype=np.float32)[labels]
    data = write_h5(tmp_path / "data.h5", inputs, targets)
    layout = {1: "auto", 2: "nlc", 3: "nhwc"}[len(shape)]
    config = write_config(tmp_path, layers, {"train": str(data), "layout": layout}, loss=loss)
    train(config, tmp_path / "run", epochs=2)
    model = tmp_path / "run" / "model.safetensors"
    export(model, tmp_path / "model.onnx")

    expected = predictions(model, data, tmp_path / "answers.h5")
    channels_first = np.moveaxis(inputs, -1, 1).astype(np.float32) / 255
    answers = runtime(str(tmp_path / "model.onnx"), channels_first)[0]
    assert expected.std(axis=0).max() > 1e-3
    np.testing.assert_allclose(answers, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("size", "model"),
    [((16, 32), "unet"), ((4, 8, 16), "unet"), ((8, 12), "pyramid"), ((9, 14), "padded")],
    ids=["2-D", "3-D", "pyramid", "padded"],
)
def test_masks_too_and_the_file_imports_again(tmp_path, runtime, size, model):
    torch.manual_seed(0)
    job = DenseJob(
        tmp_path,
        Pyramid() if model == "pyramid" else UNet(2, "padded"),
        (1, *size),
        classes=3,
        samples=2,
    )
    job.settings |= {"learning_rate": 0.01, "layout": "ncdhw" if len(size) == 3 else "nchw"}
    if model != "unet":
        trained = job.export(any_size=True).train()
    else:
        trained = job.train(onnx=None, preset=model)
    export(trained, tmp_path / "out.onnx")
    answers = runtime(str(tmp_path / "out.onnx"), job.x.numpy())[0]
    np.testing.assert_allclose(answers, job.predict(trained), atol=1e-5)

    again = job.train("again", onnx=tmp_path / "out.onnx", learning_rate=0)
    # With the first run's weights, as the running statistics have moved.
    write_safetensors(again, read_safetensors(trained)[0], read_safetensors(again)[1])
    if model == "pyramid":  # group norms and pads are written for one size
        job.use_size(*size[:-1], size[-1] + 8)
    np.testing.assert_allclose(job.predict(again), job.predict(trained), atol=1e-5)


@pytest.mark.parametrize(
    ("layers", "length"),
    [
        *[(texts.classifier(mode), 45) for mode in ("last", "mean", "max")],
        ([texts.EMBEDDING, "layernorm", *texts.classifier()[1:]], 45),
        (
            [
                texts.EMBEDDING,
                {"conv": {"out": 5, "kernel": 2, "padding": "same"}},
                *texts.classifier()[1:],
            ],
            20,
        ),
    ],
    ids=["last", "mean", "max", "layernorm", "convolution"],
)
def test_sequences_too(tmp_path, runtime, layers, length):
    data = write_h5(tmp_path / "data.h5", *texts.sequences(24, 20))
    train(texts.write_config(tmp_path / "model.yaml", layers, train=data), tmp_path / "run")
    model = tmp_path / "run" / "model.safetensors"
    export(model, tmp_path / "model.onnx")
    tokens = texts.sequences(9, length, seed=1)[0].astype(np.int64)
    expected = predictions(model, write_h5(tmp_path / "other.h5", tokens), tmp_path / "answers.h5")
    assert expected.std(axis=0).max() > 1e-3
    np.testing.assert_allclose(
        runtime(str(tmp_path / "model.onnx"), tokens)[0], expected, atol=1e-5
    )


def test_missing_inputs_are_filled_as_in_training(tmp_path, runtime):
    inputs, labels = images(48, (7,))
    inputs = np.where(inputs % 5, inputs, np.nan).astype(np.float32)
    with h5py.File(data := write_h5(tmp_path / "data.h5", inputs, labels), "a") as file:
        file["inputs"].attrs["_FillValue"] = np.nan
    train(write_config(tmp_path, TABLE, {"train": str(data)}), tmp_path / "run", mean=0, std=99)
    model = tmp_path / "run" / "model.safetensors"
    export(model, tmp_path / "model.onnx")
    expected = predictions(model, data, tmp_path / "answers.h5")
    np.testing.assert_allclose(runtime(str(tmp_path / "model.onnx"), inputs)[0], expected, 1e-4)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    photos = write_photos(folder / "photos", AWKWARD_NAMES, 16)
    train(write_config(folder, RESIDUAL, {"train": str(photos)}), folder / "run", image_size=14)
    return folder / "run" / "model.safetensors"


def test_it_says_what_goes_in_and_comes_out(tmp_path, model):
    exported = export(model, tmp_path / "new" / "model.ONNX")
    metadata = {entry.key: json.loads(entry.value) for entry in exported.metadata_props}
    assert metadata == {"classes": sorted(AWKWARD_NAMES), "resize": 16}
    shapes = [
        (
            value.name,
            [axis.dim_param or axis.dim_value for axis in value.type.tensor_type.shape.dim],
        )
        for value in [*exported.graph.input, *exported.graph.output]
    ]
    outputs = [("probabilities", ["batch", 4]), ("scores", ["batch", 4])]
    assert shapes == [("input", ["batch", 3, 14, 14]), *outputs]


def test_a_checkpoint_exports_as_its_model_does(tmp_path, model):
    checkpoint = export(model.with_name("checkpoint.safetensors"), tmp_path / "a.onnx")
    assert checkpoint == export(model, tmp_path / "b.onnx")


def test_it_overwrites_nothing_by_mistake(tmp_path, model):
    assert "ends in .onnx" in refusal("export", model, "--out", model)
    out = tmp_path / "model.onnx"
    out.write_text("earlier")
    assert "safetensors" in refusal("export", write_config(tmp_path, SMALL), "--out", out)

    def fill_the_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    message = refusal(
        "export", model, "--out", out, "--overwrite", status=1, preexec_fn=fill_the_disk
    )
    assert "free some space" in message
    assert [path.read_text() for path in tmp_path.glob("model.*")] == ["earlier"]
