import pandas as pd
import pytest
from support import scored

from rocmonitor import Monitor

DATED = {"2026-01-01": 0.5, "2026-02-20": 0.8}
COLUMNS = ["rule", "started_at", "message"]


def shifted(rows):
    """The same ranking, with more rows past any cut-off."""
    return rows.assign(score=rows["score"] ** 0.6)


ROWS = pd.concat([scored(40, 600), shifted(scored(25, 600, start="2026-02-10", seed=1))])


def monitor_of(database, threshold, rows=ROWS):
    monitor = Monitor("m", database=database, windows=[1], threshold=threshold, alerts={"max_fpr": 0.22})
    monitor.ingest(rows)
    return monitor


def test_moving_the_cut_off_from_a_date_leaves_the_past_as_it_was(sqlite):
    first = monitor_of(sqlite, 0.5, ROWS[ROWS["time"] < "2026-02-20"])
    first.evaluate("2026-02-20")
    history, before = first.history(), first.alerts()
    assert {"flag_rate", "fpr_ceiling"} <= set(before["rule"])

    moved = monitor_of(sqlite, DATED, ROWS[ROWS["time"] >= "2026-02-20"])
    moved.evaluate("2026-03-07")
    pd.testing.assert_frame_equal(moved.history(until="2026-02-20"), history)
    after = moved.alerts().set_index("id").loc[before["id"]].reset_index()
    pd.testing.assert_frame_equal(after[COLUMNS], before[COLUMNS])
    ended = after.query("rule in ['flag_rate', 'fpr_ceiling']")
    assert set(zip(ended["resolution"], ended["resolved_at"].dt.day, strict=True)) == {("accepted", 20)}
    later = ROWS[ROWS["time"] >= "2026-02-20"]
    assert moved.history(since="2026-02-20")["tp"].sum() == len(later.query("score >= 0.8 and label == 1"))


def test_a_sound_model_opens_no_incident_when_its_cut_off_moves():
    monitor = monitor_of("sqlite://", DATED, scored(65, 600))
    monitor.evaluate("2026-03-07")
    assert monitor.alerts().empty


@pytest.mark.parametrize("gap", [False, True])
def test_the_incidents_are_the_same_day_by_day_as_at_once(gap):
    rows = ROWS[~ROWS["time"].between("2026-02-20", "2026-02-21")] if gap else ROWS
    at_once = monitor_of("sqlite://", DATED, rows)
    at_once.evaluate("2026-03-07")
    daily = monitor_of("sqlite://", DATED, rows[rows["time"] < "2026-02-17"])
    for day, of_day in rows[rows["time"] >= "2026-02-17"].resample("D", on="time"):
        daily.evaluate(day)
        if len(of_day):
            daily.ingest(of_day)
    daily.evaluate("2026-03-07")
    found, expected = (each.alerts()[[*COLUMNS[:2], "resolved_at", "resolution"]] for each in (daily, at_once))
    assert sorted(map(str, found.values.tolist())) == sorted(map(str, expected.values.tolist()))


def test_a_past_fall_is_told_at_the_cut_off_of_its_time():
    rows = pd.concat([scored(40, 600), scored(25, 600, start="2026-02-10", auc=0.75, seed=1)])
    messages = []
    for threshold in (0.5, DATED):
        monitor = monitor_of("sqlite://", threshold, rows)
        monitor.evaluate("2026-03-07")
        messages.append(monitor.alerts().query("rule == 'auc_drop'")["message"].item())
    assert "threshold 0.5 " in messages[0]
    assert messages[0] == messages[1]
