"""Real servers that a test starts on loopback ports of its own, as root or as any other user."""

import os
import shutil
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import sqlalchemy as sa

from support import eventually
from support.channels import free_port

IS_ROOT = os.name == "posix" and os.geteuid() == 0


def find_program(name):
    """Debian keeps servers in /usr/sbin, which only root has on PATH."""
    return shutil.which(name) or shutil.which(name, path="/usr/sbin")


def find_mysqld():
    """MySQL's own server. MariaDB installs a link of the same name."""
    on_path = (shutil.which("mysqld", path=folder) for folder in os.get_exec_path())
    real = (program for program in on_path if program and Path(program).resolve().name == "mysqld")
    return os.environ.get("ROCMONITOR_TEST_MYSQLD") or next(real, None)


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def running(command, port, **options):
    """Yield the process once it listens on the port."""
    with subprocess.Popen(list(map(str, command)), **options) as process:
        try:
            eventually(lambda: process.poll() is not None or is_listening(port), seconds=120)
            assert process.poll() is None, f"{command[0]} did not start"
            yield process
        finally:
            process.kill()


@contextmanager
def running_mysql():
    """Yield the server's URL."""
    with TemporaryDirectory() as folder:  # pytest's own folders are too long for a socket's path
        port = free_port()
        command = [find_mysqld(), "--no-defaults", f"--datadir={folder}/data", "--innodb-redo-log-capacity=8M"]
        command += ["--skip-log-bin", "--performance-schema=OFF", *(["--user=root"] if IS_ROOT else [])]
        subprocess.run([*command, "--initialize-insecure"], check=True)
        addresses = ["--bind-address=127.0.0.1", f"--port={port}", f"--socket={folder}/socket", "--mysqlx=OFF"]
        with running([*command, *addresses], port):
            yield f"mysql+pymysql://root@127.0.0.1:{port}"


@contextmanager
def running_pgbouncer(database, connections):
    """Yield a URL that reaches the PostgreSQL `database` in transaction mode, over so many server connections."""
    url, port = sa.make_url(database), free_port()
    login = f"user={url.username}" + (f" password={url.password}" if url.password else "")
    with TemporaryDirectory() as folder:
        settings = Path(folder, "pgbouncer.ini")
        settings.write_text(
            f"[databases]\n{url.database} = host={url.host} port={url.port or 5432} {login}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n"
            f"pool_mode = transaction\ndefault_pool_size = {connections}\n"
        )
        user = ["--user", "nobody"] if IS_ROOT else []  # it refuses to run as root
        with running([find_program("pgbouncer"), *user, settings], port):
            yield url.set(host="127.0.0.1", port=port).render_as_string(hide_password=False)


@contextmanager
def running_nginx(folder, upstream):
    """Yield the URL of a proxy that has nothing but the default `proxy_pass`."""
    port = free_port()
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    scratch = "".join(f"{kind}_temp_path {folder}/{kind};" for kind in kinds)
    (folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {folder}/nginx.pid; events {{}} http {{ access_log off; {scratch}"
        f"server {{ listen 127.0.0.1:{port}; location / {{ proxy_pass {upstream}; }} }} }}"
    )
    with running([find_program("nginx"), "-e", "stderr", "-p", folder, "-c", folder / "nginx.conf"], port):
        yield f"http://127.0.0.1:{port}"
