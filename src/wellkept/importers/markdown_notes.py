"""Notes in Markdown, Org or plain text. Each becomes a memory, and each wikilink a link."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any
from urllib.parse import unquote

from wellkept.domain.constraints import MAX_BULK_BYTES, MAX_NAME_CHARACTERS, MAX_TAGS
from wellkept.domain.records import MEMORY_TYPES, RELATIONS
from wellkept.errors import InvalidInput
from wellkept.file_sync.file_format import OVERRIDE_PREFIX
from wellkept.importers import claude_code_memory
from wellkept.importers.external_links import build_link_line, compute_origin, parse_relation
from wellkept.importers.note_properties import (
    append_properties,
    flatten_strings,
    limit_extra,
    parse_org_keywords,
    parse_path_date,
    parse_tags,
    pop_time,
)
from wellkept.importers.parse_results import ParseFailure
from wellkept.importers.sources import MARKDOWN_SUFFIXES, Source
from wellkept.text.front_matter import (
    decode_text,
    extract_wikilinks,
    parse_document,
    remove_code_fences,
    trim_blank_lines,
)
from wellkept.text.json_values import JsonDict, coerce_id, coerce_label, coerce_object, coerce_text, parse_timestamp
from wellkept.text.normalization import normalize_text
from wellkept.validation import normalize_choice, parse_uuid

# The field of each property that a memory store writes.
_STORE_FIELDS = {name: name for name in ("project", "source", "author", "channel_id", "done", "support")}
_STORE_FIELDS |= {"repository": "project_identity", "stated": "stated_at"}
_BOOKKEEPING_PROPERTIES = ("version", "verbatim", "restored", *RELATIONS)
_RELATION = re.compile(r"^[ \t]*[-*] ([A-Za-z][\w -]{0,40}) (\[\[[^\[\]\n]+\]\])", re.MULTILINE)
_FILE_LINK = re.compile(r"\]\(([^()\s:#]+)\.md(?:#[^()\s]*)?\)")


@dataclass(frozen=True)
class _PendingLink:
    file_name: str
    path: PurePath
    relation: str
    target_name: str


class MarkdownNoteReader:
    """Reads notes one by one, and indexes their names, as a link can point to a note that is read later."""

    def __init__(self) -> None:
        self._paths_by_suffix: dict[str, PurePath] = {}  # By each trailing part of the path. The first note wins.
        self._paths_by_title: dict[str, PurePath] = {}
        self._pending_links: list[_PendingLink] = []
        self._ids: set[str] = set()

    def read_note(self, source: Source, project_fields: JsonDict) -> Iterator[JsonDict | ParseFailure]:
        """`project_fields` apply unless the note is a memory file of wellkept's, or names its project."""
        if source.size > MAX_BULK_BYTES:
            raise InvalidInput(f"The note has {source.size:,} bytes, and the limit is {MAX_BULK_BYTES:,}. Split it.")
        with source.open() as file:
            text = decode_text(file.read())
        properties, body = parse_org_keywords(text) if source.suffix == ".org" else {}, trim_blank_lines(text)
        try:
            if source.suffix in MARKDOWN_SUFFIXES:
                properties, body = parse_document(text)
        except InvalidInput as error:
            yield ParseFailure(f"{error} The note is imported as plain text.")
        properties, overridden = _apply_overrides(properties)
        self._index_note(source, properties, body)
        memory = self._build_memory(source, properties, overridden, body)
        yield memory if memory.get("project") or _is_memory_file(properties) else memory | project_fields

    def resolve_links(self) -> Iterator[tuple[str, JsonDict]]:
        """Yield each link whose target was read, with the name of the file that holds it."""
        for link in self._pending_links:
            sibling_name = _normalize_name(os.path.normpath(link.path.parent / link.target_name))
            name = _normalize_name(link.target_name)
            target_path = self._paths_by_suffix.get(sibling_name) or self._paths_by_suffix.get(name)
            if target_path := target_path or self._paths_by_title.get(name):
                origins = compute_origin(link.path), compute_origin(target_path)
                yield link.file_name, build_link_line(origins[0], link.relation, origins[1])

    def _build_memory(self, source: Source, properties: JsonDict, overridden: JsonDict, body: str) -> JsonDict:
        """Properties that have no field go to `extra`, and to the end of the content, where recall finds them."""
        remaining = dict(properties)
        title = coerce_label(remaining.pop("title", None)) or coerce_label(source.path.stem)
        created_at = pop_time(remaining, "created", "created_at", "date") or parse_path_date(source.path)
        updated_at = pop_time(remaining, "updated", "modified")
        tags = parse_tags(remaining.get("tags"))
        if len(tags) <= MAX_TAGS and not isinstance(remaining.get("tags"), dict):
            remaining.pop("tags", None)
        memory = {
            "title": title,
            "type": _pop_type(source.path, remaining),
            "tags": tags[:MAX_TAGS],
            "importance": remaining.pop("importance") if _is_fraction(remaining.get("importance")) else None,
            "timestamp": created_at or updated_at or parse_timestamp(source.mtime),
            "stated_at": updated_at,
            "updated_at": parse_timestamp(source.mtime),
            "ref": coerce_text(source.relative_path)[-MAX_NAME_CHARACTERS:],
            "origin": compute_origin(source.path),
        }
        # Only a memory store writes UUIDs. Elsewhere, a property such as `project` has another meaning.
        if id_ := parse_uuid(coerce_id(remaining.get("id"))):
            del remaining["id"]
            memory["id"] = None if id_ in self._ids else id_  # A copy of a file is a separate note.
            self._ids.add(id_)
            memory |= _pop_store_fields(remaining)
        extra = coerce_object(remaining.pop("extra")) if isinstance(remaining.get("extra"), dict) else {}
        remaining |= overridden
        content = body if _is_memory_file(properties) else append_properties(body, remaining | extra)
        return memory | {"content": content or title, "extra": limit_extra(remaining | extra)}

    def _index_note(self, source: Source, properties: JsonDict, body: str) -> None:
        parts = _normalize_name(str(source.path.with_suffix(""))).split("/")
        for start in {0, *range(max(len(parts) - source.relative_path.count("/") - 1, 0), len(parts))}:
            self._paths_by_suffix.setdefault("/".join(parts[start:]), source.path)
        for name in flatten_strings(*(properties.get(key) for key in ("title", "permalink", "aliases"))):
            self._paths_by_title.setdefault(_normalize_name(name), source.path)
        prose = remove_code_fences(body)
        relations = dict.fromkeys((*extract_wikilinks(body), *map(unquote, _FILE_LINK.findall(prose))), "related_to")
        for label, value in (*_RELATION.findall(prose), *properties.items()):
            relations |= dict.fromkeys(_extract_targets(value), parse_relation(label))
        relations |= dict.fromkeys(_extract_targets(properties.get("updates")), "updates")
        self._pending_links += (
            _PendingLink(source.name, source.path, relation, name) for name, relation in relations.items()
        )


def _apply_overrides(properties: JsonDict) -> tuple[JsonDict, JsonDict]:
    """Replace `type` by `wellkept_type`, and so on. Also return the user's values that this replaced."""
    overrides = {
        name.removeprefix(OVERRIDE_PREFIX): value
        for name, value in properties.items()
        if name.startswith(OVERRIDE_PREFIX)
    }
    plain = {name: value for name, value in properties.items() if not name.startswith(OVERRIDE_PREFIX)}
    return plain | overrides, {name: value for name, value in plain.items() if name in overrides}


def _is_memory_file(properties: JsonDict) -> bool:
    """Return whether wellkept wrote the file, whose body is then the memory's exact content."""
    return {"version", "importance", "created"} <= properties.keys() and bool(
        parse_uuid(coerce_id(properties.get("id")))
    )


def _pop_type(path: PurePath, properties: JsonDict) -> str:
    """A type that is not a memory type stays a property."""
    type_name = normalize_choice(coerce_text(properties.get("type")))
    if type_name in MEMORY_TYPES:
        del properties["type"]
        return type_name
    return claude_code_memory.get_memory_type(path, properties) or "note"


def _pop_store_fields(properties: JsonDict) -> JsonDict:
    fields = {field: properties.pop(name) for name, field in _STORE_FIELDS.items() if name in properties}
    for name in _BOOKKEEPING_PROPERTIES:
        properties.pop(name, None)
    return fields


def _is_fraction(value: Any) -> bool:
    return type(value) in (int, float) and 0 <= value <= 1


def _extract_targets(value: Any) -> list[str]:
    return [name for text in flatten_strings(value) for name in extract_wikilinks(text)]


def _normalize_name(name: str) -> str:
    return normalize_text(name).replace("\\", "/").strip("/").casefold()
