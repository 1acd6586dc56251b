import os
import socket
import uuid
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
import requests
import sqlalchemy as sa
from hypothesis import HealthCheck, settings
from support.alert_streams import START, generator
from support.channels import Hook
from support.s3 import s3, s3_endpoint  # noqa: F401
from support.servers import find_mysqld, running_mysql

from rocmonitor.periods import Calendar

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("seeded")

SERVERS = {
    "postgresql": os.environ.get("ROCMONITOR_TEST_POSTGRESQL", "postgresql+psycopg://postgres@127.0.0.1:5432/test"),
    "mariadb": os.environ.get("ROCMONITOR_TEST_MARIADB", "mysql+pymysql://root@127.0.0.1:3306/test"),
}


@pytest.fixture(scope="session")
def require():
    """Skip a test whose real part is absent. Under CI, where every part is installed, fail it."""

    def check(present, reason):
        if not present:
            (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)

    return check


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(os.environ.get("ROCMONITOR_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the public data sets are not in ../shared/data, and ROCMONITOR_TEST_DATA names no other folder")
    return folder


@pytest.fixture(scope="session")
def mysql_server(require):
    """The URL of a MySQL server of our own. Its tests share the xdist group "mysql", so that it starts once."""
    require(find_mysqld(), "MySQL's mysqld is not on PATH, and ROCMONITOR_TEST_MYSQLD does not name it")
    with running_mysql() as url:
        yield url


@pytest.fixture
def new_database(tmp_path, require, request):
    """A function from "sqlite", "postgresql", "mariadb" or "mysql" to the URL of an empty database of that kind."""
    made = []

    def make(kind):
        name = f"rocmonitor_test_{uuid.uuid4().hex[:12]}"
        if kind == "sqlite":
            return f"sqlite:///{tmp_path / name}.db"
        url = request.getfixturevalue("mysql_server") if kind == "mysql" else SERVERS[kind]
        try:
            server = sa.create_engine(url, isolation_level="AUTOCOMMIT", poolclass=sa.NullPool)
            with server.connect() as connection:
                connection.exec_driver_sql(f"CREATE DATABASE {name}")
        except (sa.exc.OperationalError, ImportError) as error:
            require(False, f"no {kind} server; set ROCMONITOR_TEST_{kind.upper()} to its URL ({type(error).__name__})")
        made.append((server, f"DROP DATABASE {name}" + (" WITH (FORCE)" if kind == "postgresql" else "")))
        return server.url.set(database=name).render_as_string(hide_password=False)

    yield make
    for server, drop in made:
        with server.connect() as connection:
            connection.exec_driver_sql(drop)


@pytest.fixture(params=["sqlite", "postgresql", "mariadb"])
def database(request, new_database):
    """The URL of an empty database, once for each kind."""
    return new_database(request.param)


@pytest.fixture
def rng():
    return generator()


@pytest.fixture
def clock(monkeypatch):
    """Set its `now` to move the time at which deliveries are received and passes run."""
    clock, real = SimpleNamespace(now=START), Calendar.now
    monkeypatch.setattr(Calendar, "now", lambda calendar, value=None: real(calendar, value or clock.now))
    return clock


@pytest.fixture
def sqlite(new_database):
    return new_database("sqlite")


@pytest.fixture
def closed_port():
    """A loopback port that is ours and refuses connections."""
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield bound.getsockname()[1]


@pytest.fixture
def hook():
    with Hook() as server:
        yield server
        server.shutdown()


@pytest.fixture
def service(hook, monkeypatch):
    """The hook, to which every HTTP request now goes, whatever host it names."""
    send = requests.Session.request

    def send_to_hook(session, method, url, **options):
        local = urlsplit(url)._replace(scheme="http", netloc=f"127.0.0.1:{hook.server_port}")
        return send(session, method, local.geturl(), **options)

    monkeypatch.setattr(requests.Session, "request", send_to_hook)
    monkeypatch.setattr("rocmonitor.alerts.channels.PAGERDUTY_SECONDS_APART", 0)
    return hook


def pytest_make_parametrize_id(val, argname):
    """A file's bytes may hold the time when it was made, and parallel workers must agree on each test's name."""
    return argname if isinstance(val, bytes) else None
