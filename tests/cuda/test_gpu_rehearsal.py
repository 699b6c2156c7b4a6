"""What goes wrong before step 1 is mended there: libraries that take much, and bad engines."""

import json

import pytest
import yaml
from gpus import standin
from harness import engines_of, lockstep, overrides, refusal

MIB = 2**20


def train(config, output, *flags, ranks=1, env=None, **settings):
    """The summary, and all that the run said."""
    words = overrides(**{"output": output, "backend": "cuda", "threads": 1, "steps": 1} | settings)
    result = lockstep("train", config, *words, *flags, ranks=ranks, env=standin(**env or {}).env)
    assert "stand-in:" not in result.stderr
    return json.loads((output / "summary.json").read_text()), result.stdout + result.stderr


@pytest.fixture(scope="module")
def usual(every_layer, tmp_path_factory):
    return train(every_layer, tmp_path_factory.mktemp("usual"))[0]


@pytest.fixture(scope="module")
def engine(usual):
    return usual["plan"]["engines"]["0"][1]


@pytest.mark.slow
@pytest.mark.parametrize(
    "container", [{}, {"LOCKSTEP_STANDIN_CONTAINER": "1"}], ids=["host", "container"]
)
def test_the_plan_has_what_the_context_and_nccl_took(every_layer, tmp_path, container):
    env = {"LOCKSTEP_STANDIN_TAKEN": "context:700,nccl:1600"} | container
    summary, said = train(every_layer, tmp_path, ranks=2, env=env)
    assert summary["plan"]["device_parts"]["libraries"] == (700 + 1600 + 512) * MIB
    for rank in summary["ranks"]:
        assert rank["peak_device_bytes"] == (700 + 1600) * MIB + summary["plan"]["arena_bytes"]
    assert "planning again" not in said


def test_another_process_is_not_counted(every_layer, tmp_path):
    summary, _ = train(every_layer, tmp_path, env={"LOCKSTEP_STANDIN_TAKEN": "neighbour:9000"})
    assert summary["ranks"][0]["peak_device_bytes"] == 300 * MIB + summary["plan"]["arena_bytes"]


@pytest.mark.slow
def test_without_nvml_the_context_is_estimated(every_layer, tmp_path):
    env = {"LOCKSTEP_STANDIN_FAIL": "nvmlInit_v2:1", "LOCKSTEP_STANDIN_TAKEN": "context:700"}
    summary, _ = train(every_layer, tmp_path, env=env)
    assert summary["ranks"][0]["peak_device_bytes"] == 512 * MIB + summary["plan"]["arena_bytes"]


@pytest.mark.parametrize(
    ("call", "ranks"),
    [
        ("cudaMalloc:1", 1),
        pytest.param("cudaGraphInstantiate:5", 1, marks=pytest.mark.slow),
        pytest.param("cudaMalloc:2:1", 2, marks=pytest.mark.slow),
        pytest.param("cudaGraphUpload:7:0", 2, marks=pytest.mark.slow),
    ],
)
def test_running_out_of_memory_makes_all_ranks_plan_again(
    every_layer, usual, tmp_path, call, ranks
):
    summary, said = train(every_layer, tmp_path, ranks=ranks, env={"LOCKSTEP_STANDIN_FAIL": call})
    assert said.count("ran out of memory in the rehearsal; planning again") == 1
    assert summary["weights_digest"] == usual["weights_digest"]


@pytest.mark.slow
def test_kernels_that_take_more_than_expected_get_a_leaner_plan(every_layer, tmp_path):
    """Its first plan takes nearly all, so that cuDNN cannot load a kernel."""
    layers = [{"linear": {"out": 16}}, {"linear": {"out": "classes"}}]
    settings = {
        "layers": ["flatten", *layers],
        "batch_size": 1 << 21,
        "micro_batch": "auto",
        "host": "16GiB",
    }
    env = {"LOCKSTEP_STANDIN_MIB": "1400", "LOCKSTEP_STANDIN_TAKEN": "kernels:700"}
    summary, said = train(every_layer, tmp_path, env=env, validation=None, **settings)
    assert "ran out of memory in the rehearsal" in said and "the engine" not in said
    assert summary["ranks"][0]["peak_device_bytes"] <= summary["plan"]["device_bytes"] <= 1400 * MIB


@pytest.mark.parametrize(
    ("flaw", "ranks", "complaint"),
    [
        ("wavers", 1, "on rank 0 the engine {} did not repeat its bits"),
        pytest.param("fails", 1, "on rank 0 the engine {} failed", marks=pytest.mark.slow),
        pytest.param("wavers:1", 2, "on rank 1 the engine {} did not", marks=pytest.mark.slow),
    ],
)
def test_all_ranks_take_the_next_engine(every_layer, engine, tmp_path, flaw, ranks, complaint):
    env = {"LOCKSTEP_STANDIN_ENGINE": f"{engine}:{flaw}"}
    summary, said = train(every_layer, tmp_path, ranks=ranks, env=env)
    assert said.count(complaint.format(engine)) == 1 and engine not in engines_of(summary["plan"])
    assert yaml.safe_load((tmp_path / "config.yaml").read_text())["run"]["ban_engines"] == [engine]


@pytest.mark.slow
def test_a_ban_outlasts_resuming_until_another_list_is_given(every_layer, engine, tmp_path):
    train(every_layer, tmp_path, env={"LOCKSTEP_STANDIN_ENGINE": f"{engine}:wavers"})
    for steps, config in enumerate([every_layer, tmp_path / "config.yaml", every_layer], 2):
        summary, said = train(config, tmp_path, steps=steps)
        assert engine not in engines_of(summary["plan"]) and "ban_engines" not in said
    summary, said = train(every_layer, tmp_path, steps=5, ban_engines="conv/999")
    assert engine in engines_of(summary["plan"]) and "ban_engines (was" in said


@pytest.mark.slow
def test_an_engine_that_crashes_is_named_and_can_be_banned(every_layer, engine, tmp_path):
    env = {"LOCKSTEP_STANDIN_ENGINE": f"{engine}:crashes"}
    words = ["train", every_layer, f"output={tmp_path}", "backend=cuda", "steps=1"]
    message = refusal(*words, "ban_engines=conv/999", env=standin(**env).env, status=1)
    advice = f"ban_engines=[conv/999,{engine}]"
    assert advice in message
    lockstep(*words, advice, env=standin(**env).env)


@pytest.mark.slow
def test_a_small_gpu_does_not_excuse_an_engine(every_layer, engine, tmp_path):
    env = {"LOCKSTEP_STANDIN_ENGINE": f"{engine}:fails", "LOCKSTEP_STANDIN_MIB": "1000"}
    summary, said = train(every_layer, tmp_path, env=env)
    assert engine not in engines_of(summary["plan"]) and "out of memory" not in said


@pytest.mark.slow
def test_where_every_engine_fails_memory_is_suspected(every_layer, tmp_path):
    env = standin(LOCKSTEP_STANDIN_MIB="1300", LOCKSTEP_STANDIN_TAKEN="kernels:1100").env
    words = ["train", every_layer, f"output={tmp_path}", "backend=cuda"]
    assert "may be short of memory" in refusal(*words, env=env, status=3)


@pytest.mark.slow
def test_the_profile_names_each_convolutions_engines(every_layer, usual, tmp_path):
    summary, said = train(every_layer, tmp_path, profile=True)
    lines = [line.split() for line in said.splitlines()]
    assert len(usual["plan"]["engines"]) == 7
    for layer, names in usual["plan"]["engines"].items():
        assert [layer, *names] in lines
    trace = json.loads((tmp_path / "trace.json").read_text())
    assert {
        event["args"]["engine"] for event in trace if "conv" in event["name"].split("_")[:1]
    } >= engines_of(usual["plan"])
    assert summary["weights_digest"] == usual["weights_digest"]


@pytest.mark.slow
def test_auto_resumes_in_the_precision_that_was_asked_for(every_layer, tmp_path):
    train(every_layer, tmp_path, precision="fp32")
    assert train(every_layer, tmp_path, precision=None, steps=2)[0]["plan"]["precision"] == "fp32"


@pytest.mark.slow
@pytest.mark.parametrize(("first", "then"), [(None, None), ("tf32", "fp32")])
def test_a_run_in_tf32_resumes_on_a_gpu_without_it(every_layer, tmp_path, first, then):
    assert train(every_layer, tmp_path, precision=first)[0]["plan"]["precision"] == "tf32"
    env = {"LOCKSTEP_STANDIN_GPU": "t4"}
    summary, said = train(every_layer, tmp_path, env=env, precision=then, steps=2)
    assert summary["plan"]["precision"] == "fp32" and "precision was tf32 and is now fp32" in said


@pytest.mark.slow
@pytest.mark.parametrize(("first", "then"), [("bf16", "auto"), ("auto", "bf16")])
def test_16_bits_are_another_recipe(every_layer, tmp_path, first, then):
    train(every_layer, tmp_path, precision=first)
    words = ["train", every_layer, f"output={tmp_path}", "backend=cuda", f"precision={then}"]
    assert "another recipe: precision" in refusal(*words, env=standin().env)
