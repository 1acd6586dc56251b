"""Servers that take messages, and a monitor that has one to send."""

import email
import email.policy
import json
import socket
import subprocess
import threading
from contextlib import contextmanager, suppress
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import requests
from aiosmtpd.controller import Controller

from rocmonitor import Monitor
from support import eventually, scored

PAGERDUTY = "pagerduty://routingkey@apikey"
NOW = datetime(2026, 1, 4, 1)
SECRET = "s3cr3t-t0ken"


class Hook(ThreadingHTTPServer):
    """Answers with `status`, or with what `judge` makes of a body, and keeps the bodies that it accepted."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), HookHandler)
        self.status, self.calls, self.bodies = 200, 0, []
        self.judge, self.answer, self.paths = lambda body: self.status, {}, []
        self.headers = {}
        self.url = f"http://127.0.0.1:{self.server_port}/{SECRET}"
        threading.Thread(target=self.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()


class HookHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.calls += 1
        self.server.paths.append(self.path)
        status = self.server.judge(body)
        if status == 200:
            self.server.bodies.append(body)
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        for name, value in self.server.headers.items():
            self.send_header(name, value)
        self.end_headers()
        with suppress(OSError):  # a webhook's caller does not wait for this
            self.wfile.write(json.dumps(self.server.answer).encode())

    def log_message(self, *_):
        pass


class MailServer(Controller):
    """Keeps the mails of each address, and refuses the addresses in `dead`."""

    def __init__(self):
        super().__init__(self, hostname="127.0.0.1", port=free_port())
        self.mails, self.dead = {}, set()
        self.url = f"mailto://127.0.0.1:{self.port}?from=monitor@example.com"

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    async def handle_RCPT(self, server, session, envelope, address, options):  # noqa: N802
        if address in self.dead:
            return "550 No such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):  # noqa: N802
        mail = email.message_from_bytes(envelope.content, policy=email.policy.default)
        for address in envelope.rcpt_tos:
            self.mails.setdefault(address, []).append(mail)
        return "250 OK"


@contextmanager
def trickling():
    """Yield the port of a server whose answer's headers never end, though a byte of them is never long in coming."""
    done = threading.Event()

    def answer():
        with suppress(OSError), listener.accept()[0] as client:
            client.sendall(b"HTTP/1.1 200 OK\r\nX-Slow: ")
            while not done.wait(0.05):
                client.sendall(b".")

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=answer, daemon=True).start()
        try:
            yield listener.getsockname()[1]
        finally:
            done.set()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def degraded(database, notify, name="fraud", channel="app"):
    """The AUC has fallen from 0.9 to 0.7, by the day before NOW."""
    monitor = Monitor(name, database=database, notify=notify, segments=["channel"])
    monitor.ingest(scored(10, 300, start="2025-12-01", auc=0.9).assign(channel=channel), reference=True)
    rows = scored(3, 600, auc=0.7, seed=1).assign(channel=channel)
    # The scores keep their distribution, so that no other rule fires.
    normal = scored(3, 600, auc=0.9, seed=2)["score"].sort_values().to_numpy()
    monitor.ingest(rows.assign(score=normal[rows["score"].rank(method="first").astype(int) - 1]), "bad")
    return monitor


class Alertmanager:
    def __init__(self, program, folder):
        self.port = free_port()
        (folder / "am.yml").write_text("route: {receiver: nobody}\nreceivers: [{name: nobody}]")
        options = [f"--config.file={folder}/am.yml", f"--storage.path={folder}/am", "--cluster.listen-address="]
        self._command = [program, *options, f"--web.listen-address=127.0.0.1:{self.port}"]

    def __enter__(self):
        self._process = subprocess.Popen(self._command, stderr=subprocess.DEVNULL)
        eventually(lambda: self.alerts() is not None)

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()

    def alerts(self):
        with suppress(requests.ConnectionError):
            return requests.get(f"http://127.0.0.1:{self.port}/api/v2/alerts", timeout=10).json()
