"""Ending `run` and `serve` on SIGTERM or Ctrl-C."""

import logging
import os
import signal
import threading
import time

GRACE_SECONDS = 8  # Docker kills a process ten seconds after SIGTERM
WAKE_SECONDS = 0.2

log = logging.getLogger("rocmonitor")


class StopSignal:
    """Catches both signals from now on. Once one has come, it ends the process by force if stopping takes too long."""

    def __init__(self) -> None:
        self._has_come = False  # no Event, as the handler may interrupt the holder of its lock
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._handle)

    def wait(self) -> None:
        """Return once a signal has come."""
        while not self._has_come:
            time.sleep(WAKE_SECONDS)  # a signal that lands on another thread is handled only when this one wakes

    def _handle(self, *_: object) -> None:
        watchdog = threading.Timer(GRACE_SECONDS, _exit_now)
        watchdog.daemon = True
        watchdog.start()
        self._has_come = True


def _exit_now() -> None:
    log.warning("Stopped without waiting for work that is stuck. The next run finishes it.")
    os._exit(0)  # a normal exit would wait for the stuck thread
