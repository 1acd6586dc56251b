"""Headless Firefox through geckodriver, which speaks WebDriver over HTTP."""

import shutil
import subprocess
from contextlib import contextmanager

import requests

from support.channels import free_port
from support.servers import running

FIREFOX, GECKODRIVER = shutil.which("firefox-esr"), shutil.which("geckodriver")


def _post(url, /, **body):
    answer = requests.post(url, json=body, timeout=120)
    assert answer.ok, answer.text
    return answer.json()["value"]


class Firefox:
    def __init__(self, session):
        self._session = session

    def open(self, url):
        _post(f"{self._session}/url", url=url)

    def back(self):
        _post(f"{self._session}/back")

    def click(self, selector):
        [element] = _post(f"{self._session}/element", using="css selector", value=selector).values()
        _post(f"{self._session}/element/{element}/click")

    def read(self, expression):
        return _post(f"{self._session}/execute/sync", script=f"return {expression}", args=[])


@contextmanager
def firefox(closed_port):
    """All but loopback goes to a proxy on the closed port, so that the browser reaches no other host."""
    port, nowhere = free_port(), f"127.0.0.1:{closed_port}"
    wanted = {
        "proxy": {"proxyType": "manual", "httpProxy": nowhere, "sslProxy": nowhere},
        "moz:firefoxOptions": {"binary": FIREFOX, "args": ["-headless"]},
    }
    with running([GECKODRIVER, "--port", port, "--websocket-port", 0], port, stdout=subprocess.DEVNULL):
        sessions = f"http://127.0.0.1:{port}/session"
        session = f"{sessions}/{_post(sessions, capabilities={'alwaysMatch': wanted})['sessionId']}"
        try:
            yield Firefox(session)
        finally:
            requests.delete(session, timeout=120)
