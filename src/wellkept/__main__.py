"""The `wellkept` command. Invocations that a client waits for are dispatched here, before click is imported."""

import sys

from wellkept.cli.process import run_process


def main() -> None:
    match sys.argv[1:]:
        case ["mcp", *arguments] if (options := _parse_options(arguments, {"--tools", "--directory"})) is not None:
            from wellkept.api.tool_selection import DEFAULT_TOOL_SET
            from wellkept.cli.mcp_process import run_mcp_server

            run_process(lambda: run_mcp_server(options.get("--directory"), options.get("--tools", DEFAULT_TOOL_SET)))
        case ["hook", *arguments] if (hook_options := _parse_hook_options(arguments)) is not None:
            from wellkept.cli.hook_process import run_hook

            run_process(lambda: run_hook(*hook_options))
        case _:
            from wellkept.cli.main import main as run_cli

            run_cli()


def _parse_hook_options(arguments: list[str]) -> tuple[str | None, float | None] | None:
    """Return `--home` and `--timeout`, or None if `arguments` are invalid."""
    from wellkept.cli.hook_process import MAX_TIMEOUT_SECONDS

    if (options := _parse_options(arguments, {"--home", "--timeout"})) is None:
        return None
    try:
        timeout = float(options["--timeout"]) if "--timeout" in options else None
    except ValueError:
        return None
    return (options.get("--home"), timeout) if timeout is None or 0 < timeout <= MAX_TIMEOUT_SECONDS else None


def _parse_options(arguments: list[str], names: set[str]) -> dict[str, str] | None:
    """Parse `NAME VALUE` and `NAME=VALUE` for `names`. Return None for anything else, which click then handles."""
    options = {}
    remaining = iter(arguments)
    for argument in remaining:
        name, equals, inline_value = argument.partition("=")
        value = inline_value if equals else next(remaining, None)
        if name not in names or value is None:
            return None
        options[name] = value
    return options


if __name__ == "__main__":
    main()
