"""The MCP server that a client starts, on standard input and output.

Clients wait as little as a second for a server's tools, so this module and its imports use only the standard library.
The store is loaded once the tools are listed, and the SDK only for a request that `Router` does not recognize.
"""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from wellkept.errors import Unavailable, WellkeptError
from wellkept.mcp.messages import Message, encode_message, parse_message
from wellkept.mcp.recording import load_recording
from wellkept.mcp.router import Responder, Router

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

    from wellkept.mcp.stdio_service import Companion, StdioService

_MAX_WORKERS = 40
# Imports hold the GIL, so loading the store waits this long for the client's `tools/list`.
_PRELOAD_DELAY_SECONDS = 0.25
# After the end of input, pending requests are abandoned once none has finished for this long.
_DRAIN_TIMEOUT_SECONDS = 10


def serve_stdio(directory: str | None, sets: str, companion: Companion) -> None:
    """Serve the comma-separated tool `sets` until the client closes standard input."""
    # Reserve the real streams for the protocol before any library can use them.
    input_descriptor, output_descriptor = os.dup(0), os.dup(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    _StdioServer(directory, sets, companion, output_descriptor).serve_lines(_read_lines(input_descriptor))


def _read_lines(descriptor: int) -> Iterator[str]:
    try:
        with open(descriptor, encoding="utf-8", errors="replace") as file:
            yield from file
    except OSError as error:
        raise Unavailable(f"Cannot read standard input: {error.strerror}.") from None


class _StdioServer:
    """The main thread only reads, so a client can write any amount before it reads a response."""

    def __init__(self, directory: str | None, sets: str, companion: Companion, output_descriptor: int) -> None:
        self._directory, self._sets, self._companion = directory, sets, companion
        self._router = Router(load_recording(), sets, self._get_service)
        self._output = open(output_descriptor, "wb", buffering=0, closefd=False)  # noqa: SIM115 (open until exit)
        self._output_lock = threading.Lock()
        self._output_error: OSError | None = None
        self._service: StdioService | None = None
        self._service_lock = threading.Lock()
        self._pool: ThreadPoolExecutor | None = None
        self._handshake_finished = threading.Event()
        self._pending_changed = threading.Condition()
        self._pending: dict[object, object] = {}  # The request id of each unfinished job.
        self._cancelled_jobs: set[object] = set()

    def serve_lines(self, lines: Iterator[str]) -> None:
        preloader = threading.Thread(target=self._preload_store, name="wellkept-preload")
        preloader.start()
        try:
            for line in lines:
                self._handle_line(line)
                self._check_output()
            self._handshake_finished.set()
            preloader.join()
            self._wait_for_pending_jobs()
            self._check_output()
            self._get_service().get_backend()  # Raises if the store cannot be opened, which sets the exit status.
        finally:
            self._handshake_finished.set()
            preloader.join()
            self._close()
        if self._pending:
            os._exit(0)  # A normal exit would wait for the abandoned jobs.

    def _handle_line(self, line: str) -> None:
        message = parse_message(line)
        match message:
            case {"method": "notifications/cancelled", "params": {"requestId": request_id}}:
                with self._pending_changed:
                    self._cancelled_jobs.update(job for job, id_ in self._pending.items() if id_ == request_id)
        if (route := self._router.route_line(line, message)) is None:
            return
        if route.is_recorded and not self._handshake_finished.is_set():
            self._write_response(route.get_response())
            if message and message["method"] == "tools/list":
                self._handshake_finished.set()
        else:
            self._handshake_finished.set()
            self._submit_job(message and message.get("id"), route.get_response)

    def _submit_job(self, request_id: object, get_response: Responder) -> None:
        job = object()

        def run_job() -> None:
            try:
                response = None if job in self._cancelled_jobs else get_response()
                if job not in self._cancelled_jobs:
                    self._write_response(response)
            except Exception:  # noqa: BLE001 (the pool would discard it)
                sys.excepthook(*sys.exc_info())
            finally:
                with self._pending_changed:
                    del self._pending[job]
                    self._cancelled_jobs.discard(job)
                    self._pending_changed.notify()

        if self._pool is None:
            from concurrent.futures import ThreadPoolExecutor

            self._pool = ThreadPoolExecutor(_MAX_WORKERS, "wellkept-request")
        with self._pending_changed:
            self._pending[job] = request_id
        self._pool.submit(run_job)

    def _write_response(self, response: Message | None) -> None:
        data = memoryview(encode_message(response) if response else b"")
        with self._output_lock:
            try:
                while data:
                    data = data[self._output.write(data) :]
            except OSError as error:
                self._output_error = error

    def _check_output(self) -> None:
        if self._output_error:
            raise Unavailable(f"Cannot write to standard output: {self._output_error.strerror}.")

    def _get_service(self) -> StdioService:
        with self._service_lock:
            if self._service is None:
                from wellkept.mcp.stdio_service import StdioService

                self._service = StdioService(self._directory, self._sets, self._companion)
            return self._service

    def _preload_store(self) -> None:
        self._handshake_finished.wait(_PRELOAD_DELAY_SECONDS)
        try:
            self._get_service().get_backend()
        except WellkeptError as error:
            print(f"Cannot open the store, so tool calls will fail: {error}", file=sys.stderr, flush=True)

    def _wait_for_pending_jobs(self) -> None:
        with self._pending_changed:
            while self._pending and self._pending_changed.wait(_DRAIN_TIMEOUT_SECONDS):
                pass

    def _close(self) -> None:
        if self._pool:
            self._pool.shutdown(wait=False, cancel_futures=True)
        with suppress(WellkeptError):
            self._get_service().close()
