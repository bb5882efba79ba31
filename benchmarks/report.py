"""Render the available results as markdown tables and a chart."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from benchmarks import chart, metrics, quality, scale
from benchmarks.datasets import LOCOMO, LONGMEMEVAL
from benchmarks.systems import Wellkept

logger = logging.getLogger(__name__)

Results = dict[str, Any]

WELLKEPT = Wellkept.name


def write_report(results: Results, directory: Path) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    parts = (_render_quality, _render_crowd, _render_speed, _render_scale, _render_setup)
    blocks = [block for part in parts for block in part(results)]
    (directory / "tables.md").write_text("\n\n".join(blocks) + "\n", encoding="utf-8")
    (directory / "benchmarks.svg").write_text(chart.draw_chart(_build_panels(results), WELLKEPT), encoding="utf-8")
    logger.info("Wrote tables.md and benchmarks.svg in %s", directory)


def _render_quality(results: Results) -> Iterator[str]:
    rows_by_set = {name: _get_quality_rows(results, name) for name in _get_set_names(results)}
    if not rows_by_set:
        return
    if turn_sets := {name: rows for name, rows in rows_by_set.items() if name != LONGMEMEVAL}:
        yield "## Finding the evidence"
        yield "recall@5 / recall@10, with each set's question count in parentheses. wellkept runs with `min_score=0`."
        yield _format_comparison(
            turn_sets, "all", lambda scores: f"{scores['recall@5']:.3f} / {scores['recall@10']:.3f}"
        )
    if session_sets := _select_sets(rows_by_set, "sessions"):
        yield "## Finding the sessions"
        yield "The fraction of questions with all gold sessions in the top 5. wellkept runs with `min_score=0`."
        yield _format_comparison(session_sets, "sessions", lambda scores: f"{scores['all@5']:.3f}")
    if off_topic_sets := _select_sets(rows_by_set, quality.OFF_TOPIC):
        yield "## Off-topic queries"
        yield (
            f"The share of off-topic queries with no answer: for wellkept, no hit with a `relevance_score` of "
            f"{metrics.ANSWER_SCORE} or more under default settings; for a peer, an empty result."
        )
        yield _format_comparison(off_topic_sets, quality.OFF_TOPIC, lambda share: f"{share:.0%}")
    failures = [
        f"{label} on {name}: {row['failed calls']}"
        for name, rows in rows_by_set.items()
        for label, row in rows.items()
        if row["failed calls"]
    ]
    if failures:
        yield f"Calls that failed count as misses ({'; '.join(failures)})."


def _select_sets(rows_by_set: Results, key: str) -> Results:
    return {name: rows for name, rows in rows_by_set.items() if any(key in row for row in rows.values())}


def _format_comparison(rows_by_set: Results, key: str, format_value: Callable[[Any], str]) -> str:
    """Return a table of `row[key]`, with a row for each system and mode, and a column for each set."""
    header = [
        name if key == quality.OFF_TOPIC else f"{name} ({next(iter(rows.values()))['all']['questions']})"
        for name, rows in rows_by_set.items()
    ]
    labels = dict.fromkeys(label for rows in rows_by_set.values() for label in rows)
    return _format_table(
        ["", *header],
        (
            [
                label,
                *(
                    format_value(rows[label][key]) if key in rows.get(label, {}) else ""
                    for rows in rows_by_set.values()
                ),
            ]
            for label in labels
        ),
    )


def _render_crowd(results: Results) -> Iterator[str]:
    if crowds := results.get("crowd", {}).get(WELLKEPT):
        rows = []
        for name, crowd in crowds.items():
            alone, crowded = crowd["alone"]["recall@10"], crowd["crowded"]["recall@10"]
            rows.append([name, f"{crowd['size']:,}", f"{alone:.3f}", f"{crowded:.3f}", f"{crowded - alone:+.3f}"])
        yield "## In a crowded store"
        yield quality.CROWD_METHOD
        yield _format_table(["Set", "Other messages", "recall@10 alone", "Among them", "Change"], rows)


def _render_speed(results: Results) -> Iterator[str]:
    if not (sizes := _get_sizes(results)):
        return
    rows = []
    for size in sizes:
        for system, figures in _select_results(results, "speed", size).items():
            shared_cells = [
                _format_latency(figures["save"]),
                f"{figures['spawn s']:.2f}",
                f"{figures['memory MB']:.0f}",
            ]
            for mode, recall in figures["recall"].items():
                recall_cells = [_format_latency(recall), str(recall["calls"])]
                rows.append([_format_label(system, mode), f"{int(size):,}", *recall_cells, *shared_cells])
                shared_cells = [""] * len(shared_cells)
    yield "## Speed over stdio"
    recall_header = ["Recall, median / p95 ms", "Recalls timed"]
    shared_header = ["Save, median / p95 ms", "Spawn to answer, s", "Resident MB"]
    yield _format_table(["", "Plain memories", *recall_header, *shared_header], rows)
    if figures := _select_results(results, "speed", sizes[-1]).get(WELLKEPT):
        sdk_seconds, spawn_seconds = figures["sdk import s"], figures["spawn s"]
        yield f"Importing the MCP SDK takes {sdk_seconds:.2f} s, {sdk_seconds / spawn_seconds:.0%} of wellkept's start."


def _render_scale(results: Results) -> Iterator[str]:
    if stores := results.get("scale", {}).get(WELLKEPT):
        sizes = sorted(stores, key=int)
        columns = [stores[size] for size in sizes]
        rows = [
            [f"Recall, {kind}, median / p95 ms", *(_format_latency(column["recall"][kind]) for column in columns)]
            for kind in columns[0]["recall"]
        ]
        rows.append(["Save, median / p95 ms", *(_format_latency(column["save"]) for column in columns)])
        for title, key, format_spec in (
            ("Spawn to first answered recall, s", "spawn s", ".2f"),
            ("`wellkept recall`, whole process, s", "command s", ".2f"),
            ("Resident MB", "memory MB", ".0f"),
            ("Disk, KB a record", "disk KB", ".1f"),
        ):
            rows.append([title, *(format(column[key], format_spec) for column in columns)])
        yield "## Scale"
        yield scale.METHOD
        yield _format_table(["Records", *(f"{int(size):,}" for size in sizes)], rows)
    if commands := results.get("commands", {}).get(WELLKEPT):
        figures = commands["import"]
        yield (
            f"`wellkept import` imports {figures['per s']:.0f} messages a second, start-up and embedding included "
            f"({figures['messages']:,} distinct messages of {figures['characters']:.0f} characters on average, "
            f"{figures['disk KB']:.1f} KB each on disk). `wellkept --help` takes {commands['help s']:.2f} s."
        )


def _render_setup(results: Results) -> Iterator[str]:
    versions, machines = _select_results(results, "setup", "version"), _select_results(results, "setup", "machine")
    yield "## Versions and hardware"
    yield ", ".join(f"{system} {version}" for system, version in versions.items()) + "."
    yield "; ".join(dict.fromkeys(machines.values())) + "."


def _build_panels(results: Results) -> list[chart.Panel]:
    panels = []
    for name in _get_set_names(results):
        key, measure = ("sessions", "all@5") if name == LONGMEMEVAL else ("all", "recall@10")
        scores = {label: row[key][measure] for label, row in _get_quality_rows(results, name).items()}
        panels.append(chart.Panel(name, f"{measure} by session" if key == "sessions" else measure, scores, 1, 2))
    for size in _get_sizes(results)[-1:]:
        medians = {
            _format_label(system, quality.PLAIN if system == WELLKEPT else mode): recall["median"]
            for system, figures in _select_results(results, "speed", size).items()
            for mode, recall in figures["recall"].items()
        }
        panels.append(
            chart.Panel("Time to recall", f"median ms, {int(size):,} records", medians, max(medians.values()), 1)
        )
    return panels


def _select_results(results: Results, part: str, key: str) -> Results:
    """Return `results[part][system][key]` for each system that has one, wellkept first."""
    systems = sorted(results.get(part, {}), key=lambda system: (system != WELLKEPT, system))
    return {system: results[part][system][key] for system in systems if key in results[part][system]}


def _get_set_names(results: Results) -> list[str]:
    names = {name for sets in results.get("quality", {}).values() for name in sets}
    return sorted(names, key=lambda name: (name != LOCOMO, name))


def _get_sizes(results: Results) -> list[str]:
    return sorted({size for sizes in results.get("speed", {}).values() for size in sizes}, key=int)


def _get_quality_rows(results: Results, name: str) -> Results:
    systems = _select_results(results, "quality", name)
    return {_format_label(system, mode): row for system, modes in systems.items() for mode, row in modes.items()}


def _format_label(system: str, mode: str) -> str:
    return system if mode == "default" else f"{system}, {mode}"


def _format_latency(figures: Results) -> str:
    return f"{figures['median']:.1f} / {figures['p95']:.1f}"


def _format_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    separator = ["---", *["---:"] * (len(header) - 1)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, separator, *rows))
