"""The steps of a pass, in their order, under the monitor's lease."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from rocmonitor.alerts.messages import Event
from rocmonitor.config import MonitorConfig
from rocmonitor.errors import ConfigError, InputError
from rocmonitor.evaluation.delivery import Sender
from rocmonitor.evaluation.history import restate, settle
from rocmonitor.evaluation.incidents import judge
from rocmonitor.evaluation.job import Job, is_ahead_of_the_clock
from rocmonitor.evaluation.retention import drop_kept_rows
from rocmonitor.evaluation.rollup import roll_up
from rocmonitor.sources.folders import pull_label_files, pull_score_files
from rocmonitor.sources.sql import pull_label_table, pull_score_table
from rocmonitor.store.database import Store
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
    store: Store, name: str, config: MonitorConfig, now: datetime, stop: threading.Event | None = None
) -> Iterator[Job]:
    """Waits for the lease, except in a scheduler (which passes `stop`): that simply tries again next time."""
    lease, deadline = Lease(store, name, stop), time.monotonic() + (0 if stop else PATIENCE_SECONDS)
    while (state := lease.acquire(config)) is None:
        if time.monotonic() >= deadline:
            raise BusyError(f'Another process is evaluating "{name}". Try again when it has finished.')
        time.sleep(0.05)
    with lease.held():
        yield Job(name, config, now, store, lease, state)


def run_pass(job: Job, folder: Path, sender: Sender) -> Evaluation:
    _pull_sources(job, folder)
    catch_up(job)
    periods = restate(job)
    events = judge(job)
    job.lease.on_release["evaluated_at"] = job.now
    sender.deliver(job)
    if job.config.labels.keep is not None and not is_ahead_of_the_clock(job.now):
        drop_kept_rows(job, job.now - job.config.labels.keep)
    return Evaluation(job.name, periods, tuple(events), tuple(job.source_errors))


def catch_up(job: Job) -> None:
    """Bring the roll-ups up to date. The history follows in `restate`, now or in a later pass."""
    roll_up(job)
    settle(job)


def _pull_sources(job: Job, folder: Path) -> None:
    source, labels = job.config.source, job.config.labels
    pulls = (
        (source.files, pull_score_files),
        (source.url, pull_score_table),
        (labels.files, pull_label_files),
        (labels.url, pull_label_table),
    )
    for is_configured, pull in pulls:
        try:
            if is_configured:
                pull(job, folder)
        except (InputError, ConfigError) as error:
            job.source_errors.append(str(error))
