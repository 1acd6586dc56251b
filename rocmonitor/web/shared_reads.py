"""One read for many readers. It is no cache: nobody gets an answer that was begun before they asked."""

import threading
import time
from collections.abc import Callable
from typing import Generic, TypeVar

from rocmonitor.deployment import Deployment

Answer = TypeVar("Answer")


class SharedRead(Generic[Answer]):
    """Runs `read` for one caller at a time. All who asked meanwhile share the next answer."""

    def __init__(self, read: Callable[[Deployment], Answer]) -> None:
        self._read = read
        self._lock = threading.Lock()
        self._last: tuple[float, Deployment, Answer] | None = None

    def __call__(self, deployment: Deployment) -> Answer:
        asked_at = time.perf_counter()
        with self._lock:
            if self._last is None or self._last[0] <= asked_at or self._last[1] is not deployment:
                self._last = time.perf_counter(), deployment, self._read(deployment)
            return self._last[2]
