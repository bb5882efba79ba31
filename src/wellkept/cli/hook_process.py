"""The process of `wellkept hook`. It must exit 0 within its timeout, so all the work is done in a worker thread."""

import gc
import os
import sys
import threading
import time
from contextlib import suppress
from typing import NoReturn

from wellkept.hooks.forwarding import HOME_VARIABLE, MAX_EVENT_BYTES, TIMEOUT_SECONDS, Invocation, forward_event

MAX_TIMEOUT_SECONDS = 600


class _HookRun:
    def __init__(self, home: str | None, timeout: float | None) -> None:
        self._home, self._timeout_option = home, timeout
        self.started_at = time.monotonic()
        self.timeout = timeout or TIMEOUT_SECONDS
        self.output = self.error_message = ""

    def handle_standard_input(self) -> None:
        try:
            with os.fdopen(0, "rb", closefd=False) as stdin:
                data = stdin.read(MAX_EVENT_BYTES + 1)
            environment = {**os.environ, **({HOME_VARIABLE: self._home} if self._home else {})}
            directory = _get_working_directory()
            invocation = Invocation(os.getpid(), directory, environment, self.started_at, self._timeout_option)
            if result := forward_event(invocation, data, self._set_timeout):
                self.output, self.error_message = result["output"], result["error_message"]
            else:
                self._handle_locally(invocation, data)
        except Exception as error:  # noqa: BLE001 (the top level of the process)
            self.error_message = str(error) or repr(error)

    def _handle_locally(self, invocation: Invocation, data: bytes) -> None:
        from wellkept.hooks.dispatcher import open_process_store
        from wellkept.hooks.invocation import parse_request

        request = parse_request(invocation, data)
        self._set_timeout(request.timeout)
        self.output = request.compute_output(open_process_store)

    def _set_timeout(self, timeout: float) -> None:
        self.timeout = timeout


def run_hook(home: str | None, timeout: float | None) -> NoReturn:
    run = _HookRun(home, timeout)
    gc.disable()  # The process is too short-lived to benefit from it.
    with suppress(OSError, RuntimeError, ValueError):
        output_descriptor = os.dup(1)
        os.dup2(2, 1)  # The client would parse a library's output as the response.
        worker = threading.Thread(target=run.handle_standard_input, daemon=True)
        worker.start()
        # The worker extends `run.timeout` once it has read an event that gets the briefing.
        while worker.is_alive() and (remaining_seconds := run.started_at + run.timeout - time.monotonic()) > 0:
            worker.join(remaining_seconds)
        if worker.is_alive():
            run.error_message = f"Timed out after {run.timeout:g} seconds."
        with os.fdopen(output_descriptor, "w", encoding="utf-8") as stdout:
            stdout.write(run.output)
    exit_hook(run.error_message)


def exit_hook(error_message: str) -> NoReturn:
    if error_message:
        with suppress(OSError):
            print(
                f"wellkept hook: {error_message} Run `wellkept doctor` to check the setup.", file=sys.stderr, flush=True
            )
    os._exit(0)  # Skips blocked threads and interpreter shutdown.


def _get_working_directory() -> str:
    try:
        return os.getcwd()  # noqa: PTH109 (pathlib is slow to import)
    except FileNotFoundError:  # The session's worktree was deleted. The event has its absolute path.
        return os.sep
