"""Who may read and who may write."""

import base64
import hmac
import ipaddress
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from fastapi import HTTPException

TOKEN_VARIABLE = "ROCMONITOR_TOKEN"
HOW_TO_SET = f'Set one before you start the server: export {TOKEN_VARIABLE}="$(openssl rand -hex 32)"'


@dataclass(frozen=True)
class Access:
    """The server's rules: a token that is set is always needed, and without one only local reading is allowed."""

    token: str | None = field(default=None, repr=False)
    is_public: bool = False  # whether the server's address is any other than loopback

    def check(self, method: str, path: str, headers: Mapping[str, str]) -> None:
        """Raise `HTTPException` unless the request with this method, path and headers is allowed."""
        needs_token = self.is_public or bool(self.token)
        # Any web page can point its own name at 127.0.0.1, and then read what is served there without a token.
        if not needs_token and not _names_loopback(headers.get("host", "")):
            raise HTTPException(400, "This server is local, so the Host header must be localhost, 127.0.0.1 or [::1].")
        scheme, offered = _credentials(headers.get("authorization", ""))
        if method not in ("GET", "HEAD"):
            if not self.token:
                raise HTTPException(403, f"Writing needs a token, and this server has none. {HOW_TO_SET}")
            # Not Basic: a browser would add that by itself to a form that another site submits.
            if not (scheme == "bearer" and self._is_token(offered)):
                raise _unauthorised("Bearer", "Send the token in the header `Authorization: Bearer …`.")
        elif needs_token and path != "/healthz" and not self._is_token(offered):
            raise _unauthorised("Basic", "Give the token as the password, with any user name, or as a Bearer token.")

    def _is_token(self, offered: bytes) -> bool:
        return bool(self.token and hmac.compare_digest(offered, self.token.encode(errors="surrogateescape")))


def is_loopback(address: str) -> bool:
    """Whether this is an IP address that only this machine can reach."""
    try:
        return ipaddress.ip_address(address).is_loopback
    except ValueError:
        return False


def _names_loopback(host: str) -> bool:
    name = re.sub(r":\d+$", "", host).strip("[]")
    return name.lower() == "localhost" or is_loopback(name)


def _credentials(authorization: str) -> tuple[str, bytes]:
    """The scheme, and the token or password."""
    scheme, _, rest = authorization.partition(" ")
    scheme, secret = scheme.lower(), rest.strip().encode("latin-1")
    try:
        return scheme, base64.b64decode(secret).partition(b":")[2] if scheme == "basic" else secret
    except ValueError:
        return scheme, b""


def _unauthorised(scheme: str, message: str) -> HTTPException:
    return HTTPException(401, message, {"WWW-Authenticate": f'{scheme} realm="rocmonitor", charset="UTF-8"'})
