"""The body of a POST, as something that `Monitor.ingest` reads."""

import io
import json
from collections.abc import Callable
from tempfile import SpooledTemporaryFile
from typing import IO, Any

from fastapi import HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect

from rocmonitor.errors import InputError, StoreError
from rocmonitor.ingest.receipts import Receipt

MB = 1_000_000
MOST_BYTES = 250 * MB
MOST_JSON_BYTES = 25 * MB  # one JSON value is parsed whole, which takes many times its size in memory


async def receive(request: Request, add: Callable[[Any], Receipt]) -> Receipt:
    """Nothing is added before the last byte has come."""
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
        try:
            return await run_in_threadpool(lambda: add(_table_in(body) if is_json else body))
        except InputError as error:
            origin = next((name for name in ("standard input", "the frame") if str(error).startswith(name)), None)
            raise InputError(str(error).replace(origin, "the body", 1)) if origin else error from None


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise HTTPException(413, f"The body is over {limit / MB:g} MB. Send it as several batches. Nothing was stored.")


def _table_in(body: IO[bytes]) -> Any:
    try:
        value = json.load(body)
        if isinstance(value, list) and all(isinstance(row, dict) for row in value):
            return io.BytesIO("\n".join(json.dumps(row, ensure_ascii=False) for row in value).encode())
        json.dumps(value, ensure_ascii=False).encode()  # JSON can spell half a character, which is no text
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, dict):
        raise InputError(
            'The body is not JSON like [{"score": 0.9, "label": 1}] or {"score": [0.9], "label": [1]}. '
            "Send JSON Lines, CSV or Parquet with another Content-Type. Nothing was stored."
        )
    return value
