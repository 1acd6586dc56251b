"""From an alert to its dates, segment and cause, and what the pages make of notices, messages and young days."""

import html
import re
from datetime import UTC, datetime
from urllib.parse import parse_qs, urlsplit

import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient
from support import scored
from support.alert_streams import day, generator
from support.late_labels import payments, reported
from support.site import charts_of

from rocmonitor import Monitor
from rocmonitor.deployment import Deployment, config_file, fleet
from rocmonitor.deployment.live_config import LiveConfig
from rocmonitor.web.access import Access
from rocmonitor.web.app import create_app

LATE = {"wait": "30d", "missing": "negative", "known_at": "reported_at"}


def configured(folder, name="m", **keys):
    config_file.add_monitor(folder / "rocmonitor.toml", name, {"windows": [1], **keys})
    return Monitor.open(name, folder / "rocmonitor.toml")


def part_of(page, name):
    return html.unescape(re.search(rf'<(\w+) [^>]*id="{name}".*?</\1>', page, re.DOTALL)[0])


@pytest.fixture(scope="module")
def eventful(tmp_path_factory):
    """The AUC of channel=app fell for the 8 days from 10 February. Since 25 March the scores lie on another scale."""
    monitor = configured(tmp_path_factory.mktemp("eventful"), segments=["channel"])
    rows = scored(90, 600, auc=0.92)
    is_broken = rows["time"].between("2026-02-10", "2026-02-18") & (rows["channel"] == "app")
    rows.loc[is_broken, "label"] = np.random.default_rng().permutation(rows.loc[is_broken, "label"])
    rows.loc[(rows["time"] >= "2026-03-25") & (rows["channel"] == "web"), "score"] **= 3
    for start, end in [("2026-01-01", "2026-02-14"), ("2026-02-14", "2026-03-20"), ("2026-03-20", "2026-04-01")]:
        monitor.ingest(rows[rows["time"].between(start, end, inclusive="left")])
        monitor.evaluate(end)
    return monitor


def test_one_click_leads_from_an_ended_incident_to_its_dates_segment_and_cause(eventful, client_for):
    client = client_for(eventful.deployment)
    incidents = part_of(client.get("/monitors/m").text, "incidents")
    link = re.search(r'href="([^"]+)">auc_drop in <bdi>channel=app', incidents)[1]
    chosen = {key: value for key, [value] in parse_qs(urlsplit(link).query).items()}
    assert chosen["segment"] == "channel=app"
    assert "2026-02-08" <= chosen["since"] <= "2026-02-10" and "2026-02-18" <= chosen["until"] <= "2026-02-25"
    page = client.get(f"/monitors/m{link}").text
    assert "Likely causes" in page
    assert "In channel=app: AUC fell" in part_of(page, "incidents")


def test_notices_are_quieter_than_alerts(eventful, client_for, cli):
    incidents = part_of(client_for(eventful.deployment).get("/monitors/m").text, "incidents")
    alerts, _, notices = incidents.partition("Notices call for no action")
    assert "In channel=web: The scores fell" in notices
    assert "In channel=web: The scores fell" not in alerts
    assert 'class="firing"' not in notices
    drawn = charts_of(eventful, segment="channel=web")["psi"].datasets
    assert drawn["notices"] and not drawn["incidents"]


def test_alerts_gives_a_line_for_each_fault_and_can_be_filtered(eventful, cli):
    def lines(*options):
        return cli("alerts", "m", *options, config=eventful.deployment.path).stdout.splitlines()

    [fall] = [line for line in lines() if re.match(r"2026-02-1. to \S+ +recovered +auc_drop", line)]
    assert "[+" in fall  # the segment's incident, and those that follow from the fall
    assert len(lines()) < len(eventful.alerts())
    assert fall.split()[0] not in str(lines("--since", "2026-03-24"))
    assert {line.split("  ")[-2].strip() for line in lines("--rule", "score_shift")} == {"score_shift"}
    assert sum(line.lstrip().startswith("2026-") and bool(re.search(r"[a-z]", line)) for line in lines("--all")) >= len(
        eventful.alerts()
    )
    assert len(lines("--format", "csv")) == len(eventful.alerts()) + 1


def test_the_log_is_on_the_page_over_http_and_in_the_pack(eventful, client_for, tmp_path):
    client, log = client_for(eventful.deployment), eventful.log(until="2026-03-01")
    assert [entry["text"] for entry in client.get("/api/monitors/m/log?until=2026-03-01").json()] == log[
        "text"
    ].tolist()
    eventful.silence("2999-01-01", by="risk", note="<b>agreed</b>")
    eventful.report(tmp_path / "pack.html", since="2026-02-01", until="2026-03-01")
    for page in (client.get("/monitors/m").text, (tmp_path / "pack.html").read_text()):
        assert "&lt;b&gt;agreed" in page
        assert log.loc[log["kind"] == "message", "text"].iloc[0].splitlines()[0] in part_of(page, "log")


def test_the_aucs_chart_marks_each_message_when_it_was_sent(eventful):
    log, drawn = eventful.log(), charts_of(eventful)["auc"].datasets
    marks = sorted(pd.Timestamp(each["time"], unit="ms", tz="UTC") for each in drawn["alerts"] + drawn["all_clears"])
    assert marks == log.loc[log["kind"] == "message", "at"].tolist()
    assert drawn["alerts"][0]["time"] == datetime(2026, 2, 14, tzinfo=UTC).timestamp() * 1000
    assert drawn["all_clears"]


def test_a_replays_report_draws_and_lists_its_alerts(cli, tmp_path):
    pd.concat([scored(32, 300, auc=0.9), scored(5, 300, start="2026-02-02", auc=0.6)]).to_csv(tmp_path / "rows.csv")
    said = cli("replay", tmp_path / "rows.csv", "--report", tmp_path / "r.html", "--format", "csv").stdout
    page = (tmp_path / "r.html").read_text()
    assert "Message: firing" in page
    assert re.findall(r"<small>(\S+) 00:00", part_of(page, "log")) == re.findall(
        r"^(2026-\d\d-\d\d)", said, re.MULTILINE
    )


def test_while_a_fall_is_young_the_segments_cover_it_and_an_open_page_follows_the_labels(tmp_path, client_for):
    monitor, rng = configured(tmp_path, segments=["channel"], labels=LATE), generator()
    web = payments(rng, range(75), rows=500).assign(channel="web")
    app = pd.concat([payments(rng, range(60), rows=500), payments(rng, range(60, 75), rows=500, auc=0.82)])
    rows = pd.concat([web, app.assign(channel="app", id=-app["id"] - 1)], ignore_index=True)
    monitor.ingest(rows[["id", "time", "score", "channel"]])
    known, client, news = reported(rows, 74)[["id", "label", "reported_at"]], client_for(monitor.deployment), []
    for labels in (known[known["reported_at"] < day(74)], known):
        monitor.add_labels(labels)
        monitor.evaluate(day(75))
        page = client.get("/monitors/m").text
        news.append(re.search('data-news="(.*?)"', page, re.DOTALL)[1])
        assert " ".join(f"{figure:.3f}" for figure in monitor.status().projected[:3]) in news[-1]
    worst, other = charts_of(monitor)["segments"].datasets["segments"]
    assert (worst["segment"], worst["auc"], other["auc"]) == (
        "channel=app",
        pytest.approx(0.82, abs=0.07),
        pytest.approx(0.94, abs=0.05),
    )
    assert "from before the change" in part_of(page, "pooled")


def test_no_line_ends_in_a_spike_of_young_days():
    """Every label comes 7 to 28 days late, so the newest days that have any have a handful."""
    rows = scored(70, 400, auc=0.78, rate=0.08, ids=True)
    rows["known"] = rows["time"] + pd.to_timedelta(np.random.default_rng().uniform(7, 28, len(rows)), "D")
    monitor = Monitor("m", database="sqlite://", windows=[1], labels={"known_at": "known"})
    monitor.ingest(rows.drop(columns=["label", "known"]))
    monitor.add_labels(rows.loc[rows["known"] < "2026-03-12", ["id", "label", "known"]])
    monitor.evaluate("2026-03-12")
    history, drawn = monitor.history(), charts_of(monitor)["auc"].datasets["periods"]
    handfuls = np.flatnonzero(~history["settled"] & history["positives"].between(1, 9))
    assert len(handfuls) >= 2
    assert not any({"draft", "dot", "projected", "low"} & drawn[at].keys() for at in handfuls)
    assert monitor.status().current_auc == pytest.approx(0.78, abs=0.1)


def test_the_flag_chart_is_of_its_incidents_threshold():
    rows = scored(40, 2000)
    rows.loc[(rows["time"] >= "2026-02-08") & (rows.index % 20 == 0), "score"] = 0.9999
    monitor = Monitor("m", database="sqlite://", windows=[1])
    monitor.ingest(rows.assign(label=rows["label"].where(rows["time"] < "2026-02-05")))
    [threshold] = {
        each.figures["threshold"] for each in monitor.evaluate("2026-02-10").events if each.rule == "flag_rate"
    }
    shares = [each.get("settled", each.get("draft")) for each in charts_of(monitor)["flag_rate"].datasets["periods"]]
    assert shares == pytest.approx(
        (rows["score"] >= threshold).groupby(rows["time"].dt.date).mean().tolist(), abs=0.002
    )


def test_a_window_that_ends_on_the_one_chosen_day_gives_its_own_auc(reader, site, rows):
    first, second = rows["time"].iloc[[6000, 6600]]
    [window] = Monitor.open("fraud", site).history(7, since=first, until=second)["auc"]
    page = reader.get(f"/monitors/fraud?window=7&since={first}&until={second}").text
    assert f"has an AUC of <b>{window:.3f}</b>" in part_of(page, "pooled")


def test_a_rate_is_not_taken_for_a_threshold(reader):
    assert "1% is a rate" in reader.get("/monitors/fraud?target=threshold&value=1%25").text


def test_a_figure_within_chance_of_the_reference_does_not_read_as_a_fall(tmp_path, client_for):
    monitor = configured(tmp_path)
    monitor.ingest(scored(10, 1000, start="2025-12-01", auc=0.74), reference=True)
    # Its AUC is 0.7, from 20 of each label.
    monitor.ingest({"score": [1] * 14 + [-1] * 6 + [0] * 20, "label": [1] * 20 + [0] * 20}, at="2026-01-01")
    monitor.evaluate("2026-01-02")
    assert "no change beyond chance" in client_for(monitor.deployment).get("/monitors/m").text


def test_a_new_reference_is_named_and_is_no_lack_of_data(tmp_path, cli):
    monitor = configured(tmp_path)
    monitor.ingest(scored(35, 300))
    monitor.evaluate("2026-02-05")
    monitor.accept("2026-02-05", reference=scored(3, 1000, seed=1))
    monitor.evaluate("2026-02-05")
    assert "There is a new reference" in cli("status", "--now", "2026-02-05", config=monitor.deployment.path).stdout


def test_a_renamed_monitors_link_leads_to_it_and_not_to_a_namesake(sqlite, client_for):
    for name in ("fraud_eu", "fraud_us"):
        (monitor := Monitor(name, database=sqlite)).ingest(scored())
    deployment = Deployment(monitor.deployment.config.model_copy(update={"monitors": {}}), monitor.deployment.folder)
    fleet.rename_monitor(deployment, "fraud_eu", "cards")
    fleet.rename_monitor(deployment, "cards", "cards/eu")
    client = client_for(deployment)
    assert client.get("/monitors/fraud_eu?window=7").url == "http://localhost/monitors/cards%2Feu?window=7"
    assert 'It is now called "cards/eu"' in client.get("/api/monitors/fraud_eu/status").json()["error"]


def test_the_pages_say_when_the_config_has_an_error(tmp_path):
    config = LiveConfig(configured(tmp_path).deployment)
    good = config.deployment.path.read_text()
    with TestClient(create_app(config.current, Access(), lambda: config.is_broken), "http://localhost") as client:
        for text, is_broken in ((good + "treshold = 0.5\n", True), (good, False)):
            config.deployment.path.write_text(text)
            for path in ("/", "/monitors/m"):
                assert ("The config file has an error" in client.get(path).text) == is_broken
