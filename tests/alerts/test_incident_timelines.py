"""The transitions, on a rule whose periods are simply so many standard errors worse than normal."""

from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rocmonitor.alerts.checks import Check
from rocmonitor.alerts.contrast import LOOKBACKS, Reading
from rocmonitor.alerts.incidents import Finding, Incident, IncidentRecord, reconcile
from rocmonitor.alerts.transitions import follow
from rocmonitor.config import MonitorConfig
from rocmonitor.stats.means import Sums

LEVELS = {".": 0, "1": 1, "2": 2, "3": 3, "5": 5, "9": 9, "X": 30}  # a space is a period with too little data
NOW = datetime(2026, 6, 1, tzinfo=UTC)


class Drawn(Check):
    def __init__(self, timeline):
        self.periods = np.array([period for period, mark in enumerate(timeline) if mark != " "], np.int64)
        self.first, self.lengths = 0, LOOKBACKS[LOOKBACKS <= 16]
        self.sums = Sums(np.array([LEVELS[timeline[period]] for period in self.periods]))

    def read(self, starts, stops, troubled):
        effect, error = self.sums(starts, stops) / (stops - starts), (stops - starts) ** -0.5
        return Reading(effect, error, effect > 4 * error)

    def figures(self, start, stop, troubled):
        return {}


def incidents_of(timeline, earlier=(), since=0):
    incidents = list(earlier)
    follow([Drawn(timeline)], incidents, range(since, len(timeline)), MonitorConfig())
    return incidents


def picture(incidents, length):
    marks = ["."] * length
    for incident in incidents:
        stop = length if incident.resolved is None else incident.resolved
        marks[incident.started : stop] = "=" * (stop - incident.started)
        for finding in incident.findings:
            marks[finding.period] = "!"
    return "".join(marks)


TIMELINES = {
    "noise": (
        "..3...2.1..3....",
        "................",
    ),
    "an outage ends after three good days": (
        "...999....",
        "...!====..",
    ),
    "a small drop adds up": (
        "...2222222222",
        "........!====",
    ),
    "one period that looks fine does not end a small drop": (
        "3333.3333",
        ".!=======",
    ),
    "a slight incident ends after a long calm": (
        "22222..................",
        "....!===============...",
    ),
    "too little data resolves nothing": (
        "..99                    9",
        "..!======================",
    ),
    "a relapse is a new incident, not the echo of the old": (
        "99.....99....",
        "!===...!===..",
    ),
    "a drop is told again each time that it gets much worse": (
        "555999XXX",
        "!===!=!==",
    ),
    "a good day or two in a long fall are no recovery": (
        "55555555555555555555..5555.55..555",
        "!=================================",
    ),
    "a partial recovery is none": (
        "XXX555555555555555555555",
        "!=======================",
    ),
}


@pytest.mark.parametrize(("timeline", "expected"), TIMELINES.values(), ids=TIMELINES)
def test_timeline(timeline, expected):
    assert picture(incidents_of(timeline), len(timeline)) == expected


@given(st.lists(st.tuples(st.sampled_from([*LEVELS, ".", " "]), st.integers(1, 60)), min_size=1), st.data())
def test_a_replay_from_any_period_gives_the_same_incidents(runs, data):
    timeline = "".join(mark * count for mark, count in runs)
    since = data.draw(st.integers(0, len(timeline)))
    other_future = incidents_of(timeline[:since] + "X.9....")
    earlier = [incident.before(since) for incident in other_future if incident.started < since]
    assert incidents_of(timeline, earlier, since) == incidents_of(timeline)


def record(started, resolved=None, id=None):
    incident = Incident((Finding(started, started, 1.0, {}),), resolved, resolved and "recovered")
    return IncidentRecord("fraud", "all", "auc_drop", incident, "", NOW, NOW, id=id)


@pytest.mark.parametrize(
    ("stored", "replayed", "expected"),
    [
        ([record(5, id=1)], [record(7)], {(7, 1, None)}),
        ([record(5, id=1)], [], {(5, 1, "restated")}),
        ([record(5, id=1)], [record(5, 8), record(12)], {(5, 1, "recovered"), (12, None, None)}),
        ([record(5, 8, id=1), record(12, id=2)], [record(6)], {(6, 2, None), (5, 1, "restated")}),
        ([record(5, 8, id=1)], [record(20)], {(5, 1, "restated"), (20, None, None)}),
    ],
    ids=["moves", "vanishes", "splits", "joins", "another"],
)
def test_a_restated_incident_keeps_its_identity(stored, replayed, expected):
    assert {(e.incident.started, e.id, e.resolution) for e in reconcile(stored, replayed, NOW)} == expected
