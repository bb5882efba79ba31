"""Commands for import and export."""

import json
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

import click
from rich.console import Console
from rich.progress import Progress, TimeElapsedColumn

from wellkept.api.store import Store
from wellkept.atomic_write import open_atomic_output
from wellkept.cli.commands import json_option, open_configured_store
from wellkept.cli.output import print_result
from wellkept.errors import Unavailable
from wellkept.importers.options import DATE_ORDERS
from wellkept.text.markdown import format_count

_LOG_INTERVAL_SECONDS = 10


@click.command("import")
@click.argument("paths", nargs=-1, required=True, type=click.Path(readable=False, path_type=Path))
@click.option(
    "--project",
    help="The project of every record that names none; earlier imports of those move to it. "
    "Default: a log's directory, or a note's repository.",
)
@click.option(
    "--date-order",
    type=click.Choice(DATE_ORDERS),
    help="How to read dates such as 01/02/2024 in CSV and WhatsApp files. Default: as the file's other dates show.",
)
@click.option("--defer-embed", is_flag=True, help="Index the words now, and leave the meaning for `reindex`.")
@json_option
def import_command(
    paths: tuple[Path, ...], project: str | None, date_order: str | None, defer_embed: bool, as_json: bool
) -> None:
    """Import conversations, notes and memories from files, directories and zips.

    It reads logs of Claude Code, Codex, Gemini CLI, Copilot and Cursor; exports of ChatGPT, Claude.ai, Slack,
    DiscordChatExporter, Telegram and WhatsApp; the MCP memory server's file; mem0's JSON; Markdown, Org and text notes;
    CSV; and wellkept's own JSON Lines.

    Running it again adds nothing twice, and follows the changes in its source. Invalid lines are reported, and the
    rest are imported.
    """
    with open_configured_store() as store, _show_progress() as update_progress:
        report = store.import_files(
            *paths,
            project=project,
            defer_embed=defer_embed,
            date_order=date_order,
            progress=update_progress,
        )
    for problem in report.problems:
        click.echo(problem, err=True)
    print_result(report, as_json=as_json)
    if report.failed:
        sys.exit(1)


@contextmanager
def _show_progress() -> Iterator[Callable[[int, int], None]]:
    """Yield a callback that draws a bar on a terminal, and otherwise logs a line every _LOG_INTERVAL_SECONDS."""
    last_log_time = time.monotonic()

    def log_progress(stored_bytes: int, total_bytes: int) -> None:
        nonlocal last_log_time
        if stored_bytes < total_bytes and time.monotonic() - last_log_time >= _LOG_INTERVAL_SECONDS:
            last_log_time = time.monotonic()
            click.echo(f"Importing: {stored_bytes / total_bytes:.0%} of {total_bytes:,} bytes", err=True)

    if not sys.stderr.isatty():
        yield log_progress
        return
    columns = (*Progress.get_default_columns(), TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Importing", total=None)
        yield lambda stored_bytes, total_bytes: bar.update(task, completed=stored_bytes, total=total_bytes)


@click.command("export")
@click.argument("path", required=False, type=click.Path(dir_okay=False, path_type=Path, allow_dash=True))
@click.option(
    "--markdown",
    "output_directory",
    type=click.Path(file_okay=False, path_type=Path),
    help="Write the saved memories into this directory instead, a markdown file each.",
)
@json_option
def export_command(path: Path | None, output_directory: Path | None, as_json: bool) -> None:
    """Write everything to PATH, or standard output, as JSON Lines that `import` restores."""
    if path and output_directory:
        raise click.UsageError("Give PATH or --markdown, not both.")
    with open_configured_store() as store:
        if output_directory:
            _print_export_summary(output_directory, store.export_markdown(output_directory), "file", as_json=as_json)
        elif path is None or str(path) == "-":
            _write_lines(store, sys.stdout)
        else:
            _print_export_summary(path, _write_file(store, path), "line", as_json=as_json)


def _print_export_summary(path: Path, count: int, noun: str, *, as_json: bool) -> None:
    result = {"path": str(path), f"{noun}s": count}
    click.echo(json.dumps(result) if as_json else f"Wrote {format_count(count, noun)} to {path}.")


def _write_file(store: Store, path: Path) -> int:
    """Write atomically, so that a failed export replaces no earlier one. Only the owner can read the file."""
    try:
        with (
            open_atomic_output(path) as temporary_path,
            temporary_path.open("w", encoding="utf-8", newline="\n") as file,
        ):
            return _write_lines(store, file)
    except OSError as error:
        raise Unavailable(f"{path} cannot be written: {error.strerror}. Choose another path.") from None


def _write_lines(store: Store, file: TextIO) -> int:
    return sum(bool(file.write(json.dumps(line, ensure_ascii=False) + "\n")) for line in store.export())
