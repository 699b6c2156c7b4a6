"""Each fuzz target, on its seeds and on seeded damage to them. scripts/fuzz searches properly."""

import random

import pytest
from harness import BUILD, run
from seeds import SEEDS


def damaged(data, chance):
    at = chance.randrange(len(data))
    inserted = chance.choice(
        [b"", b"\0", b"\xff", b"9" * 12, chance.randbytes(1), data[at : at + 9]]
    )
    return data[:at] + inserted + data[at + chance.choice([0, 1, 1, 4, len(data)]) :]


@pytest.mark.parametrize("target", SEEDS)
def test_damage_is_survived(target, tmp_path):
    chance = random.Random(0)
    files = SEEDS[target] + [damaged(chance.choice(SEEDS[target]), chance) for _ in range(300)]
    for index, data in enumerate(files):
        (tmp_path / str(index)).write_bytes(data)
    result = run(BUILD / f"tests/fuzz/fuzz_{target}", *range(len(files)), cwd=tmp_path)
    assert len(result.stdout.split()) == len(files)
