"""Pulling scores and labels from files."""

import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path

import xxhash

from rocmonitor.errors import InputError
from rocmonitor.evaluation.job import Job
from rocmonitor.ingest.batch_names import BatchName, path_name
from rocmonitor.ingest.labels import LabelBatch, gather
from rocmonitor.ingest.receipts import Receipt
from rocmonitor.ingest.scores import ScoreBatch
from rocmonitor.inputs import read_labels, read_scores
from rocmonitor.sources.file_listing import FoundFile, matching
from rocmonitor.store import source_files

Landing = Callable[[], Receipt]

log = logging.getLogger("rocmonitor")


def pull_score_files(job: Job, folder: Path) -> None:
    _pull(job, "source", matching(job.config.source.files or "", folder), _read_scores)


def pull_label_files(job: Job, folder: Path) -> None:
    _pull(job, "labels", matching(job.config.labels.files or "", folder), _read_labels)


def _pull(job: Job, key: str, files: list[FoundFile], read: Callable[[Job, Path], Landing]) -> None:
    with job.read() as connection:
        taken = source_files.signatures(connection, job.name)
    for file in files:
        digest = xxhash.xxh3_128_hexdigest(f"{key}:{path_name(file.path)}".encode())
        if taken.get(digest) == file.signature or file.is_being_written():
            continue
        try:
            land = read(job, file.path)
            if file.has_changed():
                continue
            receipt = land()
        except InputError as error:
            if not file.may_be_cut_short():
                job.source_errors.append(str(error))
            continue
        log.info("%s: %s", job.name, " ".join([str(receipt), *receipt.notes]))
        with job.write() as connection:
            source_files.remember(connection, job.name, digest, file.signature)


def _read_scores(job: Job, path: Path) -> Landing:
    on_change = job.config.source.on_change
    batch = ScoreBatch(job, job.name, job.config, BatchName.of(path, None), job.now)
    batch.replace, batch.append = on_change == "replace", on_change == "append"
    return partial(batch.land, batch.read(read_scores(path, job.config, job.now), may_have_grown=True))


def _read_labels(job: Job, path: Path) -> Landing:
    batch = LabelBatch(job, job.name, job.config, BatchName.of(path, None), job.now)
    return partial(batch.land, gather(read_labels(path, job.config, job.now)))
