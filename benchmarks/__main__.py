"""Measure wellkept and its peers through the interfaces that their users call (Linux)."""

import argparse
import asyncio
import logging
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from filelock import Timeout

from benchmarks import datasets, quality, report, scale, speed
from benchmarks.peers import PEERS
from benchmarks.systems import NO_NETWORK, System, Wellkept
from benchmarks.workspace import BenchmarkError, Workspace

PARTS = ("quality", "crowd", "speed", "scale", "report")
SYSTEMS = (Wellkept.name, *(peer.name for peer in PEERS))


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add_argument = parser.add_argument
    add_argument("data", type=Path, help=f"a directory of SET/STORE/{{records,questions}}.jsonl, {datasets.FILE_NAMES}")
    add_argument(
        "--work",
        type=Path,
        default=Path(tempfile.gettempdir(), "wellkept-benchmarks"),
        help="the directory for peers, stores and results, outside any git repository (default: %(default)s)",
    )
    add_argument("--only", nargs="+", choices=PARTS, default=PARTS, help="the parts to run")
    add_argument("--systems", nargs="+", choices=SYSTEMS, default=SYSTEMS, help="the systems to measure")
    add_argument("--sets", nargs="+", help="the sets to score in quality and crowd (default: all)")
    add_argument("--build-only", action="store_true", help="load the stores of speed and scale; no timing")
    add_argument("--rebuild", action="store_true", help="first delete the cached stores of wellkept")
    add_argument(
        "--peer-python",
        default=sys.executable,
        help="the interpreter for the peers: Python 3.12 or later, able to load SQLite extensions",
    )
    add_argument("--speed-sizes", nargs="+", type=int, default=[3_000, 6_000], metavar="N")
    add_argument("--scale-sizes", nargs="+", type=int, default=[10_000, 100_000, 1_000_000], metavar="N")
    add_argument("--crowd-size", type=int, default=100_000, metavar="N")
    add_argument("--out", type=Path, help="the directory for the tables and the chart (default: --work)")
    return parser.parse_args()


async def run_benchmarks(options: argparse.Namespace) -> None:
    sets = datasets.load_sets(options.data)
    names = options.sets or list(sets)
    if unknown_names := set(names) - sets.keys():
        raise BenchmarkError(f"Unknown --sets: {', '.join(unknown_names)}. Expected any of {', '.join(sets)}.")
    workspace = Workspace(options.work)
    workspace.bind_datasets(sets)
    if options.rebuild:
        shutil.rmtree(workspace.get_store_path(Wellkept.name, ""), ignore_errors=True)
    systems = prepare_systems(workspace, options) if set(options.only) != {"report"} else []
    includes_wellkept = Wellkept.name in options.systems

    if "quality" in options.only:
        for name in names:
            for system in systems:
                await quality.measure_quality(workspace, system, sets, name)
    if "crowd" in options.only and includes_wellkept:
        for name in names:
            await quality.measure_crowd(workspace, sets, name, options.crowd_size)
    if "speed" in options.only:
        for system in systems:
            await speed.build_stores(workspace, system, sets, options.speed_sizes)
        for size in [] if options.build_only else options.speed_sizes:
            for system in systems:
                await speed.measure_speed(workspace, system, sets, size)
    if "scale" in options.only and includes_wellkept:
        for size in options.scale_sizes:
            scale.build_store(workspace, sets, size)
        if not options.build_only:
            await scale.measure_scale(workspace, sets, options.scale_sizes)
    if "report" in options.only:
        report.write_report(workspace.read_results(), options.out or workspace.root)


def prepare_systems(workspace: Workspace, options: argparse.Namespace) -> list[System]:
    """Install the selected systems, and record their versions and the hardware."""
    if not shutil.which(NO_NETWORK[0]) or subprocess.run([*NO_NETWORK, "true"]).returncode:
        raise BenchmarkError(
            "Servers run without a network, but `unshare` cannot create a network namespace. "
            "Use Linux with user namespaces allowed."
        )
    if any((directory / ".git").exists() for directory in (workspace.root, *workspace.root.parents)):
        raise BenchmarkError(
            f"--work {workspace.root} is in a git repository, which would set the project. Use a path outside it."
        )
    peers = [peer(workspace.root) for peer in PEERS if peer.name in options.systems]
    for peer in peers:
        peer.install_peer(options.peer_python)
    systems: list[System] = [Wellkept()] if Wellkept.name in options.systems else []
    for system in (systems := systems + peers):
        workspace.record_result("setup", system.name, "version", system.version)
        workspace.record_result("setup", system.name, "machine", describe_machine())
    return systems


def describe_machine() -> str:
    lines = Path("/proc/cpuinfo").read_text(encoding="utf-8").splitlines()
    models = [line.partition(": ")[2] for line in lines if line.startswith("model name")]
    memory_gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    processor = " ".join([*models[:1], platform.machine()])
    return f"{processor}, {os.cpu_count()} cores, {memory_gib:.0f} GiB, Python {platform.python_version()}"


def main() -> None:
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%H:%M:%S")
    logging.getLogger("benchmarks").setLevel(logging.INFO)
    try:
        asyncio.run(run_benchmarks(parse_options()))
    except (BenchmarkError, datasets.DatasetError, FileNotFoundError) as error:
        sys.exit(str(error))
    except Timeout as error:
        sys.exit(f"Another run holds {error.lock_file}. Stop it, or wait for it.")


if __name__ == "__main__":
    main()
