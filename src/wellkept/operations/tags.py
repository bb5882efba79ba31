"""Lists and renames tags."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated

from pydantic import AfterValidator

from wellkept.core.bulk_edit import edit_in_batches, write_metadata
from wellkept.core.context import Context
from wellkept.core.record_writer import RecordWriter
from wellkept.domain.constraints import MAX_TAG_CHARACTERS, Name
from wellkept.domain.projects import PROJECT_TAG
from wellkept.domain.records import Record
from wellkept.domain.results import MessageResult
from wellkept.errors import InvalidInput, NotFound
from wellkept.operations.bulk_changes import check_ordinary_tags
from wellkept.storage import statistics
from wellkept.storage.selection import RecordFilter, list_matching_seqs
from wellkept.text.markdown import format_count
from wellkept.text.tables import format_counts, sort_counts
from wellkept.validation import Arguments, describe_field, limit_size

Tag = Annotated[Name, AfterValidator(str.lower), limit_size(MAX_TAG_CHARACTERS, "Shorten it", "characters")]


@dataclass(frozen=True)
class ListTags(Arguments):
    pass


@dataclass(frozen=True)
class RenameTag(Arguments):
    old: Annotated[Tag, describe_field("The tag to replace.")]
    new: Annotated[Tag, describe_field("Its new name. If that tag exists, the two become one.")]


@dataclass(frozen=True)
class TagList:
    tags: Mapping[str, int]  # The number of memories with each tag, highest first.

    def markdown(self) -> str:
        return format_counts(self.tags) or "No memory has a tag."


@dataclass(frozen=True)
class TagRenamed(MessageResult):
    count: int
    message: str


def list_tags(ctx: Context, request: ListTags) -> TagList:
    with ctx.read_transaction() as tx:
        counts = statistics.count_tags(tx)
    return TagList(sort_counts({tag: count for tag, count in counts if not tag.startswith(PROJECT_TAG)}))


def rename_tag(ctx: Context, request: RenameTag) -> TagRenamed:
    """Deleted memories change too, so that restoring one does not bring the old tag back."""
    check_ordinary_tags([request.old, request.new])
    if request.old == request.new:
        raise InvalidInput("`old` and `new` are the same tag. Tags are lower case.")
    with ctx.read_transaction() as tx:
        seqs = list_matching_seqs(tx, RecordFilter(tags=[request.old]), deleted=None)
    if not seqs:
        raise NotFound(f"No memory has the tag {request.old!r}. `wellkept tags list` lists the tags.")

    def replace_tag(writer: RecordWriter, record: Record) -> None:
        if request.old in record.tags:
            tags = tuple(request.new if tag == request.old else tag for tag in record.tags)
            write_metadata(writer, record, replace(record, tags=tags))

    edit_in_batches(ctx, seqs, replace_tag)
    return TagRenamed(len(seqs), f"Renamed the tag on {format_count(len(seqs), 'memory', 'memories')}.")
