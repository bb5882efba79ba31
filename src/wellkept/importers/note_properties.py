"""Converts a note's properties to fields of the native format, and to searchable text."""

import json
import re
from datetime import date
from pathlib import PurePath
from typing import Any

from wellkept.domain.constraints import MAX_EXTRA_BYTES, MAX_NESTING
from wellkept.importers.local_dates import parse_named_month_date, parse_numeric_date
from wellkept.text.json_values import JsonDict, coerce_id, coerce_label, coerce_text, join_paragraphs, parse_timestamp
from wellkept.text.secrets import Masker
from wellkept.validation import measure_json_bytes

# These configure an editor or a site generator, and say nothing about the subject.
_PRESENTATION_PROPERTIES = ("cssclass", "cssclasses", "permalink", "layout")
# A Zettelkasten id continues the date with a time.
_NAME_DATE = re.compile(r"(?<![\d.])((?:19|20)\d\d)([-_. ]?)(\d\d)\2(\d\d)(?:(?<=\d{8})T?\d{4}(?:\d\d)?)?(?!\d)")
_DIRECTORY_DATE = re.compile(r"(?:^|/)((?:19|20)\d\d/\d\d/\d\d)$")
_ORG_KEYWORD = re.compile(r"^#\+(title|date|filetags):[ \t]*(.*)", re.IGNORECASE | re.MULTILINE)


def append_properties(body: str, properties: JsonDict) -> str:
    """Return `body` followed by a `name: value` line for each property that has a value."""
    # Masked as a mapping first: in the text, a list or nested value is no longer next to its label.
    masked = Masker().json({name: value for name, value in properties.items() if name not in _PRESENTATION_PROPERTIES})
    lines = (f"{name}: {text}" for name, value in masked.items() if (text := _format_value(value)))
    return join_paragraphs(body, "\n".join(lines))


def limit_extra(properties: JsonDict) -> JsonDict:
    """Return `properties`, or nothing if they exceed the limits of `extra`. The content has them in either case."""
    is_too_deep = _measure_depth(properties) > MAX_NESTING
    return {} if is_too_deep or measure_json_bytes(properties) > MAX_EXTRA_BYTES else properties


def flatten_strings(*values: Any) -> list[str]:
    items = (item for value in values for item in (value if isinstance(value, list) else [value]))
    return [text for item in items if (text := coerce_id(item))]


def parse_tags(value: Any) -> list[str]:
    names = re.split(r",|\s+(?=#)", value) if isinstance(value, str) else flatten_strings(value)
    return [tag for name in names if (tag := coerce_label(name.strip().lstrip("#"), 100))]


def pop_time(properties: JsonDict, *names: str) -> str | None:
    """Remove and return the first ISO 8601 time among `names`. Other forms can be ambiguous, and stay properties."""
    for name in names:
        if "-" in coerce_text(properties.get(name)) and (timestamp := parse_timestamp(properties[name])):
            del properties[name]
            return timestamp
    return None


def parse_path_date(path: PurePath) -> str | None:
    """Return the date in a name such as `2024-03-05.md`, `2025_06_01 Standup.md` or `2024/03/05.md`."""
    day: date | None
    if match := _NAME_DATE.search(path.stem):
        day = parse_numeric_date(f"{match[1]}-{match[3]}-{match[4]}", "ymd")
    elif match := _DIRECTORY_DATE.search(path.with_suffix("").as_posix()):
        day = parse_numeric_date(match[1], "ymd")
    else:
        day = parse_named_month_date(path.stem) if re.search(r"\d{4}$", path.stem) else None
    return parse_timestamp(day.isoformat()) if day else None


def parse_org_keywords(text: str) -> JsonDict:
    """Return an Org file's `#+title`, `#+date` and `#+filetags` as properties."""
    keywords = {name.lower(): value.strip() for name, value in reversed(_ORG_KEYWORD.findall(text))}
    iso_date = re.search(r"\d{4}-\d\d-\d\d", keywords.get("date", ""))
    return {
        "title": keywords.get("title"),
        "tags": re.split(r"[: ]", keywords.get("filetags", "")),
        **({"date": iso_date[0]} if iso_date else {}),
    }


def _format_value(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(filter(None, map(_format_value, value)))
    if isinstance(value, dict):
        return "; ".join(f"{name}: {_format_value(item)}".removesuffix(": ") for name, item in value.items())
    return "" if value is None else coerce_text(value) if isinstance(value, str) else json.dumps(value)


def _measure_depth(value: Any) -> int:
    children = value.values() if isinstance(value, dict) else value if isinstance(value, list) else None
    return 0 if children is None else 1 + max(map(_measure_depth, children), default=0)
