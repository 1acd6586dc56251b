"""The pack's text and tables as plain values, from which both the page and the workbook are written."""

import json
from collections.abc import Iterable, Sequence
from itertools import groupby, pairwise
from typing import Any, NamedTuple

import numpy as np

from rocmonitor.alerts.cutoffs import flags_no_labels
from rocmonitor.plots.score_text import show_score
from rocmonitor.queries.validation import Validation
from rocmonitor.queries.vintages import ROW_COUNT, vintage_figures
from rocmonitor.report.formatting import counted, flagged, incident_word
from rocmonitor.report.pack.lights import psi_colour, ranking_colour
from rocmonitor.stats import Counters, Roc
from rocmonitor.stats.histogram import EMPTY
from rocmonitor.stats.profile import stability_index
from rocmonitor.stats.uncertainty import auc_test
from rocmonitor.store import settings
from rocmonitor.version import __version__

# How a column is written. A number's form is its format in Python.
TEXT, LIGHT, P_VALUE, COUNT, RATE, FIGURE, CHANGE = "text", "light", "p", ",.0f", ".2%", ".3f", "+.3f"


class Table(NamedTuple):
    """Rows of text and numbers. `columns` gives each title its form. None and NaN stand for undefined."""

    columns: dict[str, str]
    rows: Sequence[Sequence[Any]]


class Section(NamedTuple):
    """A part of the page, and a sheet of the workbook. Its parts are paragraphs and tables."""

    title: str
    parts: Sequence[str | Table]


def is_undefined(value: Any) -> bool:
    """Whether a table's cell has nothing to show."""
    return value is None or (isinstance(value, float) and np.isnan(value))


def read_sections(found: Validation) -> list[Section]:
    """Read the sections in their order. One that has nothing to say is left out."""
    readers = {
        "Population": _population,
        "Ranking": _ranking,
        "Bands": _bands,
        "Calibration": _calibration,
        "Features": _features,
        "Vintages": _vintages,
        "Segments": _segments,
        "Incidents": _incidents,
        "Method": _method,
    }
    return [Section(title, parts) for title, read in readers.items() if (parts := list(read(found)))]


def _population(found: Validation) -> Iterable[str | Table]:
    def row(name: str, counters: Counters) -> list[Any]:
        positives, negatives, unlabelled = counters.histograms
        rate = positives.weight / (positives.weight + negatives.weight or np.nan)
        return [name, counters.row_count, positives.count, negatives.count, unlabelled.count, counters.unscored, rate]

    word, young = found.config.calendar.word, [each for each in found.periods if each not in found.mature]
    rows = [row(f"Mature: {counted(len(found.mature), word)}", found.mature_counters)]
    if young:
        rows.append([*row(f"Immature: {counted(len(young), word)}", found.pooled(young))[:-1], None])
    if found.baseline:
        rows.append(row("Reference", found.baseline.counters))
    counts = dict.fromkeys(["Rows", "Positives", "Negatives", "Unlabelled", "Unscored"], COUNT)
    yield Table({"": TEXT, **counts, "Positive rate": RATE}, rows)
    if young:
        yield (
            f"An immature {word} has not ended, or still awaits labels. Early labels are no fair sample, so it counts "
            "only in the figures that need none."
        )


def _ranking(found: Validation) -> Iterable[str | Table]:
    _, roc, reference = found.ranked
    if roc.auc is not None:
        rows = [
            [name, each.auc, *(each.auc_interval() or ()), each.gini, each.ks, each.average_precision]
            for name, each in (("This range", roc), ("Reference", reference))
            if each
        ]
        figures = dict.fromkeys(["AUC", "95% from", "to", "Gini", "KS", "Average precision"], FIGURE)
        yield Table({"": TEXT, **figures}, rows)
    if found.ranked.change and reference and reference.auc and roc.auc and roc.auc_se:
        statistic, p_value = auc_test(reference.auc, roc.auc, roc.auc_se)
        columns = {"Initial AUC": ".4f", "Current AUC": ".4f", "Standard error": ".4f", "Statistic": FIGURE}
        test = ["The ECB’s AUC test", reference.auc, roc.auc, roc.auc_se, statistic, p_value]
        yield Table({"": TEXT, **columns, "One-sided p": P_VALUE}, [test])
        yield "That test takes the reference’s AUC as fixed. The summary’s also allows for its sampling error."
    if rows := list(_thresholds(found)):
        rates = dict.fromkeys(["Rows flagged", "Positives caught", "Negatives flagged"], RATE)
        yield Table({"Threshold": TEXT, "Applied to": TEXT, **rates}, rows)
        if found.label_cutoff is not None:
            yield "What a threshold catches is unknown where the rows that it flags get no label."


def _thresholds(found: Validation) -> Iterable[list[Any]]:
    config, baseline = found.config, found.baseline

    def row(threshold: float, name: str, everything: Counters, mature: Counters) -> list[Any]:
        share = Roc(everything.scores, EMPTY, config.higher_is).at(threshold).tpr
        point = mature.roc(config.higher_is).at(threshold)
        is_unseen = flags_no_labels(threshold, found.label_cutoff, config.higher_is)
        rates = (None, None) if is_unseen else (point.tpr, point.fpr)
        return [flagged(show_score(threshold), config.higher_is), name, share, *rates]

    for threshold, group in groupby(found.periods, lambda each: config.threshold_in(each.period)):
        if threshold is not None:
            periods = list(group)
            mature = found.pooled([each for each in periods if each in found.mature])
            yield row(threshold, found.show_span(periods), found.pooled(periods), mature)
            if baseline:
                yield row(threshold, "Reference", baseline.counters, baseline.counters)


def _bands(found: Validation) -> Iterable[str | Table]:
    baseline, (_, roc, reference) = found.baseline, found.ranked
    if baseline is None or baseline.profile.psi(found.counters) is None:
        return
    edges = baseline.profile.edges
    shares, usual = (baseline.profile.shares(counters) for counters in (found.counters, baseline.counters))
    in_both = np.where(shares * usual > 0, shares, np.nan)
    table: dict[str, Any] = {
        "Scores": [_show_band(low, high) for low, high in pairwise(edges.tolist())],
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
    forms = [TEXT, ".1%", ".1%", FIGURE, COUNT, RATE, RATE, ".2f", ".1%", FIGURE]
    yield "The reference’s deciles, the riskiest first. Shares are of all scored rows, and rates of the labelled ones."
    rows = [row for row in zip(*table.values(), strict=True) if row[1] or row[2]]
    yield Table(dict(zip(table, forms, strict=True)), rows)
    if np.any((shares > 0) != (usual > 0)):
        yield "A band that is empty on one side has no PSI of its own. The summary’s gives it half a row."


def _show_band(low: float, high: float) -> str:
    if np.nextafter(low, np.inf) == high:
        return show_score(low)
    if low == -np.inf:
        return "all" if high == np.inf else f"under {show_score(high)}"
    return f"{show_score(low)} and over" if high == np.inf else f"{show_score(low)} to {show_score(high)}"


def _calibration(found: Validation) -> Iterable[str | Table]:
    _, roc, reference = found.ranked
    expectations: dict[str, Roc | None] = {"Scores state": None} if found.has_stated_rates else {}
    expectations |= {"Reference gave": reference} if found.ranked.change else {}
    if not expectations:
        return
    columns = {"Band, the riskiest first": TEXT, "Rows": COUNT, "Positives": COUNT, "Observed": RATE}
    for name in expectations:
        columns |= {name: RATE, f"p ({name.lower()})": P_VALUE}

    def rows_of(bands: int | list[float]) -> Iterable[list[Any]]:
        tables = [roc.calibration(bands, each).itertuples() for each in expectations.values()]
        for first, *others in zip(*tables, strict=True):
            name = flagged(show_score(first.threshold), roc.higher_is) if bands else "All"
            tests = [value for band in (first, *others) for value in (band.expected_rate, band.p_value)]
            yield [name, first.row_count, first.positives, first.observed_rate, *tests]

    yield "p is the Jeffreys test’s: near 0 there were more positives than expected, and near 1 fewer."
    yield Table(columns, [*rows_of(10), *rows_of([])])
    if found.has_stated_rates:
        briers = [[name, each.brier] for name, each in (("This range", roc), ("Reference", reference)) if each]
        yield Table({"": TEXT, "Brier score": ".5f"}, briers)


def _features(found: Validation) -> Iterable[str | Table]:
    shares = {"missing_share": "Missing", "reference_missing_share": "Missing in the reference"}
    shares |= {"out_of_range_share": "Out of range", "new_share": "New values"}
    rows = [
        [row["name"], psi_colour(row["psi"]), row["psi"], *map(row.get, shares), ", ".join(row["new_values"][:3])]
        for row in found.features
    ]
    if rows:
        rates = dict.fromkeys(shares.values(), RATE)
        yield Table({"Feature": TEXT, "": LIGHT, "PSI": FIGURE, **rates, "Such as": TEXT}, rows)


def _vintages(found: Validation) -> Iterable[str | Table]:
    if (vintages := found.vintages) is None:
        return
    sums = np.array(list(vintages.periods.values()))
    reached = np.count_nonzero(~np.isnan(sums[..., ROW_COUNT]), axis=0)
    now, usual = vintage_figures(np.nansum(sums, axis=0)), vintage_figures(vintages.reference)
    rows = [
        [int(vintages.ages[at]), int(reached[at]), now[at][0], usual[at][0], now[at][1], usual[at][1]]
        for at in vintages.quarters
        if reached[at]
    ]
    yield "The positives known by each age, against all other rows. Immature periods count as far as they have come."
    columns = {f"Age in {found.config.calendar.word}s": COUNT, "Periods that old": COUNT, "Positive rate": RATE}
    yield Table(columns | {"Rate in the reference": RATE, "AUC": FIGURE, "AUC in the reference": FIGURE}, rows)


def _segments(found: Validation) -> Iterable[str | Table]:
    tests, rows = sum(each.change is not None for each in found.segments), []
    for each in found.segments:
        (name, roc, reference), change = each, each.change
        figures = [roc.auc if each.has_enough_labels else None, reference and reference.auc]
        figures += [change.difference, change.p_value] if change else [None, None]
        rows.append([name, ranking_colour(each, tests), roc.positives + roc.negatives, roc.positives, *figures])
    if rows:
        columns = {"Segment": TEXT, "": LIGHT, "Labelled rows": COUNT, "Positives": COUNT, "AUC": FIGURE}
        yield Table(columns | {"In its reference": FIGURE, "Change": CHANGE, "p": P_VALUE}, rows)


def _incidents(found: Validation) -> Iterable[str | Table]:
    show = found.snapshot.calendar.show
    rows = [
        [show(row["started_at"]), row["resolved_at"] and show(row["resolved_at"]), incident_word(row), row["message"]]
        for row in found.review.real_incidents
    ]
    if rows:
        yield Table(dict.fromkeys(["Opened", "Ended", "State now", "Message"], TEXT), rows)


def _method(found: Validation) -> Iterable[str | Table]:
    yield (
        "The AUC is the chance that a positive is ranked as riskier than a negative, and Gini is 2 × AUC − 1. Its "
        "standard error is DeLong’s. Figures pool the periods, so the reference’s AUC can differ a little from the "
        "mean of its periods, which the chart and the alerts use. They are read from histograms, which are exact up "
        "to 2,048 distinct scores a label. Tests take rows as independent, and those of the summary are two-sided. "
        "The lights’ limits are this tool’s own, and no regulation’s."
    )
    state = found.snapshot.state
    evaluated = found.snapshot.local(state.evaluated_at if state else None)
    keys = {"period": found.config.period, "timezone": found.config.timezone} | settings.to_store(found.config)
    shown = "; ".join(f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in keys.items())
    facts = {"Settings": shown, "Last evaluated": evaluated and f"{evaluated:%Y-%m-%d %H:%M %Z}"}
    yield Table({"": TEXT, " ": TEXT}, [*facts.items(), ("Version", f"rocmonitor {__version__}")])
