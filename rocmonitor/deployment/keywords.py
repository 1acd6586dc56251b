"""Settings given in Python. A key that is left out means the stored value, and `None` resets it."""

import json
from functools import lru_cache
from typing import Any

from rocmonitor.config import SECTIONS, Config, MonitorConfig, merged_keys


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
    """Lay a monitor's `keywords` over its `stored` keys, and check the result. Raises `ConfigError`."""
    return _parsed(name, json.dumps(merged_keys(stored, keywords)))


@lru_cache(maxsize=1024)
def _parsed(name: str, keys: str) -> MonitorConfig:
    return Config.parse({"monitors": {name: json.loads(keys)}}, "The settings").monitors[name]
