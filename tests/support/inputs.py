"""Read an input to plain lists, for comparing."""

import io
from datetime import UTC, datetime

import numpy as np
import pytest

from rocmonitor.config import MonitorConfig
from rocmonitor.errors import InputError
from rocmonitor.inputs.reader import read_scores
from rocmonitor.periods import from_micros

NOW = datetime(2027, 1, 1, tzinfo=UTC)


def chunks(data, **settings):
    return list(read_scores(io.BytesIO(data) if isinstance(data, bytes) else data, MonitorConfig(**settings), NOW))


def read(data, **settings):
    columns = {}
    for rows in chunks(data, **settings):
        assert len(rows)
        found = {"score": [None if np.isnan(s) else s for s in rows.scores.tolist()], "label": rows.labels.tolist()}
        if rows.times is not None:
            found["time"] = [from_micros(t).replace(tzinfo=None).isoformat(" ") for t in rows.times.tolist()]
        if rows.ids is not None:
            found["id"] = list(map(tuple, rows.ids.tolist()))
        if rows.weights is not None:
            found["weight"] = rows.weights.tolist()
        found |= {name: [values[code] for code in codes] for name, (codes, values) in rows.segments.items()}
        for name, values in found.items():
            columns.setdefault(name, []).extend(values)
    return columns


def column(name, values, **settings):
    """One column's values as they are read, beside a score that is always fine."""
    return read({"score": [0.5] * len(values), name: values}, **settings)[name]


def refusal(data, **settings):
    with pytest.raises(InputError) as raised:
        chunks(data, **settings)
    return str(raised.value)


def column_refusal(name, values, **settings):
    return refusal({"score": [0.5] * len(values), name: values}, **settings)
