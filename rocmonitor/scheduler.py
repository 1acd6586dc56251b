"""A pass over every monitor, at once and then each interval, whatever goes wrong in one of them."""

import logging
import threading
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta

from rocmonitor.deployment import Deployment
from rocmonitor.deployment.live_config import ErrorLog, LiveConfig
from rocmonitor.errors import RocMonitorError
from rocmonitor.evaluation.delivery import Sender
from rocmonitor.evaluation.steps import Evaluation
from rocmonitor.monitor import Monitor
from rocmonitor.store.lease import BusyError, StoppedError

JOB = "pass"

log = logging.getLogger("rocmonitor")


def evaluate_each(
    deployment: Deployment, names: Sequence[str], now: str | None = None, stop: threading.Event | None = None
) -> Iterator[tuple[str, Evaluation | RocMonitorError]]:
    sender = Sender(deployment.channels)
    for name in names:
        try:
            yield name, Monitor.open(name, deployment).evaluate_with(sender, now, stop)
        except RocMonitorError as error:
            yield name, error
        except Exception:
            log.exception("%s: a fault in rocmonitor itself. Please report it.", name)
            yield name, RocMonitorError(f'The evaluation of "{name}" failed.')


class Scheduler:
    def __init__(self, deployment: Deployment) -> None:
        self.config = LiveConfig(deployment)
        self.stop = threading.Event()
        self._errors = ErrorLog()

    @property
    def _every(self) -> timedelta:
        return self.config.deployment.config.every

    def ask_to_stop(self) -> None:
        """Safe in a signal handler, which may interrupt the very thread that holds the event's lock."""
        threading.Thread(target=self.stop.set).start()

    def run(self) -> None:
        """Until `stop` is set. A pass under way then ends at its next transaction, and the next run finishes it."""
        from apscheduler.schedulers.background import BackgroundScheduler

        logging.getLogger("apscheduler").setLevel(logging.ERROR)  # it warns whenever a pass outlasts the interval
        timer = BackgroundScheduler(timezone=UTC)
        # Left to its defaults, APScheduler waits one interval first and skips a run that is a second late.
        timing = {"next_run_time": datetime.now(UTC), "misfire_grace_time": None, "coalesce": True}
        timer.add_job(self._pass, "interval", id=JOB, seconds=self._every.total_seconds(), **timing)
        timer.start()
        try:
            while not self.stop.wait(1):
                job, every = timer.get_job(JOB), self._every
                # The interval was edited, or the clock stepped back.
                if job.trigger.interval != every or job.next_run_time - datetime.now(UTC) > 2 * every:
                    job.reschedule("interval", seconds=every.total_seconds())
        finally:
            self.stop.set()
            timer.shutdown()

    def _pass(self) -> None:
        deployment = self.config.current()
        try:
            names = deployment.names()
        except RocMonitorError as error:
            self._note("The database", error)
            return
        self._note("The database", None)
        for name, result in evaluate_each(deployment, names, stop=self.stop):
            if isinstance(result, StoppedError) or self.stop.is_set():
                return
            if not isinstance(result, BusyError):
                self._note(name, None if isinstance(result, Evaluation) else result)
            if isinstance(result, Evaluation) and result.periods:
                log.info("%s", result)

    def _note(self, subject: str, error: RocMonitorError | None) -> None:
        self._errors.note(subject, f"{error} Each pass tries again." if error else None)
