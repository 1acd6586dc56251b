"""Serving the application from a thread, beside whatever the process does."""

import errno
import logging
import os
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rocmonitor.deployment import Deployment
from rocmonitor.errors import ConfigError, needs_extra

with needs_extra("server", "The dashboard"):
    import uvicorn

    from rocmonitor.web.access import HOW_TO_SET, TOKEN_VARIABLE, Access, is_loopback
    from rocmonitor.web.app import create_app
    from rocmonitor.web.dashboard import vega_bundle

GRACE_SECONDS = 5  # for requests under way when the server stops


@contextmanager
def serving(
    deployment: Callable[[], Deployment], host: str, port: int, is_config_broken: Callable[[], bool] = lambda: False
) -> Iterator[str]:
    """Serve until the block ends, and yield the URL. Each request calls `deployment`. Port 0 is any free one.

    Raises:
        ConfigError: The address cannot be used, or other machines can reach it and no token is set.
    """
    listener, access = _listen(host, port, os.environ.get(TOKEN_VARIABLE, "").strip())
    logging.getLogger("uvicorn").setLevel(logging.WARNING)
    config = uvicorn.Config(
        create_app(deployment, access, is_config_broken),
        log_config=None,
        access_log=False,
        timeout_graceful_shutdown=GRACE_SECONDS,
    )
    server = uvicorn.Server(config)
    threads = [threading.Thread(target=server.run, args=([listener],)), threading.Thread(target=vega_bundle)]
    address, port = listener.getsockname()[:2]
    for thread in threads:
        thread.start()
    try:
        yield f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"
    finally:
        server.should_exit = True
        for thread in threads:
            thread.join()


def _listen(host: str, port: int, token: str) -> tuple[socket.socket, Access]:
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        access = Access(token or None, is_public=not is_loopback(str(address[0])))
        if access.is_public and not token:
            raise ConfigError(f"Other machines can reach {host}, so serving there needs a token. {HOW_TO_SET}")
        listener = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise ConfigError(f"Port {port} is in use. Stop what uses it, or choose another with --port.") from None
        raise ConfigError(f"Cannot serve on {host}, port {port}: {error}. Check --host and --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each small answer waits 40 ms for an ACK
    return listener, access
