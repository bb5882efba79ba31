"""wellkept on PostgreSQL: recall@10 compared to SQLite's, and speed and size with one large namespace among many.

`build` fills a SQLite store and moves it with `wellkept migrate`; `time` then takes about a minute.
"""

import argparse
import asyncio
import itertools
import json
import random
import sys
import tempfile
import uuid
from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path
from time import perf_counter
from typing import Any
from urllib.parse import urlsplit

import psycopg

from benchmarks import datasets, quality, scale, synthetic_messages, timing
from benchmarks.datasets import Record, Sets
from benchmarks.systems import Wellkept
from benchmarks.workspace import BenchmarkError, Workspace
from wellkept.api.local_backend import open_engine
from wellkept.api.store import Store
from wellkept.core.context import Caller, Context, Engine
from wellkept.operations.authentication import create_key
from wellkept.settings import load_settings

SMALL_RECORDS = 20
METHOD = (
    "One namespace holds the records, half of them saved memories and half messages, all distinct and really embedded. "
    f"Each of the others holds {SMALL_RECORDS}. The database is on the same machine, behind a Unix socket, and syncs "
    "each commit. Its cache is warm. Times are of whole MCP calls on stdio, one at a time."
)


class PostgresWellkept(Wellkept):
    """One database of a server. The benchmark's servers have no network, so it is reached by a Unix socket."""

    name = "wellkept-postgres"

    def __init__(self, server_url: str, database: str, key: str | None = None) -> None:
        self._server_url, self._database, self._key = server_url, database, key
        self.url = f"postgresql://{urlsplit(server_url).netloc}/{database}?{urlsplit(server_url).query}"

    def get_environment(self, home: Path) -> dict[str, str]:
        return super().get_environment(home) | {"WELLKEPT_DATABASE_URL": self.url, "WELLKEPT_API_KEY": self._key or ""}

    async def load_records(self, home: Path, records: Sequence[Record]) -> dict[str, str]:
        self.reset_database()
        return await super().load_records(home, records)

    def reset_database(self) -> None:
        with psycopg.connect(self._server_url, autocommit=True) as connection:
            connection.execute(f"DROP DATABASE IF EXISTS {self._database} WITH (FORCE)")
            connection.execute(f"CREATE DATABASE {self._database}")

    def fetch_value(self, sql: str) -> Any:
        with psycopg.connect(self.url, autocommit=True) as connection:
            cursor = connection.execute(sql)
            return cursor.fetchall()[0][0] if cursor.description else None


async def compare_quality(workspace: Workspace, sets: Sets, server_url: str) -> dict[str, Any]:
    systems = (Wellkept(), PostgresWellkept(server_url, "wellkept_benchmark_quality"))
    for name, system in itertools.product(sets, systems):
        await quality.measure_quality(workspace, system, sets, name)
    scores = workspace.read_results()["quality"]
    return {
        f"recall@10, {name}, {mode}": {
            system.name: scores[system.name][name][mode]["all"]["recall@10"] for system in systems
        }
        for name in sets
        for mode in scores[Wellkept.name][name]
    }


def build_store(
    workspace: Workspace, sets: Sets, system: PostgresWellkept, size: int, namespaces: int
) -> dict[str, Any]:
    sqlite_home = workspace.get_store_path(Wellkept.name, f"tenants-{size}-{namespaces}")
    if not sqlite_home.exists():
        with workspace.open_temporary_store(Wellkept.name, "tenants") as home:
            with closing(open_engine(load_settings(home=home / "data", files=False))) as engine:
                _populate_namespaces(engine, sets, size, namespaces)
            home.rename(sqlite_home)
    system.reset_database()
    start_time = perf_counter()
    Wellkept().run_command(sqlite_home, system.command, "migrate", "--to", system.url)
    seconds = perf_counter() - start_time
    system.fetch_value("VACUUM")  # Otherwise autovacuum may run during a timing.
    return {"migrate s": seconds}


async def run_measurements(workspace: Workspace, sets: Sets, server_url: str) -> dict[str, Any]:
    large = PostgresWellkept(server_url, "wellkept_benchmark")
    records = large.fetch_value("SELECT count(*) FROM records")
    figures = {
        "method": METHOD,
        "version": large.fetch_value("SHOW server_version"),
        "shared_buffers": large.fetch_value("SHOW shared_buffers"),
        "namespaces": large.fetch_value("SELECT count(*) FROM namespaces"),
        "records in all": records,
        "records in the large one": large.fetch_value("SELECT count(*) FROM records WHERE namespace = 'default'"),
        "disk KB a record": large.fetch_value("SELECT pg_database_size(current_database())") / 1000 / records,
        "graph MB": large.fetch_value("SELECT pg_relation_size('passages_graph_384')") / 1e6,
    }
    large.fetch_value("CREATE EXTENSION IF NOT EXISTS pg_prewarm")
    large.fetch_value("SELECT sum(pg_prewarm(oid)) FROM pg_class WHERE relnamespace = 'public'::regnamespace")
    with workspace.open_temporary_store(large.name, "time") as home:
        with closing(open_engine(load_settings(home=home, database_url=large.url))) as engine:
            small = PostgresWellkept(server_url, "wellkept_benchmark", create_key(engine, "tenant-1").key)
        for name, system, filters in (("large", large, scale.FILTERS), ("small", small, {"no filter": {}})):
            saves = timing.generate_saves(sets, seed=uuid.uuid4().hex)  # The store retains the saves of earlier runs.
            figures[name] = await timing.time_server(system, home, filters, timing.get_queries(sets), saves)
    return figures


def _populate_namespaces(engine: Engine, sets: Sets, size: int, namespaces: int) -> None:
    chat_sentences = synthetic_messages.collect_sentences(timing.get_chat_corpora(sets))
    all_sentences = synthetic_messages.collect_sentences(itertools.chain(*sets.values()))
    source = synthetic_messages.generate_turns(
        chat_sentences + random.Random(0).sample(all_sentences, len(chat_sentences)), "tenants"
    )
    memories = (
        memory | {"type": scale.TYPES[i % len(scale.TYPES)], "tags": [f"topic-{i % scale.TAGS}"]}
        for i, memory in enumerate(synthetic_messages.generate_memories(source, size // 2, "memory-"))
    )
    _import_records(
        engine, Caller(), itertools.chain(memories, synthetic_messages.generate_messages(source, size - size // 2))
    )
    for number in range(1, namespaces):
        _import_records(
            engine,
            Caller(namespace=f"tenant-{number}"),
            synthetic_messages.generate_memories(source, SMALL_RECORDS, ""),
        )


def _import_records(engine: Engine, caller: Caller, records: Iterable[Record]) -> None:
    for batch in itertools.batched(records, 1000):
        Store.import_lines.run(Context(engine, caller), {"lines": list(batch)})


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.features.postgres", description=__doc__)
    add_argument = parser.add_argument
    add_argument("step", choices=("quality", "build", "time"))
    add_argument("data", type=Path, help="as for `python -m benchmarks`")
    add_argument(
        "--url",
        required=True,
        help="a server to create databases on: postgresql://USER@/postgres?host=SOCKET_DIRECTORY",
    )
    add_argument("--work", type=Path, default=Path(tempfile.gettempdir(), "wellkept-benchmarks"))
    add_argument("--size", type=int, default=100_000, help="the record count of the large namespace")
    add_argument("--namespaces", type=int, default=1_000)
    options = parser.parse_args()
    sets, workspace = datasets.load_sets(options.data), Workspace(options.work)
    try:
        if options.step == "quality":
            figures = asyncio.run(compare_quality(workspace, sets, options.url))
        elif options.step == "build":
            figures = build_store(
                workspace, sets, PostgresWellkept(options.url, "wellkept_benchmark"), options.size, options.namespaces
            )
        else:
            figures = asyncio.run(run_measurements(workspace, sets, options.url))
    except (BenchmarkError, psycopg.Error) as error:
        sys.exit(str(error))
    print(json.dumps(figures, indent=1))


if __name__ == "__main__":
    main()
