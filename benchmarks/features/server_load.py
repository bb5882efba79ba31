"""Recalls a second from 32 clients together, over 10,000 memories, while another client saves without pause.

    python -m benchmarks.features.server_load build DATA WORK [--memories 10000]
    python -m benchmarks.features.server_load run DATA WORK [--clients 32] [--seconds 20] [--via rest|mcp]

DATA is the directory of retrieval sets. The memories consist of its sentences, and the queries are its questions. Each
run serves a fresh copy of the store that `build` wrote to WORK. Each client uses one connection, and sends the next
request as soon as it has a response. The clients run in this process, on the same machine as the server.
"""

import argparse
import http.client
import itertools
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import wellkept
from benchmarks import datasets, metrics, synthetic_messages, timing

WARM_UP_SECONDS = 2
ROUTES = {"memory_recall": "/v1/recall", "memory_save": "/v1/memories"}


@dataclass
class Client:
    port: int
    key: str
    via: str
    seconds: list[float] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    non_empty_count: int = 0  # Recalls with a non-empty result; an empty one may be faster.

    def repeat_calls(self, tool: str, calls: Iterator[dict[str, Any]], start: float, end: float) -> None:
        """Call until `end`, timing the calls that finish between `start` and `end`."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        while (start_time := time.perf_counter()) < end:
            try:
                result = self._call_tool(connection, tool, next(calls))
            except (OSError, http.client.HTTPException, ValueError) as error:
                self.errors.append(str(error))
                connection.close()
                continue
            if start <= (now := time.perf_counter()) < end:
                self.seconds.append(now - start_time)
                self.non_empty_count += bool(result.get("memories"))
        connection.close()

    def _call_tool(
        self, connection: http.client.HTTPConnection, tool: str, arguments: dict[str, Any]
    ) -> dict[str, Any]:
        headers = {"X-API-Key": self.key, "Content-Type": "application/json"}
        path, body = ROUTES[tool], arguments
        if self.via == "mcp":
            headers |= {"Accept": "application/json, text/event-stream", "MCP-Protocol-Version": "2025-11-25"}
            params = {"name": tool, "arguments": arguments}
            path, body = "/mcp", {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        connection.request("POST", path, json.dumps(body).encode(), headers)
        response = connection.getresponse()
        response_body = json.load(response)
        result = response_body.get("result", {}).get("structuredContent") if self.via == "mcp" else response_body
        if response.status != 200 or result is None:
            raise ValueError(f"{response.status} {response_body}")
        return dict(result)


def build_store(sets: datasets.Sets, home: Path, count: int) -> dict[str, Any]:
    lines = synthetic_messages.generate_memories(
        synthetic_messages.generate_turns(
            synthetic_messages.collect_sentences(timing.get_chat_corpora(sets)), "stored"
        ),
        count,
        "m",
    )
    with wellkept.open(home) as store:
        for start in range(0, count, 500):
            store.import_lines(lines[start : start + 500])
        return {"memories": store.recall(mode="recent", project="*", passive=True).total_found}


def run_server_under_load(sets: datasets.Sets, home: Path, clients: int, seconds: float, via: str) -> dict[str, Any]:
    command = [sys.executable, "-m", "wellkept", "serve", "--port", "0"]
    environment = os.environ | {"WELLKEPT_HOME": str(home)}
    with (
        (home.parent / "log").open("wb") as log,
        subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=log, text=True) as server,
    ):
        try:
            assert server.stdout is not None
            banner = ""
            while not (match := re.search(r"(wk_\S+).*Serving on \S+:(\d+)", banner, re.DOTALL)):
                banner += server.stdout.readline() or sys.exit("The server did not start.")
            return generate_load(sets, int(match[2]), match[1], clients, seconds, via)
        finally:
            server.terminate()


def generate_load(sets: datasets.Sets, port: int, key: str, clients: int, seconds: float, via: str) -> dict[str, Any]:
    with wellkept.open(url=f"http://127.0.0.1:{port}", api_key=key) as store:
        memory_count = store.recall(mode="recent", project="*", passive=True).total_found
        store.recall("Load the model and the index", passive=True)
    queries = itertools.cycle([{"query": query} for query in timing.get_queries(sets)])
    saves = (
        {"content": text}
        for _, text in synthetic_messages.generate_turns(
            synthetic_messages.collect_sentences(timing.get_chat_corpora(sets)), "saved"
        )
    )
    writer, *readers = (Client(port, key, via) for _ in range(clients + 1))
    start = time.perf_counter() + WARM_UP_SECONDS
    with ThreadPoolExecutor(clients + 1) as pool:
        futures = [
            pool.submit(reader.repeat_calls, "memory_recall", queries, start, start + seconds) for reader in readers
        ]
        for future in [*futures, pool.submit(writer.repeat_calls, "memory_save", saves, start, start + seconds)]:
            future.result()
    recalls = [duration for reader in readers for duration in reader.seconds]
    errors = [error for client in (writer, *readers) for error in client.errors]
    return {
        "memories": memory_count,
        "clients": clients,
        "via": via,
        "recalls/s": round(len(recalls) / seconds, 1),
        "recall": metrics.summarize_latency(recalls),
        "answered": round(sum(reader.non_empty_count for reader in readers) / len(recalls), 3),
        "saves/s": round(len(writer.seconds) / seconds, 1),
        "save": metrics.summarize_latency(writer.seconds),
        "errors": len(errors),
        "first errors": errors[:3],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("step", choices=["build", "run"])
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--memories", type=int, default=10_000)
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--seconds", type=float, default=20)
    parser.add_argument("--via", choices=["rest", "mcp"], default="rest")
    options = parser.parse_args()
    sets, template = datasets.load_sets(options.data), options.work / "built"
    if options.step == "build":
        result = build_store(sets, template, options.memories)
    else:
        with tempfile.TemporaryDirectory(dir=options.work) as directory:
            home = shutil.copytree(template, Path(directory, "home"))
            with wellkept.open(home) as store:  # The server would reread all copied files as modified.
                store.reindex()
            result = run_server_under_load(sets, home, options.clients, options.seconds, options.via)
    print(json.dumps(result, indent=2))


if __name__ == "__main__":
    main()
