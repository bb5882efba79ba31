"""Times each operation as a REST route, an MCP tool and a command, then the other commands and the pages.

    python -m benchmarks.operations build DATA WORK [--sizes 1000 100000]
    python -m benchmarks.operations run DATA WORK [--sizes 1000 100000]

A fifth of each store is saved memories, and the rest messages. `run` modifies the stores slightly, and prints a table
of median milliseconds. Operations that wait for a language model are excluded; `fork.py` times those.
"""

import argparse
import itertools
import os
import sys
import tempfile
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any

from benchmarks import datasets, scale, timing
from benchmarks.workspace import Workspace
from tests.support.clients import connect_mcp_stdio, run_cli
from tests.support.server_process import run_server
from wellkept import Store
from wellkept.api.store import OPERATIONS
from wellkept.api.tools import TOOL_SETS, select_tools
from wellkept.cli.main import COMMANDS

Arguments = dict[str, Any]
Times = dict[str, dict[str, float]]

CALL_COUNT, PROCESS_COUNT = 5, 2
BUDGET_SECONDS = 1.5


def build_cases(store: Store, next_query: Callable[[], str]) -> Iterator[tuple[str, Callable[[], Arguments]]]:
    """Yield each label (`operation` or `operation: variant`) and its argument factory, which is not timed."""

    def generate_text() -> str:
        return f"{next_query()} {uuid.uuid4().hex[:6]}"

    def create_memory() -> Arguments:
        return {"memory_id": store.save(generate_text()).memory_id}

    def create_channel() -> Arguments:
        return {"channel": store.append(uuid.uuid4().hex, generate_text()).channel_id}

    def create_deleted(build_arguments: Callable[[], Arguments], delete: Callable[..., Any]) -> Arguments:
        delete(**(arguments := build_arguments()))
        return arguments

    session = {"session": "survey"}
    yield "save", lambda: {"content": generate_text()}
    yield "recall", lambda: {"query": next_query()}
    yield "recall: phrase", lambda: {"query": f'{next_query()} "in the"'}
    yield "recall: exclusion", lambda: {"query": f"{next_query()} -great"}
    yield "recall: recent", lambda: {"mode": "recent"}
    yield "recall: important", lambda: {"mode": "important"}
    yield "recall: most used", lambda: {"mode": "typed", "memory_type": "fact", "sort_by": "most_accessed"}
    yield from ((name, create_memory) for name in ("get", "timeline", "share", "delete"))
    yield "update", lambda: create_memory() | {"append": generate_text()}
    yield "delete: purge", lambda: create_memory() | {"purge": True}
    yield "restore", partial(create_deleted, create_memory, store.delete)
    yield "offload", lambda: {"content": f"{generate_text()}\n" * 1000}
    yield "channels", lambda: {"channel": "room-07"}
    yield "append", lambda: {"channel": "room-07", "content": generate_text()}
    yield "delete_channel", create_channel
    yield "restore_channel", partial(create_deleted, create_channel, store.delete_channel)
    yield "import_lines", lambda: {"lines": [{"channel": "room-07", "content": generate_text()} for _ in range(10)]}
    yield "remind", lambda: {"prompt": next_query()}
    yield "memo_save", lambda: {"content": generate_text()}
    yield "memo_get", lambda: {"id": create_memory()["memory_id"]}
    yield "pastepile_remember", lambda: session | {"content": generate_text()}
    yield from ((name, lambda: session) for name in ("pastepile_get", "pastepile_timeline"))
    yield from ((name, lambda: {"query": next_query()}) for name in ("memo_search", "pastepile_search"))
    yield from ((name, dict) for name in ("pastepile_recall", "brief", "reindex", "export_page", "process_status"))


def time_calls(call: Callable[[Arguments], object], build_arguments: Callable[[], Arguments], count: int) -> float:
    seconds: list[float] = []
    while len(seconds) < count and sum(seconds) < BUDGET_SECONDS:
        arguments = build_arguments()
        start_time = perf_counter()
        call(arguments)
        seconds.append(perf_counter() - start_time)
    return 1000 * median(seconds)


def run_command(name: str, arguments: Arguments) -> None:
    positional = OPERATIONS[name].request_type.__match_args__
    argv = [arguments[parameter] for parameter in positional if parameter in arguments]
    for parameter, value in arguments.items():
        if parameter not in positional:
            argv += [f"--{parameter.replace('_', '-')}", *([] if value is True else [value])]
    run_cli(name, *argv)


def time_operations(next_query: Callable[[], str]) -> Times:
    times: Times = defaultdict(dict)
    tools = {tool.operation.name: tool for tool in reversed(select_tools(",".join(TOOL_SETS)).values())}
    with run_server() as server, connect_mcp_stdio("--tools", ",".join(TOOL_SETS)) as client:
        key = server.create_key("default")
        store, browser = server.open_store(key), server.open_http_client()
        store.recall(next_query())
        client.call("memory_recall", query=next_query())
        for label, build_arguments in build_cases(store, next_query):
            name = label.partition(":")[0]
            times[label]["REST"] = time_calls(
                partial(store.backend.call, OPERATIONS[name]), build_arguments, CALL_COUNT
            )
            if name in tools and build_arguments().keys() <= tools[name].build_schema()["properties"].keys():
                times[label]["MCP"] = time_calls(
                    lambda arguments, tool=tools[name]: client.call(tool.name, **arguments), build_arguments, CALL_COUNT
                )
            if name in COMMANDS:
                times[label]["command"] = time_calls(partial(run_command, name), build_arguments, PROCESS_COUNT)
        browser.post("/signin", data={"key": key}, headers={"Origin": server.url})
        public_memory = store.save(next_query(), visibility="public")
        pages = {path: path for path in ("/", "/?q=painting", "/public", "/new", "/channels", "/channel?id=room-07")}
        pages |= {path: path for path in ("/runs", "/conflicts", "/deleted")}
        pages |= {
            "/m/ID": f"/m/{public_memory.memory_id}",
            "/m/ID/edit": f"/m/{public_memory.memory_id}/edit",
            "/s/TOKEN": public_memory.url,
        }
        for label, path in pages.items():
            times[label]["page"] = time_calls(
                lambda _, path=path: browser.get(path).raise_for_status(), dict, CALL_COUNT
            )
    with tempfile.TemporaryDirectory() as directory:
        for argv in (["doctor"], ["keys", "list"], ["export", f"{directory}/all"], ["backup", f"{directory}/copy"]):
            times[argv[0]]["command"] = time_calls(lambda _, argv=argv: run_cli(*argv), dict, 1)
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("step", choices=["build", "run"])
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--sizes", nargs="+", type=int, default=[1_000, 100_000])
    options = parser.parse_args()
    sets, workspace = datasets.load_sets(options.data), Workspace(options.work)
    homes = [scale.build_store(workspace, sets, size, memories=size // 5) for size in options.sizes]
    if options.step == "build":
        return
    measurements = []
    for home in homes:
        os.environ["WELLKEPT_HOME"] = str(home / "data")
        os.chdir(home)
        measurements.append(time_operations(itertools.cycle(timing.get_queries(sets)).__next__))
    interfaces = ("REST", "MCP", "command", "page")
    rows = [["", *interfaces], ["---"] * (len(interfaces) + 1)]
    for label, times in measurements[0].items():
        cells = (
            " / ".join(f"{measurement[label][interface]:,.0f}" for measurement in measurements)
            if interface in times
            else ""
            for interface in interfaces
        )
        rows.append([f"`{label}`", *cells])
    sys.stdout.writelines(f"| {' | '.join(row)} |\n" for row in rows)


if __name__ == "__main__":
    main()
