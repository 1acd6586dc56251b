"""Who can read what, when nothing was set for it."""

import os
import stat

import pytest
import requests
from support import COMMAND, run, scored
from support.channels import SECRET, free_port
from support.servers import find_program, running, running_nginx

from rocmonitor import Monitor


@pytest.fixture
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def modes(folder):
    return {path.name: stat.S_IMODE(path.stat().st_mode) for path in folder.iterdir()}


def test_the_config_the_database_and_its_log_are_for_their_owner_alone(tmp_path, usual_umask):
    assert run("init", "m", cwd=tmp_path).returncode == 0
    monitor = Monitor.open("m", tmp_path / "rocmonitor.toml")
    monitor.ingest(scored())
    names = ["rocmonitor.toml", "rocmonitor.db", "rocmonitor.db-wal", "rocmonitor.db-shm"]
    assert modes(tmp_path) == dict.fromkeys(names, 0o600)


def test_a_database_that_its_owner_shared_stays_shared(tmp_path):
    (path := tmp_path / "shared.db").touch()
    path.chmod(0o660)
    monitor = Monitor("m", database=f"sqlite:///{path}")
    monitor.ingest(scored())
    assert set(modes(tmp_path).values()) == {0o660}


def test_a_token_that_is_set_is_needed_behind_nginx(tmp_path, require):
    require(find_program("nginx"), "nginx is not installed")
    (tmp_path / "rocmonitor.toml").write_text("[monitors.m]")
    port, environment = free_port(), {**os.environ, "ROCMONITOR_TOKEN": SECRET}
    with (
        running([*COMMAND, "serve", "--port", port], port, cwd=tmp_path, env=environment),
        running_nginx(tmp_path, f"http://127.0.0.1:{port}") as proxy,
    ):
        for path in ("/", "/metrics"):
            assert requests.get(proxy + path, timeout=60).status_code == 401
            assert requests.get(proxy + path, auth=("anyone", SECRET), timeout=60).status_code == 200
        assert requests.get(proxy + "/healthz", timeout=60).status_code == 200
