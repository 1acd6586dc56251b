"""The reliability chart: each band's observed rate of positives against its expected one."""

from functools import lru_cache
from typing import TYPE_CHECKING

from rocmonitor.errors import needs_extra
from rocmonitor.plots.chart import AXIS_TITLES, BLUE, DASH, GREY, Chart, Layout, rows_of

with needs_extra("charts", "Drawing a chart"):
    import altair as alt

if TYPE_CHECKING:
    import pandas as pd


def reliability_chart(bands: "pd.DataFrame") -> Chart:
    """Draw the table that `Roc.calibration` gave. Bands above the diagonal had more positives than expected."""
    rates = bands[["expected_rate", "observed_rate"]].dropna()
    highest = float(rates.to_numpy().max(initial=1e-6))
    points = [{"expected": expected, "observed": observed} for expected, observed in rates.to_numpy().tolist()]
    return Chart(_layout(), {"bands": points, "equal": [{"expected": end, "observed": end} for end in (0, highest)]})


@lru_cache
def _layout() -> Layout:
    # Most bands have small rates, which a root scale spreads out. Unlike a log scale, it has room for a rate of 0.
    scale = alt.Scale(type="sqrt")
    x = alt.X("expected:Q", scale=scale, axis=alt.Axis(title="Expected rate", format="~%", tickCount=6, **AXIS_TITLES))
    y = alt.Y("observed:Q", scale=scale, axis=alt.Axis(title="Observed rate", format="~%", tickCount=6, **AXIS_TITLES))
    return Layout(
        rows_of("equal").mark_line(color=GREY, strokeDash=DASH, strokeWidth=1).encode(x, y),
        rows_of("bands").mark_line(color=BLUE, strokeWidth=1.5).encode(x, y),
        rows_of("bands").mark_circle(color=BLUE, size=55, opacity=1).encode(x, y),
        height=340,
    )
