"""The figures that a person wants first, in 80 columns."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from rocmonitor.cli.output import Column, Row

if TYPE_CHECKING:
    from rocmonitor.periods import Calendar
    from rocmonitor.stats import Point, Roc
    from rocmonitor.status import Status

STATES = {"no_data": "without data"}


def figure(name: str, form: str = ".3f") -> Callable[[Row], str]:
    return lambda row: "" if row[name] is None else format(row[name], form)


def score(value: float | None) -> str:
    """Four digits, and more for a probability that would otherwise round to 1."""
    if value is None:
        return ""
    return f"{value:.10g}" if 0.9995 < value < 1 or abs(value) >= 1e4 else f"{value:.4g}"


def history_table(calendar: "Calendar") -> list[Column]:
    def interval(row: Row) -> str:
        if row["auc"] is None:
            return str(row["note"]).partition(";")[0]
        return "" if row["auc_ci_low"] is None else f"{row['auc_ci_low']:.3f}–{row['auc_ci_high']:.3f}"

    return [
        Column("period", lambda row: calendar.show(row["period_start"]) + (" " if row["settled"] else "*")),
        Column("rows", figure("row_count", ",")),
        Column("positives", figure("positives", ",")),
        Column("AUC", figure("auc")),
        Column("95% interval", interval),
        Column("best\nthreshold", lambda row: score(row["best_threshold"])),
        Column("drift", figure("threshold_drift", "+.2g")),
        *([] if calendar.within_day else [Column("PSI", figure("psi", ".2f"))]),
    ]


def alerts_table(calendar: "Calendar") -> list[Column]:
    def span(row: Row) -> str:
        return calendar.show(row["started_at"]) + (
            f"\n{calendar.show(row['resolved_at'])}" if row["resolved_at"] else ""
        )

    return [
        Column("from, to", span),
        Column("state", lambda row: row["state"]),
        Column("rule", lambda row: row["rule"]),
        Column("message", lambda row: row["message"], is_text=True),
    ]


def batches_table(calendar: "Calendar") -> list[Column]:
    return [
        Column("batch", lambda row: row["batch"] + " (reference)" * row["reference"], is_text=True),
        Column("rows", figure("row_count", ",")),
        Column("positives", figure("positives", ",")),
        Column("from", lambda row: calendar.show(row["first_time"])),
        Column("to", lambda row: calendar.show(row["last_time"])),
    ]


def roc_facts(roc: "Roc", threshold: float | None) -> dict[str, str | None]:
    facts: dict[str, str | None] = {"Labels": f"{roc.positives:,} positives, {roc.negatives:,} negatives"}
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
    if point is None:
        return None
    rates = {"TPR": point.tpr, "FPR": point.fpr, "precision": point.precision}
    shown = ", ".join(f"{name} {rate:.3g}" for name, rate in rates.items() if rate is not None)
    return f"score {'≥' if higher_is == 'positive' else '≤'} {score(point.threshold)}: {shown}"


def status_facts(status: "Status", calendar: "Calendar") -> dict[str, str | None]:
    detectable = [f"{drop:.3f} in a {span}" for span, drop in status.detectable.items() if drop is not None]
    rows = {
        "in all": status.row_count,
        "await labels": status.awaiting_labels,
        "repeats left out": status.repeated_rows,
    }
    latest = status.latest_period
    evaluated = f"{status.evaluated_at:%Y-%m-%d %H:%M %Z}" if status.evaluated_at else "never"
    return {
        "Why": status.reason,
        "Latest AUC": f"{status.latest_auc:.3f} ({calendar.show(latest)})" if latest else None,
        "Reference": status.reference,
        "Can detect": f"a drop of {', '.join(detectable)}" if detectable else None,
        "Rows": ", ".join(f"{count:,} {what}" for what, count in rows.items() if count),
        "Unmatched": _counted(
            status.unmatched_labels,
            "labels matched nothing: their id was not scored (at their time, if they have one), or its row was "
            "dropped. If their time is that of the outcome, set labels.match_time = false and add them again.",
        ),
        "Ambiguous": _counted(status.ambiguous_labels, "labels fit several scorings of their id. Give them a time."),
        "Undelivered": _counted(status.undelivered, " ".join(["waiting.", *status.delivery_errors])),
        "Silenced": ", ".join(f"{rule} until {until:%Y-%m-%d %H:%M}" for rule, until in status.silenced.items()),
        "Evaluated": evaluated + ". New data waits for `rocmonitor evaluate`." * status.is_behind,
    }


def _counted(count: int, text: str) -> str | None:
    return f"{count:,} {text}" if count else None
