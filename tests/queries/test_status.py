import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from support import scored

from rocmonitor import Monitor

END = pd.Timestamp("2026-02-10")  # of 40 days of `scored`


def evaluated(rows, now=END, **keys):
    monitor = Monitor("m", database="sqlite://", windows=[1], **keys)
    monitor.ingest(rows)
    monitor.evaluate(now)
    return monitor


def auc_of(rows):
    return pytest.approx(roc_auc_score(rows["label"], rows["score"]))


def two_misranked(day):
    return pd.DataFrame({"time": day, "score": [0.1, 0.9], "label": [1, 0]})


def test_the_latest_auc_is_not_that_of_a_period_still_under_way():
    rows = scored(40)
    status = evaluated(pd.concat([rows, two_misranked(END)]), END + pd.Timedelta("1h")).status(END + pd.Timedelta("1h"))
    assert (status.state, status.latest_settled) == ("healthy", True)
    assert status.latest_auc == auc_of(rows[-100:])


def test_a_period_with_too_few_labels_is_pooled_with_those_before():
    rows, now = pd.concat([scored(40), two_misranked(END)]), END + pd.Timedelta("1D")
    status = evaluated(rows, now).status(now)
    assert rows["label"][-102:].sum() < 50 <= rows["label"][-202:].sum()
    assert status.latest_auc == auc_of(rows[-202:])
    assert status.latest_auc_ci_low < status.latest_auc < status.latest_auc_ci_high
    assert (status.latest_period.day, status.latest_period_end.day) == (8, 11)


def test_before_any_period_settles_the_latest_auc_is_young():
    rows = scored(1)
    status = evaluated(rows, "2026-01-01T23:59:59").status("2026-01-01T23:59:59")
    assert (status.latest_auc, status.latest_settled) == (auc_of(rows), False)


@pytest.mark.parametrize(
    ("pause", "every", "has_stopped"), [("23h", "1m", False), ("25h", "1m", True), ("25h", "1d", False)]
)
def test_a_monitor_that_is_no_longer_evaluated_is_not_healthy(pause, every, has_stopped):
    status = evaluated(scored(40), every=every).status(END + pd.Timedelta(pause))
    assert status.evaluation_stopped == status.reason.startswith("Evaluation has stopped") == has_stopped
    assert status.state == ("no_data" if has_stopped else "healthy")


def test_an_incident_that_worsens_is_still_firing_since_its_start():
    stretches = [(32, "2026-01-01", 0.92), (12, "2026-02-02", 0.84), (6, "2026-02-14", 0.5)]
    rows = pd.concat(scored(days, 400, start=start, auc=auc, seed=days) for days, start, auc in stretches)
    monitor = evaluated(rows, "2026-02-20")
    status = monitor.status("2026-02-20")
    assert status.firing_since == monitor.alerts()["started_at"].min() < pd.Timestamp("2026-02-14", tz="UTC")
    assert status.reason.startswith(f"This started on {status.firing_since:%Y-%m-%d} and got worse. AUC fell to 0.")
    later = monitor.status("2026-03-20")
    assert later.state == "firing"
    assert "Evaluation has stopped" in later.reason
