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
