"""However a serving process ends or forks, short of a hard kill, what it recorded is stored."""

import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests
from support import eventually
from support.channels import free_port
from support.servers import running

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
