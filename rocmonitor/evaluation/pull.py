"""The first step of a pass: pulling from the sources. One that fails holds up nothing else."""

import copy
import logging
from pathlib import Path

from rocmonitor.config import Feed
from rocmonitor.deployment import Deployment
from rocmonitor.errors import ConfigError, InputError, escaped
from rocmonitor.evaluation.job import Job
from rocmonitor.evaluation.rollup import roll_up
from rocmonitor.ingest.destination import Destination
from rocmonitor.sources.folders import Folder
from rocmonitor.sources.protocol import Cursor, Source
from rocmonitor.sources.sql import LabelTable, ScoreTable
from rocmonitor.sources.sql_reader import SqlReader
from rocmonitor.store import monitors

ERRORS = "errors"

log = logging.getLogger("rocmonitor")


def pull_sources(job: Job, deployment: Deployment) -> list[str]:
    """Pull each source, and return the errors. A process that knows no source repeats those of the last pull."""
    memory = copy.deepcopy(job.state.source_memory)
    errors = memory.pop(ERRORS, {})
    if job.config.source.url or "table" in memory.get("source", {}):
        roll_up(job)  # labels that wait find their scorings before the table's periods are replaced
    for key, feed in (("source", job.config.source), ("labels", job.config.labels)):
        if source := _source(key, feed, deployment.folder):
            errors[key] = _pull(job, source, memory.setdefault(key, {}))
        elif deployment.states_source(key):
            errors[key] = []
    memory[ERRORS] = {key: found for key, found in errors.items() if found}
    memory = {key: value for key, value in memory.items() if value}
    if memory != job.state.source_memory:
        with job.write() as connection:
            monitors.update(connection, job.name, source_memory=memory)
    return [error for found in errors.values() for error in found]


def _source(key: str, feed: Feed, start: Path) -> Source | None:
    if feed.files:
        return Folder(key, feed, start)
    if feed.url:
        return (ScoreTable if key == "source" else LabelTable)(feed, SqlReader(feed, key, start))
    return None


def _pull(job: Job, source: Source, cursor: Cursor) -> list[str]:
    """The errors go to channels, pages and tables, so they quote no cell of the source."""
    errors = []
    try:
        for outcome in source.pull(Destination(job, job.name, job.config, job.now), cursor):
            if isinstance(outcome, InputError):
                errors.append(outcome.without_cells)
            else:
                log.info("%s: %s", job.name, outcome)
    except InputError as error:
        errors.append(error.without_cells)
    except ConfigError as error:
        errors.append(str(error))
    return [escaped(error) for error in errors]  # they are stored, and a path may hold bytes that are not text
