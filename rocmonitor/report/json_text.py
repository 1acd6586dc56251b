"""Rows as JSON, alike in the CLI and over HTTP."""

import json
import math
from datetime import datetime


def plain(value: object) -> object:
    """Replace what JSON cannot hold: a time becomes ISO 8601 text, and an infinity or NaN becomes None."""
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return value


def to_json(value: object, indent: int | None = 2) -> str:
    """Write `plain(value)` as JSON."""
    return json.dumps(plain(value), indent=indent)
