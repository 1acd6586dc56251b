"""The pack's text and tables as plain values, from which both the page and the workbook are written."""

import json
from collections.abc import Iterable, Sequence
from itertools import groupby, pairwise
from typing import Any

import numpy as np

from rocmonitor.alerts.cutoffs import flags_no_labels
from rocmonitor.alerts.reference import FEWEST_LABELS
from rocmonitor.alerts.wording import show_version
from rocmonitor.plots.score_text import show_score
from rocmonitor.queries import Row
from rocmonitor.queries.tables import read_log
from rocmonitor.queries.validation import Validation
from rocmonitor.queries.vintages import vintage_figures
from rocmonitor.report.formatting import flagged, incident_word
from rocmonitor.report.pack.lights import Check, show_band
from rocmonitor.report.pack.tables import COUNT, FIGURE, P_VALUE, RATE, RATIO, SHARE, TEXT, Section, Table
from rocmonitor.stats import Counters, Roc
from rocmonitor.stats.histogram import EMPTY
from rocmonitor.stats.profile import stability_index
from rocmonitor.stats.uncertainty import auc_test
from rocmonitor.store import settings
from rocmonitor.version import __version__


def read_sections(found: Validation, checks: Sequence[Check]) -> list[Section]:
    """Read the sections in their order, each with its checks first. One that has nothing to say is left out."""
    others = {
        "Population": _population(found),
        "Ranking": _ranking(found),
        "Bands": _bands(found),
        "Calibration": _brier_scores(found),
        "Vintages": _vintages(found),
        "Segments": (),
        "Features": (),
        "Incidents": _incidents(found),
        "Log": _log(found),
        "Method": _method(found),
    }
    sections = []
    for title, rest in others.items():
        parts: list[str | Table] = []
        for check in (check for check in checks if check.section == title):
            parts += [table for table in check.tables if table.rows]
            parts += [check.note] if check.note else []
        sections.append(Section(title, [*parts, *rest]))
    return [section for section in sections if section.parts]


def _population(found: Validation) -> Iterable[str | Table]:
    def row(name: str, counters: Counters, *, has_rate: bool = True) -> list[Any]:
        positives, negatives, unlabelled = counters.histograms
        rate = positives.weight / (positives.weight + negatives.weight or np.nan) if has_rate else None
        counts = positives.count, negatives.count, unlabelled.count, counters.barred_count, counters.unscored
        return [name, counters.row_count, *counts, rate]

    word, young = found.config.calendar.word, [each for each in found.periods if each not in found.settled]
    rows = [row(f"Settled: {found.show_span(found.settled)}", found.settled_counters)] if found.settled else []
    if young:
        rows.append(row(f"Young or open: {found.show_span(young)}", found.pooled(young), has_rate=False))
    if found.reference_counters:
        rows.append(row("Reference", found.reference_counters))
    counts = dict.fromkeys(["Rows", "Positives", "Negatives", "Unlabelled", "Left out", "Unscored"], COUNT)
    yield Table({"": TEXT, **counts, "Positive rate": RATE}, rows, "Rows")
    if found.config.version:
        yield (
            "Each version has its own scale, so only these counts are of all versions. Figures that need labels are of "
            f"{show_version(found.settled_counters.version)}, and those of the scores alone are of "
            f"{show_version(found.counters.version)}, which had most rows. For another, choose the segment "
            f"{found.config.segment_of('NAME')}."
        )
    if any(left_out for *_, left_out, _, _ in rows):
        yield (
            "Rows are left out of the rates if `labels.never` names them, or if they lie past the cut-off. To compare "
            "like with like, the reference’s are too, even where it has their outcomes."
        )
    if young:
        yield (
            f"An open {word} has not ended, and a young one still awaits labels. Early labels are no fair sample, so "
            "they are compared only at equal age."
        )


def _ranking(found: Validation) -> Iterable[str | Table]:
    _, roc, reference = found.ranked
    if roc.auc is not None:
        rows = [
            [name, each.auc, *(each.auc_interval() or ()), each.gini, each.ks, each.average_precision]
            for name, each in ((found.show_span(found.settled), roc), ("Reference", reference))
            if each
        ]
        figures = dict.fromkeys(["AUC", "95% from", "to", "Gini", "KS", "Average precision"], FIGURE)
        yield Table({"": TEXT, **figures}, rows, "Gini and KS")
    if found.ranked.change and reference and reference.auc and roc.auc and roc.auc_se:
        statistic, p_value = auc_test(reference.auc, roc.auc, roc.auc_se)
        columns = {"Initial AUC": ".4f", "Current AUC": ".4f", "Standard error": ".4f", "Statistic": FIGURE}
        test = ["The ECB’s AUC test", reference.auc, roc.auc, roc.auc_se, statistic, p_value]
        yield Table({"": TEXT, **columns, "One-sided p": P_VALUE}, [test])
        yield "That test takes the reference’s AUC as fixed. The light’s also allows for its sampling error."
    if rows := list(_thresholds(found)):
        rates = dict.fromkeys(["Rows flagged", "Positives caught", "Negatives flagged"], RATE)
        yield Table({"Threshold": TEXT, "Applied to": TEXT, **rates}, rows, "Thresholds")
        if found.label_cutoff is not None:
            yield "What a threshold catches is unknown where the rows that it flags get no label."


def _thresholds(found: Validation) -> Iterable[list[Any]]:
    config, baseline = found.config, found.baseline

    def row(threshold: float, name: str, everything: Counters, settled: Counters) -> list[Any]:
        share = Roc(everything.scores, EMPTY, config.higher_is).at(threshold).tpr
        point = settled.roc(config.higher_is).at(threshold)
        is_unseen = flags_no_labels(threshold, found.label_cutoff_of(everything), config.higher_is)
        rates = (None, None) if is_unseen else (point.tpr, point.fpr)
        return [flagged(show_score(threshold), config.higher_is), name, share, *rates]

    young = [each for each in found.periods if each not in found.settled]
    for periods in (found.settled, young) if config.threshold_column else ():
        for (version, own), part in found.pooled(periods).parts:
            if own is not None:
                name = ", ".join(filter(None, [version, found.show_span(periods)]))
                yield row(own, name, part, Counters() if periods is young else part)
    for threshold, group in groupby(found.judged, lambda each: config.threshold_in(each.period)):
        if threshold is None:
            continue
        for is_settled, same in groupby(group, lambda each: each in found.settled):
            periods = list(same)
            counters = found.pooled(periods)
            yield row(threshold, found.show_span(periods), counters, counters if is_settled else Counters())
        if baseline and found.has_reference_scale(found.settled_counters):
            yield row(threshold, "Reference", baseline.counters, baseline.counters)


def _bands(found: Validation) -> Iterable[str | Table]:
    baseline, (_, roc, reference) = found.baseline, found.ranked
    if baseline is None or baseline.profile.psi(found.counters) is None:
        return
    if not all(baseline.has_scale_of(rows) for rows in (found.counters, found.settled_counters) if rows.row_count):
        return
    edges = baseline.profile.edges
    shares, usual = (baseline.profile.shares(counters) for counters in (found.counters, baseline.counters))
    in_both = np.where(shares * usual > 0, shares, np.nan)
    table: dict[str, Any] = {
        "Scores": [show_band(low, high) for low, high in pairwise(edges.tolist())],
        "Share of rows": shares,
        "In the reference": usual,
        "PSI": stability_index(in_both[:, None], usual[:, None]),
    }
    is_rising = roc.higher_is == "positive"
    table = {title: column[::-1] if is_rising else column for title, column in table.items()}
    # A band holds its lower edge, so where low scores are flagged its threshold lies just under the next edge.
    thresholds = (edges[1:-1] if is_rising else np.nextafter(edges[1:-1], -np.inf)).tolist()
    gains = roc.gains(thresholds)
    table |= {"Positives": gains["positives"], "Positive rate": gains["bad_rate"]}
    table["Rate in the reference"] = reference.gains(thresholds)["bad_rate"] if reference else [None] * len(gains)
    table |= {"Lift": gains["lift"], "Caught so far": gains["tpr"], "KS": gains["ks"]}
    forms = [TEXT, SHARE, SHARE, FIGURE, COUNT, RATE, RATE, RATIO, SHARE, FIGURE]
    rows = [row for row in zip(*table.values(), strict=True) if row[1] or row[2]]
    yield Table(dict(zip(table, forms, strict=True)), rows, "The reference’s deciles, the riskiest first")
    note = f"Shares and the PSI are of all scored rows of {found.show_span(found.periods)}."
    yield note + (f" The rest is of the labelled rows of {found.show_span(found.settled)}." if found.settled else "")
    if np.any((shares > 0) != (usual > 0)):
        yield "A band that is empty on one side has no PSI of its own. The total gives it half a row."


def _brier_scores(found: Validation) -> Iterable[str | Table]:
    _, roc, reference = found.ranked
    if found.has_stated_rates:
        sides = (found.show_span(found.settled), roc), ("Reference", reference)
        yield Table(
            {"": TEXT, "Brier score": ".5f"}, [[name, each.brier] for name, each in sides if each], "Brier score"
        )


def _vintages(found: Validation) -> Iterable[str | Table]:
    if (vintages := found.vintages) is None:
        return
    calendar, places = found.config.calendar, vintages.quarters
    lines = {calendar.show_periods(period, period): sums for period, sums in vintages.periods.items()}
    if usual := vintages.reference_periods:
        lines = {f"Usual: {calendar.show_periods(usual[0], usual[-1])}": vintages.reference} | lines
    rows = [[name, *(rate for rate, _ in vintage_figures(sums[places]))] for name, sums in lines.items()]
    columns = {calendar.word.capitalize(): TEXT} | {f"Age {age}": RATE for age in vintages.ages[places]}
    if rows := [row for row in rows if row[1] is not None]:
        yield Table(columns, rows, f"The share known to be positive, by age in {calendar.word}s")


def _incidents(found: Validation) -> Iterable[str | Table]:
    def cells(row: Row) -> list[str | None]:
        ended = row["resolved_at"] and show(row["resolved_at"])
        return [show(row["started_at"]), ended, incident_word(row), row["message"]]

    show, columns = found.snapshot.calendar.show, dict.fromkeys(["Opened", "Ended", "State now", "Message"], TEXT)
    for level, title in (("alert", "Alerts"), ("notice", "Notices")):
        if rows := [cells(row) for row in found.review.real_incidents if row["level"] == level]:
            yield Table(columns, rows, title)


def _log(found: Validation) -> Iterable[str | Table]:
    """What was done after the range is listed too, as it may have restated the range."""
    _, _, since, until = found.review.selection
    entries, columns = read_log(found.snapshot, since), dict.fromkeys(["At", "Kind", "By", "Note", "Entry"], TEXT)
    of_range = read_log(found.snapshot, since, until)
    standing = read_log(found.snapshot, None, since, ["state"])[-1:] if since else []
    said = ("message", "delivery", "state")
    tables = {
        "What people did, from the start of the range until today": [row for row in entries if row["kind"] not in said],
        "What the monitor said at the time": standing + [row for row in of_range if row["kind"] in said],
    }
    for title, rows in tables.items():
        if rows:
            cells = [[f"{row['at']:%Y-%m-%d %H:%M}", row["kind"], row["by"], row["note"], row["text"]] for row in rows]
            yield Table(columns, cells, title)


def _method(found: Validation) -> Iterable[str | Table]:
    yield (
        "The AUC is the chance that a positive is ranked as riskier than a negative, and Gini is 2 × AUC − 1. Its "
        "standard error is DeLong’s. Figures pool the periods, so the reference’s AUC can differ a little from the "
        "mean of its periods, which the chart and the alerts use. They are read from histograms, which are exact up "
        "to 2,048 distinct scores a label."
    )
    yield (
        "A row is green unless it meets a limit over its table, and is not judged if it lacks a figure that the "
        "limits name. A check’s light is the worst of its judged rows. The limits are this tool’s own, and no "
        "regulation’s."
    )
    yield (
        "Tests take rows as independent. Each p is two-sided, and an adjusted p is multiplied by the number of rows "
        "that its table tests. The Jeffreys p is one-sided: near 0 there were more positives than expected, and near 1 "
        f"fewer. Rows get no p unless they have, or should have, {FEWEST_LABELS} of each label. An odds ratio is the "
        "observed odds of a positive over the expected ones."
    )
    state = found.snapshot.state
    evaluated = found.snapshot.local(state.evaluated_at if state else None)
    keys = {"period": found.config.period, "timezone": found.config.timezone} | settings.to_store(found.config)
    shown = "; ".join(f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in keys.items())
    facts = {"Settings": shown, "Last evaluated": evaluated and f"{evaluated:%Y-%m-%d %H:%M %Z}"}
    yield Table({"": TEXT, " ": TEXT}, [*facts.items(), ("Version", f"rocmonitor {__version__}")])
