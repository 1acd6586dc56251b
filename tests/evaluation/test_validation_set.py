import pandas as pd
import pytest
from support import scored

from rocmonitor import Monitor
from rocmonitor.errors import InputError

NOW = "2026-01-21"


def retrained(*args, **options):
    rows = scored(*args, **options)
    return rows.assign(score=rows["score"] ** 3)


@pytest.fixture
def monitor(database):
    """Ten days of the first model. The second has other scores, and breaks on its sixth day."""
    monitor = Monitor("m", database=database, windows=[1])
    monitor.ingest(scored(10, 400, start="2025-12-01", auc=0.8), reference=True)
    monitor.ingest(scored(10, 400, auc=0.8, seed=1))
    monitor.ingest(retrained(5, 400, start="2026-01-11", auc=0.9, seed=2))
    monitor.ingest(retrained(5, 400, start="2026-01-16", auc=0.8, seed=3))
    monitor.evaluate(NOW)
    return monitor


def firing(monitor):
    monitor.evaluate(NOW)
    return monitor.alerts().query("state == 'firing'").set_index("rule")


def test_the_new_model_is_judged_from_its_first_day_and_the_past_keeps_its_reference(monitor):
    past = monitor.history(until="2026-01-11")
    assert "auc_drop" not in firing(monitor).index
    monitor.accept("2026-01-11", reference=retrained(10, 400, start="2025-12-01", auc=0.9, seed=4))
    now = firing(monitor)
    assert "score_shift" not in now.index
    assert now.loc["auc_drop", "started_at"] >= pd.Timestamp("2026-01-16", tz="UTC")
    assert monitor.history(since="2026-01-11", until="2026-01-16")["psi"].max() < 0.1
    pd.testing.assert_frame_equal(monitor.history(until="2026-01-11"), past)


def test_another_set_replaces_it_and_undo_takes_it_out(monitor):
    before = monitor.history()
    monitor.accept("2026-01-11", reference=retrained(1, 4000, auc=0.9, seed=4).drop(columns="time"))
    assert "auc_drop" in firing(monitor).index
    monitor.accept("2026-01-11", reference=retrained(1, 4000, auc=0.8, seed=5))
    assert "auc_drop" not in firing(monitor).index
    monitor.accept("2026-01-11", undo=True)
    monitor.evaluate(NOW)
    assert monitor.batches()["reference"].sum() == 1
    pd.testing.assert_frame_equal(monitor.history(), before)


def test_a_set_without_both_labels_changes_nothing(sqlite):
    monitor = Monitor("m", database=sqlite)
    with pytest.raises(InputError, match="both positives and negatives"):
        monitor.accept("2026-01-11", reference=scored().assign(label=0))
    assert monitor.batches().empty
    with pytest.raises(InputError, match="Accepted so far: none"):
        monitor.accept("2026-01-11", undo=True)
