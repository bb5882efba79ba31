"""Answers a forwarded hook event with the server's store, if the hook's settings select that store."""

import json
import selectors
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from wellkept.api.local_backend import LocalBackend
from wellkept.api.operation import Backend
from wellkept.domain.projects import detect_project
from wellkept.errors import LockBusy
from wellkept.hooks.forwarding import Invocation, encode_line
from wellkept.settings import Settings, load_settings

if TYPE_CHECKING:
    from wellkept.api.store import Store
    from wellkept.hooks.events import Event

# Hooks apply these themselves, or do not use them. Every other setting must be equal, including any added later.
_INDEPENDENT_SETTINGS = frozenset(
    {"project", "capture", "capture_exclude", "capture_remote", "inject"}
    | {"model_threads", "rate_limit", "llm_model", "llm_base_url", "llm_api_key", "llm_timeout", "workers"}
)


class HookResponder:
    def __init__(self, backend: Backend, settings: Settings) -> None:
        self._backend, self._settings = backend, settings
        self._database_inodes = _read_database_inodes(settings.home)

    def answer_request(self, connection: socket.socket) -> None:
        from wellkept.hooks.invocation import parse_request  # A client without hooks should not wait for this.

        with connection.makefile("rb") as reader:
            header = json.loads(reader.readline())
            invocation, data = Invocation(**header["invocation"]), reader.read(header["size"])
        request = parse_request(invocation, data)
        if not self._can_serve(load_settings(request.environment), Path(invocation.working_directory)):
            return
        connection.sendall(encode_line({"timeout": request.timeout}))
        try:
            result = {"output": request.compute_output(partial(self._open_store, connection)), "error_message": ""}
        except LockBusy as error:  # The hook's own process would wait for the same lock.
            result = {"output": "", "error_message": str(error)}
        connection.sendall(encode_line(result))

    def _can_serve(self, settings: Settings, working_directory: Path) -> bool:
        names = {setting.name for setting in fields(Settings)} - _INDEPENDENT_SETTINGS
        if any(getattr(settings, name) != getattr(self._settings, name) for name in names):
            return False
        # A relative path was resolved against this process's working directory instead of the hook's.
        if (
            any(path.is_relative_to(Path.cwd()) for path in settings.capture_exclude)
            and Path.cwd() != working_directory
        ):
            return False
        # Writes to a database file that was deleted or replaced would be lost.
        return _read_database_inodes(settings.home) == self._database_inodes

    @contextmanager
    def _open_store(self, connection: socket.socket, settings: Settings, event: Event) -> Iterator[Store]:
        from wellkept.api.store import Store
        from wellkept.hooks.dispatcher import get_write_timeout, open_process_store

        if isinstance(self._backend, LocalBackend):
            backend = self._backend.with_project(detect_project(settings.project, event.directory))
            backend.set_write_timeout(get_write_timeout(event))
            yield Store(backend, settings)
        else:
            with open_process_store(settings, event) as store:
                yield store
        if _is_closed_by_peer(connection):  # The briefing must not be recorded as injected.
            raise ConnectionAbortedError("The hook has timed out.")


def _read_database_inodes(home: Path) -> set[int]:
    return {path.stat().st_ino for path in home.glob("wellkept.db")}


def _is_closed_by_peer(connection: socket.socket) -> bool:
    """The hook sends nothing after its event, so a readable connection is at its end."""
    with selectors.DefaultSelector() as selector:
        selector.register(connection, selectors.EVENT_READ)
        return bool(selector.select(0))
