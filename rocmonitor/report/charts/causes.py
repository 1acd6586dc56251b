"""A cause before and after: a pair of bars for each band of a feature, or for a segment and the whole."""

from functools import lru_cache

import altair as alt

from rocmonitor.alerts.causes.cause import Cause
from rocmonitor.alerts.wording import show_share
from rocmonitor.plots.chart import BLUE, GREY, Chart, Key, Layout, rows_of

ROW_HEIGHT = 22


def cause_chart(cause: Cause) -> Chart:
    """Draw the reference's bar over that of the range."""
    is_auc = cause.measure == "AUC"
    rows = []
    for rank, bar in enumerate(cause.bars):
        before, after = (
            "none" if v is None else f"{v:.3f}" if is_auc else show_share(v) for v in (bar.before, bar.after)
        )
        tip = f"{bar.label}: {after}, against {before}"
        rows.append(bar._asdict() | {"label": f"{rank:03} {bar.label}", "tip": tip})
    legend = Key("Reference", GREY, "area"), Key("These periods", BLUE, "area")
    return Chart(_layout(len(rows), is_auc), {"bars": rows}, legend)


@lru_cache
def _layout(count: int, is_auc: bool) -> Layout:
    """Each label starts with its rank, which keeps the order and tells equal labels apart."""
    labels = alt.Axis(title=None, labelExpr="slice(datum.label, 4)", labelLimit=110, minExtent=125)
    rows = rows_of("bars").encode(alt.Y("label:N", axis=labels), tooltip="tip:N")
    axis = alt.Axis(title=None, tickCount=4, format=".2~f" if is_auc else ".2~p")
    before, after = (alt.X(f"{side}:Q", axis=axis) for side in ("before", "after"))
    return Layout(
        rows.mark_bar(color=GREY, height=7, yOffset=-4).encode(before),
        rows.mark_bar(color=BLUE, height=7, yOffset=4).encode(after),
        height=ROW_HEIGHT * max(count, 4),
    )
