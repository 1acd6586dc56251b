import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import assert_history_is, eventually, scored

from rocmonitor import Monitor, Recorder
from rocmonitor.errors import StoreError


def test_many_threads_record_scores_and_labels(database):
    rows, monitor = scored(3, 400, ids=True), Monitor("m", database=database, segments=["channel"])

    def serve(row):
        recorder.record(row.score, id=row.id, time=row.time, channel=row.channel)
        recorder.label(row.id, row.label)

    with Recorder(monitor, flush_every=0.01) as recorder, ThreadPoolExecutor(8) as pool:
        list(pool.map(serve, rows.itertuples()))
    monitor.evaluate()
    assert (recorder.stored, recorder.dropped) == (2400, 0)
    assert_history_is(monitor.history(segment="channel=web"), rows[rows["channel"] == "web"])


def test_it_flushes_in_the_background(sqlite):
    with Recorder(Monitor("m", database=sqlite), flush_every=0.05) as recorder:
        recorder.record(0.5)
        eventually(lambda: recorder.stored == 1)


def test_while_the_database_is_away_the_buffer_is_bounded_and_nothing_raises(tmp_path, caplog):
    monitor = Monitor("m", database=f"sqlite:///{tmp_path}/later/m.db")
    with Recorder(monitor, max_buffer=100) as recorder:
        for _ in range(130):
            recorder.record(0.5, label=1)
        assert not recorder.flush()
        assert (recorder.buffered, recorder.dropped) == (100, 30)
        (tmp_path / "later").mkdir()
    assert monitor.roc().positives == 100
    assert "30 recorded rows could not be stored" in caplog.text


def test_a_commit_whose_answer_was_lost_counts_once(sqlite, monkeypatch):
    monitor = Monitor("m", database=sqlite)

    def ingest_then_fail(*arguments, **options):
        monkeypatch.undo()
        monitor.ingest(*arguments, **options)
        raise StoreError("The connection was cut.")

    monkeypatch.setattr(monitor, "ingest", ingest_then_fail)
    with Recorder(monitor) as recorder:
        recorder.record(0.5, label=1)
        assert not recorder.flush()
        recorder.record(0.5, label=1)
    assert monitor.roc().positives == 2


def test_bad_entries_cost_no_good_one(sqlite, caplog):
    monitor = Monitor("m", database=sqlite)
    with Recorder(monitor) as recorder:
        for score in [0.1, "high", 0.3, float("inf"), 0.5, object(), 0.7]:
            recorder.record(score, label=True)
        recorder.record(0.5, time="soon")
    assert (monitor.roc().positives, recorder.dropped) == (4, 4)
    assert "high" in caplog.text


def test_a_flush_with_some_bad_values_is_still_one_batch(sqlite):
    monitor, rows = Monitor("m", database=sqlite, segments=["channel"]), scored(1, 2000, ids=True).astype(object)
    rows.loc[::100, "label"], rows.loc[1::500, "score"], rows.loc[2::500, "channel"] = "maybe", "high", "x" * 200
    with Recorder(monitor) as recorder:
        for row in rows.itertuples():
            recorder.record(row.score, id=row.id, label=row.label, channel=row.channel)
    assert list(monitor.batches()["row_count"]) == [1972]
    assert (recorder.stored, recorder.dropped) == (1972, 28)


def test_bad_late_labels_cost_no_good_one_and_make_no_more_batches(sqlite, monkeypatch):
    monitor, rows, receipts = Monitor("m", database=sqlite), scored(1, 1000, ids=True), []
    monitor.ingest(rows.drop(columns="label"))
    add_labels = monitor.add_labels
    monkeypatch.setattr(monitor, "add_labels", lambda *arguments: receipts.append(add_labels(*arguments)))
    with Recorder(monitor) as recorder:
        for row in rows.itertuples():
            recorder.label(row.id, row.label if row.Index % 100 else "maybe")
        recorder.label(None, 1)
    monitor.evaluate()
    assert (len(receipts), recorder.dropped, monitor.history()["unlabelled"].sum()) == (1, 11, 10)


def test_the_last_word_on_a_prediction_holds(sqlite):
    monitor = Monitor("m", database=sqlite)
    with Recorder(monitor) as recorder:
        for label in (0, 1):
            recorder.record(0.5, id="a", time="2026-01-01", label=label)
    assert (monitor.roc().positives, monitor.roc().negatives, recorder.stored) == (1, 0, 2)


def test_a_mistyped_keyword_is_logged_once(sqlite, caplog):
    with Recorder(Monitor("m", database=sqlite, segments=["channel"])) as recorder:
        for _ in range(2):
            recorder.record(0.5, chanel="app")
            recorder.flush()
    assert caplog.text.count('"chanel". Did you mean "channel"?') == 1
    assert recorder.stored == 2


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_it_flushes_on_exit_and_a_forked_worker_stores_only_its_own(sqlite):
    script = f"""
import os
from rocmonitor import Monitor
from rocmonitor import Recorder
recorder = Recorder(Monitor("m", database="{sqlite}"), flush_every=3600)
recorder.record(0.9, label=1)
if os.fork():
    os.wait()
else:
    recorder.record(0.1, label=0)
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)
    roc = Monitor("m", database=sqlite).roc()
    assert (roc.positives, roc.negatives) == (1, 1)
