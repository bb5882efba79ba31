"""The abstract database and transaction. SQLite and PostgreSQL differ only in their subclasses.

The other modules of this package hold the SQL that both run. It names parameters as `:name`, always has `:namespace`
and `:now`, and tests for membership of a list with `column IN :name`.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, ClassVar, Self

from wellkept.storage.search import Passage, Search

Row = tuple[Any, ...]

LOCK_TIMEOUT_SECONDS = 120
GLOBAL_SCOPE = ""  # The namespace argument of `read_global` and `write_global`, which span the whole store.


class Transaction(ABC):
    """A consistent view of one namespace at the time `now`."""

    dialect: ClassVar[str]

    def __init__(self, namespace: str, now: int) -> None:
        self.namespace = namespace
        self.now = now
        self.changed_seqs: set[int] = set()  # The memories whose record or links were written.

    @abstractmethod
    def fetch_rows(self, sql: str, /, **parameters: Any) -> list[Row]:
        """Run one statement and return its rows, if it has any."""

    @abstractmethod
    def stream_rows(self, sql: str, /, **parameters: Any) -> Iterator[Row]:
        """As `fetch_rows`, for more than fit in memory. The transaction can run nothing else until the last is read."""

    @abstractmethod
    def execute_many(self, sql: str, parameters: Sequence[Mapping[str, Any]]) -> None:
        """Run one statement for each set of parameters."""

    @abstractmethod
    def execute_script(self, sql: str) -> None: ...

    @abstractmethod
    def get_columns(self, table: str) -> list[str]:
        """Return the column names of `table`, or an empty list if it does not exist."""

    @abstractmethod
    def for_namespace(self, namespace: str) -> Self:
        """Return this transaction, scoped to `namespace`."""

    @abstractmethod
    def add_passages(self, passages: Sequence[Passage]) -> None: ...

    @abstractmethod
    def remove_passages(self, records: Sequence[int]) -> None: ...

    @abstractmethod
    def iter_passages(self) -> Iterator[Passage]:
        """Stream the namespace's passages in insertion order."""

    def defer_indexes(self) -> AbstractContextManager[None]:
        """Create slow indexes at the end of the block, which fills an empty store."""
        return nullcontext()

    def has_table(self, name: str) -> bool:
        return bool(self.get_columns(name))

    def repair_passages(self) -> None:  # noqa: B027 (most databases derive nothing)
        """Rebuild the tables that are derived from the passage rows, after external damage."""

    def execute(self, sql: str, /, **parameters: Any) -> None:
        self.fetch_rows(sql, **parameters)

    def fetch_value(self, sql: str, /, **parameters: Any) -> Any:
        """The first column of the first row, or None."""
        rows = self.fetch_rows(sql, **parameters)
        return rows[0][0] if rows else None

    def get_counter(self) -> int:
        """Return the last allocated seq. Every later row has a higher one."""
        return self.fetch_value("SELECT counter FROM namespaces WHERE namespace = :namespace") or 0

    def allocate_seqs(self, count: int = 1) -> int:
        """Allocate `count` seqs and return the first. The counter also signals changes to readers."""
        last: int = self.fetch_value(
            """INSERT INTO namespaces (namespace, counter) VALUES (:namespace, :count)
               ON CONFLICT (namespace) DO UPDATE SET counter = namespaces.counter + :count RETURNING counter""",
            count=count,
        )
        return last - count + 1


class Database(ABC):
    """Safe to share between threads and processes. Driver errors are raised as Unavailable."""

    name: str  # The location, for messages. It never contains a password.

    is_read_only = False  # Whether it is known that every write raises Unavailable.

    @abstractmethod
    def read_transaction(self, namespace: str, now: int) -> AbstractContextManager[Transaction]: ...

    @abstractmethod
    def write_transaction(
        self, namespace: str, now: int, *, timeout: float = LOCK_TIMEOUT_SECONDS
    ) -> AbstractContextManager[Transaction]:
        """Open a write transaction that holds the lock of `namespace` and commits durably when the block exits.

        Raise LockBusy if the lock is not acquired within `timeout` seconds.
        """

    def allow_migration(self) -> AbstractContextManager[None]:
        """Wraps the migrations. A read-only database switches to a private copy, which only the block can write to."""
        return nullcontext()

    def read_global(self, now: int = 0) -> AbstractContextManager[Transaction]:
        """Open a read transaction for queries that span namespaces. `now` matters only to those that test expiry."""
        return self.read_transaction(GLOBAL_SCOPE, now)

    def write_global(self) -> AbstractContextManager[Transaction]:
        """Open a write transaction that locks the whole store, and may write to any namespace."""
        return self.write_transaction(GLOBAL_SCOPE, 0)

    def nondurable_write_transaction(self, namespace: str, now: int) -> AbstractContextManager[Transaction]:
        """As `write_transaction`, for bookkeeping that a power cut may undo."""
        return self.write_transaction(namespace, now)

    @abstractmethod
    def search_transaction(
        self, namespace: str, now: int, space: int
    ) -> AbstractContextManager[tuple[Transaction, Search]]:
        """Open a read transaction and the passage index of the same snapshot, with the vectors of model `space`."""

    @abstractmethod
    def vacuum(self, *, thorough: bool) -> None:
        """Remove what erased rows left in the database's files, without stalling other writers.

        Unless `thorough`, give up silently where that would mean a long wait. A later call covers those rows too.
        """

    @abstractmethod
    def close(self) -> None: ...
