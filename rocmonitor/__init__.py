"""Know when a binary classifier in production stops working."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from rocmonitor.errors import RocMonitorError
from rocmonitor.version import __version__ as __version__

if TYPE_CHECKING:
    from rocmonitor.monitor import Monitor
    from rocmonitor.recorder import Recorder
    from rocmonitor.stats import Roc

__all__ = ["Monitor", "Recorder", "Roc", "RocMonitorError"]

_HOMES = {"Monitor": "monitor", "Recorder": "recorder", "Roc": "stats"}


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `rocmonitor --help` and `Roc` do not pay for SQLAlchemy.
    if name not in _HOMES:
        raise AttributeError(f"module 'rocmonitor' has no attribute {name!r}")
    return getattr(import_module(f"rocmonitor.{_HOMES[name]}"), name)
