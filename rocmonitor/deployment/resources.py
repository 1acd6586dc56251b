"""What the monitors of one config share: the database and the channels."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import sqlalchemy as sa

from rocmonitor.alerts.channels import Channel, open_channel
from rocmonitor.config import Config, MonitorConfig
from rocmonitor.deployment import config_file
from rocmonitor.errors import ConfigError, did_you_mean
from rocmonitor.store import monitors
from rocmonitor.store.database import Store


@dataclass(frozen=True)
class Deployment:
    config: Config
    folder: Path  # relative paths in the config start here
    path: Path | None = None

    @classmethod
    def load(cls, config: str | os.PathLike[str] | None = None) -> "Deployment":
        """From the file named here or by ROCMONITOR_CONFIG, else ./rocmonitor.toml, else the defaults."""
        path = config_file.locate(config)
        if path is None:
            return cls(Config(), Path.cwd())
        return cls(config_file.load(path), path.absolute().parent, path.absolute())

    @cached_property
    def store(self) -> Store:
        return Store(self.config.database, self.folder)

    @cached_property
    def channels(self) -> list[Channel]:
        return [open_channel(url, position) for position, url in enumerate(self.config.notify, start=1)]

    def channel_keys(self, last_used: Sequence[str]) -> tuple[str, ...]:
        """Who is told. A pass from a notebook, which says nothing of that, leaves its messages for the scheduler."""
        if self.path is None and "notify" not in self.config.model_fields_set:
            return tuple(last_used)
        return tuple(channel.key for channel in self.channels)

    def check_channels(self) -> None:
        for channel in self.channels:
            channel.check()

    def names(self) -> list[str]:
        """The configured monitors. Where none is, every monitor in the database runs on the defaults."""
        if self.config.monitors:
            return list(self.config.monitors)
        with self.store.read() as connection:
            return monitors.names(connection)

    def settings(self, name: str, connection: sa.Connection | None = None) -> MonitorConfig:
        if not self.config.monitors:
            return Config.parse({"monitors": {name: {}}}, "The name").monitors[name]
        self.check_known(name)
        return self.config.monitors[name]

    def check_known(self, name: str) -> None:
        if name not in (names := self.names()):
            hint = did_you_mean(name, names) or f" There is: {', '.join(names) or 'none yet'}."
            where = self.path if self.config.monitors else "the database"
            raise ConfigError(f'There is no monitor "{name}" in {where}.{hint} `rocmonitor init` adds one.')

    @contextmanager
    def reading(self, name: str, config: MonitorConfig) -> Iterator[sa.Connection]:
        """A snapshot, if what it holds of the monitor means what `config` says."""
        with self.store.read() as connection:
            if state := monitors.find(connection, name):
                monitors.check_meaning(connection, state, config)
            yield connection
