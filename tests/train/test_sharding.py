"""More ranks hold less each, and give the same bits."""

import json
import re

import numpy as np
import onnx
import pytest
from harness import (
    BUILD,
    PROGRAM,
    launcher,
    lockstep,
    measures_memory,
    overrides,
    read_safetensors,
    refusal,
    run,
    write_h5,
)
from onnx_files import Sketch
from texts import classifier

MIB = 1 << 20
KINDS = ["shard_optimizer", "shard_gradients", "shard_weights"]


def linear_layers(count, width):
    return [*[{"linear": {"out": width}}, "relu"] * count, {"linear": {"out": "classes"}}]


DEEP = {"layers": linear_layers(12, 2048), "optimizer": "adam", "clip_norm": 1}
DEEP |= {"batch_size": 256, "micro_batch": 32, "workspace": "4MiB"}
WIDE = {"layers": linear_layers(1, 8192), "optimizer": "sgd", "momentum": 0.9, "batch_size": 64}


def vectors(path, count, width):
    inputs = np.random.default_rng(0).standard_normal((count, width), np.float32)
    return write_h5(path, inputs, np.arange(count) % 10)


def peak_of(folder, ranks, *words):
    """The largest resident size of any rank, as seen from outside."""
    timed = ["/usr/bin/time", "-a", "-o", folder / "peaks", "-f", "%M"]
    run(*launcher(ranks), *timed, PROGRAM, *words, "backend=cpu")
    peaks = [1024 * int(word) for word in (folder / "peaks").read_text().split()]
    (folder / "peaks").unlink()
    assert len(peaks) == ranks
    return max(peaks)


def same_file(one, other):
    return run("cmp", one, other, status=None).returncode == 0


def plan_words(ranks, settings):
    known = {"shape": [2048], "classes": 10, "backend": "cpu", "threads": 1, "host": "8GiB"}
    return ["plan", *overrides(**known | DEEP | settings), "--ranks", ranks]


def plan(ranks, **settings):
    return json.loads(lockstep(*plan_words(ranks, settings), "--json").stdout)


@pytest.mark.slow
@measures_memory
def test_a_deep_network_trains_under_caps_that_fall_with_the_ranks(tmp_path):
    data = vectors(tmp_path / "data.h5", 300, 2048)
    words = ["train", *overrides(**DEEP, train=data, validation=data, epochs=1), "--restart"]
    assert peak_of(tmp_path, 1, *words, f"output={tmp_path}/whole") > 800 * MIB
    for ranks, cap in [(4, 330 * MIB), (8, 230 * MIB)]:
        assert peak_of(tmp_path, ranks, *words, f"output={tmp_path}/shared", f"host={cap}") < cap
        assert same_file(*(tmp_path / name / "model.safetensors" for name in ("whole", "shared")))
    run("rm", "-r", tmp_path / "whole", tmp_path / "shared")


@pytest.mark.slow
@measures_memory
def test_a_layer_as_large_as_the_cap_trains_resumes_and_predicts(tmp_path):
    cap, data = 256 * MIB, vectors(tmp_path / "data.h5", 100, 8192)
    words = ["train", *overrides(**WIDE, train=data, steps=2, checkpoint_every=1, backend="cpu")]
    lockstep(*words, f"output={tmp_path}/whole")
    words += [f"output={tmp_path}/shared", f"host={cap}"]
    # Three renames publish the config and the checkpoint of step 1.
    killer = ["env", f"LD_PRELOAD={BUILD}/tests/libsudden_death.so", "DIE_AT_RENAME=4"]
    run(*launcher(8), *killer, PROGRAM, *words, status=137)
    assert "after step 1" in lockstep(*words, "steps=1", ranks=7).stderr
    assert peak_of(tmp_path, 7, *words) < cap
    models = [tmp_path / name / "model.safetensors" for name in ("whole", "shared")]
    assert same_file(*models)

    lockstep("predict", models[0], data, "--out", tmp_path / "whole.csv", "backend=cpu")
    words = ["predict", models[1], data, "--out", tmp_path / "shared.csv", f"host={cap}"]
    assert peak_of(tmp_path, 4, *words) < cap
    assert same_file(tmp_path / "whole.csv", tmp_path / "shared.csv")
    assert peak_of(tmp_path, 4, "eval", models[1], data, f"host={cap}") < cap
    run("rm", "-r", tmp_path / "whole", tmp_path / "shared")


@pytest.mark.slow
@measures_memory
def test_an_onnx_file_larger_than_the_cap_is_shared_out(tmp_path):
    cap, s = 128 * MIB, Sketch([4096])
    wide = np.random.default_rng(0).standard_normal((8192, 4096), np.float32) / 64
    model = s.model(s.scores(s.Gemm("x", s.weight("wide.weight", wide), transB=1), 8192))
    onnx.save(model, str(tmp_path / "model.onnx"))
    data = write_h5(tmp_path / "data.h5", wide[:10], np.arange(10) % 5)
    words = overrides(onnx=tmp_path / "model.onnx", train=data, output=tmp_path / "run")
    words += overrides(freeze=["wide"], normalize="none")
    assert peak_of(tmp_path, 4, "train", *words, f"host={cap}") < cap
    trained = read_safetensors(tmp_path / "run/model.safetensors")[0]
    assert np.array_equal(trained["wide.weight"], wide)
    run("rm", "-r", tmp_path / "model.onnx", tmp_path / "run")


@pytest.mark.slow
@measures_memory
def test_so_is_an_embedding_as_large_as_the_cap(tmp_path):
    cap, vocabulary = 128 * MIB, 1 << 19
    tokens = np.random.default_rng(0).integers(1, vocabulary, (20, 100), np.int32)
    data = write_h5(tmp_path / "data.h5", tokens, np.arange(20) % 3)
    layers = [{"embedding": {"vocabulary": vocabulary, "out": 64}}, *classifier()[1:]]
    words = ["train", *overrides(layers=layers, train=data, steps=1, momentum=0, backend="cpu")]
    words += overrides(batch_size=20, micro_batch=4, slice="4MiB")
    lockstep(*words, f"output={tmp_path}/whole")
    assert peak_of(tmp_path, 6, *words, f"output={tmp_path}/shared", f"host={cap}") < cap
    assert same_file(*(tmp_path / name / "model.safetensors" for name in ("whole", "shared")))
    run("rm", "-r", tmp_path / "whole", tmp_path / "shared")


def test_a_falling_cap_shards_one_thing_after_another():
    settings = {"workspace": None, "micro_batch": None}
    roomy = plan(8, **settings)
    assert not any(roomy[kind] for kind in KINDS)
    for count, cap in enumerate(["700MiB", "450MiB", "260MiB"], 1):
        found = plan(8, host=cap, **settings)
        assert [found[kind] for kind in KINDS] == [k < count for k in range(3)]
        for key in ["micro_batch", "workspace", "slice", "shuffle_buffer"]:
            assert found[key] == roomy[key]


def test_a_refusal_names_the_fewest_ranks_that_fit():
    def fewest(ranks):
        message = refusal(*plan_words(ranks, {"host": "200MiB"}), status=3)
        return int(re.search(r"it fits on (\d+)", message)[1])

    needed = fewest(1)
    assert fewest(needed - 1) == needed and plan(needed, host="200MiB")["fits"]


NORMED = {"layers": [{"conv": {"out": 32, "kernel": 3, "padding": 1}}, "batchnorm", "relu"]}
NORMED["layers"] += [{"maxpool": {"kernel": 2}}, "flatten", *linear_layers(1, 3001)]
NORMED |= {"shape": [3, 32, 32], "batch_size": 64, "micro_batch": None, "workspace": None}


def test_a_refusal_names_the_ranks_that_keep_norm_group():
    message = refusal(*plan_words(1, NORMED | {"host": "105MiB"}), status=3)
    named = re.search(r"fits on (\d+) with a smaller norm_group, and on (\d+) with", message)
    fewest, keeping = map(int, named.groups())
    for ranks in (fewest, keeping - 1, keeping):
        assert (plan(ranks, **NORMED, host="105MiB")["norm_group"] == 32) == (ranks == keeping)


@pytest.mark.parametrize("spare", [18, 24])
def test_one_rank_chooses_what_two_can_fit_by_sharding_the_weights(spare):
    """Frozen weights fill this cap, so sharding the optimizer makes no room for MPI."""
    settings = NORMED | {"freeze": [5]}
    message = refusal(*plan_words(1, settings | {"host": "60MiB"}), status=3)
    cap = int(re.search(r"memory.host=(\d+)MiB", message)[1]) + spare
    alone, pair = (plan(ranks, **settings, host=f"{cap}MiB") for ranks in (1, 2))
    assert pair["shard_weights"] and alone["norm_group"] == 32
    for key in ["micro_batch", "norm_group", "workspace", "slice", "shuffle_buffer"]:
        assert pair[key] == alone[key]


def test_no_more_ranks_are_promised_that_could_not_give_the_result_of_one():
    settings = NORMED | {"shard_optimizer": False, "shuffle_buffer": "1MiB", "batch_size": 32}
    cap = plan(1, **settings)["host_bytes"]
    result = lockstep(*plan_words(2, settings | {"host": cap}), "--json", status=3)
    assert json.loads(result.stdout)["enough_ranks"] is None
    assert "while sharding is turned off" in result.stderr


def test_a_refusal_blames_sharding_that_is_turned_off():
    words = plan_words(8, {"host": "200MiB", "shard_weights": False})
    assert "shard_weights=auto" in refusal(*words, status=3)


@pytest.mark.parametrize(("off", "on"), [(0, 1), (0, 2), (1, 2)])
def test_each_kind_implies_those_before_it(off, on):
    assert plan(2, **{KINDS[on]: True})[KINDS[off]]
    message = refusal(*plan_words(2, {KINDS[on]: True, KINDS[off]: False}))
    assert f"{KINDS[on]}=true implies {KINDS[off]}" in message


def test_sharding_everything_sends_half_as_much_again():
    whole, sharded = (plan(8, shard_weights=on)["sent_bytes_per_step"] for on in (False, True))
    assert 1.4 < sharded / whole <= 1.55
