import re

import numpy as np
import pandas as pd
import pytest
from support.alert_streams import evenly, generator, spread

from rocmonitor import Monitor

MONTHS, CHANGE = 14, 9


def loans(odds=1.0, riskier=0.0, seed=0):
    """From the tenth month on, the odds of a default at each score are multiplied, and the applicants are riskier."""
    random = generator(seed)
    month = np.arange(MONTHS).repeat(2500)
    logits = -1.7 + riskier * (month >= CHANGE) + 0.8 * np.concatenate([evenly(random, 2500) for _ in range(MONTHS)])
    bad = spread(random, len(month)) < 1 / (1 + np.exp(-logits) / np.where(month >= CHANGE, odds, 1))
    time = pd.date_range("2025-01", periods=MONTHS, freq="MS")[month]
    return pd.DataFrame({"time": time, "score": np.round(500 - 29 * logits), "label": bad.astype(float)})


def incidents(rows, now="2026-04-15", **keys):
    monitor = Monitor("m", database="sqlite://", period="month", windows=[1], higher_is="negative", **keys)
    monitor.ingest(rows)
    monitor.evaluate(now)
    return monitor.alerts().query("rule == 'calibration'")


@pytest.mark.parametrize("odds", [1.87, 0.5])
def test_a_lasting_gap_opens_one_incident_within_two_months(odds):
    rows = loans(odds)
    (incident,) = incidents(rows).itertuples()
    assert incident.state == "firing"
    assert f"{incident.started_at:%Y-%m}" in ("2025-10", "2025-11")
    observed = rows["label"][rows["time"].between("2025-10-01", "2025-11-01")].mean()
    assert float(re.search(r"([.\d]+)% of labelled rows", incident.message)[1]) == pytest.approx(100 * observed, abs=1)


def test_riskier_applicants_and_a_tighter_cut_off_are_no_gap():
    assert incidents(loans(riskier=0.8)).empty
    rows = loans()
    assert incidents(rows[(rows["time"] < "2025-10") | (rows["score"] > 550)]).empty


def test_defaults_that_are_still_to_come_are_no_gap():
    rows = loans()
    rows.loc[(rows["time"] >= "2025-10") & (rows["label"] == 0) & (rows.index % 2 == 0), "label"] = None
    assert incidents(rows, "2026-03-02", labels={"wait": "180d"}).empty


def test_a_change_of_sampling_that_the_weights_undo_is_no_gap():
    rows = loans()
    is_thinned = (rows["time"] >= "2025-10") & (rows["label"] == 0)
    sample = rows.assign(weight=np.where(is_thinned, 3.0, 1.0))[~is_thinned | (rows.index % 3 == 0)]
    assert incidents(sample, weight="weight").empty
    assert len(incidents(sample)) == 1


def test_it_ends_when_the_rate_is_back():
    rows = pd.concat([loans(2.5), loans(seed=1).assign(time=lambda rows: rows["time"] + pd.DateOffset(months=MONTHS))])
    assert incidents(rows[rows["time"] < "2026-11"], "2026-11-02")["resolution"].tolist() == ["recovered"]


def test_a_fortnight_of_three_times_the_fraud_is_no_incident():
    random, day = generator(), np.arange(120).repeat(1000)
    label = random.random(len(day)) < np.where((day >= 70) & (day < 84), 0.09, 0.03)
    time = pd.Timestamp("2026-01-01") + pd.to_timedelta(day, "D")
    monitor = Monitor("m", database="sqlite://", windows=[1])
    monitor.ingest({"time": time, "score": random.normal(1.5 * label), "label": label})
    monitor.evaluate("2026-05-01")
    assert "calibration" not in set(monitor.alerts()["rule"])
