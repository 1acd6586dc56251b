import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from support import assert_history_is, scored

from rocmonitor import Monitor, RocMonitorError


@pytest.fixture
def monitor(database):
    return Monitor("m", database=database)


@pytest.fixture
def local(sqlite):
    return Monitor("m", database=sqlite)


def history_of(monitor):
    monitor.evaluate()
    return monitor.history()


def saved(rows, path):
    rows.to_csv(path, index=False)
    return path


def test_the_same_rows_count_once_in_any_order_or_format(monitor, tmp_path):
    rows = scored()
    assert monitor.ingest(rows).outcome == "added"
    for again in (rows, rows[::-1], saved(rows, tmp_path / "copy.csv")):
        receipt = monitor.ingest(again)
        assert receipt.outcome == "unchanged"
        assert "Nothing changed" in str(receipt)
    assert_history_is(history_of(monitor), rows)


def test_a_new_name_or_time_makes_the_same_rows_a_new_batch(local):
    rows, undated = scored(1), scored(1, seed=1).drop(columns="time")
    names = [local.ingest(rows, batch).outcome for batch in ("a", "b", "b")]
    times = [local.ingest(undated, at=at).outcome for at in ("2026-02-01", "2026-02-02", "2026-02-02", None)]
    assert (names, times) == (["added", "added", "unchanged"], ["added", "added", "unchanged", "unchanged"])
    assert history_of(local)["row_count"].tolist() == [200, 100, 100]


def test_a_few_rows_can_be_alike_by_chance(local):
    few = {"score": [0.1, 0.9], "label": [0, 1]}
    assert [local.ingest(few, batch).outcome for batch in (None, None, "a", "a")] == ["added"] * 3 + ["unchanged"]


@pytest.mark.parametrize(
    ("times", "scores", "is_retry"),
    [
        (pd.date_range("2026-01-01 09:00:01", periods=19, freq="7s"), np.linspace(0, 1, 19).round(1), True),
        (pd.date_range("2026-01-01 09:01", periods=5, freq="min"), [600] * 5, True),
        (["2026-01-01 09:00:01"], [0.82731], True),
        (["2026-01-01 09:00:01.234"], [600], True),
        (["2026-01-01 09:00:01"], [600], False),
        (["2026-01-01"] * 19, np.linspace(0, 1, 19), False),
        (["2026-01-01 00:00+05:45"] * 19, np.linspace(0, 1, 19), False),
    ],
)
def test_a_few_rows_count_again_only_if_their_times_could_be_alike_by_chance(local, times, scores, is_retry):
    few = pd.DataFrame({"time": times, "score": scores, "label": 0})
    local.ingest(few)
    assert local.ingest(few).outcome == ("unchanged" if is_retry else "added")
    assert history_of(local)["row_count"].sum() == len(few) * (1 if is_retry else 2)


def test_a_small_period_that_comes_again_in_a_longer_export_is_refused(local):
    rows = scored(2, 5)
    rows["time"] += pd.Timedelta("7s")
    local.ingest(rows[:5])
    with pytest.raises(RocMonitorError, match="would count twice"):
        local.ingest(rows)


@pytest.mark.parametrize("ids", [False, True])
def test_replacing_a_batch_stores_the_dates_of_its_labels(sqlite, ids):
    rows = scored(2, ids=ids)
    rows["reported"] = rows["time"] + pd.Timedelta("3D")
    Monitor("m", database=sqlite).ingest(rows, "a")
    dated, fresh = (Monitor(name, database=sqlite, labels={"known_at": "reported"}) for name in ("m", "fresh"))
    assert "say replace" in dated.ingest(rows, "a").notes[0]
    assert [dated.ingest(rows, "a", replace=True).outcome for _ in range(2)] == ["replaced", "unchanged"]
    fresh.ingest(rows, "a")
    for monitor in (dated, fresh):
        monitor.evaluate("2026-02-01")
    assert len(fresh.vintages())
    pd.testing.assert_frame_equal(dated.vintages(), fresh.vintages())
    later = rows.assign(reported=rows["reported"] + pd.Timedelta("1D"))
    assert dated.ingest(later, "a", replace=True).outcome == "replaced"


def test_a_misspelt_column_of_label_dates_is_refused_with_the_nearest_name(sqlite):
    rows, monitor = scored(1, ids=True), Monitor("m", database=sqlite, labels={"known_at": "reported_at"})
    for add in (monitor.ingest, monitor.add_labels):
        for name in ("reportd_at", "known_at"):
            with pytest.raises(RocMonitorError, match=f'Did you mean "{name}".*setting labels.known_at'):
                add(rows.assign(**{name: rows["time"]}))
        assert 'no column "reported_at"' in add(rows.assign(created_at=rows["time"])).notes[0]
    assert not monitor.ingest(rows.drop(columns="label").assign(exported_at=rows["time"])).notes


def test_the_receipt_names_the_near_twin_of_a_new_segment(database):
    monitor = Monitor("m", database=database, segments=["city"])

    def notes_of(*cities):
        return monitor.ingest({"score": [0.5] * len(cities), "label": [0] * len(cities), "city": cities}).notes

    assert notes_of("Lyon", "São Paulo", "A+", "A-", "-1", "1", "1-2", "12") == ()
    assert '"city=lyon" is counted apart from "city=Lyon"' in notes_of("lyon")[0]
    assert notes_of("lyon", "Lyon") == ()
    assert len(notes_of("sao_paulo", "Nice", "NICE")) == 2
    monitor.evaluate()
    assert [monitor.history(segment=f"city={city}")["row_count"].sum() for city in ("Lyon", "lyon")] == [2, 2]


def test_a_known_name_with_other_rows_needs_replace_or_append(monitor):
    first, second, third = (scored(seed=seed) for seed in range(3))
    monitor.ingest(first, "a")
    monitor.evaluate()
    with pytest.raises(RocMonitorError, match=r"replace.*append.*Nothing was stored"):
        monitor.ingest(second, "a")
    assert [monitor.ingest(second[:150], "a", replace=True).outcome for _ in range(2)] == ["replaced", "unchanged"]
    assert_history_is(history_of(monitor), second[:150])
    assert [monitor.ingest(third, "a", append=True).outcome for _ in range(2)] == ["added", "unchanged"]
    assert monitor.batches()["batch"].tolist() == ["a#1", "a#2"]
    assert_history_is(history_of(monitor), pd.concat([second[:150], third]))
    monitor.retract("a#1")
    assert_history_is(history_of(monitor), third)
    monitor.retract("a")
    assert history_of(monitor).empty
    assert monitor.history(7).empty


def test_a_file_that_is_overwritten_each_day_adds_up(local, tmp_path, monkeypatch):
    days = [scored(1, start=f"2026-01-0{day}", seed=day) for day in (1, 2, 3)]
    for rows in days:
        local.ingest(saved(rows, tmp_path / "today.csv"))
    assert_history_is(history_of(local), pd.concat(days))
    monkeypatch.chdir(tmp_path)
    assert local.retract("today.csv").batch.endswith("today.csv#3")
    assert_history_is(history_of(local), pd.concat(days[:2]))


@pytest.mark.parametrize(("step", "outcome"), [(1, "extended"), (-1, "replaced")])
def test_a_file_that_only_grew_is_brought_up_to_date(monitor, tmp_path, step, outcome):
    rows = scored(4)
    monitor.ingest(saved(rows[:150][::step], tmp_path / "log.csv"))
    for end in (260, 400):
        monitor.evaluate()
        assert monitor.ingest(saved(rows[:end][::step], tmp_path / "log.csv")).outcome == outcome
    assert_history_is(history_of(monitor), rows)
    assert monitor.batches()["row_count"].tolist() == [400]


def test_the_old_rows_of_a_grown_file_without_times_stay_where_they_were(local, tmp_path):
    rows = scored(1).drop(columns="time")
    local.ingest(saved(rows[:60], tmp_path / "log.csv"), at="2026-01-01")
    local.ingest(saved(rows, tmp_path / "log.csv"))
    assert history_of(local)["row_count"].tolist() == [60, 40]


def test_overlapping_exports_without_ids_are_refused_until_append(monitor):
    rows = scored(3)
    monitor.ingest(rows[:200], "monday")
    with pytest.raises(RocMonitorError, match=r"2026-01-02 are the same as in monday.*append"):
        monitor.ingest(rows[100:], "tuesday")
    monitor.ingest(rows[100:], "tuesday", append=True)
    assert history_of(monitor)["row_count"].tolist() == [100, 200, 100]


def test_overlapping_exports_with_ids_count_once_and_outlive_each_other(monitor):
    rows = scored(3, ids=True)
    monitor.ingest(pd.concat([rows[:170], rows[:10]]), "monday")
    monitor.ingest(rows[120:], "tuesday")
    assert_history_is(history_of(monitor), rows)
    assert monitor.status().repeated_rows == 60
    monitor.retract("monday")
    assert_history_is(history_of(monitor), rows[120:])


def test_a_bad_row_late_in_the_input_stores_nothing(monitor):
    good, bad = scored(ids=True), scored(seed=1, ids=True).assign(label="maybe")
    with pytest.raises(RocMonitorError, match=r"maybe.*Nothing was stored"):
        monitor.ingest(iter([good, bad]))
    assert monitor.batches().empty


def test_an_empty_input_replaces_nothing(local):
    local.ingest(scored(), "a")
    assert local.ingest(scored()[:0], "a", replace=True).outcome == "empty"
    assert history_of(local)["row_count"].sum() == 300


def test_a_reference_stands_outside_the_history_and_attracts_no_labels(local):
    rows = scored(ids=True)
    local.ingest(rows.assign(time=rows["time"] - pd.Timedelta(days=30)), reference=True)
    local.ingest(rows.drop(columns="label"))
    local.add_labels(rows[["id", "label"]])
    assert_history_is(history_of(local), rows)
    assert local.batches()["reference"].tolist() == [True, False]


def test_an_id_given_as_a_segment_is_refused_even_in_small_batches(sqlite):
    monitor = Monitor("m", database=sqlite, segments=["user"])
    monitor.ingest({"score": np.ones(600), "user": np.arange(600)})
    with pytest.raises(RocMonitorError, match=r'"user" would have 1,200 values'):
        monitor.ingest({"score": np.ones(600), "user": np.arange(600, 1200)})
    assert len(monitor.batches()) == 1


def test_a_span_of_too_many_periods_is_refused(sqlite):
    with pytest.raises(RocMonitorError, match="over 1,000,000 periods"):
        Monitor("m", database=sqlite, period="5m").ingest({"score": [1, 2], "time": ["1970-01-01", "2026-01-01"]})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"replace": True}, "which batch"),
        ({"batch": "a", "replace": True, "append": True}, "not both"),
        ({"at": "2999-01-01"}, "over a day ahead"),
        ({"at": "soon"}, "is not a time"),
        ({"batch": " "}, "name"),
    ],
)
def test_wrong_arguments_are_named(local, arguments, message):
    with pytest.raises(RocMonitorError, match=message):
        local.ingest({"score": [1]}, **arguments)


def test_retracting_an_unknown_batch_suggests_a_known_one(local):
    local.ingest(scored(), "january")
    with pytest.raises(RocMonitorError, match='Did you mean "january"'):
        local.retract("janury")


def test_racing_retries_and_evaluations_on_a_new_database_count_once(database):
    pieces = [scored(2, seed=seed, ids=seed % 2) for seed in range(6)]

    def work(turn):
        monitor = Monitor("m", database=database)
        outcome = monitor.ingest(pieces[turn % 6]).outcome
        monitor.evaluate()
        return outcome

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(18))).count("added") == 6
    assert_history_is(Monitor("m", database=database).history(), pd.concat(pieces))


def test_a_pickled_monitor_keeps_its_settings_and_its_database(sqlite):
    monitor = Monitor("m", database=sqlite, label="outcome")
    monitor.batches()
    copy = pickle.loads(pickle.dumps(monitor))
    copy.ingest(scored().rename(columns={"label": "outcome"}), batch=7)
    assert monitor.retract(7).positives == scored()["label"].sum()
    with pytest.raises(RocMonitorError, match="in memory"):
        pickle.dumps(Monitor("m", database="sqlite://"))


def test_any_path_object_retracts_its_file(sqlite, tmp_path):
    (folder := tmp_path / "scored").mkdir()
    scored().to_csv(folder / "a.csv")
    monitor, (entry,) = Monitor("m", database=sqlite), os.scandir(folder)
    monitor.ingest(entry)
    assert monitor.retract(entry).row_count == 300


def test_a_path_in_the_home_folder_is_one_file_as_it_grows(local, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for count in (200, 300):
        saved(scored()[:count].drop(columns="time"), tmp_path / "x.csv")
        local.ingest("~/x.csv")
    assert history_of(local)["row_count"].sum() == 300


def test_rows_that_share_an_id_but_not_a_label_are_refused_and_repeats_are_reported(local):
    rows = {"id": ["model"] * 4, "time": ["2026-01-01"] * 4, "score": [0.2, 0.2, 0.8, 0.8]}
    with pytest.raises(RocMonitorError, match=r'different labels.*"id" is not their id.*Nothing was stored'):
        local.ingest(rows | {"label": [0, 1, 0, 1]})
    (note,) = local.ingest(rows | {"label": [0, 0, None, 1]}).notes
    assert note.startswith("2 of them repeat")


def test_a_named_stream_whose_numbers_start_again_replaces_nothing(local):
    first, second = scored(1), scored(1, start="2026-01-02", seed=1)
    for rows in (first, first, second, second):
        local.sink("payments")(rows, 0)
    assert_history_is(history_of(local), pd.concat([first, second]))


def test_the_same_rows_with_labels_or_in_one_file_are_refused_without_ids(local, tmp_path):
    rows = scored(1)
    local.ingest(rows[:50].assign(label=None))
    local.ingest(rows[50:])
    for again in (rows[:50], saved(rows, tmp_path / "whole.csv")):
        with pytest.raises(RocMonitorError, match="would count twice"):
            local.ingest(again)


@pytest.mark.parametrize("ids", [False, True])
def test_the_segment_values_of_a_retracted_batch_leave_room_for_others(sqlite, ids):
    def rows(first, count):
        values = np.arange(first, first + count)
        return {"score": np.ones(count), "user": values} | ({"id": values} if ids else {})

    monitor = Monitor("m", database=sqlite, segments=["user"])
    monitor.ingest(rows(0, 5))
    monitor.ingest(rows(100, 600), "wrong")
    monitor.retract("wrong")
    monitor.ingest(rows(1000, 600))
    assert len(monitor.segments()) == 606
