"""Each segment's AUC beside that of its reference."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import altair as alt

from rocmonitor.plots.chart import (
    BLUE,
    GREY,
    GRID,
    INK,
    RED,
    Chart,
    Key,
    Layout,
    rows_of,
)
from rocmonitor.queries.review import SegmentAuc
from rocmonitor.report.formatting import counted

ROW_HEIGHT = 44
SHORTEST_AXIS = 0.1  # of AUC, so that a small drop looks small


def segments_chart(segments: Sequence[SegmentAuc], positive: str) -> Chart:
    """Draw a line for each segment, in the order given. `positive` is the noun for one."""
    rows = []
    for rank, each in enumerate(segments):
        change = "" if each.drop is None else f" ({-each.drop:+.3f})".replace("-", "−")
        tip = f"{each.segment}: {counted(each.positives, positive)}"
        rows.append(each._asdict() | {"rank": rank, "figures": f"{each.auc:.3f}{change}", "tip": tip})
    highest = max(max(each.auc, each.reference_auc or 0) for each in segments)
    reach = [{"auc": max(0, highest - SHORTEST_AXIS)}]  # an unseen point that stretches the axis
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


@lru_cache
def _segments_layout(count: int, has_reference: bool) -> Layout:
    """Each name stands above its line, where a long one has room on a phone too."""
    scale = alt.Scale(zero=False, padding=12, nice=False)
    axis = alt.Axis(title=None, tickCount=5, format=".3~f", grid=False)
    now, reference = (alt.X(f"{field}:Q", scale=scale, axis=axis) for field in ("auc", "reference_auc"))
    colour = alt.condition("datum.is_firing", alt.value(RED), alt.value(BLUE))
    rows = rows_of("segments").encode(
        alt.Y("rank:O", axis=None, scale=alt.Scale(type="point", padding=0.55)),
        tooltip="tip:N",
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
        *(falls if has_reference else []),
        rows.mark_circle(size=70, opacity=1).encode(now, color=colour),
        rows.mark_text(align="left", x=0, limit=alt.expr("width - 110"), **text).encode(text="segment:N"),
        rows.mark_text(align="right", x="width", **text).encode(text="figures:N"),
        height=ROW_HEIGHT * count,
    )
