import gpus
import pytest


@pytest.fixture(scope="session")
def every_layer(tmp_path_factory):
    return gpus.write_config(tmp_path_factory.mktemp("every_layer"))
