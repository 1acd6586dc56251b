"""The pack's tables as a workbook, with a sheet for each section and numbers at full precision."""

import io
import math
from typing import Any

from rocmonitor.errors import escaped, needs_extra
from rocmonitor.report.pack.contents import Pack
from rocmonitor.report.pack.tables import COUNT, LIGHT, P_VALUE, RATE, SHARE, TEXT, Table, is_undefined

with needs_extra("excel", "Writing a workbook"):
    from openpyxl import Workbook
    from openpyxl.styles import Alignment, Font, PatternFill

NUMBER_FORMATS = {COUNT: "#,##0", P_VALUE: "[<0.001]0.0E+00;0.000", SHARE: "0.0%", RATE: "0.00%"}
FILLS = {"red": "FCE9E7", "amber": "FDF1D8", "green": "E1F3E7"}
NARROWEST, WIDEST = 10, 70


def workbook(pack: Pack) -> bytes:
    """Write the file's content."""
    book = Workbook()
    book.remove(book.active)
    for section in pack.sections:
        sheet = book.create_sheet(section.title)
        heading = [pack.title, pack.verdict] if section is pack.sections[0] else []
        line = 1
        for part in [*heading, *section.parts]:
            if isinstance(part, Table):
                if part.title:
                    _put(sheet.cell(line, 1), part.title).font = Font(bold=True, size=12)
                    line += 1
                if part.shown_limits:
                    _put(sheet.cell(line, 1), part.shown_limits)
                    line += 1
                _put_table(sheet, line, part)
                line += len(part.rows) + 2
            else:
                _put(sheet.cell(line, 1), part).font = Font(bold=part in heading)
                line += 2
    content = io.BytesIO()
    book.save(content)
    return content.getvalue()


def _put_table(sheet: Any, line: int, table: Table) -> None:
    for place, (title, form) in enumerate(table.columns.items()):
        head = _put(sheet.cell(line, place + 1), title)
        head.font, head.alignment = Font(bold=True), Alignment("left" if form in (TEXT, LIGHT) else "right")
        for offset, row in enumerate(table.rows, start=1):
            cell = _put(sheet.cell(line + offset, place + 1), row[place])
            cell.alignment = Alignment(vertical="top", wrap_text=form == TEXT)
            cell.number_format = "@" if form in (TEXT, LIGHT) else NUMBER_FORMATS.get(form, "0.0000")
            if form == LIGHT and row[place] in FILLS:
                cell.fill = PatternFill("solid", FILLS[row[place]])
        longest = max(len(text) for text in (title, *(row[place] for row in table.rows)) if isinstance(text, str))
        column = sheet.column_dimensions[head.column_letter]
        column.width = min(max(column.width, longest + 2, NARROWEST), WIDEST)


def _put(cell: Any, value: Any) -> Any:
    value = "∞" if value == math.inf else value  # a workbook has no such number
    if isinstance(value, str):
        cell.value = escaped(value)
        cell.data_type = "s"  # or text that starts with = would be a formula
    elif not is_undefined(value):
        cell.value = value
    return cell
