"""Claude Code's memory files: `~/.claude/projects/<encoded directory>/memory/*.md`."""

import re
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path, PurePath

from wellkept.text.json_values import JsonDict, coerce_object, coerce_text
from wellkept.transcripts.json_lines import parse_entry
from wellkept.validation import normalize_choice

_MEMORY_TYPES = {"user": "identity", "feedback": "feedback", "project": "fact", "reference": "reference"}
_MAX_LOG_LINES = 50
_MAX_LINE_BYTES = 1 << 20
_ENCODED_ROOT = re.compile(r"([A-Za-z])--|-")


def get_memory_type(path: PurePath, properties: JsonDict) -> str | None:
    """Return the memory type for `type` or `metadata.type`, or None if the note is not one of these files."""
    if "memory" not in path.parent.parts[-2:] and properties.keys().isdisjoint(("name", "description", "metadata")):
        return None
    type_name = properties.get("type") or coerce_object(properties.get("metadata")).get("type")
    return _MEMORY_TYPES.get(normalize_choice(coerce_text(type_name)))


def find_log_directory(note_path: PurePath) -> PurePath | None:
    """Return the directory that holds the `memory` directory around `note_path`."""
    return next((parent.parent for parent in note_path.parents[:3] if parent.name == "memory"), None)


def find_working_directory(log_directory: Path) -> str:
    """Return the working directory that `log_directory` belongs to, or "" if it is not one of Claude Code's.

    Claude Code deletes old logs, so the name is decoded if none is left. If that fails too, `log_directory` stands for
    it, so that its notes are not global.
    """
    for log_path in sorted(log_directory.glob("*.jsonl")):
        with suppress(OSError), log_path.open("rb") as file:
            for line in islice(iter(partial(file.readline, _MAX_LINE_BYTES), b""), _MAX_LOG_LINES):
                entry = parse_entry(line) or {}
                if "sessionId" in entry and (directory := coerce_text(entry.get("cwd"))):
                    return directory
    if not (log_directory.parent.name == "projects" and (root := _ENCODED_ROOT.match(log_directory.name))):
        return ""
    root_path = Path(f"{root[1]}:/" if root[1] else "/")
    matches = _decode_path(root_path, log_directory.name[root.end() :])
    return str(matches[0] if len(matches) == 1 else log_directory)


def _decode_path(directory: Path, encoded: str) -> list[Path]:
    """Return the existing directories whose path below `directory` is `encoded`, with "-" for each other character."""
    matches: list[Path] = []
    with suppress(OSError):
        for child in directory.iterdir():
            name = re.sub(r"[^A-Za-z0-9]", "-", child.name)
            if name == encoded and child.is_dir():
                matches.append(child)
            elif encoded.startswith(f"{name}-"):
                matches += _decode_path(child, encoded[len(name) + 1 :])
    return matches
