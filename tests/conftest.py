import itertools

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
    parser.addoption("--every-composition", action="store_true", help="run whole cross products")
    parser.addoption("--kills", type=int, default=6, help="how often to kill a process that saves")


def pytest_collection_modifyitems(config, items):
    """Of each cross product, keep few cases that have every choice, and every pair of them unless those are `apart`."""
    if config.getoption("--every-composition"):
        return
    pairs = {item: set(pairs_of(item)) for item in items if item.get_closest_marker("cross_product")}
    unmet = set().union(*pairs.values())
    while unmet:
        unmet -= pairs.pop(max(pairs, key=lambda item: len(pairs[item] & unmet)))
    items[:] = [item for item in items if item not in pairs]


def pairs_of(item):
    choices = [(item.function, name, value) for name, value in item.callspec.params.items()]
    apart = set(item.get_closest_marker("cross_product").kwargs.get("apart", ()))
    pairs = itertools.combinations_with_replacement(choices, 2)
    return [(a, b) for a, b in pairs if {a[1], b[1]} != apart or "auto" in (a[2], b[2])]
