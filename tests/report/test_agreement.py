"""`status`, the front page, the monitor's page, the report and the pack tell one story."""

import html
import re
from datetime import UTC, datetime

import pandas as pd
import pytest
from support import versions
from support.alert_streams import day, generator
from support.late_labels import backfill, payments, reported

from rocmonitor import Monitor
from rocmonitor.deployment import config_file
from rocmonitor.evaluation import steps

DAYS = 70
LATE = {"wait": "30d", "missing": "negative", "known_at": "known"}


def with_late_labels(days, has_fallen):
    rng, fall = generator(), days - 20 if has_fallen else days
    web = payments(rng, range(days), rows=300)
    parts = [web.assign(channel="web", id=-web["id"] - 1), payments(rng, range(fall), rows=300).assign(channel="app")]
    parts += [payments(rng, range(fall, days), rows=300, auc=0.78).assign(channel="app")] if has_fallen else []
    rows = pd.concat(parts, ignore_index=True)
    known = reported(rows, days - 1)["reported_at"].reindex(rows.index)
    rows = rows.assign(label=rows["label"].where(known.notna()), known=known)
    return (
        {"labels": LATE, "segments": ["channel"]},
        rows[["id", "channel", "time", "score", "label", "known"]],
        day(days),
    )


def with_versions(days, has_fallen):
    def auc_of(number, _):
        return 0.7 if has_fallen and number == 3 else 0.9

    return versions.KEYS, versions.versioned_rows(days, versions.monthly, auc_of), versions.START + days * versions.DAY


def text_of(markup):
    """What a reader sees, with one space between words."""
    seen = re.sub(r"<(script|style|svg)\b.*?</\1>|</?(code|bdi)>", "", markup, flags=re.DOTALL)
    return " ".join(html.unescape(re.sub("<[^>]+>", " ", seen)).split())


@pytest.mark.parametrize("kind", [with_late_labels, with_versions])
@pytest.mark.parametrize(
    ("case", "state", "word", "status_of_exit"),
    [
        ("new", "learning", "learning", 0),
        ("sound", "healthy", "healthy", 0),
        ("fallen", "firing", "firing", 3),
        ("rows stopped", "no_data", "without data", 4),
        ("passes fail", "no_data", "without data", 4),
    ],
)
def test_every_view_gives_the_same_state_auc_and_cause(
    cli, client_for, tmp_path, monkeypatch, kind, case, state, word, status_of_exit
):
    keys, rows, end = kind(5 if case == "new" else DAYS, case == "fallen")
    today = pd.Timestamp(datetime.now(UTC)).floor("D") - pd.Timedelta(days=10 if case == "rows stopped" else 0)
    rows = rows.assign(**{column: rows[column] + (today - end) for column in ("time", "known") if column in rows})
    config = tmp_path / "rocmonitor.toml"
    # Only the AUC's rules are left to fire, so that chance cannot change the state.
    off = ["flag_rate", "score_shift", "calibration", "threshold_drift", "no_data"]
    alerts = {"off": off} | ({} if case == "fallen" else {"min_drop": 0.05})
    config_file.add_monitor(config, "m", {**keys, "windows": [1], "alerts": alerts})
    monitor = Monitor.open("m", config)
    monitor.ingest(rows)
    monitor.evaluate()
    if case == "passes fail":
        monkeypatch.setattr(steps, "judge", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            monitor.evaluate()
    status, client = monitor.status(), client_for(config)
    assert status.state == state
    monitor.report(tmp_path / "report.html")
    monitor.report(tmp_path / "pack.html", since=rows["time"].min().floor("D"))
    views = {
        "status": " ".join(cli("status", config=config, status=status_of_exit).stdout.replace("`", "").split()),
        "front page": text_of(client.get("/").text.partition("</h1>")[2]),
        "page": text_of(client.get("/monitors/m").text.partition("<main>")[2].partition("</section>")[0]),
        "report": text_of((tmp_path / "report.html").read_text().partition("<main>")[2].partition("</section>")[0]),
        "pack": text_of((tmp_path / "pack.html").read_text()).partition("Today the whole monitor")[2],
    }
    reason = status.reason.replace("`", "")
    assert status.current or case == "new"
    for name, text in views.items():
        assert re.search("learning|healthy|firing|without data", text)[0] == word, name
        assert reason in text, name
        if status.current:
            first_auc = re.search(r"\b[01]\.\d{3}\b", text.replace(reason, ""))
            assert first_auc[0] == f"{status.current.auc:.3f}", name
    if case == "fallen":
        assert status.current.high < status.reference_auc
        assert ("Likely cause: channel=app" if kind is with_late_labels else "Version v3") in reason


def test_no_view_leads_with_a_figure_from_before_a_fall(cli, client_for, tmp_path):
    config, rng = tmp_path / "rocmonitor.toml", generator()
    config_file.add_monitor(config, "m", {"labels": LATE | {"known_at": "reported_at"}, "windows": [1]})
    monitor = Monitor.open("m", config)
    rows = pd.concat([payments(rng, range(60), rows=500), payments(rng, range(60, 67), rows=500, auc=0.6)])
    backfill(monitor, rows, 66)
    status, client = monitor.status(day(67)), client_for(config)
    assert (status.state, status.current, status.projected) == ("firing", None, None)
    assert f"{status.latest_auc:.3f}" not in text_of(client.get("/").text)
    assert re.findall(r'class="number">\s*<small>(\w+)', client.get("/monitors/m").text) == ["Reference", "Settled"]
    assert "too early for a figure" in cli("status", "--now", day(67).isoformat(), config=config, status=3).stdout
