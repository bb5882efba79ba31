"""Imports edits while a server runs. It hides a memory only if git removed its file."""

import logging
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import filterfalse
from pathlib import Path

from wellkept.core.context import Caller, Context, Engine
from wellkept.domain.users import is_user_namespace
from wellkept.errors import LockBusy, Unavailable, WellkeptError
from wellkept.file_sync.directory import MemoryDirectory, get_files_root
from wellkept.file_sync.flush import write_files
from wellkept.file_sync.git_checkout import is_git_running
from wellkept.file_sync.namespaces import discover_namespaces, find_directory_namespace, lock_namespace_files
from wellkept.file_sync.paths import get_namespace_directory_name, is_markdown
from wellkept.file_sync.reports import ReindexCounters
from wellkept.file_sync.synchronizer import synchronize_namespace
from wellkept.storage import files
from wellkept.storage.database import Transaction

_DEBOUNCE_MILLISECONDS = 200  # An editor saves in several steps, which must be handled together.
_RETRY_SECONDS = 15  # The interval between attempts to write files that are still pending.

_log = logging.getLogger(__name__)


class FileWatcher:
    def __init__(self, engine: Engine, root: Path, namespace: str | None, stop: threading.Event) -> None:
        """Watch `namespace` or, if it is None, all namespaces but those of end users."""
        self._engine, self._root, self._namespace, self._stop = engine, root, namespace, stop
        self._watched_name = ""  # The child of the root to watch, if not all of them.
        if namespace and is_user_namespace(namespace):
            self._root = get_files_root(engine.settings, namespace) or root
            self._watched_name = get_namespace_directory_name(namespace)
        self._needs_discovery = True
        self._changed_paths: dict[str, set[str]] = {}  # By namespace directory name: events not yet examined.
        self._due_namespaces: set[str] = set()
        self._last_messages: dict[str, set[str]] = {}  # By task, so that a lasting condition is logged once.

    def watch_files(self) -> None:
        """Return when `stop` is set, or when the root was replaced and needs a new watch."""
        import watchfiles

        try:
            self._root.mkdir(0o700, parents=True, exist_ok=True)
            root = self._root.resolve() / self._watched_name
            root.mkdir(0o700, exist_ok=True)
            inode = root.stat().st_ino
            retried_at = time.monotonic()
            # The first iteration discovers namespaces: by then the watch is active, so no later change is missed.
            for changes in watchfiles.watch(
                root,
                watch_filter=None,
                step=_DEBOUNCE_MILLISECONDS,
                stop_event=self._stop,
                rust_timeout=1000,
                yield_on_timeout=True,
                ignore_permission_denied=True,
            ):
                paths = [Path(path) for _, path in changes]
                self.handle_changes([self._watched_name / path.relative_to(root) for path in paths])
                if time.monotonic() - retried_at > _RETRY_SECONDS:
                    self.write_pending_files()
                    retried_at = time.monotonic()
                if not root.is_dir() or root.stat().st_ino != inode or root in paths:
                    return
        except (OSError, RuntimeError) as error:
            raise Unavailable(f"Cannot watch {self._root} ({error}). Run `wellkept reindex` after edits.") from None

    def handle_changes(self, relative_paths: Collection[Path]) -> None:
        """Synchronize the namespaces that `relative_paths` affect. A failure is logged; the next call retries."""
        for path in relative_paths:
            if path.parts and not any(part.startswith(".") for part in path.parts):
                self._changed_paths.setdefault(path.parts[0], set()).add("/".join(path.parts[1:]))
        with self._log_messages("examine changed files"):
            if self._needs_discovery:
                self._due_namespaces.update(
                    [self._namespace]
                    if self._namespace
                    else filterfalse(is_user_namespace, discover_namespaces(self._engine))
                )
                self._needs_discovery = False
            for directory_name, paths in list(self._changed_paths.items()):
                namespace = self._find_namespace(directory_name)
                if namespace and self._has_external_changes(namespace, paths):
                    self._due_namespaces.add(namespace)
                del self._changed_paths[directory_name]
        for namespace in sorted(self._due_namespaces):
            with self._log_messages(f"import the edited files of namespace {namespace!r}") as messages:
                if not is_git_running(self._get_directory(namespace).root):
                    messages += self._synchronize(namespace)
                    self._due_namespaces.remove(namespace)

    def write_pending_files(self) -> None:
        with self._log_messages("write pending files") as messages:
            with self._engine.database.read_global() as tx:
                namespaces = [self._namespace] if self._namespace else files.list_pending_namespaces(tx)
            for ctx in map(self._create_context, namespaces):
                with ctx.read_transaction() as tx:
                    pending_seqs = files.list_pending_seqs(tx)
                if directory := MemoryDirectory.from_context(ctx):
                    messages += write_files(ctx, directory, pending_seqs)

    def _synchronize(self, namespace: str) -> list[str]:
        ctx, counters = self._create_context(namespace), ReindexCounters()
        with lock_namespace_files(ctx, wait=False):
            synchronize_namespace(ctx, counters, stop=self._stop)
        hidden = [f"{file.path}: Git removed the file, so memory {file.id} is hidden." for file in counters.hidden]
        return counters.errors + counters.notes + hidden

    def _find_namespace(self, directory_name: str) -> str | None:
        if self._namespace is None:
            return find_directory_namespace(self._engine, self._root / directory_name)
        return self._namespace if get_namespace_directory_name(self._namespace) == directory_name else None

    def _has_external_changes(self, namespace: str, paths: Collection[str]) -> bool:
        directory = self._get_directory(namespace)
        with self._create_context(namespace).read_transaction() as tx:
            unexpected_paths = [path for path in paths if not _matches_row(tx, directory, path)]
        if not unexpected_paths:
            return False
        # A save may have written its file but not yet its row. That cannot be so while we hold the write lock.
        with self._engine.database.nondurable_write_transaction(namespace, 0) as tx:
            return not all(_matches_row(tx, directory, path) for path in unexpected_paths)

    def _get_directory(self, namespace: str) -> MemoryDirectory:
        return MemoryDirectory.from_namespace(self._root, namespace)

    def _create_context(self, namespace: str) -> Context:
        return Context(self._engine, Caller(namespace=namespace))

    @contextmanager
    def _log_messages(self, task: str) -> Iterator[list[str]]:
        """Log the block's messages and its failure, except those that the previous run of `task` logged."""
        messages: list[str] = []
        try:
            yield messages
        except LockBusy:
            return
        except Exception as error:  # noqa: BLE001 (a damaged database can raise anything, and must not end the thread)
            reason = str(error) if isinstance(error, WellkeptError | OSError) else repr(error)
            messages.append(f"Cannot {task}, and will retry: {reason}")
        previous_messages = self._last_messages.pop(task, set())
        for message in dict.fromkeys(messages):
            if message not in previous_messages:
                _log.warning("%s", message)
        if messages:
            self._last_messages[task] = set(messages)


def _matches_row(tx: Transaction, directory: MemoryDirectory, path: str) -> bool:
    """Whether `path` is a markdown file whose signature, or absence, is what the store recorded."""
    if not (is_markdown(path) and path.isprintable()):
        return False
    row = files.get_by_path(tx, path)
    return directory.get_signature(path) == row.signature is not None if row else directory.is_missing(path)
