"""The memories and projects in Claude.ai's export. Each text becomes a memory, which a later export revises."""

from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any

from wellkept.importers.external_links import compute_origin
from wellkept.text.json_values import (
    JsonDict,
    coerce_id,
    coerce_label,
    coerce_object,
    coerce_objects,
    coerce_text,
    parse_timestamp,
)

_MEMORY_KEYS = ("conversations_memory", "project_memories", "memory_files")


def matches_format(outline: JsonDict) -> bool:
    is_project = "prompt_template" in outline or (isinstance(outline.get("docs"), list) and "uuid" in outline)
    return (is_project and "name" in outline) or not outline.keys().isdisjoint(_MEMORY_KEYS)


def convert_item(item: JsonDict, export_time: str | None) -> Iterator[JsonDict]:
    """`export_time` dates a text that has no time of its own, so that an older export does not revert a newer one."""
    texts = _iter_project_texts(item) if item.keys().isdisjoint(_MEMORY_KEYS) else _iter_memory_texts(item)
    for key, title, value, timestamps in texts:
        if content := coerce_text(value):
            updated_at = parse_timestamp(timestamps.get("updated_at"))
            created_at = parse_timestamp(timestamps.get("created_at"))
            yield {
                "content": content,
                "title": coerce_label(title),
                "type": "note",
                "source": "Claude.ai",
                "timestamp": created_at or updated_at or export_time,
                "updated_at": updated_at or export_time,
                "stated_at": updated_at,
                "origin": compute_origin(PurePosixPath("claude-ai"), key),
            }


def _iter_memory_texts(item: JsonDict) -> Iterator[tuple[str, str, Any, JsonDict]]:
    """Yield the key, title and text of each memory, and the object that has its timestamps."""
    account_id = coerce_id(item.get("account_uuid"))
    yield f"memory {account_id}", "Claude's memory", item.get("conversations_memory"), item
    for project_id, text in coerce_object(item.get("project_memories")).items():
        yield f"project memory {project_id}", f"Claude's memory of project {project_id[:8]}", text, item
    for index, file in enumerate(coerce_objects(item.get("memory_files"))):
        path = coerce_text(file.get("path")) or f"#{index}"
        yield f"memory file {account_id} {path}", f"Claude's memory: {path.lstrip('/')}", file.get("content"), file


def _iter_project_texts(project: JsonDict) -> Iterator[tuple[str, str, Any, JsonDict]]:
    """As `_iter_memory_texts`. The starter project is Claude.ai's own guide."""
    if project.get("is_starter_project") is True:
        return
    name = coerce_label(project.get("name")) or "Claude project"
    project_id = coerce_id(project.get("uuid")) or name
    yield f"description {project_id}", name, project.get("description"), project
    yield f"instructions {project_id}", f"{name}: instructions", project.get("prompt_template"), project
    for index, document in enumerate(coerce_objects(project.get("docs"))):
        file_name = coerce_text(document.get("filename")) or f"document {index + 1}"
        key = f"document {project_id} {coerce_id(document.get('uuid')) or file_name}"
        yield key, f"{name}: {file_name}", document.get("content"), document
