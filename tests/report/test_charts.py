import json
import re

import altair as alt
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from support.site import charts_of

from rocmonitor import Monitor, Roc
from rocmonitor.alerts.signals import SUREST_PERIOD
from rocmonitor.plots.chart import RED
from rocmonitor.plots.roc_plot import roc_chart
from rocmonitor.queries.era_baselines import EraBaselines
from rocmonitor.queries.review import Review, Selection
from rocmonitor.queries.snapshot import read_monitor

FIVE_ROWS = "label,score\n0,0.4\n1,0.4\n1,0.55\n1,0.8\n1,0.7\n"


def evaluated(data, now=None, **keys):
    monitor = Monitor("m", database="sqlite://", windows=[1], **keys)
    monitor.ingest(data)
    monitor.evaluate(now)
    return monitor


def test_the_plot_of_five_rows(cli, tmp_path):
    cli("check", "-", "--plot", tmp_path / "roc.svg", input=FIVE_ROWS)
    svg = (tmp_path / "roc.svg").read_text()
    assert {"AUC = 0.875", "False Positive Rate", "True Positive Rate"} < set(re.findall(r">([^<]+)</text>", svg))
    assert re.search(f'fill="{RED}"[^>]*>Threshold:0.55<', svg)
    assert re.search(f'translate\\(0,85\\)"[^>]*fill="{RED}"', svg)  # FPR 0 and TPR 0.75, in a square of 340
    assert re.search('d="M0,340L340,0"[^>]*stroke-dasharray', svg)


@pytest.mark.parametrize(("suffix", "start"), [("PNG", b"\x89PNG"), ("html", b"<!DOCTYPE html>")])
def test_other_kinds_of_file(cli, tmp_path, suffix, start):
    cli("roc", "fraud", "--plot", tmp_path / f"roc.{suffix}", "--log-fpr", "--reference")
    content = (tmp_path / f"roc.{suffix}").read_bytes()
    assert content.lstrip().startswith(start)
    assert b"<script" not in content
    assert suffix != "html" or b"<title>ROC curve</title>" in content


def test_the_library_plot_is_an_altair_chart_of_its_own():
    roc, reference = Roc.from_scores([0, 1, 1], [1, 2, 0]), Roc.from_scores([0, 1], [1, 2])
    first, second = roc.plot(reference, log_fpr=True), reference.plot(log_fpr=True)
    assert {row["curve"] for row in first.to_dict()["datasets"]["curves"]} == {"AUC = 0.500", "Reference, AUC = 1.000"}
    assert {row["curve"] for row in second.to_dict()["datasets"]["curves"]} == {"AUC = 1.000"}


def test_the_thinned_curve_keeps_its_area_and_its_smallest_rates():
    random = np.random.default_rng(0)
    labels = random.random(200_000) < 0.05
    roc = Roc.from_scores(labels, random.normal(size=len(labels)) + 2 * labels)
    points = pd.DataFrame(roc_chart(roc).datasets["curves"])
    assert len(points) < 1000
    assert np.trapezoid(points["tpr"], points["fpr"]) == pytest.approx(roc.auc, abs=2e-4)
    assert points["fpr"].between(0.001, 0.002).sum() >= 5


def test_every_chart_fits_the_vega_lite_schema(site):
    charts = charts_of(Monitor.open("fraud", site))
    assert len(charts) == 10
    for chart in charts.values():
        alt.LayerChart.validate(json.loads(json.dumps(chart.spec("container") | {"datasets": {}})))


def test_the_page_pools_from_the_start_of_the_trouble_and_ranks_the_segments(site, rows):
    monitor = Monitor.open("fraud", site)
    with read_monitor(monitor.deployment, "fraud") as snapshot:
        review = Review(snapshot, Selection())
        roc, segments = review.roc, review.segments
        baseline = EraBaselines(snapshot, segments[0].segment).before(None).labels
    recent = rows[rows["time"] >= f"{monitor.alerts()['started_at'].min():%Y-%m-%d}"]
    assert roc.auc == pytest.approx(roc_auc_score(recent["label"], recent["score"]))
    worst = segments[0]
    days = [day for _, day in recent[recent["channel"] == "<script>alert(1)</script>"].groupby("time")]
    counts = np.array([(day["label"].sum(), (~day["label"]).sum()) for day in days])
    of_pairs = max(1 - sum(baseline.spreads), 0) / counts.prod(axis=1)
    weights = 1 / (((baseline.spreads / counts).sum(axis=1) + of_pairs) / 4 + SUREST_PERIOD**2)
    assert worst.auc == pytest.approx(
        np.average([roc_auc_score(day["label"], day["score"]) for day in days], weights=weights)
    )
    assert worst.is_firing
    assert worst.drop > 0.3


def test_score_bands_hold_the_shares_of_the_rows(site, rows):
    bands = pd.DataFrame(charts_of(Monitor.open("fraud", site), since="2020-01-01")["positives"].datasets["now"])
    counts, _ = np.histogram(rows["score"][rows["label"]], [-1, *bands["score"][1:-1].round(6), 2])
    assert bands["share"][:-1].tolist() == pytest.approx(counts / counts.sum(), abs=1e-5)


def test_young_periods_are_dashed_and_estimated_and_stand_at_local_times(rows):
    data = rows.assign(label=rows["label"].astype(object))
    data.loc[data.index[-900:], "label"] = None
    monitor = evaluated(data, timezone="Asia/Tokyo")
    *_, settled, partial, unlabelled = charts_of(monitor)["auc"].datasets["periods"]
    fields = [{"settled", "draft", "estimate"} & row.keys() for row in (settled, partial, unlabelled)]
    assert fields == [{"settled", "draft"}, {"draft", "estimate"}, {"estimate"}]
    assert pd.Timestamp(unlabelled["time"], unit="ms") == pd.Timestamp(rows["time"].iloc[-1])
    with read_monitor(monitor.deployment, "m") as snapshot:
        assert Review(snapshot, Selection()).counters.unlabelled.count == 0


def test_each_era_is_shown_against_its_own_reference(rows):
    monitor = evaluated(rows)
    monitor.accept(rows["time"].iloc[-600 * 5])
    monitor.evaluate()
    assert "reference" not in charts_of(monitor)["positives"].datasets  # the new one is still being learnt
    assert "reference" in charts_of(monitor, until=rows["time"].iloc[-600 * 5])["positives"].datasets


@pytest.mark.parametrize(
    ("change", "keys", "words"),
    [
        (lambda rows: rows[:600], {}, "ROC curve"),
        (lambda rows: rows.drop(columns="label"), {}, "All scores"),
        (lambda rows: rows.assign(label=0), {}, "There is no AUC"),
        (lambda rows: rows.assign(score=np.nan), {}, "There is no AUC"),
        (lambda rows: rows.assign(score=0.0), {}, "Threshold:0<"),
        (lambda rows: rows.assign(score=10 ** (rows["score"] * 6 - 12)), {"period": "5m"}, "e-10"),
        (lambda rows: rows.assign(score=1 - rows["score"] * 1e-9), {"higher_is": "negative"}, "score ≤"),
        (lambda rows: rows.assign(amount=rows["score"] * 2.5), {"weight": "amount"}, "By weight"),
    ],
)
def test_odd_data_makes_a_sensible_report(rows, tmp_path, change, keys, words):
    evaluated(change(rows[:1800]), **keys).report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert words in page
    assert not re.search(r"\b(NaN|nan|Infinity|undefined)\b", page)
