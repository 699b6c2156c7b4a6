"""Exports PyTorch modules as the manual says, and holds a step of training to PyTorch's."""

import copy
import inspect
import warnings

import h5py
import numpy as np
import torch
import torch.nn.functional as F
from harness import lockstep, overrides, read_safetensors, write_h5

HAS_DYNAMO = "dynamo" in inspect.signature(torch.onnx.export).parameters
RATE = 1024  # so that a step is the gradient, with little of the weight's own rounding

torch.set_num_threads(1)


def export(model, shape, path, exporter="legacy", fixed_batch=None, as_advised=True, **options):
    """The older exporter moves the model's running statistics, and writes them as they then are."""
    dynamic = [0, *range(2, len(shape) + 1)] if options.pop("any_size", False) else [0]
    if exporter == "dynamo":
        advised = {"optimize": False}
        any_batch = {"dynamic_shapes": (dict.fromkeys(dynamic, torch.export.Dim.DYNAMIC),)}
        options["verbose"] = False
    else:
        advised = {"opset_version": 17, "training": torch.onnx.TrainingMode.TRAINING}
        advised |= {"do_constant_folding": False}
        any_batch = {"dynamic_axes": {"x": {axis: "NCDHW"[axis] for axis in dynamic}}}
        options["input_names"] = ["x"]
    options = (advised if as_advised else {}) | ({} if fixed_batch else any_batch) | options
    if HAS_DYNAMO:
        options["dynamo"] = exporter == "dynamo"
    example = torch.randn(fixed_batch or 2, *shape, generator=torch.Generator().manual_seed(0))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(model.train(as_advised), (example,), str(path), **options)
    return path


def disturbed(model):
    """Fresh norms and zeroed branches would hide mistakes."""
    random = torch.Generator().manual_seed(0)
    for name, tensor in model.state_dict().items():
        if tensor.is_floating_point() and tensor.min() == tensor.max():
            noise = torch.rand(tensor.shape, generator=random)
            tensor += noise / 4 if name.endswith("running_var") else (noise - 0.5) / 4
    return model


def without_random_ops(model):
    for module in model.modules():
        for name in ("p", "drop_prob", "drop_rate", "dropout", "attention_dropout"):
            if isinstance(getattr(module, name, None), float):
                setattr(module, name, 0.0)
    return model


def norm(arrays):
    return np.sqrt(sum(np.square(array, dtype=np.float64).sum() for array in arrays))


def scores_of(model, x):
    y = model(x)
    return y["out"] if isinstance(y, dict) else y


class Job:
    """One batch for a model and its export. Batch norm has groups of `group` samples."""

    loss = staticmethod(F.cross_entropy)

    def __init__(self, folder, model, shape, classes=5, samples=8, group=4):
        random = torch.Generator().manual_seed(1)
        self.folder, self.model, self.shape, self.group = folder, model, shape, group
        self.x = torch.randn(samples, *shape, generator=random)
        self.labels = self.draw_labels(classes, random)
        self.data = write_h5(folder / "data.h5", self.x, self.labels)
        self.settings = {"onnx": folder / "model.onnx", "train": self.data, "classes": classes}
        self.settings |= {"normalize": "none", "shuffle": False, "batch_size": samples}
        self.settings |= {"norm_group": group, "learning_rate": RATE, "momentum": 0}
        self.settings |= {"precision": "fp32", "backend": "cpu"}

    def draw_labels(self, classes, _):
        return torch.arange(len(self.x)) % classes

    def export(self, *arguments, **options):
        export(self.model, self.shape, self.settings["onnx"], *arguments, **options)
        return self

    def train(self, name="run", ranks=1, env=None, **settings):
        words = overrides(**self.settings | {"output": self.folder / name} | settings)
        self.said = lockstep("train", *words, ranks=ranks, env=env).stderr
        return self.folder / name / "model.safetensors"

    def step_in_pytorch(self, dtype):
        """What is added to each tensor of the state_dict."""
        start = {name: tensor.double() for name, tensor in self.model.state_dict().items()}
        update = {name: 0 * tensor for name, tensor in start.items()}
        for x, labels in zip(self.x.split(self.group), self.labels.split(self.group), strict=True):
            model, share = copy.deepcopy(self.model).to(dtype).train(), len(x) / len(self.x)
            self.loss(scores_of(model, x.to(dtype)), labels).backward()
            for name, tensor in model.state_dict(keep_vars=True).items():
                moved = tensor.detach().double() - start[name]
                update[name] += share * (moved if tensor.grad is None else -RATE * tensor.grad)
        return {name: x.numpy() for name, x in update.items() if "num_batches" not in name}

    def tensors_of(self, trained):
        """A file has a module that goes by two names under one of them."""
        tensors = {name: torch.tensor(x) for name, x in read_safetensors(trained)[0].items()}
        own = self.model.state_dict(keep_vars=True)
        found = {id(own[name]): x for name, x in tensors.items()}
        return {name: found[id(x)] for name, x in own.items() if id(x) in found}

    def step_of(self, trained):
        """The same, from a file that must load with strict=True."""
        tensors = self.tensors_of(trained)
        copy.deepcopy(self.model).load_state_dict(tensors, strict=True)
        start = self.model.state_dict()
        return {name: (x.double() - start[name]).numpy() for name, x in tensors.items()}

    def wrong_tensors(self, trained, tolerance=1e-3):
        expected, found = self.step_in_pytorch(torch.float64), self.step_of(trained)
        weights = dict(self.model.named_parameters())
        floor = norm(expected[name] for name in weights) / 1000
        errors = {
            name: norm([found[name] - wanted])
            / (norm([wanted]) + (floor if name in weights else 1e-9))
            for name, wanted in expected.items()
        }
        return {name: error for name, error in errors.items() if not error <= tolerance}

    def predict(self, trained, env=None, **settings):
        out = trained.parent / "predicted.h5"
        words = overrides(**{"precision": "fp32", "backend": "cpu"} | settings)
        lockstep("predict", trained, self.data, "--out", out, *words, env=env)
        with h5py.File(out) as file:
            return file["probabilities"][()]

    def predict_in_pytorch(self):
        with torch.no_grad():
            return scores_of(copy.deepcopy(self.model).eval(), self.x).softmax(1).numpy()


class DenseJob(Job):
    """The same, with a label for each pixel."""

    def draw_labels(self, classes, random):
        return torch.randint(classes, (len(self.x), *self.shape[1:]), generator=random)

    def use_size(self, *size):
        """Makes other data, for `predict`."""
        self.shape, random = (self.shape[0], *size), torch.Generator().manual_seed(2)
        self.x = torch.randn(2, *self.shape, generator=random)
        self.labels = self.draw_labels(self.settings["classes"], random)
        self.data = write_h5(self.folder / "other.h5", self.x, self.labels)
        return self

    def load(self, trained):
        self.model.load_state_dict(self.tensors_of(trained), strict=True)
        return trained

    def error_of_predict(self, trained, **settings):
        return np.abs(self.predict(trained, **settings) - self.predict_in_pytorch()).max()
