"""The dashboard and the API on two years of days with 20 segments. An argument names a folder that keeps the data."""

import logging
import sys
import tempfile
from datetime import UTC, datetime
from pathlib import Path

import httpx
import numpy as np
from browser import DRAWN, chromium
from measure import Cost, cost_of, print_header, seconds

from rocmonitor import Monitor
from rocmonitor.deployment import Deployment, config_file
from rocmonitor.web.server import serving

DAYS, SEGMENTS, ROWS_A_DAY = 730, 20, 4000


def build(config):
    config_file.add_monitor(config, "fraud", {"segments": ["region"]})
    monitor, random = Monitor.open("fraud", config), np.random.default_rng(0)
    today = np.datetime64(datetime.now(UTC).date())
    for days_ago in range(DAYS, 0, -1):
        labels = random.random(ROWS_A_DAY) < 0.05
        scores = 1 / (1 + np.exp(2 - random.normal(size=ROWS_A_DAY) - 1.8 * labels))
        rows = {"score": scores, "label": labels, "region": random.integers(SEGMENTS, size=ROWS_A_DAY)}
        monitor.ingest(rows, at=str(today - days_ago))
    monitor.evaluate()


def print_time(work, cost, target=None):
    """A row of the shared table. These targets are times, with no peer beside them."""
    met = [
        f"{'met' if time <= (target or 0) else 'MISSED'} in {kind}"
        for kind, time in (("CPU", cost.cpu), ("wall", cost.wall))
    ]
    verdict = f"{seconds(target)}: {', '.join(met)}" if target else ""
    print(f"| Dashboard: {work} | {seconds(cost.cpu)} ({seconds(cost.wall)}) | | | | {verdict} |", flush=True)


def cost_of_drawing(page, url):
    """From the request until the last chart is drawn. The CPU time includes that of the page's main thread."""
    session = page.context.new_cdp_session(page)
    session.send("Performance.enable", {"timeDomain": "threadTicks"})
    cost = cost_of(lambda: (page.goto(url, wait_until="commit"), page.wait_for_selector(DRAWN)), repeat=1)
    metrics = {metric["name"]: metric["value"] for metric in session.send("Performance.getMetrics")["metrics"]}
    session.detach()
    return Cost(cost.cpu + metrics["TaskDuration"], cost.wall)


def quickest(costs):
    return min(costs, key=lambda cost: cost.wall)


def measure(folder):
    config = folder / "rocmonitor.toml"
    if not config.exists():
        build(config)
    deployment = Deployment.load(config)
    with serving(lambda: deployment, "127.0.0.1", 0) as url, httpx.Client(base_url=url, timeout=60) as client:
        client.get("/static/vega.js")
        for path, target in {"/api/monitors/fraud/history": 0.1, "/metrics": None}.items():
            print_time(f"GET {path}", cost_of(lambda path=path: client.get(path).raise_for_status()), target)
        with chromium() as browser:
            page, fraud = browser.new_page(), f"{url}/monitors/fraud"
            print_time("a monitor's page, drawn", quickest(cost_of_drawing(page, fraud) for _ in range(7)), 1)
            print_time(
                "the same, on a first visit", quickest(cost_of_drawing(browser.new_page(), fraud) for _ in range(3))
            )
            print_time(
                "the same, pooling both years",
                quickest(cost_of_drawing(page, f"{fraud}?since=2000-01-01") for _ in range(3)),
            )
    print_time(
        "the report", cost_of(lambda: Monitor.open("fraud", deployment).report(folder / "report.html"), repeat=2)
    )


def main(folder=None):
    logging.getLogger("rocmonitor").addHandler(logging.NullHandler())
    with tempfile.TemporaryDirectory() as scratch:
        measure(Path(folder or scratch))


if __name__ == "__main__":
    print_header()
    main(*sys.argv[1:])
