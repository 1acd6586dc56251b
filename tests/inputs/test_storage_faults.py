"""Files that change while they are read, and an S3 that fails, is emptied, or lies behind a proxy."""

import io
import itertools
import shutil
import ssl
import subprocess

import pandas as pd
import pytest
from support import assert_history_is, scored
from support.inputs import NOW, read, refusal
from support.s3 import MockS3, point_at

from rocmonitor import Monitor
from rocmonitor.config import MonitorConfig
from rocmonitor.errors import InputError
from rocmonitor.inputs import lines
from rocmonitor.inputs.reader import read_scores

ROWS = scored(1)
FLIPPED = ROWS.assign(label=1 - ROWS["label"])


def csv(rows):
    return rows.to_csv(index=False).encode()


def written(write, **options):
    write(file := io.BytesIO(), **options)
    return file.getvalue()


@pytest.fixture
def mock(monkeypatch):
    with MockS3() as server:
        point_at(server.url, monkeypatch)
        yield server


def overwrite_at_second_read(mock, key, content):
    reads = itertools.count(1)
    mock.on_get = lambda: mock.objects.update({key: content} if next(reads) == 2 else {})


@pytest.mark.parametrize("content", [csv(FLIPPED), csv(FLIPPED.rename(columns={"channel": "longer name"})) * 2])
def test_an_object_that_is_overwritten_during_a_read_is_refused(mock, content):
    mock.objects["a.csv"] = csv(ROWS)
    overwrite_at_second_read(mock, "a.csv", content)
    assert "overwritten while it was being read" in refusal("s3://b/a.csv")


def test_a_source_takes_an_overwritten_object_in_its_next_pass(mock, sqlite):
    mock.objects["in/a.csv"] = csv(ROWS)
    overwrite_at_second_read(mock, "in/a.csv", csv(FLIPPED))
    monitor = Monitor("m", database=sqlite, source={"files": "s3://b/in/*.csv"})
    assert monitor.evaluate().source_errors == ()
    assert monitor.history().empty
    monitor.evaluate()
    assert_history_is(monitor.history(), FLIPPED)


@pytest.mark.parametrize("further_rows", [0, 1])
def test_a_local_file_may_grow_during_a_read_but_not_be_written_again(tmp_path, monkeypatch, further_rows):
    monkeypatch.setattr(lines, "BLOCK_BYTES", 1000)
    path, rows = tmp_path / "a.csv", scored(10)

    def count_after(content):
        path.write_bytes(csv(rows))
        chunks = read_scores(path, MonitorConfig(), NOW)
        first = next(chunks)
        path.write_bytes(content)
        return len(first) + sum(map(len, chunks))

    assert count_after(csv(pd.concat([rows, rows[:5]]))) == 1005
    with pytest.raises(InputError, match="overwritten"):
        count_after(csv(pd.concat([rows.assign(label=1 - rows["label"]), rows[:further_rows]])))


@pytest.mark.parametrize("failure", [(503, "SlowDown"), (400, "ExpiredToken")])
@pytest.mark.parametrize("kind", ["parquet", "excel", "feather", "orc"])
def test_a_failure_of_s3_is_not_blamed_on_the_file(mock, kind, failure):
    mock.objects["a"], reads = written(getattr(ROWS, f"to_{kind}")), itertools.count()
    mock.on_get = lambda: failure if next(reads) else None
    message = refusal("s3://b/a")
    assert "damaged" not in message
    assert "check the credentials and that S3 can be reached" in message


def test_an_emptied_prefix_is_no_error_but_a_mistyped_one_is(mock, sqlite):
    mock.objects["in/a.csv"] = csv(ROWS)
    monitor = Monitor("m", database=sqlite, source={"files": "s3://b/in/*.csv"})
    monitor.evaluate()
    mock.objects.clear()
    assert monitor.evaluate().source_errors == ()
    assert_history_is(monitor.history(), ROWS)
    assert "no folder" in Monitor("m", database=sqlite, source={"files": "s3://b/ni/*.csv"}).evaluate().source_errors[0]


def test_an_object_is_read_without_the_right_to_list(mock):
    mock.objects["in/a.csv"], mock.may_list = b"score\n1\n", False
    assert read("s3://b/in/a.csv")["score"] == [1]


def test_the_proxy_is_used_unless_no_proxy_names_the_server(mock, monkeypatch):
    mock.objects["a.csv"] = b"score\n1\n"
    with MockS3() as proxy:
        proxy.objects["a.csv"] = b"score\n2\n"
        monkeypatch.setenv("HTTP_PROXY", proxy.url)
        assert read("s3://b/a.csv")["score"] == [2]
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        assert read("s3://b/a.csv")["score"] == [1]


def test_the_authority_in_aws_ca_bundle_is_trusted(tmp_path, monkeypatch, require):
    require(shutil.which("openssl"), "it takes the program `openssl`")
    command = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out ca.pem -subj /CN=test"
    subprocess.run([*command.split(), "-addext", "subjectAltName=IP:127.0.0.1"], cwd=tmp_path, check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "ca.pem", tmp_path / "key.pem")
    with MockS3(tls) as server:
        point_at(server.url, monkeypatch)
        server.objects["a.csv"] = b"score\n1\n"
        assert "cannot be read" in refusal("s3://b/a.csv")
        monkeypatch.setenv("AWS_CA_BUNDLE", str(tmp_path / "ca.pem"))
        assert read("s3://b/a.csv")["score"] == [1]
