"""Each fuzz target, on its seeds and on seeded damage to them. scripts/fuzz searches properly."""

import os
import random

import numpy as np
import onnx
import pytest
from harness import BUILD, run
from onnx import numpy_helper
from onnx_cases import WAYS, cases_of
from onnx_files import claimed_operators
from seeds import SEEDS


def damaged(data, chance):
    at = chance.randrange(len(data))
    inserted = chance.choice(
        [b"", b"\0", b"\xff", b"9" * 12, chance.randbytes(1), data[at : at + 9]]
    )
    return data[:at] + inserted + data[at + chance.choice([0, 1, 1, 4, len(data)]) :]


def replay(target, files, folder):
    for index, data in enumerate(files):
        (folder / str(index)).write_bytes(data)
    result = run(BUILD / f"tests/fuzz/fuzz_{target}", *range(len(files)), cwd=folder)
    assert len(result.stdout.split()) == len(files)


@pytest.mark.parametrize("target", SEEDS)
def test_damage_is_survived(target, tmp_path):
    chance = random.Random(0)
    files = SEEDS[target] + [damaged(chance.choice(SEEDS[target]), chance) for _ in range(300)]
    replay(target, files, tmp_path)


AWKWARD = [0, 0, 1, 1, -1, -1, 2, 3, -2, -7, 6, 7, 2**31, -(2**31), 2**63 - 1, -(2**63)]


def changed_numbers(values, chance):
    if chance.random() < 0.3:
        shape = [chance.randrange(4) for _ in range(chance.randrange(4))]
        return np.resize(values if values.size else np.ones(1, values.dtype), shape)
    values, odd = values.copy(), [np.nan, np.inf, -np.inf, 1e-40] * (values.dtype.kind == "f")
    if values.size and values.dtype.kind in "if":
        values.flat[chance.randrange(values.size)] = np.array(chance.choice(AWKWARD + odd))
    return values


def change_a_node(graph, operators, chance):
    """Leaves a sound protocol buffer, which damage to bytes seldom does."""
    place, draw = chance.randrange(len(graph.node)), chance.random()
    node = graph.node[place]
    if draw < 0.15:
        node.op_type = chance.choice(operators)
    elif draw < 0.2:
        del node.attribute[-1:]
    elif node.attribute and (draw < 0.6 or not node.input):
        attribute = chance.choice(node.attribute)
        if attribute.HasField("t"):
            values = changed_numbers(numpy_helper.to_array(attribute.t), chance)
            attribute.t.CopyFrom(numpy_helper.from_array(values))
        elif attribute.ints:
            attribute.ints[:] = changed_numbers(np.int64(attribute.ints), chance).ravel().tolist()
        else:
            attribute.i = chance.choice(AWKWARD)
    elif node.input:
        earlier = [name for before in graph.node[:place] for name in before.output]
        earlier += ["x", ""] + [tensor.name for tensor in graph.initializer]
        node.input[chance.randrange(len(node.input))] = chance.choice(earlier)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_senseless_onnx_graphs_are_survived(tmp_path):
    """MUTANTS=100000 in the environment tries more."""
    chance, operators = random.Random(0), sorted(claimed_operators())
    cases = [case for case in cases_of(operators) if sum(map(np.size, case.inputs.values())) < 999]
    for left in range(int(os.environ.get("MUTANTS", 1500)), 0, -2000):
        files = []
        for _ in range(min(left, 2000)):
            model = chance.choice(cases).alone(chance.choice(WAYS))
            if chance.random() < 0.1:
                model = onnx.load_from_string(chance.choice(SEEDS["onnx"]))
            for _ in range(chance.randint(1, 3)):
                change_a_node(model.graph, operators, chance)
            files.append(model.SerializeToString())
        replay("onnx", files, tmp_path)
