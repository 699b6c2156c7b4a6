LONGEST = ("test_program[", "test_on_the_standin[", "test_thirty_kills")


def pytest_collection_modifyitems(items):
    """Deals the longest tests out over the first half, so that no worker ends alone with one."""
    longest = [item for item in items if item.name.startswith(LONGEST)]
    items[:] = [item for item in items if item not in longest]
    spacing = len(items) // 2 // max(1, len(longest))
    for number, item in enumerate(longest):
        items.insert(number * spacing, item)
