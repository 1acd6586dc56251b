"""Settings given in Python. A key that is left out means the stored value, and `None` resets it."""

import json
from functools import lru_cache
from typing import Any

from rocmonitor.config import Config, MonitorConfig

SECTIONS = ("source", "labels", "alerts")  # their keys are merged one by one; any other value is replaced whole


def keywords_of(config: MonitorConfig, given: dict[str, Any]) -> dict[str, Any]:
    """The checked keys as JSON, together with those that were given as `None`."""
    keywords = config.model_dump(mode="json", exclude_unset=True)
    for key, value in given.items():
        if value is None:
            keywords[key] = None
        elif key in SECTIONS and isinstance(value, dict):
            keywords[key] |= {inner: None for inner in value if value[inner] is None}
    return keywords


def merged_settings(name: str, stored: dict[str, Any], keywords: dict[str, Any]) -> MonitorConfig:
    keys = stored | keywords
    for section in SECTIONS:
        if stored.get(section) and keywords.get(section) is not None:
            keys[section] = stored[section] | keywords[section]
    return _parsed(name, json.dumps(keys))


@lru_cache(maxsize=1024)
def _parsed(name: str, keys: str) -> MonitorConfig:
    return Config.parse({"monitors": {name: json.loads(keys)}}, "The settings").monitors[name]
