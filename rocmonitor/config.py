"""The settings of a monitor and of a deployment: one model for the TOML file and for keyword arguments."""

import codecs
import re
from datetime import date, datetime, timedelta
from functools import cached_property
from itertools import pairwise
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PrivateAttr,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
    field_serializer,
    field_validator,
    model_validator,
)
from pydantic.functional_validators import ModelWrapValidatorHandler

from rocmonitor.errors import ConfigError, InputError, did_you_mean
from rocmonitor.periods import EVER, PERIODS, Calendar

ALL = "all"  # the segment that holds every row
MAX_BATCH_NAME = 500
MAX_DATED_THRESHOLDS = 32  # as many as a histogram can pin
MAX_MONITOR_NAME = 100
MAX_SCORE = 1e300  # beyond it, the difference of two scores overflows
MAX_SEGMENT_VALUES = 1000
MAX_VERSIONS = 50  # in one period
MAX_FEATURES = 1000
MAX_WINDOW = 366
DEFAULT_WINDOWS = {"hour": (1, 24), "day": (1, 7, 30), "week": (1, 4, 13), "month": (1, 3, 12), "quarter": (1, 4)}
DURATION_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
SECTIONS = ("source", "labels", "alerts")  # their keys are merged one by one; any other value is replaced whole
TRUTH_WORDS = {"true": "1", "yes": "1", "false": "0", "no": "0"}


def label_key(value: object) -> str:
    """One spelling for each label value, so that `Bad ` is `bad` and `1.0` is `1`."""
    text = str(value).strip().casefold()
    try:
        return f"{float(text.replace(',', '.')) + 0.0:.15g}"
    except ValueError:
        return TRUTH_WORDS.get(text, text)


def parse_duration(value: object) -> timedelta:
    """Read a duration such as "30d". Raises `ValueError`, which pydantic reports with the key."""
    if isinstance(value, timedelta) and value >= timedelta(0):
        return value
    if isinstance(value, str) and value.startswith("P"):  # ISO 8601, as stored settings have it
        return TypeAdapter(timedelta).validate_python(value)
    match = re.fullmatch(r"(\d{1,5}(?:\.\d+)?) ?([smhdw])", str(value).strip().lower())
    if not match:
        raise ValueError('write a duration with its unit, like "30s", "5m", "12h", "30d" or "2w"')
    return timedelta(**{DURATION_UNITS[match[2]]: float(match[1])})


def merged_keys(under: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    """Lay one monitor's keys over others."""
    keys = under | over
    for section in SECTIONS:
        if isinstance(under.get(section), dict) and isinstance(over.get(section), dict):
            keys[section] = under[section] | over[section]
    return keys


def _listed(value: object) -> tuple[object, ...]:
    return tuple(value) if isinstance(value, list | tuple | set) else (value,)


def _label_keys(value: object) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(label_key, _listed(value))))


def _distinct(values: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(dict.fromkeys(values))


def _in_order_of_date(thresholds: dict[Any, Any]) -> dict[str, float]:
    if not 1 <= len(thresholds) <= MAX_DATED_THRESHOLDS:
        raise ValueError(f"threshold takes 1 to {MAX_DATED_THRESHOLDS} dates")
    try:
        dates = sorted(thresholds, key=Calendar("day", "UTC").moment)
        return {str(day): TypeAdapter(Score).validate_python(thresholds[day]) for day in dates}
    except (InputError, ValidationError):
        raise ValueError("write dated thresholds like threshold = { 2026-01-01 = 0.5, 2026-03-01 = 0.45 }") from None


def _names_a_column(threshold: object) -> bool:
    try:
        float(threshold.replace(",", ".") if isinstance(threshold, str) else 0)
    except ValueError:
        return True
    return False


Duration = Annotated[timedelta, BeforeValidator(parse_duration)]
LabelValues = Annotated[tuple[str, ...], BeforeValidator(_label_keys)]
Column = Annotated[str, Field(min_length=1, max_length=100), AfterValidator(str.strip)]
Columns = Annotated[tuple[Column, ...], BeforeValidator(_listed), AfterValidator(_distinct)]
Window = Annotated[int, Field(ge=1, le=MAX_WINDOW)]
Score = Annotated[float, Field(ge=-MAX_SCORE, le=MAX_SCORE)]
Share = Annotated[float, Field(ge=0, le=1)]
Secret = Annotated[str, Field(repr=False)]
Texts = Annotated[tuple[str, ...], BeforeValidator(_listed), AfterValidator(_distinct)]


class Section(BaseModel):
    """A table of settings. It refuses unknown keys, and takes a key that is None as left out."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True, hide_input_in_errors=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        for key in values:
            if key not in cls.model_fields:
                hint = did_you_mean(str(key), cls.model_fields) or f" The keys here: {', '.join(cls.model_fields)}."
                raise ValueError(f'unknown key "{key}".{hint}')
        return {key: value for key, value in values.items() if value is not None}

    @classmethod
    def parse(cls, values: dict[str, Any], where: str) -> Self:
        """Validate, and put pydantic's complaints in our words. They never quote a value, which may be a secret."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            problem = error.errors()[0]
            key = ".".join(part for part in problem["loc"] if isinstance(part, str))
            message = problem["msg"].removeprefix("Value error, ")
            ending = "" if message.endswith((".", "?")) else "."
            raise ConfigError(f"{where}{', ' + key if key else ''}: {message}{ending}") from None


class Feed(Section):
    """Where the scheduler pulls rows from: files, or a SQL table or query."""

    files: str | None = None
    url: str | None = Field(default=None, repr=False)
    table: str | None = None
    query: str | None = None
    lookback: Duration | None = None
    timeout: Annotated[Duration, Field(gt=timedelta(0))] = timedelta(minutes=5)

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if self.files and self.url:
            raise ValueError("give files or url, not both")
        if bool(self.url) != bool(self.table or self.query) or (self.table and self.query):
            raise ValueError("a SQL source needs url, and either table or query")
        return self


class SourceSettings(Feed):
    """The keys under `source`, which say where scores are pulled from."""

    on_change: Literal["refuse", "replace", "append"] = "refuse"


class LabelSettings(Feed):
    """The keys under `labels`, which say how late labels come and where they are pulled from."""

    wait: Duration = timedelta(days=30)
    missing: Literal["unlabelled", "negative"] = "unlabelled"
    match_time: bool = True
    known_at: Column | None = None
    keep: Duration | None = None
    never: Texts | None = None  # column=value, for the rows that get no outcome

    @field_validator("never")
    @classmethod
    def _columns_and_values(cls, never: tuple[str, ...] | None) -> tuple[str, ...] | None:
        if not all(text.partition("=")[0].strip() and "=" in text for text in never or ()):
            raise ValueError('write each as column=value, like never = ["decision=block"]')
        return never

    @property
    def never_by_column(self) -> dict[str, set[str]]:
        """The values of `never` in each column, spelt as labels are compared."""
        found: dict[str, set[str]] = {}
        for column, _, value in (text.partition("=") for text in self.never or ()):
            found.setdefault(column.strip(), set()).add(label_key(value))
        return found

    @property
    def missing_is_negative(self) -> bool:
        """Whether a row that never gets a label counts as a negative."""
        return self.missing == "negative"

    @property
    def has_stated_wait(self) -> bool:
        """Whether the user set `wait`. Then even a period whose rows all have a label waits so long."""
        return "wait" in self.model_fields_set


class ReferenceRange(Section):
    """The keys under `reference`, which name the periods that say what is normal."""

    since: str | date | datetime | None = None
    until: str | date | datetime


class AlertSettings(Section):
    """The keys under `alerts`."""

    min_auc: Share | None = None
    max_fpr: Share | None = None
    min_drop: Share = 0.005
    off: Texts = ()  # the names of rules
    tell: Texts = ()  # those whose notices are sent too


class MonitorConfig(Section):
    """All the settings of one monitor. docs/configuration.md describes each key."""

    score: Column = "score"
    label: Column = "label"
    time: Column = "time"
    id: Column = "id"
    weight: Column | None = None
    version: Column | None = None
    segments: Columns = ()
    features: Annotated[Columns, Field(max_length=MAX_FEATURES)] = ()
    period: str = "day"
    timezone: str = "UTC"
    windows: Annotated[tuple[Window, ...], BeforeValidator(_listed)] = ()
    higher_is: Literal["positive", "negative"] = "positive"
    positive: LabelValues = ("1",)
    negative: LabelValues = ("0",)
    ignore: LabelValues = ()
    threshold: Score | None = None  # of dated ones, the newest. None where it names a column
    time_format: str | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str = "utf-8"
    sheet: str | None = None
    reference: ReferenceRange | None = None
    source: SourceSettings = Field(default_factory=SourceSettings)
    labels: LabelSettings = Field(default_factory=LabelSettings)
    alerts: AlertSettings = Field(default_factory=AlertSettings)
    notify: Texts | None = Field(default=None, repr=False)  # in place of the deployment's
    _dated_thresholds: dict[str, float] = PrivateAttr(default_factory=dict)
    _threshold_column: str | None = PrivateAttr(default=None)

    @model_validator(mode="wrap")
    @classmethod
    def _set_dates_or_column_aside(cls, values: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        if isinstance(values, dict) and _names_a_column(column := values.get("threshold")):
            if not 1 <= len(str(column).strip()) <= 100:
                raise ValueError("threshold is a number, or a column's name of 1 to 100 characters")
            config = validate(values | {"threshold": None})
            config._threshold_column = str(column).strip()
            config.model_fields_set.add("threshold")
            return config
        if not (isinstance(values, dict) and isinstance(values.get("threshold"), dict)):
            return validate(values)
        dated = _in_order_of_date(values["threshold"])
        config = validate(values | {"threshold": list(dated.values())[-1]})
        config._dated_thresholds = dated
        return config

    @field_serializer("threshold")
    def _threshold_as_given(self, newest: float | None) -> dict[str, float] | float | str | None:
        return self._threshold_column or self._dated_thresholds or newest

    @field_validator("period")
    @classmethod
    def _known_period(cls, period: str) -> str:
        if period.lower() not in PERIODS:
            raise ValueError(
                'use hour, day, week, month, quarter, year, or minutes that divide an hour, like "5m".'
                + did_you_mean(period, PERIODS)
            )
        return period.lower()

    @field_validator("timezone")
    @classmethod
    def _known_timezone(cls, timezone: str) -> str:
        try:
            return ZoneInfo(timezone).key
        except (ZoneInfoNotFoundError, ValueError, OSError):
            hint = did_you_mean(timezone, available_timezones())
            raise ValueError(f'use an IANA name, like "Europe/Berlin".{hint}') from None

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str) -> str:
        try:
            "".encode(encoding)
        except LookupError:
            raise ValueError('use the name of a text encoding, like "utf-8", "cp1252" or "gbk"') from None
        return codecs.lookup(encoding).name

    @model_validator(mode="after")
    def _each_label_has_one_meaning(self) -> Self:
        values = [*self.positive, *self.negative, *self.ignore]
        for value in values:
            if values.count(value) > 1:
                raise ValueError(
                    f'the label "{value}" is in two of positive, negative and ignore. Set both positive and negative'
                )
        return self

    @model_validator(mode="after")
    def _reference_holds_a_period(self) -> Self:
        if self.reference_periods is not None and not self.reference_periods:
            raise ValueError(f"no {self.period} starts between the reference's since and until")
        return self

    def names(self, key: str) -> bool:
        """Whether the user set this key. A column that they named must exist; a default one may be absent."""
        return key in self.model_fields_set

    @cached_property
    def calendar(self) -> Calendar:
        """The monitor's periods, in its time zone."""
        return Calendar(self.period, self.timezone)

    @cached_property
    def label_calendar(self) -> Calendar:
        """The periods by which deliveries of labels are counted: days, unless the monitor's own are shorter."""
        return self.calendar if self.calendar.within_day else Calendar("day", self.timezone)

    @property
    def keys_for_later_batches(self) -> list[str]:
        """Those of the keys that are set which apply only to batches ingested under them."""
        keys = {"labels.never": self.labels.never, "version": self.version, "threshold": self.threshold_column}
        return [key for key, value in keys.items() if value]

    @property
    def threshold_column(self) -> str | None:
        """The column that holds each row's threshold, if the key `threshold` names one."""
        return self._threshold_column

    def has_threshold_in(self, period: int) -> bool:
        """Whether the settings say which rows of a period were flagged."""
        return self.threshold_column is not None or self.threshold_in(period) is not None

    def version_of(self, segment: str) -> str | None:
        """The version whose rows a segment is. None for any other segment."""
        prefix = f"{self.version}="
        return segment.removeprefix(prefix) if self.version and segment.startswith(prefix) else None

    def segment_of(self, version: str) -> str:
        """The segment that holds the rows of a version."""
        return f"{self.version}={version}"

    def has_one_scale(self, segment: str) -> bool:
        """Whether all the scores of a segment can be held against each other, whatever their periods."""
        return self.version is None or self.version_of(segment) is not None

    @cached_property
    def window_sizes(self) -> tuple[int, ...]:
        """The configured windows, and always the single period."""
        an_hour = (max(1, timedelta(hours=1) // self.calendar.length),)
        return tuple(sorted({1, *(self.windows or DEFAULT_WINDOWS.get(self.period, an_hour))}))

    @cached_property
    def reference_periods(self) -> range | None:
        """The periods that the key `reference` names, or None if it is not set."""
        if self.reference is None:
            return None
        since, until = map(self.calendar.moment, (self.reference.since or "1900-01-01", self.reference.until))
        return range(self.calendar.first_from(since), self.calendar.first_from(until))

    @cached_property
    def threshold_changes(self) -> dict[int, float]:
        """Each dated threshold by the first period that starts under it, oldest first. Empty for a plain number."""
        calendar = self.calendar
        return {calendar.first_from(calendar.moment(day)): score for day, score in self._dated_thresholds.items()}

    def threshold_in(self, period: int) -> float | None:
        """The configured threshold of a period. It is None where there is none, as before the first date."""
        if not self.threshold_changes:
            return self.threshold
        return next((score for first, score in reversed(self.threshold_changes.items()) if first <= period), None)

    def as_in(self, period: int) -> "MonitorConfig":
        """The settings with no threshold but that of this period."""
        return self._with_each_threshold[self.threshold_in(period)] if self.threshold_changes else self

    @cached_property
    def threshold_spans(self) -> list[range]:
        """The stretches of periods between one change of the threshold and the next, which together hold all."""
        return [range(start, stop) for start, stop in pairwise([EVER.start, *self.threshold_changes, EVER.stop])]

    @cached_property
    def _with_each_threshold(self) -> dict[float | None, "MonitorConfig"]:
        keys = self.model_dump(exclude_unset=True)
        return {score: self.model_validate(keys | {"threshold": score}) for score in (None, *self.pinned)}

    @cached_property
    def pinned(self) -> tuple[float, ...]:
        """Scores that histograms keep as edges, so that the confusion counts there are exact."""
        return () if self.threshold is None else _distinct((*self.threshold_changes.values(), self.threshold))


class Config(Section):
    """A whole config file: what its monitors share, and each monitor's settings."""

    database: Secret = "sqlite:///rocmonitor.db"
    every: Annotated[Duration, Field(gt=timedelta(0))] = timedelta(minutes=1)
    notify: Texts = Field(default=(), repr=False)
    defaults: dict[str, Any] = Field(default={}, repr=False)  # their values are checked as part of each monitor
    monitors: dict[str, MonitorConfig] = {}

    @field_validator("defaults")
    @classmethod
    def _keys_of_a_monitor(cls, defaults: dict[str, Any]) -> dict[str, Any]:
        MonitorConfig.model_validate(dict.fromkeys(defaults))
        return defaults

    @field_validator("monitors", mode="before")
    @classmethod
    def _with_defaults(cls, monitors: Any, info: ValidationInfo) -> Any:
        if not isinstance(monitors, dict):
            return monitors
        defaults = info.data.get("defaults", {})
        return {
            name: merged_keys(defaults, keys) if isinstance(keys, dict) else keys for name, keys in monitors.items()
        }

    @model_validator(mode="after")
    def _defaults_have_a_monitor(self) -> Self:
        if self.defaults and not self.monitors:
            raise ValueError("[defaults] is for this file's monitors, and it has none. `rocmonitor init` adds one")
        return self

    @field_validator("monitors")
    @classmethod
    def _usable_names(cls, monitors: dict[str, MonitorConfig]) -> dict[str, MonitorConfig]:
        for name in monitors:
            if not (name.strip() and name.isprintable() and len(name) <= MAX_MONITOR_NAME):
                raise ValueError(f"a monitor's name is 1 to {MAX_MONITOR_NAME} printable characters")
        return monitors
