"""The pack as one HTML file that prints on A4."""

from rocmonitor.errors import escaped
from rocmonitor.plots.calibration_plot import reliability_chart
from rocmonitor.plots.roc_plot import roc_chart
from rocmonitor.queries.review import Review
from rocmonitor.queries.validation import Validation
from rocmonitor.report.charts.timelines import Timeline
from rocmonitor.report.charts.vintages import vintage_charts
from rocmonitor.report.pack.contents import Pack
from rocmonitor.report.renderer import render
from rocmonitor.report.sections.subject import Figure

MOST_ROWS = 25  # of a table. The bands are fewer, and longer tables with lights have their worst rows first


def _figures(found: Validation) -> dict[str, list[Figure]]:
    """The charts of each section, by its title."""
    _, roc, reference = found.ranked
    figures: dict[str, list[Figure]] = {}
    if found.periods and len(found.judged) > 1:
        since = found.snapshot.calendar.start(found.judged[0].period)
        chart = Timeline(Review(found.snapshot, found.review.selection._replace(since=since))).auc()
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
    as_of = found.snapshot.local(found.snapshot.now)
    # Each character is a CSS escape, so that no name can end the string or the style sheet.
    margin = "".join(f"\\{ord(character):06x}" for character in escaped(pack.title))
    return render("pack", pack=pack, figures=_figures(found), margin=margin, most_rows=MOST_ROWS, as_of=as_of).encode()
