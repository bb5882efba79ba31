"""The root command. It imports a subcommand only to run it, which keeps `--help` and hooks fast."""

import warnings
from importlib import import_module
from typing import Any

import click
from click.shell_completion import CompletionItem, get_completion_class

from wellkept.cli.process import run_process
from wellkept.errors import WellkeptError

# Each command's module in this package, and its line in `--help`. The module defines `NAME_command`.
COMMANDS = {
    "save": ("memories", "Save a memory."),
    "recall": ("recall", "Search memories and messages, or list memories."),
    "get": ("memories", "Read a memory, message or offload."),
    "update": ("memories", "Change a memory, keeping the old version."),
    "delete": ("memories", "Delete memories, messages or a channel."),
    "restore": ("memories", "Restore deleted memories, messages or a channel."),
    "timeline": ("memories", "Show a memory's versions and related memories."),
    "offload": ("memories", "Store a large text whole."),
    "share": ("memories", "Give a memory a URL that needs no key."),
    "channels": ("memories", "List channels, or read one."),
    "append": ("memories", "Add a message to a channel."),
    "stats": ("housekeeping", "Count what the store holds."),
    "projects": ("housekeeping", "List, rename and merge projects."),
    "tags": ("housekeeping", "List and rename tags."),
    "tag": ("housekeeping", "Add or remove tags on several memories."),
    "move": ("housekeeping", "Move several memories to a project."),
    "duplicates": ("housekeeping", "Find memories that say the same."),
    "merge": ("housekeeping", "Merge memories into one."),
    "import": ("transfer", "Import conversations and notes."),
    "export": ("transfer", "Write everything out as JSON Lines."),
    "sync": ("sync", "Exchange changes with other machines through a directory."),
    "reindex": ("maintenance", "Import edited files, and embed pending records."),
    "brief": ("memories", "Print what an agent should know at the start."),
    "ask": ("agents", "Answer a question from memory, with a language model."),
    "distill": ("agents", "Turn a channel's new messages into memories."),
    "runs": ("agents", "Start, follow and cancel branches and workers."),
    "setup": ("setup", "Connect wellkept to your MCP clients."),
    "doctor": ("doctor", "Check the store, the model and the clients."),
    "backup": ("maintenance", "Write a consistent copy of the store."),
    "restore-backup": ("maintenance", "Return the store to the state of a backup."),
    "migrate": ("maintenance", "Move the store between SQLite and PostgreSQL."),
    "keys": ("keys", "Create, list and revoke API keys."),
    "users": ("users", "List and erase end users."),
    "serve": ("serve", "Serve MCP, REST and pages over HTTP."),
    "hook": ("hooks", "Handle a client's hook event from standard input."),
    "mcp": ("mcp", "Serve MCP on standard input and output."),
    "completion": ("main", "Print the script that completes commands in a shell."),
}


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = import_module(f"wellkept.cli.{COMMANDS[cmd_name][0]}")
        command: click.Command = getattr(module, f"{cmd_name.replace('-', '_')}_command")
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        return [CompletionItem(name, help=text) for name, (_, text) in COMMANDS.items() if name.startswith(incomplete)]

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except WellkeptError as error:
            raise click.ClickException(str(error)) from None


@click.group("wellkept", cls=Commands)
@click.version_option(package_name="wellkept")
def cli() -> None:
    """Long-term memory for AI agents."""


@click.command("completion")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion_command(shell: str) -> None:
    """Print the script that completes commands in a shell. In ~/.bashrc: eval "$(wellkept completion bash)"."""
    completion = get_completion_class(shell)
    assert completion is not None
    click.echo(completion(cli, {}, "wellkept", "_WELLKEPT_COMPLETE").source())


def main() -> None:
    # Libraries warn of a retired model, for example. Their source locations mean nothing to a user.
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    run_process(lambda: cli(prog_name="wellkept", windows_expand_args=False))
