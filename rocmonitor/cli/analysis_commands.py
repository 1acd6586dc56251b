"""The analyst's questions, each answered from the pooled counters of a range of periods."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rocmonitor.cli import columns
from rocmonitor.cli.options import (
    ConfigPath,
    Format,
    LogFpr,
    Name,
    Output,
    Plot,
    Segment,
    Since,
    Until,
    Version,
    open_monitor,
)
from rocmonitor.cli.output import Column, print_answer, print_facts, print_frame, say
from rocmonitor.cli.paired import OtherThreshold, print_monitors_paired
from rocmonitor.errors import InputError
from rocmonitor.files import write_file
from rocmonitor.report.formatting import flagged

if TYPE_CHECKING:
    from rocmonitor.monitor import Monitor
    from rocmonitor.queries.pooled_range import Pooled
    from rocmonitor.stats import Point, Roc

PRECISION_ROWS = 20
NO_RATES = "undefined, as the rows that it flags get no label"


def roc(
    name: Name,
    since: Since = None,
    until: Until = None,
    segment: Segment = "all",
    version: Version = None,
    plot: Plot = None,
    log_fpr: LogFpr = False,
    reference: Annotated[bool, typer.Option("--reference", help="Plot the reference's curve too.")] = False,
    output: Output = Format.TABLE,
    config: ConfigPath = None,
) -> None:
    """The ROC of a range of periods. CSV and JSON give the curve."""
    if (log_fpr or reference) and not plot:
        raise typer.BadParameter("--log-fpr and --reference need --plot FILE.")
    monitor = open_monitor(name, config)
    rows = _pooled(monitor, since, until, segment, version)
    pooled = rows.fair.roc(monitor.config.higher_is)
    if plot:
        write_plot(plot, pooled, _reference(monitor, segment, until) if reference else None, log_fpr=log_fpr)
    if output is Format.TABLE:
        calendar = monitor.config.calendar
        in_use = rows.threshold_in(calendar.first_from(calendar.now(until)) - 1, monitor.config)
        facts = columns.roc_facts(pooled, in_use)
        if rows.has_no_labels_at(in_use, pooled.higher_is):
            facts["Threshold in use"] = f"{in_use}: its rates are {NO_RATES}"
        print_facts(facts)
    else:
        print_frame(pooled.curve(), output, ())


def write_plot(path: Path, curve: "Roc", reference: "Roc | None" = None, *, log_fpr: bool) -> None:
    """Draw a ROC curve to a file, and say so."""
    from rocmonitor.plots.roc_plot import roc_chart

    write_file(path, roc_chart(curve, reference, log_fpr=log_fpr).file(path, "ROC curve"))
    say(f"Wrote {path}.")


def gains(
    name: Name,
    bands: Annotated[int, typer.Option(metavar="N", help="How many bands of equal size.")] = 10,
    since: Since = None,
    until: Until = None,
    segment: Segment = "all",
    version: Version = None,
    output: Output = Format.TABLE,
    config: ConfigPath = None,
) -> None:
    """Bad rate, lift and KS by band of scores."""
    pooled = roc_with_both_labels(open_monitor(name, config), since, until, segment, version)
    print_frame(pooled.gains(bands), output, columns.gains_table(pooled.higher_is))


def calibration(
    name: Name,
    bands: Annotated[int, typer.Option(metavar="N", help="How many bands. Up to 20 grades are one each.")] = 10,
    reference: Annotated[
        bool, typer.Option("--reference", help="Expect the reference's rates, as is done for points and logits.")
    ] = False,
    since: Since = None,
    until: Until = None,
    segment: Segment = "all",
    version: Version = None,
    plot: Annotated[Path | None, typer.Option(metavar="FILE", help="Draw the chart: .png, .svg or .html.")] = None,
    output: Output = Format.TABLE,
    config: ConfigPath = None,
) -> None:
    """Expected against observed rates by band, with the Jeffreys test."""
    monitor = open_monitor(name, config)
    pooled = roc_with_both_labels(monitor, since, until, segment, version)
    expected = _reference(monitor, segment, until) if reference or not pooled.has_probabilities else None
    if expected and expected.version != pooled.version:
        raise InputError(
            "The reference is of another version, whose scores have another scale. To hold a version against its own "
            f"first periods, say --segment {monitor.config.segment_of(pooled.version or 'NAME')}."
        )
    table = pooled.calibration(bands, expected)
    if plot:
        from rocmonitor.plots.calibration_plot import reliability_chart

        write_file(plot, reliability_chart(table).file(plot, "Calibration"))
        say(f"Wrote {plot}.")
    rates = [Column(kind, columns.figure(f"{kind}_rate", ".2%")) for kind in ("expected", "observed")]
    shown = [*columns.gains_table(pooled.higher_is)[:4], *rates, Column("p-value", columns.figure("p_value", ".2g"))]
    print_frame(table, output, shown)
    if output is Format.TABLE:
        stated, seen, p_value = pooled.calibration([], expected).iloc[0][["expected_rate", "observed_rate", "p_value"]]
        facts = {
            "All rows": f"{stated:.2%} expected, {seen:.2%} observed, p = {p_value:.2g}",
            "Brier score": None if pooled.brier is None else f"{pooled.brier:.4g}",
            "Expected": "The reference's rate at each score" if expected else "The rate that the scores state",
            "p-value": "Jeffreys test: near 0, more positives than expected; near 1, fewer",
        }
        print()
        print_facts(facts)


def precision_recall(
    name: Name,
    since: Since = None,
    until: Until = None,
    segment: Segment = "all",
    version: Version = None,
    output: Output = Format.TABLE,
    config: ConfigPath = None,
) -> None:
    """Precision at each 5% of recall. CSV and JSON give every point."""
    pooled = roc_with_both_labels(open_monitor(name, config), since, until, segment, version)
    points = pooled.precision_recall()
    if output is Format.TABLE:
        steps = [step / PRECISION_ROWS - 1e-9 for step in range(1, PRECISION_ROWS + 1)]
        points = points.iloc[sorted(set(map(int, points["recall"].searchsorted(steps))))]
    print_frame(points, output, columns.precision_table(pooled.higher_is))
    if output is Format.TABLE:
        print(f"\nAverage precision {pooled.average_precision:.4f}")


def partial_auc(
    name: Name,
    max_fpr: Annotated[float, typer.Option(metavar="RATE", help="Where the area ends.")] = 0.1,
    since: Since = None,
    until: Until = None,
    segment: Segment = "all",
    version: Version = None,
    output: Output = Format.TABLE,
    config: ConfigPath = None,
) -> None:
    """The area under the curve up to a false positive rate."""
    pooled = roc_with_both_labels(open_monitor(name, config), since, until, segment, version)
    standardised, area = pooled.partial_auc(max_fpr), pooled.partial_auc(max_fpr, standardised=False)
    facts = {
        "Partial AUC": f"{standardised:.4f}, where chance is 0.5 and a perfect model 1",
        "Area": f"{area:.4g} of at most {max_fpr:g}",
    }
    print_answer({"max_fpr": max_fpr, "partial_auc": standardised, "area": area}, output, facts)


def threshold(
    name: Name,
    fpr: Annotated[float | None, typer.Option(metavar="RATE", help="At most this false positive rate.")] = None,
    recall: Annotated[float | None, typer.Option(metavar="RATE", help="At least this share of positives.")] = None,
    precision: Annotated[float | None, typer.Option(metavar="RATE", help="At least this precision.")] = None,
    flag_rate: Annotated[float | None, typer.Option(metavar="RATE", help="At most this share of rows.")] = None,
    miss_cost: Annotated[float | None, typer.Option(metavar="COST", help="Of a positive that is let through.")] = None,
    false_alarm_cost: Annotated[float | None, typer.Option(metavar="COST", help="Of a flagged negative.")] = None,
    since: Since = None,
    until: Until = None,
    segment: Segment = "all",
    version: Version = None,
    output: Output = Format.TABLE,
    config: ConfigPath = None,
) -> None:
    """The threshold for a target or for costs. With neither, the best."""
    rates = {"fpr": fpr, "recall": recall, "precision": precision, "flag_rate": flag_rate}
    targets = {key: rate for key, rate in rates.items() if rate is not None}
    costs = [cost for cost in (miss_cost, false_alarm_cost) if cost is not None]
    if len(targets) > 1 or len(costs) == 1 or (targets and costs):
        raise typer.BadParameter("give one target, or both --miss-cost and --false-alarm-cost.")
    monitor = open_monitor(name, config)
    if flag_rate is not None:
        _print_flag_rate(_pooled(monitor, since, until, segment, version), flag_rate, monitor.config.higher_is, output)
        return
    pooled = roc_with_both_labels(monitor, since, until, segment, version)
    if costs:
        point = pooled.cheapest(*costs)
    elif targets:
        point = pooled.threshold_for(**targets)
    else:
        point = pooled.best()
    if point is None:
        raise InputError(f"No threshold meets that target. `rocmonitor roc {name} --format csv` lists what each does.")
    cost = point.fn * costs[0] + point.fp * costs[1] if costs else None
    flag = flagged(repr(point.threshold), pooled.higher_is) if point.tp + point.fp else "nothing"
    print_answer(asdict(point) | {"cost": cost}, output, {"Flag": flag} | _outcomes(point, cost))


def _print_flag_rate(rows: "Pooled", target: float, higher_is: str, output: Format) -> None:
    """A share of rows needs no labels, so it is one of all scored rows."""
    share = rows.flagging(target, higher_is)
    if share is None:
        raise InputError("No threshold flags so few rows. Pass a higher rate, or choose more periods.")
    point = rows.fair.roc(higher_is).at(share.threshold)
    facts = {"Flag": f"{flagged(repr(share.threshold), higher_is)}, which is {share.tpr:.3%} of all scored rows"}
    if rows.has_no_labels_at(share.threshold, higher_is):
        unknown = dict.fromkeys([*asdict(point), "cost"]) | {"threshold": share.threshold, "exact": share.exact}
        print_answer(unknown, output, facts | {"Rates": NO_RATES})
    else:
        print_answer(asdict(point) | {"cost": None}, output, facts | _outcomes(point, None))


def _outcomes(point: "Point", cost: float | None) -> dict[str, str | None]:
    return {
        "Rates": columns.rates(point),
        "Positives": f"{point.tp:,.10g} caught, {point.fn:,.10g} missed",
        "Negatives": f"{point.fp:,.10g} false alarms, {point.tn:,.10g} let through",
        "Cost": None if cost is None else f"{cost:,.10g}",
    }


def compare(
    name: Name,
    other: Annotated[str | None, typer.Argument(metavar="[OTHER]", help="Another monitor to compare with.")] = None,
    since: Since = None,
    until: Until = None,
    segment: Segment = "all",
    version: Version = None,
    other_since: Annotated[str | None, typer.Option(metavar="TIME", help="Compare with this range.")] = None,
    other_until: Annotated[str | None, typer.Option(metavar="TIME", help="The end of that range.")] = None,
    other_segment: Annotated[str | None, typer.Option(metavar="COLUMN=VALUE", help="Compare with these rows.")] = None,
    other_version: Annotated[str | None, typer.Option(metavar="NAME", help="Compare with this version.")] = None,
    threshold: Annotated[float | None, typer.Option(metavar="SCORE", help="The threshold for the swap set.")] = None,
    other_threshold: OtherThreshold = None,
    output: Output = Format.TABLE,
    config: ConfigPath = None,
) -> None:
    """Two ranges, segments or monitors: the difference in AUC.

    The other side is like the first in all that you do not name. If you name nothing, it is the reference. Two monitors
    that keep the same ids get the paired test, and the swap set.
    """
    monitor = open_monitor(name, config)
    method = "Unpaired, for sides that share no rows."
    if other and other != name and not (other_since or other_until or other_segment or version or other_version):
        if print_monitors_paired(monitor, other, (since, until, segment), (threshold, other_threshold), output):
            return
        method += " As of the last evaluation, these keep no rows with the same ids, periods and labels."
    first = roc_with_both_labels(monitor, since, until, segment, version)
    if other or other_since or other_until or other_segment or other_version:
        dates = (other_since, other_until) if other_since or other_until else (since, until)
        second = roc_with_both_labels(
            open_monitor(other, config) if other else monitor, *dates, other_segment or segment, other_version
        )
        second_name = columns.selection(other or name, *dates, other_segment or segment)
    else:
        second, second_name = _reference(monitor, segment, until), "the reference"
    found = first.compare(second)
    assert found is not None
    low, high = found.interval
    facts = {
        "This": _side(first, columns.selection(name, since, until, segment)),
        "Other": _side(second, second_name),
        "Difference": f"{found.difference:+.4f} (95% interval {low:+.4f} to {high:+.4f}; p = {found.p_value:.2g})",
        "Method": method,
    }
    row = {"auc": first.auc, "other_auc": second.auc, "difference": found.difference, "ci_low": low, "ci_high": high}
    print_answer(row | {"p_value": found.p_value, "method": "unpaired"}, output, facts)


def _side(curve: "Roc", name: str) -> str:
    of_version = f", version {curve.version}" if curve.version else ""
    return f"AUC {curve.auc:.4f}, {curve.positives:,} positives: {name}{of_version}"


def roc_with_both_labels(
    monitor: "Monitor", since: str | None, until: str | None, segment: str, version: str | None
) -> "Roc":
    """Pool the selection, and refuse one that lacks a label."""
    pooled = _pooled(monitor, since, until, segment, version).fair.roc(monitor.config.higher_is)
    if pooled.auc is None:
        raise InputError(
            f"{columns.selection(monitor.name, since, until, segment)} has {pooled.positives:,} positives and "
            f"{pooled.negatives:,} negatives, and it takes both. Choose more periods, or add labels."
        )
    return pooled


def _pooled(monitor: "Monitor", since: str | None, until: str | None, segment: str, version: str | None) -> "Pooled":
    rows = monitor.pooled(since, until, segment, version)
    for note in rows.notes(monitor.config):
        say(note)
    return rows


def _reference(monitor: "Monitor", segment: str, until: str | None) -> "Roc":
    from rocmonitor.queries.era_baselines import EraBaselines
    from rocmonitor.queries.snapshot import read_monitor

    with read_monitor(monitor.deployment, monitor.name) as snapshot:
        baseline = EraBaselines(snapshot, segment).before(until)
    if baseline is None or baseline.roc is None:
        raise InputError(
            f"{monitor.name} has no reference with labels yet. Evaluate it; `rocmonitor status` says more."
        )
    return baseline.roc
