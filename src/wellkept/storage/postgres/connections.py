"""A bounded pool of connections that reconnects as soon as a restarted database is available.

psycopg-pool connects on its own threads and only logs their errors, so a caller would wait for its timeout and never
learn of a wrong password or a stopped server.
"""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import TransactionStatus

from wellkept.errors import InvalidInput, LockBusy, Unavailable
from wellkept.storage.database import LOCK_TIMEOUT_SECONDS, Row
from wellkept.storage.postgres.type_adapters import ADAPTERS

Connection = psycopg.Connection[Row]

MAX_CONNECTIONS = 16

_DEFAULT_OPTIONS = {
    "application_name": "wellkept",
    "connect_timeout": 10,
    "keepalives_idle": 20,
    "keepalives_interval": 5,
    "keepalives_count": 4,
    "tcp_user_timeout": 40_000,
}
# `{scope}` is SESSION or LOCAL.
_SETTINGS = f"""
    SET {{scope}} lock_timeout = '{LOCK_TIMEOUT_SECONDS}s';
    -- A client that becomes unreachable must not keep its namespace locked.
    SET {{scope}} tcp_keepalives_idle = 20; SET {{scope}} tcp_keepalives_interval = 5;
    SET {{scope}} tcp_keepalives_count = 4;
    -- Every query has its index. One plan serves all namespaces, and it may be made while a table is still empty.
    SET {{scope}} plan_cache_mode = force_generic_plan; SET {{scope}} enable_seqscan = off;
    SET {{scope}} enable_bitmapscan = off; SET {{scope}} jit = off;
    SET {{scope}} max_parallel_workers_per_gather = 0; SET {{scope}} random_page_cost = 1.1;
    SET {{scope}} hnsw.ef_search = 64; SET {{scope}} hnsw.iterative_scan = relaxed_order;
    -- pgvector may be in a schema that is not on search_path.
    SELECT set_config('search_path',
                      current_setting('search_path') || ', ' || extnamespace::regnamespace, {{is_local}})
    FROM pg_extension WHERE extname = 'vector' AND current_schema() IS NOT NULL;
    -- An acknowledged save is on disk, whatever the server's default.
    SELECT set_config('synchronous_commit', 'on', {{is_local}})
    WHERE current_setting('synchronous_commit') = 'off'
"""
_SESSION_SETTINGS = _SETTINGS.format(scope="SESSION", is_local="false")
_TRANSACTION_SETTINGS = _SETTINGS.format(scope="LOCAL", is_local="true")
_POOLER_ADVICE = "A connection pooler has reassigned the session. Use PgBouncer, or put the pooler in session mode."
# By SQLSTATE, or by its class.
_ADVICE = {
    "0A": "Install pgvector 0.8 or later on the database's machine.",
    "25006": "The database is read-only. Use the primary's URL.",
    "26": _POOLER_ADVICE,
    "3F": "Create the schema that the URL names.",
    "42": "The schema may have another program's tables. Give wellkept a database or a schema of its own.",
    "42501": "Give this user a database of its own, and have an administrator run `CREATE EXTENSION vector` in it.",
    "42P05": _POOLER_ADVICE,
    "53100": "The database's disk is full. Free some space and try again; nothing was lost.",
    "55P03": "Another process holds the lock. Retry, or end that process.",
}
_DEFAULT_ADVICE = "Check that it is running and that its URL is right, then try again."


class ConnectionPool:
    def __init__(self, url: str) -> None:
        self._options: dict[str, Any] = _DEFAULT_OPTIONS | _parse_url(url) | {"client_encoding": "utf8"}
        host, port, name = (self._options.get(part) for part in ("host", "port", "dbname"))
        self.name = f"PostgreSQL at {host or 'localhost'}{f':{port}' if port else ''}/{name or ''}"
        self._idle: list[Connection] = []
        self._closed = False
        self._slots = threading.Semaphore(MAX_CONNECTIONS)
        self._thread = threading.local()

    @contextmanager
    def acquire_connection(
        self, begin: str | None, *statements: str, timeout: float = LOCK_TIMEOUT_SECONDS
    ) -> Iterator[psycopg.Cursor[Row]]:
        """Execute `begin` and `statements` on an exclusive connection, in one round trip. Roll back at exit.

        The cursor is at the last result. If `begin` is None, no transaction is opened.
        """
        if self._closed:
            raise Unavailable("This store is closed. Open it again.")
        try:
            with self._acquire_slot(timeout):
                cursor = self._start_transaction(begin, statements)
                try:
                    yield cursor
                except psycopg.Error:
                    cursor.connection.close()  # The peer may be a primary that has become a replica.
                    raise
                finally:
                    self._release_connection(cursor.connection)
        except psycopg.Error as error:
            # The rest of a server's message can quote a row, and the exception's frames hold the password.
            cause = (error.diag.message_primary or str(error)).partition("\n")[0].rstrip(".")
            state = error.sqlstate or ""
            advice = _ADVICE.get(state) or _ADVICE.get(state[:2], _DEFAULT_ADVICE)
            error_type = LockBusy if isinstance(error, psycopg.errors.LockNotAvailable) else Unavailable
            raise error_type(f"{self.name} cannot be used: {cause}. {advice}") from None

    def close(self) -> None:
        self._closed = True
        self._close_idle_connections()

    @contextmanager
    def _acquire_slot(self, timeout: float) -> Iterator[None]:
        """A thread's second connection needs no slot: threads that all waited for one would deadlock."""
        if getattr(self._thread, "has_slot", False):
            yield
            return
        if not self._slots.acquire(timeout=timeout):
            raise LockBusy(f"All connections to {self.name} are busy. Try again.")
        thread_state = self._thread.__dict__  # A generator that holds a transaction may be finished by another thread.
        thread_state["has_slot"] = True
        try:
            yield
        finally:
            thread_state["has_slot"] = False
            self._slots.release()

    def _start_transaction(self, begin: str | None, statements: Sequence[str]) -> psycopg.Cursor[Row]:
        """If an idle connection is dead, retry on a new one. No statement has had an effect yet."""
        with suppress(IndexError):
            connection = self._idle.pop()
            try:
                return _execute_or_close(connection, _build_script(connection, begin, statements))
            except psycopg.errors.LockNotAvailable:
                raise
            except psycopg.OperationalError:
                self._close_idle_connections()
        connection = self._create_connection()
        return _execute_or_close(connection, _build_script(connection, begin, statements))

    def _create_connection(self) -> Connection:
        connection = psycopg.connect(
            autocommit=True, prepare_threshold=0, context=ADAPTERS, cursor_factory=psycopg.RawCursor, **self._options
        )
        connection.prepared_max = 500
        if connection.info.parameter_status("server_encoding") != "UTF8":
            connection.close()
            raise Unavailable(f"{self.name} does not store Unicode. Create the database with ENCODING 'UTF8'.")
        # A pooler announces a different process id. It may assign each transaction another server session, so
        # neither settings nor prepared statements may outlive a transaction.
        if _execute_or_close(connection, "SELECT pg_backend_pid()").fetchone() == (connection.info.backend_pid,):
            _execute_or_close(connection, _SESSION_SETTINGS)
        else:
            connection.prepare_threshold = None
        return connection

    def _release_connection(self, connection: Connection) -> None:
        if connection.info.transaction_status == TransactionStatus.INTRANS:
            # Not through `execute`, which forgets every prepared statement when it sees a rollback.
            with suppress(psycopg.Error):
                connection.pgconn.exec_(b"ROLLBACK")
        if connection.info.transaction_status == TransactionStatus.IDLE and not self._closed:
            self._idle.append(connection)
        else:
            connection.close()

    def _close_idle_connections(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().close()


def _build_script(connection: Connection, begin: str | None, statements: Sequence[str]) -> str:
    is_pooled = connection.prepare_threshold is None
    return "; ".join(filter(None, [begin, _TRANSACTION_SETTINGS if begin and is_pooled else None, *statements]))


def _execute_or_close(connection: Connection, sql: str) -> psycopg.Cursor[Row]:
    try:
        return connection.execute(sql.encode(), prepare=False).set_result(-1)
    except BaseException:
        connection.close()
        raise


def _parse_url(url: str) -> dict[str, Any]:
    with suppress(psycopg.Error):  # The parser's message would quote the password.
        options = conninfo_to_dict(url)
        # An unencoded `@` or `/` moves the rest of a password into these options, which messages display.
        if "@" not in f"{options.get('host')}{options.get('port')}{options.get('dbname')}":
            return options
    raise InvalidInput(
        "The database URL is malformed. Write it as postgresql://user:password@host:5432/name, "
        "with special characters in the password percent-encoded."
    )
