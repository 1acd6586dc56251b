import pytest
from support.fault_rig import Children, Proxy


@pytest.fixture
def children():
    with Children() as started:
        yield started


@pytest.fixture(params=["postgresql", "mariadb"])
def server(request, new_database):
    """The URL of an empty database, once for each kind that is reached over a connection."""
    return new_database(request.param)


@pytest.fixture
def proxy(server):
    with Proxy(server) as started:
        yield started
