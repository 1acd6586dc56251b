"""A replay says what a live monitor would have said, and when."""

import numpy as np
import pandas as pd
import pytest
from support import run
from support.alert_streams import day, frame
from support.late_labels import payments, reported

from rocmonitor import Monitor
from rocmonitor.errors import InputError

KEYS = {"segments": ["channel"], "threshold": 2.0}
LABELS = {"wait": "30d", "missing": "negative", "known_at": "reported_at"}


def attacked(rng):
    """From day 36 to day 43, the app has many more frauds, which look honest."""
    web = payments(rng, range(60), frauds=20, rows=400, median=4).assign(channel="web")
    shares = [1.5 * (36 <= number < 44) for number in range(60)]
    app = pd.concat([payments(rng, [at], frauds=30, rows=400, median=4, disguised=of) for at, of in enumerate(shares)])
    return pd.concat([web, app.assign(channel="app", id=app["id"] + 5000)], ignore_index=True)


def test_its_messages_are_those_that_a_webhook_gets_from_a_live_monitor(rng, hook, clock):
    rows = attacked(rng)
    scores, labels = rows[["id", "time", "score", "channel"]], reported(rows, 59)[["id", "label", "reported_at"]]
    monitor, sent = Monitor("m", database="sqlite://", notify=hook.url, labels=LABELS, **KEYS), []
    for today in range(60):
        clock.now = day(today + 0.9)
        monitor.ingest(scores[rows["day"] == today])
        monitor.add_labels(labels.loc[labels["reported_at"].between(day(today), day(today + 1)), ["id", "label"]])
        clock.now = day(today + 1)
        monitor.evaluate()
        sent += [[clock.now, body["state"], body["rule"], body["segment"], body["text"]] for body in hook.bodies]
        hook.bodies.clear()
    replayed = Monitor("m", database="sqlite://", notify=hook.url, labels=LABELS, **KEYS).replay(scores, labels)
    assert replayed.to_numpy().tolist() == sent
    assert ["firing", "auc_drop"] in [message[1:3] for message in sent]
    assert not hook.bodies
    assert replayed.attrs["alerts_a_year"] == pytest.approx((replayed["state"] == "firing").sum() * 365.25 / 60)


def test_it_cannot_tell_of_a_fall_before_its_labels_were_known(rng):
    rows = pd.concat([frame(rng, range(33)), frame(rng, range(33, 45), auc=0.7, shift=0.05)])
    monitor = Monitor("m", database="sqlite://", labels={"known_at": "known"})
    at_once = monitor.replay(rows.assign(known=pd.NaT))
    late = monitor.replay(rows.assign(known=rows["time"] + np.timedelta64(5, "D")))
    first, second = (each.query("rule == 'auc_drop'")["at"].min() for each in (at_once, late))
    assert day(34) <= first <= day(36)
    assert second >= day(39)
    assert "known at once" in " ".join(at_once.attrs["notes"])
    assert "known at once" not in " ".join(late.attrs["notes"])


def test_the_command_needs_no_config_stores_nothing_and_ends_with_a_rate(rng, tmp_path):
    pd.concat([frame(rng, range(33)), frame(rng, range(33, 36), auc=0.6)]).to_csv(tmp_path / "past.csv", index=False)
    result = run("replay", "past.csv", "--report", "past.html", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert "AUC fell to 0.60" in " ".join(result.stdout.split())
    assert "a year" in result.stdout
    assert sorted(path.name for path in tmp_path.iterdir()) == ["past.csv", "past.html"]


def test_rows_without_times_are_refused_with_the_fix():
    with pytest.raises(InputError, match="needs the time of each row"):
        Monitor("m", database="sqlite://").replay({"score": [0.1, 0.9], "label": [0, 1]})
