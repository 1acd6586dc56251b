"""A real S3 server, SeaweedFS, on loopback. Neither it nor a client looks at any other address."""

import json
import os
import shutil
import socket
import subprocess
import time
import uuid
from contextlib import ExitStack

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
    for name in [name for name in os.environ if name.startswith("AWS_") or name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    settings = {
        "AWS_ENDPOINT_URL": s3_endpoint,
        "AWS_REGION": REGION,
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    return Bucket(s3_endpoint)
