"""Reads one record, at its current or an earlier version, with its links."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field, replace
from datetime import datetime
from typing import Annotated, Any

from wellkept.core.context import Context
from wellkept.core.encryption import decrypt_with_key, decrypt_with_password
from wellkept.core.lookup import find_record
from wellkept.core.password_attempts import limit_password_attempts
from wellkept.core.record_writer import open_writer
from wellkept.core.result_ranking import attach_links
from wellkept.domain.constraints import Count, MemoryId, Password
from wellkept.domain.records import Link, Record
from wellkept.errors import Conflict, Forbidden, InvalidInput, NotFound, Unavailable
from wellkept.operations.views import Entry, Message, build_entry_fields, build_message_view
from wellkept.storage import channels, records
from wellkept.storage.database import Transaction
from wellkept.text.markdown import format_preview, get_title
from wellkept.timestamps import format_rfc3339, to_datetime
from wellkept.validation import Arguments, describe_field, measure_json_bytes

PAGE_BYTES = 24_000
MAX_DISPLAYED_LINKS = 50
_NEIGHBOUR_COUNT = 2
_MAX_NEIGHBOUR_LENGTH = 600


@dataclass(frozen=True)
class Get(Arguments):
    memory_id: MemoryId
    _: KW_ONLY
    version: Annotated[int | None, describe_field("Default: the current one.", ge=1, lt=2**31)] = None
    offset: Annotated[Count, describe_field("The character to start at: the last page's next_offset.")] = 0
    paged: Annotated[bool, describe_field("Return long content a page at a time.")] = False
    password: Annotated[Password | None, describe_field("Its password, if it has one.")] = field(
        default=None, repr=False
    )


@dataclass(frozen=True, kw_only=True)
class Linked:
    """A link, identified by the memory at its other end."""

    target_id: str
    relation_type: str
    weight: float
    direction: str  # "outgoing" if this memory is the subject: this one `updates` the other.
    automatic: bool
    title: str

    def markdown(self) -> str:
        other = f"{self.target_id} ({self.title})"
        ends = ("this", other) if self.direction == "outgoing" else (other, "this")
        origin = ", automatic" if self.automatic else ""
        return f"- {ends[0]} {self.relation_type} {ends[1]}, weight {self.weight:g}{origin}"


@dataclass(frozen=True, kw_only=True)
class Memory(Entry):
    given_importance: float
    version: int
    updated_at: datetime
    support: int
    access_count: int
    visibility: str
    extra: Mapping[str, Any]
    links: Sequence[Linked]
    total_characters: int
    next_offset: int | None = None
    last_accessed_at: datetime | None = None
    source: str | None = None
    author: str | None = None
    role: str | None = None
    topic_key: str | None = None
    seal: str | None = None
    burn_after_read: bool = False
    expires_at: datetime | None = None
    neighbours: Sequence[Message] = ()

    def facts(self) -> list[str]:
        optional = {
            "topic": self.topic_key,
            "source": self.source,
            "author": self.author,
            "sealed:": self.seal,
            "expires": self.expires_at and format_rfc3339(self.expires_at),
            "extra": self.extra and json.dumps(self.extra, ensure_ascii=False),
        }
        return [
            *super().facts(),
            f"given importance {self.given_importance:g}",
            f"version {self.version}, of {format_rfc3339(self.updated_at)}",
            f"support {self.support}",
            f"recalls {self.access_count}",
            self.visibility,
            *(f"{name} {value}" for name, value in optional.items() if value),
        ]

    def markdown(self) -> str:
        facts = " · ".join([self.id, *self.facts(), *self.warnings(), self.url])
        parts = [f"# {format_preview(self.title, 500)}\n{facts}", self.content]
        if self.next_offset:
            parts.append(f"There is more, of {self.total_characters:,} characters: get offset {self.next_offset}.")
        if self.links:
            parts.append("\n".join(["Links:", *(link.markdown() for link in self.links)]))
        if self.neighbours:
            parts += ["The messages around it:", *(message.markdown() for message in self.neighbours)]
        return "\n\n".join(parts)


def get_memory(ctx: Context, request: Get) -> Memory:
    with ctx.read_transaction() as tx:
        record = find_record(tx, request.memory_id)
        selected = _load_version(tx, record, request.version)
        if not record.is_sealed:
            return build_memory_view(ctx, tx, selected, request.offset, paged=request.paged)
    selected = open_sealed_record(ctx, selected, request.password, current_version=record.version)
    with ctx.read_transaction() as tx:  # A memory that this read erased is not paged.
        paged = request.paged and not record.burn_after_read
        return build_memory_view(ctx, tx, selected, 0 if record.burn_after_read else request.offset, paged=paged)


def open_sealed_record(
    ctx: Context, record: Record, password: str | None, *, current_version: int | None = None
) -> Record:
    """Return `record` decrypted. If it burns after reading, only the one caller that erases it receives it.

    `current_version` is needed if `record` holds an earlier version.
    """
    if record.burn_after_read and ctx.caller.read_only:
        raise Forbidden("Reading this memory erases it, and this API key is read-only. Use one that can write.")
    title, content = record.title, record.content
    if record.seal == "password":
        with limit_password_attempts(ctx, record, password):
            title, content = decrypt_with_password(content, password)
    elif record.burn_key:
        title, content = decrypt_with_key(content, record.burn_key)
    if record.burn_after_read:
        with open_writer(ctx) as writer:
            current = find_record(writer.tx, record.id)
            if current.version != (current_version or record.version):
                raise Conflict("The memory changed while it was being opened, so it was not erased. Read it again.")
            writer.erase_records([current])
        with suppress(Unavailable):  # The caller must receive the text, which is now its only copy.
            ctx.remove_erased_data(thorough=False)
    return replace(record, title=title, content=content, burn_key=None)


def build_memory_view(ctx: Context, tx: Transaction, record: Record, offset: int = 0, *, paged: bool) -> Memory:
    if offset > len(record.content):
        raise InvalidInput(f"The offset is past the end: the content has {len(record.content):,} characters.")
    content = _slice_page(record.content, offset) if paged else record.content[offset:]
    end = offset + len(content)
    linked = attach_links(ctx, tx, [record], needs_predecessors=True)[0]
    record, record_links = linked.record, linked.links
    return Memory(
        **build_entry_fields(ctx, record, record_links, tx.now),
        version=record.version,
        support=record.support,
        access_count=record.access_count,
        visibility=record.visibility,
        extra=record.extra,
        source=record.source,
        author=record.author,
        role=record.role,
        topic_key=record.topic_key,
        seal=record.seal,
        burn_after_read=record.burn_after_read,
        content=content,
        truncated=end < len(record.content),
        given_importance=record.importance,
        updated_at=to_datetime(record.updated_at),
        links=_build_link_views(tx, record_links[:MAX_DISPLAYED_LINKS] if paged else record_links),
        total_characters=len(record.content),
        next_offset=end if end < len(record.content) else None,
        last_accessed_at=to_datetime(record.last_accessed),
        expires_at=to_datetime(record.expires_at),
        neighbours=_load_neighbours(tx, record) if record.kind == "message" else (),
    )


def _load_version(tx: Transaction, record: Record, version: int | None) -> Record:
    if version is None or version == record.version:
        return record
    for old in records.list_versions(tx, record.seq, version, version):
        version_fields = {
            name: getattr(old, name) for name in ("version", "title", "type", "tags", "author", "content")
        }
        return replace(record, updated_at=old.created_at, **version_fields)
    raise NotFound(f"Memory {record.id} has no version {version}. Its latest is {record.version}.")


def _slice_page(content: str, offset: int) -> str:
    page = content[offset : offset + PAGE_BYTES]
    while (size := measure_json_bytes(page) - 2) > PAGE_BYTES:
        page = page[: len(page) * PAGE_BYTES // size]
    return page


def _build_link_views(tx: Transaction, record_links: Sequence[Link]) -> tuple[Linked, ...]:
    linked_records = records.get_by_seqs(tx, [link.other_seq for link in record_links])
    return tuple(
        Linked(
            target_id=link.other_id,
            relation_type=link.relation,
            weight=link.weight,
            direction="outgoing" if link.outgoing else "incoming",
            automatic=link.automatic,
            title=format_preview(get_title(linked_records[link.other_seq]), 80),
        )
        for link in record_links
    )


def _load_neighbours(tx: Transaction, record: Record) -> tuple[Message, ...]:
    position, channel = (record.created_at, record.seq), record.channel_id or ""
    before = channels.list_messages(tx, channel, _NEIGHBOUR_COUNT, before=position)
    after = channels.list_messages(tx, channel, _NEIGHBOUR_COUNT, after=position, latest=False)
    return tuple(build_message_view(message, _MAX_NEIGHBOUR_LENGTH) for message in before + after)
