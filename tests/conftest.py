import pytest
from harness import ENVIRONMENT, ROOT

LONGEST = ("test_program[", "test_on_the_standin[", "test_thirty_kills")


def pytest_collection_modifyitems(items):
    """Deals the longest tests out over the first half, so that no worker ends alone with one."""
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
