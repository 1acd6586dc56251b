"""The features that release 0.2.0 stored: they open, show no drift by the upgrade alone, and name nobody."""

import sqlite3
import zlib
from contextlib import closing

import pytest
import sqlalchemy as sa
from feature_sample import CUSTOMER, FEATURES, NAME, OTHER_FORM, SAME_FORM, rows
from stored_sample import HERE
from test_stored_data import copy_to_server

from rocmonitor import Monitor
from rocmonitor.alerts.causes.features import compare_features
from rocmonitor.periods import EVER
from rocmonitor.queries.causes import read_feature_stability
from rocmonitor.queries.snapshot import read_monitor
from rocmonitor.store import features, schema


@pytest.fixture
def upgraded(database, tmp_path):
    url = sa.make_url(database)
    path = url.database if url.get_backend_name() == "sqlite" else tmp_path / "dump.db"
    with closing(sqlite3.connect(path)) as written:
        written.executescript((HERE / "features" / "0002.sql").read_text(encoding="utf-8"))
    if url.get_backend_name() != "sqlite":
        copy_to_server(sa.create_engine(f"sqlite:///{path}", poolclass=sa.NullPool), url, "0002")
    return Monitor("m", database=database)


def psi_of(monitor, since, until=None):
    with read_monitor(monitor.deployment, "m") as snapshot:
        return {row["name"]: row["psi"] for row in read_feature_stability(snapshot, since, until)}


def test_the_upgrade_alone_shows_no_drift(upgraded):
    assert psi_of(upgraded, "2025-03-03", "2025-03-04") == dict.fromkeys(FEATURES, pytest.approx(0))
    upgraded.ingest(rows(5))
    assert upgraded.explain("2025-03-05").empty
    assert psi_of(upgraded, "2025-03-05") == dict.fromkeys([*SAME_FORM, "contact"], pytest.approx(0, abs=1e-3))


def test_a_feature_whose_form_is_the_same_keeps_its_reference(upgraded):
    upgraded.ingest(rows(5).assign(amount=None, country="br"))
    assert set(upgraded.explain("2025-03-05")["text"].str.partition(".")[0]) == {
        "amount, where 100% of values are missing, against 0%",
        "country, where 100% of values are new: br",
    }


def test_a_feature_in_another_form_takes_its_first_new_periods_as_its_reference(upgraded):
    for day in (5, 6):
        upgraded.ingest(rows(day))
    upgraded.ingest(rows(7).assign(postcode=90219))
    with upgraded.deployment.store.read() as connection:
        *earlier, last = features.periods(connection, "m", EVER)
        reference = list(features.totals(connection, "m", [earlier[0] - 1], reference=True))
        (later,) = features.totals(connection, "m", [last])
        completed = features.with_stand_ins(connection, "m", reference, later, range(last), 30)
    changes = compare_features(completed, later)
    assert {name for name in FEATURES if changes[name].rows[0] == 800} == {*OTHER_FORM, "name"}
    assert [name for name in FEATURES if changes[name].psi > 0.01] == ["postcode"]
    assert upgraded.explain("2025-03-07")["text"][0].startswith("postcode, where 100% of values are new: 90219.")
    assert psi_of(upgraded, "2025-03-06", "2025-03-07") == dict.fromkeys(FEATURES, pytest.approx(0, abs=1e-3))


def test_what_was_stored_names_nobody(upgraded):
    with upgraded.deployment.store.read() as connection:
        stored = [str(zlib.decompress(blob)) for blob in connection.scalars(sa.select(schema.features.c.packed))]
        waiting = str(connection.scalars(sa.select(schema.outbox.c.body)).all())
    told = " ".join([*upgraded.alerts()["message"], *upgraded.explain("2025-03-02", "2025-03-05")["text"]])
    for text in (*stored, waiting, told):
        assert NAME not in text
        assert CUSTOMER not in text
    for text in (waiting, told):
        assert "one value" in text
        assert "[e-mail address]" in text
