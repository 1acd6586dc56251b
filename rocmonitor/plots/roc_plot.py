"""The ROC plot."""

import math
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import NDArray

from rocmonitor.errors import InputError, needs_extra
from rocmonitor.plots.chart import AXIS_TITLES, BLUE, DASH, GREY, INK, RED, Chart, Layout, rows_of
from rocmonitor.plots.score_text import show_score

with needs_extra("charts", "Drawing a chart"):
    import altair as alt

if TYPE_CHECKING:
    import pandas as pd

STEPS = 150  # along each axis: finer than the eye can follow


class Plottable(Protocol):
    """What the plot reads of a `Roc`."""

    @property
    def auc(self) -> float | None:
        """The area under the curve."""

    @property
    def version(self) -> str | None:
        """The version of the model that it is of."""

    def best(self) -> Any:
        """Find the point with the largest TPR − FPR."""

    def curve(self) -> "pd.DataFrame":
        """List the curve's points."""


def roc_chart(roc: Plottable, reference: Plottable | None = None, *, log_fpr: bool = False) -> Chart:
    """Draw the curve with its best point, and the reference's curve if there is one."""
    best = roc.best()
    if best is None:
        raise InputError("There is no curve to draw: it takes both positives and negatives.")
    of_version = f"Version {roc.version}, " if roc.version else ""
    curves = {f"{of_version}AUC = {roc.auc:.3f}": visible_points(roc)}
    if reference is not None and reference.auc is not None:
        curves[f"Reference, AUC = {reference.auc:.3f}"] = visible_points(reference)
    least = min(points["fpr"][points["fpr"] > 0].min() for points in curves.values())
    edge = 10.0 ** max(-5, math.ceil(math.log10(least)) - 1) if log_fpr else 0.0
    # A straight line bends on a log axis, so it needs points along its way.
    grid = np.geomspace(edge, 1, 60) if log_fpr else np.array([0.0, 1.0])
    datasets: dict[str, list[dict[str, Any]]] = {
        "curves": [
            {"curve": name, "rank": rank, "fpr": max(fpr, edge), "tpr": tpr}
            for rank, (name, points) in enumerate(curves.items())
            for fpr, tpr in _path(points, grid if log_fpr else grid[:0])
        ],
        "chance": [{"fpr": rate, "tpr": rate} for rate in grid.tolist()],
        "best": [{"fpr": best.fpr, "tpr": best.tpr, "label": f"Threshold:{show_score(best.threshold)}"}],
        "chosen": [],  # the dashboard's slider puts its point here
    }
    return Chart(_layout(edge), datasets)


def visible_points(roc: Plottable) -> "pd.DataFrame":
    """Keep the points of the curve that can be told apart, on a plain or a log axis."""
    points = roc.curve()
    fpr, tpr = points["fpr"].to_numpy(), points["tpr"].to_numpy()
    moves = np.diff(np.floor((fpr + tpr + np.log10(fpr + 1e-6) / 6) * STEPS)) > 0
    return points.iloc[np.flatnonzero(np.append(True, moves) | np.append(moves, True))]


def _path(points: "pd.DataFrame", grid: NDArray[np.float64]) -> list[tuple[float, float]]:
    fpr, tpr = points["fpr"].to_numpy(), points["tpr"].to_numpy()
    fpr, tpr = np.append(fpr, grid), np.append(tpr, np.interp(grid, fpr, tpr))
    return sorted(zip(fpr.round(9).tolist(), tpr.round(5).tolist(), strict=True))


@lru_cache
def _layout(edge: float) -> Layout:
    ticks = np.geomspace(edge, 1, 1 - round(math.log10(edge))) if edge else np.linspace(0, 1, 6)
    x = alt.X(
        "fpr:Q",
        scale=alt.Scale(type="log" if edge else "linear", domain=[edge, 1], clamp=True),
        axis=alt.Axis(title="False Positive Rate", values=ticks.tolist(), format="~g", labelFlush=False, **AXIS_TITLES),
    )
    y = alt.Y(
        "tpr:Q",
        scale=alt.Scale(domain=[0, 1]),
        axis=alt.Axis(title="True Positive Rate", tickCount=5, format="~g", **AXIS_TITLES),
    )
    legend = alt.Legend(
        title=None,
        orient="top-left" if edge else "bottom-right",
        labelFontSize=13,
        labelLimit=0,
        offset=10,
        symbolType="stroke",
        fillColor="#ffffffd0",
        padding=4,
    )
    colour = alt.Color("curve:N", scale=alt.Scale(range=[BLUE, GREY]), legend=legend)
    curves = rows_of("curves").encode(x, y, colour)
    best = rows_of("best").encode(x, y)
    no_room = "scale('x', datum.fpr) > width - 120"
    below = f"(datum.tpr < 0.15 ? -26 : {no_room} ? 0 : 14)"
    beside: dict[str, Any] = {
        "color": RED,
        "align": alt.expr(f"{no_room} ? 'right' : 'left'"),
        "dx": alt.expr(f"{no_room} ? -14 : 9"),
    }
    return Layout(
        rows_of("chance").mark_line(color=GREY, strokeDash=DASH, strokeWidth=1).encode(x, y),
        curves.transform_filter("datum.rank").mark_line(strokeWidth=1.5, order=False),
        curves.transform_filter("!datum.rank").mark_line(strokeWidth=2.25, strokeJoin="round", order=False),
        rows_of("chosen").mark_point(color=INK, size=170, strokeWidth=1.5, opacity=1).encode(x, y),
        best.mark_circle(color=RED, size=80, opacity=1),
        best.mark_text(fontSize=13, dy=alt.expr(below), **beside).encode(text="label:N"),
        best.mark_text(fontSize=11, dy=alt.expr(f"{below} + 14"), text="best by TPR − FPR", **beside),
        height=340,
    )
