"""Detects a file's format, mostly from its content."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice

from wellkept.domain.records import MEMORY_TYPES
from wellkept.errors import InvalidInput
from wellkept.importers import claude_ai_memory, mcp_memory, telegram, whatsapp
from wellkept.importers.json_stream import read_items, read_outline
from wellkept.importers.jsonl import parse_json_line
from wellkept.importers.parse_results import ParseFailure
from wellkept.importers.skip_rules import TABLE_SUFFIXES
from wellkept.importers.sources import NOTE_SUFFIXES, TEXT_SUFFIXES, Source
from wellkept.text.json_values import JsonDict, coerce_object
from wellkept.transcripts.formats import MATCHERS

KNOWN_FORMATS = (
    "wellkept's own JSON Lines; logs of Claude Code, Codex, Gemini CLI, Copilot and Cursor; exports of ChatGPT, "
    "Claude.ai, Slack, Telegram (JSON) and WhatsApp; DiscordChatExporter's JSON; the MCP memory server's file; mem0's "
    "JSON; CSV with a header (.csv, .tsv); and notes (.md, .txt, .org)"
)

_HEAD_CHARACTERS = 1 << 20
_SAMPLE_ITEM_COUNT = 20
_EMPTY_DOCUMENT = re.compile(r'\s*(\[\s*\]|\{\s*"results"\s*:\s*\[\s*\]\s*\})?\s*')


@dataclass(frozen=True)
class Format:
    name: str
    is_line_based: bool = False
    key: str | None = None  # The key of the array that holds the items.
    outline: JsonDict = field(default_factory=dict)


def _is_native(entry: JsonDict) -> bool:
    return "content" in entry or isinstance(entry.get("channel"), str) or entry.keys() == {"purged"}


_ENTRY_MATCHERS: dict[str, Callable[[JsonDict], bool]] = {
    **MATCHERS,
    "graph": mcp_memory.matches_format,
    "native": _is_native,
}
_FORMATS_BY_KEY = {
    "mapping": Format("chatgpt"),
    "chat_messages": Format("claude-ai"),
    "guild": Format("discord", key="messages"),
    "results": Format("mem0", key="results"),
}


def detect_format(source: Source, *, is_explicit: bool) -> Format | None:
    """`is_explicit` is False for a file found in a directory, which must match the native format more strictly."""
    if source.suffix in TABLE_SUFFIXES:
        return Format("table", is_line_based=True)
    with source.open_text(errors="replace") as text:
        head = text.read(_HEAD_CHARACTERS)
    is_text = source.suffix in TEXT_SUFFIXES
    note_format = Format("note") if source.suffix in NOTE_SUFFIXES else None
    if _EMPTY_DOCUMENT.fullmatch(head) and len(head) < _HEAD_CHARACTERS and is_explicit and not note_format:
        return Format("native", key="results") if head.strip() else Format("native", is_line_based=True)
    head = head.lstrip()
    if (is_text or not note_format) and whatsapp.matches_format(source, head):
        return Format("whatsapp", is_line_based=True)
    outline: JsonDict = {}
    with suppress(InvalidInput):
        outline = read_outline(source, _FORMATS_BY_KEY) if head.startswith(("{", "[")) else {}
    if note_format and not ((is_explicit and outline) or (is_text and (outline or head.startswith("{")))):
        return note_format
    file_format = (
        _detect_document_format(source, outline)
        or _detect_entry_format(head, outline, is_explicit=is_explicit)
        or note_format
    )
    if file_format is None and is_explicit and source.suffix == ".json":
        read_outline(source, ())  # If the cause is a syntax error, this raises it.
    return file_format


def _detect_entry_format(head: str, outline: JsonDict, *, is_explicit: bool) -> Format | None:
    """Detect JSON Lines, or an array of the same entries, from the first entry that has a known form."""
    first_line, newline, _ = head.partition("\n")
    is_line_based = not outline or not (
        head[0] == "[" or (newline and isinstance(parse_json_line(first_line), ParseFailure))
    )
    lines = (line for line in head.split("\n") if is_line_based and line.startswith(("{", " {")))
    for entry in (outline, *(coerce_object(parse_json_line(line)) for line in lines)):
        if name := _match_entry(entry):
            is_strict_match = is_line_based and (isinstance(entry.get("content"), str) or "purged" in entry)
            return Format(name, is_line_based) if is_explicit or is_strict_match or name != "native" else None
    return None


def _match_entry(entry: JsonDict) -> str | None:
    if "content" in entry and entry.get("type") in MEMORY_TYPES:
        return "native"
    return next((name for name, matches in _ENTRY_MATCHERS.items() if matches(entry)), None)


def _detect_document_format(source: Source, outline: JsonDict) -> Format | None:
    if "content" in outline:
        return None
    file_format = next(
        (value for key, value in _FORMATS_BY_KEY.items() if isinstance(outline.get(key), dict | list)), None
    )
    if file_format and file_format.name == "mem0":
        items = islice(read_items(source, "results"), _SAMPLE_ITEM_COUNT)
        return file_format if any("memory" in coerce_object(item) for _, item in items) else None
    if isinstance(outline.get("memory"), str) and "id" in outline:
        return Format("mem0")
    if "ts" in outline and (outline.get("type") == "message" or {"text", "user"} <= outline.keys()):
        return Format("slack")
    if file_format is None and telegram.matches_format(outline):
        return Format("telegram", outline=outline)
    if file_format is None and claude_ai_memory.matches_format(outline):
        return Format("claude-ai-memory")
    return file_format
