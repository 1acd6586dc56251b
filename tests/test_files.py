"""A file that we write is replaced whole or not at all."""

import os
import resource
import stat
from contextlib import contextmanager

import pytest
from support import scored

from rocmonitor import Monitor, RocMonitorError
from rocmonitor.deployment import config_file

CONFIG = "# ours\r\n[monitors.old]\r\nthreshold = 0.5\r\n"


@pytest.fixture
def config(tmp_path):
    path = tmp_path / "rocmonitor.toml"
    path.write_bytes(CONFIG.encode())
    return path


@contextmanager
def disk_full_after(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_full_disk_leaves_the_config_as_it_was(config):
    with disk_full_after(0):
        was_renamed = config_file.rename_monitor(config, "old", "new")
    assert not was_renamed
    with pytest.raises(RocMonitorError, match="cannot be written"), disk_full_after(len(CONFIG) + 5):
        config_file.add_monitor(config, "other", {})
    assert [path.read_bytes() for path in config.parent.iterdir()] == [CONFIG.encode()]


def test_a_full_disk_leaves_no_empty_config_behind(tmp_path):
    with pytest.raises(RocMonitorError, match="cannot be written"), disk_full_after(0):
        config_file.add_monitor(tmp_path / "rocmonitor.toml", "m", {})
    assert list(tmp_path.iterdir()) == []


def test_a_full_disk_leaves_the_last_report_as_it_was(sqlite, tmp_path):
    monitor, report = Monitor("m", database=sqlite), tmp_path / "report.html"
    monitor.ingest(scored())
    monitor.evaluate()
    report.write_text("the last one")
    with pytest.raises(RocMonitorError, match="cannot be written"), disk_full_after(1000):
        monitor.report(report)
    assert report.read_text() == "the last one"


def test_an_edit_keeps_the_link_the_owner_the_permissions_and_the_ends_of_lines(config):
    link = config.with_name("link.toml")
    link.symlink_to(config)
    config.chmod(0o640)
    owner = (1234, 1234) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    os.chown(config, *owner)
    assert config_file.rename_monitor(link, "old", "new")
    assert config.read_bytes() == CONFIG.replace("monitors.old", "monitors.new").encode()
    found = config.stat()
    assert (stat.S_IMODE(found.st_mode), (found.st_uid, found.st_gid)) == (0o640, owner)
