"""Finding, reading and adding to rocmonitor.toml."""

import os
import re
import tomllib
from functools import lru_cache
from pathlib import Path
from typing import Any

import tomli_w

from rocmonitor.config import Config
from rocmonitor.errors import ConfigError, InputError
from rocmonitor.files import write_file

DEFAULT_PATH = Path("rocmonitor.toml")
VARIABLE = re.compile(r"\$\{(\w+)\}")
NEW_FILE = """\
# Any value may hold ${ENV_VAR}. Paths are relative to this file.
database = "sqlite:///rocmonitor.db"
every = "1m"
notify = []  # Apprise URLs, http(s):// webhooks, alertmanager://host:port
"""


def locate(path: str | os.PathLike[str] | None) -> Path | None:
    """The file that was named, else ./rocmonitor.toml if there is one."""
    if named := path or os.environ.get("ROCMONITOR_CONFIG"):
        return Path(named).expanduser()
    return DEFAULT_PATH if DEFAULT_PATH.exists() else None


def load(path: Path) -> Config:
    """Read and check the file. Raises `ConfigError` if it cannot be read, or a setting in it is wrong."""
    text = _read(path)
    return _parse_text(text, path, tuple(map(os.environ.get, VARIABLE.findall(text))))


@lru_cache(maxsize=4)
def _parse_text(text: str, path: Path, _variables: tuple[str | None, ...]) -> Config:
    """A server reads its file for each request. It is parsed again only if it, or a variable in it, has changed."""
    return parse(_decode(text, path), str(path))


def parse(keys: dict[str, Any], where: str) -> Config:
    """Fill in each ${VARIABLE} and check the settings. A `ConfigError` names their origin as `where`."""
    config = Config.parse(_expand(keys, where), where)
    for name, monitor in config.monitors.items():
        for key, rules in (("off", monitor.alerts.off), ("tell", monitor.alerts.tell)):
            for rule in rules:
                _check_rule(rule, f"{where}, monitors.{name}.alerts.{key}")
    return config


def _check_rule(rule: str, where: str) -> None:
    from rocmonitor.alerts.rules import check_rule  # not at the top: most commands start faster without NumPy

    try:
        check_rule(rule)
    except InputError as error:
        raise ConfigError(f"{where}: {error}") from None


def add_monitor(path: Path, name: str, keys: dict[str, Any]) -> bool:
    """Append the monitor, leaving the rest of the file as it is. False if it is already there with these keys."""
    wanted = Config.parse({"monitors": {name: keys}}, "The options").monitors[name]
    text = _read(path) if path.exists() else NEW_FILE
    monitors = _decode(text, path).get("monitors", {})
    if name in monitors:
        if Config.parse({"monitors": {name: monitors[name]}}, str(path)).monitors[name] == wanted:
            return False
        raise ConfigError(f'{path} already has a monitor "{name}", with other settings. Edit it there, or pick a name.')
    section = "\n" + tomli_w.dumps({"monitors": {name: keys}})
    _decode(text + section, path)
    write_file(path, (text + section).encode(), is_private=True)  # it may come to hold passwords and channels' URLs
    return True


def rename_monitor(path: Path, old: str, new: str) -> bool:
    """Rewrite the headers of the monitor's tables, and nothing else. False if that cannot rename it."""
    text = _read(path)
    wanted = _decode(text, path)
    wanted["monitors"][new] = wanted["monitors"].pop(old)
    spellings = "|".join(map(re.escape, [_key(old), f'"{old}"', f"'{old}'"]))
    header = re.compile(rf"^(\s*\[\s*monitors\s*\.\s*)(?:{spellings})(?=\s*[].])", re.MULTILINE)
    edited = header.sub(lambda match: match[1] + _key(new), text)
    if _decode(edited, path) != wanted:
        return False
    try:
        write_file(path, edited.encode())
    except InputError:
        return False
    return True


def _key(name: str) -> str:
    """The name as TOML spells it, with quotes if it needs them."""
    return tomli_w.dumps({name: 0}).removesuffix(" = 0\n")


def _read(path: Path) -> str:
    try:
        return path.read_bytes().decode("utf-8-sig")  # so that an edit keeps the ends of its lines
    except OSError as error:
        raise ConfigError(f"{path} cannot be read: {error.strerror}. `rocmonitor init MONITOR` makes one.") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def _decode(text: str, path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{path} is not valid TOML: {error}. Text needs quotes, and a \\ is written \\\\.") from None


def _expand(value: Any, where: str) -> Any:
    def variable(match: re.Match[str]) -> str:
        if match[1] not in os.environ:
            raise ConfigError(f"{where} uses {match[0]}, which is not set. Set that environment variable.")
        return os.environ[match[1]]

    if isinstance(value, dict):
        return {key: _expand(item, where) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_expand(item, where) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return VARIABLE.sub(variable, value) if isinstance(value, str) else value
