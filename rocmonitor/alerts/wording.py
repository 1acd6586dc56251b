"""How messages and pages name periods, scores and labels."""

from datetime import timedelta
from typing import NamedTuple

from rocmonitor.config import MonitorConfig


class LabelWords(NamedTuple):
    """The nouns for one row of each label. Each takes an "s" in the plural."""

    positive: str = "positive"
    negative: str = "negative"


def label_words(config: MonitorConfig) -> LabelWords:
    """Name the labels as the user's data does, such as “bad” row. Numbers and long lists keep the usual words."""

    def noun(values: tuple[str, ...], usual: str) -> str:
        if len(values) not in (1, 2) or not all(any(map(str.isalpha, value)) for value in values):
            return usual
        return " or ".join(f"“{value}”" for value in values) + " row"

    return LabelWords(noun(config.positive, "positive"), noun(config.negative, "negative"))


def show_span(first: int, last: int, config: MonitorConfig) -> str:
    """A phrase such as "on 2026-03-01" or "over the 4 days from 2026-03-01"."""
    start, word = config.calendar.show_period(first), config.calendar.word
    if first < last:
        return f"over the {last - first + 1:,} {word}s from {start}"
    return f"on {start}" if word == "day" else f"in the {word} from {start}"


def show_duration(duration: timedelta) -> str:
    """A time such as "19 days" or "5 hours"."""
    units = {"day": timedelta(days=1), "hour": timedelta(hours=1), "minute": timedelta(minutes=1)}
    word = next((word for word, unit in units.items() if duration >= unit), "minute")
    count = max(round(duration / units[word]), 1)
    return f"{count:,} {word}{'' if count == 1 else 's'}"


def show_scores(scores: dict[str, float]) -> dict[str, str]:
    """Format named scores with three digits, or with as many as it takes to tell 0.99991 from 0.99997."""
    for digits in range(3, 17):
        shown = {name: str(float(f"{score:.{digits}g}")).removesuffix(".0") for name, score in scores.items()}
        if len(set(shown.values())) == len(set(scores.values())):
            break
    return shown


def show_share(share: float) -> str:
    """A percentage with two digits that matter, such as "0.43%" or "12%". Only the whole is "100%"."""
    percent = 100 * share
    if 99 < percent < 100:
        return f"{min(percent, 99.9):.1f}%"
    return f"{float(f'{percent:.2g}'):.6f}".rstrip("0").removesuffix(".") + "%"


def show_past(score: float, config: MonitorConfig) -> str:
    """The risky side of a score, as in "at or over 0.8"."""
    return f"at or {'over' if config.higher_is == 'positive' else 'under'} {score:.6g}"


def show_labelled_range(cutoff: float, config: MonitorConfig) -> str:
    """The note on figures that cover only the rows before the `cutoff`."""
    return f"scores {show_past(cutoff, config)} get no label, so figures from labels cover the others"


def show_version(name: str) -> str:
    """Name a version of the model. Rows that were counted before `version` was set have none."""
    return f"version {name}" if name else "the rows without a version"
