"""Measure the latency of a stdio server at its client."""

import asyncio
import os
import random
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any

from benchmarks import metrics, synthetic_messages
from benchmarks.datasets import LOCOMO, Corpus, Record, Sets
from benchmarks.systems import Options, System

MAX_CALLS = 200
# A slow system gets fewer calls: sampling stops after BUDGET_SECONDS, once it has MIN_CALLS samples.
MIN_CALLS = 20
BUDGET_SECONDS = 5
WARM_UP_CALLS = 3
SPAWN_COUNT = 3
LIMIT = 10


def get_chat_corpora(sets: Sets) -> list[Corpus]:
    """Return the corpora whose records and questions the timings use."""
    return sets.get(LOCOMO) or next(iter(sets.values()))


def get_queries(sets: Sets) -> list[str]:
    """Return distinct questions in a fixed, shuffled order."""
    queries = sorted({question.query for corpus in get_chat_corpora(sets) for question in corpus.questions})
    random.Random(0).shuffle(queries)
    return queries


def generate_saves(sets: Sets, seed: str) -> list[Record]:
    """Return memories to save. Each is numbered, since some systems reject duplicates of stored memories."""
    source = synthetic_messages.generate_turns(synthetic_messages.collect_sentences(get_chat_corpora(sets)), seed)
    numbered = ((sender, f"{text} ({i})") for i, (sender, text) in enumerate(source))
    return synthetic_messages.generate_memories(numbered, WARM_UP_CALLS + MAX_CALLS, "saved-")


async def time_server(
    system: System, home: Path, searches: dict[str, Options], queries: Sequence[str], new_records: Sequence[Record]
) -> dict[str, Any]:
    """Time start-up, each kind of search, then saves, one call at a time."""
    startup_seconds = []
    for _ in range(SPAWN_COUNT):
        start_time = perf_counter()
        async with system.connect(home) as client:
            await system.search_records(client, queries[0], LIMIT, {})
            startup_seconds.append(perf_counter() - start_time)
    recall = {}
    async with system.connect(home) as client:
        await system.search_records(client, queries[0], LIMIT, {})
        await _wait_until_idle()
        for index, (name, options) in enumerate(searches.items()):

            async def run_search(query: str, options: Options = options) -> list[str]:
                return await system.search_records(client, query, LIMIT, options)

            # Each kind of search starts at a different offset, to avoid hits in a query cache.
            offset = 1 + index * (MAX_CALLS + WARM_UP_CALLS) % len(queries)
            recall[name] = await _sample_latency(run_search, [*queries[offset:], *queries[:offset]])
        save = await _sample_latency(lambda record: system.save_record(client, record), new_records)
        resident_bytes = sum(int(stat[21]) for stat in _read_server_stats()) * os.sysconf("SC_PAGE_SIZE")
    return {"recall": recall, "save": save, "spawn s": median(startup_seconds), "memory MB": resident_bytes / 1e6}


def time_command(system: System, home: Path, *command: str) -> float:
    """Return the median seconds that a whole process takes."""
    seconds = []
    for _ in range(SPAWN_COUNT):
        start_time = perf_counter()
        system.run_command(home, *command)
        seconds.append(perf_counter() - start_time)
    return median(seconds)


async def _sample_latency[Item](
    action: Callable[[Item], Awaitable[list[str]]], items: Sequence[Item]
) -> dict[str, float]:
    """Also count the calls with a non-empty result, since an empty one may be faster."""
    for item in items[:WARM_UP_CALLS]:
        await action(item)
    seconds: list[float] = []
    non_empty_count = 0
    for item in items[WARM_UP_CALLS:][:MAX_CALLS]:
        start_time = perf_counter()
        non_empty_count += bool(await action(item))
        seconds.append(perf_counter() - start_time)
        if len(seconds) >= MIN_CALLS and sum(seconds) > BUDGET_SECONDS:
            break
    return metrics.summarize_latency(seconds) | {"calls": len(seconds), "answered": non_empty_count}


async def _wait_until_idle() -> None:
    """Wait up to 30 s for background start-up work to finish, so that it does not affect the timings."""
    ticks = -1
    for _ in range(60):
        previous_ticks, ticks = ticks, sum(int(stat[11]) + int(stat[12]) for stat in _read_server_stats())
        if ticks - previous_ticks <= 2:
            return
        await asyncio.sleep(0.5)


def _read_server_stats(parent: str = "self") -> list[list[str]]:
    """Return `/proc/PID/stat`, from the state field on, of every descendant of `parent`."""
    stats = []
    for children in Path("/proc", parent, "task").glob("*/children"):
        for pid in children.read_bytes().decode().split():
            stats.append(Path("/proc", pid, "stat").read_bytes().decode().rpartition(")")[2].split())
            stats += _read_server_stats(pid)
    return stats
