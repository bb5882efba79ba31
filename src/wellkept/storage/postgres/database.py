"""Transactions on a PostgreSQL database that many servers use at once.

Writers hold advisory locks, always taken in this order: the store's (shared), their namespace's, the public archive's.
`write_global` holds the store's lock exclusively, and may then write to any namespace.
"""

import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import lru_cache
from typing import Any, Self
from weakref import WeakValueDictionary

import psycopg

from wellkept.errors import LockBusy, Unavailable
from wellkept.storage.database import GLOBAL_SCOPE, LOCK_TIMEOUT_SECONDS, Database, Row, Transaction
from wellkept.storage.postgres import passages
from wellkept.storage.postgres.connections import ConnectionPool
from wellkept.storage.postgres.search import TableSearch
from wellkept.storage.search import Passage, Search, hash_name

_PARAMETER = re.compile(r"'[^']*'|::|(?P<membership>\b(?:NOT )?IN )?:(?P<name>[a-z_]\w*)")
_MEMBERSHIP = {None: "{}", "IN ": "= ANY({})", "NOT IN ": "<> ALL({})"}


class PostgresTransaction(Transaction):
    dialect = "postgres"

    def __init__(
        self, cursor: psycopg.Cursor[Row], namespace: str, now: int, locked_namespaces: set[str] | None = None
    ) -> None:
        """`locked_namespaces` is None if the transaction needs no namespace lock."""
        super().__init__(namespace, now)
        self._cursor = cursor
        self._locked_namespaces = locked_namespaces

    def fetch_rows(self, sql: str, /, **parameters: Any) -> list[Row]:
        statement, names = _number_parameters(sql)
        self._cursor.execute(statement, self._bind_parameters(names, parameters), binary=True)
        return [] if self._cursor.rownumber is None else self._cursor.fetchall()

    def stream_rows(self, sql: str, /, **parameters: Any) -> Iterator[Row]:
        statement, names = _number_parameters(sql)
        with closing(self._cursor.stream(statement, self._bind_parameters(names, parameters), binary=True)) as rows:  # type: ignore[type-var]
            yield from rows

    def execute_many(self, sql: str, parameters: Sequence[Mapping[str, Any]]) -> None:
        if len(parameters) == 1:
            self.execute(sql, **parameters[0])
        elif parameters:
            statement, names = _number_parameters(sql)
            self._cursor.executemany(
                statement, (self._bind_parameters(names, row_parameters) for row_parameters in parameters)
            )

    def execute_script(self, sql: str) -> None:
        # Text compares by its bytes, as in SQLite, whatever the database's locale.
        self._cursor.execute(re.sub(r"\bTEXT\b", 'TEXT COLLATE "C"', sql).encode(), prepare=False)

    def get_columns(self, table: str) -> list[str]:
        sql = """SELECT a.attname::text FROM pg_attribute a JOIN pg_class c ON c.oid = a.attrelid
                 WHERE c.relname = :table::name AND c.relnamespace = current_schema()::regnamespace
                 AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum"""
        return [name for (name,) in self.fetch_rows(sql, table=table)]

    def for_namespace(self, namespace: str) -> Self:
        if self._locked_namespaces is not None and namespace not in self._locked_namespaces:
            self.execute_script(f"SELECT pg_advisory_xact_lock({_build_lock_key(namespace)})")
            self._locked_namespaces.add(namespace)
        return type(self)(self._cursor, namespace, self.now, self._locked_namespaces)

    def add_passages(self, new: Sequence[Passage]) -> None:
        passages.add_passages(self, new)

    def repair_passages(self) -> None:
        passages.repair_passages(self)

    def remove_passages(self, records: Sequence[int]) -> None:
        passages.remove_passages(self, records)

    def iter_passages(self) -> Iterator[Passage]:
        return passages.iter_passages(self)

    @contextmanager
    def defer_indexes(self) -> Iterator[None]:
        hnsw_indexes = self.fetch_rows(
            """SELECT indexname::text, indexdef FROM pg_indexes
               WHERE schemaname = current_schema() AND tablename = 'passages' AND indexdef LIKE '%USING hnsw%'"""
        )
        self.execute_script(f"DROP INDEX {', '.join(name for name, _ in hnsw_indexes)}")
        yield
        # One worker: several would need more shared memory than a container has by default.
        self.execute_script("SET LOCAL maintenance_work_mem = '512MB'; SET LOCAL max_parallel_maintenance_workers = 0")
        self.execute_script(
            "; ".join([*(definition for _, definition in hnsw_indexes), f"ANALYZE {_list_store_tables(self)}"])
        )

    def _bind_parameters(self, names: Sequence[str], parameters: Mapping[str, Any]) -> list[Any]:
        values = {**parameters, "namespace": self.namespace, "now": self.now}
        return [list(value) if isinstance(value := values[name], tuple | set) else value for name in names]


class PostgresDatabase(Database):
    def __init__(self, url: str) -> None:
        self._connections = ConnectionPool(url)
        self.name = self._connections.name
        # Threads queue here, so that one busy namespace does not fill the pool with connections that only wait.
        self._semaphores: WeakValueDictionary[str, threading.Semaphore] = WeakValueDictionary()
        self._semaphores_lock = threading.Lock()

    @contextmanager
    def read_transaction(self, namespace: str, now: int) -> Iterator[Transaction]:
        with self._connections.acquire_connection("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY") as cursor:
            yield PostgresTransaction(cursor, namespace, now)

    @contextmanager
    def write_transaction(
        self, namespace: str, now: int, *, timeout: float = LOCK_TIMEOUT_SECONDS
    ) -> Iterator[Transaction]:
        busy_error = LockBusy(f"{self.name} is busy. Retry later.")
        with self._semaphores_lock:
            semaphore = self._semaphores.setdefault(namespace, threading.Semaphore())
        if not semaphore.acquire(timeout=timeout):
            raise busy_error
        try:
            # Not a snapshot: that would be taken before the lock is granted, and miss the previous writer's changes.
            with self._connections.acquire_connection(
                "BEGIN ISOLATION LEVEL READ COMMITTED", _build_lock_script(namespace, timeout), timeout=timeout
            ) as cursor:
                if timeout == 0 and not all(cursor.fetchall()[0]):
                    raise busy_error
                yield PostgresTransaction(cursor, namespace, now, None if namespace == GLOBAL_SCOPE else {namespace})
                # After an error that was caught, COMMIT succeeds by rolling back.
                if cursor.execute("COMMIT", prepare=False).statusmessage != "COMMIT":
                    raise Unavailable(f"{self.name} rolled the transaction back. Retry.")
        finally:
            semaphore.release()

    @contextmanager
    def search_transaction(self, namespace: str, now: int, space: int) -> Iterator[tuple[Transaction, Search]]:
        with self.read_transaction(namespace, now) as tx:
            yield tx, TableSearch(tx, space)

    def vacuum(self, *, thorough: bool) -> None:
        # Not VACUUM FULL, which would block every namespace. Autovacuum eventually does the same.
        if thorough:
            with self._connections.acquire_connection(None, "SELECT") as cursor:
                tx = PostgresTransaction(cursor, GLOBAL_SCOPE, 0)
                tx.execute_script(f"VACUUM (SKIP_LOCKED, TRUNCATE false) {_list_store_tables(tx)}")

    def close(self) -> None:
        self._connections.close()


def _list_store_tables(tx: Transaction) -> str:
    sql = """SELECT string_agg(attrelid::regclass::text, ', ') FROM pg_attribute JOIN pg_class c ON c.oid = attrelid
             WHERE attname = 'namespace' AND relkind = 'r' AND relnamespace = current_schema()::regnamespace"""
    return str(tx.fetch_value(sql))


def _build_lock_script(namespace: str, timeout: float) -> str:
    set_timeout = ""
    if timeout not in (0, LOCK_TIMEOUT_SECONDS):  # The latter is already set.
        set_timeout = f"SET LOCAL lock_timeout = {max(1, round(timeout * 1000))}; "
    lock = "pg_advisory_xact_lock" if timeout else "pg_try_advisory_xact_lock"
    shared_lock = "" if namespace == GLOBAL_SCOPE else f"{lock}_shared({_build_lock_key(GLOBAL_SCOPE)}), "
    return f"{set_timeout}SELECT {shared_lock}{lock}({_build_lock_key(namespace)})"


def _build_lock_key(namespace: str) -> str:
    """Return an SQL expression. Locks belong to a whole database, whose other schemas may hold other stores."""
    return f"{hash_name(f'wellkept {namespace}')} # hashtext(current_schema())"


@lru_cache(maxsize=512)
def _number_parameters(sql: str) -> tuple[bytes, tuple[str, ...]]:
    """Return `sql` with `$n` for each `:name`, and the names in that order."""
    numbers: dict[str, int] = {}

    def replace_parameter(match: re.Match[str]) -> str:
        if match["name"] is None:
            return match[0]
        return _MEMBERSHIP[match["membership"]].format(f"${numbers.setdefault(match['name'], len(numbers) + 1)}")

    return _PARAMETER.sub(replace_parameter, sql).encode(), tuple(numbers)
