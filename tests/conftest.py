import gpus
import pytest
from harness import ENVIRONMENT, ROOT, images, write_h5
from models import RESIDUAL, write_config

LONGEST = ("test_program[", "test_on_the_standin[", "test_thirty_kills")
# These folders and files are about files, messages, processes, plans and the stand-in, so a second
# build would show nothing new.
NEED_ONE_BUILD = {"cli", "comm", "commands", "config", "data", "fuzz", "import", "launch", "report"}
NEED_ONE_BUILD |= {"interop", "ir", "test_docs", "test_folder", "test_other_validation"}
NEED_ONE_BUILD |= {"test_sharding", "recipes"}
NEED_ONE_BUILD |= {"cuda", "masks", "offline", "passes", "test_resuming", "test_training"}


def pytest_addoption(parser):
    about = "leave out the tests that need one build, if they run in full under the sanitizers"
    parser.addoption("--after-sanitizers", action="store_true", help=about)


def is_done_under_sanitizers(item):
    marked = any(map(item.get_closest_marker, ["slow", "gpu", "skipif"]))
    lessened = marked or hasattr(item.module, "SANITIZED")
    return NEED_ONE_BUILD & {item.path.parent.name, item.path.stem} and not lessened


def pytest_collection_modifyitems(config, items):
    if config.getoption("--after-sanitizers"):
        config.hook.pytest_deselected(items=list(filter(is_done_under_sanitizers, items)))
        items[:] = [item for item in items if not is_done_under_sanitizers(item)]
    # The longest are dealt out over the first half, so that no worker ends alone with one.
    longest = [item for item in items if item.name.startswith(LONGEST)]
    items[:] = [item for item in items if item not in longest]
    spacing = len(items) // 2 // max(1, len(longest))
    for number, item in enumerate(longest):
        items.insert(number * spacing, item)


@pytest.fixture(autouse=True)
def no_races(request, monkeypatch, tmp_path_factory):
    """Fails a threaded test on any report of ThreadSanitizer, whatever status the test expects."""
    if not request.node.get_closest_marker("threaded"):
        yield
        return
    reports = tmp_path_factory.mktemp("races")
    options = f"log_path={reports}/report atexit_sleep_ms=0"
    options += f" suppressions={ROOT}/tests/tsan/suppressions.txt"
    monkeypatch.setitem(ENVIRONMENT, "TSAN_OPTIONS", options)
    yield
    if found := "".join(path.read_text() for path in reports.iterdir()):
        pytest.fail(found, pytrace=False)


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


@pytest.fixture(scope="session", params=["standin", pytest.param("real", marks=pytest.mark.gpu)])
def gpu(request):
    return getattr(gpus, request.param)()
