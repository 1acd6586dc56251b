"""A pass over every monitor, at once and then each interval, whatever goes wrong in one of them."""

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from rocmonitor.deployment import Deployment
from rocmonitor.errors import ConfigError, RocMonitorError
from rocmonitor.evaluation.delivery import Courier
from rocmonitor.evaluation.passes import Evaluation
from rocmonitor.monitor import Monitor
from rocmonitor.store.lease import BusyError, StoppedError

JOB = "pass"
SAVING_SECONDS = 0.5

log = logging.getLogger("rocmonitor")


def evaluate_each(
    deployment: Deployment, names: Sequence[str], now: str | None = None, stop: threading.Event | None = None
) -> Iterator[tuple[str, Evaluation | RocMonitorError]]:
    courier = Courier(deployment.channels)
    for name in names:
        try:
            yield name, Monitor.open(name, deployment).evaluate_with(courier, now, stop)
        except RocMonitorError as error:
            yield name, error
        except Exception:
            log.exception("%s: a fault in rocmonitor itself. Please report it.", name)
            yield name, RocMonitorError(f'The evaluation of "{name}" failed.')


class Scheduler:
    def __init__(self, deployment: Deployment) -> None:
        self.deployment = deployment
        self.stop = threading.Event()
        self._complaints: dict[str, str] = {}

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
        timer.add_job(self._pass, "interval", id=JOB, seconds=self.deployment.config.every.total_seconds(), **timing)
        timer.start()
        try:
            while not self.stop.wait(1):
                job = timer.get_job(JOB)
                every = self.deployment.config.every
                # The interval was edited, or the clock stepped back.
                if job.trigger.interval != every or job.next_run_time - datetime.now(UTC) > 2 * every:
                    job.reschedule("interval", seconds=every.total_seconds())
        finally:
            self.stop.set()
            timer.shutdown()

    def _pass(self) -> None:
        self._reload()
        try:
            names = self.deployment.names()
        except RocMonitorError as error:
            self._complain("The database", str(error))
            return
        self._complain("The database", None)
        for name, result in evaluate_each(self.deployment, names, stop=self.stop):
            if isinstance(result, StoppedError) or self.stop.is_set():
                return
            if not isinstance(result, BusyError):
                self._complain(name, None if isinstance(result, Evaluation) else str(result))
            if isinstance(result, Evaluation) and result.periods:
                log.info("%s", result)

    def _reload(self) -> None:
        try:
            edited = Deployment.load(self.deployment.path)
            if edited.config != self.deployment.config and _is_saved(edited):
                if self.deployment.config.monitors and not edited.config.monitors:  # they would run on the defaults
                    raise ConfigError(f"{edited.path} no longer has any monitor.")
                edited.check_channels()
                _ = edited.store
                self.deployment = edited
                log.info("The config changed, and now holds.")
        except RocMonitorError as error:
            self._complain("The config", f"{error} The last good settings stay in use.")
        else:
            self._complain("The config", None)

    def _complain(self, subject: str, problem: str | None) -> None:
        """Once when a problem starts and once when it ends, and not at every pass."""
        before = self._complaints.pop(subject, None)
        if problem:
            self._complaints[subject] = problem
            if problem != before:
                log.error("%s: %s Each pass tries again.", subject, problem)
        elif before:
            log.info("%s is working again.", subject)


def _is_saved(edited: Deployment) -> bool:
    """The first half of a file that is still being written can be valid too."""
    time.sleep(SAVING_SECONDS)
    return Deployment.load(edited.path).config == edited.config
