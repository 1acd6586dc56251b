"""The columns and facts that each command prints for people: what they want first, in 80 characters."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from rocmonitor.cli.output import Column, Row
from rocmonitor.plots.score_text import show_score
from rocmonitor.report.formatting import awaited_estimate, flagged, incident_word, positives_sent, shown_projection

if TYPE_CHECKING:
    from rocmonitor.periods import Calendar
    from rocmonitor.stats import Point, Roc


def figure(name: str, form: str = ".3f") -> Callable[[Row], str]:
    """Make the function that writes one column of a row, or nothing where it is undefined."""
    return lambda row: "" if row[name] is None else format(row[name], form)


def history_table(calendar: "Calendar", *, with_estimates: bool) -> list[Column]:
    """The columns of `history`, and of the history that `check` prints."""

    def interval(row: Row) -> str:
        if shown_projection(row) is not None:
            return f"{row['projected_auc_low']:.3f}–{row['projected_auc_high']:.3f}"
        if row["auc"] is None:
            return str(row["note"]).partition(";")[0]
        return "" if row["auc_ci_low"] is None else f"{row['auc_ci_low']:.3f}–{row['auc_ci_high']:.3f}"

    def auc(row: Row) -> str:
        """The estimate goes where the AUC will be, or under a young one, as there is no room for a column."""
        if (projected := shown_projection(row)) is not None:
            return f"→{projected:.3f}"
        estimate = awaited_estimate(row) if with_estimates else None
        return "\n".join(filter(None, [figure("auc")(row), "" if estimate is None else f"~{estimate:.3f}"]))

    return [
        Column("period", lambda row: calendar.show(row["period_start"]) + (" " if row["settled"] else "*")),
        Column("rows", figure("row_count", ",")),
        Column("positives", figure("positives", ",")),
        Column("AUC", auc),
        Column("95% interval", interval),
        Column("best\nthreshold", lambda row: show_score(row["best_threshold"])),
        Column("drift", figure("threshold_drift", "+.2g")),
        *([] if calendar.within_day else [Column("PSI", figure("psi", ".2f"))]),
    ]


def alerts_table(calendar: "Calendar") -> list[Column]:
    """The columns of `alerts`."""

    def span(row: Row) -> str:
        return "\n".join(calendar.show(moment) for moment in (row["started_at"], row["resolved_at"]) if moment)

    def state(row: Row) -> str:
        is_past_notice = row["level"] == "notice" and row["resolved_at"]
        return f"notice,\n{incident_word(row)}" if is_past_notice else incident_word(row)

    return [
        Column("from, to", span),
        Column("state", state),
        Column("rule", lambda row: row["rule"]),
        Column("message", lambda row: row["message"], is_text=True),
    ]


def _log_entry(row: Row) -> str:
    author = "" if row["by"] == "rocmonitor" else f"By {row['by']}{': ' if row['note'] else '.'}"
    return "\n".join(filter(None, [row["text"], author + (row["note"] or "")]))


LOG_TABLE = [
    Column("at", lambda row: f"{row['at']:%Y-%m-%d %H:%M}"),
    Column("kind", lambda row: row["kind"]),
    Column("entry", _log_entry, is_text=True),
]


def versions_table(calendar: "Calendar") -> list[Column]:
    """The columns of `versions`."""

    def dates(row: Row) -> str:
        return f"{calendar.show(row['start'])}\n{calendar.show(calendar.start(calendar.period_of(row['end']) - 1))}"

    def lead(own: str, other: str) -> Callable[[Row], str]:
        return lambda row: "" if None in (row[own], row[other]) else f"{row[own] - row[other]:+.3f}"

    return [
        Column("version", lambda row: row["version"], is_text=True),
        Column("from, to", dates),
        Column("share", figure("share", ".0%")),
        Column("threshold", lambda row: show_score(row["threshold"])),
        Column("flagged", figure("flag_rate", ".2%")),
        Column("AUC", lambda row: ("→" if row["is_projected"] else "") + figure("auc")(row)),
        Column("against", lambda row: f"{row['predecessor'] or ''}\n{lead('auc', 'predecessor_auc')(row)}".strip()),
        Column("same\ndays", lead("same_days_auc", "predecessor_same_days_auc")),
    ]


def batches_table(calendar: "Calendar") -> list[Column]:
    """The columns of `batches`, for the batches of scores."""
    return [
        Column("batch", lambda row: f"{row['batch']} (reference)" if row["reference"] else row["batch"], is_text=True),
        Column("rows", figure("row_count", ",")),
        Column("positives", positives_sent),
        Column("from", lambda row: calendar.show(row["first_time"])),
        Column("to", lambda row: calendar.show(row["last_time"])),
    ]


def label_batches_table(calendar: "Calendar") -> list[Column]:
    """The columns of `batches`, for the batches of late labels."""
    return [
        Column("label batch", lambda row: row["batch"], is_text=True),
        Column("labels", figure("label_count", ",")),
        Column("positives", figure("positives", ",")),
        Column("received", lambda row: calendar.show(row["received_at"])),
    ]


def gains_table(higher_is: str) -> list[Column]:
    """The columns of `gains`."""
    return [
        Column("band", figure("band", "d")),
        _threshold_column(higher_is),
        Column("rows", figure("row_count", ",.0f")),
        Column("positives", figure("positives", ",.0f")),
        Column("bad rate", figure("bad_rate", ".2%")),
        Column("lift", figure("lift", ".2f")),
        Column("caught\nso far", figure("tpr", ".1%")),
        Column("KS", figure("ks")),
    ]


def precision_table(higher_is: str) -> list[Column]:
    """The columns of `precision-recall`."""
    return [_threshold_column(higher_is), Column("recall", figure("recall")), Column("precision", figure("precision"))]


def _threshold_column(higher_is: str) -> Column:
    return Column(flagged("", higher_is).strip(), lambda row: show_score(row["threshold"]))


def roc_facts(roc: "Roc", threshold: float | None) -> dict[str, str | None]:
    """The figures of a curve by their titles, with those at the `threshold` in use if there is one."""
    facts: dict[str, str | None] = {"Labels": f"{roc.positives:,} positives, {roc.negatives:,} negatives"}
    facts = ({"Version": roc.version} if roc.version else {}) | facts
    interval = roc.auc_interval()
    if roc.auc is None:
        return facts | {"AUC": "undefined: it takes both positives and negatives"}
    return facts | {
        "AUC": f"{roc.auc:.4f}" + (f" (95% interval {interval[0]:.4f}–{interval[1]:.4f})" if interval else ""),
        "Gini, KS": f"{roc.gini:.4f}, {roc.ks:.4f}",
        "Average precision": f"{roc.average_precision:.4f}",
        "Best threshold": point_facts(roc.best(), roc.higher_is),
        "Threshold in use": None if threshold is None else point_facts(roc.at(threshold), roc.higher_is),
    }


def point_facts(point: "Point | None", higher_is: str) -> str | None:
    """Write a threshold and its rates."""
    if point is None:
        return None
    return f"{flagged(show_score(point.threshold), higher_is)}: {rates(point)}"


def rates(point: "Point") -> str:
    """Write those of a point's rates that are defined."""
    named = {"TPR": point.tpr, "FPR": point.fpr, "precision": point.precision}
    return ", ".join(f"{name} {rate:.3g}" for name, rate in named.items() if rate is not None)


def selection(monitor: str, since: str | None, until: str | None, segment: str) -> str:
    """Name the rows that a command was asked about."""
    parts = [monitor, segment != "all" and f"in {segment}", since and f"from {since}", until and f"before {until}"]
    return " ".join(part for part in parts if part)
