"""Random graphs against PyTorch in double precision. GRAPHS=2000 tries more of them."""

import os
from pathlib import Path

import gpus
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from graph_files import predict, write_model
from graph_in_pytorch import evaluate, live_nodes
from harness import BUILD, SANITIZED, lockstep, overrides, read_safetensors, run, train, write_h5
from moving_graphs import Mover
from random_graphs import OUTPUTS, Author

GRAPHS = int(os.environ.get("GRAPHS", 16 if SANITIZED else 100))
HAS_AVX512 = "avx512bw" in Path("/proc/cpuinfo").read_text()
SAMPLES, GROUP = 7, 4
RATE = 4096  # so that a step is the gradient, with little of the weight's own rounding

torch.set_num_threads(1)


class Case:
    def __init__(self, seed, kind=Author, **options):
        author = kind(seed, **options).write()
        self.graph, self.tensors = author.graph, author.tensors
        self.shape = self.graph["inputs"][0]["shape"][1:]
        self.x = author.normal([SAMPLES, *self.shape]).float().double()
        self.targets = author.normal([SAMPLES, OUTPUTS]).float().double()
        self.statistics = {each["name"] for each in self.graph["parameters"] if "kind" in each}
        self.normal = author.normal

    def in_pytorch(self, disturb=lambda y: y):
        """The outputs, each weight's gradient, and each running statistic after a step."""
        weights = {
            name: self.tensors[name].clone().requires_grad_()
            for name in self.tensors.keys() - self.statistics
        }
        found = {name: 0 for name in self.statistics}
        for x, targets in zip(self.x.split(GROUP), self.targets.split(GROUP), strict=True):
            running = {name: self.tensors[name].clone() for name in self.statistics}
            scores = evaluate(self.graph, weights | running, x, True, disturb)
            (F.mse_loss(scores, targets) * len(x) / SAMPLES).backward()
            for name, tensor in running.items():
                found[name] += tensor * len(x) / SAMPLES
        found |= {name: 0 * w if w.grad is None else w.grad for name, w in weights.items()}
        found["outputs"] = evaluate(self.graph, self.tensors, self.x, False, disturb)
        return {name: tensor.detach().numpy() for name, tensor in found.items()}

    def is_steady(self):
        """Whether errors of rounding's size leave all results well within the tolerance. They do
        not where a value lies by a kink, or a norm divides by next to nothing."""
        try:
            self.expected = self.in_pytorch()
        except RuntimeError:  # its output depends on no weight
            return False

        def disturb(y):
            size = y.detach().abs()
            return y + self.normal(y.shape) * 1e-6 * (size + size.mean())

        return not any(self.differences(self.in_pytorch(disturb), 1e-4) for _ in range(3))

    def differences(self, found, tolerance=2e-4):
        gradients = self.tensors.keys() - self.statistics
        floor = max(np.linalg.norm(self.expected[name]) for name in gradients) / 100
        errors = {
            name: np.linalg.norm(values - self.expected[name])
            / (np.linalg.norm(self.expected[name]) + floor * (name in gradients))
            for name, values in found.items()
        }
        return {name: error for name, error in errors.items() if not error <= tolerance}

    def write(self, folder):
        self.folder = folder
        self.model = write_model(
            folder / "start.safetensors", self.graph, self.tensors, self.shape, OUTPUTS
        )
        self.data = write_h5(folder / "data.h5", self.x.float(), self.targets.float())
        self.reading = {
            "layout": ["auto", "ncl", "nchw"][len(self.shape) - 1],
            "check_units": False,
        }
        (folder / "config.yaml").write_text("loss: mse\nshuffle: false\n")
        return self

    def train(self, name, **given):
        settings = {"weights": self.model, "train": self.data, "batch_size": SAMPLES}
        settings |= {"micro_batch": GROUP, "norm_group": GROUP, "precision": "fp32"}
        settings |= {"learning_rate": RATE, "momentum": 0} | self.reading | given
        train(self.folder / "config.yaml", self.folder / name, **settings)
        return self.folder / name / "model.safetensors"

    def in_lockstep(self, backend, env=None, precision="fp32", **settings):
        machine = {"backend": backend, "precision": precision} | settings
        after = read_safetensors(self.train(backend, env=env, **machine))[0]
        found = {
            name: after[name] if name in self.statistics else (start.numpy() - after[name]) / RATE
            for name, start in self.tensors.items()
        }
        out = self.folder / f"{backend}.h5"
        settings = self.reading | machine | {"micro_batch": GROUP}
        return found | {"outputs": predict(self.model, self.data, out, env, **settings)}

    def assert_near_in_bf16(self, found):
        """Within a few times what it costs PyTorch to round each value and gradient so."""
        rounded = self.in_pytorch(lambda y: y.bfloat16().double())
        allowed = 0.05 + 4 * max(self.differences(rounded, 0).values())
        if allowed > 0.5:
            pytest.skip("rounding alone changes this graph's gradients")
        assert not self.differences(found, allowed)


def steady_case(number, kind=Author):
    cases = (Case(f"{number}.{attempt}", kind) for attempt in range(20))
    return next(case for case in cases if case.is_steady())


@pytest.mark.parametrize("number", range(GRAPHS))
def test_outputs_and_gradients_are_pytorch_s(tmp_path, number):
    case = steady_case(number).write(tmp_path)
    assert not case.differences(case.in_lockstep("reference"))
    assert not case.differences(case.in_lockstep("cpu"))
    recomputed = case.train("recomputed", backend="cpu", recompute=True, threads=1)
    assert recomputed.read_bytes() == (tmp_path / "cpu" / "model.safetensors").read_bytes()

    # Here, as a GPU's host need not have them.
    onnxruntime = pytest.importorskip("onnxruntime", reason="scripts/test installs onnxruntime")
    import onnx

    path = str(tmp_path / "model.onnx")
    lockstep("export", case.model, "--out", path)
    onnx.checker.check_model(path, full_check=True)
    exported = onnxruntime.InferenceSession(path).run(None, {"input": case.x.float().numpy()})[0]
    assert not case.differences({"outputs": exported})


@pytest.mark.parametrize("number", range(GRAPHS // 2))
def test_what_the_passes_join_is_pytorch_s_too(tmp_path, number):
    case = steady_case(number, Mover).write(tmp_path)
    assert not case.differences(case.in_lockstep("cpu"))
    recomputed = case.train("recomputed", backend="cpu", recompute=True, threads=1)
    assert recomputed.read_bytes() == (tmp_path / "cpu" / "model.safetensors").read_bytes()


@pytest.mark.parametrize("number", range(0, GRAPHS, 10))
def test_on_a_gpu_too(tmp_path, gpu, number):
    case = steady_case(number, Mover if number % 30 == 10 else Author).write(tmp_path)
    assert not case.differences(case.in_lockstep("cuda", gpu.env))


@pytest.mark.parametrize("number", range(1, GRAPHS, 16))
def test_in_bf16(tmp_path, number):
    case = steady_case(number).write(tmp_path)
    for backend in ["reference", "cpu"] if HAS_AVX512 else ["reference"]:
        case.assert_near_in_bf16(case.in_lockstep(backend, precision="bf16"))


@pytest.mark.parametrize("number", range(2, GRAPHS, 32))
def test_in_bf16_on_a_gpu(tmp_path, gpu, number):
    gpu.require("bf16")
    case = steady_case(number).write(tmp_path)
    case.assert_near_in_bf16(case.in_lockstep("cuda", gpu.env, "bf16"))


@gpus.needs_module
@pytest.mark.slow
@pytest.mark.parametrize("number", range(8))
def test_cudnn_has_engines_for_them(tmp_path, number):
    model = Case(number, large=True).write(tmp_path).model
    gpu, precision = [("t4", "fp32"), ("t4", "fp16"), ("h100", "tf32"), ("h100", "bf16")][
        number % 4
    ]
    words = ["--gpu", gpu, *overrides(weights=model, loss="mse", precision=precision)]
    assert "It fits." in lockstep("plan", *words).stdout


@pytest.mark.parametrize("number", range(GRAPHS // 16))
def test_large_ones_keep_their_bits(tmp_path, number):
    case = Case(number, large=True, dropout=True).write(tmp_path)
    common = {"backend": "cpu", "learning_rate": 1e-5, "optimizer": "adam", "epochs": 2}
    common |= {
        "micro_batch": 2,
        "norm_group": 2,
        "precision": "bf16" if number % 3 and HAS_AVX512 else "fp32",
    }
    ways = [{"threads": 1}, {"threads": 3, "recompute": True}, {"ranks": 2 + number % 2}]
    models = {case.train(str(i), **common | way).read_bytes() for i, way in enumerate(ways)}
    assert len(models) == 1 and models != {case.model.read_bytes()}


@pytest.mark.parametrize("number", range(3, GRAPHS, 4))
def test_in_slices(tmp_path, number):
    case = steady_case(number).write(tmp_path)
    assert not case.differences(case.in_lockstep("cpu", slice=64))


def assert_sharding_keeps_the_bits(case, number, **common):
    """Some ranks are a micro-batch short, and tiny slices make many buckets."""
    common |= {"learning_rate": 1e-5, "optimizer": "adam", "clip_norm": 1, "epochs": 2}
    common |= {"micro_batch": 2, "norm_group": 2, "slice": [256, 4096, None][number % 3]}
    ways = [
        {},
        {"ranks": 2 + number % 3, "shard_optimizer": True},
        {"ranks": 2 + number % 2, "shard_gradients": True, "recompute": number % 4 == 0},
        {"ranks": 3 - number % 2, "shard_weights": True, "recompute": number % 4 > 1},
    ]
    models = {case.train(str(i), **common | way).read_bytes() for i, way in enumerate(ways)}
    assert len(models) == 1 and models != {case.model.read_bytes()}


@pytest.mark.parametrize("number", range(GRAPHS // 16))
def test_sharding_keeps_their_bits(tmp_path, number):
    case = Case(f"sharded {number}", large=True, dropout=True).write(tmp_path)
    precision = "bf16" if number % 5 == 1 and HAS_AVX512 else "fp32"
    assert_sharding_keeps_the_bits(case, number, backend="cpu", precision=precision)


@pytest.mark.parametrize("number", range(GRAPHS // 64))
def test_sharding_keeps_their_bits_on_gpus(tmp_path, gpu, number):
    case = Case(f"sharded {number}", dropout=True).write(tmp_path)
    precision = "fp16" if number % 5 == 1 else "fp32"
    env = gpu.env if gpu.count >= 4 else gpu.shared().env
    assert_sharding_keeps_the_bits(case, number, backend="cuda", env=env, precision=precision)


def test_a_written_graph_reads_back_as_itself(tmp_path):
    case = steady_case(0).write(tmp_path)
    first = case.train("first", learning_rate=0)
    second = case.train("second", learning_rate=0, weights=first)
    graphs = [read_safetensors(path)[1]["lockstep.graph"] for path in (first, second)]
    assert graphs[0] == graphs[1]


@pytest.mark.slow
def test_they_use_every_op_and_attribute():
    """Those for sequences are compared with PyTorch as layers."""
    graphs = [Case(number, dropout=True).graph for number in range(120)]
    used = {(node["op"], key) for graph in graphs for node in live_nodes(graph) for key in node}
    for op, *attributes in map(str.split, run(BUILD / "tests/list_ops").stdout.splitlines()):
        if op not in ("lengths", "embedding", "lstm", "sequence_pool"):
            assert {(op, key) for key in ["op", *attributes]} <= used
