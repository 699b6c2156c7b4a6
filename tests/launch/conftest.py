import pytest
from harness import images, write_h5

CONFIG = """
model:
  layers:
    - conv: {out: 8, kernel: 3, padding: 1, bias: false}
    - batchnorm
    - relu
    - maxpool: {kernel: 2}
    - dropout: {p: 0.1}
    - flatten
    - linear: {out: 5}
  norm_group: 8
data: {train: train, augment: {flip: true}}
training: {batch_size: 40, micro_batch: 8, learning_rate: 0.002, steps: 10000000}
run: {output: run, threads: 1, log_every: 1, backend: cpu}
"""


@pytest.fixture
def job(tmp_path, monkeypatch):
    """A working directory in which `lockstep train job.yaml` trains until it is stopped."""
    (tmp_path / "job.yaml").write_text(CONFIG)
    (tmp_path / "train").mkdir()
    for seed, (name, count) in enumerate({"a": 700, "b": 90, "c": 333}.items()):
        write_h5(tmp_path / "train" / f"{name}.h5", *images(count, seed=seed))
    monkeypatch.chdir(tmp_path)
    return tmp_path
