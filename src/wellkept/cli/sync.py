"""The sync command."""

import sys
from pathlib import Path

import click

from wellkept.cli.commands import json_option, open_configured_store
from wellkept.cli.output import print_result


@click.command("sync")
@click.argument("directory", type=click.Path(file_okay=False, path_type=Path))
@click.option("--defer-embed", is_flag=True, help="Index the words now, and leave the meaning for `reindex`.")
@json_option
def sync_command(directory: Path, defer_embed: bool, as_json: bool) -> None:
    """Exchange all changes with the other machines that sync through DIRECTORY.

    Dropbox, Syncthing or git copies DIRECTORY between them. Each machine writes only its own files there. Concurrent
    edits keep both texts, and a purge erases the text on every machine and in DIRECTORY.
    """
    with open_configured_store() as store:
        result = store.sync(directory, defer_embed=defer_embed)
    for problem in result.problems:
        click.echo(problem, err=True)
    print_result(result, as_json=as_json)
    if result.problems:
        sys.exit(1)
