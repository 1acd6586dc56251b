"""What the person on call can tell the next passes: to keep silent, or to take a new normal."""

from typing import Any

from rocmonitor.alerts.reference import batch_periods
from rocmonitor.alerts.rules import check_rule
from rocmonitor.config import MonitorConfig
from rocmonitor.errors import InputError
from rocmonitor.evaluation.job import Job
from rocmonitor.ingest.destination import Destination
from rocmonitor.ingest.scores import Options, add_scores
from rocmonitor.periods import Moment
from rocmonitor.store import batches, logbook, monitors, silences
from rocmonitor.store.batch_removal import remove_batch
from rocmonitor.store.logbook import Author


def silence(destination: Destination, until: Moment | None, rule: str | None) -> None:
    """Start or lift a silence, as `Monitor.silence` describes."""
    if rule is not None:
        check_rule(rule)
    monitor, now = destination.monitor, destination.now
    subject = rule or "every rule"
    with destination.write() as connection:
        if until is None:
            silences.lift(connection, monitor, rule)
            destination.log(connection, "silence", f"Lifted the silence of {subject}.")
            return
        end, state = destination.config.calendar.moment(until), monitors.find(connection, monitor)
        # A rehearsal on past data has a present of its own: that of its last pass, or before that its first row.
        present = (state and state.evaluated_at) or batches.first_time(connection, monitor) or now
        if end <= min(present, now):
            raise InputError(f"{until} has passed. Give the time when messages should resume.")
        silences.put(connection, monitor, rule or silences.EVERY_RULE, end)
        local_end = end.astimezone(destination.config.calendar.zone)
        destination.log(connection, "silence", f"Silenced {subject} until {local_end:%Y-%m-%d %H:%M %Z}.")


def add_validation_set(destination: Destination, first: int, data: Any) -> None:
    """Store `data` as the reference of the era that starts at the period `first`."""
    options = Options(replace=True, reference=True, stored_in=batch_periods(first, destination.config).start)
    add_scores(destination, data, _validation_set_name(first, destination.config), options, None)


def add_era(job: Job, first: int, author: Author, *, has_validation_set: bool) -> None:
    """Start an era at the period `first`."""
    source = ", with a validation set as its reference" if has_validation_set else ""
    text = f"Accepted a new normal from {job.config.calendar.show_period(first)}{source}."
    with job.write() as connection:
        monitors.update(connection, job.name, eras=sorted({*job.state.eras, first}))
        logbook.add(connection, job.name, "accept", text, job.now, author)


def remove_era(job: Job, first: int, author: Author) -> None:
    """Take back the era that starts at the period `first`, with its validation set."""
    if first not in job.state.eras:
        accepted = ", ".join(map(job.config.calendar.show_period, job.state.eras))
        raise InputError(f"No new normal starts at that time. Accepted so far: {accepted or 'none'}.")
    with job.write() as connection:
        monitors.update(connection, job.name, eras=[start for start in job.state.eras if start != first])
        name = _validation_set_name(first, job.config)
        if validation_set := batches.latest(connection, job.name, name, reference=True):
            remove_batch(connection, validation_set)
        text = f"Undid the new normal that was accepted from {job.config.calendar.show_period(first)}."
        logbook.add(connection, job.name, "accept", text, job.now, author)


def _validation_set_name(first: int, config: MonitorConfig) -> str:
    return f"validation set from {config.calendar.show_period(first)}"
