"""Exports a namespace in the native format, one page at a time."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import batched
from operator import attrgetter
from typing import Annotated, Any

from wellkept.core.context import Context
from wellkept.domain.constraints import Count
from wellkept.domain.export_format import (
    RECORD_FIELDS,
    TIMESTAMP_FIELDS,
    ExportLink,
    ExportRecord,
    ExportVersion,
    PurgedDigests,
)
from wellkept.domain.records import DEFAULT_IMPORTANCE, MESSAGE_TYPE, Link, Record, Version
from wellkept.storage import channels, link_changes, links, projects, records, runs
from wellkept.storage.database import Transaction
from wellkept.storage.import_digests import list_digests_in_range
from wellkept.storage.link_changes import LinkKey
from wellkept.timestamps import NEVER, to_datetime
from wellkept.validation import Arguments, describe_field, to_json_object

PAGE_RECORDS = 100
_DIGESTS_PER_LINE = 1_000


@dataclass(frozen=True)
class ExportPage(Arguments):
    cursor: Annotated[Count, describe_field("The last page's next_cursor.")] = 0


@dataclass(frozen=True)
class Exported:
    lines: Sequence[Mapping[str, Any]]
    next_cursor: int | None


def export_page(ctx: Context, request: ExportPage) -> Exported:
    ctx.engine.access_counter.flush()
    with ctx.read_transaction() as tx:
        page = records.list_page(tx, request.cursor, PAGE_RECORDS)
        next_cursor = page[-1].seq if len(page) == PAGE_RECORDS else None
        digests_by_seq = list_digests_in_range(tx, request.cursor, next_cursor or NEVER)
        # The line of a burn-after-read memory would let a read-only key read it.
        readable = [record for record in page if not (record.burn_after_read and ctx.caller.read_only)]
        lines = build_export_records(tx, readable, digests_by_seq)
    stored_seqs = {record.seq for record in page}
    purged = [digest for seq, digests in digests_by_seq.items() if seq not in stored_seqs for digest in digests]
    return Exported([*map(to_json_object, lines), *build_purge_lines(purged)], next_cursor)


def build_export_records(
    tx: Transaction,
    page: Sequence[Record],
    digests_by_seq: Mapping[int, Sequence[bytes]],
    *,
    links_by_source: bool = False,
) -> list[ExportRecord]:
    """Return the line of each record.

    A link goes with the later of its two records, so that an import has stored both ends. With `links_by_source`, it
    goes with its source, which is the same in every store.
    """
    get_holder_seq: Callable[[LinkKey], int] = (
        attrgetter("source") if links_by_source else lambda key: max(key.source, key.target)
    )
    links_by_seq = links.get_by_seqs(tx, [record.seq for record in page], include_hidden=True)
    link_times = link_changes.get_times(tx, links_by_seq)
    existing_keys = link_changes.get_explicit_weights(tx, links_by_seq)
    removed_times = {key: timestamp for key, timestamp in link_times.items() if key not in existing_keys}
    removed_links = _list_removed_links(tx, removed_times, get_holder_seq)
    identities = projects.get_identities(tx)
    channels_by_id = channels.get_by_ids(tx, {r.channel_id for r in page if r.kind == "message" and r.channel_id})
    distilled_seqs = {id_: runs.get_distilled_seq(tx, id_) for id_ in channels_by_id}
    lines = []
    for record in page:
        channel = channels_by_id.get(record.channel_id or "") if record.kind == "message" else None
        held_links = (link for link in links_by_seq[record.seq] if get_holder_seq(_get_link_key(link)) == record.seq)
        line = _to_export_record(
            record,
            records.list_versions(tx, record.seq) if record.version > 1 else (),
            links=tuple(_to_export_link(link, link_times) for link in held_links),
            removed_links=tuple(removed_links.get(record.seq, ())),
            channel_restored_at=channel and to_datetime(channel.restored_at),
            channel_renamed_at=channel and to_datetime(channel.renamed_at),
            receipts=tuple(digest.hex() for digest in digests_by_seq.get(record.seq, ())),
            project_identity=identities.get(record.project or ""),
            channel_name=channel.name if channel and channel.name != channel.id else None,
            distilled=channel is not None and record.seq <= distilled_seqs[channel.id],
            channel_deleted_at=channel and to_datetime(channel.deleted_at),
        )
        lines.append(line)
    return lines


def build_purge_lines(digests: Sequence[bytes]) -> list[dict[str, Any]]:
    batches = batched(digests, _DIGESTS_PER_LINE)
    return [to_json_object(PurgedDigests([digest.hex() for digest in batch])) for batch in batches]


def _get_link_key(link: Link) -> LinkKey:
    source, target = (link.seq, link.other_seq) if link.outgoing else (link.other_seq, link.seq)
    return LinkKey(source, target, link.relation)


def _to_export_link(link: Link, link_times: Mapping[LinkKey, int]) -> ExportLink:
    return ExportLink(
        link.other_id,
        link.relation,
        link.weight,
        incoming=not link.outgoing,
        automatic=link.automatic,
        changed_at=None if link.automatic else to_datetime(link_times.get(_get_link_key(link))),
        confidence=link.confidence if link.automatic else 0.0,
    )


def _list_removed_links(
    tx: Transaction, removed_times: Mapping[LinkKey, int], get_holder_seq: Callable[[LinkKey], int]
) -> dict[int, list[ExportLink]]:
    """Return the removed links by the seq of the record whose line holds them."""
    other_seqs = {key: key.target if get_holder_seq(key) == key.source else key.source for key in removed_times}
    other_records = records.get_by_seqs(tx, set(other_seqs.values()))
    links_by_seq: dict[int, list[ExportLink]] = {}
    for key, other_seq in sorted(other_seqs.items()):
        link = ExportLink(
            other_records[other_seq].id,
            key.relation,
            incoming=key.source == other_seq,
            changed_at=to_datetime(removed_times[key]),
        )
        links_by_seq.setdefault(get_holder_seq(key), []).append(link)
    return links_by_seq


def _to_export_record(record: Record, versions: Sequence[Version], **other_fields: Any) -> ExportRecord:
    """Return the line that restores `record`. Timestamps that equal `created_at` are omitted."""
    is_message = record.kind == "message"
    timestamps = {name: getattr(record, name) for name in TIMESTAMP_FIELDS}
    timestamps |= {name: None for name in ("updated_at", "stated_at") if timestamps[name] == record.created_at}
    return ExportRecord(
        id=record.id,
        content=record.content,
        timestamp=to_datetime(record.created_at),
        project=record.project,
        extra=record.extra,
        changed_at={part: to_datetime(timestamp) for part, timestamp in record.changed_at.items()},
        tags=record.tags,
        channel=record.channel_id if is_message else None,
        channel_id=None if is_message else record.channel_id,
        type=None if is_message else record.type,
        importance=None if is_message and record.importance == DEFAULT_IMPORTANCE[MESSAGE_TYPE] else record.importance,
        versions=tuple(
            ExportVersion(
                version=v.version,
                timestamp=to_datetime(v.created_at),
                content=v.content,
                type=v.type,
                title=v.title,
                tags=v.tags,
                author=v.author,
            )
            for v in versions
        ),
        **{name: getattr(record, name) for name in RECORD_FIELDS},
        **{name: to_datetime(timestamp) for name, timestamp in timestamps.items()},
        **other_fields,
    )
