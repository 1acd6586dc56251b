"""The command that shows each period at several label ages."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rocmonitor.cli.options import ConfigPath, Format, Name, Output, Segment, Since, Until, open_snapshot
from rocmonitor.cli.output import Column, Row, print_rows, print_table, say
from rocmonitor.errors import InputError
from rocmonitor.files import write_file

if TYPE_CHECKING:
    from rocmonitor.periods import Calendar

NO_AGES = (
    "No period in that range has late labels of known age. A live monitor needs no setting; for a backfill, give "
    "labels.known_at or `labels --at`, and evaluate."
)


def vintages(
    name: Name,
    age: Annotated[list[int] | None, typer.Option(metavar="N", help="An age to show, in periods. Repeat it.")] = None,
    since: Since = None,
    until: Until = None,
    segment: Segment = "all",
    plot: Annotated[Path | None, typer.Option(metavar="FILE", help="Draw the charts: .png, .svg or .html.")] = None,
    output: Output = Format.TABLE,
    config: ConfigPath = None,
) -> None:
    """Each period's positive rate and AUC by the age of its labels."""
    from rocmonitor.queries.vintages import VINTAGE_COLUMNS, read_vintages, vintage_rows

    with open_snapshot(name, config) as snapshot:
        found, calendar = read_vintages(snapshot, segment, snapshot.periods(since, until)), snapshot.calendar
        rows = vintage_rows(snapshot, found)
    if not rows:
        raise InputError(NO_AGES)
    if unknown := set(age or ()) - set(found.ages.tolist()):
        raise InputError(f"There is no age {min(unknown)}. The ages go from 0 to {found.ages[-1]}: see --format csv.")
    if plot:
        from rocmonitor.plots.chart import picture_of, side_by_side
        from rocmonitor.report.charts.vintages import vintage_charts

        write_file(plot, picture_of(side_by_side(vintage_charts(found, calendar)), plot, "Vintages"))
        say(f"Wrote {plot}.")
    if output is Format.TABLE:
        _print_by_age(rows, sorted(set(age or found.ages[found.quarters].tolist())), calendar)
    else:
        print_rows([row for row in rows if not age or row["age"] in age], VINTAGE_COLUMNS, output, ())


def _print_by_age(rows: Sequence[Row], ages: list[int], calendar: "Calendar") -> None:
    def cell(rate: float | None, auc: float | None) -> str:
        return "" if rate is None else f"{rate:.2%} " + ("    –" if auc is None else f"{auc:.3f}")

    usual = {str(row["age"]): cell(row["reference_positive_rate"], row["reference_auc"]) for row in rows}
    table = [usual | {"period": "reference"}] if any(usual.values()) else []
    for start, own in groupby(rows, lambda row: row["period_start"]):
        cells = {str(row["age"]): cell(row["positive_rate"], row["auc"]) for row in own}
        table.append(cells | {"period": calendar.show(start)})

    def column(title: str, key: str) -> Column:
        return Column(title, lambda row: row.get(key, ""))

    print_table(table, [column("period", "period"), *(column(f"age {age}\nrate   AUC", str(age)) for age in ages)])
    say("Each age counts the labels known so many periods after the row's own. The AUC is against all other rows.")
