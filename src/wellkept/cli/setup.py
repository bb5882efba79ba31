"""The `setup` command, which connects clients."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import click

from wellkept.api.store import open_store
from wellkept.cli.commands import json_option
from wellkept.cli.output import print_result, print_text
from wellkept.client_config.config_file import ConfigFile
from wellkept.client_config.installer import connect_client, disconnect_client
from wellkept.client_config.launch_command import detect_launch_command, list_shell_only_settings
from wellkept.client_config.registry import Client, get_known_clients
from wellkept.embedding.loader import create_loaders
from wellkept.errors import InvalidInput, WellkeptError
from wellkept.settings import Settings, load_settings
from wellkept.validation import describe_unknown_name

_ALIASES = {
    "agy": "antigravity",
    "claude": "claude-code",
    "code": "vscode",
    "copilot-cli": "copilot",
    "gemini-cli": "gemini",
    "github-copilot": "copilot",
    "vs-code": "vscode",
}
_MODEL_DOWNLOAD_TIMEOUT = 3600


@dataclass
class Change:
    client: str
    path: Path
    diff: str
    written: bool = False
    backup: Path | None = None


@dataclass
class SetupReport:
    changes: list[Change]
    notes: list[str]
    problems: list[str] = field(default_factory=list)

    def markdown(self) -> str:
        lines = [
            f"Wrote {change.path}." + (f" The backup is {change.backup}." if change.backup else "")
            for change in self.changes
            if change.written
        ]
        return "\n".join([*lines, *self.notes])


@click.command("setup")
@click.argument(
    "names", nargs=-1, metavar="[CLIENT]...", shell_complete=lambda _ctx, _param, prefix: _complete_client_names(prefix)
)
@click.option("--remove", is_flag=True, help="Remove wellkept from the clients' settings. Memories are kept.")
@click.option("--hooks/--no-hooks", default=True, help="Also capture and recall automatically. Default: yes.")
@click.option("--dry-run", is_flag=True, help="Print the changes without making them.")
@click.option("--yes", "-y", is_flag=True, help="Skip the confirmation, as without a terminal.")
@json_option
def setup_command(names: Sequence[str], remove: bool, hooks: bool, dry_run: bool, yes: bool, as_json: bool) -> None:
    """Connect the named clients, or all installed ones, and download the embedding model.

    CLIENT is antigravity, claude-code, claude-desktop, codex, copilot, cursor, gemini, opencode or vscode. Each file is
    backed up, and keeps its other settings and its comments.
    """
    report = SetupReport([], [])
    settings = None if remove else load_settings()
    plans = _plan_changes(_select_clients(names, report), settings, hooks, report)
    if not as_json:
        for change in report.changes:
            print_text(f"{change.path}\n{change.diff}\n")
    if dry_run:
        report.notes.append("This was a dry run: nothing was changed.")
    else:
        if report.changes and not yes and sys.stdin.isatty():
            click.confirm("Make these changes?", default=True, abort=True, err=True)
        _apply_changes(plans, report, is_removal=remove)
        if settings:
            _prepare_store_and_model(settings, report)
    print_result(report, as_json=as_json)
    for message in report.problems:
        click.echo(f"Error: {message}", err=True)
    if report.problems:
        sys.exit(1)


def _complete_client_names(prefix: str) -> list[str]:
    return [name for name in get_known_clients() if name.startswith(prefix)]


def _select_clients(names: Sequence[str], report: SetupReport) -> list[Client]:
    clients = get_known_clients()
    normalized_names = ["-".join(name.lower().replace("_", " ").split()) for name in names]
    requested_names = dict.fromkeys(_ALIASES.get(name, name) for name in normalized_names)
    for name in requested_names.keys() - clients.keys():
        raise InvalidInput(f"{describe_unknown_name(name, clients)} `wellkept setup --help` lists the clients.")
    selected_clients = [
        client for name, client in clients.items() if (name in requested_names if names else client.is_installed)
    ]
    if not selected_clients:
        report.notes.append(f"No client was found. Name one of {', '.join(clients)}.")
    return selected_clients


Plan = tuple[Client, list[tuple[ConfigFile, Change]]]


def _plan_changes(clients: Sequence[Client], settings: Settings | None, hooks: bool, report: SetupReport) -> list[Plan]:
    """Plan the removal if `settings` is None. An unreadable file of one client does not affect the others."""
    plans = []
    for client in clients:
        try:
            files = (
                connect_client(client, detect_launch_command(settings), hooks=hooks)
                if settings
                else disconnect_client(client)
            )
        except WellkeptError as error:
            report.problems.append(f"{client.title} was not changed. {error}")
            continue
        planned_paths = {change.path for change in report.changes}  # VS Code and Copilot CLI share their files.
        has_changes, files = bool(files), [file for file in files if file.path not in planned_paths]
        changes = [Change(client.name, file.path, file.format_diff()) for file in files]
        report.changes += changes
        if has_changes:
            plans.append((client, list(zip(files, changes, strict=True))))
        else:
            report.notes.append(f"{client.title} is {'already' if settings else 'not'} connected.")
    return plans


def _apply_changes(plans: Sequence[Plan], report: SetupReport, *, is_removal: bool) -> None:
    for client, changes in plans:
        try:
            for file, change in changes:
                change.backup, change.written = file.save(), True
        except WellkeptError as error:
            report.problems.append(f"{client.title} is only partly configured. {error}")
        else:
            state = "disconnected." if is_removal else f"connected. {client.next_step}"
            report.notes.append(f"{client.title} is {state}")


def _prepare_store_and_model(settings: Settings, report: SetupReport) -> None:
    """Create the store and download the model, which would otherwise delay the first conversation."""
    if names := list_shell_only_settings():
        report.notes.append(
            f"Clients may not see your shell's {', '.join(names)}. Set them in {settings.home / 'config.toml'}."
        )
    if settings.url:
        return
    try:
        open_store(settings, None).close()
    except WellkeptError as error:
        report.problems.append(str(error))
    loader, *other_loaders = create_loaders(settings.model, _MODEL_DOWNLOAD_TIMEOUT)
    if loader.get_model():
        report.problems += [
            f"Judging or capturing waits, as {other.error_message}. Run `wellkept setup` to try again."
            for other in other_loaders
            if other.get_model() is None
        ]
        report.notes.append(
            "The embedding model is ready. To import earlier conversations, run `wellkept import PATH`."
        )
    else:
        report.problems.append(
            f"Recall will use words only, as {loader.error_message}. Run `wellkept setup` to try again."
        )
