"""The order of an epoch: each sample once, well mixed, and the same on any ranks and hosts."""

import numpy as np
import pytest
from delivery import complaint, deliver, save
from numpy.testing import assert_array_equal

COUNT = 1009
SHUFFLED = {"order": "training", "batch_size": 52}


def numbered(count, width, first=0):
    """Rows that each spell their own number."""
    inputs = np.zeros((count, width), np.uint8)
    ids = np.arange(first, first + count)
    inputs[:, 0], inputs[:, -1] = ids % 256, ids // 256
    return {"inputs": inputs, "labels": ids % 7}


def assert_intact(found):
    rows = found.inputs.reshape(len(found.ids), -1).astype(int)
    assert_array_equal(rows[:, 0] + 256 * rows[:, -1], found.ids)
    assert_array_equal(found.targets, found.ids % 7)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Blocks of 17 rows."""
    return save(tmp_path_factory.mktemp("order") / "data.h5", **numbered(COUNT, 4001))


@pytest.mark.parametrize("buffer", ["auto", "500KiB", "1"])
def test_ranks_change_nothing_and_share_the_reading(data, buffer):
    alone = deliver(data, shuffle_buffer=buffer, **SHUFFLED)
    assert sorted(alone.ids) == list(range(COUNT)) != list(alone.ids)
    assert alone.batches == [52] * 19 + [21]
    together = deliver(data, ranks=3, micro_batch=8, shuffle_buffer=buffer, **SHUFFLED)
    assert_array_equal(together.ids, alone.ids)
    assert_intact(together)
    assert (together.moments, together.fingerprint) == (alone.moments, alone.fingerprint)
    assert all(0.28 < read / (COUNT * 4001) < 0.39 for read in together.bytes_read)


def test_file_order_with_more_ranks_than_micro_batches(data):
    found = deliver(data, ranks=4, batch_size=20, micro_batch=8)
    assert_array_equal(found.ids, np.arange(COUNT))
    assert_intact(found)
    assert_array_equal(deliver(data, shuffle=False, **SHUFFLED).ids, np.arange(COUNT))


@pytest.mark.parametrize("buffer", ["auto", "300KiB"])
def test_seed_and_epoch_choose_the_order(data, buffer):
    options = SHUFFLED | {"shuffle_buffer": buffer}
    found = deliver(data, ranges=["0:0:99", "1:0:99", "0:0:99"], **options)
    first, second, again = found.ids.reshape(3, -1)
    assert_intact(found)
    assert_array_equal(again, first)
    assert np.mean(first == second) < 0.02
    assert np.mean(first == deliver(data, seed=1, **options).ids) < 0.02


def test_data_that_fits_the_buffer_is_read_once(data):
    assert (
        deliver(data, ranges=["0:0:99", "1:0:99"], **SHUFFLED).bytes_read[0] < 1.01 * COUNT * 4009
    )


@pytest.mark.parametrize("seed", range(8))
def test_any_batch_can_be_sought_in_any_layout(tmp_path, seed):
    random = np.random.default_rng(seed)
    width, first = [3, 700, 9000, 70000][seed % 4], 0
    for index, count in enumerate(random.integers(1, 90, 4)):
        arrays = numbered(count, width, first)
        if width < 70000 and random.random() < 0.5:
            arrays["inputs"] = arrays["inputs"], {"chunks": (random.integers(1, count + 1), width)}
        save(tmp_path / f"{index}.h5", **arrays)
        first += count
    size, split = int(random.integers(1, 12)), seed % 3 * 0.2
    options = {"batch_size": size, "validation_split": split, "subset": "kept", "seed": seed}
    options |= {"order": "training", "shuffle_buffer": int(random.integers(1, 400_000))}
    whole = deliver(tmp_path, **options).ids
    assert len(set(whole)) == len(whole) == first - round(split * first)
    starts = random.integers(0, len(whole) // size + 2, 6)
    ranges = [f"0:{start}:{start + 3}" for start in starts]
    found = deliver(
        tmp_path, ranges=ranges, ranks=1 + seed // 4, micro_batch=2, threads=2, **options
    )
    assert_array_equal(
        found.ids, np.concatenate([whole[start * size :][: 3 * size] for start in starts])
    )
    assert_intact(found)


def test_drop_last_is_for_training_only(data):
    assert deliver(data, drop_last=True, **SHUFFLED).batches == [52] * 19
    assert sum(deliver(data, drop_last=True, batch_size=52).batches) == COUNT


def test_validation_split_parts_the_samples(data):
    options = {"validation_split": 0.1, "shuffle_buffer": "300KiB"}
    kept = deliver(data, subset="kept", ranges=["3:0:99"], **options, **SHUFFLED)
    held = deliver(data, subset="held", ranks=2, **options)
    assert len(held.ids) == 101 and sorted([*kept.ids, *held.ids]) == list(range(COUNT))
    assert 400 < held.ids.mean() < 610
    assert_intact(held)
    assert set(deliver(data, subset="held", seed=1, **options).ids) != set(held.ids)


@pytest.mark.parametrize("width", [4001, 70000])
def test_hosts_may_hold_different_files_or_none(tmp_path, width):
    holdings = {"all": "abc", "one": "ac", "two": "bc", "none": ""}
    for host, names in holdings.items():
        (tmp_path / host / "data").mkdir(parents=True)
        for name in names:
            save(tmp_path / host / f"data/{name}.h5", **numbered(70, width, 70 * "abc".index(name)))
    options = SHUFFLED | {"shuffle_buffer": "400KiB"}
    alone = deliver(tmp_path / "all/data", **options)
    spread = deliver("data", hosts=[tmp_path / host for host in ("none", "one", "two")], **options)
    assert_array_equal(spread.ids, alone.ids)
    assert_intact(spread)
    assert (spread.moments, spread.fingerprint) == (alone.moments, alone.fingerprint)
    assert spread.bytes_read[0] == 0 and sum(spread.bytes_read) < 1.01 * 210 * width


def test_files_of_one_name_must_not_differ_between_hosts(tmp_path):
    for first, host in enumerate("ab"):
        (tmp_path / host).mkdir()
        save(tmp_path / host / "data.h5", **numbered(20, 10, first))
    assert "data.h5: differs between rank 0" in complaint(
        "data.h5", hosts=[tmp_path / "a", tmp_path / "b"]
    )


def test_a_sorted_file_is_mixed_from_a_small_buffer(tmp_path):
    labels = np.repeat(np.arange(10), 1600)
    path = save(
        tmp_path / "sorted.h5", inputs=np.zeros((len(labels), 1024), np.uint8), labels=labels
    )
    found = deliver(path, order="training", shuffle_buffer="3200KiB")
    # Random blocks would put 10% +- 4% of a class in each window of 50.
    for window in found.targets.reshape(5, -1):
        assert_array_equal(np.bincount(window), [320] * 10)
    assert np.mean(np.diff(found.targets) != 0) == pytest.approx(0.9, abs=0.01)
    assert not found.advice
    advice = deliver(path, order="training", shuffle_buffer="256KiB", ranges=()).advice
    assert "poorly mixed" in advice and advice.endswith(
        f"lockstep pack {path} --out packed.h5 --shuffle"
    )


def test_short_lists_are_shuffled_evenly(tmp_path):
    path = save(tmp_path / "few.h5", **numbered(4, 2))
    orders = deliver(path, order="training", ranges=[f"{epoch}:0:1" for epoch in range(4800)]).ids
    _, counts = np.unique(orders.reshape(-1, 4), axis=0, return_counts=True)
    assert len(counts) == 24 and ((counts - 200) ** 2 / 200).sum() < 50


def test_planned_memory_falls_with_the_ranks(data):
    one, four = (deliver(data, ranks=ranks, ranges=(), **SHUFFLED).planned for ranks in (1, 4))
    assert one - four > 0.7 * COUNT * 4001
