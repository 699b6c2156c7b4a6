import pytest
from harness import images, write_h5
from models import RESIDUAL, write_config


@pytest.fixture(scope="session")
def files(tmp_path_factory):
    """209 training images, so that batches of 104 end with one sample, and 50 for validation."""
    folder = tmp_path_factory.mktemp("files")
    return {
        "train": write_h5(folder / "train.h5", *images(209)),
        "validation": write_h5(folder / "validation.h5", *images(50, seed=1)),
    }


@pytest.fixture(scope="session")
def config(tmp_path_factory, files):
    """A small residual network on those files."""
    return write_config(
        tmp_path_factory.mktemp("config") / "residual.yaml",
        RESIDUAL,
        data=files,
        training={"batch_size": 32, "learning_rate": 0.05},
        run={"backend": "cpu"},
    )
