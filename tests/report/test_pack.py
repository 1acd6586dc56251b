import html
import re

import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import brier_score_loss, roc_auc_score

from rocmonitor import Monitor
from rocmonitor.errors import InputError

OUTCOMES = ["Outcomes against the reference", "Outcomes against the scores"]
AWKWARD = ["=1+1", "<b>x</b>", "#N/A", "bell\x07"]


def loans(start, months, *, odds=1.0, noise=0.0, riskier=0.0, seed=0, a_month=1500):
    """`odds` multiplies the odds of a default that the score states, and `noise` blurs the score."""
    random, count = np.random.default_rng(seed), months * a_month
    logits = random.normal(-2 + riskier, 1.2, count)
    stated = logits * np.sqrt(1 - noise**2) + noise * random.normal(0, 1.2, count) - 2 * (1 - np.sqrt(1 - noise**2))
    return pd.DataFrame(
        {
            "time": pd.date_range(start, periods=months, freq="MS").repeat(a_month),
            "score": (1 / (1 + np.exp(-stated))).round(3),
            "label": (random.random(count) < 1 / (1 + np.exp(-logits) / odds)).astype(float),
            "=region": random.choice(AWKWARD, count),
        }
    )


REFERENCE = loans("2025-01", 6, seed=1)


def monitor_of(*later, now="2025-10-02", change=lambda rows: rows, **keys):
    monitor = Monitor("=loans", database="sqlite://", period="month", **keys)
    monitor.ingest(change(pd.concat([REFERENCE, *later])))
    monitor.evaluate(now)
    return monitor


@pytest.fixture
def sheets(tmp_path):
    """The rows of each sheet of a monitor's workbook."""

    def read(monitor, since="2025-07", **choice):
        monitor.report(tmp_path / "pack.xlsx", since=since, **choice)
        return {sheet.title: list(sheet.values) for sheet in openpyxl.load_workbook(tmp_path / "pack.xlsx")}

    return read


def line(rows, name):
    return next(row[1:] for row in rows if row[0] == name)


def table(rows, first_title):
    start = [row[0] for row in rows].index(first_title)
    stop = next((at for at in range(start, len(rows)) if rows[at][0] is None), len(rows))
    return pd.DataFrame(rows[start + 1 : stop], columns=rows[start])


def lights(book):
    return {row[0]: row[1] for row in book["Summary"] if row[1] in ("red", "amber", "green", "not judged")}


@pytest.mark.parametrize(
    ("truth", "not_green"),
    [
        ({}, {}),
        ({"odds": 1.87}, dict.fromkeys(OUTCOMES, "red")),
        ({"odds": 0.5}, dict.fromkeys(OUTCOMES, "amber")),
        ({"noise": 0.6}, {"Ranking": "red"} | dict.fromkeys(OUTCOMES, "amber")),
        ({"riskier": 0.45}, {"Score stability": "amber"}),
    ],
)
def test_each_fault_lights_its_own_light(sheets, truth, not_green):
    found = lights(sheets(monitor_of(loans("2025-07", 3, **truth))))
    assert len(found) >= 6
    assert {check: colour for check, colour in found.items() if colour != "green" and check != "Incidents"} == not_green


@pytest.mark.parametrize("higher_is", ["positive", "negative"])
def test_the_figures_are_those_of_the_rows(sheets, higher_is):
    rows, sign = loans("2025-07", 3, riskier=0.3, noise=0.4), 1 if higher_is == "positive" else -1

    def turned(frame):
        return frame.assign(score=(0.5 + sign * (frame["score"] - 0.5)).round(3))

    book = sheets(monitor_of(rows, change=turned, higher_is=higher_is))
    auc, initial = (roc_auc_score(each["label"], each["score"]) for each in (rows, REFERENCE))
    ks = stats.ks_2samp(*(scores for _, scores in rows.groupby("label")["score"])).statistic
    assert np.take(line(book["Ranking"], "This range"), [0, 3, 4]).tolist() == pytest.approx([auc, 2 * auc - 1, ks])
    test = line(book["Ranking"], "The ECB’s AUC test")
    assert test[:5] == pytest.approx((initial, auc, test[2], (initial - auc) / test[2], stats.norm.sf(test[3])))
    assert line(book["Calibration"], "This range")[0] == pytest.approx(brier_score_loss(rows["label"], rows["score"]))

    bands = table(book["Bands"], "Scores")
    edges = [-np.inf, *sorted(float(text.split()[0]) for text in bands["Scores"] if text[0] != "u"), np.inf]
    now, then = (
        each.groupby(pd.cut(turned(each)["score"], edges, right=False), observed=False)["label"].agg(["size", "mean"])[
            ::-sign
        ]
        for each in (rows, REFERENCE)
    )
    shares, usual = now["size"] / len(rows), then["size"] / len(REFERENCE)
    assert bands["PSI"].tolist() == pytest.approx(((shares - usual) * np.log(shares / usual)).tolist())
    assert bands["Positive rate"].tolist() == pytest.approx(now["mean"].tolist())
    assert bands["Rate in the reference"].tolist() == pytest.approx(then["mean"].tolist())


def test_immature_months_count_only_where_no_label_is_needed(sheets):
    mature, young = loans("2025-07", 2), loans("2025-09", 1, seed=5)
    young.loc[(young["label"] == 0) & (young["score"] < 0.3), "label"] = None
    monitor = monitor_of(mature, young)
    book = sheets(monitor)
    assert line(book["Ranking"], "This range")[0] == pytest.approx(roc_auc_score(mature["label"], mature["score"]))
    assert line(book["Population"], "Immature: 1 month")[3] == young["label"].isna().sum()
    assert lights(book)["Outcomes against the reference"] == "green"
    assert lights(sheets(monitor, since="2025-09"))["Ranking"] == "not judged"


def test_what_could_not_be_judged_is_not_green(sheets, tmp_path):
    monitor = monitor_of(loans("2025-07", 3))
    assert sheets(monitor, since=None, until="2025-05")["Summary"][2][0].startswith("Not judged: ranking")
    assert "No evaluated rows" in sheets(monitor, since="2026-07")["Summary"][2][0]
    for rows in (
        REFERENCE[:5],
        REFERENCE.assign(label=None),
        REFERENCE.assign(score=None),
        REFERENCE.assign(score=0.0),
    ):
        odd = Monitor("odd", database="sqlite://", period="month", threshold=0.5)
        odd.ingest(rows, append=True)
        odd.evaluate("2025-07-02")
        odd.report(tmp_path / "pack.html", since="2025")
        assert "Every check is green" not in (tmp_path / "pack.html").read_text()


def test_the_verdict_is_of_the_range_and_of_its_last_model(sheets):
    monitor = monitor_of(loans("2025-07", 2), loans("2025-09", 3, noise=0.8, seed=2), now="2025-12-02")
    assert set(lights(sheets(monitor, until="2025-09")).values()) == {"green"}
    assert lights(sheets(monitor, since="2025-09"))["Incidents"] == "red"
    monitor.accept("2025-09", reference=loans("2025-01", 6, noise=0.8, seed=3))
    monitor.evaluate("2025-12-02")
    book = sheets(monitor)
    assert lights(book)["Ranking"] == "green"
    assert "accepted since: 2 months" in book["Summary"][4][0]


def test_each_cut_off_is_shown_for_its_own_dates(sheets):
    rows = loans("2025-07", 3)
    book = sheets(monitor_of(rows, threshold={"2025-01": 0.4, "2025-09": 0.2}))
    cut_offs = table(book["Ranking"], "Threshold")
    found = cut_offs[cut_offs["Applied to"] != "Reference"]
    assert found["Applied to"].tolist() == ["Jul to Aug 2025", "Sep 2025"]
    expected = [(rows["score"][:3000] >= 0.4).mean(), (rows["score"][3000:] >= 0.2).mean()]
    assert found["Rows flagged"].tolist() == pytest.approx(expected)


def test_the_text_of_users_stays_text(sheets, tmp_path):
    monitor = monitor_of(loans("2025-07", 3), segments=["=region"])
    names = table(sheets(monitor)["Segments"], "Segment")["Segment"]
    assert {"=region==1+1", "=region=#N/A", "=region=<b>x</b>"} < set(names)
    book = openpyxl.load_workbook(tmp_path / "pack.xlsx")
    assert {cell.data_type for sheet in book for row in sheet.rows for cell in row if cell.value} == {"s", "n"}
    monitor.report(tmp_path / "pack.html", window=3, segment="=region=<b>x</b>", until="2026")
    page = (tmp_path / "pack.html").read_text()
    assert html.escape("<b>x</b>") in page
    assert not re.search("<b>x|<script|href=", page)


@pytest.mark.parametrize(
    ("file", "choice", "words"),
    [("a.pdf", {}, "must end in"), ("a.xlsx", {"window": 5}, "no window"), ("a.html", {"segment": "x"}, "no segment")],
)
def test_a_wrong_request_is_refused(tmp_path, file, choice, words):
    with pytest.raises(InputError, match=words):
        monitor_of().report(tmp_path / file, since="2025", **choice)
    assert not list(tmp_path.iterdir())


def test_the_gap_of_the_hotel_data_shows_and_opens_no_incident(shared_data, sheets):
    monitor = Monitor("m", database="sqlite://", score="y_pred_proba", label="is_canceled", time="timestamp", windows=1)
    monitor.ingest(shared_data / "hotel_reference.parquet", reference=True)
    monitor.ingest(shared_data / "hotel_monitored.parquet")
    monitor.evaluate("2017-08-31")
    bands = monitor.roc().calibration()
    assert (bands["expected_rate"] > 3 * bands["observed_rate"]).all()
    assert (
        "The reference was off too: 2.77% for 23.92%"
        in line(sheets(monitor, "2016")["Summary"], "Outcomes against the scores")[1]
    )
    assert "calibration" not in set(monitor.alerts()["rule"])


def test_a_scorecard_with_declined_applicants_late_defaults_and_a_feature_that_moved(sheets, tmp_path):
    rows = pd.concat([REFERENCE, loans("2025-07", 6)], ignore_index=True).reset_index(names="id")
    random, is_recent = np.random.default_rng(0), rows["time"] >= "2025-07"
    rows = rows.assign(income=random.normal(0.8 * is_recent), age=random.normal(size=len(rows)))
    known = rows["time"] + pd.to_timedelta(np.where(rows["label"], random.integers(32, 119, len(rows)), 119), "D")
    labels = rows.assign(known=known).query("score < 0.3 and known < '2026-01-02'")[["id", "label", "known"]]
    keys = {"threshold": 0.3, "features": ["age", "income"], "labels": {"wait": "120d", "known_at": "known"}}
    monitor = Monitor("m", database="sqlite://", period="month", **keys)
    monitor.ingest(rows.drop(columns="label"))
    monitor.add_labels(labels)
    monitor.evaluate("2026-01-02")
    book = sheets(monitor)
    assert {check: colour for check, colour in lights(book).items() if colour != "green"} == {
        "Feature stability": "red"
    }
    assert table(book["Features"], "Feature")["Feature"].tolist() == ["income", "age"]
    assert "get no label" in book["Summary"][4][0]
    cutoff = table(book["Ranking"], "Threshold").iloc[0]
    assert cutoff["Rows flagged"] == pytest.approx((rows["score"][is_recent] >= 0.3).mean())
    assert cutoff["Positives caught"] is None
    oldest = table(book["Vintages"], "Age in months").iloc[-1]
    approved = rows[is_recent][: int(oldest["Periods that old"]) * 1500].query("score < 0.3")
    assert oldest["Positive rate"] == pytest.approx(approved["label"].mean(), rel=0.05)
    monitor.report(tmp_path / "pack.html", since="2025-07")
    assert "Label age in months" in (tmp_path / "pack.html").read_text()
