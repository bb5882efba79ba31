"""Runs operations in this process."""

import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from copy import copy
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wellkept.api.operation import Backend, Operation
from wellkept.core.context import Caller, Context, Engine
from wellkept.core.users import scope_to_user
from wellkept.domain.projects import Project
from wellkept.errors import WellkeptError
from wellkept.file_sync.directory import get_files_root
from wellkept.file_sync.observer import FileSynchronizer
from wellkept.operations.authentication import authenticate_key
from wellkept.settings import Settings
from wellkept.timestamps import read_system_clock

if TYPE_CHECKING:
    from wellkept.directory_sync.synchronization import Synced

# Seconds that callers wait for the model's first download. A server's clients have shorter timeouts.
DEFAULT_DOWNLOAD_TIMEOUT, SERVER_DOWNLOAD_TIMEOUT = 300.0, 3.0


def open_engine(
    settings: Settings,
    *,
    clock: Callable[[], datetime] = read_system_clock,
    download_timeout: float = DEFAULT_DOWNLOAD_TIMEOUT,
) -> Engine:
    """Create an Engine with the observers that must see every write."""
    engine = Engine(settings, clock=clock, download_timeout=download_timeout)
    if get_files_root(settings):
        engine.observers.append(FileSynchronizer())
    return engine


class LocalBackend(Backend):
    def __init__(
        self, engine: Engine, project: Project | None, user: str | None = None, *, owns_engine: bool = True
    ) -> None:
        self.engine = engine
        self.user = user
        self._owns_engine = owns_engine
        self._project = project
        self._write_timeout: float | None = None

    def create_context(self) -> Context:
        key = self.engine.settings.api_key
        caller = authenticate_key(self.engine, key) if key else Caller()
        ctx = Context(self.engine, scope_to_user(replace(caller, project=self._project), self.user))
        return ctx if self._write_timeout is None else replace(ctx, lock_timeout=self._write_timeout)

    def call[R](self, operation: Operation[..., R], arguments: Mapping[str, Any]) -> R:
        return operation.run(self.create_context(), arguments)

    def for_user(self, user: str) -> Backend:
        return LocalBackend(self.engine, self._project, user, owns_engine=False)

    def preload(self) -> None:
        self.create_context().load_index()

    def load_models(self) -> None:
        for loader in (self.engine.encoder_loader, self.engine.judge_loader):
            loader.get_model()

    def start_background_tasks(self) -> None:
        from wellkept.api.background import start_background_threads  # Only servers need it.

        start_background_threads(self.engine, self.create_context().caller.namespace)

        def preload_quietly() -> None:
            with suppress(WellkeptError):  # The first call raises the same error.
                self.preload()

        thread = threading.Thread(target=preload_quietly, name="wellkept-index")
        self.engine.register_cleanup(thread.join)
        thread.start()

    def set_write_timeout(self, seconds: float) -> None:
        self._write_timeout = seconds

    def with_project(self, project: Project | None) -> LocalBackend:
        """Return a backend for the same caller in `project`. It shares the engine, so it must not be closed."""
        backend = copy(self)
        backend._project = project
        return backend

    def export_markdown(self, output_directory: Path) -> int:
        from wellkept.file_sync.markdown_export import export_markdown_files

        return export_markdown_files(self.create_context(), output_directory)

    def sync_directory(self, directory: Path, *, defer_embed: bool) -> Synced:
        from wellkept.directory_sync.synchronization import sync_directory

        return sync_directory(self.create_context(), directory, defer_embed=defer_embed)

    def close(self) -> None:
        if self._owns_engine:
            self.engine.close()
