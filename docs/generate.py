"""Writes the reference pages and the recorded MCP responses. `make docs` runs it; tests fail when they are stale."""

from pathlib import Path

import click

from wellkept import validation
from wellkept.api.operation import build_flat_schema
from wellkept.api.tools import TOOL_SETS, select_tools
from wellkept.cli.main import cli
from wellkept.core import password_attempts
from wellkept.domain.constraints import (
    MAX_ASSOCIATIONS,
    MAX_BULK_BYTES,
    MAX_CONTENT_BYTES,
    MAX_EXTRA_BYTES,
    MAX_FILE_BYTES,
    MAX_LINES,
    MAX_MARKDOWN_CHARACTERS,
    MAX_NAME_CHARACTERS,
    MAX_NESTING,
    MAX_QUERY_CHARACTERS,
    MAX_TAG_CHARACTERS,
    MAX_TAGS,
)
from wellkept.extraction.save_many import MAX_BATCH_PASSWORDS
from wellkept.hooks import capture, forwarding
from wellkept.http import authentication, limits
from wellkept.importers import json_stream, jsonl, mcp_memory, sources
from wellkept.mcp import recording
from wellkept.operations import get, response_size
from wellkept.settings import Settings
from wellkept.text import front_matter, query
from wellkept.timestamps import SECOND

DOCS = Path(__file__).parent


def format_table(headings, rows):
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join("| " + " | ".join(str(cell).replace("|", "\\|") for cell in line) + " |" for line in lines)


def describe_schema(schema):
    parts = [schema.get("description", "")]
    if "enum" in schema:
        parts.append(f"One of {', '.join(f'`{choice}`' for choice in schema['enum'])}.")
    if schema.get("maximum", 2**31) < 2**20:
        parts.append(f"From {schema.get('minimum', 0)} to {schema['maximum']}.")
    if item_properties := schema.get("items", {}).get("properties"):
        parts.append(f"Each has {', '.join(f'`{name}`' for name in item_properties)}.")
    if "default" in schema:
        default = schema["default"]
        parts.append(f"Default: `{str(default).lower() if isinstance(default, bool) else default}`.")
    return " ".join(parts).strip()


def render_tools_page():
    yield (
        "# MCP tools\n\n`wellkept mcp --tools SET,...` and `/mcp?tools=SET,...` choose the sets; the default is "
        "`memory`. A result comes both as `structuredContent` and as markdown text, and leaves out fields that do not "
        "apply. A failure is a tool error that names the cause. Times are RFC 3339 in UTC."
    )
    for name in TOOL_SETS:
        yield f"## The `{name}` set"
        for tool in select_tools(name).values():
            schema = tool.build_schema()
            yield f"### `{tool.name}`\n\n{tool.description}"
            rows = [
                (
                    f"`{field}`",
                    field_schema["type"] + (", required" if field in schema.get("required", ()) else ""),
                    describe_schema(field_schema),
                )
                for field, field_schema in schema["properties"].items()
            ]
            yield format_table(("Parameter", "Type", ""), rows)
            result_schema = validation.get_type_adapter(tool.operation.result_type).json_schema(mode="serialization")
            variants = [
                result_schema["$defs"][reference["$ref"].rpartition("/")[2]]
                for reference in result_schema.get("anyOf", ())
            ]
            for variant in variants or [result_schema]:
                yield f"Returns {', '.join(f'`{field}`' for field in variant['properties'])}."


def render_command_sections(command, parent):
    for name in command.list_commands(parent):
        subcommand = command.get_command(parent, name)
        ctx = click.Context(subcommand, parent, name, terminal_width=116, max_content_width=116)
        yield f"## `{ctx.command_path}`\n\n```text\n{subcommand.get_help(ctx)}\n```"
        if isinstance(subcommand, click.Group):
            yield from render_command_sections(subcommand, ctx)


def render_cli_page():
    yield "# Commands\n\n`--json` prints the same object as the MCP tool. A failure exits with 1, a usage error with 2."
    yield from render_command_sections(cli, click.Context(cli, info_name="wellkept"))


def render_settings_page():
    yield (
        "# Settings\n\nEach can be set in `config.toml` in the data directory, or as a variable, which wins: "
        "`files_dir` is `WELLKEPT_FILES_DIR`. `home` is a variable only. "
        "`MEMO_SAVE_EXTRACT` sets the default of `extract`."
    )
    yield format_table(
        ("Setting", ""),
        [
            (f"`{n}`", describe_schema(field_schema))
            for n, field_schema in build_flat_schema(Settings)["properties"].items()
        ],
    )


def render_limits_page():
    def format_size(count):
        return f"{count >> 20:,} MiB" if count % 2**20 == 0 else f"{count:,} bytes"

    def format_characters(count):
        return f"{count:,} characters"

    rows = {
        "A memory's content": format_size(MAX_CONTENT_BYTES),
        "… in `memo_save` or a markdown file": format_characters(MAX_MARKDOWN_CHARACTERS),
        "A message, offload or imported note": format_size(MAX_BULK_BYTES),
        "A title, source, topic, project, channel, sender, ref or user id": format_characters(MAX_NAME_CHARACTERS),
        "Tags": f"{MAX_TAGS}, of {format_characters(MAX_TAG_CHARACTERS)} each",
        "`extra`": f"{format_size(MAX_EXTRA_BYTES)}, nested {MAX_NESTING} deep",
        "Links in one save or update": MAX_ASSOCIATIONS,
        "Lines or messages in one call": f"{MAX_LINES:,}",
        "A batch of `save_many`": f"{MAX_LINES:,} memories, {format_size(MAX_BULK_BYTES)} of content "
        f"and {MAX_BATCH_PASSWORDS} passwords",
        "A markdown file": f"{format_size(MAX_FILE_BYTES)}; its front matter "
        + format_characters(front_matter.MAX_FRONT_MATTER_CHARACTERS),
        "An imported line": format_characters(jsonl.MAX_LINE_CHARACTERS),
        "One conversation of an imported document": f"{format_characters(json_stream.MAX_ITEM_CHARACTERS)}, "
        f"nested {json_stream.MAX_DEPTH} deep",
        "The MCP memory server's file": format_size(mcp_memory.MAX_GRAPH_BYTES),
        "A zip's expansion": f"{format_size(sources.FREE_EXPANSION_BYTES)}, "
        f"or {sources.MAX_EXPANSION} times its size if more",
        "An HTTP request": f"{format_size(limits.MAX_BODY_BYTES)}; a form {format_size(limits.MAX_FORM_BYTES)}; "
        f"without a key {format_size(limits.MAX_ANONYMOUS_BODY_BYTES)}",
        "Requests of one key to one server": f"{Settings.rate_limit:,} a second (`rate_limit`); "
        "without a key, a tenth of that for each address",
        "Wrong guesses at a memory's password": f"{password_attempts.MAX_PASSWORD_ATTEMPTS} "
        f"in {password_attempts.PASSWORD_ATTEMPT_WINDOW // SECOND} seconds",
        "Passwords sent by one caller": f"{authentication.PASSWORD_BURST} at once, "
        f"then {authentication.PASSWORDS_PER_SECOND} a second",
        "A hook event": format_size(forwarding.MAX_EVENT_BYTES),
    }
    shortened = {
        "A query": f"Its first {format_characters(MAX_QUERY_CHARACTERS)} are read, "
        f"with up to {query.MAX_OPERATORS} phrases and exclusions",
        "A recall of up to 10 hits": format_size(response_size.DEFAULT_RESPONSE_BYTES),
        "Any other recall, transcript or timeline": format_size(response_size.MAX_RESPONSE_BYTES),
        "A page of `memory_get`": format_size(get.PAGE_BYTES),
        "Each part of a long message that a hook captures": format_characters(capture.MAX_MESSAGE_CHARACTERS),
    }
    yield (
        "# Limits\n\nInput past a limit is refused with a message that names it, and nothing is stored. The last rows "
        "are shortened instead. [Branches and workers](agents.md) have limits of their own."
    )
    yield format_table(
        ("What", "Limit", "Past it"),
        [*((*row, "refused") for row in rows.items()), *((*row, "shortened") for row in shortened.items())],
    )


def render_pages():
    renderers = {
        "tools.md": render_tools_page,
        "cli.md": render_cli_page,
        "settings.md": render_settings_page,
        "limits.md": render_limits_page,
    }
    notice = "<!-- Written by docs/generate.py. Change the code, and run `make docs`. -->"
    return {DOCS / name: "\n\n".join([notice, *render()]) + "\n" for name, render in renderers.items()}


if __name__ == "__main__":
    for path, text in render_pages().items():
        path.write_text(text, encoding="utf-8", newline="\n")
    recording.save_recording(recording.create_recording(recording.list_installed_versions()), recording.PACKAGED_PATH)
