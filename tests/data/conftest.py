import pytest

CONFIG = """
model: {layers: [flatten, linear: {out: classes}]}
training: {batch_size: 16}
run: {backend: reference}
"""


@pytest.fixture
def workbench(tmp_path, monkeypatch):
    """Works in an empty folder but for c.yaml, which the commands of workbench.py use."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "c.yaml").write_text(CONFIG)
