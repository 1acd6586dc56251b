"""The steps of a pass, in their order, under the monitor's lease."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from rocmonitor.alerts.messages import Event
from rocmonitor.deployment import Deployment
from rocmonitor.evaluation.delivery import Sender
from rocmonitor.evaluation.flush_merging import merge_flushes
from rocmonitor.evaluation.history import restate, settle
from rocmonitor.evaluation.incidents import judge
from rocmonitor.evaluation.job import Job, is_ahead_of_the_clock
from rocmonitor.evaluation.label_habits import study_labels
from rocmonitor.evaluation.projections import project_young_periods
from rocmonitor.evaluation.pull import pull_sources
from rocmonitor.evaluation.retention import drop_kept_rows
from rocmonitor.evaluation.rollup import roll_up
from rocmonitor.periods import Moment
from rocmonitor.store.lease import BusyError, Lease

PATIENCE_SECONDS = 600


@dataclass(frozen=True)
class Evaluation:
    """What one pass did."""

    monitor: str
    periods: int  # how many were restated
    events: tuple[Event, ...]  # the changes that were announced
    source_errors: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.monitor}: " + (
            f"{self.periods:,} period{'s' * (self.periods > 1)} evaluated." if self.periods else "nothing new."
        )


@contextmanager
def open_job(
    deployment: Deployment, name: str, now: Moment | None = None, stop: threading.Event | None = None
) -> Iterator[Job]:
    """Take the monitor's lease. A scheduler, which passes `stop`, does not wait for it but tries again next time."""
    store = deployment.store
    lease, deadline = Lease(store, name, stop), time.monotonic() + (0 if stop else PATIENCE_SECONDS)
    while True:
        with store.read() as connection:  # anew in each try, as the lease's holder may store other settings
            config = deployment.settings(name, connection)
            deployment.check_settings_are_known(connection, name, config)
        moment = config.calendar.now(now)
        if state := lease.acquire(config):
            break
        if time.monotonic() >= deadline:
            raise BusyError(f'Another process is evaluating "{name}". Try again when it has finished.')
        time.sleep(0.05)
    with lease.held():
        yield Job(name, config, moment, store, lease, state)


def run_pass(job: Job, deployment: Deployment, sender: Sender) -> Evaluation:
    job.source_errors = pull_sources(job, deployment)
    catch_up(job)
    changed = restate(job)
    project_young_periods(job)
    events = judge(job)
    job.lease.on_release["evaluated_at"] = job.now
    sender.deliver(job)
    if not is_ahead_of_the_clock(job.now):
        merge_flushes(job, changed)
        if job.config.labels.keep is not None:
            drop_kept_rows(job, job.now - job.config.labels.keep)
    return Evaluation(job.name, len(changed), tuple(events), tuple(job.source_errors))


def catch_up(job: Job) -> None:
    """Bring the roll-ups up to date. The history follows in `restate`, now or in a later pass."""
    roll_up(job)
    settle(job)
    study_labels(job)
