import gpus
import pytest


@pytest.fixture(scope="session", params=["standin", pytest.param("real", marks=pytest.mark.gpu)])
def gpu(request):
    return getattr(gpus, request.param)()


@pytest.fixture(scope="session")
def every_layer(tmp_path_factory):
    return gpus.write_config(tmp_path_factory.mktemp("every_layer"))
