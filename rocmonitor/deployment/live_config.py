"""What a process that runs for months needs: the config as it is now, and a log that does not repeat itself."""

import logging
import time

from rocmonitor.deployment import Deployment
from rocmonitor.errors import ConfigError, RocMonitorError

SAVING_SECONDS = 0.5

log = logging.getLogger("rocmonitor")


class ErrorLog:
    """A problem is logged once when it starts and once when it ends."""

    def __init__(self) -> None:
        self._problems: dict[str, str] = {}

    def note(self, subject: str, problem: str | None) -> None:
        """Say how a `subject` stands now. None means that it has no problem."""
        before = self._problems.pop(subject, None)
        if problem:
            self._problems[subject] = problem
            if problem != before:
                log.error("%s: %s", subject, problem)
        elif before:
            log.info("%s is working again.", subject)


class LiveConfig:
    """Follows the edits of a deployment's config file."""

    def __init__(self, deployment: Deployment) -> None:
        self.deployment = deployment
        self.is_broken = False  # whether the file was invalid when it was last read
        self._errors = ErrorLog()

    def current(self) -> Deployment:
        """Give the deployment as the file has it now or, while the file is invalid, as it last was."""
        try:
            self._take_up(Deployment.load(self.deployment.path))
        except RocMonitorError as error:
            self.is_broken = True
            self._errors.note("The config", f"{error} The last good settings stay in use.")
        else:
            self.is_broken = False
            self._errors.note("The config", None)
        return self.deployment

    def _take_up(self, edited: Deployment) -> None:
        if edited.config == self.deployment.config:
            return
        # A file that was emptied by mistake would take the monitors' channels and sources away.
        configured = self.deployment.config.monitors.keys()
        if configured and not edited.config.monitors and not configured.isdisjoint(self.deployment.stored_names()):
            raise ConfigError(f"{edited.path} no longer has any monitor. To end the last one, `rocmonitor delete` it.")
        edited.check_channels()
        _ = edited.store
        time.sleep(SAVING_SECONDS)  # the first half of a file that is still being written can be valid too
        if Deployment.load(edited.path).config == edited.config:
            self.deployment = edited
            log.info("The config changed, and now holds.")
