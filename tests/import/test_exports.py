"""Small modules, exported by PyTorch, train as they do there.

Debian's PyTorch has only the older exporter. The newer one's files are kept in dynamo/, and
scripts/interop makes them afresh.
"""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from harness import lockstep, overrides, read_safetensors, refusal
from onnx import numpy_helper
from onnx_exports import HAS_DYNAMO, Job, disturbed
from small_modules import MODULES, Convolutional, Detaching, Dropping, Plain, Signal, Transformer

KEPT = Path(__file__).parent / "dynamo"
EXPORTERS = ["legacy", "dynamo"]


def job_for(folder, module, exporter="legacy", as_advised=True, **options):
    torch.manual_seed(0)
    model = module(exporter == "dynamo") if module is Dropping else module()
    job = Job(folder, model if module is Plain else disturbed(model), module.shape)
    if exporter == "legacy" or HAS_DYNAMO:
        return job.export(exporter, as_advised=as_advised, **options)
    path = KEPT / f"{module.__name__.lower()}{'' if as_advised else '_default'}.onnx"
    job.settings["onnx"] = path
    stored = {x.name: numpy_helper.to_array(x) for x in onnx.load(path).graph.initializer}
    model.load_state_dict({name: torch.tensor(x) for name, x in stored.items()}, strict=False)
    return job


def ops_of(job):
    plan = lockstep("plan", *overrides(**job.settings), "--graph", "--json").stdout
    return [node["op"] for node in json.loads(plan)["graph"]["nodes"]]


@pytest.mark.parametrize("exporter", EXPORTERS)
@pytest.mark.parametrize("module", MODULES)
def test_a_step_is_pytorch_s(tmp_path, module, exporter):
    job = job_for(tmp_path, module, exporter)
    for backend in ("reference", "cpu"):
        assert not job.wrong_tensors(job.train(backend, backend=backend))
    assert "warning" not in job.said
    moved = exporter == "legacy" and module in (Convolutional, Signal)
    assert ("has moved the running statistics" in job.said) == moved


@pytest.mark.parametrize("module", MODULES)
def test_on_a_gpu_too(tmp_path, gpu, module):
    job = job_for(tmp_path, module)
    assert not job.wrong_tensors(job.train(env=gpu.env, backend="cuda"))


@pytest.mark.parametrize("fixed_batch", [1, 2])
@pytest.mark.parametrize("exporter", EXPORTERS[: 1 + HAS_DYNAMO])
@pytest.mark.parametrize("module", MODULES)
def test_a_fixed_batch_is_any(tmp_path, module, exporter, fixed_batch):
    if module is Signal and fixed_batch == 1:
        fixed_batch = 4  # as its batch norm needs more, and that is also its number of channels
    job = job_for(tmp_path, module, exporter, fixed_batch=fixed_batch)
    assert not job.wrong_tensors(job.train())


@pytest.mark.parametrize("opset", [13, 23] if HAS_DYNAMO else [13])
def test_the_oldest_and_newest_opsets(tmp_path, opset):
    module = Transformer if opset > 13 or not HAS_DYNAMO else Signal  # sdpa needs 14
    job = job_for(tmp_path, module, EXPORTERS[opset > 13], opset_version=opset)
    assert not job.wrong_tensors(job.train())
    assert "layernorm" in ops_of(job)


@pytest.mark.parametrize("exporter", EXPORTERS)
def test_pieces_are_put_together(tmp_path, exporter):
    wanted = {"Convolutional": {"silu", "hardswish", "relu6"}, "Transformer": {"gelu", "linear"}}
    wanted |= {"Neighbours": {"groupnorm", "mish", "prelu", "resize"}}
    wanted |= {"Signal": {"gelu_tanh", "layernorm", "hardswish"}}
    for module in MODULES:
        ops = set(ops_of(job_for(tmp_path, module, exporter)))
        assert wanted[module.__name__] <= ops and not ops & {"sigmoid", "erf"}


def test_no_gradient_passes_a_detach(tmp_path):
    job = job_for(tmp_path, Detaching, "dynamo")
    assert not job.wrong_tensors(job.train())
    decayed = job.step_of(job.train("decayed", learning_rate=0.1, weight_decay=0.1))
    assert not decayed["gate.weight"].any()


def test_a_buffer_that_changes_is_refused(tmp_path):
    path = tmp_path / "model.onnx"
    exported = (KEPT / "convolutional.onnx").read_bytes()
    line = b"BUFFER_MUTATION target='stem.1.running_mean'"
    path.write_bytes(exported.replace(line, b"BUFFER_MUTATION target='mean'".ljust(len(line))))
    assert "reads its buffer mean and changes it" in refusal("plan", f"onnx={path}")


@pytest.mark.parametrize("exporter", EXPORTERS)
def test_random_ops_keep_their_bits_and_are_off_in_evaluation(tmp_path, exporter):
    job = job_for(tmp_path, Dropping, exporter)
    assert ops_of(job).count("shared_dropout") == 1 + (exporter == "dynamo")
    job.settings |= {"learning_rate": 0.05, "epochs": 2, "norm_group": 2, "micro_batch": 2}
    ways = [{}, {"ranks": 3, "recompute": True}, {"seed": 1}]
    first, again, other = (job.train(str(i), **way) for i, way in enumerate(ways))
    assert first.read_bytes() == again.read_bytes()
    tensors, others = read_safetensors(first)[0], read_safetensors(other)[0]
    assert not np.array_equal(tensors["second.weight"], others["second.weight"])
    job.model.load_state_dict({name: torch.tensor(x) for name, x in tensors.items()})
    np.testing.assert_allclose(job.predict(first), job.predict_in_pytorch(), atol=1e-5)


@pytest.mark.parametrize("exporter", EXPORTERS)
def test_a_default_export_with_batch_norms_is_refused(tmp_path, exporter):
    job = job_for(tmp_path, Convolutional, exporter, as_advised=False)
    message = refusal("train", *overrides(output=tmp_path / "run", **job.settings))
    assert "folded its batch norms" in message and "torch.onnx.export(model.train()" in message
    assert ("optimize=False" if exporter == "dynamo" else "do_constant_folding=False") in message


@pytest.mark.parametrize("exporter", EXPORTERS)
def test_one_without_trains_each_parameter_for_itself(tmp_path, exporter):
    job = job_for(tmp_path, Plain, exporter, as_advised=False, fixed_batch=1)
    assert not job.wrong_tensors(job.train())
