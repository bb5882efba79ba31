"""Measure the cost of markdown files: a reindex with nothing changed, a rebuild from the files alone, and a save.

    python -m benchmarks.features.files build DIRECTORY [--memories 10001]
    python -m benchmarks.features.files measure DIRECTORY

`measure` works on a copy. Reindexing is timed as the whole command, start-up included. Saves alternate between two
copies of the store, one with files and one without.
"""

import argparse
import json
import os
import random
import shutil
import tempfile
import time
import uuid
from pathlib import Path
from statistics import median
from typing import Any

import wellkept
from tests.support.clients import run_cli_json

SAVES = 500
REINDEXES = 5
WORDS = ("billing", "search", "login", "queue", "backup", "mobile", "export", "alert", "cache", "schema", "deploy")


def generate_sentence(number: int) -> str:
    return f"Note {number}: " + " ".join(random.Random(number).choices(WORDS, k=12))


def build_store(home: Path, count: int) -> None:
    ids = [str(uuid.uuid4()) for _ in range(count)]
    lines = [
        {
            "id": id_,
            "content": generate_sentence(n),
            "tags": [f"tag{n % 50}", f"project:p{n % 5}"],
            "links": [{"target_id": ids[n // 2], "relation_type": "part_of", "weight": 0.7}] * (n % 3 == 1),
        }
        for n, id_ in enumerate(ids)
    ]
    with wellkept.open(home) as store:
        for start in range(0, count, 1000):
            store.import_lines(lines[start : start + 1000])


def get_contents(home: Path) -> tuple[dict[str, Any], set[tuple[Any, ...]]]:
    """Return each memory's text and tags, and the explicit links."""
    with wellkept.open(home) as store:
        memories = [store.get(line["id"]) for line in store.export()]
    links = {
        (memory.id, link.target_id, link.relation_type, link.weight)
        for memory in memories
        for link in memory.links
        if link.direction == "outgoing" and not link.automatic
    }
    return {memory.id: (memory.content, memory.tags) for memory in memories}, links


def time_reindex(home: Path) -> float:
    start = time.perf_counter()
    run_cli_json("reindex", env={"WELLKEPT_HOME": str(home)})
    return round(time.perf_counter() - start, 3)


def time_saves(home: Path, database_only_home: Path) -> dict[str, float]:
    (database_only_home / "config.toml").write_text("files = false\n", encoding="utf-8")
    times: dict[str, list[float]] = {"with_files": [], "without": []}
    with wellkept.open(home) as first, wellkept.open(database_only_home) as second:
        for n in range(SAVES):
            for store, samples in zip((first, second), times.values(), strict=True):
                start = time.perf_counter()
                store.save(generate_sentence(-n - 1), project="p1")
                samples.append(1000 * (time.perf_counter() - start))
    medians = {name: round(median(samples), 2) for name, samples in times.items()}
    return medians | {"added": round(medians["with_files"] - medians["without"], 2)}


def run_measurements(template: Path, work_directory: Path) -> dict[str, Any]:
    home = shutil.copytree(template, work_directory / "home")
    before = get_contents(home)
    time_reindex(home)  # Copying gave every file a new modification time.
    unchanged_seconds = median(time_reindex(home) for _ in range(REINDEXES))
    files_only_home = work_directory / "lost"
    shutil.copytree(home / "memories", files_only_home / "memories")
    rebuild_seconds = time_reindex(files_only_home)
    after = get_contents(files_only_home)
    database_only_home = shutil.copytree(home, work_directory / "bare", ignore=shutil.ignore_patterns("memories"))
    os.sync()
    return {
        "unchanged_reindex_seconds": unchanged_seconds,
        "rebuild": {
            "seconds": rebuild_seconds,
            "memories": len(after[0]),
            "links": len(after[1]),
            "same": after == before,
        },
        "median_save_ms": time_saves(home, database_only_home),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=["build", "measure"])
    parser.add_argument("directory", type=Path)
    parser.add_argument("--memories", type=int, default=10_001)
    options = parser.parse_args()
    if options.step == "build":
        build_store(options.directory, options.memories)
        return
    with tempfile.TemporaryDirectory(dir=options.directory.parent) as work_directory:
        print(json.dumps(run_measurements(options.directory, Path(work_directory)), indent=2))


if __name__ == "__main__":
    main()
