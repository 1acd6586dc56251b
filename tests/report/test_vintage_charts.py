import re

import numpy as np
import pandas as pd
import pytest

from rocmonitor import Monitor
from rocmonitor.plots.chart import picture_of, side_by_side
from rocmonitor.queries.snapshot import read_monitor
from rocmonitor.queries.vintages import read_vintages
from rocmonitor.report.charts.vintages import vintage_charts


def drawn(period, starts, bad):
    """Cohorts whose positives come over 12 periods. The `bad` one has twice as many."""
    random, size = np.random.default_rng(), 3000
    rows = pd.DataFrame({"cohort": np.arange(len(starts) - 1).repeat(size)}).reset_index(names="id")
    rows = rows.assign(time=starts[rows["cohort"]], score=random.random(len(rows)))
    positives = rows[random.random(len(rows)) < rows["score"] * np.where(rows["cohort"] == bad, 0.4, 0.2)]
    came = positives["cohort"] + random.integers(1, 12, len(positives))
    known = positives.assign(label=1, came=came).query(f"came < {len(starts) - 1}")
    labels = {"wait": "366d" if period == "month" else "12d", "known_at": "known", "missing": "negative"}
    monitor = Monitor("m", database="sqlite://", period=period, labels=labels)
    monitor.ingest(rows[["id", "time", "score"]])
    monitor.add_labels(known.assign(known=starts[known["came"]])[["id", "label", "known"]])
    monitor.evaluate(starts[-1])
    with read_monitor(monitor.deployment, "m") as snapshot:
        found = read_vintages(snapshot, "all", snapshot.periods(None, None))
        return vintage_charts(found, snapshot.calendar), known


def test_each_of_24_cohorts_is_named_and_has_its_own_figures(tmp_path):
    starts = pd.date_range("2024-01", periods=25, freq="MS")
    charts, known = drawn("month", starts, bad=14)
    chart = charts["Positive rate by label age"]
    ends = pd.DataFrame(chart.datasets["rate_names"]).set_index("name")
    names = starts[:-1].strftime("%b %Y")
    counts = known["cohort"].value_counts().reindex(range(24), fill_value=0)
    assert ends["value"][names].tolist() == pytest.approx((counts / 3000).tolist())
    assert ends["value"].idxmax() == "Mar 2025"
    assert np.diff(ends["place"]).min() * chart.layout.spec["height"] / ends["value"].max() > 12  # pixels
    assert all(point["name"] in point["tip"] for point in chart.datasets["rate_points"])
    for picture in (chart.svg(340), picture_of(side_by_side(charts), tmp_path / "a.svg", "").decode()):
        assert set(re.findall(r">(\w+ \d{4}): [\d.]+%<", picture)) == set(names)


@pytest.mark.parametrize("days", [8, 60], ids=["a young reference", "pooled days"])
def test_a_line_is_of_the_same_rows_at_every_age(days):
    charts, _ = drawn("day", pd.date_range("2024-01", periods=days + 1), bad=days - 6)
    points = pd.DataFrame(charts["Positive rate by label age"].datasets["rate_points"])
    for _, line in points.groupby("name"):
        assert line["value"].is_monotonic_increasing
        assert line["tip"].str.extract(r"of ([\d,]+) rows")[0].nunique() == 1
