"""The part of the stdio server that needs the store. It is imported on a worker thread, after the handshake."""

import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from typing import Any

from wellkept.api.backends import open_backend
from wellkept.api.local_backend import SERVER_DOWNLOAD_TIMEOUT
from wellkept.api.operation import Backend
from wellkept.api.tools import select_tools
from wellkept.mcp.messages import Message
from wellkept.mcp.tool_calls import execute_tool_call
from wellkept.settings import Settings, load_settings

# Another user of the backend. It is entered once the backend is open, and exited before that is closed.
type Companion = Callable[[Backend, Settings], AbstractContextManager[None]]


class StdioService:
    def __init__(self, directory: str | None, sets: str, companion: Companion) -> None:
        self._directory = directory
        self._companion = companion
        self._resources = ExitStack()
        self._tools = select_tools(sets)
        self._backend: Backend | None = None
        self._open_lock = threading.Lock()

    def get_backend(self) -> Backend:
        """Open the store on first use. After a failure, the next call reads the settings and tries again."""
        with self._open_lock:
            if self._backend is None:
                settings = load_settings()
                # The client waits for each call, and a second thread embeds a short text a third faster.
                settings = replace(settings, model_threads=settings.model_threads or 2)
                self._backend = open_backend(settings, self._directory, download_timeout=SERVER_DOWNLOAD_TIMEOUT)
                self._resources.callback(self._backend.close)
                self._backend.start_background_tasks()
                self._resources.enter_context(self._companion(self._backend, settings))
            return self._backend

    def call_tool(self, name: str, arguments: Mapping[str, Any] | None) -> Message:
        return execute_tool_call(self._tools, self.get_backend, name, arguments)

    def get_sdk_response(self, preamble: Sequence[str], line: str) -> Message | None:
        from wellkept.mcp.sdk_exchange import get_sdk_response

        return get_sdk_response(self._tools, self.get_backend, preamble, line)

    def close(self) -> None:
        with self._open_lock:
            self._resources.close()
