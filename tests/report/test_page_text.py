import re

import numpy as np
import pandas as pd
import pytest
from support import scored
from support.late_labels import backfill, payments
from support.site import charts_of

from rocmonitor import Monitor
from rocmonitor.deployment import config_file
from rocmonitor.plots.score_text import show_score
from rocmonitor.report.html_report import write_report

GOOD, BAD = scored(32, auc=0.9), scored(8, start="2026-02-02", auc=0.6)
NOW = "2026-02-10"


def accept(monitor):
    monitor.accept("2026-02-06")


def accept_from_the_start(monitor):
    monitor.accept("2026-02-02")


def correct(monitor):
    monitor.ingest(scored(8, start="2026-02-02", auc=0.9), "bad", replace=True)


def recover(monitor):
    monitor.ingest(scored(12, start=NOW, auc=0.9))


@pytest.mark.parametrize(
    ("mend", "now", "word"),
    [
        (accept, NOW, "accepted"),
        (accept_from_the_start, NOW, "accepted"),
        (correct, NOW, "withdrawn"),
        (recover, "2026-02-22", "recovered"),
    ],
)
def test_an_incident_says_how_it_ended(cli, client_for, tmp_path, mend, now, word):
    config = tmp_path / "rocmonitor.toml"
    config_file.add_monitor(config, "m", {"windows": [1]})
    monitor = Monitor.open("m", config)
    monitor.ingest(GOOD), monitor.ingest(BAD, "bad"), monitor.evaluate(NOW)
    mend(monitor)
    monitor.evaluate(now)
    [resolution] = monitor.alerts().query("rule == 'auc_drop'")["resolution"]
    assert f'<span class="state">{word}</span> <code>auc_drop' in client_for(config).get("/monitors/m").text
    assert re.search(f"{word} +auc_drop", cli("alerts", "m", config=config).stdout)
    assert bool(charts_of(monitor)["auc"].datasets["incidents"]) == (resolution != "restated")


def test_the_state_says_since_when_before_it_says_why(cli, reader, site):
    since = f"firing since {Monitor.open('fraud', site).alerts()['started_at'].min():%Y-%m-%d}"
    assert cli("status", "fraud", status=3).stdout.startswith(f"fraud: {since}")
    for path in ("/", "/monitors/fraud"):
        page = reader.get(path).text
        assert page.index(f'<span class="state">{since}') < page.rindex("AUC fell")


def test_months_are_named_and_backticks_become_code(tmp_path):
    monitor = Monitor(
        "m", database="sqlite://", period="month", windows=[1], reference={"since": "2025-08", "until": "2025-11"}
    )
    monitor.ingest(scored(153, 40, start="2025-08-01"))
    monitor.evaluate("2026-01-01")
    monitor.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text().partition("<main>")[2]
    assert "All rows, Aug to Dec 2025, pooled" in page
    assert "AUC, Dec 2025" in page
    assert "<dd>Aug to Oct 2025, AUC" in page
    assert "Evaluation has stopped" in page
    assert "<code>rocmonitor run</code>" in page
    assert "`" not in page


@pytest.mark.parametrize("windows", [[1], [1, 10]])
def test_a_dense_history_is_pooled_into_points_that_can_be_told_apart(windows):
    rows = scored(900, 6, start="2022-01-01")
    monitor = Monitor("m", database="sqlite://", windows=windows)
    monitor.ingest(rows)
    monitor.evaluate()
    charts = charts_of(monitor)
    points = pd.DataFrame(charts["auc"].datasets["periods"])
    assert 50 < len(points) <= 100
    assert points["settled"].std() < monitor.history()["auc"].std() * 0.6
    last = points.iloc[-1]
    first_day, last_day = re.findall(r"\d{4}-\d\d-\d\d", last["tip"])
    assert last["settled"] == pytest.approx(monitor.roc(since=first_day).auc)
    assert last_day == f"{rows['time'].max():%Y-%m-%d}"
    assert sum(point["settled"] for point in charts["volume"].datasets["periods"]) == len(rows)


def test_a_nearly_empty_stretch_is_no_spike():
    stray = pd.DataFrame({"time": pd.Timestamp("2022-08-01"), "score": [0.1, 0.9], "label": [1, 0]})
    monitor = Monitor("m", database="sqlite://", windows=[1, 7])
    monitor.ingest(pd.concat([scored(150, 10, start="2022-01-01"), stray, scored(150, 10, start="2022-10-01")]))
    monitor.evaluate()
    points = pd.DataFrame(charts_of(monitor)["auc"].datasets["periods"])
    assert points["settled"].min() > 0.5
    assert points["tip"].str.endswith("2022-08-01: too few labels").sum() == 1


def text_of(html):
    return " ".join(re.sub("<[^>]*>", " ", html.partition("<main>")[2]).split())


def test_earlier_dates_show_the_segments_as_they_were_and_no_choice_moves_the_pooled_dates(reader, site, rows):
    monitor = Monitor.open("fraud", site)
    for until, firing in [(None, 1), (rows["time"].iloc[600 * 35], 0)]:
        segments = charts_of(monitor, until=until)["segments"].datasets["segments"]
        assert sum(each["is_firing"] for each in segments) == firing
    pages = [reader.get(f"/monitors/fraud?{choice}").text for choice in ("", "segment=channel=web", "window=7")]
    assert len({re.search(r", ([-\d]+ to [-\d]+), pooled", page)[1] for page in pages}) == 1


def test_where_scores_shift_between_days_the_reference_has_one_auc_and_the_curve_says_why_it_differs(tmp_path):
    rows = pd.concat([scored(40, 300, auc=0.9), scored(20, 300, start=NOW, auc=0.86, seed=1)])
    monitor = Monitor("m", database="sqlite://", windows=[1])
    monitor.ingest(rows.assign(score=rows["score"] + rows["time"].dt.day % 2 / 3))
    monitor.evaluate("2026-03-02")
    status, chart = monitor.status("2026-03-02"), charts_of(monitor)["auc"]
    reference = f"{status.reference_auc:.3f}"
    assert f"; {reference} is usual" in status.reason
    assert f"AUC {reference}," in status.reference
    assert chart.datasets["levels"][0]["level"] == status.reference_auc > monitor.roc(until="2026-01-31").auc + 0.02
    monitor.report(tmp_path / "report.html")
    assert f"Within its periods the reference’s AUC is {reference}" in (tmp_path / "report.html").read_text()
    first_day_named = pd.Timestamp(re.search(r"days from ([-\d]+)", status.reason)[1])
    [shaded] = chart.datasets["incidents"]
    assert (
        pd.Timestamp(shaded["start"], unit="ms").ceil("D") == first_day_named < status.firing_since.replace(tzinfo=None)
    )


def test_a_silence_and_awaited_labels_stand_beside_the_state_and_label_files_are_listed(client_for, tmp_path):
    config, rows = tmp_path / "rocmonitor.toml", scored(1, ids=True).drop(columns="time")
    config_file.add_monitor(config, "m", {})
    monitor = Monitor.open("m", config)
    monitor.ingest(rows.drop(columns="label"), "scores")
    monitor.add_labels(rows[:40], "chargebacks")
    monitor.silence("2100-01-01")
    monitor.evaluate()
    for path in ("/", "/monitors/m"):
        page = text_of(client_for(config).get(path).text)
        assert "silenced until 2100-01-01 00:00 awaiting labels for 60 rows" in page[:300]
    assert "scores 100 labels later" in page
    assert f"chargebacks 40 {rows['label'][:40].sum()} " in page


@pytest.mark.parametrize(
    ("choice", "top"),
    [
        ({}, "fraud firing since"),
        ({"segment": "channel=web"}, "fraud healthy channel=web, "),
        ({"segment": "channel=<script>alert(1)</script>"}, "fraud firing since"),
        ({"segment": "channel=web", "since": "2020-01-01"}, "fraud healthy channel=web, "),
        ({"since": "2100-01-01"}, "fraud without data All rows"),
    ],
)
def test_a_report_is_headed_by_the_verdict_on_what_was_asked_for(site, tmp_path, choice, top):
    write_report(Monitor.open("fraud", site).deployment, "fraud", tmp_path / "report.html", **choice)
    assert text_of((tmp_path / "report.html").read_text()).startswith(top)


def test_a_segment_that_no_rule_could_judge_is_not_called_healthy(tmp_path, rows):
    monitor = Monitor("m", database="sqlite://", windows=[1], segments="channel")
    monitor.ingest(rows[-1800:])
    monitor.evaluate()
    monitor.report(tmp_path / "report.html", segment="channel=web")
    assert text_of((tmp_path / "report.html").read_text()).startswith("m not judged channel=web")


def test_a_scorecard_is_shown_in_its_own_words_and_digits(tmp_path):
    rows = scored(40)
    keys = {"positive": "bad", "negative": "good", "higher_is": "negative", "threshold": 1234.56}
    monitor = Monitor("m", database="sqlite://", windows=[1], **keys)
    monitor.ingest(rows.assign(score=1500 - 500 * rows["score"], label=rows["label"].map({1: "bad", 0: "good"})))
    monitor.evaluate()
    monitor.report(tmp_path / "report.html")
    page = text_of((tmp_path / "report.html").read_text())
    for words in ("“bad” rows caught", "“good” rows flagged", "Scores of “bad” rows", "≤ 1234.56", "best by TPR − FPR"):
        assert words in page
    assert not re.search("(?<!False )[Pp]ositives|[Nn]egatives", page)


def test_scores_keep_the_digits_that_matter():
    scores = (1234.56, 12.345, 0.123456789, 605.0, 0.99997)
    assert list(map(show_score, scores)) == ["1234.56", "12.345", "0.1235", "605", "0.99997"]


def test_young_periods_are_projected_at_the_top_and_count_no_false_positives(tmp_path):
    labels = {"wait": "30d", "missing": "negative", "known_at": "reported_at"}
    monitor = Monitor("m", database="sqlite://", windows=[1], labels=labels)
    backfill(monitor, payments(np.random.default_rng(0), range(70), rows=500), 69)
    monitor.report(tmp_path / "report.html")
    top = text_of((tmp_path / "report.html").read_text()).partition("All rows")[0]
    status = monitor.status()
    current, dates = status.projected, status.calendar.show_span(status.projected_start, status.projected_end)
    assert f"AUC, {dates} {current.auc:.3f} {current.low:.3f}–{current.high:.3f}, from young labels" in top
    assert top.index(dates) < top.index("Settled")
    [drawn] = charts_of(monitor)["auc"].datasets["current"]
    assert (drawn["level"], drawn["low"], drawn["high"]) == pytest.approx(current[:3])
    assert not any("estimated" in period["tip"] for period in charts_of(monitor)["auc"].datasets["periods"])
    *_, last = charts_of(monitor)["fp"].datasets["periods"]
    assert last["tip"].endswith("(not settled): none")
