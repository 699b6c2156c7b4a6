"""What the passes save, as `plan` shows it."""

import json
import re
from collections import Counter

import pytest
from graph_files import write_model
from harness import images, lockstep, overrides, train, write_h5
from models import write_config


def ops_run(tmp_path, nodes, **shapes):
    """Counts what training runs for nodes after a convolution. Each reads the one before it,
    unless it gives all its `inputs`."""
    shapes |= {"first": [4, 3, 1, 1], "last": [2, 4]}
    nodes = [
        ("conv", ["first"], {}),
        *nodes,
        ("mean", [], {"axes": [2, 3]}),
        ("linear", ["last"], {}),
    ]
    graph = {
        "inputs": [{"name": "0", "shape": ["N", 3, 5, 6]}],
        "parameters": [{"name": name, "shape": shape} for name, shape in shapes.items()],
        "nodes": [
            {"op": op, "inputs": [str(i), *others], "output": str(i + 1)} | attributes
            for i, (op, others, attributes) in enumerate(nodes)
        ],
        "outputs": [{"name": "y", "value": str(len(nodes))}],
    }
    model = write_model(tmp_path / "model.safetensors", graph, {}, [3, 5, 6], 2)
    plan = ["plan", f"weights={model}", "loss=mse", "recompute=false"]
    text = lockstep(*plan, "--graph").stdout.split("What a micro-batch")[1]
    launches = json.loads(lockstep(*plan, "--json").stdout)["kernels_per_step"]
    return Counter(re.findall(r"= (\w+)\(", text), launches=launches)


def test_a_convnext_block_moves_nothing(tmp_path):
    block = [
        ("transpose", [], {"order": [0, 2, 3, 1]}),
        ("layernorm", [], {}),
        ("linear", ["wide"], {}),
        ("gelu", [], {}),
        ("transpose", [], {"order": [0, 3, 1, 2]}),
        ("add", ["1"], {}),
    ]
    ops = ops_run(tmp_path, block, wide=[4, 4])
    assert ops["standardize"] == 1 and not ops["transpose"]


def test_a_transpose_that_is_needed_stays(tmp_path):
    turned = [("transpose", [], {"order": [0, 1, 3, 2]}), ("conv", ["next"], {})]
    assert ops_run(tmp_path, turned, next=[4, 4, 3, 3])["transpose"] == 2


def test_a_chain_is_one_pass(tmp_path):
    chain = [("scale", [], {"factor": 2}), ("add", ["1"], {}), ("scale", [], {"factor": 3})]
    ops = ops_run(tmp_path, chain)
    # One forward, and one on each side of the fork in the gradient.
    assert ops["formula"] == 3 and not ops.keys() & {"scale", "add", "activate"}


def test_the_gradients_of_a_split_are_joined_by_a_concat(tmp_path):
    def part(start):
        return ("slice", [], {"inputs": ["1"], "axis": 2, "start": start, "end": start + 1})

    nodes = [part(0), part(1), part(2), part(3), part(4)]
    nodes += [("mul", [str(earlier)], {}) for earlier in (5, 4, 3, 2)]
    ops = ops_run(tmp_path, nodes)
    assert not ops["pad"] and ops["concat"] == 1


def test_a_formula_reads_its_slice_in_place(tmp_path):
    ops = ops_run(tmp_path, [("slice", [], {"axis": 2, "end": 3}), ("scale", [], {"factor": 2})])
    assert not ops.keys() & {"slice", "scale"}


def test_a_gate_s_gradient_stores_no_product(tmp_path):
    squeeze = [("mean", [], {"axes": [2, 3], "keep": True}), ("sigmoid", [], {})]
    ops = ops_run(tmp_path, [*squeeze, ("mul", ["1"], {})])
    # The gradients of the sigmoid, and of the gated tensor.
    assert ops["sum"] == 1 and ops["formula"] == 2


def test_a_layer_norm_s_gradient_takes_its_weight_and_the_skip(tmp_path):
    norm = [("layernorm", ["gain"], {"axis": 1}), ("conv", ["next"], {}), ("add", ["1"], {})]
    ops = ops_run(tmp_path, norm, gain=[4], next=[4, 4, 1, 1])
    assert ops["standardize_grad"] == ops["activate"] == 1 and not ops["formula"]


def test_a_dense_block_takes_no_more_kernels_for_a_later_layer(tmp_path):
    def launches(layers):
        nodes, pieces = [], ["1"]
        for _ in range(layers):
            nodes += [("mean", [], {"axes": [2], "keep": True})]
            pieces += [str(len(nodes) + 1)]
            nodes += [("concat", [], {"inputs": [*pieces], "axis": 2})]
        return ops_run(tmp_path, nodes)["launches"]

    assert launches(12) - launches(8) == launches(8) - launches(4)


def test_group_norm_takes_its_activation(tmp_path):
    ops = ops_run(tmp_path, [("groupnorm", [], {"groups": 2}), ("relu", [], {})])
    assert ops["groupnorm_grad"] == 1 and not ops.keys() & {"activate", "activate_grad"}


CONV = [{"conv": {"out": 16, "kernel": 3, "padding": 1}}, "batchnorm", "relu"]
HEAD = ["global_avgpool", {"linear": {"out": "classes"}}]


def u_net(depth):
    if not depth:
        return CONV * 3
    inner = [{"maxpool": {"kernel": 2}}, *u_net(depth - 1), "upsample"]
    return CONV * 3 + [{"concat": {"layers": inner}}] + CONV * 3


DENSE = CONV + [{"concat": {"layers": [], "shortcut": ["batchnorm", "relu", CONV[0]]}}] * 16


@pytest.mark.slow
@pytest.mark.parametrize(("body", "share"), [(u_net(3), 0.7), (DENSE, 0.3)], ids=["unet", "dense"])
def test_long_skips_and_concats_are_recomputed(tmp_path, body, share):
    """Under a cap their activations shrink to this share. Recomputing changes no bit."""
    data = write_h5(tmp_path / "data.h5", *images(32, (64, 64, 3)))
    config = write_config(tmp_path / "model.yaml", body + HEAD, data={"train": data})
    fixed = {"batch_size": 32, "micro_batch": 32, "norm_group": 32, "backend": "cpu", "threads": 1}
    fixed |= {"workspace": "4MiB", "shuffle_buffer": "1MiB"}

    def plan(**settings):
        return json.loads(lockstep("plan", config, "--json", *overrides(**fixed | settings)).stdout)

    whole = plan()
    cap = whole["host_bytes"] - int((1 - share) * whole["parts"]["activations"])
    lean = plan(host=cap)
    assert lean["recompute"] and lean["flops_per_step"] < 1.34 * whole["flops_per_step"]
    few = {"train": write_h5(tmp_path / "few.h5", *images(5, (16, 16, 3)))}
    ways = {"whole": few, "lean": few | {"recompute": True}}
    first, second = (train(config, tmp_path / name, **fixed | way) for name, way in ways.items())
    assert first["weights_digest"] == second["weights_digest"]
