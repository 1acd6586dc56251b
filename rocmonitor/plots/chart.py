"""A chart is a layout and its data. Altair takes longer over a layout than a browser does, so layouts are cached."""

import html
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

from rocmonitor.errors import InputError, escaped, needs_extra

with needs_extra("charts", "Drawing a chart"):
    import altair as alt
    import vl_convert

BLUE, PALE_BLUE, RED, PALE_RED, AMBER, GREY = "#2159b3", "#d3e0f5", "#d21f26", "#fce9e7", "#b26a00", "#7a8494"
GREEN = "#17693a"
INK, SOFT_INK, GRID = "#1c2430", "#566070", "#e9ecf1"
FONT = "Helvetica, Arial, sans-serif"
DASH = [5, 4]
SCORE_FORMAT = ".10~g"
AXIS_TITLES: dict[str, Any] = {"titleFontSize": 13, "titleFontWeight": "normal", "titleColor": INK, "titlePadding": 8}

Datasets = dict[str, list[dict[str, Any]]]


class Key(NamedTuple):
    """An entry of the legend, which a page sets as text so that it wraps on a phone."""

    name: str
    colour: str
    shape: Literal["line", "dashes", "area", "dot", "ring"]


class Layout:
    """Layers that read their rows from named datasets."""

    def __init__(self, *layers: alt.Chart, height: int) -> None:
        self.altair: alt.LayerChart = (
            alt.LayerChart(layer=list(layers), height=height, padding=4)
            .configure(font=FONT, aria=False)
            .configure_view(stroke=None)
            .configure_axis(gridColor=GRID, domainColor=GREY, tickColor=GREY, labelColor=SOFT_INK, labelFontSize=12)
            .configure_axisX(labelOverlap="greedy", labelSeparation=10)
            .configure_axisY(domain=False, ticks=False, labelPadding=6)
        )

    @cached_property
    def spec(self) -> dict[str, Any]:
        """The Vega-Lite specification, without data."""
        return self.altair.to_dict(validate=False)


@dataclass(frozen=True)
class Chart:
    """A layout, the rows that it draws, and its legend."""

    layout: Layout
    datasets: Datasets
    legend: tuple[Key, ...] = ()

    def spec(self, width: int | Literal["container"]) -> dict[str, Any]:
        """Give the Vega-Lite specification. `width` includes the axes."""
        sizing = {"width": width, "autosize": {"type": "fit-x", "contains": "padding"}}
        return self.layout.spec | sizing | {"datasets": self.datasets}

    def svg(self, width: int) -> str:
        """Draw the chart at this width, in pixels."""
        return vl_convert.vegalite_to_svg(_printable(self.spec(width)))

    def altair(self) -> alt.LayerChart:
        """Give a square copy of the chart, which the caller may change."""
        chart = self.layout.altair.copy()
        chart.datasets, chart.width, chart.padding = self.datasets, chart.height, 12
        return chart

    def file(self, path: Path, title: str) -> bytes:
        """Draw the chart as PNG, SVG or HTML, by the path's suffix. Only HTML shows the title."""
        return picture_of(self.altair().to_dict(validate=False), path, title)


def picture_of(spec: dict[str, Any], path: Path, title: str) -> bytes:
    """Draw a Vega-Lite specification in the format that the path's suffix names."""
    spec, title = _printable(spec), escaped(title)
    match path.suffix.lower():
        case ".png":
            return vl_convert.vegalite_to_png(spec, scale=2)
        case ".svg":
            return vl_convert.vegalite_to_svg(spec).encode()
        case ".html":
            head = f'<meta charset="utf-8"><title>{html.escape(title)}</title>'
            return f'<!DOCTYPE html>\n<html lang="en">{head}{vl_convert.vegalite_to_svg(spec)}</html>'.encode()
    raise InputError(f"{path} names no kind of picture. End it in .png, .svg or .html.")


def _printable(value: Any) -> Any:
    """A specification with its texts escaped. A character that XML forbids would abort the process that draws it."""
    if isinstance(value, dict):
        return {key: _printable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_printable, value))
    return escaped(value) if isinstance(value, str) else value


def side_by_side(charts: dict[str, Chart]) -> dict[str, Any]:
    """Set charts next to each other, under their titles. Their datasets must have different names."""
    panels = [
        {"title": title, "width": 380, "height": chart.layout.spec["height"], "layer": chart.layout.spec["layer"]}
        for title, chart in charts.items()
    ]
    datasets = {name: rows for chart in charts.values() for name, rows in chart.datasets.items()}
    config = next(iter(charts.values())).layout.spec["config"]
    return {"config": config, "hconcat": panels, "datasets": datasets, "padding": 12}


def rows_of(dataset: str) -> alt.Chart:
    """Start a layer that draws the rows of this dataset."""
    return alt.Chart(alt.NamedData(dataset))


def needs_log_scale(low: float, middle: float, high: float) -> bool:
    """Whether a plain axis would press most of these scores against its end, as with tiny probabilities."""
    return low > 0 and middle < high / 100
