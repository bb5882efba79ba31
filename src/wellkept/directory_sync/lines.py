"""Converts records to the lines that a machine publishes: those of an export, without what is local to a machine."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from wellkept.core.digests import compute_id_digest
from wellkept.domain.export_format import ExportRecord
from wellkept.domain.records import Record
from wellkept.operations.export import build_export_records
from wellkept.storage.database import Transaction
from wellkept.timestamps import to_datetime


def build_sync_records(
    tx: Transaction, page: Sequence[Record], digests_by_seq: Mapping[int, Sequence[bytes]]
) -> dict[int, ExportRecord]:
    """Return the line of each record by seq. Burn-after-read memories get none: each copy could be read once more."""
    page = [record for record in page if not record.burn_after_read]
    lines = build_export_records(tx, page, digests_by_seq, links_by_source=True)
    return {record.seq: _remove_local_fields(record, line) for record, line in zip(page, lines, strict=True)}


def is_same_state(first: ExportRecord, second: ExportRecord) -> bool:
    return _to_comparable(first) == _to_comparable(second)


def _remove_local_fields(record: Record, line: ExportRecord) -> ExportRecord:
    changed_at = dict(line.changed_at)
    if record.visibility != "private":
        # A URL belongs to the machine that created it. The others get the state from just before it was shared, so
        # their copies are private, and revoke that URL only by changing what it would expose.
        changed_at["sharing"] = to_datetime(record.changed_at.get("sharing", 0) - 1)
    id_digest = compute_id_digest(record.id).hex()  # Only an import adds it, so it would make equal states differ.
    return replace(
        line,
        visibility="private",
        share_token=None,
        changed_at=changed_at,
        access_count=0,
        last_accessed=None,
        # Each machine judges its own memories against those that it receives.
        links=tuple(link for link in line.links if not link.automatic),
        receipts=tuple(receipt for receipt in line.receipts if receipt != id_digest),
    )


def _to_comparable(line: ExportRecord) -> tuple[object, ...]:
    record = replace(line, links=(), removed_links=(), receipts=(), distilled=False, project_identity=None)
    return (
        replace(record, versions=()),
        tuple(line.versions),
        *map(set, (line.links, line.removed_links, line.receipts)),
    )
