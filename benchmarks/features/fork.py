"""Measure the latency of forking a long channel, and of recall while five branches run.

    python -m benchmarks.features.fork [--messages 10000]

Calls go through a real MCP client to `wellkept mcp`. The model is a script on loopback: it takes 50 ms a turn, requests
20 recalls, and concludes. A server's first fork is reported separately, as it starts loading the `llm` extra.
"""

import argparse
import json
import os
import random
import tempfile
import time
from collections.abc import Callable
from typing import Any

import pytest

import wellkept
from benchmarks import metrics
from tests.support.clients import McpClient, connect_mcp_stdio
from tests.support.fake_llm import Call, Request, run_fake_llm

FORKS = 30
SERVERS = 3
RECALLS = 200
TURNS = 20
TURN_SECONDS = 0.05
TOPICS = ("billing", "search", "login", "the queue", "backups", "the mobile app", "exports", "alerts")
PREDICATES = ("is slow since", "was fixed in", "needs a review before", "fails its tests in", "ships with")


def generate_sentence(rng: random.Random) -> str:
    return f"I think {rng.choice(TOPICS)} {rng.choice(PREDICATES)} release {rng.randrange(10_000)}."


def generate_reply(request: Request) -> Any:
    time.sleep(TURN_SECONDS)
    researching = "Research." in request.text and len(request.results) < TURNS
    return (
        Call("memory_recall", query=generate_sentence(random.Random(len(request.results))))
        if researching
        else "Concluded."
    )


def time_call(action: Callable[[], object]) -> float:
    start_time = time.perf_counter()
    action()
    return time.perf_counter() - start_time


def time_fork(client: McpClient) -> float:
    seconds = time_call(lambda: client.call("branch", channel="long", description="Conclude."))
    client.call("process_status", wait_seconds=300)
    return seconds


def run_measurements(message_count: int) -> dict[str, Any]:
    rng = random.Random(0)
    with wellkept.open() as store:
        for start in range(0, message_count, 1_000):
            store.append("long", messages=[generate_sentence(rng) for _ in range(min(1_000, message_count - start))])

    def time_recall() -> float:
        return time_call(lambda: client.call("memory_recall", query=generate_sentence(rng)))

    first_fork_ms = []
    for _ in range(SERVERS):
        with connect_mcp_stdio("--tools", "memory,agents") as client:
            time_recall()
            first_fork_ms.append(round(time_fork(client) * 1000, 1))
    with connect_mcp_stdio("--tools", "memory,agents") as client:
        time_recall()
        time_fork(client)
        fork_seconds = [time_fork(client) for _ in range(FORKS)]
        idle_seconds = [time_recall() for _ in range(RECALLS)]
        for _ in range(5):
            client.call("branch", channel="long", description="Research.")
        busy_seconds = []
        while all(run["state"] == "running" for run in client.call("process_status")["processes"][:5]):
            busy_seconds.append(time_recall())
        states = {run["state"] for run in client.call("process_status", wait_seconds=300)["processes"]}
    return {
        "messages": message_count,
        "first fork of each server, ms": first_fork_ms,
        "fork": metrics.summarize_latency(fork_seconds),
        "recall, idle": metrics.summarize_latency(idle_seconds),
        "recall, beside five branches": metrics.summarize_latency(busy_seconds) | {"calls": len(busy_seconds)},
        "states": sorted(states),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--messages", type=int, default=10_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home, pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("WELLKEPT_")]:
            patch.delenv(name)
        patch.setenv("WELLKEPT_HOME", home)
        with run_fake_llm(patch, generate_reply):
            print(json.dumps(run_measurements(options.messages), indent=2))


if __name__ == "__main__":
    main()
