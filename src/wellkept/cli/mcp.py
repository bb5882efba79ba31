"""The command that MCP clients start. `__main__` starts the server directly if it knows all the options."""

import click

from wellkept.api.tool_selection import DEFAULT_TOOL_SET
from wellkept.api.tools import TOOL_SETS
from wellkept.cli.mcp_process import run_mcp_server


@click.command("mcp")
@click.option(
    "--tools",
    default=DEFAULT_TOOL_SET,
    metavar="SET,...",
    help=f"Of {', '.join(TOOL_SETS)}. Default: {DEFAULT_TOOL_SET}.",
)
@click.option("--directory", metavar="DIRECTORY", help="Take the current project from this directory.")
def mcp_command(tools: str, directory: str | None) -> None:
    """Serve MCP on standard input and output."""
    run_mcp_server(directory, tools)
