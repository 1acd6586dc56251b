"""Windows over periods whose rows come from several versions of a model, each with a scale of its own.

Scores of two versions are never ranked against each other. Each version is read alone, counts add, and an AUC is the
mean of the versions' AUCs, weighted by their positives.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from rocmonitor.stats.arrays import Flags, Floats, Integers, ratio
from rocmonitor.stats.counters import Counters, Scale
from rocmonitor.stats.uncertainty import wilson_interval
from rocmonitor.stats.windows import POSITIVES, Curves, Windows

AVERAGED = ("auc", "auc_bound_low", "auc_bound_high", "ks", "average_precision")
Key = TypeVar("Key")


class VersionWindows:
    """The same windows as `Windows` takes. `together` is of all rows, and is good only for counting them."""

    def __init__(self, periods: Sequence[Counters], starts: Integers, stops: Integers, higher_is: str) -> None:
        self._periods, self._starts, self._stops, self._higher_is = periods, starts, stops, higher_is
        self.together = Windows(periods, starts, stops, higher_is)

    @classmethod
    def of_each(cls, periods: Sequence[Counters], higher_is: str) -> "VersionWindows":
        """A window for each period alone."""
        return cls(periods, np.arange(len(periods)), np.arange(len(periods)) + 1, higher_is)

    @cached_property
    def main_versions(self) -> np.ndarray:
        """The name of the version with most rows in each window."""
        names, most = np.full(len(self._starts), "", object), np.full(len(self._starts), -1)
        for name, places, windows in self._versions:
            rows = windows.counts.sum(axis=1)
            has_more = rows > most[places]
            names[places[has_more]], most[places[has_more]] = name, rows[has_more]
        return names

    @property
    def main_thresholds(self) -> Floats:
        """The threshold that a column gives for most of that version's rows, or NaN."""
        thresholds, most = np.full(len(self._starts), np.nan), np.zeros(len(self._starts))
        for (name, threshold), places, windows in self._scales:
            rows = np.where(self.main_versions[places] == name, windows.counts[:, :-1].sum(axis=1), 0)
            has_more = rows > most[places]
            thresholds[places[has_more]], most[places[has_more]] = threshold, rows[has_more]
        return thresholds

    @cached_property
    def version_counts(self) -> Integers:
        """How many versions each window holds."""
        return np.bincount(np.concatenate([places for _, places, _ in self._versions]))

    def of_main_version(self, read: Callable[[Windows, Integers], Floats], only: str | None = None) -> Floats:
        """A figure that needs one scale. It is NaN where `only` names another version than the main one.

        `read` is given one version's windows, and their places among all.
        """
        values = np.full(len(self._starts), np.nan)
        for name, places, windows in self._versions:
            if only in (None, name) and (is_main := self.main_versions[places] == name).any():
                values[places[is_main]] = read(windows, places)[is_main]
        return values

    def curves(self, wanted: Flags | bool = True) -> Curves:
        """The figures of each window that is `wanted`. The best threshold and its rates are the main version's."""
        if len(self._versions) == 1:
            return self._versions[0][2].curves(wanted)
        count, is_wanted = len(self._starts), np.broadcast_to(wanted, len(self._starts))
        read = [(name, at, windows.curves(is_wanted[at]), windows) for name, at, windows in self._versions]
        weights = [np.where(np.isnan(curves.auc), 0, windows.weights[:, POSITIVES]) for _, _, curves, windows in read]
        places = np.concatenate([at for _, at, _, _ in read])
        total = np.bincount(places, np.concatenate(weights), count).astype(float)
        figures = {field: np.zeros(count) for field in Curves._fields}
        for (name, at, curves, _), weight in zip(read, weights, strict=True):
            share, is_main = np.nan_to_num(ratio(weight, total[at])), self.main_versions[at] == name
            for field, values in curves._asdict().items():
                if field in AVERAGED:
                    figures[field][at] += share * np.nan_to_num(values)
                elif field == "trials":  # the variance of an AUC goes with the inverse of these
                    figures[field][at] += np.nan_to_num(share**2 / values)
                else:
                    figures[field][at[is_main]] = values[is_main]
        figures["trials"] = ratio(np.ones(count), figures["trials"])
        figures |= {field: np.minimum(figures[field], 1.0) for field in AVERAGED}  # shares may add up to over 1
        return Curves(**{field: np.where(total > 0, values, np.nan) for field, values in figures.items()})

    def flagged(self, threshold_of: Callable[[Scale], float | None], *, of_main: bool = False) -> Floats:
        """The weight that is flagged, by window and label: of all versions, or only `of_main`.

        It is NaN where some scores have no threshold.
        """
        flagged = np.zeros((len(self._starts), 3))
        for scale, places, windows in self._scales:
            counts = windows.weights.any(axis=1) & (self.main_versions[places] == scale.version if of_main else True)
            threshold = threshold_of(scale)
            flagged[places[counts]] += (
                np.nan if threshold is None else windows.flagged(np.array([threshold]))[counts, :, 0]
            )
        return flagged

    @cached_property
    def _versions(self) -> list[tuple[str, Integers, Windows]]:
        return sorted(self._split(lambda period: period.versions.items()), key=lambda version: version[0])

    @cached_property
    def _scales(self) -> list[tuple[Scale, Integers, Windows]]:
        return list(self._split(lambda period: period.by_scale.items()))

    def _split(
        self, parts_of: Callable[[Counters], Iterable[tuple[Key, Counters]]]
    ) -> Iterator[tuple[Key, Integers, Windows]]:
        """Yield each kind of part, the places of the windows that hold some, and those windows with only that part."""
        found: dict[Key, dict[int, Counters]] = defaultdict(dict)
        for row, period in enumerate(self._periods):
            for key, part in parts_of(period):
                found[key][row] = part
        for key, parts in found.items():
            if len(found) == 1:
                yield key, np.arange(len(self._starts)), self.together
                continue
            starts, stops = np.searchsorted(list(parts), [self._starts, self._stops])
            if len(places := np.flatnonzero(stops > starts)):
                yield key, places, Windows(list(parts.values()), starts[places], stops[places], self._higher_is)


class MeanAuc(NamedTuple):
    """The AUC of rows of any number of versions, and its 95% interval."""

    auc: float
    low: float
    high: float


def mean_auc(counters: Counters, higher_is: str) -> MeanAuc | None:
    """The weighted mean of the versions' AUCs. None if no version has both labels."""
    curves = VersionWindows.of_each([counters], higher_is).curves()
    ends: Any = wilson_interval(curves.auc, curves.trials, 0.95)
    return None if np.isnan(curves.auc[0]) else MeanAuc(float(curves.auc[0]), float(ends[0][0]), float(ends[1][0]))
