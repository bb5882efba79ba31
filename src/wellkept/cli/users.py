"""Commands for end users."""

import sys

import click

from wellkept.api.operations.users import DELETE_USER, LIST_USERS
from wellkept.cli.commands import Arguments, OperationCommand


def _confirm_erasure(arguments: Arguments) -> Arguments:
    if not arguments.pop("yes") and "user" in arguments and sys.stdin.isatty():
        click.confirm(f"Erase the user {arguments['user']!r} permanently?", abort=True, err=True)
    return arguments


_yes_option = click.Option(["--yes", "-y"], is_flag=True, help="Do not ask for confirmation on a terminal.")

users_command = click.Group(
    "users",
    [
        OperationCommand("list", LIST_USERS),
        OperationCommand("delete", DELETE_USER, prepare=_confirm_erasure, options=[_yes_option]),
    ],
    help="List and erase end users. WELLKEPT_USER selects one for every other command.",
)
