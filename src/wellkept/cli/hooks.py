"""The `hook` command. `__main__` runs the hook directly if it knows all the options."""

import click

from wellkept.cli.hook_process import MAX_TIMEOUT_SECONDS, exit_hook, run_hook
from wellkept.hooks.forwarding import BRIEFING_TIMEOUT_SECONDS, TIMEOUT_SECONDS


class HookCommand(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.UsageError as error:  # The usual exit status, 2, would make the client discard the user's prompt.
            exit_hook(error.format_message())


@click.command("hook", cls=HookCommand, context_settings={"ignore_unknown_options": True, "allow_extra_args": True})
@click.option("--home", metavar="DIRECTORY", help="The data directory, instead of WELLKEPT_HOME.")
@click.option(
    "--timeout",
    type=click.FloatRange(0, MAX_TIMEOUT_SECONDS, min_open=True),
    metavar="SECONDS",
    help=f"Exit after this time. Default: {BRIEFING_TIMEOUT_SECONDS:g} for the briefing, else {TIMEOUT_SECONDS:g}.",
)
def hook_command(home: str | None, timeout: float | None) -> None:
    """Handle a client's hook event, read as JSON from standard input.

    It injects the briefing and reminders, and stores each finished turn. The exit status is always 0.
    """
    run_hook(home, timeout)
