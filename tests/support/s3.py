"""A real S3 server, SeaweedFS, and a mock that can fail. They and their clients use no address but loopback."""

import json
import os
import shutil
import socket
import subprocess
import threading
import time
import uuid
import zlib
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

import pyarrow.fs
import pytest

KEY, SECRET, REGION = "test-key", "test-secret", "us-east-1"
PORT_OPTIONS = [f"-{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


@pytest.fixture(scope="session")
def s3_endpoint(require, tmp_path_factory):
    require(shutil.which("weed"), "it takes SeaweedFS's program `weed`")
    folder, ports = tmp_path_factory.mktemp("seaweedfs"), free_ports(len(PORT_OPTIONS))
    user = {"name": "test", "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [user]}))
    command = [
        *(shutil.which("weed"), "server", "-s3", "-s3.config=s3.json", "-dir=.", "-master.telemetry=false"),
        *("-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3.ip.bind=127.0.0.1", "-s3.port.iceberg=0", "-master.peers=none"),
        *(
            "-master.volumeSizeLimitMB=16",
            "-volume.max=100",
            "-volume.minFreeSpace=0",
        ),
        *(f"{option}={port}" for option, port in zip(PORT_OPTIONS, ports, strict=True)),
    ]
    with (folder / "log").open("w") as log:
        server = subprocess.Popen(command, cwd=folder, env={"HOME": str(folder)}, stdout=log, stderr=log)
    try:
        deadline = time.monotonic() + 60
        while not is_listening(ports[0]):
            assert server.poll() is None and time.monotonic() < deadline, (folder / "log").read_text()
            time.sleep(0.1)
        yield f"http://127.0.0.1:{ports[0]}"
    finally:
        server.kill()
        server.wait()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Bucket:
    def __init__(self, endpoint):
        self._name = f"test-{uuid.uuid4().hex}"
        self.uri = f"s3://{self._name}"
        self._files = pyarrow.fs.S3FileSystem(
            endpoint_override=endpoint, region=REGION, access_key=KEY, secret_key=SECRET, allow_bucket_creation=True
        )
        self._files.create_dir(self._name)

    def write(self, key, content):
        with self._files.open_output_stream(f"{self._name}/{key}", compression=None) as file:
            file.write(content)
        return f"{self.uri}/{key}"


@pytest.fixture
def s3(s3_endpoint, monkeypatch):
    """A new bucket, with the environment set so that the product reads from its server."""
    point_at(s3_endpoint, monkeypatch)
    return Bucket(s3_endpoint)


def point_at(endpoint, monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_") or name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    settings = {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_REGION": REGION,
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)


class MockS3(ThreadingHTTPServer):
    """The bucket `b`, with `objects` by key. `on_get` runs before each read, and may return a status and a code."""

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _MockHandler)
        self.objects, self.on_get, self.may_list = {}, lambda: None, True
        self.socket = tls.wrap_socket(self.socket, server_side=True) if tls else self.socket
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _MockHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        key = unquote(urlsplit(self.path).path).removeprefix("/b").removeprefix("/")
        if key and key not in self.server.objects:
            return self._answer(404 if self.server.may_list else 403)
        content = self.server.objects.get(key, b"")
        headers = {"ETag": f'"{zlib.crc32(content)}"', "Last-Modified": "Thu, 01 Jan 2026 00:00:00 GMT"}
        return self._answer(200, content, headers)

    def do_GET(self):
        url = urlsplit(self.path)
        if "list-type" in url.query:
            return self._list(parse_qs(url.query).get("prefix", [""])[0])
        if failure := self.server.on_get():
            return self._answer(failure[0], f"<Error><Code>{failure[1]}</Code><Message>No</Message></Error>".encode())
        first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
        return self._answer(206, self.server.objects[unquote(url.path).removeprefix("/b/")][first : last + 1])

    def _list(self, prefix):
        if not self.server.may_list:
            return self._answer(403, b"<Error><Code>AccessDenied</Code></Error>")
        found = [
            f"<Contents><Key>{key}</Key><Size>{len(content)}</Size>"
            "<LastModified>2026-01-01T00:00:00Z</LastModified></Contents>"
            for key, content in self.server.objects.items()
            if key.startswith(prefix)
        ]
        body = f"<ListBucketResult><KeyCount>{len(found)}</KeyCount>{''.join(found)}</ListBucketResult>"
        return self._answer(200, body.encode())

    def _answer(self, status, body=b"", headers=()):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **dict(headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass
