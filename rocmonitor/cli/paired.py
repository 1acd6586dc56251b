"""The paired comparison, as `compare` and `check` print it."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rocmonitor.cli.columns import figure
from rocmonitor.cli.options import Format
from rocmonitor.cli.output import Column, print_answer, print_table, say
from rocmonitor.errors import InputError
from rocmonitor.plots.score_text import show_score
from rocmonitor.report.formatting import counted, flagged

if TYPE_CHECKING:
    from rocmonitor.config import MonitorConfig
    from rocmonitor.monitor import Monitor
    from rocmonitor.stats.paired import Paired

OtherScore = Annotated[str | None, typer.Option(metavar="COLUMN", help="Compare with this second model's score.")]
OtherThreshold = Annotated[
    float | None,
    typer.Option(metavar="SCORE", help="The other's threshold. Default: its own, or one that flags about as many."),
]


def print_monitors_paired(
    monitor: "Monitor",
    other: str,
    selection: tuple[str | None, str | None, str],
    thresholds: tuple[float | None, float | None],
    output: Format,
) -> bool:
    """Compare two monitors on the rows that they share in a range and segment, and say whether there were any."""
    from rocmonitor.queries.shared_rows import SharedRows
    from rocmonitor.queries.snapshot import Snapshot, read_monitor

    monitor.deployment.check_known(other)
    since, until, segment = selection
    with read_monitor(monitor.deployment, monitor.name) as first:
        second = Snapshot(monitor.deployment, first.connection, other)
        shared = SharedRows(first, second, first.periods(since, until), segment)
        found = shared.compare(thresholds)
    if found is None:
        return False
    _print(found, [(side.name, side.config.higher_is) for side in (first, second)], output)
    for side, version in zip((first, second), shared.versions, strict=True):
        if version:
            say(f"{side.name} is taken in version {version} alone, as each version has its own scale.")
    if shared.periods_left_out:
        say(f"Left out, as labels are still coming: {counted(shared.periods_left_out, 'period')}.")
    if shared.awaits_labels:
        say("Labels are still coming. Early ones favour the model that chose which rows were reviewed.")
    return True


def print_columns_paired(
    from_start: Callable[[], Any], config: "MonitorConfig", other: "MonitorConfig", output: Format
) -> None:
    """Compare two score columns of one input, which is read once for each."""
    import numpy as np

    from rocmonitor.inputs.reader import read_scores
    from rocmonitor.stats.paired import Pairs, compare_paired, signs_of

    def chunks(settings: "MonitorConfig") -> Any:
        return read_scores(from_start(), settings, config.calendar.now(), with_ids=False, labels_may_follow=False)

    if config.version or config.threshold_column:
        raise InputError("Two score columns are compared on one scale each. Give one version's rows, and no --version.")
    others, signs = np.concatenate([rows.scores for rows in chunks(other)]), signs_of(config.higher_is, other.higher_is)
    pairs = []
    for rows in chunks(config):
        pairs.append(Pairs.of([rows.scores, others[: len(rows)]], signs, rows.labels, rows.weights))
        others = others[len(rows) :]
    found = compare_paired(lambda: pairs, signs, (config.threshold, other.threshold))
    if found is None:
        raise InputError("A comparison takes two positives and two negatives that have both scores.")
    _print(found, [(side.score, side.higher_is) for side in (config, other)], output)


def _print(found: "Paired", models: list[tuple[str, str]], output: Format) -> None:
    """`models` has the name and the `higher_is` of each."""
    test, (low, high) = found.comparison, found.comparison.interval
    this, other = (
        f"AUC {auc:.4f}: {name}, which flags {flagged(show_score(threshold), higher_is)}"
        for auc, threshold, (name, higher_is) in zip(found.aucs, found.thresholds, models, strict=True)
    )
    facts = {
        "This": this,
        "Other": other,
        "Difference": f"{test.difference:+.4f} (95% interval {low:+.4f} to {high:+.4f}; p = {test.p_value:.2g})",
        "Method": f"DeLong's paired test on {found.rows:,} shared rows with a label, {found.positives:,} positives",
    }
    row = {"auc": found.aucs[0], "other_auc": found.aucs[1], "difference": test.difference, "ci_low": low}
    row |= {"ci_high": high, "p_value": test.p_value, "standard_error": found.error, "shared_rows": found.rows}
    row |= {"threshold": found.thresholds[0], "other_threshold": found.thresholds[1]}
    row |= {f"{group}_{label}": weight for group, by in found.swaps.items() for label, weight in by.items()}
    print_answer(row | {"method": "paired"}, output, facts)
    if output is not Format.TABLE:
        return
    names = {"both": "both", "only_this": f"only {models[0][0]}", "only_other": f"only {models[1][0]}"}
    groups = []
    for group, weights in reversed(found.swaps.items()):
        labelled = weights["positives"] + weights["negatives"]
        rate = weights["positives"] / labelled if labelled else None
        groups.append(
            weights | {"by": names.get(group, group), "rate": rate, "unlabelled": weights["unlabelled"] or None}
        )
    table = [Column("flagged by", figure("by", ""), is_text=True)]
    table += [Column(label, figure(label, ",.0f")) for label in ("positives", "negatives", "unlabelled")]
    print()
    print_table(groups, [*table, Column("bad rate", figure("rate", ".2%"))])
    if 2 * found.swaps["only_this"]["unlabelled"] > sum(found.swaps["only_this"].values()):
        say(f"Most rows that only {models[0][0]} flags have no label. AUCs on the rest tend to favour the other model.")
