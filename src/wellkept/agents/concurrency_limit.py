"""Limits remote calls that wait for a run or a model. Each blocks a thread of the pool that also serves recalls."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from wellkept.core.context import Context
from wellkept.domain.users import get_owner_namespace
from wellkept.errors import RateLimited

_MAX_CALLS_PER_NAMESPACE = 16
_MAX_CALLS_PER_PROCESS = 128

_waiting_namespaces: list[str] = []  # One item per waiting call.
_lock = threading.Lock()


@contextmanager
def limit_long_calls(ctx: Context) -> Iterator[None]:
    if not ctx.caller.is_remote:
        yield
        return
    namespace = get_owner_namespace(ctx.caller.namespace)
    with _lock:
        if (
            len(_waiting_namespaces) >= _MAX_CALLS_PER_PROCESS
            or _waiting_namespaces.count(namespace) >= _MAX_CALLS_PER_NAMESPACE
        ):
            raise RateLimited("Too many calls are waiting for runs or the language model. Retry later.")
        _waiting_namespaces.append(namespace)
    try:
        yield
    finally:
        with _lock:
            _waiting_namespaces.remove(namespace)
