import numpy as np
import pandas as pd
import pytest
import sqlalchemy as sa
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from support import COUNTS, assert_history_is, scored

from rocmonitor import Monitor, RocMonitorError
from rocmonitor.evaluation import label_routing
from rocmonitor.store import id_index, schema

PUBLIC = {
    "car_loan": {"score": "y_pred_proba", "label": "repaid", "time": "timestamp", "segments": ["salary_range"]},
    "census": {"score": "predicted_probability", "label": "employed", "time": "year", "segments": ["SEX", "MAR"]},
}


def history_of(monitor, now=None):
    monitor.evaluate(now)
    return monitor.history()


def flipped(labels, column="label"):
    return labels.assign(**{column: 1 - labels[column]})


@pytest.mark.parametrize("name", PUBLIC)
def test_public_data_in_any_order_gives_the_history_of_a_plain_join(shared_data, database, name):
    keys = PUBLIC[name] | {"period": "year" if name == "census" else "quarter", "windows": [1]}
    scores, labels = (pd.read_parquet(shared_data / f"{name}_{part}.parquet") for part in ("scores", "labels"))
    labels, third = labels.sample(frac=1, random_state=0), len(scores) // 3
    monitor = Monitor("m", database=database, **keys)
    monitor.add_labels(labels[:third])
    monitor.add_labels(flipped(labels[third : third + 500], keys["label"]))
    monitor.ingest(scores[third:])
    monitor.evaluate()
    monitor.ingest(scores[: 2 * third])
    monitor.add_labels(labels[third:])
    monitor.evaluate()

    joined = scores.merge(labels[["id", keys["label"]]], on="id")
    rows = joined.rename(columns={keys["score"]: "score", keys["label"]: "label"})
    period = rows["year"] if name == "census" else pd.to_datetime(rows["timestamp"]).dt.to_period("Q")
    assert_history_is(monitor.history(), rows, by=period)
    for column in keys["segments"]:
        for value, group in rows.groupby(column, observed=True):
            assert_history_is(monitor.history(segment=f"{column}={value}"), group, by=period)


def test_a_named_label_column_may_be_absent_from_scores_that_have_ids(sqlite):
    monitor = Monitor("m", database=sqlite, label="fraud")
    monitor.ingest({"id": [1, 2], "score": [0.1, 0.9]})
    monitor.add_labels({"id": ["1", "2.0"], "fraud": [0, 1]})
    assert history_of(monitor)["auc"].tolist() == [1]


ROWS = scored(days=3, per_day=8, ids=True).assign(id=lambda rows: np.arange(len(rows)) % 20)  # four ids come twice
STEPS = [
    *[("scores", slice(start, start + 9)) for start in (0, 6, 12, 18)],
    *[("untimed", slice(start, start + 8)) for start in (4, 7, 12)],
    ("timed", slice(2, 6)),
    ("timed", slice(22, 24)),
]


@settings(max_examples=25, phases=[Phase.generate])
@given(st.data())
def test_no_order_or_split_changes_a_count(data):
    monitor = Monitor("m", database="sqlite://", segments=["channel"], windows=[1])
    steps = [*STEPS, *data.draw(st.lists(st.sampled_from([*STEPS, *[("evaluate", None)] * 9]), max_size=10))]
    for kind, piece in data.draw(st.permutations(steps)):
        if kind == "evaluate":
            monitor.evaluate()
            continue
        cut = data.draw(st.integers(0, len(ROWS[piece])))
        for rows in (ROWS[piece][:cut], ROWS[piece][cut:]):
            if kind == "scores":
                monitor.ingest(rows.drop(columns="label"))
            else:
                monitor.add_labels(rows[["id", "label", "time"] if kind == "timed" else ["id", "label"]])
    has_label = ROWS.index.isin([*range(2, 20), 22, 23])
    expected = ROWS.assign(label=ROWS["label"].where(has_label))
    assert_history_is(history_of(monitor), expected)
    assert_history_is(monitor.history(segment="channel=app"), expected[expected["channel"] == "app"])
    assert (monitor.status().ambiguous_labels, monitor.status().unmatched_labels) == (0, 0)


def test_the_later_of_two_corrections_wins_and_a_retry_does_not_undo_it(database):
    rows, monitor = scored(1, ids=True), Monitor("m", database=database)
    monitor.ingest(flipped(rows))
    monitor.add_labels(flipped(rows)[["id", "label", "time"]])
    monitor.add_labels(pd.concat([flipped(rows), rows])[["id", "label"]])
    assert monitor.add_labels(flipped(rows)[["id", "label", "time"]]).outcome == "unchanged"
    assert_history_is(history_of(monitor), rows)


def test_a_correction_can_be_taken_back(sqlite):
    monitor = Monitor("m", database=sqlite)
    monitor.ingest({"id": [1], "score": [0.5]})
    for label in (1, 0, 1):
        monitor.add_labels({"id": [1], "label": [label]})
        assert history_of(monitor)["positives"].tolist() == [label]


@pytest.mark.parametrize("is_evaluated_between", [True, False])
@pytest.mark.parametrize("again", ["2026-02-01", "2026-01-01T09:00", "2026-01-01"])
def test_a_label_stays_with_its_scoring_when_the_id_is_scored_again(sqlite, again, is_evaluated_between):
    monitor = Monitor("m", database=sqlite, labels={"wait": "1d"})
    monitor.ingest({"id": ["a", "b"], "score": [0.5, 0.4]}, "first", at="2026-01-01")
    monitor.add_labels({"id": ["a", "b"], "label": [1, 0]})
    if is_evaluated_between:
        monitor.evaluate()
    monitor.ingest({"id": ["a", "b"], "score": [0.1, 0.9]}, "second", at=again)
    assert monitor.roc().auc == 1
    assert history_of(monitor)["auc"][0] == 1
    assert (monitor.status().ambiguous_labels, monitor.history()["unlabelled"].sum()) == (0, 2)
    monitor.retract("first")
    assert history_of(monitor)["unlabelled"].tolist() == [2]


def test_a_label_is_ambiguous_only_while_its_id_has_two_scorings(database):
    monitor = Monitor("m", database=database)
    monitor.ingest({"id": ["a"], "score": [0.5]}, "first", at="2026-01-01")
    monitor.ingest({"id": ["a"], "score": [0.6]}, "second", at="2026-02-01")
    monitor.add_labels({"id": ["a", "never"], "label": [1, 1]})
    assert history_of(monitor)["positives"].tolist() == [0, 0]
    assert (monitor.status().ambiguous_labels, monitor.status().unmatched_labels) == (1, 1)
    monitor.ingest({"id": ["a"], "score": [0.4]}, "first", at="2026-01-01", replace=True)
    assert history_of(monitor)["positives"].tolist() == [0, 0]
    monitor.retract("second")
    assert history_of(monitor)["positives"].tolist() == [1]
    assert monitor.status().ambiguous_labels == 0


def test_after_a_prune_the_old_labels_of_a_grown_file_join_no_new_scoring(sqlite, tmp_path):
    monitor, path = Monitor("m", database=sqlite), tmp_path / "labels.csv"
    monitor.ingest({"id": ["a", "b"], "score": [0.5, 0.4]}, at="2026-01-01")
    path.write_text("id,label\na,1\nb,0\n")
    monitor.add_labels(path)
    monitor.prune()
    monitor.ingest({"id": ["a", "b", "c"], "score": [0.1, 0.9, 0.5]}, at="2026-02-01")
    path.write_text("id,label\na,1\nb,0\nc,1\n")
    assert monitor.add_labels(path).row_count == 1
    assert history_of(monitor)[["positives", "unlabelled"]].to_numpy().tolist() == [[1, 0], [1, 2]]


def test_a_pruned_batch_is_not_replaced_at_the_cost_of_its_late_labels(sqlite):
    rows, monitor = scored(2, ids=True), Monitor("m", database=sqlite)
    scores, labels = rows.drop(columns="label"), rows[["id", "label"]]
    monitor.ingest(scores, "a")
    monitor.add_labels(labels)
    monitor.prune()
    with pytest.raises(RocMonitorError, match=r"would lose the late labels.*retract it"):
        monitor.ingest(scores.assign(score=scores["score"] / 2), "a", replace=True)
    assert_history_is(history_of(monitor), rows)
    monitor.retract("a")
    monitor.ingest(scores, "a")
    assert monitor.add_labels(labels).outcome == "added"
    assert_history_is(history_of(monitor), rows)


def test_pruned_rows_that_two_batches_held_outlive_either(sqlite):
    rows = scored(3, ids=True)
    for retracted, left in (("first", rows[120:]), ("second", rows[:170])):
        monitor = Monitor(retracted, database=sqlite)
        monitor.ingest(rows[:170], "first")
        monitor.ingest(rows[120:], "second")
        monitor.prune()
        monitor.retract(retracted)
        assert_history_is(history_of(monitor), left)


def test_retracting_a_batch_of_labels_brings_back_the_ones_before(database):
    rows, monitor = scored(2, ids=True), Monitor("m", database=database)
    monitor.ingest(rows.drop(columns="label"))
    monitor.add_labels(rows[["id", "label"]])
    monitor.add_labels(flipped(rows)[["id", "label"]], "wrong")
    monitor.evaluate()
    assert monitor.retract("wrong").row_count == 200
    assert_history_is(history_of(monitor), rows)


def test_labels_of_pruned_rows_are_retracted_only_by_the_way_that_the_refusal_names(database):
    rows, monitor = scored(3, ids=True), Monitor("m", database=database)
    scores, right, wrong = rows.drop(columns="label"), rows[["id", "label"]], flipped(rows)[["id", "label"]]
    for day, name in enumerate("abc"):
        monitor.ingest(scores[100 * day : 100 * (day + 1)], name)
    monitor.add_labels(right[:100])
    monitor.add_labels(wrong[100:], "wrong")
    monitor.add_labels(wrong[200:], "not pruned")
    monitor.prune("2026-01-03")
    monitor.retract("not pruned")
    with pytest.raises(RocMonitorError, match=r'Nothing was retracted. First retract the batches of those rows: "b"\.'):
        monitor.retract("wrong")
    assert_history_is(history_of(monitor), pd.concat([rows[:100], flipped(rows[100:])]))
    monitor.retract("b")
    monitor.retract("wrong")
    monitor.ingest(scores[100:200], "b")
    monitor.add_labels(right[100:])
    assert_history_is(history_of(monitor), rows)


def test_labels_that_wait_for_their_rows_stay_in_a_few_chunks_however_many_passes_left_one(sqlite):
    rows, monitor = scored(1, 30, ids=True), Monitor("m", database=sqlite)
    for position in range(len(rows)):
        monitor.add_labels(rows[position : position + 1][["id", "label"]])
        monitor.evaluate()
    with monitor.deployment.store.read() as connection:
        assert connection.scalar(sa.select(sa.func.count()).select_from(schema.labels)) <= 10
    assert monitor.status().unmatched_labels == 30
    monitor.ingest(rows.drop(columns="label"))
    assert_history_is(history_of(monitor), rows)


def test_a_label_follows_its_row_when_a_replacement_moves_it(sqlite):
    monitor = Monitor("m", database=sqlite)
    monitor.ingest({"id": ["a"], "score": [0.5]}, "batch", at="2026-01-01")
    monitor.add_labels({"id": ["a"], "label": [1]})
    monitor.evaluate()
    monitor.ingest({"id": ["a"], "score": [0.5]}, "batch", at="2026-01-05", replace=True)
    history = history_of(monitor)
    assert (history["period_start"].dt.day.tolist(), history["positives"].tolist()) == ([5], [1])


@pytest.mark.parametrize("delay", ["1s", "20D"])
def test_labels_whose_time_is_the_outcomes_join_the_scoring_before(database, delay):
    rows, monitor = scored(3, ids=True), Monitor("m", database=database)
    monitor.add_labels(rows[:150].assign(time=rows["time"] + pd.Timedelta(delay)))
    monitor.ingest(rows.drop(columns="label"))
    monitor.add_labels(rows[150:].assign(time=rows["time"] + pd.Timedelta(delay)))
    assert monitor.roc().positives == rows["label"].sum()
    assert_history_is(history_of(monitor), rows)
    assert monitor.status().unmatched_labels == 0


def test_such_a_label_replaces_no_other_and_moves_to_a_scoring_at_its_time(sqlite):
    monitor = Monitor("m", database=sqlite)
    monitor.ingest({"id": ["a", "b"], "score": [0.5, 0.4], "label": [None, 0]}, at="2026-01-01")
    monitor.add_labels({"id": ["a", "b"], "label": [1, 1], "time": ["2026-03-01"] * 2})
    assert history_of(monitor)[["positives", "negatives"]].to_numpy().tolist() == [[1, 1]]
    assert monitor.status().unmatched_labels == 1
    monitor.ingest({"id": ["a", "b"], "score": [0.5, 0.4]}, at="2026-03-01")
    assert history_of(monitor)[["positives", "negatives"]].to_numpy().tolist() == [[0, 1], [2, 0]]
    assert monitor.status().unmatched_labels == 0


def test_a_label_from_before_its_scoring_is_reported_unless_times_are_not_matched(sqlite):
    labels = {"id": ["a"], "label": [1], "time": ["2025-12-01"]}
    for match_time, positives in ((True, 0), (False, 1)):
        monitor = Monitor(str(match_time), database=sqlite, labels={"match_time": match_time})
        monitor.ingest({"id": ["a"], "score": [0.5]}, at="2026-01-01")
        monitor.add_labels(labels)
        assert history_of(monitor)["positives"].tolist() == [positives]
        assert monitor.status().unmatched_labels == 1 - positives


def test_an_export_with_labels_filled_in_later_wins_in_either_order(sqlite):
    rows = scored(1, ids=True)
    for step in (1, -1):
        monitor = Monitor(str(step), database=sqlite)
        for export in [rows.assign(label=None), rows][::step]:
            monitor.ingest(export)
        assert_history_is(history_of(monitor), rows)


def test_a_period_settles_when_its_labels_come_or_the_wait_is_over(sqlite):
    rows, monitor = scored(2, ids=True), Monitor("m", database=sqlite, labels={"wait": "10d"})
    monitor.ingest(rows.drop(columns="label"))
    monitor.add_labels(rows[:190][["id", "label"]])
    assert history_of(monitor, "2026-01-12T23:59")["settled"].tolist() == [True, False]
    assert monitor.status().awaiting_labels == 10
    history = history_of(monitor, "2026-01-13")
    assert (history["settled"].tolist(), history["unlabelled"].tolist()) == ([True, True], [0, 10])


def test_chargebacks_make_the_rest_negative_after_the_wait(database):
    rows = scored(2, ids=True)
    monitor = Monitor("m", database=database, labels={"wait": "30d", "missing": "negative"})
    chargebacks = rows[rows["label"] == 1][["id", "label"]]
    monitor.ingest(rows.drop(columns="label"))
    monitor.add_labels(chargebacks[3:])
    assert history_of(monitor, "2026-01-20")["negatives"].tolist() == [0, 0]
    assert history_of(monitor, "2026-03-01")["unlabelled"].tolist() == [0, 0]
    monitor.add_labels(chargebacks[:3])
    assert_history_is(history_of(monitor, "2026-03-02"), rows)


def test_ids_are_found_after_the_index_has_merged_its_runs(database, monkeypatch):
    monkeypatch.setattr(id_index, "BUCKET_BITS", 2)
    monkeypatch.setattr(id_index, "SLICE_BITS", 1)
    monkeypatch.setattr(label_routing, "PORTION", 30)
    rows, monitor = scored(20, 40, ids=True), Monitor("m", database=database, windows=[1])
    monitor.ingest(rows.drop(columns="label"))
    monitor.add_labels(rows[["id", "label"]])
    assert_history_is(history_of(monitor), rows)
    with monitor.deployment.store.read() as connection:
        assert sorted(connection.scalars(sa.select(schema.id_runs.c.entry_count))) == [40, 40, 40, 40, 320, 320]


def test_pruning_drops_the_ids_and_keeps_the_history(database):
    rows, monitor = scored(4, ids=True), Monitor("m", database=database, segments=["channel"])
    monitor.ingest(rows[:250].drop(columns="label"), "first")
    monitor.ingest(rows[150:].drop(columns="label"), "second")
    monitor.add_labels(rows[:-1][["id", "label"]])
    monitor.evaluate()
    before = monitor.history(7, "channel=web")
    assert monitor.prune("2026-01-04").rows == 400
    assert monitor.status().kept_rows == 100
    with monitor.deployment.store.read() as connection:
        assert connection.scalar(sa.select(sa.func.sum(schema.id_runs.c.entry_count))) == 100

    monitor.add_labels(flipped(rows[:2])[["id", "label"]])
    monitor.add_labels(flipped(rows[2:5])[["id", "label", "time"]])
    monitor.evaluate()
    assert monitor.status().unmatched_labels == 5
    pd.testing.assert_frame_equal(monitor.history(7, "channel=web"), before)
    with pytest.raises(RocMonitorError, match="were dropped"):
        monitor.ingest(rows[:50])
    monitor.retract("first")
    assert history_of(monitor)["row_count"].tolist() == [50, 100, 100]


def test_the_keep_setting_drops_only_settled_periods(sqlite):
    rows = scored(3, ids=True)
    monitor = Monitor("m", database=sqlite, labels={"keep": "1d"})
    monitor.ingest(rows.assign(label=rows["label"].where(rows.index != 0)))
    before = history_of(monitor, "2026-01-04T12:00")[COUNTS]
    assert monitor.status().kept_rows == 200
    pd.testing.assert_frame_equal(history_of(monitor, "2026-06-01")[COUNTS], before)
    assert monitor.status().kept_rows == 0
