"""The checks that head the pack. A check's light is the worst in its tables, whose limits are printed with them.

A test on many rows finds gaps that do not matter, and a gap on few rows may be chance. So a light needs both.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rocmonitor.alerts.reference import FEWEST_LABELS
from rocmonitor.plots.score_text import show_score
from rocmonitor.queries.validation import Ranked, Validation
from rocmonitor.queries.vintages import POSITIVE_COUNT, ROW_COUNT, AtEqualAge, vintage_figures
from rocmonitor.report.formatting import counted
from rocmonitor.report.pack.tables import (
    AMBER,
    CHANGE,
    COUNT,
    FIGURE,
    GREEN,
    GREY,
    P_VALUE,
    RATE,
    RATIO,
    RED,
    SHARE,
    TEXT,
    WORST_FIRST,
    Limits,
    Table,
)
from rocmonitor.stats import Roc
from rocmonitor.stats.calibration import jeffreys_against_a_sample

FEWEST_SCORES = 100
ODDS, ADJUSTED = "Odds ratio", "Adjusted p"


def _auc_limits(p_value: str) -> Limits:
    return Limits(
        red=[[("Change", "≤", -0.03), (p_value, "<", 0.01)]], amber=[[("Change", "≤", -0.01), (p_value, "<", 0.05)]]
    )


# Fewer positives than expected do less harm, so they are never red.
OUTCOME_LIMITS = Limits(
    red=[[(ODDS, "≥", 1.25), ("p", "<", 0.01)]],
    amber=[[(ODDS, "≥", 1.1), ("p", "<", 0.05)], [(ODDS, "≤", 0.91), ("p", "<", 0.05)]],
)
BAND_LIMITS = Limits(amber=[[(ODDS, "≥", 1.5), (ADJUSTED, "<", 0.01)], [(ODDS, "≤", 0.67), (ADJUSTED, "<", 0.01)]])
YOUNG_LIMITS = Limits(amber=BAND_LIMITS.amber[:1])
SCORE_LIMITS = Limits(red=[[("PSI", "≥", 0.25)]], amber=[[("PSI", "≥", 0.1)]])
FEATURE_LIMITS = Limits(
    red=[[("Likely cause", "is", "yes"), ("PSI", "≥", 0.25)]],
    amber=[[("Likely cause", "is", "yes")], [("Incidents", "≥", 1)], [("PSI", "≥", 0.1)]],
)
ROW_LIMITS = Limits(red=[[("Share", "≥", 0.25)]], amber=[[("Share", "≥", 0.05)]])
PERIOD_LIMITS = Limits(amber=ROW_LIMITS.amber)
INCIDENT_LIMITS = Limits(red=[[("Alerts open at the end", "≥", 1)]], amber=[[("Alerts", "≥", 1)]])


class Check(NamedTuple):
    """One line of the summary, and the tables behind it, which go in the `section` of that title."""

    name: str
    section: str
    dates: str
    finding: str
    tables: Sequence[Table]
    note: str = ""  # on how to read the tables

    @property
    def colour(self) -> str:
        """The worst light among the rows that can be judged."""
        lights = [row[1] for table in self.tables for row in table.rows if row[1] != GREY]
        return min(lights, key=WORST_FIRST.index, default=GREY)


def read_checks(found: Validation) -> list[Check]:
    """Judge the range. A check that does not apply to this monitor is left out."""
    checks = [
        _ranking(found),
        _outcomes(found),
        _stated(found),
        _young_outcomes(found),
        _segments(found),
        _stability(found),
        _features(found),
        _completeness(found),
        _incidents(found),
    ]
    return [check for check in checks if check]


def verdict(checks: list[Check]) -> tuple[str, str]:
    """The worst colour, and a sentence that names the checks that are not green."""
    sentences = []
    for colour in (RED, AMBER, GREY):
        if names := [check.name.lower() for check in checks if check.colour == colour]:
            sentences.append(f"{colour.capitalize()}: {', '.join(names)}.")
    worst = min((check.colour for check in checks), key=WORST_FIRST.index)
    return worst, " ".join(sentences) or "Every check is green."


def show_band(low: float, high: float, *, holds_low: bool = True) -> str:
    """Name the scores between two edges, of which the band holds one."""
    if np.nextafter(low, np.inf) == high:
        return show_score(low if holds_low else high)
    lower, upper = show_score(low), show_score(high)
    if low == -np.inf:
        return "all" if high == np.inf else f"under {upper}" if holds_low else f"{upper} and under"
    if high == np.inf:
        return f"{lower} and over" if holds_low else f"over {lower}"
    return f"{lower} to under {upper}" if holds_low else f"over {lower} to {upper}"


def _why_not_judged(found: Validation) -> str | None:
    roc = found.ranked.roc
    if not found.settled:
        return f"No {found.config.calendar.word} has settled yet, as labels are still awaited."
    if not found.ranked.has_enough_labels:
        return f"There are too few labels: {counted(roc.positives, 'positive')}, {counted(roc.negatives, 'negative')}."
    if found.ranked.reference is None:
        return "There is no reference with labels yet."
    return "These periods are the reference." if found.in_reference(found.settled) == len(found.settled) else None


def _auc_cells(ranked: Ranked, *, is_judged: bool) -> list[Any]:
    """The positives, the AUC, the reference's, the change and its p-value."""
    (_, roc, reference), change = ranked, ranked.change if is_judged else None
    cells = [roc.positives, roc.auc if ranked.has_enough_labels else None, reference and reference.auc]
    return cells + ([change.difference, change.p_value] if change else [None, None])


OTHER_SCALE = "The reference is of another version, whose scores have another scale."
AUC_COLUMNS = {"Positives": COUNT, "AUC": FIGURE, "In the reference": FIGURE, "Change": CHANGE, "p": P_VALUE}


def _ranking(found: Validation) -> Check:
    (_, roc, reference), reason, dates = found.ranked, _why_not_judged(found), found.show_span(found.settled)
    rows = [[dates, *_auc_cells(found.ranked, is_judged=not reason)]] if found.settled else []
    table = Table.judged("Ranking", _auc_limits("p"), {"Dates": TEXT, **AUC_COLUMNS}, rows)
    figures = f"AUC {roc.auc:.3f}, Gini {roc.gini:.3f}, KS {roc.ks:.3f}. " if found.ranked.has_enough_labels else ""
    if reason:
        return Check(table.title, "Ranking", dates, figures + reason, [table])
    assert reference
    finding = f"{figures}The reference’s AUC is {reference.auc:.3f}: {_quoted(table, 'a change of', 'Change')}."
    return Check(table.title, "Ranking", dates, finding, [table])


def _quoted(table: Table, words: str, title: str) -> str:
    """A figure of the table's first row with its p-value, in the digits of the table."""
    row = table.records[0]
    p_value = table.show(row["p"], "p")
    return f"{words} {table.show(row[title], title)} (p {p_value if p_value[0] in '<>' else '= ' + p_value})"


def _segments(found: Validation) -> Check | None:
    if not found.segments:
        return None
    reason = _why_not_judged(found)
    rows = [[each.segment, *_auc_cells(each, is_judged=not reason)] for each in found.segments]
    columns = {"Segment": TEXT, **AUC_COLUMNS, ADJUSTED: P_VALUE}
    table = Table.judged("Segments", _auc_limits(ADJUSTED), columns, _with_adjusted_p(rows)).worst_first()
    judged = [row for row in table.records if row["Light"] != GREY]
    finding = reason or "None has a reference and enough labels."
    if judged:
        worst, lit = judged[0], sum(row["Light"] != GREEN for row in judged)
        finding = f"The AUC fell past a limit in {lit or 'none'} of the {len(judged):,} that can be judged."
        if worst["Change"] < 0:
            fall = f"from {worst['In the reference']:.3f} to {worst['AUC']:.3f}"
            finding += f" {'The worst is' if lit else 'Its largest fall is in'} {worst['Segment']}, {fall}."
    return Check(table.title, "Segments", found.show_span(found.settled), finding, [table])


def _with_adjusted_p(rows: list[list[Any]]) -> list[list[Any]]:
    """Add Bonferroni's p-value to rows that end in their own."""
    tests = sum(row[-1] is not None for row in rows)
    return [[*row, None if row[-1] is None else min(row[-1] * tests, 1.0)] for row in rows]


def _outcomes(found: Validation) -> Check:
    name, has_scale = "Outcomes against the reference", found.has_reference_scale(found.settled_counters)
    if reason := _why_not_judged(found) or (None if has_scale else OTHER_SCALE):
        return Check(name, "Calibration", found.show_span(found.settled), reason, [])
    check = _calibration(found, name, found.ranked.reference)
    return check._replace(
        note="The expected rate is what these rows would have, at the reference’s rate for each score."
    )


def _stated(found: Validation) -> Check | None:
    if not found.has_stated_rates:
        return None
    check, reference = _calibration(found, "Outcomes against the scores", None), found.ranked.reference
    if check.colour != GREEN and reference and found.has_reference_scale(found.settled_counters):
        then = reference.calibration([]).iloc[0]
        rates = f"{then.observed_rate:.2%} were positive where its scores stated {then.expected_rate:.2%}"
        check = check._replace(finding=f"{check.finding} In the reference, {rates}.")
    return check._replace(note="The expected rate is the one that the scores state.")


def _calibration(found: Validation, name: str, reference: Roc | None) -> Check:
    """Judge all rows together and then each band, as gaps in opposite directions cancel out."""
    roc, dates = found.ranked.roc, found.show_span(found.settled)
    columns = {"Rows": COUNT, "Positives": COUNT, "Observed": RATE, "Expected": RATE, ODDS: RATIO}
    columns |= {"Jeffreys p": P_VALUE, "p": P_VALUE}

    def cells(band: Any) -> list[Any]:
        counts, rates = [band.row_count, band.positives], [band.observed_rate, band.expected_rate]
        return [*counts, *rates, _odds_ratio(*rates), band.p_value, _two_sided(band.p_value, band.row_count, *rates)]

    (everything,) = roc.calibration([], reference).itertuples()  # with no threshold between bands, there is only one
    whole = Table.judged(name, OUTCOME_LIMITS, {"Dates": TEXT, **columns}, [[dates, *cells(everything)]])
    tested, is_rising = roc.calibration(10, reference), roc.higher_is == "positive"
    edges = [np.inf if is_rising else -np.inf, *tested["threshold"][:-1], -np.inf if is_rising else np.inf]
    rows = [
        [show_band(*sorted(edges[at : at + 2]), holds_low=is_rising), *cells(band)]
        for at, band in enumerate(tested.itertuples())
    ]
    columns = {"Scores": TEXT, **columns, ADJUSTED: P_VALUE}
    bands = Table.judged(f"{name}, by band", BAND_LIMITS, columns, _with_adjusted_p(rows))
    finding = f"{everything.observed_rate:.2%} were positive, where {everything.expected_rate:.2%} were expected"
    finding += f": {_quoted(whole, 'an odds ratio of', ODDS)}."
    if lit := [row for row in bands.records if row["Light"] == AMBER]:
        worst = min(lit, key=lambda row: row["p"])
        finding += f" The band {worst['Scores']} had {worst['Observed']:.2%} for {worst['Expected']:.2%}."
    return Check(name, "Calibration", dates, finding, [whole, bands])


def _odds_ratio(observed: float, expected: float) -> float:
    with np.errstate(divide="ignore", invalid="ignore"):
        return float(np.divide(observed * (1 - expected), expected * (1 - observed)))


def _two_sided(p_value: float, rows: float, observed: float, expected: float) -> float | None:
    """None unless the rows have, or should have, enough of each label. The odds of a handful say nothing."""
    rarer = min(max(observed, expected), 1 - min(observed, expected))
    return 2 * min(p_value, 1 - p_value) if round(rows * rarer) >= FEWEST_LABELS else None


def _young_outcomes(found: Validation) -> Check | None:
    """The young periods, together and one by one, beside the first periods at the age that each has reached."""
    vintages, calendar = found.vintages, found.config.calendar
    if vintages is None or not (latest := vintages.at_equal_age([each.period for each in found.young])):
        return None
    rows = [[calendar.show_periods(period, period), *_young_cells(each)] for period, each in latest.items()]
    together = _young_cells(AtEqualAge.pooled(list(latest.values())))
    rows = [["All", *together], *rows] if len(rows) > 1 else rows
    columns = {calendar.word.capitalize(): TEXT, "Age": COUNT, "Positives": COUNT, "AUC": FIGURE, "Usual AUC": FIGURE}
    columns |= {"Rate": RATE, "Usual rate": RATE, ODDS: RATIO, "p": P_VALUE, ADJUSTED: P_VALUE}
    table = Table.judged("Young outcomes", YOUNG_LIMITS, columns, _with_adjusted_p(rows))
    whole, *each_alone = table.records
    if whole["Light"] == GREY:  # labels that are not yet due keep no verdict from being green
        return None
    finding = f"{whole['Rate']:.2%} are positive so far, where {whole['Usual rate']:.2%} is usual at equal age."
    if whole["AUC"] is not None and whole["Usual AUC"] is not None:
        finding += f" Their AUC is {whole['AUC']:.3f}, where {whole['Usual AUC']:.3f} is usual."
    if lit := [row[calendar.word.capitalize()] for row in each_alone if row["Light"] == AMBER]:
        finding += f" Past the limit: {_first_few(lit)}."
    usual = calendar.show_periods(vintages.reference_periods[0], vintages.reference_periods[-1])
    note = (
        f"Ages are in {calendar.word}s. Usual is what {usual} showed at the same age, whatever their scores. An AUC "
        "here is of the positives known so far, against all other rows."
    )
    dates = calendar.show_periods(min(latest), max(latest))
    return Check(table.title, "Vintages", dates, finding, [table.worst_first()], note)


def _young_cells(young: AtEqualAge) -> list[Any]:
    (rate, auc), (usual_rate, usual_auc) = vintage_figures(np.array([young.own, young.usual]))
    rows, positives = young.own[ROW_COUNT], young.own[POSITIVE_COUNT]
    observed, expected = positives / rows, young.usual[POSITIVE_COUNT] / rows
    p_value = jeffreys_against_a_sample(*np.array([[observed], [rows], [expected], [young.usual_rows]])).item()
    aucs = [auc, usual_auc] if positives >= FEWEST_LABELS else [None, None]
    test = [_odds_ratio(rate or 0, usual_rate or 0), _two_sided(p_value, rows, observed, expected)]
    return [young.age, round(positives), *aucs, rate, usual_rate, *test]


def _why_no_stability(found: Validation) -> str | None:
    if not found.baseline or not found.baseline.counters.scores.count or found.counters.scores.count < FEWEST_SCORES:
        return f"It takes a reference and {FEWEST_SCORES} scored rows."
    if not found.has_reference_scale(found.counters):
        return OTHER_SCALE
    return "These periods are the reference." if found.in_reference(found.periods) == len(found.periods) else None


def _stability(found: Validation) -> Check:
    reason, dates = _why_no_stability(found), found.show_span(found.periods)
    psi = found.baseline.profile.psi(found.counters) if found.baseline and not reason else None
    columns = {"Dates": TEXT, "Scored rows": COUNT, "PSI": FIGURE}
    table = Table.judged("Score stability", SCORE_LIMITS, columns, [[dates, found.counters.scores.count, psi]])
    finding = reason or f"PSI {table.show(psi, 'PSI')} over the reference’s deciles."
    return Check(table.title, "Bands", dates, finding, [table])


def _features(found: Validation) -> Check | None:
    if not found.features:
        return None
    reason = _why_no_stability(found)
    columns = {"Feature": TEXT, "PSI": FIGURE, "Effect on the score": RATIO, "Likely cause": TEXT, "Incidents": COUNT}
    columns |= {"Missing": SHARE, "Missing in the reference": SHARE, "Out of range": SHARE, "New values": SHARE}
    shares = "missing_share", "reference_missing_share", "out_of_range_share", "new_share"
    rows = []
    for row in found.features:
        is_likely = None if reason else "yes" if row["is_likely"] else "no"
        cells = [row["name"], row["psi"], row["effect"], is_likely, row["incidents"], *map(row.get, shares)]
        rows.append([*cells, ", ".join(row["new_values"][:3])])
    table = Table.judged("Feature stability", FEATURE_LIMITS, columns | {"Such as": TEXT}, rows).worst_first()
    groups: dict[str, list[str]] = {}
    for row in table.records:
        if row["Light"] != GREEN:
            why = "Blamed by an incident" if row["Incidents"] else "Moved, but no likely cause"
            why = "Likely causes of change" if row["Likely cause"] == "yes" else why
            groups.setdefault(why, []).append(f"{row['Feature']} (PSI {table.show(row['PSI'], 'PSI')})")
    finding = " ".join(f"{why}: {_first_few(names)}." for why, names in groups.items())
    finding = reason or finding or f"None of {counted(len(rows), 'feature')} passed a limit."
    note = (
        "The PSI is how far a feature has moved. Its effect is how far that moves the score, in standard deviations, "
        "and is blank where it has hardly moved. The likely causes are those of `rocmonitor explain` for these dates. "
        "Incidents counts those in the range that blame the feature."
    )
    return Check(table.title, "Features", found.show_span(found.periods), finding, [table], note)


def _first_few(names: Sequence[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3:,} more" if len(names) > 3 else "")


def _completeness(found: Validation) -> Check:
    calendar, counters, (expected, empty) = found.config.calendar, found.counters, found.gaps
    labelled, unlabelled = (
        found.ranked.roc.positives + found.ranked.roc.negatives,
        found.settled_counters.unlabelled.count,
    )
    counts = {
        "Rows without a score": (counters.unscored, counters.row_count),
        "Settled rows without a label": (unlabelled, labelled + unlabelled),
    }
    columns = {"": TEXT, "Count": COUNT, "Out of": COUNT, "Share": SHARE}
    rows = [[name, count, total, count / total] for name, (count, total) in counts.items() if total]
    of_rows = Table.judged("Completeness", ROW_LIMITS, columns, rows)
    gaps = [[f"{calendar.word.capitalize()}s without rows", len(empty), expected, len(empty) / (expected or 1)]]
    of_periods = Table.judged("Completeness, by period", PERIOD_LIMITS, columns, gaps)
    sentences = [f"{row['']}: {of_rows.show(row['Share'], 'Share')}." for row in of_rows.records]
    if empty:
        names = _first_few([calendar.show_periods(period, period) for period in empty])
        sentences.insert(0, f"No rows in {len(empty):,} of {counted(expected, calendar.word)}: {names}.")
    return Check(of_rows.title, "Population", found.dates, " ".join(sentences), [of_rows, of_periods])


def _incidents(found: Validation) -> Check:
    incidents = found.review.real_incidents
    alerts = [row for row in incidents if row["level"] == "alert"]
    still_open, notices = [row for row in alerts if found.review.fires_at_end(row)], len(incidents) - len(alerts)
    columns = {"Dates": TEXT, "Alerts": COUNT, "Alerts open at the end": COUNT, "Notices": COUNT}
    table = Table.judged("Incidents", INCIDENT_LIMITS, columns, [[found.dates, len(alerts), len(still_open), notices]])
    finding = "No alert."
    if alerts:
        rules = ", ".join(dict.fromkeys(row["rule"] for row in still_open or alerts))
        finding = f"{counted(len(alerts), 'alert')}, {len(still_open) or 'none'} open at the end: {rules}."
    if notices:
        finding += f" {counted(notices, 'notice')}, with no call to act."
    return Check(table.title, "Incidents", found.dates, finding, [table])
