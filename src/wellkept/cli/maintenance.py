"""The reindex, backup, restore-backup and migrate commands."""

import sys
from functools import partial
from pathlib import Path

import click

from wellkept.api.local_backend import open_engine
from wellkept.api.store import open_store
from wellkept.cli.commands import json_option, load_local_settings
from wellkept.cli.output import print_result
from wellkept.errors import WellkeptError
from wellkept.file_sync.reindex import Reindex
from wellkept.maintenance.backup import create_backup
from wellkept.maintenance.database_copy import migrate_store
from wellkept.maintenance.markdown_files import import_edited_files
from wellkept.maintenance.restore import restore_backup
from wellkept.settings import Settings, load_settings
from wellkept.validation import get_type_adapter

_open_engine = partial(open_engine, download_timeout=0)
_HELP = {name: schema["description"] for name, schema in get_type_adapter(Reindex).json_schema()["properties"].items()}


@click.command("reindex")
@click.option("--force", is_flag=True, help=_HELP["force"])
@click.option("--prune", is_flag=True, help=_HELP["prune"])
@json_option
def reindex_command(force: bool, prune: bool, as_json: bool) -> None:
    """Import edited, renamed, new and deleted files, and embed pending records.

    It covers the memory of WELLKEPT_API_KEY and WELLKEPT_USER or, with neither, every namespace and user.
    """
    settings = load_settings()
    with open_store(settings, None) as store:
        result = store.reindex(
            force=force, prune=prune, all_namespaces=not (settings.api_key or settings.url or settings.user)
        )
    print_result(result, as_json=as_json)
    if result.errors:
        sys.exit(1)


@click.command("backup")
@click.argument("directory", type=click.Path(file_okay=False, path_type=Path))
@json_option
def backup_command(directory: Path, as_json: bool) -> None:
    """Copy the whole store, with every namespace and key, to a new DIRECTORY. Writers are not blocked."""
    settings = load_local_settings()
    _import_edited_files(settings)
    print_result(create_backup(settings, directory), as_json=as_json)


@click.command("restore-backup")
@click.argument("path", type=click.Path(path_type=Path))
@click.option(
    "--save-to",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIRECTORY",
    help="Where to save the current store first. Default: a new directory beside PATH.",
)
@click.option("--include-erased", is_flag=True, help="Also restore, as private, what was purged since the backup.")
@json_option
def restore_backup_command(path: Path, save_to: Path | None, include_erased: bool, as_json: bool) -> None:
    """Return the whole store to the state of the backup at PATH. Servers and clients can keep running.

    What was unshared, revoked, burned or purged since the backup stays so.
    """
    result = restore_backup(
        load_local_settings(),
        path,
        _open_engine,
        replaced_directory=save_to,
        include_erased=include_erased,
    )
    print_result(result, as_json=as_json)


@click.command("migrate")
@click.option(
    "--to",
    "url",
    required=True,
    metavar="URL",
    help="An empty database: postgresql://user@host/name, sqlite:DIRECTORY, or sqlite: for the data directory.",
)
@json_option
def migrate_command(url: str, as_json: bool) -> None:
    """Copy the whole store, with its keys and vectors, to another database, and verify it. Stop its servers first."""
    from rich.console import Console  # Slow to import, and only this command needs it.

    settings = load_local_settings()
    _import_edited_files(settings)
    with Console(stderr=True).status("Opening") as status:
        moved = migrate_store(settings, url, status.update)
    print_result(moved, as_json=as_json)


def _import_edited_files(settings: Settings) -> None:
    """A copy of the database would lack these edits. A failure is a warning: a read-only store can still be copied."""
    try:
        warnings = import_edited_files(settings, _open_engine)
    except WellkeptError as error:
        warnings = [f"Edits to markdown files are not in the copy. {error}"]
    for warning in warnings:
        click.echo(warning, err=True)
