"""The settings that are stored with a monitor, so that every process sees the ones that production runs under."""

import json
from typing import Any

import xxhash

from rocmonitor.config import Feed, LabelSettings, MonitorConfig
from rocmonitor.store.schema import Record

LABEL_LISTS = ("positive", "negative", "ignore")
# A channel's URL and a source's URL or query may hold a secret, and a path means nothing on another machine.
NOT_STORED: dict[str, Any] = {"notify": True, "source": set(Feed.model_fields), "labels": set(Feed.model_fields)}
RESTATING_KEYS: dict[str, Any] = {
    **dict.fromkeys(["windows", "higher_is", "threshold", "reference"], True),
    "alerts": {"min_auc", "max_fpr", "min_drop"},
    "labels": {"wait", "missing"},
}


def to_store(config: MonitorConfig) -> dict[str, Any]:
    """The keys that were set, as JSON."""
    keys = config.model_dump(mode="json", exclude_unset=True, exclude=NOT_STORED)
    return {key: value for key, value in keys.items() if value != {}}


def show_changes(before: dict[str, Any], after: dict[str, Any]) -> str:
    """A sentence for each key in which two results of `to_store` differ."""
    old, new = _written(before), _written(after)
    changed = sorted(key for key in old.keys() | new.keys() if old.get(key) != new.get(key))
    unset = "its default"
    return " ".join(f"{key} changed from {old.get(key, unset)} to {new.get(key, unset)}." for key in changed)


def _written(keys: dict[str, Any]) -> dict[str, str]:
    sections = {key: value for key, value in keys.items() if key in ("labels", "source", "alerts")}
    flat = {f"{name}.{key}": value for name, section in sections.items() for key, value in section.items()}
    flat |= {key: value for key, value in keys.items() if key not in sections}
    return {key: json.dumps(value, ensure_ascii=False, sort_keys=True) for key, value in flat.items()}


def stored_keys(state: Record | None) -> dict[str, Any]:
    """The keys of a monitor's row. Revision 0001 stored only those that give the counters their meaning."""
    if state is None:
        return {}
    return dict(state.meaning if state.stored_settings is None else state.stored_settings)


def are_known(state: Record, config: MonitorConfig) -> bool:
    """Whether we know what the history was stated under. Revision 0001 left only a digest to compare with."""
    return state.stored_settings is not None or state.settings in (None, digest(config, state.eras))


def digest(config: MonitorConfig, eras: list[int]) -> str:
    """A digest of all that the history depends on besides the rows. When it changes, the history is restated."""
    keys = config.model_dump(mode="json", include=RESTATING_KEYS)
    # These keys are added only where they matter, as digests that were stored without them must still match.
    if config.alerts.off:
        keys["off"] = sorted(config.alerts.off)
    if config.labels.never is not None:
        keys["guesses_cutoff"] = bool(config.labels.never)
    if config.version:
        keys["version"] = config.version
    if config.labels.has_stated_wait and config.labels.wait == LabelSettings().wait:
        keys["has_stated_wait"] = True
    return xxhash.xxh3_128_hexdigest(json.dumps([keys, eras], sort_keys=True).encode())


def may_become(key: str, earlier: Any, later: Any) -> bool:
    """Whether what was counted under the `earlier` value of a key of `meaning` is right under the `later` one."""
    return set(earlier) <= set(later) if key in LABEL_LISTS else bool(earlier == later)


def meaning(config: MonitorConfig) -> dict[str, Any]:
    """The settings under which rows were counted, and without which the counters would be misread."""
    return {
        "period": config.period,
        "timezone": config.timezone,
        "weight": config.weight and config.weight.casefold(),
        **{key: sorted(getattr(config, key)) for key in LABEL_LISTS},
    }
