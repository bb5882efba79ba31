"""Limits on the size, duration and rate of requests. Each server process has its own counters."""

import threading
import time
from collections import OrderedDict
from collections.abc import Callable

import anyio
from starlette.requests import ClientDisconnect, Request
from starlette.types import Message, Receive

from wellkept.errors import InvalidInput, RateLimited
from wellkept.http.error_responses import RequestTimeout, TooLarge

MAX_BODY_BYTES = 32 << 20  # JSON escapes can triple the size of a 10 MiB text.
MAX_FORM_BYTES = 1 << 20
MAX_ANONYMOUS_BODY_BYTES = 64 << 10

HEADER_TIMEOUT_SECONDS = 10
BODY_TIMEOUT_SECONDS = 30
MIN_BODY_BYTES_PER_SECOND = 1024

_MAX_BUCKETS = 10_000


class RateLimiter:
    """A token bucket for each caller: it holds `burst` tokens and refills at `per_second`."""

    def __init__(
        self, per_second: float, burst: int, description: str, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._per_second, self._burst, self._description, self._clock = per_second, burst, description, clock
        self._buckets: OrderedDict[str, tuple[float, float]] = OrderedDict()  # Token count and update time.
        self._lock = threading.Lock()

    def consume_token(self, caller: str) -> None:
        with self._lock:
            now = self._clock()
            tokens, updated_at = self._buckets.pop(caller, (self._burst, now))
            tokens = min(self._burst, tokens + (now - updated_at) * self._per_second)
            self._buckets[caller] = (tokens - 1 if tokens >= 1 else tokens), now
            if len(self._buckets) > _MAX_BUCKETS:
                self._buckets.popitem(last=False)
        if tokens < 1:
            raise RateLimited(f"Too many {self._description}: the limit is {self._per_second:g} a second. Retry later.")


async def read_body(request: Request, max_bytes: int) -> bytes:
    """Return the request body. Raise TooLarge as soon as it exceeds `max_bytes`, and RequestTimeout if it is slow."""
    size_error = TooLarge(f"The request body exceeds the limit of {max_bytes:,} bytes. Split the request.")
    if int(request.headers.get("content-length", 0)) > max_bytes:
        raise size_error
    body = bytearray()
    try:
        with anyio.fail_after(BODY_TIMEOUT_SECONDS) as scope:
            async for chunk in request.stream():
                body += chunk
                if len(body) > max_bytes:
                    raise size_error
                extended_deadline = scope.deadline + len(chunk) / MIN_BODY_BYTES_PER_SECOND
                scope.deadline = min(extended_deadline, anyio.current_time() + BODY_TIMEOUT_SECONDS)
    except TimeoutError:
        raise RequestTimeout(
            f"The request body stalled, or arrived at under {MIN_BODY_BYTES_PER_SECOND:,} bytes a second. Retry."
        ) from None
    except ClientDisconnect:
        raise InvalidInput("The client disconnected before sending the whole body. Retry the request.") from None
    return bytes(body)


async def buffer_body(request: Request, max_bytes: int) -> Receive:
    """Read the body with `read_body`, and return an ASGI `receive` callable that yields it again."""
    pending_bodies = [await read_body(request, max_bytes)]

    async def receive() -> Message:
        return {"type": "http.request", "body": pending_bodies.pop()} if pending_bodies else await request.receive()

    return receive
