import json
import runpy
import shlex
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pandas as pd
import pytest
from sklearn.metrics import confusion_matrix, roc_auc_score
from support import eventually
from support.firefox import FIREFOX, GECKODRIVER, firefox

from rocmonitor import Monitor
from rocmonitor.config import Config
from rocmonitor.deployment import Deployment
from rocmonitor.web.server import serving

BROWSER = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "browser.py"))
SCRIPT = "channel=<script>alert(1)</script>"
CHARTS = ["auc", "roc", "segments", "positives", "negatives", "flag_rate", "threshold", "fp", "volume", "psi"]


@pytest.fixture(scope="module")
def browser(require):
    require(BROWSER["CHROMIUM"], "chromium is not on the PATH")
    with BROWSER["chromium"]() as launched:
        yield launched


@pytest.fixture(scope="module")
def url(browser, site):
    deployment = Deployment.load(site)
    with serving(lambda: deployment, "127.0.0.1", 0) as address:
        yield address


@pytest.fixture
def page(browser, url):
    """In a time zone far from the monitor's. It fails the test on any complaint, dialog or request to elsewhere."""
    page, faults = browser.new_page(timezone_id="America/Los_Angeles", base_url=url), []
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: request.url.startswith((f"{url}/", "file:")) or faults.append(request.url))
    yield page
    page.close()
    assert faults == []


def change(page, action):
    with page.expect_navigation():
        action()
    page.wait_for_selector(BROWSER["DRAWN"])


def line_of(page, chart):
    return page.locator(f"#{chart} .mark-line.role-mark path").last.get_attribute("d")


def assert_charts_are_drawn(page):
    charts = ["cause-1", *CHARTS]
    assert page.locator("figure").evaluate_all("figures => figures.map(figure => figure.id)") == charts
    for chart in charts:
        assert page.locator(f"#{chart} svg.marks:visible .role-mark path").count() > 0
    worst = page.locator("#segments svg.marks:visible").get_by_text("channel=").first.text_content()
    assert worst.startswith("channel=<script>")  # a phone has no room for the rest
    assert SCRIPT in page.inner_text("#incidents")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_the_controls_change_the_charts_and_stay_in_the_url(page, rows):
    page.goto("/")
    change(page, page.locator(".glance").first.click)
    assert_charts_are_drawn(page)
    assert "<b>first</b>" in page.inner_text("#batches")
    lines = [line_of(page, "auc")]

    change(page, lambda: page.select_option("[name=window]", "7"))
    lines.append(line_of(page, "auc"))
    change(page, page.locator("#segments").get_by_text(SCRIPT).click)
    lines.append(line_of(page, "auc"))
    since, until = rows["time"].iloc[[6000, 12000]]
    page.fill("[name=since]", since)
    page.fill("[name=until]", until)
    change(page, page.get_by_role("button", name="Show").click)
    assert len({*lines, line_of(page, "auc")}) == 4
    chosen = rows[("channel=" + rows["channel"] == SCRIPT) & (rows["time"] >= since) & (rows["time"] < until)]
    assert f"AUC = {roc_auc_score(chosen['label'], chosen['score']):.3f}" in page.text_content("#roc svg")

    change(page, page.locator("[name=log_fpr]").click)
    assert page.locator("#roc svg").get_by_text("0.01", exact=True).count() == 1
    query = {key: value for key, [value] in parse_qs(urlsplit(page.url).query).items()}
    assert query == {"window": "7", "segment": SCRIPT, "since": since, "until": until, "log_fpr": "1"}


def test_on_a_phone_the_slider_counts_the_rows_and_times_are_the_monitors(page, rows):
    page.set_viewport_size({"width": 360, "height": 700})
    change(page, lambda: page.goto("/monitors/fraud?since=2020-01-01"))
    assert_charts_are_drawn(page)
    assert page.inner_text("[data-shows=label]") == "0.5"
    markers = set()
    for stop in ("0", "60", page.get_attribute("#slider", "max")):
        page.fill("#slider", stop)
        flagged = rows["score"] >= float(page.inner_text("[data-shows=label]"))
        shown = [int(page.inner_text(f"[data-shows={cell}]").replace(",", "")) for cell in ("tn", "fp", "fn", "tp")]
        assert shown == confusion_matrix(rows["label"], flagged).ravel().tolist()
        markers.add(page.locator("#roc .mark-symbol.role-mark path").first.get_attribute("transform"))
    assert len(markers) == 3

    page.locator("#auc .mark-symbol.role-mark path").nth(10).hover(force=True)
    day = rows[600 * 10 : 600 * 11]
    tip = f"{day['time'].iloc[0]}: {roc_auc_score(day['label'], day['score']):.3f}"
    assert page.inner_text("#vg-tooltip-element").startswith(tip)


def test_an_empty_monitor_says_what_to_do_and_any_name_has_a_page(page, odd_name):
    page.goto("/monitors/empty")
    assert "rocmonitor ingest empty FILE" in page.inner_text("main")
    page.goto("/")
    change(page, page.get_by_text(odd_name).click)
    assert page.inner_text("h1 bdi") == odd_name


def test_the_report_needs_nothing_but_itself(page, cli, tmp_path):
    cli("report", "fraud", "--out", tmp_path / "report.html")
    requests = []
    page.on("request", lambda request: requests.append(request))
    page.goto((tmp_path / "report.html").as_uri())
    assert page.inner_text("main").split()[:2] == ["fraud", "Firing"]
    for width in (1100, 360):
        page.set_viewport_size({"width": width, "height": 700})
        assert_charts_are_drawn(page)
    assert page.locator("script").count() == 0
    assert len(requests) == 1


def test_after_back_the_controls_name_the_figures_again(page):
    change(page, lambda: page.goto("/monitors/fraud"))
    change(page, lambda: page.select_option("[name=segment]", "channel=web"))
    assert page.locator("#to-auc + h2").inner_text() == "channel=web, day by day"
    page.go_back()
    page.wait_for_selector(BROWSER["DRAWN"])
    assert page.input_value("[name=segment]") == "all"
    assert page.locator("#to-auc + h2").inner_text() == "All rows, day by day"


def test_and_so_they_do_in_firefox(url, require, closed_port):
    require(FIREFOX and GECKODRIVER, "firefox-esr or geckodriver is not on the PATH")
    shown = """document.querySelector("body[data-drawn]") && [
        document.querySelector("[name=segment]").value, document.querySelector("#auc").previousElementSibling.innerText
    ]"""
    with firefox(closed_port) as browser:
        browser.open(f"{url}/monitors/fraud")
        assert eventually(lambda: browser.read(shown)) == ["all", "All rows, day by day"]
        browser.click("[name=segment] [value='channel=web']")
        eventually(lambda: browser.read(shown) == ["channel=web", "channel=web, day by day"])
        browser.back()
        assert eventually(lambda: browser.read(shown)) == ["all", "All rows, day by day"]


def test_in_firefox_and_on_postgresql_one_click_leads_from_an_incident_to_its_cause(
    new_database, rows, require, closed_port
):
    require(FIREFOX and GECKODRIVER, "firefox-esr or geckodriver is not on the PATH")
    keys = {"segments": ["channel"], "windows": [1], "timezone": "Asia/Tokyo"}
    monitor = Monitor("m", database=new_database("postgresql"), **keys)
    monitor.ingest(rows)
    monitor.evaluate()
    monitor.silence("2999-01-01", by="<b>risk</b>")
    text_of = 'document.querySelector("body[data-drawn]") && document.querySelector("{}").innerText'.format
    with serving(lambda: monitor.deployment, "127.0.0.1", 0) as address, firefox(closed_port) as browser:
        browser.open(f"{address}/monitors/m")
        assert "by <b>risk</b>" in eventually(lambda: browser.read(text_of("#log")))
        browser.click("#incidents p a")
        eventually(lambda: browser.read(text_of("#to-auc + h2")) == f"{SCRIPT}, day by day")
        assert (
            abs(pd.Timestamp(browser.read("controls.since.value")) - pd.Timestamp(rows["time"].iloc[-8 * 600])).days
            <= 2
        )
        assert browser.read(text_of("#to-causes + h2")).startswith("Likely causes")


def test_the_slider_keeps_the_kind_of_target_and_its_link_after_back(page):
    change(page, lambda: page.goto("/monitors/fraud?target=fpr&value=1%25"))
    at_one_percent = cutoff_of(page)
    page.locator("nav").get_by_text("ROC and threshold").click()
    page.fill("#slider", "60")
    moved = cutoff_of(page)
    page.go_back()
    eventually(lambda: parse_qs(urlsplit(page.url).query)["value"] == [page.inner_text("[data-shows=label]")], 5)
    assert cutoff_of(page) == moved != at_one_percent
    page.fill("[name=value]", "1%")
    change(page, lambda: page.press("[name=value]", "Enter"))
    assert cutoff_of(page) == at_one_percent
    page.fill("#slider", "60")
    change(page, page.locator("[name=log_fpr]").click)
    assert cutoff_of(page) == moved


def cutoff_of(page):
    cells = (page.inner_text(f"[data-shows={cell}]") for cell in ("label", "tp", "fp"))
    return [float(text.replace(",", "")) for text in cells]


@pytest.mark.parametrize(
    ("target", "value"), [("fpr", "0.01"), ("recall", "80%"), ("precision", "0.9"), ("flag_rate", "0.05")]
)
def test_a_typed_target_gives_the_commands_answer_and_outlives_the_log_scale(page, cli, target, value):
    change(page, lambda: page.goto("/monitors/fraud?segment=channel=web"))
    page.select_option("[name=target]", target)
    page.fill("[name=value]", value)
    change(page, lambda: page.press("[name=value]", "Enter"))
    [answer] = json.loads(cli(*shlex.split(page.inner_text("#answer code"))[1:], "--format", "json").stdout)
    assert cutoff_of(page) == [answer["threshold"], answer["tp"], answer["fp"]]
    change(page, page.locator("[name=log_fpr]").click)
    assert cutoff_of(page) == [answer["threshold"], answer["tp"], answer["fp"]]


def test_the_link_holds_the_sliders_choice_and_a_typo_is_told_in_place(page):
    change(page, lambda: page.goto("/monitors/fraud?target=fpr&value=often"))
    assert page.inner_text("#answer").startswith('"often" is not a number')
    in_use = cutoff_of(page)
    page.fill("#slider", "60")
    chosen = cutoff_of(page)
    change(page, page.reload)
    assert cutoff_of(page) == chosen != in_use


def test_on_the_smallest_phone_tooltips_fit_and_go_and_names_are_readable(browser, url):
    page = browser.new_page(viewport={"width": 320, "height": 600}, has_touch=True, is_mobile=True)
    change(page, lambda: page.goto(f"{url}/monitors/fraud"))
    tooltip = page.locator("#vg-tooltip-element")
    for x in (60, 150, 260):
        page.tap("#auc .chart", position={"x": x, "y": 100})
        box = eventually(lambda: tooltip.is_visible() and tooltip.bounding_box(), seconds=5)
        assert 0 <= box["x"] < box["x"] + box["width"] <= 320
    page.tap("h1")
    assert tooltip.is_hidden()
    assert page.locator("#batches td").first.bounding_box()["width"] > 250
    assert page.evaluate("document.documentElement.scrollWidth") == 320
    page.close()


def test_the_incidents_come_before_the_charts_and_each_jump_lands_on_its_heading(page):
    page.set_viewport_size({"width": 360, "height": 700})
    change(page, lambda: page.goto("/monitors/fraud"))
    assert page.locator("#incidents").bounding_box()["y"] < page.locator("#auc").bounding_box()["y"]
    for title, heading in [("ROC and threshold", "#to-pooled + h2"), ("AUC", "#to-auc + h2")]:
        page.locator("nav").get_by_text(title, exact=True).click()
        links = page.locator("nav").bounding_box()
        assert links["y"] == 0
        assert links["height"] <= page.locator(heading).bounding_box()["y"] < 120


def test_the_portfolio_of_thirty_monitors_is_one_sheet(page, cli, tmp_path, rows):
    config = tmp_path / "rocmonitor.toml"
    config.write_text("[defaults]\nwindows = [1]\n" + "".join(f"[monitors.model_{number}]\n" for number in range(30)))
    deployment = Deployment.load(config)
    for name in deployment.names()[:27]:
        Monitor.open(name, deployment).ingest(rows[-1200:])
    cli("evaluate", config=config)
    cli("report", "--out", tmp_path / "all.html", config=config)
    page.goto((tmp_path / "all.html").as_uri())
    assert page.inner_text("h1") == "Cannot tell for 3 of 30 monitors"
    assert page.locator("bdi").all_inner_texts()[:4] == ["model_27", "model_28", "model_29", "model_0"]
    assert page.locator("script, [href]").count() == 0
    assert b"/Count 1\n" in page.pdf(format="A4", margin=dict.fromkeys(["top", "bottom", "left", "right"], "1cm"))


def test_arrow_keys_choose_and_enter_shows(page):
    change(page, lambda: page.goto("/monitors/fraud"))
    for _ in range(2):
        page.press("[name=segment]", "ArrowDown")
    assert (urlsplit(page.url).query, page.input_value("[name=segment]")) == ("", "channel=web")
    change(page, lambda: page.press("[name=segment]", "Enter"))
    assert parse_qs(urlsplit(page.url).query)["segment"] == ["channel=web"]


def test_the_printed_dashboard_keeps_its_charts_in_their_cards(page):
    page.set_viewport_size({"width": 1100, "height": 700})
    change(page, lambda: page.goto("/monitors/fraud"))
    page.emulate_media(media="print")
    overflows = """figures => {
        document.body.style.width = "600px";  // as on paper, where no resize event comes
        return figures.filter(figure => figure.scrollWidth > figure.clientWidth).map(figure => figure.id);
    }"""
    assert page.locator("figure").evaluate_all(overflows) == []


def test_an_open_page_keeps_itself_current_and_says_when_it_cannot(browser, tmp_path, rows):
    deployment = Deployment(Config(monitors={"m": {"windows": [1]}}), tmp_path)
    monitor, page = Monitor.open("m", deployment), browser.new_page()
    page.clock.install()
    with serving(lambda: deployment, "127.0.0.1", 0) as address:
        page.goto(address)
        assert page.inner_text("h1") == "Cannot tell for 1 of 1 monitor"
        monitor.ingest(rows[-1800:])
        monitor.evaluate()
        with page.expect_navigation():
            page.clock.run_for(60_000)
        assert page.inner_text("h1") == "Nothing is firing"
        assert page.locator("#offline").is_hidden()
    page.clock.run_for(60_000)
    page.wait_for_selector("#offline")
    page.close()
