"""Records as callers see them."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import TypedDict

from wellkept.core.context import Context
from wellkept.core.server_address import get_base_url
from wellkept.domain.importance import compute_record_importance
from wellkept.domain.links import get_successor_links
from wellkept.domain.records import Link, Record
from wellkept.text.markdown import format_preview, format_quote, get_title
from wellkept.timestamps import format_rfc3339, to_datetime


@dataclass(frozen=True)
class UpdatedBy:
    id: str
    automatic: bool


@dataclass(frozen=True, kw_only=True)
class Entry:
    """The fields that every view of a record has."""

    id: str
    title: str
    content: str
    memory_type: str
    importance: float  # After decay and use.
    created_at: datetime
    tags: Sequence[str]
    url: str
    project: str | None = None
    ref: str | None = None
    channel_id: str | None = None
    sender: str | None = None
    done: bool = False
    truncated: bool = False
    updated_by: UpdatedBy | None = None
    contradicts: Sequence[str] = ()

    def facts(self) -> list[str]:
        """Return its metadata, as short phrases."""
        optional = {"project": self.project, "channel": self.channel_id, "from": self.sender, "ref": self.ref}
        return [
            self.memory_type,
            format_rfc3339(self.created_at),
            f"importance {self.importance:.2f}",
            *(f"{name} {format_preview(value)}" for name, value in optional.items() if value),
            *([f"tags {format_preview(', '.join(self.tags), 400)}"] if self.tags else []),
        ]

    def warnings(self) -> list[str]:
        """Return what a reader must know before relying on it."""
        notes = (["done"] if self.done else []) + [f"contradicts {other}" for other in self.contradicts]
        if self.updated_by:
            reason = "probably superseded by" if self.updated_by.automatic else "superseded by"
            notes.append(f"{reason} {self.updated_by.id}")
        return notes


@dataclass(frozen=True, kw_only=True)
class Message:
    id: str
    role: str
    sender: str
    content: str
    timestamp: datetime
    ref: str | None = None
    truncated: bool = False

    def markdown(self) -> str:
        more = f", shortened: get {self.id} for all of it" if self.truncated else ""
        heading = f"**{format_preview(self.sender)}** ({self.role}, {format_rfc3339(self.timestamp)}{more})"
        return f"{heading}\n{format_quote(self.content)}"


_MAX_CONTRADICTIONS = 10


class EntryFields(TypedDict):
    id: str
    title: str
    memory_type: str
    importance: float
    created_at: datetime
    tags: Sequence[str]
    url: str
    project: str | None
    ref: str | None
    channel_id: str | None
    sender: str | None
    done: bool
    updated_by: UpdatedBy | None
    contradicts: Sequence[str]


def build_record_url(ctx: Context, record: Record) -> str:
    path = f"s/{record.share_token}" if record.share_token else f"m/{record.id}"
    return f"{get_base_url(ctx.engine.settings)}/{path}"


def build_entry_fields(ctx: Context, record: Record, links: Sequence[Link], now: int) -> EntryFields:
    """Return the fields of an Entry, except `content` and `truncated`. `links` come from `resolve_link_directions`."""
    successors = get_successor_links(links)
    contradicted = dict.fromkeys(link.other_id for link in links if link.relation == "contradicts")
    return {
        "id": record.id,
        "title": get_title(record),
        "memory_type": record.type,
        "importance": compute_record_importance(record, now),
        "created_at": to_datetime(record.created_at),
        "tags": record.tags,
        "url": build_record_url(ctx, record),
        "project": record.project,
        "ref": record.ref,
        "channel_id": record.channel_id,
        "sender": record.sender,
        "done": record.done,
        "updated_by": UpdatedBy(successors[0].other_id, successors[0].automatic) if successors else None,
        "contradicts": tuple(contradicted)[:_MAX_CONTRADICTIONS],
    }


def build_message_view(record: Record, max_length: int) -> Message:
    return Message(
        id=record.id,
        role=record.role or "user",
        sender=record.sender or record.role or "user",
        content=record.content[:max_length],
        timestamp=to_datetime(record.created_at),
        ref=record.ref,
        truncated=len(record.content) > max_length,
    )
