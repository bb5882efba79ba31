"""What every operation receives: the open store and the caller."""

import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Protocol

from wellkept.core.access_counter import AccessCounter
from wellkept.domain.projects import Project
from wellkept.domain.records import DEFAULT_NAMESPACE
from wellkept.embedding.loader import create_loaders
from wellkept.embedding.model_files import describe_vector_space
from wellkept.settings import Settings
from wellkept.storage.connect import open_database
from wellkept.storage.database import LOCK_TIMEOUT_SECONDS, Transaction
from wellkept.storage.search import Search, hash_name
from wellkept.storage.users import register_user
from wellkept.timestamps import NEVER, read_system_clock, to_micros
from wellkept.transcripts.legacy_state import upgrade_hook_state

# Raise this when passages are split or encoded differently. Stored ones are then rebuilt, as for a new model.
INDEX_FORMAT = 2


class Observer(Protocol):
    """Keeps something outside the database, such as the markdown files, consistent with the memories."""

    def mark_changed(self, tx: Transaction) -> None:
        """Record durably that the memories `tx.changed_seqs` have changed. Called just before `tx` commits."""

    def flush_changes(self, ctx: Context, seqs: Collection[int]) -> list[str]:
        """Apply the committed changes of the memories `seqs`, and return warnings. A failure is only a warning."""


class Engine:
    """The database, model and clock that all callers in a process share."""

    def __init__(
        self, settings: Settings, *, clock: Callable[[], datetime] = read_system_clock, download_timeout: float = 300
    ) -> None:
        self.settings = settings
        self.clock = clock
        self.database = open_database(settings)
        loaders = create_loaders(settings.model, download_timeout, settings.model_threads)
        self.encoder_loader, self.classifier_loader, self.judge_loader = loaders
        self.embedding_model_id = hash_name(f"{describe_vector_space(settings.model)} {INDEX_FORMAT}")
        self.access_counter = AccessCounter(self.database)
        self.observers: list[Observer] = []
        self._cleanups: list[Callable[[], None]] = []
        self._cleanups_lock = threading.Lock()

    def now(self) -> int:
        return to_micros(self.clock())

    def check_database(self) -> None:
        """Raise Unavailable unless the database answers a query."""
        with self.database.read_global() as tx:
            tx.has_table("migrations")

    def register_cleanup(self, cleanup: Callable[[], None]) -> None:
        """Have `close` call `cleanup` while the database is still open. The last one registered runs first."""
        with self._cleanups_lock:
            self._cleanups.append(cleanup)

    def unregister_cleanup(self, cleanup: Callable[[], None]) -> None:
        """Does nothing if `close` has already taken `cleanup`."""
        with self._cleanups_lock, suppress(ValueError):
            self._cleanups.remove(cleanup)

    def close(self) -> None:
        while cleanup := self._pop_cleanup():
            cleanup()
        self.access_counter.close()
        self.encoder_loader.close()
        self.classifier_loader.close()
        self.judge_loader.close()
        self.database.close()

    def _pop_cleanup(self) -> Callable[[], None] | None:
        with self._cleanups_lock:
            return self._cleanups.pop() if self._cleanups else None


@dataclass(frozen=True, kw_only=True)
class Caller:
    namespace: str = DEFAULT_NAMESPACE
    user: str | None = None  # The end user whose namespace that is.
    author: str | None = None  # The name of the key.
    key_id: str | None = None
    project: Project | None = None
    read_only: bool = False
    is_remote: bool = False  # Whether it came over the network, and so has no right to this machine's files.
    fork_point: tuple[str, int] | None = None  # A channel and a seq: it cannot see that channel's later messages.

    def get_last_visible_seq(self, channel_id: str | None) -> int:
        return self.fork_point[1] if self.fork_point and self.fork_point[0] == channel_id else NEVER


@dataclass(frozen=True)
class Context:
    """One unit of work. Whoever starts it calls `flush_changes` at its end. `replace` gives one with no changes."""

    engine: Engine
    caller: Caller
    lock_timeout: float = LOCK_TIMEOUT_SECONDS
    changed_seqs: set[int] = field(default_factory=set, init=False)  # Memories committed since the last flush.
    warnings: list[str] = field(default_factory=list, init=False)  # From flushes.
    deferred_tasks: list[Callable[[], None]] = field(default_factory=list, init=False)  # Run by the next flush.
    confidences: dict[tuple[int, int], float] = field(default_factory=dict, init=False)  # Of pairs judged so far.
    judge_errors: list[str] = field(default_factory=list, init=False)  # Why pairs that it read are not judged.

    def read_transaction(self) -> AbstractContextManager[Transaction]:
        return self.engine.database.read_transaction(self.caller.namespace, self.engine.now())

    def search_transaction(self) -> AbstractContextManager[tuple[Transaction, Search]]:
        return self.engine.database.search_transaction(
            self.caller.namespace, self.engine.now(), self.engine.embedding_model_id
        )

    def load_index(self) -> None:
        with self.search_transaction():
            pass

    def warm_up(self) -> None:
        """In a process that has just started, load the index while the model loads, not after it."""
        if not self.engine.encoder_loader.is_ready:
            self.engine.encoder_loader.start()
            self.load_index()

    @contextmanager
    def write_transaction(self) -> Iterator[Transaction]:
        with self.engine.database.write_transaction(
            self.caller.namespace, self.engine.now(), timeout=self.lock_timeout
        ) as tx:
            yield tx
            if self.caller.user is not None:
                register_user(tx, self.caller.user)
            if tx.changed_seqs:
                for observer in self.engine.observers:
                    observer.mark_changed(tx)
        self.changed_seqs.update(tx.changed_seqs)

    def flush_changes(self) -> None:
        """Pass `changed_seqs` to the observers, and collect their warnings. What they write is not flushed again."""
        while self.deferred_tasks:
            self.deferred_tasks.pop()()
        if seqs := set(self.changed_seqs):
            self.changed_seqs.clear()
            for observer in self.engine.observers:
                self.warnings.extend(observer.flush_changes(replace(self), seqs))

    def remove_erased_data(self, *, thorough: bool) -> None:
        """Remove the traces of erased records from the disk. Call this outside any transaction."""
        self.flush_changes()  # First, because observers clear rows that quote the records.
        self.engine.database.vacuum(thorough=thorough)
        upgrade_hook_state(self.engine.settings.home)
