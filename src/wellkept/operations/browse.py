"""Read-only queries for the web pages. None counts as an access, or opens a sealed memory."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from wellkept.core.context import Context
from wellkept.core.lookup import find_record
from wellkept.domain.records import CAPTURED_SOURCE, Channel, Record, Version, to_version
from wellkept.errors import NotFound
from wellkept.operations.selection import iter_records
from wellkept.storage import channels, page_queries, record_queries, records
from wellkept.storage.database import Transaction
from wellkept.storage.selection import RecordFilter, list_matching_seqs

MAX_SELECTED_ROWS = 2_000  # By "Select all".

Direction = Literal["before", "after", "around"]


@dataclass(frozen=True)
class ChannelList:
    rows: Sequence[tuple[Channel, Sequence[Record]]]  # Each channel with its latest message, if it has one.
    total: int


@dataclass(frozen=True)
class MessagePage:
    channel: Channel
    messages: Sequence[Record]  # Oldest first.
    has_earlier: bool
    has_later: bool


@dataclass(frozen=True)
class DeletedItems:
    records: Sequence[Record]  # The latest deletion first.
    channels: Sequence[Channel]
    has_next: bool


@dataclass(frozen=True)
class RecordPage:
    records: Sequence[Record]
    total: int


def get_stored_record(ctx: Context, memory_id: str, *, include_deleted: bool = False) -> Record:
    with ctx.read_transaction() as tx:
        return find_record(tx, memory_id, include_deleted=include_deleted)


def get_record_channels(ctx: Context, source_records: Iterable[Record]) -> dict[str, Channel]:
    """Return the stored channels that these records name, by id."""
    with ctx.read_transaction() as tx:
        return channels.get_by_ids(tx, {record.channel_id for record in source_records if record.channel_id})


def get_record_projects(ctx: Context, ids: Sequence[str]) -> dict[str, str | None]:
    with ctx.read_transaction() as tx:
        return {record.id: record.project for record in records.get_by_ids(tx, ids).values()}


def list_filter_choices(ctx: Context, max_channels: int) -> tuple[list[str], list[Channel]]:
    """Return the projects and the most recently active channels."""
    with ctx.read_transaction() as tx:
        return record_queries.list_projects(tx), channels.list_by_activity(tx)[:max_channels]


def list_channels(ctx: Context, limit: int, offset: int) -> ChannelList:
    with ctx.read_transaction() as tx:
        all_channels = channels.list_by_activity(tx)
        rows = [
            (channel, channels.list_messages(tx, channel.id, 1)) for channel in all_channels[offset : offset + limit]
        ]
    return ChannelList(rows, len(all_channels))


def get_message_page(
    ctx: Context, channel_id: str, limit: int, direction: Direction, message_id: str | None
) -> MessagePage:
    """Return the messages of a channel before, after or around `message_id`. Without it, return the latest."""
    with ctx.read_transaction() as tx:
        channel = channels.get_channel(tx, channel_id)
        if channel is None or channel.deleted_at is not None:
            raise NotFound("No channel has this id. If it was deleted, the Deleted page lists it.")
        anchor = find_record(tx, message_id, include_deleted=True) if message_id else None
        if anchor is None:
            messages = channels.list_messages(tx, channel_id, limit)
        elif direction == "around":
            messages = _list_earlier_messages(tx, channel_id, anchor, limit // 2)
            if anchor.kind == "message" and anchor.channel_id == channel_id and anchor.deleted_at is None:
                messages.append(anchor)
            messages += _list_later_messages(tx, channel_id, anchor, limit - len(messages))
        else:
            list_messages = _list_earlier_messages if direction == "before" else _list_later_messages
            messages = list_messages(tx, channel_id, anchor, limit)
        has_earlier = bool(messages and _list_earlier_messages(tx, channel_id, messages[0], 1))
        has_later = bool(messages and _list_later_messages(tx, channel_id, messages[-1], 1))
    return MessagePage(channel, messages, has_earlier, has_later)


def get_adjacent_messages(ctx: Context, message: Record, count: int) -> tuple[list[Record], list[Record]]:
    """Return up to `count` messages before `message` and after it, in stored order."""
    channel_id = message.channel_id or ""
    with ctx.read_transaction() as tx:
        return _list_earlier_messages(tx, channel_id, message, count), _list_later_messages(
            tx, channel_id, message, count
        )


def get_stored_version(ctx: Context, record: Record, number: int) -> Version:
    """Return version `number` of `record`. Unlike `get`, this keeps a derived title as None."""
    if number == record.version:
        return to_version(record)
    with ctx.read_transaction() as tx:
        for version in records.list_versions(tx, record.seq, number, number):
            return version
    raise NotFound(f"Memory {record.id} has no version {number}. Its latest is {record.version}.")


def list_deleted_items(ctx: Context, limit: int, offset: int) -> DeletedItems:
    with ctx.read_transaction() as tx:
        deleted_records = page_queries.list_restorable_records(tx, limit + 1, offset)
        deleted_channels = channels.list_by_activity(tx, deleted=True)[offset:]
    has_next = max(len(deleted_records), len(deleted_channels)) > limit
    return DeletedItems(deleted_records[:limit], deleted_channels[:limit], has_next)


def list_captured_memories(ctx: Context, limit: int, offset: int) -> RecordPage:
    with ctx.read_transaction() as tx:
        seqs = list_matching_seqs(tx, RecordFilter(source=CAPTURED_SOURCE), deleted=False)
    return RecordPage(list(iter_records(ctx, seqs[offset : offset + limit])), len(seqs))


def list_sealed_records(ctx: Context, limit: int, offset: int) -> list[Record]:
    with ctx.read_transaction() as tx:
        return page_queries.list_sealed_records(tx, limit, offset)


def _list_earlier_messages(tx: Transaction, channel_id: str, anchor: Record, limit: int) -> list[Record]:
    return channels.list_messages(tx, channel_id, limit, before=(anchor.created_at, anchor.seq))


def _list_later_messages(tx: Transaction, channel_id: str, anchor: Record, limit: int) -> list[Record]:
    return channels.list_messages(tx, channel_id, limit, after=(anchor.created_at, anchor.seq), latest=False)
