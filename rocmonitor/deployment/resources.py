"""What the monitors of one config share: the database and the channels."""

import os
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from rocmonitor.alerts.channels import Channel, open_channel
from rocmonitor.config import Config, MonitorConfig
from rocmonitor.deployment import config_file
from rocmonitor.deployment.keywords import merged_settings
from rocmonitor.errors import ConfigError, did_you_mean
from rocmonitor.store import monitors, settings
from rocmonitor.store.database import Store


@dataclass(frozen=True)
class Deployment:
    """A config, with the database and the channels that it names."""

    config: Config
    folder: Path  # relative paths in the config start here
    path: Path | None = None
    keywords: dict[str, Any] | None = field(default=None, repr=False)  # of the one monitor that was made in Python

    @classmethod
    def load(cls, config: str | os.PathLike[str] | None = None) -> "Deployment":
        """Load the file named here or by ROCMONITOR_CONFIG, else ./rocmonitor.toml, else the defaults."""
        path = config_file.locate(config)
        if path is None:
            return cls(Config(), Path.cwd())
        return cls(config_file.load(path), path.absolute().parent, path.absolute())

    @cached_property
    def store(self) -> Store:
        """The database. It connects on first use."""
        return Store(self.config.database, self.folder)

    @cached_property
    def channels(self) -> list[Channel]:
        """Every channel once: the deployment's, and then those that only monitors name."""
        return list(self._channel_at.values())

    @cached_property
    def _channel_at(self) -> dict[str, Channel]:
        lists = {"": self.config.notify} | {f" of {name}": each.notify for name, each in self.config.monitors.items()}
        channels: dict[str, Channel] = {}
        for owner, urls in lists.items():
            for position, url in enumerate(urls or (), start=1):
                if url not in channels:
                    channels[url] = open_channel(url, position)
                    channels[url].name += owner
        return channels

    def channels_of(self, config: MonitorConfig) -> list[Channel]:
        """A monitor's own channels if it has a `notify`, even an empty one, and otherwise the deployment's."""
        return [self._channel_at[url] for url in (self.config.notify if config.notify is None else config.notify)]

    def channel_keys(self, config: MonitorConfig, last_used: Sequence[str]) -> tuple[str, ...]:
        """The keys of the channels to write a message for. A notebook that names none keeps those `last_used`."""
        if self.path is None and "notify" not in self.config.model_fields_set and config.notify is None:
            return tuple(last_used)
        return tuple(channel.key for channel in self.channels_of(config))

    def check_channels(self) -> None:
        """Raise `ConfigError` for a channel that can never work, without sending anything."""
        for channel in self.channels:
            channel.check()

    def names(self, connection: sa.Connection | None = None) -> list[str]:
        """The configured monitors. Where none is, every monitor in the database runs on its stored settings."""
        return list(self.config.monitors) or self.stored_names(connection)

    def stored_names(self, connection: sa.Connection | None = None) -> list[str]:
        """The monitors in the database."""
        with self._reading(connection) as reading:
            return monitors.names(reading)

    def settings(self, name: str, connection: sa.Connection | None = None) -> MonitorConfig:
        """All of a monitor's settings: as the config file states them, or else the stored ones under any keywords."""
        if self._file_states_all:
            self.check_known(name)
            return self.config.monitors[name]
        with self._reading(connection) as reading:
            return merged_settings(name, settings.stored_keys(monitors.find(reading, name)), self.keywords or {})

    def check_settings_are_known(self, connection: sa.Connection, name: str, config: MonitorConfig) -> None:
        """Refuse to act on default settings for a monitor that an earlier version evaluated under other ones."""
        if self._file_states_all or self.keywords:
            return
        if (state := monitors.find(connection, name)) and not settings.are_known(state, config):
            raise ConfigError(
                f'Monitor "{name}" was last evaluated under settings that are not stored yet. Evaluate it once with '
                "its config file or its keywords, which stores them. Nothing was changed."
            )

    def states_source(self, key: str) -> bool:
        """Whether this process says where "source" or "labels" are pulled from. That is not stored."""
        keywords = self.keywords or {}
        if self._file_states_all:
            return True
        return key in keywords and (keywords[key] is None or not {"files", "url"}.isdisjoint(keywords[key]))

    @property
    def _file_states_all(self) -> bool:
        return self.keywords is None and bool(self.config.monitors)

    def check_known(self, name: str, connection: sa.Connection | None = None) -> None:
        """Raise `ConfigError`, with a hint, if there is no monitor of this name."""
        if name not in (names := self.names(connection)):
            hint = did_you_mean(name, names) or f" There is: {', '.join(names) or 'none yet'}."
            where = self.path if self.config.monitors else "the database"
            raise ConfigError(f'There is no monitor "{name}" in {where}.{hint} `rocmonitor init` adds one.')

    def _reading(self, connection: sa.Connection | None) -> AbstractContextManager[sa.Connection]:
        return self.store.read() if connection is None else nullcontext(connection)
