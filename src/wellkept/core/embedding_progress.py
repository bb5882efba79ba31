"""Reports the progress of embedding to the caller of a long operation in the same process."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_listener: ContextVar[Callable[[float], None] | None] = ContextVar("embedding_progress_listener", default=None)


@contextmanager
def listen_to_embedding(listener: Callable[[float], None]) -> Iterator[None]:
    """Within the block, call `listener` with the embedded fraction of each set of passages."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def report_embedding_progress(embedded_count: int, total_count: int) -> None:
    if listener := _listener.get():
        listener(embedded_count / total_count)
