"""The body of a POST, as something that `Monitor.ingest` reads."""

from collections.abc import Callable
from tempfile import SpooledTemporaryFile
from typing import Any

from fastapi import HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect

from rocmonitor.errors import InputError, StoreError
from rocmonitor.ingest.receipts import Receipt
from rocmonitor.inputs.files import NamedStream

MB = 1_000_000
MOST_BYTES = 250 * MB
MOST_JSON_BYTES = 25 * MB  # one JSON value is parsed whole, which takes many times its size in memory


async def receive(request: Request, add: Callable[[Any], Receipt]) -> Receipt:
    """Take in the whole body, and only then pass it to `add`. Raises `HTTPException` if it is too large."""
    is_json = request.headers.get("content-type", "").partition(";")[0].strip().lower() == "application/json"
    limit = MOST_JSON_BYTES if is_json else MOST_BYTES
    _check_size(int(request.headers.get("content-length", 0)), limit)
    with SpooledTemporaryFile(4 * MB) as body:
        try:
            async for piece in request.stream():
                _check_size(body.tell() + len(piece), limit)
                body.write(piece)
            body.seek(0)
        except ClientDisconnect:
            raise InputError("The body was cut short. Nothing was stored.") from None
        except OSError as error:
            raise StoreError(f"The server could not keep the body: {error.strerror}. Nothing was stored.") from None
        return await run_in_threadpool(add, NamedStream(body, "the body", is_json))


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise HTTPException(413, f"The body is over {limit / MB:g} MB. Send it as several batches. Nothing was stored.")
