"""Losses, statistics and gradients are right at any size, and beside others of any size."""

import json

import numpy as np
import pytest
from gpus import FASHION_MNIST, pack_fashion_mnist, standin
from harness import (
    images,
    lockstep,
    metrics,
    overrides,
    read_safetensors,
    refusal,
    train,
    write_h5,
    write_safetensors,
)
from models import LINEAR, write_config

AS_STORED = {"mean": 0, "std": 1}
PLAIN_SGD = {"optimizer": "sgd", "momentum": 0, "loss": "mse"}


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype("f4")


class Job:
    def __init__(self, folder, backend):
        self.folder, self.backend = folder, backend
        self.env = standin().env if backend == "cuda" else None

    def prepare(self, layers, inputs, targets, weights=None, **data):
        self.data = write_h5(self.folder / "data.h5", inputs, targets)
        self.config = write_config(
            self.folder / "config.yaml",
            layers,
            data={"train": self.data, "shuffle": False} | data,
            training={"batch_size": 32, "precision": "fp32"},
            run={"backend": self.backend, "log_every": 1},
        )
        tensors = {name: np.asarray(value, "f4") for name, value in (weights or {}).items()}
        self.start = {}
        if weights:
            self.start["weights"] = write_safetensors(self.folder / "start.safetensors", tensors)

    def regression(self, inputs, targets, **data):
        """A linear layer that starts at zero."""
        zeros = np.zeros((targets.shape[1], inputs.shape[1]))
        weights = {"1.weight": zeros, "1.bias": zeros[:, 0]}
        self.prepare(LINEAR, inputs, targets.astype("f4"), weights, **AS_STORED, **data)

    def train(self, name="out", **settings):
        self.output = self.folder / name
        self.summary = train(self.config, self.output, env=self.env, **self.start, **settings)
        return read_safetensors(self.output / "model.safetensors")[0]

    def losses(self, event, key="loss"):
        return [line[key] for line in metrics(self.output, event)]

    def evaluate(self):
        words = overrides(backend=self.backend, precision="fp32")
        model = self.output / "model.safetensors"
        answer = lockstep("eval", model, self.data, "--json", *words, env=self.env)
        return json.loads(answer.stdout)["loss"]


@pytest.fixture(params=["cpu", "reference", "cuda"])
def job(request, tmp_path):
    return Job(tmp_path, request.param)


@pytest.fixture
def cpu(tmp_path):
    return Job(tmp_path, "cpu")


def close(wanted, share=1e-5):
    return pytest.approx(wanted, rel=share, abs=0)


def descend(inputs, targets, rate, steps, batch=32):
    """Plain SGD on a linear layer in double precision. The bias is the last column."""
    inputs = np.c_[inputs.astype("f8"), np.ones(len(inputs))]
    weights = np.zeros((targets.shape[1], inputs.shape[1]))
    for step in range(steps):
        rows = slice(step * batch % len(inputs), step * batch % len(inputs) + batch)
        errors = inputs[rows] @ weights.T - targets[rows].astype("f4")
        weights -= rate * 2 * errors.T @ inputs[rows] / errors.size
    return weights


def linear_of(model):
    return np.c_[model["1.weight"], model["1.bias"]]


def assert_rows_close(got, wanted, share=1e-4):
    assert (abs(got - wanted).max(1) <= share * abs(wanted).max(1)).all()


# ---- Losses ----


@pytest.mark.parametrize("size", [1e-33, 1e-7, 1e9, 3e37])
def test_a_squared_error_of_any_size(job, size):
    inputs = normal(64, 2) / 4
    targets = (size * (3 + inputs[:, :1])).astype("f4")
    job.regression(inputs, targets, validation=job.folder / "data.h5")
    weights = linear_of(job.train(**PLAIN_SGD, learning_rate=0.125, epochs=1))

    def loss(weights, rows):
        scores = np.c_[inputs.astype("f8"), np.ones(64)] @ weights.T
        return ((scores - targets)[rows] ** 2).mean()

    after = [descend(inputs, targets, 0.125, steps) for steps in range(3)]
    steps = [loss(after[0], slice(32)), loss(after[1], slice(32, 64))]
    assert_rows_close(weights, after[2])
    assert job.losses("step") == close(steps)
    assert job.losses("epoch") == close([np.mean(steps)])
    left = loss(after[2], slice(64))
    assert [*job.losses("epoch", "validation_loss"), job.evaluate()] == close([left, left])


@pytest.mark.parametrize(
    ("scores", "loss"),
    [([1e30, 1e30], np.log(2)), ([-3e38, 3e38], 6e38), ([60, 0], np.exp(-60))],
    ids=["tied", "wrong", "sure"],
)
def test_cross_entropy_of_extreme_scores(job, scores, loss):
    weights = {"1.weight": np.zeros((2, 2)), "1.bias": scores}
    labels = np.arange(64) // 63
    job.prepare(LINEAR, normal(64, 2), labels, weights, **AS_STORED)
    job.train(learning_rate=1e-30, steps=1)
    assert job.losses("step") == close([loss])
    write_h5(job.data, normal(64, 2), labels * 0)
    assert job.evaluate() == close(loss)


@pytest.mark.parametrize("size, shown", [(1e-4, "1.0000e-08"), (2, "4.0000"), (1e15, "1.0000e+30")])
def test_the_log_shows_a_loss_of_any_size(cpu, size, shown):
    cpu.regression(
        normal(32, 4), size * np.resize([1, -1], (32, 1)), validation=cpu.folder / "data.h5"
    )
    words = overrides(
        output=cpu.folder / "out", learning_rate=0, epochs=1, **cpu.start, **PLAIN_SGD
    )
    assert lockstep("train", cpu.config, *words).stdout.count(f"loss={shown} ") == 3
    assert shown in lockstep("eval", cpu.folder / "out/model.safetensors", cpu.data).stdout


def test_weights_for_one_class_alone_get_a_warning(config, tmp_path):
    words = ["train", config, f"output={tmp_path}", "steps=1", "--restart"]
    assert "only one class" in lockstep(*words, "class_weights=[0,0,1,0,0]").stderr
    assert "only one class" not in lockstep(*words, "class_weights=[0,2,1,0,0]").stderr


def test_only_the_ratios_of_class_weights_matter(job):
    job.prepare(LINEAR, *images(64, (4, 4, 1), classes=3))
    results = []
    for size in (1, 2e-38, 3e5):
        weights = [size, 2 * size, 3 * size]
        model = job.train(str(size), class_weights=weights, label_smoothing=0.1, clip_norm=1)
        results.append((linear_of(model), job.losses("step") + job.losses("epoch")))
    for weights, losses in results[1:]:
        assert_rows_close(weights, results[0][0])
        assert losses == close(results[0][1])


def test_a_loss_that_is_not_finite_is_not_given_a_number(job):
    weights = {"1.weight": [[3e38, 3e38]], "1.bias": [0]}
    job.prepare(LINEAR, 1 + abs(normal(32, 2)), normal(32, 1), weights, **AS_STORED)
    words = overrides(output=job.folder / "out", loss="mse", **job.start)
    assert "step 1: the loss" in refusal("train", job.config, *words, env=job.env, status=1)


# ---- Batch norm ----

NORMED = [{"batchnorm": {"momentum": 1}}, {"linear": {"out": 2}}]


def test_statistics_of_any_size_on_any_ranks(job):
    spreads = [1, 3e7, 1.2e19, 2e-19, 1e-33, 1, 1e15, 0]
    means = [0, 0, 0, 0, 1e-32, 1e6, -1e20, 3e38]
    inputs = (normal(96, 8).astype("f8") * spreads + means).astype("f4")
    inputs[32:64, 0] *= 1e12  # so that the ranks' tallies lie far apart
    job.prepare(NORMED, inputs, np.arange(96) % 2, **AS_STORED)
    settings = {"batch_size": 96, "micro_batch": 32, "norm_group": 16, "steps": 1}
    alone, shared = (job.train(str(ranks), ranks=ranks, **settings) for ranks in (1, 2))
    groups = inputs.astype("f8").reshape(6, 16, 8)
    assert alone["0.running_mean"] == close(groups.mean((0, 1)))
    assert alone["0.running_var"] == close(groups.var(1, ddof=1).mean(0).astype("f4"))
    assert all(alone[name].tobytes() == shared[name].tobytes() for name in alone)


def test_a_variance_that_no_float_holds_is_not_saved(job):
    job.prepare(NORMED, normal(32, 2) * 1e25, np.arange(32) % 2, **AS_STORED)
    words = overrides(output=job.folder / "out", steps=1)
    assert "running_var" in refusal("train", job.config, *words, env=job.env, status=1)


# ---- Gradients ----


def mixed_targets(inputs, count):
    sizes = 10.0 ** np.random.default_rng(1).uniform(-15, 15, count)
    return (inputs @ normal(inputs.shape[1], count, seed=2) + 3) * sizes


def test_targets_of_mixed_sizes_are_all_learnt(job):
    inputs = normal(128, 4)
    targets = mixed_targets(inputs, 300)
    job.regression(inputs, targets)
    weights = linear_of(job.train(**PLAIN_SGD, learning_rate=15, epochs=3, micro_batch=16))
    assert_rows_close(weights, descend(inputs, targets, 15, 12))
    assert job.summary["redone_steps"] == 1


def test_a_small_target_is_learnt_to_the_last_digits_despite_outliers_in_another(cpu):
    inputs = normal(1024, 4)
    targets = np.c_[1e12 * (inputs[:, 0] + 3), inputs[:, 1] + inputs[:, 2], inputs[:, 3]]
    targets[500, 2] = 1e9
    cpu.regression(inputs, targets)
    weights = linear_of(cpu.train(**PLAIN_SGD, learning_rate=0.1, epochs=10))
    assert weights[1] == pytest.approx([0, 1, 1, 0, 0], abs=1e-5)


@pytest.mark.parametrize(("outputs", "width"), [(1, 6), (8, 4700)])
def test_columns_of_mixed_sizes_are_all_learnt(job, outputs, width):
    sizes = 10.0 ** np.random.default_rng(1).uniform(-20, 0, width)
    inputs, targets = (normal(64, width) * sizes).astype("f4"), normal(64, outputs, seed=1)
    job.regression(inputs, targets)
    weights = linear_of(job.train(**PLAIN_SGD, learning_rate=0.01, epochs=2))
    assert_rows_close(weights.T, descend(inputs, targets, 0.01, 4).T, 1e-3)


def test_small_filters_are_learnt_behind_a_hidden_layer(job):
    """Each target has a filter to itself, so it learns the same beside a huge one as alone."""
    layers = [
        {"conv": {"out": 2, "kernel": 3}},
        "relu",
        {"conv": {"out": 2, "kernel": 2, "groups": 2}},
    ]
    weights = {"0.weight": normal(2, 3, 3, 3) / 4, "0.bias": [1, 1]}
    weights |= {"2.weight": normal(2, 1, 2, 2), "2.bias": [0, 0]}
    models = []
    for size in (1, 1e12):
        targets = (normal(64, 2, seed=3) * [size, 1]).astype("f4")
        job.prepare([*layers, "flatten"], normal(64, 4, 4, 3), targets, weights, **AS_STORED)
        models.append(job.train(str(size), loss="mse", optimizer="adam", epochs=3))
    for name, start in weights.items():
        beside_small, beside_huge = (model[name][1] - np.float32(start[1]) for model in models)
        assert beside_huge == pytest.approx(beside_small, abs=2e-6)
        assert abs(beside_small).max() > 1e-4


def test_rare_rows_of_an_embedding_are_learnt_beside_huge_ones(cpu):
    layers = [{"embedding": {"vocabulary": 41, "out": 2}}, {"sequence_pool": {"mode": "mean"}}]
    tokens = np.random.default_rng(0).integers(1, 41, (512, 1), dtype=np.int32)
    wanted = (2 + abs(normal(41, 2))) * np.where(np.arange(41) % 2, 1e10, 1)[:, None]
    cpu.prepare(layers, tokens, wanted[tokens[:, 0]].astype("f4"))
    model = cpu.train(**PLAIN_SGD, learning_rate=6, epochs=8)
    assert_rows_close(model["0.weight"][1:], wanted[1:], 1e-2)


def test_a_gradient_of_any_size_is_clipped(job):
    inputs = normal(32, 3) / 4
    targets = 5e37 * np.c_[3 + inputs[:, 0], 1e-9 * inputs[:, 1]]
    job.regression(inputs, targets)
    weights = linear_of(job.train(**PLAIN_SGD, learning_rate=1, clip_norm=0.01, steps=1))
    unclipped = descend(inputs, targets, 1, 1)
    assert_rows_close(weights, unclipped * 0.01 / np.linalg.norm(unclipped))


def test_fine_quanta_outlast_an_interruption_and_other_ranks(cpu):
    inputs = normal(256, 4)
    targets = mixed_targets(inputs, 1000)
    targets[70, ::7] *= 1e6  # leaves a margin
    cpu.regression(inputs, targets)
    settings = PLAIN_SGD | {"learning_rate": 30, "micro_batch": 8, "clip_norm": 1e30}
    whole = linear_of(cpu.train("whole", steps=12, **settings))
    cpu.train("cut", steps=5, ranks=2, **settings)
    resumed = cpu.train("cut", steps=12, ranks=3, shard_optimizer=True, **settings)
    assert linear_of(resumed).tobytes() == whole.tobytes()


def test_rows_that_leap_cost_few_steps(cpu):
    """A word's gradient all but vanishes unless it comes late in its sequence."""
    layers = [
        {"embedding": {"vocabulary": 2000, "out": 8}},
        {"lstm": {"hidden": 8}},
        {"sequence_pool": {"mode": "last"}},
        {"linear": {"out": 2}},
    ]
    tokens = np.random.default_rng(0).integers(1, 2000, (1600, 60), dtype=np.int32)
    cpu.prepare(layers, tokens, tokens[:, -1] % 2)
    cpu.train(optimizer="adam", batch_size=8, epochs=1)
    assert cpu.summary["redone_steps"] <= 3


def test_biases_that_start_tiny_by_chance_cost_no_step(cpu):
    wide = [{"linear": {"out": 4096}}, "batchnorm", "silu", {"linear": {"out": 8}}]
    cpu.prepare(["flatten", *wide * 4], normal(256, 8), normal(256, 8, seed=1), **AS_STORED)
    cpu.train(steps=6, learning_rate=1e-4, **PLAIN_SGD)
    assert cpu.summary["redone_steps"] == 1


@pytest.mark.slow
@pytest.mark.skipif(not FASHION_MNIST.exists(), reason="needs Fashion-MNIST")
def test_units_that_seldom_fire_cost_few_steps(cpu):
    """So high a rate leaves most units all but dead."""
    layers = ["flatten", {"linear": {"out": 256}}, "relu", {"linear": {"out": 128}}, "relu"]
    config = write_config(cpu.folder / "config.yaml", [*layers, {"linear": {"out": 10}}])
    settings = {"optimizer": "adamw", "learning_rate": 0.01, "batch_size": 32, "epochs": 2}
    files = pack_fashion_mnist(cpu.folder)
    summary = train(config, cpu.folder / "out", train=files["train"], backend="cpu", **settings)
    assert summary["steps"] == 3750 and summary["redone_steps"] <= 8


@pytest.mark.parametrize(
    ("settings", "weights", "norm_channels"),
    [
        ({}, 2_236_682, 17_056),
        ({"freeze": ["features"]}, 12_810, 0),
    ],
)
def test_bounds_add_little_to_what_is_sent(settings, weights, norm_channels):
    words = overrides(preset="mobilenet_v2", classes=10, shape=[3, 32, 32], **settings)
    plan = json.loads(lockstep("plan", "--ranks", 2, "--json", "backend=cpu", *words).stdout)
    sums = 4 * weights + 32 * norm_channels
    assert 1.005 * sums < plan["sent_bytes_per_step"] < 1.04 * sums
