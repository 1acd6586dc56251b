"""The calls that a `Recorder` has buffered: as the columns of a batch, and sifted for values that would be refused."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any

from rocmonitor.config import MonitorConfig
from rocmonitor.inputs.reader import read_labels, read_scores

Entry = tuple[Any, ...]
"""One call, as a plain tuple because that is quickest to make: (label, id, time), and for a score also (…, score,
weight, further keywords)."""

LABEL, ID, TIME, SCORE, WEIGHT, KEYWORDS = range(6)


def holds_scores(entries: Sequence[Entry]) -> bool:
    """Whether these are calls of `record`, and not of `label`."""
    return len(entries[0]) > SCORE


def to_columns(entries: Sequence[Entry], config: MonitorConfig) -> dict[str, list[Any]]:
    """The entries as a table with the monitor's column names. Raises `InputError` for a time that is none."""
    fields = [list(values) for values in zip(*entries, strict=True)]
    columns = {}
    if holds_scores(entries):
        columns = {name: [keywords.get(name) for keywords in fields[KEYWORDS]] for name in keyword_columns(config)}
        columns[config.score] = fields[SCORE]
        if config.weight:
            columns[config.weight] = fields[WEIGHT]
    times = [_to_time(time, config) for time in fields[TIME]]
    return columns | {config.label: fields[LABEL], config.id: fields[ID], config.time: times}


def keyword_columns(config: MonitorConfig) -> Sequence[str]:
    """The further keywords that `record` takes."""
    of_model = filter(None, [config.version, config.threshold_column])
    return [*config.segments, *config.features, *config.labels.never_by_column, *of_model]


def unknown_keywords(entries: Sequence[Entry], config: MonitorConfig) -> set[str]:
    """The keywords of these calls that name no column of the monitor."""
    if not holds_scores(entries):
        return set()
    return set[str]().union(*(entry[KEYWORDS] for entry in entries)).difference(keyword_columns(config))


def without_corrected(entries: Sequence[Entry]) -> list[Entry]:
    """Keep only the last call for each id and time, as one batch may not give a row two labels."""
    latest: dict[object, Entry] = {}
    for position, entry in enumerate(entries):
        latest[position if entry[ID] is None else repr((entry[ID], entry[TIME]))] = entry
    return list(latest.values())


def without_refused(entries: Sequence[Entry], config: MonitorConfig) -> list[Entry]:
    """Leave out the entries with a bad value, in the first field that has one. Nothing is stored to find them."""
    harmless: Entry = (config.positive[0], "id", None)
    if holds_scores(entries):
        harmless = (None, None, config.calendar.now(), 0.5, 1.0, {config.threshold_column: 0.5})
    read = read_scores if holds_scores(entries) else read_labels

    for field in range(len(harmless)):

        def are_accepted(values: Sequence[Any], field: int = field) -> bool:
            trial = [(*harmless[:field], value, *harmless[field + 1 :]) for value in values]
            try:
                list(read(to_columns(trial, config), config, config.calendar.now()))
            except Exception:  # also for a value of a kind that no reader expects
                return False
            return True

        texts = [repr(entry[field]) for entry in entries]
        distinct = {text: entry[field] for text, entry in zip(texts, entries, strict=True)}
        if refused := _refused(sorted(distinct), distinct, are_accepted):  # sorting puts bad values side by side
            return [entry for text, entry in zip(texts, entries, strict=True) if text not in refused]
    return list(entries)


def _refused(texts: list[str], values: dict[str, Any], are_accepted: Callable[[list[Any]], bool]) -> set[str]:
    """Halve the values until the bad ones stand alone, and return their texts."""
    if are_accepted([values[text] for text in texts]):
        return set()
    if len(texts) == 1:
        return set(texts)
    half = len(texts) // 2
    return _refused(texts[:half], values, are_accepted) | _refused(texts[half:], values, are_accepted)


def _to_time(time: Any, config: MonitorConfig) -> datetime | None:
    if time is None:
        return None
    return datetime.fromtimestamp(time, UTC) if isinstance(time, float | int) else config.calendar.moment(time)
