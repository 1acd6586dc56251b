"""The front page and /metrics at 200 monitors, from the real command. It needs Linux, for the server's CPU time.

Set BESIDE to the folder of another checkout to measure that in the same run.
"""

import logging
import os
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from statistics import median

import httpx
import numpy as np
from measure import Cost, print_header, print_row, seconds

MONITORS, DAYS, ROWS_A_DAY, READERS, REQUESTS = 200, 60, 200, 20, 10
PATHS = ("/", "/metrics")


def build(config):
    """One monitor in twenty is firing."""
    from rocmonitor import Monitor

    logging.getLogger("rocmonitor").addHandler(logging.NullHandler())
    Path(config).write_text('every = "1s"\n' + "".join(f"[monitors.m{number}]\n" for number in range(MONITORS)))
    random, days_ago = np.random.default_rng(0), np.arange(DAYS, 0, -1).repeat(ROWS_A_DAY)
    times = (np.datetime64(datetime.now(UTC).date()) - days_ago).astype("datetime64[s]")
    for number in range(MONITORS):
        labels = random.random(len(times)) < 0.2
        signal = np.where((days_ago < 8) & (number % 20 == 0), 0.8, 1.8)
        monitor = Monitor.open(f"m{number}", config)
        monitor.ingest({"score": random.normal(size=len(times)) + signal * labels, "label": labels, "time": times})
        monitor.evaluate()


@contextmanager
def server(command, folder, environment):
    """Yield the process and a client, once it answers."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    words = [sys.executable, "-m", "rocmonitor", command, "--port", str(port)]
    with (
        subprocess.Popen(words, cwd=folder, env=environment, stderr=subprocess.DEVNULL) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=600) as client,
    ):
        try:
            while process.poll() is None:
                with suppress(httpx.ConnectError):
                    client.get("/static/vega.js")  # putting it together would count toward the first requests
                    break
                time.sleep(0.2)
            yield process, client
        finally:
            process.terminate()


def cpu_time(process):
    user, system = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def wait_for(client, path):
    start = time.perf_counter()
    client.get(path).raise_for_status()
    return time.perf_counter() - start


def measure(checkout):
    """Give each path's cost, and the waits of readers who all ask at once while passes run without a break."""
    environment, costs = os.environ | {"PYTHONPATH": str(checkout)}, {}
    with tempfile.TemporaryDirectory() as folder:
        building = f"import fleet; fleet.build({folder + '/rocmonitor.toml'!r})"
        subprocess.run([sys.executable, "-c", building], cwd=Path(__file__).parent, env=environment, check=True)
        with server("serve", folder, environment) as (process, client):
            for path in PATHS:
                wait_for(client, path)
                before = cpu_time(process)
                wall = median(wait_for(client, path) for _ in range(REQUESTS))
                costs[path] = Cost((cpu_time(process) - before) / REQUESTS, wall)
        with server("run", folder, environment) as (_, client), ThreadPoolExecutor(READERS) as readers:
            waits = list(readers.map(lambda number: wait_for(client, PATHS[number % 2]), range(READERS * 2)))
    return costs, f"{seconds(median(waits))}, at worst {seconds(max(waits))}"


def main():
    ours, our_wait = measure(Path(__file__).parents[1].absolute())
    beside = os.environ.get("BESIDE")
    theirs, their_wait = measure(Path(beside).absolute()) if beside else ({}, "")
    for path, cost in ours.items():
        work = f"{MONITORS} monitors: GET {path}"
        if beside:
            print_row(work, cost, "the other checkout", theirs[path], at_most=0.25)
        else:
            print(f"| {work} | {seconds(cost.cpu)} ({seconds(cost.wall)}) | | | | |")
    print(f"| The median wait of {READERS} readers during passes | {our_wait} | | {their_wait} | | |")


if __name__ == "__main__":
    print_header()
    main()
