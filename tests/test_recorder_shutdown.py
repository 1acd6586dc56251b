"""However a serving process ends or forks, short of a hard kill, what it recorded is stored."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
import requests
from support import eventually
from support.channels import free_port
from support.servers import find_program, is_listening, running

from rocmonitor import Monitor

OPENING = """
import multiprocessing, os, signal, sys, threading, time
from rocmonitor import Monitor, Recorder

def new_recorder(flush_every=3600):
    return Recorder(Monitor("m", database="sqlite:///m.db"), flush_every=flush_every)
"""
APP = """
import pathlib
from fastapi import FastAPI

app, recorder = FastAPI(), new_recorder()

@app.get("/")
def predict(slow: bool = False):
    if slow:
        pathlib.Path("under way").touch()
        time.sleep(1)
    recorder.record(0.5, label=1)

if __name__ == "__main__":
    import uvicorn
    uvicorn.run(app, port=int(sys.argv[1]))
"""
GUNICORN = "-m gunicorn app:app --bind 127.0.0.1:{port} --worker-class uvicorn.workers.UvicornWorker"
WSGI_APP = """
recorder = new_recorder(float(os.environ["FLUSH_EVERY"]))
Monitor("m", database="sqlite:///m.db").ingest({"score": [0.1]})  # the database is in use before the fork

def application(request, start_response):
    recorder.record(0.5, label=1)
    start_response("200 OK", [])
    return [b""]
"""
CELERY_APP = """
import pathlib
from celery import Celery

app = Celery(broker=pathlib.Path("broker").read_text())
recorder = new_recorder()

@app.task(name="predict")
def predict(number):
    recorder.record(0.5, label=1)
    pathlib.Path(f"done {number}").touch()

if __name__ == "__main__":
    for number in range(20):
        predict.delay(number)
"""


@contextmanager
def with_workers(command, **options):
    """Yield a server, none of whose workers outlives the test."""
    with subprocess.Popen(command, start_new_session=True, **options) as server:
        try:
            yield server
        finally:
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)


def stored(folder):
    return Monitor("m", database=f"sqlite:///{folder}/m.db").batches()["row_count"].sum()


def run_script(folder, text):
    (folder / "script.py").write_text(OPENING + text)
    return subprocess.run([sys.executable, "script.py"], cwd=folder, timeout=60).returncode


@pytest.mark.parametrize(
    "command",
    ["-m uvicorn app:app --port {port}", "app.py {port}", GUNICORN, f"{GUNICORN} --preload --workers 2"],
    ids=["uvicorn", "uvicorn.run", "gunicorn", "gunicorn with preload"],
)
def test_a_model_server_that_gets_sigterm_stores_every_request(tmp_path, command):
    (tmp_path / "app.py").write_text(OPENING + APP)
    port = free_port()
    url, words = f"http://127.0.0.1:{port}", command.format(port=port).split()
    with running([sys.executable, *words], port, cwd=tmp_path) as server, ThreadPoolExecutor() as pool:
        with requests.Session() as session:
            for _ in range(199):
                session.get(url, timeout=60)
        last = pool.submit(requests.get, f"{url}?slow=true", timeout=60)
        eventually((tmp_path / "under way").exists)
        server.terminate()
        server.wait(60)
    assert last.result().ok
    assert stored(tmp_path) == 200


@pytest.mark.parametrize("threads", [[], ["--threads", "4"]], ids=["default", "threads"])
@pytest.mark.parametrize("when", ["while it runs", "at the end"])
def test_the_workers_of_uwsgi_store_every_request(tmp_path, require, when, threads):
    program, port = Path(sys.executable).with_name("uwsgi"), free_port()
    require(program.exists(), "uWSGI is not installed")
    (tmp_path / "app.py").write_text(OPENING + WSGI_APP)
    command = [program, "--master", "--processes", "2", *threads, "--die-on-term", "--home", sys.prefix]
    command += ["--http-socket", f"127.0.0.1:{port}", "--wsgi-file", "app.py", "--need-app"]
    variables = os.environ | {"FLUSH_EVERY": "0.2" if when == "while it runs" else "3600"}
    with with_workers(command, cwd=tmp_path, env=variables) as server, ThreadPoolExecutor(4) as pool:
        eventually(lambda: is_listening(port))
        assert all(pool.map(lambda _: requests.get(f"http://127.0.0.1:{port}", timeout=60).ok, range(20)))
        if when == "while it runs":
            eventually(lambda: stored(tmp_path) == 21, seconds=20)
        server.terminate()
        server.wait(60)
    assert stored(tmp_path) == 21


@pytest.mark.parametrize("options", [[], ["--max-tasks-per-child", "7"]], ids=["warm shutdown", "recycled workers"])
def test_the_workers_of_celery_store_every_task(tmp_path, require, options):
    require(find_program("redis-server"), "Redis is not installed")
    port = free_port()
    (tmp_path / "broker").write_text(f"redis://127.0.0.1:{port}")
    redis = [find_program("redis-server"), "--bind", "127.0.0.1", "--port", port, "--save", ""]
    command = [sys.executable, "-m", "celery", "--app", "script", "worker", "--concurrency", "2", *options]
    with running(redis, port, cwd=tmp_path):
        assert run_script(tmp_path, CELERY_APP) == 0
        with with_workers([*command, "--without-mingle"], cwd=tmp_path) as worker:
            eventually(lambda: len(list(tmp_path.glob("done *"))) == 20, seconds=60)
            worker.terminate()
            worker.wait(60)
    assert stored(tmp_path) == 20


def test_a_sigterm_that_nobody_handles_stores_the_buffer_and_still_ends_the_process(tmp_path):
    script = """
new_recorder().record(0.5)
signal.raise_signal(signal.SIGTERM)
time.sleep(600)
"""
    assert run_script(tmp_path, script) == -signal.SIGTERM
    assert stored(tmp_path) == 1


def test_a_sigterm_in_the_middle_of_a_call_does_the_same(tmp_path):
    script = """
recorder = new_recorder()
recorder.record(0.5)
with recorder._flushing, recorder._counting:
    signal.raise_signal(signal.SIGTERM)
time.sleep(600)
"""
    assert run_script(tmp_path, script) == -signal.SIGTERM
    assert stored(tmp_path) == 1


@pytest.mark.parametrize("handler", ["before", "after"])
def test_a_programs_own_handler_still_decides_when_it_ends(tmp_path, handler):
    script = f"""
if {handler == "after"}:
    recorder = new_recorder()
earlier = signal.signal(signal.SIGTERM, lambda *details: callable(earlier) and earlier(*details))
if {handler == "before"}:
    recorder = new_recorder()
signal.raise_signal(signal.SIGTERM)
recorder.record(0.5)
"""
    assert run_script(tmp_path, script) == 0
    assert stored(tmp_path) == 1


@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
def test_the_workers_of_a_pool_store_what_they_recorded(tmp_path, method):
    script = f"""
recorder = new_recorder()

def predict(score):
    recorder.record(score)

if __name__ == "__main__":
    with multiprocessing.get_context("{method}").Pool(2) as pool:
        pool.map(predict, range(100))
"""
    assert run_script(tmp_path, script) == 0
    assert stored(tmp_path) == 100


@pytest.mark.parametrize("write", ["recorder.flush()", "recorder._monitor.ingest({'score': [0.1]})"])
def test_a_fork_while_another_thread_writes_loses_nothing(tmp_path, write):
    script = f"""
import sqlalchemy as sa

recorder, writing = new_recorder(), threading.Event()
recorder.record(0.5)
recorder.flush()

@sa.event.listens_for(sa.Engine, "after_cursor_execute")
def linger(_connection, _cursor, statement, *_):
    if statement.startswith("INSERT") and not writing.is_set():
        writing.set()
        time.sleep(0.5)

recorder.record(0.5)
threading.Thread(target=lambda: {write}).start()
writing.wait()
if os.fork():
    os.wait()
else:
    signal.alarm(20)
    recorder.record(0.9)
"""
    assert run_script(tmp_path, script) == 0
    assert stored(tmp_path) == (3 if "flush" in write else 4)
