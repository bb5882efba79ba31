"""The arguments and the result that the bulk operations share."""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from itertools import batched
from typing import Annotated

from pydantic import AfterValidator, Field

from wellkept.core.bulk_edit import BATCH_SIZE
from wellkept.core.context import Context
from wellkept.core.lookup import find_record
from wellkept.domain.constraints import MAX_SELECTED_IDS, Name, Tags, Time
from wellkept.domain.projects import ALL_PROJECTS, PROJECT_TAG, normalize_project_name
from wellkept.domain.records import MEMORY_TYPES, OFFLOAD_TYPE, Record
from wellkept.errors import InvalidInput
from wellkept.storage import records
from wellkept.storage.selection import RecordFilter, list_matching_seqs
from wellkept.text.markdown import format_preview, get_title
from wellkept.timestamps import to_micros
from wellkept.validation import Arguments, OneOf, describe_field, limit_count

MAX_EXAMPLES = 5


def _check_not_empty(tags: Sequence[str]) -> Sequence[str]:
    if not tags:  # An ignored filter would widen the selection.
        raise ValueError("the list has no tag")
    return tags


MemoryIds = Annotated[Sequence[Name], Field(max_length=MAX_SELECTED_IDS), limit_count(MAX_SELECTED_IDS)]


@dataclass(frozen=True)
class Selection(Arguments):
    """Either ids, or filters that must all match. Filters cover every project, and never select a message."""

    memory_ids: Annotated[MemoryIds | None, describe_field("Ids, or their first 8 or more characters.")] = None
    _: KW_ONLY
    tags: Annotated[
        Annotated[Tags, AfterValidator(_check_not_empty)] | None, describe_field("Those with all of these tags.")
    ] = None
    memory_type: Annotated[
        Annotated[str, OneOf(*MEMORY_TYPES, OFFLOAD_TYPE)] | None, describe_field("Those of this type.")
    ] = None
    source: Annotated[Name | None, describe_field("Those with this source, such as 'captured'.")] = None
    project: Annotated[Name | None, describe_field("Those in this project. Default: all projects.")] = None
    after: Annotated[Time | None, describe_field("Those created at or after this time.")] = None
    before: Annotated[Time | None, describe_field("Those created before this time.")] = None
    never_used: Annotated[bool, describe_field("Those that no recall has returned.")] = False
    dry_run: Annotated[bool, describe_field("Report what would change, and change nothing.")] = False


@dataclass(frozen=True)
class MemorySummary:
    id: str
    project: str | None
    preview: str

    def markdown(self) -> str:
        return f"- {self.id[:8]} {f'[{self.project}] ' if self.project else ''}{self.preview}"


@dataclass(frozen=True)
class BulkResult:
    count: int
    memory_ids: Sequence[str]  # Those that changed, or would in a dry run.
    examples: Sequence[MemorySummary]
    message: str

    def markdown(self) -> str:
        lines = [self.message, *(example.markdown() for example in self.examples)]
        if omitted_count := self.count - len(self.examples):
            lines.append(f"- … and {omitted_count:,} more")
        return "\n".join(lines)


def select_seqs(ctx: Context, selection: Selection, *, deleted: bool | None) -> list[int]:
    """Return the selected records that are `deleted`, or in either state for None. An unknown id raises NotFound."""
    record_filter = _build_filter(selection)
    if (selection.memory_ids is None) == (record_filter == RecordFilter()):
        raise InvalidInput("Give either ids or filters: tags, memory_type, source, project, after, before, never_used.")
    if selection.never_used:
        ctx.engine.access_counter.flush()
    with ctx.read_transaction() as tx:
        if selection.memory_ids is None:
            return list_matching_seqs(tx, record_filter, deleted=deleted)
        found = (find_record(tx, memory_id, include_deleted=True) for memory_id in selection.memory_ids)
        return list(dict.fromkeys(r.seq for r in found if deleted in (None, r.deleted_at is not None)))


def iter_records(ctx: Context, seqs: Sequence[int]) -> Iterator[Record]:
    for batch in batched(seqs, BATCH_SIZE):
        with ctx.read_transaction() as tx:
            records_by_seq = records.get_by_seqs(tx, batch)
        yield from (records_by_seq[seq] for seq in batch if seq in records_by_seq)


def summarize_record(record: Record) -> MemorySummary:
    preview = "(sealed)" if record.is_sealed else format_preview(get_title(record), 100)
    return MemorySummary(record.id, record.project, preview)


def _build_filter(selection: Selection) -> RecordFilter:
    tags = selection.tags or ()
    project_names = [selection.project, *(tag for tag in tags if tag.startswith(PROJECT_TAG))]
    projects = {normalize_project_name(name) for name in project_names if name} - {ALL_PROJECTS}
    if len(projects) > 1:
        raise InvalidInput("The filters name several projects, and a memory has only one.")
    return RecordFilter(
        tags=tuple(tag for tag in tags if not tag.startswith(PROJECT_TAG)),
        type=selection.memory_type,
        source=selection.source,
        project=next(iter(projects), None),
        after=to_micros(selection.after),
        before=to_micros(selection.before),
        never_used=selection.never_used,
    )
