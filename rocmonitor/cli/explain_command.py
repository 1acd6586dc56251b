"""The `explain` command."""

from rocmonitor.cli.options import ConfigPath, Format, Name, Output, Since, Until, open_snapshot
from rocmonitor.cli.output import print_facts, print_rows, say
from rocmonitor.errors import escaped


def explain(
    name: Name, since: Since = None, until: Until = None, output: Output = Format.TABLE, config: ConfigPath = None
) -> None:
    """The likely causes of a change, the likeliest first.

    By default it covers the periods of the incident that fires, or else the last week.
    """
    from rocmonitor.queries.causes import CAUSE_COLUMNS, cause_rows, read_explanation

    with open_snapshot(name, config) as snapshot:
        explanation, calendar = read_explanation(snapshot, since, until), snapshot.calendar
    if output is not Format.TABLE:
        print_rows(cause_rows(explanation), CAUSE_COLUMNS, output, ())
        if not explanation.likely:
            say(explanation.verdict)
        return
    if periods := explanation.periods:
        span = calendar.show_periods(periods[0], periods[-1])
        print(escaped(f"{name}, {span}, against the reference"))
    if answer := explanation.of_inputs if explanation.likely else explanation.verdict:
        print(escaped(answer))
    ranked = list(enumerate(explanation.causes, start=1))
    for title, is_likely in (("Likely causes:", True), ("Other changes:", False)):
        if lines := {f"{rank}.": cause.dated(calendar) for rank, cause in ranked if cause.is_likely == is_likely}:
            print(title)
            print_facts(lines, indent=2)
