"""Runs a bulk operation after the user has seen what it selects."""

import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import fields

import click

from wellkept.cli.commands import Arguments
from wellkept.cli.output import print_text
from wellkept.errors import InvalidInput
from wellkept.operations.selection import BulkResult, Selection

YES_OPTION = click.Option(["--yes", "-y"], is_flag=True, help="Change several memories without asking.")

_SELECTION_NAMES = frozenset(field.name for field in fields(Selection))


def has_filters(arguments: Arguments) -> bool:
    return not (_SELECTION_NAMES - {"memory_ids"}).isdisjoint(arguments)


def run_confirmed(method: Callable[..., BulkResult], arguments: Arguments) -> BulkResult:
    """Unless `yes` is set, show a dry run and ask. Only the memories that were counted are then changed."""
    is_confirmed = arguments.pop("yes")
    for name in _SELECTION_NAMES:
        if arguments.get(name) == "":  # Usually an unset shell variable. Ignoring it would widen the selection.
            raise InvalidInput(f"The filter '{name}' is empty.")
    if is_confirmed or arguments.get("dry_run"):
        return method(**arguments)
    preview = method(**arguments, dry_run=True)
    if not preview.count:
        return preview
    with redirect_stdout(sys.stderr):
        print_text(preview.markdown())
    try:
        click.confirm("Continue?", abort=True, err=True)
    except click.Abort:
        raise InvalidInput("Nothing was changed. `--yes` skips the question.") from None
    return method(preview.memory_ids, **{name: arguments[name] for name in arguments.keys() - _SELECTION_NAMES})
