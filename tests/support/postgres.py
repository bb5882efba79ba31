"""A PostgreSQL server for the tests, in a temporary directory and on the loopback address."""

import itertools
import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg

from tests.support.polling import wait_until

_SETTINGS = "-c listen_addresses=127.0.0.1 -c unix_socket_directories= -c shared_buffers=64MB"
# Tests kill processes, never the machine, so writes need not be synced.
_NO_SYNC_SETTINGS = "-c fsync=off -c full_page_writes=off"


def find_programs():
    """Return POSTGRES_BIN, else the first program directory on PATH or in Debian's location that has pgvector."""
    if configured := os.environ.get("POSTGRES_BIN"):
        return Path(configured).absolute()
    on_path = [Path(path).resolve() for path in [shutil.which("initdb")] if path]
    for initdb in [*on_path, *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True)]:
        if pg_config := shutil.which("pg_config", path=initdb.parent):
            share_directory = subprocess.run([pg_config, "--sharedir"], capture_output=True, text=True).stdout.strip()
            if Path(share_directory, "extension", "vector.control").exists():
                return initdb.parent
    return None


def find_pgbouncer():
    return shutil.which("pgbouncer", path=os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin"]))


def _find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Postgres:
    def __init__(self, programs):
        self._programs = programs
        self._directory = Path(tempfile.mkdtemp(prefix="wellkept-postgres-"))
        self._numbers = itertools.count()
        self._reusable_names = []
        self._user = "nobody" if os.name == "posix" and os.geteuid() == 0 else None  # It refuses to run as root.
        self.password = secrets.token_hex(8)
        self.port = _find_free_port()

    def __enter__(self):
        (self._directory / "password").write_text(self.password, encoding="ascii")
        if self._user:
            for path in (self._directory, self._directory / "password"):
                shutil.chown(path, self._user)
        # A locale that does not sort by bytes, as most real databases have.
        locale = ["--encoding=UTF8", "--locale=C", "--locale-provider=icu", "--icu-locale=en-US"]
        self._run_program("initdb", "--username=wellkept", "--pwfile=password", "--auth=password", "--no-sync", *locale)
        self.start()
        self.execute("CREATE EXTENSION vector", database="template1")
        return self

    def __exit__(self, *_):
        self.crash()
        shutil.rmtree(self._directory)

    def start(self):
        self._run_program("pg_ctl", "start", "--log=log", f"--options=-p {self.port} {_SETTINGS} {_NO_SYNC_SETTINGS}")

    def crash(self):
        """Stop at once, without a checkpoint. The next start recovers from the log."""
        self._run_program("pg_ctl", "stop", "--mode=immediate")

    def get_url(self, database):
        return f"postgresql://wellkept:{self.password}@127.0.0.1:{self.port}/{database}"

    def create_database(self, options=""):
        """Create an empty database and return its name."""
        name = f"store_{next(self._numbers)}"
        self.execute(f"CREATE DATABASE {name} {options}")
        return name

    def acquire_database(self):
        """Return the name of a database with no rows. It may have the schema, which is slow to create."""
        return self._reusable_names.pop() if self._reusable_names else self.create_database()

    def release_database(self, name):
        """Delete the rows of an acquired database. Its test must not have changed the schema."""
        with psycopg.connect(self.get_url(name), autocommit=True) as connection:
            connection.execute(
                """SELECT pg_terminate_backend(pid) FROM pg_stat_activity
                   WHERE datname = current_database() AND pid <> pg_backend_pid()"""
            )
            tables = connection.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'public'").fetchall()
            connection.execute("".join(f"DELETE FROM {table};" for (table,) in tables if table != "migrations"))
        self._reusable_names.append(name)

    def execute(self, sql, database="postgres"):
        with psycopg.connect(self.get_url(database), autocommit=True) as connection:
            cursor = connection.execute(sql)
            return cursor.fetchall() if cursor.description else None

    @contextmanager
    def run_pgbouncer(self, pool_size):
        """Run PgBouncer in transaction mode, and yield a function that converts a database's URL to go through it."""
        port = _find_free_port()
        config = self._directory / "pgbouncer.ini"
        config.write_text(
            f"[databases]\n* = host=127.0.0.1 port={self.port} user=wellkept password={self.password}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n"
            f"pool_mode = transaction\ndefault_pool_size = {pool_size}\nserver_round_robin = 1\n",
            encoding="ascii",
        )
        with subprocess.Popen([find_pgbouncer(), "--quiet", config], user=self._user) as process:
            try:
                wait_until(lambda: _is_listening(port))
                yield lambda url: url.replace(f":{self.port}/", f":{port}/")
            finally:
                process.kill()

    def _run_program(self, program, *args):
        command = [self._programs / program, *args, "--pgdata=data"]
        completed = subprocess.run(command, cwd=self._directory, user=self._user, capture_output=True, text=True)
        assert completed.returncode == 0, completed.stdout + completed.stderr
