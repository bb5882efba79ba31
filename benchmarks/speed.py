"""Compare speed: every system stores the same plain memories and receives the same calls."""

import logging
import sys
from collections.abc import Sequence

from benchmarks import datasets, synthetic_messages, timing
from benchmarks.datasets import Record, Sets
from benchmarks.systems import System, Wellkept
from benchmarks.workspace import Workspace

logger = logging.getLogger(__name__)

SDK_IMPORT = "import mcp.server, mcp.server.stdio"


async def build_stores(workspace: Workspace, system: System, sets: Sets, sizes: Sequence[int]) -> None:
    """Load the stores that are missing, each from a copy of the next smaller one."""
    records = _generate_records(sets, max(sizes))
    template, loaded_count = None, 0
    for size in sorted(sizes):
        store = workspace.get_store_path(system.name, f"speed-{size}")
        if not store.exists():
            logger.info("Loading %d records into %s", size, system.name)
            with workspace.open_temporary_store(system.name, "speed", template) as home:
                await system.load_records(home, records[loaded_count:size])
                home.rename(store)
        template, loaded_count = store, size


async def measure_speed(workspace: Workspace, system: System, sets: Sets, size: int) -> None:
    """Time a copy of a built store, so that the saves do not modify the original."""
    logger.info("Timing %s with %d records", system.name, size)
    saves = timing.generate_saves(sets, seed="saves")
    with workspace.open_temporary_store(
        system.name, "speed", workspace.get_store_path(system.name, f"speed-{size}")
    ) as home:
        figures = await timing.time_server(system, home, system.modes, timing.get_queries(sets), saves)
        if isinstance(system, Wellkept):
            baseline_seconds = timing.time_command(system, home, sys.executable, "-c", "")
            sdk_seconds = timing.time_command(system, home, sys.executable, "-c", SDK_IMPORT)
            figures["sdk import s"] = sdk_seconds - baseline_seconds
    workspace.record_result("speed", system.name, str(size), figures)


def _generate_records(sets: Sets, count: int) -> list[Record]:
    """Return `count` records: the chats' distinct turns, then synthetic ones."""
    corpora = timing.get_chat_corpora(sets)
    real_records = [datasets.to_plain_record(record) for corpus in corpora for record in corpus.records]
    synthetic_records = synthetic_messages.generate_memories(
        synthetic_messages.generate_turns(synthetic_messages.collect_sentences(corpora), "speed"), count, "made-"
    )
    texts = list(dict.fromkeys(record["content"] for record in real_records + synthetic_records))
    return [{"ref": str(i), "content": text} for i, text in enumerate(texts[:count])]
