"""How the scores are spread, beside the reference's."""

import math
from collections.abc import Sequence
from functools import lru_cache

import altair as alt
import numpy as np

from rocmonitor.plots.chart import (
    BLUE,
    GREY,
    PALE_BLUE,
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


def _edges(parts: Sequence[Histogram]) -> tuple[Floats, bool]:
    """Bands of a round width, so that rounded scores fill them evenly."""
    lows, middles, highs = np.array([part.quantiles([0.002, 0.5, 0.998]) for part in parts]).T
    low, high = float(lows.min()), float(highs.max())
    if is_log := needs_log_scale(low, float(middles.min()), high):
        low, high = math.log10(low), math.log10(high)
    bands = min(MOST_BANDS, max(FEWEST_BANDS, math.sqrt(min(part.count for part in parts)) / 2))
    if high > low:
        least = max(high / bands - low / bands, abs(high) * 1e-12)  # divided first, as the difference can overflow
    elif high:
        least = abs(high) / bands
    else:
        least = 1.0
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
    layers = [now, reference] if has_reference else [now]
    return Layout(*layers, height=150)
