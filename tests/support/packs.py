"""A reader of validation packs, who knows only what they print. Each table is its title, its limits and its rows."""

import html
import operator
import re
from itertools import groupby

import pandas as pd

WORST_FIRST = ["red", "amber", "green"]
SIGNS = {"≥": operator.ge, "≤": operator.le, "<": operator.lt, "is": operator.eq}
CONDITION = re.compile(r"(.+) (≥|≤|<|is) (\S+)")


def tables_of_workbook(book):
    """From each sheet's rows. Blank lines part the blocks, and a table's title and limits have a line each."""
    for rows in book.values():
        for _, block in groupby(rows, lambda row: any(cell is not None for cell in row)):
            block = list(block)
            captions = [row[0] for row in block if all(cell is None for cell in row[1:])]
            if body := block[len(captions) :]:
                width = max(place for row in body for place, cell in enumerate(row) if cell is not None) + 1
                head, *cells = (row[:width] for row in body)
                title, limits, *_ = [*captions, "", ""]
                yield title, limits, pd.DataFrame(cells, columns=[name or "" for name in head], dtype=object)


def tables_of_page(page):
    def texts(tag, source):
        found = re.findall(rf"<{tag}(?: [^>]*)?>(.*?)</{tag}>", source, re.DOTALL)
        return [html.unescape(re.sub("<[^>]+>", "", each)) for each in found]

    for card in re.findall(r'<div class="card table.*?</table>', page, re.DOTALL):
        rows = [texts("td", row) for row in re.findall("<tr>.*?</tr>", card, re.DOTALL) if "<td" in row]
        yield (
            "".join(texts("h3", card)),
            "".join(texts("p", card)),
            pd.DataFrame(rows, columns=texts("th", card) or None),
        )


def assert_lights_follow(tables):
    """Each row's light follows from its table's limits, and each of the summary's from the tables of that name."""
    (_, _, summary), *others = (table for table in tables if "Light" in table[2])
    judged = {check: [] for check in summary["Check"]}
    for title, limits, rows in others:
        for row in rows.to_dict("records"):
            assert row["Light"] == _light(limits, row), (title, limits, row)
            judged[title.partition(",")[0]] += {row["Light"]} - {"not judged"}
    worst = [min(colours, key=WORST_FIRST.index, default="not judged") for colours in judged.values()]
    assert summary["Light"].tolist() == worst


def _light(limits, row):
    ways = [
        (colour.lower(), [CONDITION.fullmatch(condition).groups() for condition in way.split(" and ")])
        for colour, sentence in re.findall(r"(Red|Amber): (.+?)\.(?: |$)", limits)
        for way in sentence.split(", or ")
    ]
    assert ways
    if any(row[column] in (None, "–") for _, way in ways for column, _, _ in way):
        return "not judged"
    for colour, way in ways:
        if all(SIGNS[sign](_value(row[column]), _value(limit)) for column, sign, limit in way):
            return colour
    return "green"


def _value(cell):
    if not isinstance(cell, str) or cell in ("yes", "no"):
        return cell
    number = float(cell.replace("∞", "inf").replace(",", "").strip("<>% "))
    return number / 100 if cell.endswith("%") else number
