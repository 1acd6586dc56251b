import uuid

import pandas as pd
import pytest
from support import assert_history_is, scored

from rocmonitor import Monitor, Recorder
from rocmonitor.evaluation import flush_merging


@pytest.mark.parametrize("ids", [False, True])
def test_the_flushes_of_a_day_that_has_ended_become_one_batch(database, ids):
    rows, monitor = scored(2, ids=ids), Monitor("m", database=database, segments=["channel"])
    flushes = {f"recorded-{uuid.uuid4().hex}": rows[start : start + 10] for start in range(0, 200, 10)}
    late = dict([flushes.popitem()])
    monitor.ingest(own := scored(1, 5, seed=1), "recorded-by-hand")
    for now, sent in (("2026-01-02T23:00", flushes), ("2026-01-03", {}), ("2026-01-04", flushes | late)):
        for name, flush in sent.items():
            monitor.ingest(flush, name, append=True)
        monitor.evaluate(now)
        assert len(monitor.batches()) == (11 if now < "2026-01-03" else 3)
    assert monitor.batches()["row_count"].tolist() == [5, 100, 100]
    assert_history_is(monitor.history(), pd.concat([own, rows]))
    monitor.prune()
    monitor.retract("recorded 2026-01-01T00:00+0000")
    monitor.evaluate()
    left = pd.concat([own, rows[100:]])
    assert_history_is(monitor.history(segment="channel=app"), left[left["channel"] == "app"])


def test_a_real_recorders_flushes_are_merged(sqlite):
    monitor = Monitor("m", database=sqlite)
    with Recorder(monitor) as recorder:
        for score in (0.1, 0.2, 0.3):
            recorder.record(score, time="2026-01-01")
            recorder.flush()
    monitor.evaluate()
    assert monitor.batches()["row_count"].tolist() == [3]


def test_labels_find_rows_whose_flushes_were_merged_during_the_day(database, monkeypatch):
    monkeypatch.setattr(flush_merging, "ENOUGH_FLUSHES", 3)
    rows, monitor = scored(1, ids=True), Monitor("m", database=database, segments=["channel"])
    for start in range(0, 100, 5):
        monitor.ingest(rows[start : start + 5].drop(columns="label"), f"recorded-{uuid.uuid4().hex}", append=True)
        monitor.add_labels(rows[start // 2 : start // 2 + 3][["id", "label"]])
        monitor.evaluate("2026-01-01T23:59")
    assert len(monitor.batches()) == 3
    monitor.add_labels(rows[50:][["id", "label"]])
    monitor.evaluate()
    assert_history_is(monitor.history(), rows)
    assert (monitor.status().kept_rows, monitor.status().ambiguous_labels) == (100, 0)


def test_flushes_from_before_and_after_version_was_set_are_merged(sqlite):
    rows = scored(1, ids=True).assign(model="v1")
    for start, version in ((0, None), (25, None), (50, "model"), (75, "model")):
        monitor = Monitor("m", database=sqlite, version=version)
        monitor.ingest(rows[start : start + 25], f"recorded-{uuid.uuid4().hex}", append=True)
    monitor.evaluate()
    assert monitor.batches()["row_count"].tolist() == [100]
    assert monitor.versions()["row_count"].tolist() == [50]


def test_the_next_pass_merges_what_a_failed_pass_left(database, monkeypatch):
    rows, monitor = scored(2), Monitor("m", database=database)
    for start in range(0, 200, 20):
        monitor.ingest(rows[start : start + 20], f"recorded-{uuid.uuid4().hex}", append=True)

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patched:
        patched.setattr(flush_merging, "_merge", interrupt)
        with pytest.raises(KeyboardInterrupt):
            monitor.evaluate("2026-03-01")
    assert len(monitor.batches()) == 10
    monitor.evaluate("2026-03-01")
    assert monitor.batches()["row_count"].tolist() == [100, 100]
    assert_history_is(monitor.history(), rows)
