"""The pack as one HTML file that prints on A4."""

from typing import Any

from rocmonitor.plots.calibration_plot import reliability_chart
from rocmonitor.plots.roc_plot import roc_chart
from rocmonitor.queries.validation import Validation
from rocmonitor.report.charts.timelines import Timeline
from rocmonitor.report.charts.vintages import vintage_charts
from rocmonitor.report.pack.contents import Pack
from rocmonitor.report.pack.sections import LIGHT, P_VALUE, TEXT, is_undefined
from rocmonitor.report.renderer import render
from rocmonitor.report.sections.subject import Figure

MOST_ROWS = 21  # of a table: 20 grades and their total


def _figures(found: Validation) -> dict[str, list[Figure]]:
    """The charts of each section, by its title."""
    _, roc, reference = found.ranked
    figures: dict[str, list[Figure]] = {}
    if len(found.history) > 1:
        chart = Timeline(found.review).auc()
        figures["Summary"] = [Figure("auc", "AUC over time", chart, is_wide=True)]
    if found.ranked.has_enough_labels:
        figures["Ranking"] = [Figure("roc", "ROC curve", roc_chart(roc, reference))]
    if found.has_stated_rates:
        figures["Calibration"] = [Figure("stated", "Against the scores", reliability_chart(roc.calibration()))]
    if found.ranked.change:
        chart = reliability_chart(roc.calibration(reference=reference))
        figures.setdefault("Calibration", []).append(Figure("meant", "Against the reference", chart))
    if found.vintages:
        charts = vintage_charts(found.vintages, found.snapshot.calendar).items()
        figures["Vintages"] = [Figure(f"vintage-{place}", *chart) for place, chart in enumerate(charts)]
    return figures


def page(pack: Pack, found: Validation) -> bytes:
    """Write the file's content."""
    times = {"as_of": found.snapshot.local(found.snapshot.now), "timezone": found.config.timezone}
    return render("pack", pack=pack, figures=_figures(found), show=_show, most_rows=MOST_ROWS, **times).encode()


def _show(value: Any, form: str) -> str:
    if is_undefined(value):
        return "–"
    if form == P_VALUE:
        return "< 0.001" if value < 0.001 else "> 0.999" if value > 0.999 else f"{value:.3f}"
    return str(value) if form in (TEXT, LIGHT) else format(value, form)
