"""The headers of a run's files are counted in its plan."""

import numpy as np
from harness import train, write_h5
from models import LINEAR, write_config


def test_many_long_class_names(tmp_path):
    inputs = np.random.default_rng(0).normal(size=(2000, 2)).astype("f4")
    config = write_config(tmp_path / "job.yaml", LINEAR[1:])

    def planned_and_written(words):
        names = np.array([f"{number:05} {'long ' * words}name" for number in range(2000)], "S")
        data, output = write_h5(tmp_path / f"{words}.h5", inputs, names), tmp_path / f"run{words}"
        summary = train(config, output, train=data, classes=2000, batch_size=4, steps=1)
        files = [output / "model.safetensors", output / "checkpoint.safetensors"]
        return np.array([summary["plan"]["host_bytes"], sum(path.stat().st_size for path in files)])

    planned, written = planned_and_written(30) - planned_and_written(0)
    assert planned > 2 * written > 0  # the text is copied on its way into each header
