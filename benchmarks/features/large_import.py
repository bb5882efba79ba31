"""Peak memory of importing a large ChatGPT export, and the latency of another client's concurrent saves.

    python -m benchmarks.features.large_import [--megabytes 500] [--zip]

The export is generated. As in real ones, most of it is tool output, reasoning, search results and metadata; the size
of the user's and assistant's messages is reported. The import runs with `--defer-embed`, as embedding that much text
takes hours on a small machine. So the peak excludes the model, whose size does not depend on the file's. Needs Unix.
"""

import argparse
import json
import os
import random
import string
import subprocess
import sys
import tempfile
import threading
import time
import uuid
import zipfile
from itertools import accumulate
from pathlib import Path
from typing import Any

import wellkept
from benchmarks import metrics

VOCABULARY_SIZE = 50_000
SAVE_INTERVAL_SECONDS = 0.2
# Starts the import and reports its peak. A child's peak includes its parent's size at the fork, so the parent is small.
PEAK_MEMORY_SCRIPT = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024))
"""


class ExportGenerator:
    """Generates conversations of words with the frequencies of a natural language."""

    def __init__(self) -> None:
        self.rng = random.Random(0)
        lengths = (self.rng.randint(2, 9) for _ in range(VOCABULARY_SIZE))
        self.words = ["".join(self.rng.choices(string.ascii_lowercase, k=length)) for length in lengths]
        self.weights = list(accumulate(1 / rank for rank in range(1, VOCABULARY_SIZE + 1)))
        self.messages = self.message_bytes = 0

    def generate_text(self, min_words: int, max_words: int) -> str:
        return " ".join(
            self.rng.choices(self.words, cum_weights=self.weights, k=self.rng.randint(min_words, max_words))
        )

    def generate_id(self) -> str:
        return str(uuid.UUID(int=self.rng.getrandbits(128)))

    def generate_turn(self) -> list[tuple[str, dict[str, Any], dict[str, Any]]]:
        question, answer = self.generate_text(5, 60), self.generate_text(50, 400)
        self.messages += 2
        self.message_bytes += len(question) + len(answer)
        results = [
            {
                "url": f"https://example.com/{self.generate_id()}",
                "title": self.generate_text(4, 10),
                "snippet": self.generate_text(20, 50),
            }
            for _ in range(self.rng.randint(0, 20))
        ]
        return [
            ("user", {"content_type": "text", "parts": [question]}, {}),
            ("assistant", {"content_type": "thoughts", "thoughts": [{"content": self.generate_text(50, 400)}]}, {}),
            (
                "tool",
                {"content_type": "tether_browsing_display", "result": self.generate_text(100, 1500)},
                {"results": results},
            ),
            ("assistant", {"content_type": "text", "parts": [answer]}, {"content_references": results[:4]}),
        ]

    def generate_conversation(self, timestamp: float) -> dict[str, Any]:
        parent, mapping = None, {}
        for _ in range(self.rng.randint(1, 20)):
            for role, content, metadata in self.generate_turn():
                id_, timestamp = self.generate_id(), timestamp + 5
                message = {"id": id_, "author": {"role": role}, "create_time": timestamp, "content": content}
                mapping[id_] = {"id": id_, "parent": parent, "message": message | {"metadata": metadata}}
                parent = id_
        return {"title": self.generate_text(2, 6), "mapping": mapping, "current_node": parent, "id": self.generate_id()}

    def write_export(self, path: Path, size: int) -> None:
        with path.open("w", encoding="utf-8") as file:
            written = 0
            while written < size:
                written += file.write("[,"[written > 0] + json.dumps(self.generate_conversation(1.7e9 + written / 10)))
            file.write("]")


def save_until_stopped(home: Path, stop: threading.Event, seconds: list[float], failures: list[str]) -> None:
    with wellkept.open(home) as store:
        while not stop.wait(SAVE_INTERVAL_SECONDS):
            start_time = time.perf_counter()
            try:
                store.save(f"Build {len(seconds)} passed on the release branch", defer_embed=True)
            except wellkept.WellkeptError as error:
                failures.append(str(error))
            seconds.append(time.perf_counter() - start_time)


def run_measurements(directory: Path, megabytes: int, zipped: bool) -> dict[str, Any]:
    path, home, generator = directory / "conversations.json", directory / "home", ExportGenerator()
    generator.write_export(path, megabytes * 1_000_000)
    size = path.stat().st_size
    if zipped:
        with zipfile.ZipFile(directory / "export.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            archive.write(path, path.name)
        path = directory / "export.zip"
    stop, seconds, failures = threading.Event(), list[float](), list[str]()
    saver = threading.Thread(target=save_until_stopped, args=(home, stop, seconds, failures))
    command = [
        sys.executable,
        "-c",
        PEAK_MEMORY_SCRIPT,
        sys.executable,
        "-m",
        "wellkept",
        "import",
        "--defer-embed",
        "--json",
    ]
    start_time = time.perf_counter()
    saver.start()
    try:
        output = subprocess.check_output([*command, path], env=os.environ | {"WELLKEPT_HOME": str(home)}, text=True)
    finally:
        stop.set()
        saver.join()
    report, _, peak = output.strip().rpartition("\n")
    return {
        "export MB": round(size / 1e6),
        "message MB": round(generator.message_bytes / 1e6),
        "messages": generator.messages,
        "added": json.loads(report)["added"],
        "seconds": round(time.perf_counter() - start_time),
        "peak memory MB": round(int(peak) / 1e6),
        "saves": len(seconds),
        "failed saves": len(failures),
        "save time": metrics.summarize_latency(seconds) | {"slowest s": round(max(seconds), 2)},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--megabytes", type=int, default=500)
    parser.add_argument("--zip", action="store_true", help="import it from a zip")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        print(json.dumps(run_measurements(Path(directory), options.megabytes, options.zip), indent=2))


if __name__ == "__main__":
    main()
