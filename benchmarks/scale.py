"""Measure wellkept in stores too large to embed message by message."""

import itertools
import logging
import random
import sys
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean
from time import perf_counter

from benchmarks import datasets, synthetic_messages, timing
from benchmarks.datasets import Record, Sets
from benchmarks.systems import Options, Wellkept
from benchmarks.workspace import Workspace

logger = logging.getLogger(__name__)

DISTINCT_TEXTS = 20_000
MEMORIES = 1_000
IMPORTED_MESSAGES = 5_000
TYPES = ("fact", "decision", "event", "observation")
TAGS = 10
FILTERS: dict[str, Options] = {
    "no filter": {},
    "one tag": {"tags": ["topic-3"]},
    "one type": {"memory_type": "decision"},
    f"one channel of {synthetic_messages.CHANNELS}": {"channel": "room-07"},
    "one year of three": {"after": "2023-01-01T00:00:00Z", "before": "2024-01-01T00:00:00Z"},
}
METHOD = (
    f"Each store holds {MEMORIES:,} saved memories, of {len(TYPES)} types and {TAGS} tags; the rest are messages. "
    f"These repeat {DISTINCT_TEXTS:,} distinct chat-sized texts, recombined from the sets' sentences. They were "
    "loaded by `wellkept import` with the encoder's results cached, so that each text was embedded once. "
    "Every timing is of the unchanged program."
)


def build_store(workspace: Workspace, sets: Sets, size: int, memories: int = MEMORIES) -> Path:
    """Load a store of `size` records, unless it exists, and return its directory."""
    system = Wellkept()
    store = workspace.get_store_path(system.name, f"scale-{size}")
    if store.exists():
        return store
    logger.info("Loading %d records into %s", size, system.name)
    with workspace.open_temporary_store(system.name, "scale") as home:
        path = home / "records.jsonl"
        datasets.write_records(path, _generate_records(sets, size, min(memories, size // 2)))
        system.run_command(home, sys.executable, "-P", Path(__file__).with_name("cached_import.py"), "import", path)
        path.unlink()
        home.rename(store)
    return store


async def measure_scale(workspace: Workspace, sets: Sets, sizes: Sequence[int]) -> None:
    """Time the built stores in place: a copy of the largest would take longer than the timing."""
    system, queries = Wellkept(), timing.get_queries(sets)
    for size in sizes:
        logger.info("Timing %s with %d records", system.name, size)
        home = workspace.get_store_path(system.name, f"scale-{size}")
        disk_kb = _measure_disk_kb(home) / size
        # The store retains the saves of earlier runs, so each run uses a new seed.
        saves = timing.generate_saves(sets, seed=uuid.uuid4().hex)
        figures = await timing.time_server(system, home, FILTERS, queries, saves)
        command_seconds = timing.time_command(system, home, system.command, "recall", queries[0])
        workspace.record_result(
            "scale", system.name, str(size), figures | {"command s": command_seconds, "disk KB": disk_kb}
        )
    await _measure_commands(workspace, sets, min(IMPORTED_MESSAGES, *sizes))


async def _measure_commands(workspace: Workspace, sets: Sets, count: int) -> None:
    system = Wellkept()
    messages = list(
        synthetic_messages.generate_messages(
            synthetic_messages.generate_turns(
                synthetic_messages.collect_sentences(timing.get_chat_corpora(sets)), "import"
            ),
            count,
        )
    )
    with workspace.open_temporary_store(system.name, "import") as home:
        start_time = perf_counter()
        await system.load_records(home, messages)
        figures = {
            "per s": count / (perf_counter() - start_time),
            "messages": count,
            "characters": fmean(len(message["content"]) for message in messages),
            "disk KB": _measure_disk_kb(home) / count,
        }
        workspace.record_result("commands", system.name, "import", figures)
        workspace.record_result(
            "commands", system.name, "help s", timing.time_command(system, home, system.command, "--help")
        )


def _generate_records(sets: Sets, size: int, count: int) -> Iterator[Record]:
    # Half the sentences come from the queries' corpora; the others enlarge the vocabulary.
    chat_sentences = synthetic_messages.collect_sentences(timing.get_chat_corpora(sets))
    all_sentences = synthetic_messages.collect_sentences(itertools.chain(*sets.values()))
    source = synthetic_messages.generate_turns(
        chat_sentences + random.Random(0).sample(all_sentences, len(chat_sentences)), "scale"
    )
    memories = synthetic_messages.generate_memories(source, count, "memory-")
    for i, memory in enumerate(memories):
        yield memory | {"type": TYPES[i % len(TYPES)], "tags": [f"topic-{i % TAGS}"]}
    yield from synthetic_messages.generate_messages(
        _repeat_turns(list(itertools.islice(source, DISTINCT_TEXTS))), size - len(memories)
    )


def _repeat_turns(turns: list[synthetic_messages.Turn]) -> Iterator[synthetic_messages.Turn]:
    """Yield `turns` indefinitely, shuffled after each pass."""
    rng = random.Random(0)
    while True:
        yield from turns
        rng.shuffle(turns)


def _measure_disk_kb(home: Path) -> float:
    return sum(path.stat().st_size for path in (home / "data").rglob("*") if path.is_file()) / 1000
