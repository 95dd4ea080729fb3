import pytest

from tests.cases import ENTRIES, TABLES


@pytest.fixture(params=ENTRIES)
def learn(request):
    return ENTRIES[request.param]


@pytest.fixture(params=TABLES)
def make_table(request):
    return TABLES[request.param]
