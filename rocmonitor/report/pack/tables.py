"""What the pack is made of: tables of plain values, and the limits by which a row's figures give its light."""

import math
import operator
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

RED, AMBER, GREY, GREEN = WORST_FIRST = "red", "amber", "not judged", "green"

# How a column is written. A number's form is its format in Python.
TEXT, LIGHT, P_VALUE = "text", "light", "p"
COUNT, RATE, SHARE, FIGURE, CHANGE, RATIO = ",.0f", ".2%", ".1%", ".3f", "+.3f", ".2f"
RELATIONS = {"≥": operator.ge, "≤": operator.le, "<": operator.lt, "is": operator.eq}

Condition = tuple[str, str, float | str]  # a column's title, one of the `RELATIONS`, and a limit


class Limits(NamedTuple):
    """The ways to each colour. A row gets the worst colour of a way whose conditions it meets, or else green.

    The same conditions are printed and applied, so a reader can work out each light.
    """

    red: Sequence[Sequence[Condition]] = ()
    amber: Sequence[Sequence[Condition]] = ()

    @property
    def conditions(self) -> list[Condition]:
        """Those of all the ways."""
        return [condition for way in (*self.red, *self.amber) for condition in way]

    def colour_of(self, row: Mapping[str, Any]) -> str:
        """A row that lacks one of the figures is not judged."""
        if any(is_undefined(row[title]) for title, _, _ in self.conditions):
            return GREY
        for colour, ways in ((RED, self.red), (AMBER, self.amber)):
            if any(all(RELATIONS[sign](row[title], limit) for title, sign, limit in way) for way in ways):
                return colour
        return GREEN


class Table(NamedTuple):
    """Rows of text and numbers. `columns` gives each title its form. None and NaN stand for undefined."""

    columns: dict[str, str]
    rows: Sequence[Sequence[Any]]
    title: str = ""
    limits: Limits = Limits()

    @staticmethod
    def judged(title: str, limits: Limits, columns: dict[str, str], rows: Iterable[Sequence[Any]]) -> "Table":
        """Give each row its light, as its second cell."""
        lit = [[row[0], limits.colour_of(dict(zip(columns, row, strict=True))), *row[1:]] for row in rows]
        first, *others = columns.items()
        return Table(dict([first, ("Light", LIGHT), *others]), lit, title, limits)

    @property
    def records(self) -> list[dict[str, Any]]:
        """Each row's cells by the titles of their columns."""
        return [dict(zip(self.columns, row, strict=True)) for row in self.rows]

    def worst_first(self) -> "Table":
        """Order the rows by their lights, so that a page which cuts the table short shows those that count."""
        return self._replace(rows=sorted(self.rows, key=lambda row: (RED, AMBER, GREEN, GREY).index(row[1])))

    @property
    def shown_limits(self) -> str:
        """The limits in words, such as "Red: PSI ≥ 0.25. Amber: PSI ≥ 0.1."."""

        def written(title: str, sign: str, limit: float | str) -> str:
            return f"{title} {sign} {limit:.0%}" if self.columns[title].endswith("%") else f"{title} {sign} {limit}"

        return " ".join(
            f"{colour.capitalize()}: {', or '.join(' and '.join(written(*each) for each in way) for way in ways)}."
            for colour, ways in ((RED, self.limits.red), (AMBER, self.limits.amber))
            if ways
        )

    def show(self, value: Any, title: str) -> str:
        """Write a cell of this column. A figure gets more digits where rounding would put it on a limit."""
        form = self.columns[title]
        if is_undefined(value):
            return "–"
        if form in (TEXT, LIGHT):
            return str(value)
        if form == P_VALUE and not 0.001 <= value <= 0.999:
            return "< 0.001" if value < 0.001 else "> 0.999"
        form = FIGURE if form == P_VALUE else form
        for limit in (limit for column, _, limit in self.limits.conditions if column == title and limit != value):
            while format(value, form) == format(limit, form):
                form = re.sub(r"\d+", lambda digits: str(int(digits[0]) + 1), form)
        return "∞" if value == math.inf else format(value, form)


class Section(NamedTuple):
    """A part of the page, and a sheet of the workbook. Its parts are paragraphs and tables."""

    title: str
    parts: Sequence[str | Table]


def is_undefined(value: Any) -> bool:
    """Whether a table's cell has nothing to show."""
    return value is None or (isinstance(value, float) and math.isnan(value))
