"""Every test gets an empty store, a working directory outside any repository, and a controllable clock.

If PostgreSQL is installed (see `find_programs`), a test runs on both databases, unless it is marked `sqlite` or
`postgres`. A test marked `slow` runs on SQLite only, unless `--all-twice` is passed.
"""

import os
import signal
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import cache

import pytest
from hypothesis import settings

import wellkept
from tests.support.fork_server import start_fork_server
from tests.support.postgres import Postgres, find_programs
from tests.support.server_process import run_isolated_server
from tests.support.temporary_home import user  # noqa: F401
from wellkept.core import context
from wellkept.storage.connect import open_database

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

POSTGRES_PROGRAMS = find_programs()
# These directories and modules migrate, restore or damage databases.
_SCHEMA_TESTS = {"maintenance", "storage", "system", "test_upgrade.py", "test_watcher.py"}


def pytest_addoption(parser):
    parser.addoption("--all-twice", action="store_true", help="Run the tests marked `slow` on PostgreSQL too.")
    parser.addoption("--no-skips", action="store_true", help="Fail a test that would be skipped.")


def pytest_configure(config):
    # A shell's background job ignores SIGINT, and so would the commands that tests interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    config.addinivalue_line("markers", "sqlite: runs on SQLite alone")
    config.addinivalue_line("markers", "postgres: runs on PostgreSQL alone")
    config.addinivalue_line("markers", "slow: runs on PostgreSQL only with --all-twice; other tests cover its SQL")


@pytest.fixture(scope="session", autouse=True)
def _start_fork_server():
    start_fork_server()


def pytest_generate_tests(metafunc):
    markers = {marker.name for marker in metafunc.definition.iter_markers()}
    sqlite_only = "sqlite" in markers or ("slow" in markers and not metafunc.config.getoption("--all-twice"))
    if "postgres" in markers:
        metafunc.parametrize("database", ["postgres"], indirect=True, scope="module")
    elif POSTGRES_PROGRAMS and not sqlite_only:
        metafunc.parametrize("database", ["sqlite", "postgres"], indirect=True, scope="module")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and not hasattr(report, "wasxfail") and item.config.getoption("--no-skips"):
        report.outcome, report.longrepr = "failed", f"--no-skips forbids this. {report.longrepr[2]}"
    return report


class Clock:
    """Starts at the real time, and advances by a millisecond each time it is read."""

    def __init__(self):
        self.now = datetime.now(UTC)

    def __call__(self):
        self.now += timedelta(milliseconds=1)
        return self.now

    def advance(self, **duration):
        self.now += timedelta(**duration)


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.startswith(("WELLKEPT_", "MEMO_")) or name == "CLAUDE_PROJECT_DIR":
            monkeypatch.delenv(name)
    directory = tmp_path / "données de test"
    monkeypatch.setenv("WELLKEPT_HOME", str(directory))
    (tmp_path / "cwd").mkdir()
    monkeypatch.chdir(tmp_path / "cwd")
    return directory


@pytest.fixture(scope="session")
def postgres():
    if POSTGRES_PROGRAMS is None:
        pytest.skip("PostgreSQL with pgvector was not found. Put it on PATH, or set POSTGRES_BIN.")
    with Postgres(POSTGRES_PROGRAMS) as server:
        yield server


@pytest.fixture
def new_database(postgres):
    """A function that creates an empty PostgreSQL database for this test and returns its URL."""
    names = []

    def create_database(options=""):
        names.append(postgres.create_database(options))
        return postgres.get_url(names[-1])

    yield create_database
    for name in names:
        postgres.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def reused_database(postgres):
    """As `new_database`, but several times faster, for a test that needs no empty schema and does not change it."""
    names = []

    def acquire_database():
        names.append(postgres.acquire_database())
        return postgres.get_url(names[-1])

    yield acquire_database
    for name in names:
        postgres.release_database(name)


@pytest.fixture(scope="module")
def database(request):
    """The database of this test run: "sqlite" or "postgres"."""
    return getattr(request, "param", "sqlite")


@pytest.fixture(autouse=True)
def _isolate_database(request, database, home, monkeypatch):
    """As on SQLite, another data directory opened in this process is another store."""
    if database == "postgres":
        may_change_schema = request.node.get_closest_marker("postgres") or _SCHEMA_TESTS.intersection(
            request.path.parts[-2:]
        )
        create_database = request.getfixturevalue("new_database" if may_change_schema else "reused_database")
        url = create_database()
        monkeypatch.setenv("WELLKEPT_DATABASE_URL", url)
        get_url = cache(lambda directory: url if directory == home else create_database())

        def open_isolated_database(store_settings):
            isolated_settings = (
                replace(store_settings, database_url=get_url(store_settings.home))
                if store_settings.database_url == url
                else store_settings
            )
            return open_database(isolated_settings)

        monkeypatch.setattr(context, "open_database", open_isolated_database)


@pytest.fixture(scope="module")
def server(request, database, tmp_path_factory):
    """A server with a separate store, which the tests of a module share."""
    postgres = request.getfixturevalue("postgres") if database == "postgres" else None
    url = postgres.get_url(postgres.create_database()) if postgres else ""
    with run_isolated_server(tmp_path_factory, env={"WELLKEPT_DATABASE_URL": url}) as running_server:
        yield running_server


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def store(clock):
    with wellkept.open(clock=clock) as opened_store:
        yield opened_store
