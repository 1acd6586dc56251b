import html
import re
import runpy
import shutil
import subprocess
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import brier_score_loss, roc_auc_score
from support.packs import assert_lights_follow, tables_of_page, tables_of_workbook

from rocmonitor import Monitor
from rocmonitor.errors import InputError
from rocmonitor.report.pack.lights import SCORE_LIMITS
from rocmonitor.report.pack.tables import FIGURE, TEXT, Table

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
    """The rows of each sheet of a monitor's workbook. Every light in it must follow from what it prints."""

    def read(monitor, since="2025-07", **choice):
        monitor.report(tmp_path / "pack.xlsx", since=since, **choice)
        book = {sheet.title: list(sheet.values) for sheet in openpyxl.load_workbook(tmp_path / "pack.xlsx")}
        if len(book) > 1:
            assert_lights_follow(tables_of_workbook(book))
        return book

    return read


@pytest.fixture
def page(tmp_path):
    """The text of a monitor's pack. Every light in it must follow from what it prints."""

    def read(monitor, since="2025-07", **choice):
        monitor.report(tmp_path / "pack.html", since=since, **choice)
        text = (tmp_path / "pack.html").read_text()
        assert_lights_follow(tables_of_page(text))
        return text

    return read


def table(book, title):
    return next(rows for name, _, rows in tables_of_workbook(book) if name.startswith(title))


def line(rows, name):
    return next(row[1:] for row in rows if row[0] == name)


def finding(book, check):
    return line(book["Summary"], check)[1]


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
def test_each_fault_lights_its_own_light(sheets, page, truth, not_green):
    monitor = monitor_of(loans("2025-07", 3, **truth))
    found = lights(sheets(monitor))
    assert page(monitor).count('class="light') > 25
    assert len(found) >= 6
    assert {check: colour for check, colour in found.items() if colour != "green" and check != "Incidents"} == not_green


def scores_in(band, scores):
    """Read a band's name as a person would."""
    forms = {
        r"(\S+) and over": "@scores >= {}",
        r"(\S+) and under": "@scores <= {}",
        r"over (\S+)": "@scores > {}",
        r"under (\S+)": "@scores < {}",
        r"(\S+) to under (\S+)": "{} <= @scores < {}",
        r"over (\S+) to (\S+)": "{} < @scores <= {}",
    }
    (test,) = (form.format(*match.groups()) for words, form in forms.items() if (match := re.fullmatch(words, band)))
    return pd.eval(test.replace("@", ""), local_dict={"scores": scores})


@pytest.mark.parametrize("higher_is", ["positive", "negative"])
def test_the_figures_are_those_of_the_rows(sheets, higher_is):
    rows, sign = loans("2025-07", 3, riskier=0.3, noise=0.4), 1 if higher_is == "positive" else -1

    def turned(frame):
        return frame.assign(score=(0.5 + sign * (frame["score"] - 0.5)).round(3))

    book = sheets(monitor_of(rows, change=turned, higher_is=higher_is))
    auc, initial = (roc_auc_score(each["label"], each["score"]) for each in (rows, REFERENCE))
    ks = stats.ks_2samp(*(scores for _, scores in rows.groupby("label")["score"])).statistic
    assert table(book, "Gini and KS").loc[0, ["AUC", "Gini", "KS"]].tolist() == pytest.approx([auc, 2 * auc - 1, ks])
    test = line(book["Ranking"], "The ECB’s AUC test")
    assert test[:5] == pytest.approx((initial, auc, test[2], (initial - auc) / test[2], stats.norm.sf(test[3])))
    assert table(book, "Brier").loc[0, "Brier score"] == pytest.approx(brier_score_loss(rows["label"], rows["score"]))

    bands = table(book, "The reference’s deciles")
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
    for band in table(book, "Outcomes against the scores, by band").itertuples():
        assert band.Rows == scores_in(band.Scores, turned(rows)["score"]).sum()
    assert bands["Rate in the reference"].tolist() == pytest.approx(then["mean"].tolist())


def test_young_months_count_only_where_no_label_is_needed(sheets):
    settled, young = loans("2025-07", 2), loans("2025-09", 1, seed=5)
    young.loc[(young["label"] == 0) & (young["score"] < 0.3), "label"] = None
    monitor = monitor_of(settled, young)
    book = sheets(monitor)
    assert table(book, "Ranking").loc[0, "AUC"] == pytest.approx(roc_auc_score(settled["label"], settled["score"]))
    assert table(book, "Rows").set_index("").loc["Young or open: Sep 2025", "Unlabelled"] == young["label"].isna().sum()
    assert lights(book)["Outcomes against the reference"] == "green"


def test_a_month_without_rows_is_amber_wherever_it_lies(sheets):
    for missing in ("2025-07", "2025-08", "2025-09"):
        rows = loans("2025-07", 3)
        book = sheets(monitor_of(rows[rows["time"] != missing]), until="2025-10")
        assert lights(book)["Completeness"] == "amber"
        assert f"1 of 3 months: {pd.Timestamp(missing):%b %Y}" in finding(book, "Completeness")
        assert book["Summary"][0][0] == "=loans: Jul to Sep 2025"


def test_neither_weekends_off_nor_days_to_come_are_missing(sheets):
    days = pd.bdate_range("2025-05-01", "2025-08-15")
    monitor = Monitor("m", database="sqlite://")
    monitor.ingest(REFERENCE[: 50 * len(days)].assign(time=days.repeat(50)))
    monitor.evaluate("2025-08-18")
    periods = table(sheets(monitor, until="2025-10"), "Completeness, by period")
    assert periods.loc[0, ["Count", "Out of"]].tolist() == [0, (days >= "2025-07").sum()]


@pytest.mark.parametrize(("labels", "colour"), [({}, "amber"), ({"never": ["taken=no"]}, "green")])
def test_loans_that_were_not_taken_up_lack_no_label_once_that_is_said(sheets, labels, colour):
    def some_not_taken(rows):
        is_taken = np.arange(len(rows)) % 20 >= 3
        return rows.assign(taken=np.where(is_taken, "yes", "no"), label=rows["label"].where(is_taken))

    book = sheets(monitor_of(loans("2025-07", 3), now="2025-12-02", change=some_not_taken, labels=labels))
    assert lights(book)["Completeness"] == colour
    assert table(book, "Rows")["Left out"].tolist() == ([675, 1350] if labels else [0, 0])


def test_a_development_sample_that_is_cut_has_one_bad_rate_and_lacks_no_label(sheets):
    rows = loans("2025-01", 9)
    monitor = Monitor("m", database="sqlite://", period="month", threshold=0.3)
    monitor.ingest(REFERENCE.assign(time=REFERENCE["time"] - pd.DateOffset(years=1)), reference=True)
    monitor.ingest(rows.assign(label=rows["label"].where(rows["score"] < 0.3)))
    monitor.evaluate("2025-12-02")
    book, approved = sheets(monitor), REFERENCE.query("score < 0.3")
    settled, reference = table(book, "Rows").to_dict("records")
    assert (settled["Unlabelled"], settled["Left out"]) == (0, (rows["score"][9000:] >= 0.3).sum())
    assert (reference["Unlabelled"], reference["Left out"]) == (0, len(REFERENCE) - len(approved))
    assert reference["Positive rate"] == pytest.approx(approved["label"].mean())
    assert "in the reference" not in finding(book, "Outcomes against the reference")


def test_a_notice_is_listed_and_turns_no_light(sheets):
    monitor = monitor_of(loans("2025-07", 3, riskier=1.0), alerts={"off": ["threshold_drift"]})
    assert set(monitor.alerts()["level"]) == {"notice"}
    book = sheets(monitor)
    assert lights(book)["Incidents"] == "green"
    assert table(book, "Notices")["Message"].tolist() == monitor.alerts()["message"][::-1].tolist()


def test_a_band_that_is_far_off_is_amber_though_the_total_is_right(sheets, page):
    rows = loans("2025-07", 3).sort_values("score", ignore_index=True)
    rows.loc[:449, "label"] = np.where(np.arange(450) % 8, 0.0, 1.0)
    monitor = monitor_of(rows)
    book = sheets(monitor)
    assert table(book, "Outcomes against the scores, by band")["Light"].iloc[-1] == "amber"
    assert "The band under" in finding(book, "Outcomes against the scores")
    page(monitor)


def test_rounding_never_puts_a_figure_on_the_other_side_of_a_limit():
    figures = [["", psi] for psi in (0.09996, 0.1, 0.2499999, 0.05)]
    judged = Table.judged("", SCORE_LIMITS, {"": TEXT, "PSI": FIGURE}, figures)
    shown = [(row["Light"], judged.show(row["PSI"], "PSI")) for row in judged.records]
    assert shown == [("green", "0.09996"), ("amber", "0.100"), ("amber", "0.2499999"), ("green", "0.050")]


@pytest.mark.parametrize(("digits", "logits"), [(3, (-10, 6.5)), (12, (-14, 9))], ids=["rounded", "tiny"])
def test_a_calibrated_model_that_is_all_but_perfect_is_green(sheets, digits, logits):
    """Chance makes about 1 in 100 of these lights amber, so 5 of 20 would come less than once in 10,000 runs."""
    random, colours = np.random.default_rng(), []
    for _ in range(20):
        chances = 1 / (1 + np.exp(-random.normal(*logits, len(times := loans("2025-01", 9)["time"]))))
        rows = pd.DataFrame(
            {"time": times, "score": chances.round(digits), "label": random.random(len(times)) < chances}
        )
        monitor = Monitor("m", database="sqlite://", period="month")
        monitor.ingest(rows)
        monitor.evaluate("2025-10-02")
        colours.append(lights(sheets(monitor))["Outcomes against the scores"])
    assert roc_auc_score(rows["label"], rows["score"]) > 0.98
    assert colours.count("green") >= 16


def test_segments_that_fell_a_little_are_not_said_to_have_held(sheets):
    book = sheets(monitor_of(loans("2025-07", 3, noise=0.25), segments=["=region"]))
    worst = table(book, "Segments").iloc[0]
    assert f"{worst['Segment']}, from {worst['In the reference']:.3f} to {worst['AUC']:.3f}" in finding(
        book, "Segments"
    )


def test_the_feature_light_agrees_with_explain(sheets):
    """The score follows `small`, which moves too little for the PSI. It ignores `idle`, which moves far."""
    rows = pd.concat([REFERENCE, loans("2025-07", 3, riskier=0.3)], ignore_index=True)
    small, idle = np.log(rows["score"] + 1e-3), np.random.default_rng().normal(rows["time"] >= "2025-07")
    monitor = monitor_of(
        rows[len(REFERENCE) :], change=lambda _: rows.assign(small=small, idle=idle), features=["idle", "small"]
    )
    book, causes = sheets(monitor), monitor.explain(since="2025-07")
    features = table(book, "Feature stability")
    assert features["Feature"].tolist() == causes["name"].tolist() == ["small", "idle"]
    assert features["Effect on the score"].tolist() == pytest.approx([each["effect"] for each in causes["figures"]])
    assert (features["Light"].tolist(), features["Likely cause"].tolist()) == (["amber", "amber"], ["yes", "no"])
    assert features.loc[0, "PSI"] < 0.1
    assert finding(book, "Feature stability").startswith("Likely causes of change: small")


def test_a_feature_that_an_incident_blames_is_not_green(sheets):
    """Three days of a broken feature are too few to show in a quarter's PSI."""
    random, times = np.random.default_rng(), pd.date_range("2025-05-01", "2025-09-30").repeat(400)
    is_broken = (times >= "2025-08-10") & (times < "2025-08-13")
    amount = np.where(is_broken, 2.5, random.normal(size=len(times)))
    rows = pd.DataFrame({"time": times, "amount": amount, "score": amount + random.normal(size=len(times)) / 2})
    monitor = Monitor("m", database="sqlite://", threshold=2, features=["amount"])
    monitor.ingest(rows.assign(label=None))
    monitor.evaluate("2025-08-13")
    monitor.evaluate("2025-10-01")
    feature = table(sheets(monitor), "Feature stability").iloc[0]
    assert feature["Incidents"] >= 1
    assert feature["Light"] == "amber"


def test_what_could_not_be_judged_is_not_green(sheets, tmp_path):
    monitor = monitor_of(loans("2025-07", 3))
    assert sheets(monitor, since=None, until="2025-05")["Summary"][2][0].startswith("Not judged: ranking")
    assert "No evaluated rows" in sheets(monitor, since="2026-07")["Summary"][2][0]
    monitor.report(tmp_path / "pack.html", since="2026-07")
    assert "No evaluated rows" in (tmp_path / "pack.html").read_text()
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
    cut_offs = table(book, "Thresholds")
    found = cut_offs[cut_offs["Applied to"] != "Reference"]
    assert found["Applied to"].tolist() == ["Jul to Aug 2025", "Sep 2025"]
    expected = [(rows["score"][:3000] >= 0.4).mean(), (rows["score"][3000:] >= 0.2).mean()]
    assert found["Rows flagged"].tolist() == pytest.approx(expected)


def test_the_text_of_users_stays_text(sheets, tmp_path):
    monitor = monitor_of(loans("2025-07", 3), segments=["=region"])
    names = table(sheets(monitor), "Segments")["Segment"]
    assert {"=region==1+1", "=region=#N/A", "=region=<b>x</b>"} < set(names)
    book = openpyxl.load_workbook(tmp_path / "pack.xlsx")
    assert {cell.data_type for sheet in book for row in sheet.rows for cell in row if cell.value} == {"s", "n"}
    monitor.report(tmp_path / "pack.html", window=3, segment="=region=<b>x</b>", until="2026")
    page = (tmp_path / "pack.html").read_text()
    assert html.escape("<b>x</b>") in page
    assert not re.search("<b>x|<script|href=", page)


@pytest.mark.parametrize(
    ("file", "choice", "words"),
    [
        ("a.pdf", {}, "must end in"),
        ("a.xlsx", {"window": 5}, "no window"),
        ("a.html", {"segment": "x"}, "no segment"),
        ("a.html", {"until": "2024"}, "must come before"),
    ],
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
        "In the reference, 2.77% were positive where its scores stated 23.92%"
        in line(sheets(monitor, "2016")["Summary"], "Outcomes against the scores")[1]
    )
    assert "calibration" not in set(monitor.alerts()["rule"])


def test_a_scorecard_with_declined_applicants_late_defaults_and_a_feature_that_moved(sheets):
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
        "Feature stability": "amber"
    }
    assert table(book, "Feature stability")["Feature"].tolist() == ["income", "age"]
    assert "get no label" in book["Summary"][4][0]
    cutoff = table(book, "Thresholds").iloc[-1]
    assert cutoff["Rows flagged"] == pytest.approx((REFERENCE["score"] >= 0.3).mean())
    assert cutoff["Positives caught"] is None
    july = table(book, "The share known").set_index("Month").loc["Jul 2025"].dropna()
    assert july.iloc[-1] == pytest.approx(rows[is_recent][:1500].query("score < 0.3")["label"].mean(), rel=0.05)


@pytest.fixture(scope="module")
def scorecard():
    """Two and a half years of loans whose defaults take up to a year. Those of November 2023 are twice as bad."""
    rows = pd.concat([loans("2022-01", 22, seed=7), loans("2023-11", 1, odds=2.5), loans("2023-12", 7, seed=8)])
    rows = rows.reset_index(drop=True).reset_index(names="id")
    delays = pd.to_timedelta(np.random.default_rng(0).integers(40, 360, len(rows)), "D")
    defaults = rows.assign(known=rows["time"] + delays).query("label == 1 and known < '2024-07-01'")
    labels = {"wait": "365d", "known_at": "known", "missing": "negative"}
    monitor = Monitor('a "b" </style>', database="sqlite://", period="month", labels=labels, segments=["=region"])
    monitor.ingest(rows.drop(columns="label"))
    monitor.add_labels(defaults[["id", "label", "known"]])
    monitor.evaluate("2024-07-02")
    return monitor, rows, defaults


def test_the_newest_quarter_stands_beside_the_newest_performance_that_is_known(scorecard, sheets, page):
    monitor, rows, defaults = scorecard
    book = sheets(monitor, "2024-04", until="2024-07")
    dates = {row[0]: row[3] for row in book["Summary"]}
    assert (dates["Score stability"], dates["Ranking"]) == ("Apr to Jun 2024", "Apr to Jun 2023")
    assert dates["Young outcomes"] == "Jul 2023 to Jun 2024"
    settled = rows.query("'2023-04' <= time < '2023-07'")
    assert f"Gini {2 * roc_auc_score(settled['label'], settled['score']) - 1:.3f}, KS" in finding(book, "Ranking")
    bad = table(book, "Young outcomes").set_index("Month").loc["Nov 2023"]
    assert (bad["Light"], bad["Age"], bad["Positives"]) == ("amber", 7, (defaults["time"] == "2023-11").sum())
    assert "Nov 2023" in finding(book, "Young outcomes")
    text = page(monitor, "2024-04", until="2024-07")
    assert f"Its current AUC is {monitor.status().current_auc:.3f}" in text
    assert "Label age in months" in text
    assert not re.search("mature|provisional", text, re.IGNORECASE)


def test_it_prints_with_names_and_numbers_and_fits_a_phone(scorecard, page, tmp_path, require):
    browser = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "browser.py"))
    require(browser["CHROMIUM"] and shutil.which("pdftotext"), "chromium or pdftotext is not on the PATH")
    with browser["chromium"]() as launched:
        tab = launched.new_page(viewport={"width": 360, "height": 700})
        tab.set_content(page(scorecard[0], "2024-04", until="2024-07"))
        fits = "cell => cell.getBoundingClientRect().right <= 360 && cell.scrollWidth <= cell.clientWidth"
        assert tab.evaluate(f"[...document.querySelectorAll('td')].every({fits})")
        tab.pdf(path=tmp_path / "pack.pdf", prefer_css_page_size=True)
    text = subprocess.check_output(["pdftotext", "-layout", tmp_path / "pack.pdf", "-"], text=True)
    pages = text.split("\f")[:-1]
    for number, printed in enumerate(pages, start=1):
        *body, margin = printed.strip().splitlines()
        assert margin.split() == f'a "b" </style>: Apr to Jun 2024 Page {number} of {len(pages)}'.split()
        assert len("".join(body).split()) > 10
