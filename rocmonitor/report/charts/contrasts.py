"""Now beside the reference: how the scores are spread, and which segments fell."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import altair as alt
import numpy as np

from rocmonitor.queries.review import SegmentAuc
from rocmonitor.report.charts.chart import (
    BLUE,
    GREY,
    GRID,
    INK,
    PALE_BLUE,
    RED,
    SCORE_FORMAT,
    Chart,
    Key,
    Layout,
    needs_log_scale,
    rows_of,
)
from rocmonitor.stats import Histogram
from rocmonitor.stats.arrays import Floats

FEWEST_BANDS, MOST_BANDS = 12, 35
ROW_HEIGHT = 44
SHORTEST_AXIS = 0.1  # of AUC, so that a small drop looks small


def score_charts(pairs: Sequence[tuple[Histogram, Histogram]]) -> list[Chart]:
    """A chart for each histogram and its reference, all on one axis. The outermost bands hold the tails."""
    edges, is_log = _edges([part for pair in pairs for part in pair if part.weight])
    # A little lower, so that the score 0.3 falls in the band from 0.30000000000000004.
    cuts = np.concatenate([[-np.inf], edges[1:-1] - np.diff(edges)[1:] * 1e-6, [np.inf]])
    charts = []
    for pair in pairs:
        parts = {name: part for name, part in zip(("now", "reference"), pair, strict=True) if part.weight}
        datasets: dict[str, list[dict[str, float]]] = {}
        for name, part in parts.items():
            shares = (part.weight_between(cuts) / part.weight).round(5).tolist()
            datasets[name] = [
                {"score": edge, "share": share}
                for edge, share in zip(edges.tolist(), [*shares, shares[-1]], strict=True)
            ]
        legend = (Key("These periods", PALE_BLUE, "area"), Key("Reference", GREY, "line"))
        charts.append(
            Chart(_scores_layout(is_log, "reference" in parts), datasets, legend if "reference" in parts else ())
        )
    return charts


def segments_chart(segments: Sequence[SegmentAuc]) -> Chart:
    rows = [
        each._asdict()
        | {
            "rank": rank,
            "figures": f"{each.auc:.3f}" + ("" if each.drop is None else f" ({-each.drop:+.3f})".replace("-", "−")),
        }
        for rank, each in enumerate(segments)
    ]
    reach = [{"auc": max(0, max(max(each.auc, each.reference_auc or 0) for each in segments) - SHORTEST_AXIS)}]
    has_reference = any(each.drop is not None for each in segments)
    keys = {
        Key("These periods", BLUE, "dot"): not all(each.is_firing for each in segments),
        Key("Firing", RED, "dot"): any(each.is_firing for each in segments),
        Key("Reference", GREY, "ring"): has_reference,
    }
    return Chart(
        _segments_layout(len(rows), has_reference),
        {"segments": rows, "reach": reach},
        tuple(key for key, is_used in keys.items() if is_used),
    )


def _edges(parts: Sequence[Histogram]) -> tuple[Floats, bool]:
    """Bands of a round width, so that rounded scores fill them evenly."""
    lows, middles, highs = np.array([part.quantiles([0.002, 0.5, 0.998]) for part in parts]).T
    low, high = float(lows.min()), float(highs.max())
    if is_log := needs_log_scale(low, float(middles.min()), high):
        low, high = math.log10(low), math.log10(high)
    bands = min(MOST_BANDS, max(FEWEST_BANDS, math.sqrt(min(part.count for part in parts)) / 2))
    least = max(high / bands - low / bands, abs(high) * 1e-12) if high > low else abs(high) / bands or 1.0
    decade = 10.0 ** math.floor(math.log10(max(least, 1e-300)))
    width = min((decade * factor for factor in (1, 2, 5, 10)), key=lambda width: abs(math.log(width / least)))
    first = math.floor(low / width)
    edges = np.arange(first, max(first + 1, math.ceil(high / width)) + 1, dtype=np.float64) * width
    return (10**edges if is_log else edges), is_log


@lru_cache
def _scores_layout(is_log: bool, has_reference: bool) -> Layout:
    x = alt.X(
        "score:Q",
        scale=alt.Scale(type="log", nice=False) if is_log else alt.Scale(zero=False, nice=False),
        axis=alt.Axis(title=None, format=SCORE_FORMAT, grid=False, tickCount=5),
    )
    y = alt.Y("share:Q", stack=None, axis=alt.Axis(title=None, format=".1~%", tickCount=4, minExtent=40))
    now = rows_of("now").mark_area(color=BLUE, opacity=0.25, interpolate="step-after").encode(x, y)
    reference = rows_of("reference").mark_line(color=GREY, strokeWidth=1.5, interpolate="step-after").encode(x, y)
    return Layout(now, *[reference] * has_reference, height=150)


@lru_cache
def _segments_layout(count: int, has_reference: bool) -> Layout:
    """Each name stands above its line, where a long one has room on a phone too."""
    scale = alt.Scale(zero=False, padding=12, nice=False)
    axis = alt.Axis(title=None, tickCount=5, format=".3~f", grid=False)
    now, reference = (alt.X(f"{field}:Q", scale=scale, axis=axis) for field in ("auc", "reference_auc"))
    colour = alt.condition("datum.is_firing", alt.value(RED), alt.value(BLUE))
    rows = rows_of("segments").encode(
        alt.Y("rank:O", axis=None, scale=alt.Scale(type="point", padding=0.55)),
        tooltip=[alt.Tooltip("segment:N", title="Segment"), alt.Tooltip("positives:Q", title="Positives", format=",")],
    )
    text: dict[str, Any] = {"dy": -12, "fontSize": 13, "color": INK}
    compared = rows.transform_filter("isValid(datum.reference_auc)")
    falls = [
        compared.mark_rule(strokeWidth=2).encode(now, x2="reference_auc:Q", color=colour),
        compared.mark_point(color=GREY, fill="white", size=50, opacity=1).encode(reference),
    ]
    return Layout(
        rows_of("reach").mark_point(opacity=0).encode(now),
        rows.mark_rule(color=GRID),
        *falls * has_reference,
        rows.mark_circle(size=70, opacity=1).encode(now, color=colour),
        rows.mark_text(align="left", x=0, limit=alt.expr("width - 110"), **text).encode(text="segment:N"),
        rows.mark_text(align="right", x="width", **text).encode(text="figures:N"),
        height=ROW_HEIGHT * count,
    )
