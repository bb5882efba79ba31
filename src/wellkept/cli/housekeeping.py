"""Commands that inspect and reorganize a store."""

import click

from wellkept.api.store import Store
from wellkept.cli.commands import OperationCommand
from wellkept.cli.confirmation import YES_OPTION, run_confirmed

stats_command = OperationCommand("stats", Store.stats)
duplicates_command = OperationCommand("duplicates", Store.duplicates)
merge_command = OperationCommand("merge", Store.merge)
tag_command = OperationCommand(
    "tag", Store.tag_many, run=lambda store, arguments: run_confirmed(store.tag_many, arguments), options=[YES_OPTION]
)
move_command = OperationCommand(
    "move",
    Store.move_many,
    run=lambda store, arguments: run_confirmed(store.move_many, arguments),
    options=[YES_OPTION],
)
projects_command = click.Group(
    "projects",
    [
        OperationCommand("list", Store.list_projects),
        OperationCommand("rename", Store.rename_project),
        OperationCommand("merge", Store.merge_projects),
    ],
    help="List, rename and merge projects.",
)
tags_command = click.Group(
    "tags",
    [OperationCommand("list", Store.list_tags), OperationCommand("rename", Store.rename_tag)],
    help="List and rename tags.",
)
