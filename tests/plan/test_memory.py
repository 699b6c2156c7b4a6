"""It fits, or says so before step 1."""

import json
import re
import resource

import numpy as np
import pytest
from harness import (
    BUILD,
    ROOT,
    images,
    launcher,
    lockstep,
    measures_memory,
    overrides,
    refusal,
    run,
    train,
    write_h5,
)

MIB = 1 << 20
PRESETS = [path.stem for path in sorted((ROOT / "engine/model/presets").iterdir())]


@pytest.fixture(scope="module")
def plan(tmp_path_factory):
    """Plans ImageNet training, with no data."""
    config = tmp_path_factory.mktemp("plan") / "imagenet.yaml"
    config.write_text("model: {preset: resnet18, classes: 1000}\ndata: {shape: [3, 224, 224]}\n")

    def planned(*flags, status=0, **settings):
        words = overrides(**{"host": "64GiB", "threads": 1, "backend": "cpu"} | settings)
        return json.loads(lockstep("plan", config, *words, *flags, "--json", status=status).stdout)

    planned.config = config
    return planned


@pytest.mark.parametrize("recompute", [False, True])
@pytest.mark.parametrize("preset", PRESETS)
def test_the_arena_is_near_its_lower_bound(plan, preset, recompute):
    found = plan(preset=preset, recompute=recompute)
    assert (
        found["scratch_lower_bound"]
        <= found["scratch_bytes"]
        <= 1.05 * found["scratch_lower_bound"]
    )
    assert sum(found["parts"].values()) == found["host_bytes"]


def test_recomputing_cuts_resnet50s_activations_threefold(plan):
    kept, again = (plan(preset="resnet50", recompute=on)["parts"] for on in (False, True))
    assert kept["activations"] >= 3 * again["activations"]


def test_a_sharded_optimizer_falls_with_the_ranks_and_no_arena_rises(plan):
    plans = {n: plan("--ranks", n, optimizer="adam", shard_optimizer=True) for n in (1, 2, 3, 8)}
    for ranks, found in plans.items():
        assert found["parts"]["optimizer"] == pytest.approx(
            plans[1]["parts"]["optimizer"] / ranks, 0.01
        )
    arenas = [found["arena_bytes"] for found in plans.values()]
    assert arenas == sorted(arenas, reverse=True)


def test_frozen_layers_cost_no_gradients_unless_they_unfreeze(plan):
    trunk = ["conv1", "bn1", "layer1", "layer2", "layer3", "layer4"]
    whole, frozen = plan()["parts"], plan(freeze=trunk)["parts"]
    assert (
        frozen["gradients"] < whole["gradients"] / 15
        and frozen["activations"] < whole["activations"] / 3
    )
    later = plan(freeze=trunk, unfreeze_epoch=3)["parts"]
    assert all(later[part] == whole[part] for part in ["gradients", "optimizer", "activations"])


def test_what_changes_the_result_is_given_up_last(plan):
    settings = {"batch_size": 64, "shuffle": False}
    roomy = plan(**settings)
    leanest = plan(recompute=True, **settings)
    assert not roomy["recompute"] and not roomy["given_up"]
    between = plan(host=(roomy["host_bytes"] + leanest["host_bytes"]) // 2, **settings)
    assert between["recompute"] and between["norm_group"] == 32
    below = plan(host=leanest["host_bytes"] * 2 // 3, **settings)
    assert below["norm_group"] < 32 and "changes the result" in below["given_up"][-1]


def test_the_smallest_cap_that_a_refusal_names_does_fit(plan):
    message = refusal("plan", plan.config, "host=60MiB", "threads=1", "backend=cpu", status=3)
    smallest = int(re.search(r"memory.host=(\d+)MiB", message)[1])
    assert (
        plan(host=smallest * MIB)["fits"] and not plan(host=(smallest - 1) * MIB, status=3)["fits"]
    )
    assert "More ranks would not help" in message


@measures_memory
@pytest.mark.parametrize("isa", ["ALL", "AVX512_CORE", "AVX2"])
@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_the_smallest_cap_that_a_refusal_names_does_train(config, tmp_path, isa, precision):
    env = {"ONEDNN_MAX_CPU_ISA": isa}
    words = overrides(threads=1, backend="cpu", precision=precision, steps=2, output=tmp_path)
    said = lockstep("train", config, *words, "host=1MiB", env=env, status=None).stderr
    if "bf16 needs a processor with AVX-512" in said:
        pytest.skip("bf16 needs AVX-512")
    smallest = re.search(r"memory.host=\d+MiB", said)[0]
    assert "planning again" not in lockstep("train", config, *words, smallest, env=env).stderr


def test_a_cap_above_the_ram_is_only_for_plans(plan, tmp_path):
    words = overrides(
        host="4000GiB", batch_size=32768, micro_batch=32768, backend="cpu", recompute=False
    )
    assert "for a larger host" in lockstep("plan", plan.config, *words).stderr
    data = write_h5(tmp_path / "data.h5", *images(2, (224, 224, 3)))
    words += overrides(train=data, validation=data, output=tmp_path)
    assert "the host's RAM must first rise by" in refusal("train", plan.config, *words, status=3)


def test_a_refusal_says_when_more_ranks_would_help(plan):
    layers = ["flatten", {"linear": {"out": "classes"}}]
    words = overrides(preset=None, layers=layers, optimizer="adam", host="2000MiB", backend="cpu")
    ranks = re.search(r"it fits on (\d+)", refusal("plan", plan.config, *words, status=3))[1]
    lockstep("plan", plan.config, *words, "--ranks", ranks)


def test_ranks_with_different_caps_agree_on_one_plan(tmp_path, config):
    words = [BUILD / "lockstep", "train", config, f"output={tmp_path}"]
    result = run(*launcher(2)[:-1], 1, *words, ":", "-np", 1, *words, "host=20MiB", status=3)
    assert "20.0 MiB (another rank's cap)" in result.stderr


@measures_memory
@pytest.mark.parametrize("limit", ["memory.host", "ulimit"])
def test_the_peak_is_under_a_tight_cap_and_near_the_plan(tmp_path, config, limit):
    cap = 300 * MIB
    data = write_h5(tmp_path / "data.h5", *images(40, (128, 128, 3)))
    settings = {"layers": None, "preset": "resnet18", "train": data, "validation": data, "steps": 1}
    words = overrides(output=tmp_path, threads=1, **settings)

    def lower_limit():
        if limit == "ulimit":
            resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))

    asked = [f"host={cap}"] if limit == "memory.host" else []
    command = ["/usr/bin/time", "-f", "%M", BUILD / "lockstep", "train", config, *words, *asked]
    peak = int(run(*command, preexec_fn=lower_limit).stderr.split()[-1]) * 1024
    planned = json.loads((tmp_path / "summary.json").read_text())["plan"]
    assert planned["given_up"] and peak <= cap and peak == pytest.approx(planned["host_bytes"], 0.1)


@measures_memory
def test_data_far_larger_than_the_cap(tmp_path, config):
    rows = 12_000  # 188 MiB
    data = write_h5(
        tmp_path / "data.h5", np.zeros((rows, 128, 128), np.uint8), np.arange(rows) % 62
    )
    summary = train("sd19-logistic", tmp_path, train=data, validation=None, epochs=1, host="128MiB")
    assert summary["ranks"][0]["peak_host_bytes"] <= 128 * MIB
    data.unlink()


@pytest.mark.parametrize(("ranks", "shard"), [(1, "optimizer"), (2, "optimizer"), (2, "weights")])
def test_nothing_is_allocated_after_step_one(tmp_path, config, ranks, shard):
    settings = {
        "epochs": 3,
        "checkpoint_every": 5,
        "log_every": 1,
        "freeze": ["0"],
        "unfreeze_epoch": 2,
        f"shard_{shard}": True,
    }
    words = overrides(output=tmp_path, profile=True, threads=1, **settings)
    result = run(*launcher(ranks), BUILD / "tests/count_allocations", config, *words)
    counts = json.loads(result.stdout)
    assert counts["before"] > 0 and counts["during"] == 0


@measures_memory
def test_memory_is_flat_over_fifty_epochs(tmp_path, config):
    words = overrides(output=tmp_path, epochs=50, checkpoint_every=20, threads=1)
    counts = json.loads(run(BUILD / "tests/count_allocations", config, *words).stdout)
    assert counts["last_resident"] - counts["first_resident"] < MIB
