import pytest

import anear
from oracle import embeddings


@pytest.fixture(scope="session")
def rows():
    return embeddings(20_000)


@pytest.fixture(scope="session")
def queries():
    return embeddings(300, seed=1)


@pytest.fixture(scope="session")
def index(rows):
    index = anear.build(rows)
    assert index.info()["spec"].startswith("fused")
    return index


def pytest_addoption(parser):
    parser.addoption("--every-composition", action="store_true", help="run whole cross products, not a third")
    parser.addoption("--kills", type=int, default=6, help="how often to kill a process that saves")


def pytest_collection_modifyitems(config, items):
    """Of a cross product, keep a third in which every pair of choices still meets."""

    def is_kept(item):
        marks = item.iter_markers("parametrize")
        choices = (list(mark.args[1]).index(item.callspec.params[mark.args[0]]) for mark in marks)
        return not item.get_closest_marker("cross_product") or sum(choices) % 3 == 0

    if not config.getoption("--every-composition"):
        items[:] = filter(is_kept, items)
