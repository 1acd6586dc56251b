"""Child processes, a proxy that breaks connections, and what must hold after any fault."""

import json
import multiprocessing
import socket
import threading
from collections import defaultdict
from contextlib import contextmanager, suppress

import pandas as pd
import sqlalchemy as sa

from rocmonitor.store import incidents

# Children fork from one process that has done the imports and has no threads.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(
    [
        *("pytest", "pandas", "requests", "psycopg", "pymysql", "alembic.command", "alembic.config"),
        *("apscheduler.schedulers.background", "rocmonitor.scheduler", "rocmonitor.inputs.frames"),
    ]
)


class Children:
    """None outlives its test."""

    def __init__(self):
        self._started = []

    def start(self, function, *arguments):
        process = PROCESSES.Process(target=function, args=arguments, daemon=True)
        process.start()
        self._started.append(process)
        return process

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._started:
            process.kill()
            process.join()


def exit_code(process):
    process.join(120)
    return process.exitcode


def write_config(folder, monitors, **shared):
    path = folder / "rocmonitor.toml"
    path.write_text("".join(f"{key} = {json.dumps(value)}\n" for key, value in shared.items()) + monitors)
    return path


def text_of(path):
    return path.read_text() if path.exists() else ""


class Proxy:
    """Stands between a test and its own database, on a loopback port."""

    def __init__(self, database):
        url = sa.make_url(database)
        is_postgresql = url.get_backend_name() == "postgresql"
        self._server = url.host, url.port or (5432 if is_postgresql else 3306)
        self._listener = socket.create_server(("127.0.0.1", 0))
        in_the_clear = {"sslmode": "disable"} if is_postgresql else {"ssl_disabled": "true"}
        url = url.set(host="127.0.0.1", port=self._listener.getsockname()[1]).update_query_dict(in_the_clear)
        self.url = url.render_as_string(hide_password=False)
        self.cut_next_commit = None  # "before" or "after" the server gets it
        self.cuts = 0
        self._is_down, self._sockets = False, []
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        _hang_up(self._listener, *self._sockets)

    @contextmanager
    def down(self):
        self._is_down = True
        _hang_up(*self._sockets)
        yield
        self._is_down = False

    def _accept(self):
        with suppress(OSError):
            while client := self._listener.accept()[0]:
                if self._is_down:
                    client.close()
                    continue
                server, swallow = socket.create_connection(self._server), threading.Event()
                self._sockets += [client, server]
                for end in (client, server):
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
                for carry in (self._carry_requests, self._carry_answers):
                    threading.Thread(target=carry, args=(client, server, swallow), daemon=True).start()

    def _carry_requests(self, client, server, swallow):
        with suppress(OSError):
            while data := client.recv(2**16):
                if self.cut_next_commit and data.rstrip(b"\0").endswith(b"COMMIT"):
                    when, self.cut_next_commit = self.cut_next_commit, None
                    self.cuts += 1
                    if when == "before":
                        break
                    swallow.set()
                server.sendall(data)
        _hang_up(client, server)

    def _carry_answers(self, client, server, swallow):
        with suppress(OSError):
            while (data := server.recv(2**16)) and not swallow.is_set():
                client.sendall(data)
        _hang_up(client, server)


def _hang_up(*sockets):
    for end in sockets:
        with suppress(OSError), end:
            end.shutdown(socket.SHUT_RDWR)


def assert_same_history(monitor, clean):
    """Every column of every window and segment."""
    for segment in monitor.segments():
        for window in monitor.config.window_sizes:
            stated = monitor.history(window, segment)
            if segment in clean.segments():
                pd.testing.assert_frame_equal(stated, clean.history(window, segment), rtol=1e-9, atol=1e-12)
            else:
                assert stated.empty
    assert set(clean.segments()) <= set(monitor.segments())


def firing(monitor):
    alerts = monitor.alerts().query("state == 'firing'")
    return sorted(zip(alerts["segment"], alerts["rule"], alerts["started_at"], strict=True))


def assert_all_was_told(monitor, bodies):
    """Each announcement arrived, and the last word on each incident is its state. A repeat has its first's id."""
    heard = defaultdict(dict)
    for event in (event for body in bodies if body["monitor"] == monitor.name for event in body["events"]):
        if event["rule"] != "pass_failed":  # which is no incident
            heard[event["incident"]].setdefault(event["id"], event["state"])
    with monitor.deployment.store.read() as connection:
        stored = incidents.every(connection, monitor.name)
    goes_on = any(each.state == "firing" and each.level == "alert" for each in stored)  # so no end is told yet
    for incident in stored:
        states = list(heard.pop(incident.id, {}).values())
        assert len(states) == (incident.announced.times if incident.announced else 0)
        if incident.announced and not states:  # the message of another incident told of the same fault
            assert any(other.announced and other.announced.times for other in stored)
        elif incident.level == "alert" and not (incident.state == "resolved" and goes_on):
            assert (states or ["resolved"])[-1] == incident.state
    assert not heard
