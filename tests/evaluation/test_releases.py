"""What people hear when models are retrained and rolled out. Each case is too clear for chance to decide it."""

import pytest
from support.versions import DAY, KEYS, START, known_by, monthly, versioned_rows, with_delays

from rocmonitor import Monitor
from rocmonitor.store import baselines

# Chance would open an incident about once a year, so only a fall of a size that it cannot reach is asked for.
CLEAR = {"alerts": {"min_drop": 0.08}, "windows": [1]}
LATE = {"labels": {"missing": "negative", "known_at": "known", "wait": "40d"}}


def told(rows, days, **keys):
    """The events of a pass at the start of each of the `days`."""
    monitor, events, since = Monitor("m", database="sqlite://", **KEYS | CLEAR | keys), [], START
    for now in (START + day * DAY for day in days):
        monitor.ingest(rows[rows["time"].between(since, now, inclusive="left")])
        events.append(monitor.evaluate(now).events)
        since = now
    return monitor, events


def falls(monitor):
    return monitor.alerts().query("rule == 'auc_drop'")


@pytest.mark.parametrize("threshold", ["used", None])
def test_a_new_scale_raises_nothing(threshold):
    monitor, _ = told(versioned_rows(100, monthly, rows=1000), [100], threshold=threshold, segments=["channel"])
    assert monitor.alerts().query("level == 'alert'").empty
    assert monitor.status(START + 100 * DAY).state == "healthy"


def test_a_bad_release_is_named_beside_its_predecessor_and_is_over_once_rolled_back():
    def shares(day):
        return {1: 0.5, 2: 0.5} if 40 <= day < 44 else {1: 1}

    rows = versioned_rows(60, shares, lambda number, day: 0.92 if number == 1 else 0.6, rows=1000)
    monitor, (before, during, after) = told(rows, [40, 44, 60])
    assert not before
    assert [event.segment for event in during if event.rule == "auc_drop"] == ["model=v2"]
    assert "Version v2 is at 0." in during[0].text and " and v1 at 0." in during[0].text
    assert falls(monitor)["message"].str.endswith("Next: roll v2 back.").all()
    assert {event.state for event in after} == {"resolved"}


def test_a_version_that_takes_all_rows_at_once_is_judged_from_its_first_day_by_young_labels():
    rows = versioned_rows(62, lambda day: {1 + (day >= 50): 1}, lambda number, day: 1.24 - 0.32 * number, rows=2000)
    _, (events,) = told(known_by(with_delays(rows), 62), [62], **LATE)
    assert events[0].segment == "model=v2"
    assert events[0].text.endswith("came with version v2, in step with its share of the rows. Next: roll v2 back.")


def test_a_bad_release_is_told_while_an_older_incident_fires_and_a_sound_one_is_not_blamed():
    def auc_of(number, day):
        return 0.95 if day < 45 else 0.55 if number == 4 else 0.8

    monitor, (_, older, sound, bad) = told(versioned_rows(98, monthly, auc_of, rows=2000), [45, 55, 90, 98])
    assert older[0].segment == "all"
    assert not [event for event in sound if event.segment != "all"]
    assert (bad[0].segment, bad[0].state) == ("model=v4", "firing")
    assert set(falls(monitor)["segment"]) == {"all", "model=v4"}


@pytest.mark.parametrize("onset", [40, 46])
def test_new_fraud_that_hits_all_versions_blames_none(onset):
    def shares(day):
        return {1: 1} if day < 40 else {1: 0.5, 2: 0.5}

    rows = versioned_rows(55, shares, lambda number, day: 0.92 if day < onset else 0.7, rows=4000)
    monitor, _ = told(rows, [55])
    assert set(falls(monitor)["segment"]) == {"all"}
    assert "roll" not in falls(monitor)["message"].item()


def test_a_release_that_was_accepted_is_not_named_again():
    rows = versioned_rows(110, lambda day: {1 + (day >= 40): 1}, lambda number, day: 1.14 - 0.22 * number, rows=1000)
    monitor, (events,) = told(rows[rows["time"] < START + 48 * DAY], [48])
    assert events[0].segment == "model=v2"
    monitor.accept(START + 48 * DAY)
    monitor.ingest(rows[rows["time"] >= START + 48 * DAY])
    monitor.evaluate(START + 110 * DAY)
    assert set(falls(monitor)["resolution"]) == {"accepted"}


def test_a_better_successor_is_no_fault_of_the_old_version():
    rows = versioned_rows(50, monthly, lambda number, day: 0.8 if number == 1 else 0.95, rows=2000)
    monitor, _ = told(rows, [50], threshold=None)
    assert falls(monitor).empty


def test_the_usual_flag_rate_carries_over_to_a_new_threshold():
    rows = versioned_rows(70, monthly, rows=1000)
    rows.loc[rows["model"] == "v3", "used"] -= 2
    _, (_, events) = told(rows, [60, 70])
    assert (events[0].rule, events[0].segment) == ("flag_rate", "all")
    assert "were flagged" in events[0].text


def test_a_shift_within_a_version_is_a_notice_in_its_segment():
    rows = versioned_rows(45, lambda day: {1: 1})
    rows.loc[rows["time"] >= START + 40 * DAY, ["score", "used"]] += 5
    monitor, _ = told(rows, [45])
    shifts = monitor.alerts().query("rule == 'score_shift'")
    assert shifts[["segment", "level"]].to_numpy().tolist() == [["model=v1", "notice"]]


def test_a_pass_reads_no_baseline_of_a_version_that_is_long_gone(monkeypatch):
    rows = versioned_rows(400, lambda day: {min(day // 40, 2): 1}, rows=60)
    monitor, _ = told(rows[rows["time"] < START + 399 * DAY], [399])
    read, original = set(), baselines._baseline
    monkeypatch.setattr(baselines, "_baseline", lambda row, config: read.add(row.segment) or original(row, config))
    monitor.ingest(rows[rows["time"] >= START + 399 * DAY])
    monitor.evaluate(START + 400 * DAY)
    assert read == {"all", "model=v2"}
