"""PgBouncer, MySQL, and the URLs that teams already have."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa
from support import assert_history_is, scored
from support.channels import NOW, degraded
from support.servers import find_program, running_pgbouncer

from rocmonitor import Monitor
from rocmonitor.errors import ConfigError, StoreError

on_mysql = pytest.mark.xdist_group("mysql")


@pytest.fixture
def pgbouncer(new_database, require):
    """With one server connection, so that every client meets what the last one left on it."""
    require(find_program("pgbouncer"), "PgBouncer is not installed")
    with running_pgbouncer(new_database("postgresql"), connections=1) as url:
        yield url


@pytest.fixture(params=["pgbouncer", pytest.param("mysql", marks=on_mysql)])
def url(request, new_database):
    return new_database("mysql") if request.param == "mysql" else request.getfixturevalue("pgbouncer")


def ask(url, query):
    with sa.create_engine(url, poolclass=sa.NullPool).connect() as connection:
        return connection.exec_driver_sql(query).scalar()


def test_writers_that_start_together_store_scores_and_late_labels(url):
    rows = scored(8, ids=True).replace({"channel": {"web": "APP"}})

    def write(part):
        monitor = Monitor("m", database=url, segments=["channel"])
        for _, day in part.groupby(part["time"].dt.date):
            monitor.ingest(day.drop(columns="label"))
            monitor.add_labels(day[["id", "label"]])

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(write, [rows[::2], rows[1::2]]))
    monitor = Monitor("m", database=url, segments=["channel"])
    monitor.evaluate()
    assert_history_is(monitor.history(), rows)
    assert_history_is(monitor.history(segment="channel=APP"), rows[rows["channel"] == "APP"])


def test_an_incident_is_told_and_resolved(url, hook):
    monitor = degraded(url, [hook.url])
    monitor.evaluate(NOW)
    monitor.retract("bad")
    monitor.evaluate(NOW)
    assert [body["state"] for body in hook.bodies] == ["firing", "resolved"]
    assert monitor.status(NOW).undelivered == 0


def test_a_source_table_is_read_pass_after_pass(url, sqlite):
    rows = scored()
    rows.to_sql("predictions", sa.create_engine(url, poolclass=sa.NullPool))
    monitor = Monitor("m", database=sqlite, source={"url": url, "table": "predictions"})
    assert [monitor.evaluate().source_errors for _ in range(3)] == [()] * 3
    assert_history_is(monitor.history(), rows)


def test_nothing_of_ours_stays_on_a_pooled_connection(pgbouncer):
    degraded(pgbouncer, []).evaluate(NOW)
    assert ask(pgbouncer, "SHOW lock_timeout") == ask(pgbouncer, "SHOW idle_in_transaction_session_timeout") == "0"
    assert ask(pgbouncer, "SELECT count(*) FROM pg_prepared_statements") == 0


@on_mysql
def test_ssl_mode_means_what_it_does_to_mysqls_own_client(new_database):
    url = new_database("mysql")
    authority = ask(url, "SELECT CONCAT(@@datadir, 'ca.pem')")

    def cipher(options):
        with Monitor("m", database=f"{url}?{options}")._store.read() as connection:
            return connection.exec_driver_sql("SHOW STATUS LIKE 'Ssl_cipher'").one()[1]

    assert cipher("ssl-mode=REQUIRED")
    assert cipher(f"ssl-mode=VERIFY_CA&ssl-ca={authority}")
    assert not cipher("ssl-mode=DISABLED")
    with pytest.raises(StoreError, match="CERTIFICATE_VERIFY_FAILED"):  # the server's certificate names no host
        cipher(f"ssl-mode=VERIFY_IDENTITY&ssl-ca={authority}")


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ("useSSL=true", "useSSL"),
        ("ssl-mode=ALWAYS", "one of DISABLED"),
        ("ssl-mode=VERIFY_CA", "ssl-ca="),
        ("ssl-ca=no-such.pem", "No such file"),
    ],
)
def test_an_option_that_cannot_work_is_named_and_ends_no_pass(sqlite, closed_port, options, complaint):
    url = f"mysql://nobody@127.0.0.1:{closed_port}/x?{options}"
    with pytest.raises(ConfigError, match=complaint):
        Monitor("m", database=url).batches()
    (error,) = Monitor("m", database=sqlite, source={"url": url, "table": "t"}).evaluate().source_errors
    assert complaint in error


@pytest.mark.parametrize("driver", ["psycopg2", "asyncpg"])
def test_a_url_for_another_postgresql_driver_works(new_database, driver):
    url = sa.make_url(new_database("postgresql")).set(drivername=f"postgresql+{driver}")
    assert Monitor("m", database=url.render_as_string(hide_password=False)).ingest(scored()).outcome == "added"
