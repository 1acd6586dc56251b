"""Rows on their way into histograms: the label codes, and the checks on what a caller hands to `Roc`."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rocmonitor.errors import InputError
from rocmonitor.stats.arrays import Flags, Floats, LabelCodes
from rocmonitor.stats.histogram import Histogram

NEGATIVE, POSITIVE, UNLABELLED, IGNORED = 0, 1, 2, 3

_NOT_A_LABEL = "is neither positive (1, true) nor negative (0, false). Pass a comparison, such as labels == 'bad'"


def histogram_of(chosen: Flags, scores: Floats, weights: Floats | None, pinned: Iterable[float]) -> Histogram:
    """Count the `chosen` rows."""
    rows = chosen.nonzero()[0]
    return Histogram.from_scores(scores.take(rows), None if weights is None else weights.take(rows), pinned)


def checked_rows(labels: Any, scores: Any, weights: Any) -> tuple[LabelCodes, Floats, Floats | None]:
    """Label codes, scores and weights. A row that lacks its label or its score is coded as unlabelled."""
    codes, scores = _label_codes(labels), _numbers(_ranks_if_ordered(scores), "score")
    _same_length(codes, scores, "score")
    if not np.isfinite(scores).all():
        _refuse(np.isinf(scores), scores, "score", "is infinite. Clip the scores to finite numbers")
        codes = np.where(np.isnan(scores), np.int8(UNLABELLED), codes)
    if weights is not None:
        weights = _numbers(weights, "weight")
        _same_length(codes, weights, "weight")
        usable = ((weights >= 0) & (weights < np.inf)) | (codes == UNLABELLED)
        _refuse(~usable, weights, "weight", "is missing, negative or infinite. Give each row a weight of 0 or more")
    return codes, scores, weights


def _ranks_if_ordered(scores: Any) -> Any:
    """An ordered pandas categorical, such as rating grades, scores by its order. Rising numbers stand as they are."""
    if not getattr(getattr(scores, "dtype", None), "ordered", False):
        return scores
    categories = scores.dtype.categories
    if categories.dtype.kind in "iuf" and categories.is_monotonic_increasing:
        return scores
    codes = getattr(scores, "cat", scores).codes
    return np.where(codes < 0, np.nan, codes)


def _label_codes(labels: Any) -> LabelCodes:
    values = _column(labels, "label")
    if values.dtype.kind == "b":
        return values.astype(np.int8)
    if values.dtype.kind not in "iuf":
        values = _each(values, "label", _label_number, _NOT_A_LABEL)
    positive: Flags = values == 1
    known = positive | (values == 0)
    if known.all():
        return positive.view(np.int8)
    _refuse(~known & ~np.isnan(values), values, "label", _NOT_A_LABEL)
    return np.where(known, positive, np.int8(UNLABELLED))


def _label_number(value: object) -> float:
    if not isinstance(value, str):
        return _number(value)
    from rocmonitor.config import label_key

    return float(label_key(value) or "nan")


def _numbers(column: Any, name: str) -> Floats:
    values = _column(column, name)
    if values.dtype.kind in "biuf":
        return values.astype(np.float64, copy=False)
    return _each(values, name, _number, "is not a number. Convert the column to numbers first")


def _number(value: Any) -> float:
    if value is None or type(value).__name__ == "NAType":  # pandas.NA, without importing pandas
        return np.nan
    if isinstance(value, str | bytes):
        raise TypeError
    return float(value)


def _column(column: Any, name: str) -> NDArray[Any]:
    if isinstance(column, np.ndarray) and type(column) is not np.ndarray and np.ma.is_masked(column):
        column = column.tolist()  # masked values become None
    try:
        values = np.asarray(column)
    except ValueError:
        raise InputError(f"The {name}s are rows of unequal length. Pass one {name} for each row.") from None
    if values.dtype.kind == "U":
        values = np.asarray(column, dtype=object)  # or one word in a list would turn its numbers into text too
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim != 1:
        hint = ", such as predict_proba(X)[:, 1]" if name == "score" else ""
        raise InputError(f"The {name}s have the shape {values.shape}. Pass a list, array or series{hint}.")
    if values.dtype.kind in "mM":
        raise InputError(f"The {name}s are times. Pass a column of numbers.")
    return values


def _each(values: NDArray[Any], name: str, convert: Callable[[Any], float], problem: str) -> Floats:
    numbers = np.empty(len(values))
    for position, value in enumerate(values.tolist()):
        try:
            numbers[position] = convert(value)
        except (TypeError, ValueError, OverflowError):
            raise _bad_value(name, value, position, problem) from None
    return numbers


def _same_length(labels: LabelCodes, values: Floats, name: str) -> None:
    if len(labels) != len(values):
        raise InputError(
            f"There are {len(labels):,} labels but {len(values):,} {name}s. Pass one of each for each row."
        )


def _refuse(bad: Flags, values: NDArray[Any], name: str, problem: str) -> None:
    if bad.any():
        position = int(bad.argmax())
        raise _bad_value(name, values[position].item(), position, problem)


def _bad_value(name: str, value: object, position: int, problem: str) -> InputError:
    return InputError(f"The {name} {value!r:.60} at position {position:,} {problem}.")
