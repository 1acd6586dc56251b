"""The steps of a pass, in their order, under the monitor's lease."""

import logging
from dataclasses import dataclass

from rocmonitor.alerts.messages import Event
from rocmonitor.deployment import Deployment
from rocmonitor.errors import escaped
from rocmonitor.evaluation.accounts import keep_accounts
from rocmonitor.evaluation.delivery import Sender
from rocmonitor.evaluation.failures import CUT_SHORT, end_outage, note_failure
from rocmonitor.evaluation.flush_merging import merge_flushes
from rocmonitor.evaluation.history import restate
from rocmonitor.evaluation.incidents import judge
from rocmonitor.evaluation.job import Job, is_ahead_of_the_clock
from rocmonitor.evaluation.projections import project_young_periods
from rocmonitor.evaluation.pull import pull_sources
from rocmonitor.evaluation.retention import drop_kept_rows
from rocmonitor.evaluation.rollup import roll_up
from rocmonitor.queries.snapshot import Snapshot
from rocmonitor.queries.state import read_baseline, read_state
from rocmonitor.store import logbook

log = logging.getLogger("rocmonitor")


@dataclass(frozen=True)
class Evaluation:
    """What one pass did.

    Attributes:
        monitor: The monitor's name.
        periods: How many periods were restated.
        events: The changes of incidents that were announced.
        source_errors: What could not be read from the sources.
    """

    monitor: str
    periods: int
    events: tuple[Event, ...]
    source_errors: tuple[str, ...]

    def __str__(self) -> str:
        if not self.periods:
            return f"{self.monitor}: nothing new."
        return f"{self.monitor}: {self.periods:,} {'period' if self.periods == 1 else 'periods'} evaluated."


def run_pass(job: Job, deployment: Deployment, sender: Sender) -> Evaluation:
    """Run every step, and give the lease back."""
    if job.state.lease_holder:  # the last pass never gave its lease back
        note_failure(deployment, job.name, CUT_SHORT, job.now)
    channels = sender.address(job)
    source_errors = pull_sources(job, deployment)
    catch_up(job)
    changed = restate(job)
    project_young_periods(job)
    pagers = [channel.key for channel in deployment.channels_of(job.config) if channel.holds_alerts]
    message = judge(job, source_errors, channels, pagers)
    events = message.events if message else ()
    for event in events:
        log.log(logging.WARNING if event.state == "firing" else logging.INFO, "%s: %s", job.name, event.text)
    if message and message.notice:
        log.info("%s: %s", job.name, escaped(message.notice))
    sender.deliver(job, channels)
    if not is_ahead_of_the_clock(job.now):
        merge_flushes(job, changed)
        if job.config.labels.keep is not None:
            drop_kept_rows(job, job.now - job.config.labels.keep)
    if end_outage(job, channels):
        sender.deliver(job, channels)
    _log_state(job, deployment)
    job.lease.release(evaluated_at=job.now)
    return Evaluation(job.name, len(changed), events, tuple(source_errors))


def _log_state(job: Job, deployment: Deployment) -> None:
    with job.read() as connection:
        snapshot = Snapshot(deployment, connection, job.name, job.now)
        state, reason = read_state(snapshot, read_baseline(snapshot))
        has_changed = state != logbook.last_state(connection, job.name)
    if has_changed:
        with job.write() as connection:
            logbook.add_state(connection, job.name, state, reason, job.now)


def catch_up(job: Job) -> None:
    """Bring the roll-ups up to date. The history follows in `restate`, now or in a later pass."""
    roll_up(job)
    keep_accounts(job)
