"""The socket on which `wellkept mcp` receives hook events. `forwarding` describes the protocol."""

import logging
import os
import selectors
import socket
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from importlib import import_module
from pathlib import Path

from wellkept.api.operation import Backend
from wellkept.hooks.forwarding import GREETING, compute_socket_prefix, get_socket_directory
from wellkept.hooks.responder import HookResponder
from wellkept.settings import Settings

_MAX_WORKERS = 16
_READ_TIMEOUT_SECONDS = 10
# The first tool calls come sooner, and imports would compete with them for the GIL.
_PRELOAD_DELAY_SECONDS = 1

_logger = logging.getLogger(__name__)


@contextmanager
def serve_hooks(backend: Backend, settings: Settings) -> Iterator[None]:
    """Handle hook events with `backend` until the block ends. If that fails, hooks open the store themselves."""
    with ExitStack() as stack:
        if hasattr(socket, "AF_UNIX"):
            try:
                _start_listener(stack, HookResponder(backend, settings))
            except OSError as error:
                _logger.warning("Hooks will be slower, because their socket cannot be opened: %s", error)
        yield


def _start_listener(stack: ExitStack, responder: HookResponder) -> None:
    directory = Path(get_socket_directory(create=True))
    _remove_stale_sockets(directory)
    path = directory / f"{compute_socket_prefix(os.environ)}{os.getpid()}"
    path.unlink(missing_ok=True)  # A killed server had the same pid.
    pool = stack.enter_context(ThreadPoolExecutor(_MAX_WORKERS, "wellkept-hook"))
    listener = stack.enter_context(socket.create_server(str(path), family=socket.AF_UNIX))
    stack.callback(path.unlink, missing_ok=True)
    listener.setblocking(False)
    stop_reader, stop_writer = map(stack.enter_context, socket.socketpair())
    thread = threading.Thread(
        target=partial(_accept_connections, listener, stop_reader, pool, responder), name="wellkept-hooks"
    )
    thread.start()
    stack.callback(thread.join)
    stack.callback(stop_writer.close)


def _accept_connections(
    listener: socket.socket, stop_reader: socket.socket, pool: ThreadPoolExecutor, responder: HookResponder
) -> None:
    with selectors.DefaultSelector() as selector:
        selector.register(listener, selectors.EVENT_READ)
        selector.register(stop_reader, selectors.EVENT_READ)
        if not selector.select(_PRELOAD_DELAY_SECONDS):
            for module in ("invocation", "capture", "context_injection"):
                pool.submit(import_module, f"wellkept.hooks.{module}")
        while all(key.fileobj is listener for key, _ in selector.select()):
            with suppress(BlockingIOError, ConnectionError):
                pool.submit(_handle_connection, listener.accept()[0], responder)


def _handle_connection(connection: socket.socket, responder: HookResponder) -> None:
    """The pool discards an exception. The hook then repeats the event in its own process, and reports any error."""
    with connection:
        connection.settimeout(_READ_TIMEOUT_SECONDS)
        connection.sendall(GREETING)
        responder.answer_request(connection)


def _remove_stale_sockets(directory: Path) -> None:
    """A server that is killed leaves its socket."""
    for path in directory.iterdir():
        with suppress(ValueError, OSError):
            try:
                os.kill(int(path.name.rpartition("-")[2]), 0)
            except ProcessLookupError:
                path.unlink()
