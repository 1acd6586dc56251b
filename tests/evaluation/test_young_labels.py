"""Labels that come late: nothing biased is shown, and a fall is told within days."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from support.alert_streams import day, frame, generator
from support.late_labels import backfill, live, payments, reported
from typer.testing import CliRunner

from rocmonitor import Monitor
from rocmonitor.cli import app
from rocmonitor.queries.review import Selection
from rocmonitor.queries.snapshot import read_monitor
from rocmonitor.report.monitor_page import read_page

CHARGEBACKS = {"wait": "30d", "missing": "negative", "known_at": "reported_at"}
SMALL = {"rows": 800}


@pytest.fixture(scope="module")
def calm(tmp_path_factory):
    """An unchanged model after 100 days, with its rows and its config file."""
    folder, rows = tmp_path_factory.mktemp("calm"), payments(generator(5), range(100))
    config = folder / "rocmonitor.toml"
    config.write_text(
        f'database = "sqlite:///{folder}/calm.db"\n[monitors.fraud]\n'
        'labels = { wait = "30d", missing = "negative", known_at = "reported_at" }\n'
    )
    monitor = Monitor.open("fraud", config)
    assert not backfill(monitor, rows, 99).events
    return monitor, rows, config


def run(config, *words):
    result = CliRunner().invoke(app, ["--config", str(config), *words])
    assert result.exit_code == 0, result.output
    return result.output


def final_aucs(rows):
    return np.array([roc_auc_score(of_day["label"], of_day["score"]) for _, of_day in rows.groupby("day")])


def test_a_young_period_has_a_projection_in_place_of_its_biased_auc(calm):
    monitor, rows, _ = calm
    history, final = monitor.history(), final_aucs(rows)
    young = ~history["settled"]
    assert young.sum() == 30
    assert history[young][["auc", "gini", "best_threshold", "ppv", "positive_rate"]].isna().all(axis=None)
    assert history[young]["note"].str.contains("young labels").all()
    assert history[~young]["auc"].to_numpy() == pytest.approx(final[~young], abs=1e-4)
    assert history[~young]["projected_auc"].isna().all()
    holds = history["projected_auc_low"].le(final) & history["projected_auc_high"].ge(final)
    assert holds.sum() >= 0.85 * history["projected_auc"].count()
    known = rows[(rows["label"] == 1) & (rows["day"] + rows["delay"] <= 99)].groupby("day").size()
    assert history["projected_auc"][young & (known >= 35)].notna().all()
    assert (history["projected_auc_high"] - history["projected_auc_low"])[young].median() < 0.05
    assert monitor.history(7)["auc"].count() == 70


def test_status_gives_the_projection_and_allows_for_the_delay(calm):
    status = calm[0].status(day(100))
    assert (status.state, status.latest_settled) == ("healthy", True)
    assert status.projected_auc_low < 0.94 < status.projected_auc_high
    assert status.detectable["day"] is None
    assert 0.01 < status.detectable["month"] < 0.1


def test_the_analysts_figures_leave_young_periods_out_and_say_so(calm):
    monitor, rows, config = calm
    settled = rows[rows["day"] < 70]
    assert monitor.roc().auc == pytest.approx(roc_auc_score(settled["label"], settled["score"]), abs=1e-4)
    assert monitor.counters().row_count == len(rows)
    assert monitor.roc(since=day(80)).auc is None
    for command in ("gains", "compare", "roc"):
        assert "Young periods are left out, as their labels are still coming: 2026-03-16 to" in run(
            config, command, "fraud"
        )
    with read_monitor(monitor.deployment, "fraud") as snapshot:
        page = read_page(snapshot, Selection(since=day(50))).html()
    assert "Young periods are left out" in page
    assert "Projected from young labels" in page
    assert "AUC by label age" in page


def test_a_flag_rate_is_a_share_of_all_scored_rows(calm):
    _, rows, config = calm
    answer = run(config, "threshold", "fraud", "--flag-rate", "0.005", "--since", "2026-03-20", "--format", "csv")
    threshold = float(next(line for line in answer.splitlines() if line[0].isdigit()).split(",")[0])
    assert (rows[rows["day"] >= 74]["score"] >= threshold).mean() == pytest.approx(0.005, abs=2e-4)


def test_vintages_are_the_rows_as_they_stood(calm, tmp_path):
    monitor, rows, config = calm
    vintages = monitor.vintages().set_index(["period_start", "age"])
    for number, age in ((3, 0), (3, 12), (60, 30), (95, 4)):
        own = rows[rows["day"] == number]
        is_known = (own["label"] == 1) & (own["delay"] <= age)
        found = vintages.loc[day(number), age]
        assert (found["positives"], found["positive_rate"]) == pytest.approx((is_known.sum(), is_known.mean()))
        assert found["auc"] == pytest.approx(roc_auc_score(is_known, own["score"]), abs=1e-3)
        usual = rows[rows["day"] < 30]
        assert found["reference_positive_rate"] == pytest.approx(
            ((usual["label"] == 1) & (usual["delay"] <= age)).mean()
        )
    assert vintages.loc[day(95)].index.max() == 4
    shown = run(config, "vintages", "fraud", "--age", "12", "--plot", str(tmp_path / "vintages.svg"))
    assert f"{vintages.loc[day(3), 12]['auc']:.3f}" in shown
    assert "AUC by label age" in (tmp_path / "vintages.svg").read_text()


def test_disguised_fraud_is_one_incident_within_two_weeks_day_by_day_or_at_once(rng, tmp_path):
    rows = pd.concat([payments(rng, range(36), **SMALL), payments(rng, range(36, 75), disguised=0.3, **SMALL)])
    daily, at_once = (
        Monitor(name, database=f"sqlite:///{tmp_path}/m.db", labels=CHARGEBACKS, windows=[1]) for name in "ab"
    )
    events = live(daily, rows, range(33))
    assert daily.status(day(33)).state == "healthy"  # though no period of the reference but the first has settled
    events |= live(daily, rows, range(33, 75))
    first = min(events)
    assert 36 < first <= 36 + 12
    assert "positives so far" in events[first][0].text
    assert {
        (event.incident, event.state) for told in events.values() for event in told if event.rule == "auc_drop"
    } == {(events[first][0].incident, "firing")}
    backfill(at_once, rows, 74)
    same = ["rule", "state", "started_at", "message"]
    pd.testing.assert_frame_equal(daily.alerts()[same], at_once.alerts()[same])
    pd.testing.assert_frame_equal(daily.history().drop(columns="monitor"), at_once.history().drop(columns="monitor"))


def test_an_early_incident_ends_once_young_labels_show_the_mended_model(rng, sqlite):
    shares = [0] * 40 + [0.4] * 15 + [0] * 45
    rows = pd.concat([payments(rng, [number], disguised=share, **SMALL) for number, share in enumerate(shares)])
    monitor = Monitor("m", database=sqlite, labels=CHARGEBACKS | {"wait": "90d"})
    backfill(monitor, rows, 99)
    assert monitor.alerts()[["rule", "resolution"]].to_numpy().tolist() == [["auc_drop", "recovered"]]


def test_a_backfill_without_dates_waits_for_its_periods_to_settle(rng, sqlite):
    rows = pd.concat([payments(rng, range(70), **SMALL), payments(rng, range(70, 90), disguised=0.5, **SMALL)])
    monitor = Monitor("m", database=sqlite, labels={"wait": "30d", "missing": "negative"})
    monitor.ingest(rows[["id", "time", "score"]])
    monitor.add_labels(reported(rows, 89)[["id", "label"]])
    assert not monitor.evaluate(day(90)).events
    assert monitor.history().tail(30)[["auc", "projected_auc"]].isna().all(axis=None)
    assert monitor.vintages(until=day(85)).empty
    assert monitor.status(day(90)).detectable["week"] is None


def test_a_few_rows_that_never_get_a_label_hold_up_no_verdict(rng, sqlite):
    shape = {"positives": 50, "negatives": 1950}
    rows = pd.concat([frame(rng, range(35), auc=0.9, **shape), frame(rng, [35], auc=0.5, **shape)], ignore_index=True)
    monitor = Monitor("m", database=sqlite)
    monitor.ingest(rows.assign(label=rows["label"].where(rows.index % 2000 != 1000)))
    assert "auc_drop" in [event.rule for event in monitor.evaluate(day(36)).events]
    assert monitor.history()["auc"].notna().all()


@pytest.mark.parametrize("keys", [{"wait": "45d"}, {}])
def test_labels_that_are_0_until_a_chargeback_wait_for_it(rng, sqlite, keys):
    rows = payments(rng, range(50), **SMALL)
    rows["delay"] = np.where(rows["score"] > 1.5, 20, 2)  # the riskiest come last, so that young periods look worse
    monitor = Monitor("m", database=sqlite, labels={"known_at": "reported_at", **keys})
    monitor.ingest(rows[["id", "time", "score"]].assign(label=0))
    monitor.add_labels(reported(rows[rows["label"] == 1], 49)[["id", "label", "reported_at"]])
    assert not monitor.evaluate(day(50)).events
    assert monitor.history()["auc"].count() == monitor.history()["settled"].sum() == (5 if keys else 20)


@pytest.mark.parametrize("are_final", [True, False])
def test_with_a_wait_a_labelled_backfill_is_judged_if_it_has_its_usual_positives(rng, sqlite, are_final):
    newest = frame(rng, range(35, 40), auc=0.7, positives=100 if are_final else 40)
    monitor = Monitor("m", database=sqlite, labels={"wait": "45d"})
    monitor.ingest(pd.concat([frame(rng, range(35)), newest]))
    monitor.evaluate(day(78))
    assert ("auc_drop" in monitor.alerts()["rule"].tolist()) == are_final


def test_a_wait_that_was_set_keeps_fully_labelled_rows_from_being_pruned(rng, sqlite):
    rows = payments(rng, range(3), **SMALL).assign(time=pd.Timestamp.now("UTC") - pd.Timedelta(days=5))
    monitor = Monitor("m", database=sqlite, labels={"wait": "45d"})
    monitor.ingest(rows[["id", "time", "score", "label"]])
    assert monitor.prune(pd.Timestamp.now("UTC")).rows == 0


def test_young_and_blocked_rows_on_every_server(rng, database):
    rows = payments(rng, range(42), rows=400, median=3, longest=5)
    rows.loc[rows["score"] >= 3.2, "delay"] = 999
    monitor = Monitor("m", database=database, windows=[1], threshold=3.2, labels=CHARGEBACKS | {"wait": "5d"})
    backfill(monitor, rows, 41)
    status = monitor.status(day(42))
    assert "as in the reference at their age. Scores at or over 3.2 get no label" in status.reason
    assert status.projected_auc == pytest.approx(status.reference_auc, abs=0.05)
    assert monitor.vintages()["age"].max() == 5


def test_the_history_table_shows_no_estimate_beside_projections(rng, calm, tmp_path):
    config = tmp_path / "rocmonitor.toml"
    config.write_text(calm[2].read_text().replace(str(calm[2].parent), str(tmp_path)))
    backfill(Monitor.open("fraud", config), payments(rng, range(80), frauds=25, **SMALL), 79)
    table = run(config, "history", "fraud")
    assert "→" in table
    assert "young labels" in table  # of days that have too few positives for a projection
    assert "~" not in table


@pytest.mark.parametrize(("windows", "is_projected"), [((), True), ((1,), False)])
def test_a_long_chart_never_covers_a_young_fall_with_the_estimate(rng, sqlite, windows, is_projected):
    rows = pd.concat([payments(rng, range(190), **SMALL), payments(rng, range(190, 210), auc=0.75, **SMALL)])
    monitor = Monitor("m", database=sqlite, labels=CHARGEBACKS, windows=windows)
    backfill(monitor, rows, 209)
    with read_monitor(monitor.deployment, "m") as snapshot:
        legend = [key.name for key in read_page(snapshot, Selection()).sections["auc"]["figure"].chart.legend]
    assert "Estimated without labels" not in legend
    assert ("Projected from young labels" in legend) == is_projected
