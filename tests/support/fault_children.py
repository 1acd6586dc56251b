"""What the child processes of the fault tests run. It imports little, so that a child starts at once."""

import logging
import os
import resource
import signal
import threading
import time
from datetime import timedelta

import numpy as np
import pandas as pd
import sqlalchemy as sa

from rocmonitor import Monitor, RocMonitorError
from rocmonitor.cli.stop_signal import StopSignal
from rocmonitor.deployment import Deployment
from rocmonitor.scheduler import Scheduler
from rocmonitor.store import database, lease

SOAK_MONITORS = ("cards", "loans")
STEPS_A_ROUND = 6


def schedule(config, log, *preparations):
    """`rocmonitor run`, with a short lease."""
    logging.basicConfig(filename=log, level=logging.INFO, format="%(levelname)s %(message)s")
    lease.TERM = timedelta(seconds=2)
    for prepare in preparations:
        prepare()
    stop = StopSignal()
    with Scheduler(Deployment.load(config)).running():
        stop.wait()


def terminate_from_a_thread(log):
    """Once a pass has ended, have SIGTERM land on a thread that is not the main one, as the kernel may choose."""

    def terminate():
        while "evaluated" not in log.read_text():
            time.sleep(0.05)
        signal.raise_signal(signal.SIGTERM)

    threading.Thread(target=terminate, daemon=True).start()


def pause_at(statement, sign, *, committed):
    """Freeze once, after that statement: with its transaction still open, or just after it has ended."""
    seen = []

    def pause(*_):
        if seen and not sign.exists():
            sign.touch()
            signal.raise_signal(signal.SIGSTOP)

    sa.event.listen(sa.Engine, "after_cursor_execute", lambda *call: statement in call[2] and seen.append(True))
    sa.event.listen(*((sa.Pool, "checkin") if committed else (sa.Engine, "commit")), pause)


def end_idle_transactions_after(seconds):
    database.IDLE_SECONDS = seconds


def cap_files_at(size):
    """Until SIGUSR1. Python ignores SIGXFSZ, so a write past the cap fails as on a full disk."""
    unlimited = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, unlimited[1]))
    signal.signal(signal.SIGUSR1, lambda *_: resource.setrlimit(resource.RLIMIT_FSIZE, unlimited))


def ingest_with_cap(url, rows, size, answers):
    """The same monitor tries with the cap, and then without."""
    monitor = Monitor("m", database=url)
    cap_files_at(size)
    try:
        answers.put(monitor.ingest(rows).outcome)
    except RocMonitorError as error:
        answers.put(str(error))
    signal.raise_signal(signal.SIGUSR1)
    answers.put(monitor.ingest(rows).outcome)


def race(url, names, rows, barrier, errors):
    """Be the first to use each monitor, at the same moment as the others."""
    for name in names:
        monitor = Monitor(name, database=url)
        monitor.batches()
        barrier.wait(120)
        try:
            monitor.ingest(rows)
        except RocMonitorError as error:
            errors.put(str(error))


def round_rows(writer, number):
    """What one round of a writer leaves behind. Scores have few digits, so that every figure is exact."""
    random, count = np.random.default_rng([writer, number]), 200
    labels, day = random.integers(2, size=count), (writer + 3 * number) % 8
    return pd.DataFrame(
        {
            "time": pd.Timestamp("2025-03-01") + pd.to_timedelta((day + 2 * random.random(count)) * 86_400 // 1, "s"),
            "score": (random.normal(size=count) + labels * (2.0 if day < 4 else 0.0)).round(2),
            "label": labels,
            "channel": random.choice(["app", "web"], count),
            "id": [f"{writer}-{number}-{row}" for row in range(count)],
        }
    )


def write(config, writer, steps_done, finishing):
    """Round after round. A step counts as done only once it has returned, so a successor retries the last one."""
    monitor = Monitor.open(SOAK_MONITORS[writer % 2], config)
    while True:
        number, step = divmod(steps_done[writer], STEPS_A_ROUND)
        if finishing.value and number and not step:
            return
        _take_step(monitor, step, round_rows(writer, number), f"{writer}-{number}")
        steps_done[writer] += 1
        time.sleep(0.03)


def _take_step(monitor, step, rows, name):
    late, plain = rows[::2], rows[1::2].drop(columns="id")
    match step:
        case 0:
            monitor.ingest(late.drop(columns="label"))
        case 1:
            monitor.ingest(plain.assign(score=-plain["score"]), name)
        case 2:
            monitor.ingest(late.assign(id=late["id"] + "x"), f"{name} by mistake")
        case 3:
            monitor.add_labels(late[["id", "label"]])
        case 4:
            monitor.ingest(plain, name, replace=True)
        case 5:
            if f"{name} by mistake" in set(monitor.batches()["batch"]):
                monitor.retract(f"{name} by mistake")


def show_writing(flags, slot):
    """Keep a flag up while this process has written something that it has not committed."""

    def on_statement(_connection, _cursor, statement, *_):
        if statement.lstrip().startswith(("INSERT", "UPDATE", "DELETE", "CREATE")):
            flags[slot] = True

    flags[slot] = False
    sa.event.listen(sa.Engine, "after_cursor_execute", on_statement)
    sa.event.listen(sa.Pool, "checkin", lambda *_: flags.__setitem__(slot, False))


def in_turn(*calls):
    for call in calls:
        call()


def outlive_parent(url, batches, test):
    """The parent adds the first batch and ends. Its fork adds one before that, and one when the test says so."""
    monitor, (done, tell) = Monitor("m", database=url), os.pipe()
    monitor.ingest(batches[0])
    if os.fork():
        os.read(done, 1)
        return
    try:
        monitor.ingest(batches[1])
        os.write(tell, b".")
        if test.poll(60):
            monitor.ingest(batches[2])
            test.send("added")
    finally:
        os._exit(0)
