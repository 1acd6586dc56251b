"""The systemd unit and the cron line, with their paths moved into a temporary folder."""

import configparser
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from apscheduler.triggers.cron import CronTrigger
from support import eventually, scored

from rocmonitor import Monitor

CONFIG = Path(__file__).parents[1] / "config"


@pytest.fixture
def monitor(tmp_path):
    (tmp_path / "rocmonitor.toml").write_text("[monitors.m]")
    waiting = Monitor.open("m", tmp_path / "rocmonitor.toml")
    waiting.ingest(scored())
    return waiting


def installed(name, folder):
    text = (CONFIG / name).read_text().replace("/opt/rocmonitor/bin", str(Path(sys.executable).parent))
    return text.replace("/etc/rocmonitor", str(folder))


def test_systemd_accepts_the_unit(tmp_path, require):
    require(shutil.which("systemd-analyze"), "systemd is not installed")
    (unit := tmp_path / "rocmonitor.service").write_text(installed(unit.name, tmp_path))
    verified = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert verified.returncode == 0
    assert unit.name not in verified.stderr  # a mistyped key is only a warning


def test_the_units_command_evaluates_and_stops_cleanly(monitor, tmp_path):
    unit = configparser.ConfigParser()
    unit.read_string(installed("rocmonitor.service", tmp_path))
    with subprocess.Popen(shlex.split(unit["Service"]["ExecStart"]), cwd="/") as service:
        try:
            eventually(lambda: len(monitor.history()) == 3)
        finally:
            service.terminate()
    assert service.returncode == 0


def test_the_cron_line_evaluates(monitor, tmp_path):
    *schedule, _user, command = installed("rocmonitor.cron", tmp_path).splitlines()[-1].split(maxsplit=6)
    CronTrigger.from_crontab(" ".join(schedule))
    evaluate = command.partition("|")[0]
    logged = subprocess.run(evaluate, shell=True, env={}, cwd="/", capture_output=True, text=True, check=True)
    assert "3 periods evaluated" in logged.stdout
    assert len(monitor.history()) == 3
