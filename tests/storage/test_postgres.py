"""Behaviour specific to PostgreSQL: connections, locks and its index."""

import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier
from urllib.parse import urlsplit

import psycopg
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import wellkept
from tests.support.clients import get_contents, get_ids, run_cli
from wellkept.settings import load_settings
from wellkept.storage.connect import open_database
from wellkept.storage.migrations import SCHEMA_DIRECTORY
from wellkept.storage.postgres.connections import MAX_CONNECTIONS

pytestmark = pytest.mark.postgres


@pytest.fixture
def open_db():
    database = open_database(load_settings())
    yield database
    database.close()


@pytest.fixture
def database_name():
    return urlsplit(load_settings().database_url).path[1:]


def test_no_data_directory_is_created(store, home):
    store.save("Otters hold hands")
    assert get_contents(store.recall("otters")) == ["Otters hold hands"]
    assert not home.exists()


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.text("\0\1\2\\%'aB-é😀"), min_size=1))
def test_any_text_round_trips_and_sorts_by_its_bytes(open_db, texts):
    with open_db.write_global() as tx:
        tx.execute_script("CREATE TEMPORARY TABLE texts (text TEXT) ON COMMIT DROP")
        tx.execute_many("INSERT INTO texts VALUES (:text)", [{"text": text} for text in texts])
        rows = tx.fetch_rows("SELECT text FROM texts WHERE text IN :texts AND text <> ':x' ORDER BY text", texts=texts)
    assert [text for (text,) in rows] == sorted(texts)


@pytest.mark.parametrize(
    ("url", "advice"),
    [
        ("postgresql://wellkept:hunter2@127.0.0.1:{port}/postgres", "password authentication failed"),
        ("postgresql://wellkept:x@hunter2@127.0.0.1:{port}/postgres", "percent-encoded"),
        ("postgresql://wellkept:x/hunter2@127.0.0.1:{port}/postgres", "percent-encoded"),
        ("postgresql://wellkept:%hunter2@127.0.0.1:{port}/postgres", "percent-encoded"),
        ("mysql://wellkept:hunter2@127.0.0.1:{port}/postgres", "must start with postgresql://"),
    ],
)
def test_bad_url_is_explained_without_its_password(postgres, monkeypatch, url, advice):
    monkeypatch.setenv("WELLKEPT_DATABASE_URL", url.format(port=postgres.port))
    with pytest.raises(wellkept.WellkeptError, match=advice) as raised:
        wellkept.open()
    assert "hunter2" not in str(raised.value)


def test_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(wellkept.Unavailable, match=r"pip install .*\[postgres\]"):
        wellkept.open()


def test_non_unicode_database_is_rejected(new_database, monkeypatch):
    monkeypatch.setenv("WELLKEPT_DATABASE_URL", new_database("TEMPLATE template0 ENCODING 'LATIN1'"))
    with pytest.raises(wellkept.Unavailable, match="ENCODING 'UTF8'"):
        wellkept.open()


def test_unprivileged_user_needs_only_the_extension(postgres, new_database, monkeypatch):
    postgres.execute("CREATE ROLE plain LOGIN PASSWORD 'plain'")
    url = new_database("TEMPLATE template0 OWNER plain")
    monkeypatch.setenv("WELLKEPT_DATABASE_URL", url.replace(f"wellkept:{postgres.password}", "plain:plain"))
    with pytest.raises(wellkept.Unavailable, match="CREATE EXTENSION vector"):
        wellkept.open()
    postgres.execute("CREATE EXTENSION vector", urlsplit(url).path[1:])
    with wellkept.open() as store:
        memory_id = store.save("Otters hold hands").memory_id
        assert get_ids(store.recall("otters")) == [memory_id]
        assert store.delete(memory_id, purge=True).forgotten


def test_each_schema_is_a_separate_store(store, postgres, database_name, monkeypatch):
    store.save("In the public schema")
    monkeypatch.setenv("WELLKEPT_DATABASE_URL", f"{postgres.get_url(database_name)}?options=-csearch_path%3Dother")
    with pytest.raises(wellkept.Unavailable, match="Create the schema"):
        wellkept.open()
    postgres.execute("CREATE SCHEMA other", database_name)
    with store.backend.create_context().write_transaction(), wellkept.open() as other:
        other.save("In the other schema")
        assert get_contents(other.recall("schema")) == ["In the other schema"]


def test_another_programs_tables_are_not_modified(postgres, database_name):
    postgres.execute("CREATE TABLE records (title text)", database_name)
    with pytest.raises(wellkept.Unavailable, match="another program's tables"):
        wellkept.open()
    assert postgres.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'public'", database_name) == [
        ("records",)
    ]


def test_store_from_a_newer_release_is_rejected(store, postgres, database_name):
    postgres.execute("INSERT INTO migrations VALUES (99, 'future')", database_name)
    assert "format 99" in run_cli("save", "More", check=False).stderr


def test_every_index_starts_with_the_namespace_column(store, postgres, database_name):
    sql = "SELECT indexname FROM pg_indexes WHERE schemaname = 'public' AND indexdef NOT LIKE '%btree (namespace%'"
    other_indexes = {index for (index,) in postgres.execute(sql, database_name) if "graph" not in index}
    # A key, a shared URL and a cookie are presented without a namespace.
    assert other_indexes <= {
        "migrations_pkey",
        "api_keys_by_digest",
        "oauth_tokens_by_digest",
        "records_by_share_token",
        "sign_ins_by_digest",
    }


def test_commits_are_synchronous_regardless_of_the_server_default(postgres, database_name):
    postgres.execute(f"ALTER DATABASE {database_name} SET synchronous_commit = off")
    with wellkept.open() as store, store.backend.create_context().write_transaction() as tx:
        assert tx.fetch_value("SHOW synchronous_commit") == "on"


def test_open_store_reconnects_after_a_restart(store, postgres):
    before = store.save("Saved before the crash").memory_id
    postgres.crash()
    try:
        with pytest.raises(wellkept.Unavailable, match="Check that it is running") as raised:
            store.save("Refused")
    finally:
        postgres.start()
    assert postgres.password not in str(raised.value)
    assert get_ids(store.recall(mode="recent")) == [before]
    postgres.crash()
    postgres.start()
    after = store.save("Saved on a connection that had died unnoticed").memory_id
    assert get_ids(store.recall(mode="recent")) == [after, before]


def test_save_whose_connection_breaks_before_its_commit_is_not_acknowledged(store, postgres):
    with pytest.raises(wellkept.Unavailable), store.backend.create_context().write_transaction() as tx:
        tx.allocate_seqs()
        postgres.execute(f"SELECT pg_terminate_backend({tx.fetch_value('SELECT pg_backend_pid()')}, 10000)")
    with store.backend.create_context().read_transaction() as tx:
        assert tx.fetch_rows("SELECT counter FROM namespaces") == []


def test_read_transaction_sees_one_snapshot(store):
    with store.backend.create_context().read_transaction() as tx:
        assert tx.fetch_value("SELECT count(*) FROM records") == 0
        store.save("Saved meanwhile")
        assert tx.fetch_value("SELECT count(*) FROM records") == 0


@pytest.mark.parametrize(
    ("locked", "blocked", "unblocked"),
    [(["a"], ["a", ""], ["b", "_public"]), (["a", "_public"], ["a", "_public"], ["b"]), ([""], ["a", ""], [])],
)
def test_writers_on_other_servers_block_only_on_the_same_locks(store, open_db, locked, blocked, unblocked):
    other = store.backend.engine.database
    with open_db.write_transaction(locked[0], 0) as tx:
        tx.for_namespace(locked[-1])
        for namespace in blocked:
            with pytest.raises(wellkept.Unavailable, match="busy"), other.write_transaction(namespace, 0, timeout=0):
                pass
        for namespace in unblocked:
            with other.write_transaction(namespace, 0, timeout=0) as other_tx:
                assert other_tx.allocate_seqs() == 1


def test_nested_transactions_do_not_deadlock_the_pool(open_db):
    barrier = Barrier(MAX_CONNECTIONS)

    def nest_transactions(number):
        with open_db.write_transaction(f"n{number}", 0) as tx:
            barrier.wait()
            with open_db.read_global() as inner:
                return tx.allocate_seqs() + inner.fetch_value("SELECT 1")

    with ThreadPoolExecutor(2 * MAX_CONNECTIONS) as pool:
        assert list(pool.map(nest_transactions, range(2 * MAX_CONNECTIONS))) == [2] * 2 * MAX_CONNECTIONS


def test_concurrent_first_starts_migrate_once(new_database):
    url, barrier = new_database("TEMPLATE template0"), Barrier(6)

    def open_and_close(_):
        barrier.wait()
        open_database(load_settings(database_url=url)).close()

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(open_and_close, range(6)))
    with psycopg.connect(url) as connection:
        applied = connection.execute("SELECT name FROM migrations ORDER BY version").fetchall()
    assert applied == [(directory.name,) for directory in sorted(SCHEMA_DIRECTORY.glob("[0-9]*"))]


def test_purge_deletes_all_rows_derived_from_the_memory(store, postgres, database_name):
    saved = [store.save(f"The walrus is called {walrus}", tags=["zoo"]) for walrus in ("Wilbur", "Wanda")]
    postgres.execute("ANALYZE", database_name)
    for memory in saved:
        store.delete(memory.memory_id, purge=True)
    assert postgres.execute("SELECT attname FROM pg_stats s WHERE s::text LIKE '%Wilbur%'", database_name) == []
    for table in ("records", "tags", "passages", "passage_tokens", "postings", "facets"):
        assert postgres.execute(f"SELECT count(*) FROM {table}", database_name) == [(0,)]
    assert postgres.execute("SELECT passages, vector_sum FROM passage_totals", database_name) == [(0, None)]
