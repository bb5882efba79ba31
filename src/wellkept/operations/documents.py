"""Documents: memories that a program addresses by path, and reads back exactly. Framework adapters are built on them.

A document is a global note. Its `topic_key` has a digest of each segment of its path, so the documents under a path
are one range of that index. Its `extra` has the path itself.
"""

import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from datetime import datetime
from typing import Annotated, Any
from urllib.parse import quote, unquote

from pydantic import ConfigDict, Field

from wellkept.core import indexing
from wellkept.core.context import Context
from wellkept.core.digests import compute_digest
from wellkept.core.record_writer import NormalizedRecord, RecordWriter, normalize_record, open_writer
from wellkept.core.retrieval import find_matches, prepare_query
from wellkept.domain.constraints import MAX_CONTENT_BYTES, MAX_LINE_ITEMS, MAX_LINES, Count, QueryText, Text
from wellkept.domain.records import DEFAULT_IMPORTANCE, Record, create_record
from wellkept.errors import Conflict, InvalidInput
from wellkept.storage import records, topic_ranges
from wellkept.storage.database import Transaction
from wellkept.storage.search import Filter
from wellkept.text.identifiers import mask_identifier
from wellkept.text.query import Query
from wellkept.timestamps import to_datetime
from wellkept.validation import Arguments, describe_field, limit_count

MAX_PATH_SEGMENTS = 24
MAX_PATH_CHARACTERS = 2_000

_MAX_BLANK_CHARACTERS = 1_000
_BLANK_PLACEHOLDER = "(empty)"  # A memory cannot be blank, so a blank document's text is in `extra`.
_ESCAPED_CHARACTER = re.compile(r"[^\w.-]")  # Without punctuation and spaces, masking finds no label in a path.

DocumentPath = Annotated[Sequence[Text], Field(min_length=1), limit_count(MAX_PATH_SEGMENTS)]


@dataclass(frozen=True)
class DocumentChange(Arguments):
    __pydantic_config__ = Arguments.__pydantic_config__ | ConfigDict(revalidate_instances="always")

    path: DocumentPath
    content: Annotated[Text | None, describe_field("The new text. Without it, the document is deleted.")] = None
    expected_version: Annotated[Count | None, describe_field("Fail unless it has this version. 0: it is absent.")] = (
        None
    )
    ranked: Annotated[bool, describe_field("Whether a query of `read_documents` can match it.")] = True


@dataclass(frozen=True)
class WriteDocuments(Arguments):
    changes: Annotated[Sequence[DocumentChange], limit_count(MAX_LINES), describe_field("Applied in order, or none.")]


@dataclass(frozen=True)
class ReadDocuments(Arguments):
    _: KW_ONLY
    paths: Annotated[Sequence[DocumentPath], limit_count(MAX_LINE_ITEMS), describe_field("Read these.")] = ()
    prefix: Annotated[DocumentPath | None, describe_field("Also read all below this path.")] = None
    query: Annotated[QueryText | None, describe_field("Order by relevance to this. Default: oldest first.")] = None
    limit: Annotated[Count | None, describe_field("How many to return. Default: all.")] = None
    offset: Annotated[Count, describe_field("How many to skip.")] = 0


@dataclass(frozen=True, kw_only=True)
class Document:
    memory_id: str
    path: Sequence[str]
    content: str
    version: int
    created_at: datetime
    updated_at: datetime
    relevance_score: float | None = None


@dataclass(frozen=True)
class Documents:
    documents: Sequence[Document]


@dataclass(frozen=True)
class DocumentsWritten:
    masked: Sequence[str] = ()
    warnings: Sequence[str] = ()


def write_documents(ctx: Context, request: WriteDocuments) -> DocumentsWritten:
    new_records = [None if change.content is None else _build_record(ctx, change) for change in request.changes]
    prepared = indexing.prepare_passages(ctx.engine, [new.record for new in new_records if new])
    with open_writer(ctx, prepared) as writer:
        for change, new in zip(request.changes, new_records, strict=True):
            _apply_change(writer, change, new)
    return DocumentsWritten(tuple(dict.fromkeys(kind for new in new_records if new for kind in new.masked)))


def read_documents(ctx: Context, request: ReadDocuments) -> Documents:
    end = None if request.limit is None else request.offset + request.limit
    if not (request.query and request.query.strip()):
        with ctx.read_transaction() as tx:
            return _build_result(_load_records(tx, _find_seqs(tx, request)[request.offset : end]), {})
    query = prepare_query(ctx.engine, Query(request.query))
    with ctx.search_transaction() as (tx, search):
        seqs = _find_seqs(tx, request)
        count = len(seqs[:end])
        matches = find_matches(search, query, Filter(included_seqs=seqs), count) if count else []
        matched_records = records.get_by_seqs(tx, [match.seq for match in matches])
        scores = {match.seq: match.relevance for match in matches if "unranked" not in matched_records[match.seq].extra}
        ordered_seqs = [*scores, *(seq for seq in seqs if seq not in scores)]
        return _build_result(_load_records(tx, ordered_seqs[request.offset : end]), scores)


def _compute_topic_key(path: Sequence[str]) -> str:
    if (length := sum(map(len, path))) > MAX_PATH_CHARACTERS:
        raise InvalidInput(f"The path has {length:,} characters, and the limit is {MAX_PATH_CHARACTERS:,}.")
    return "document" + "".join(compute_digest(mask_identifier(segment))[:8].hex() for segment in path)


def _encode_path(path: Sequence[str]) -> str:
    return "/".join(_ESCAPED_CHARACTER.sub(lambda match: quote(match[0], ""), mask_identifier(name)) for name in path)


def _build_record(ctx: Context, change: DocumentChange) -> NormalizedRecord:
    content = change.content or ""
    if (size := len(content.encode())) > MAX_CONTENT_BYTES:
        raise InvalidInput(f"The document has {size:,} bytes, and the limit is {MAX_CONTENT_BYTES:,}. Split it.")
    extra: dict[str, Any] = {"document_path": _encode_path(change.path)} | ({} if change.ranked else {"unranked": True})
    if not content.strip():
        if len(content) > _MAX_BLANK_CHARACTERS:
            raise InvalidInput(f"The document is blank, and longer than {_MAX_BLANK_CHARACTERS:,} characters.")
        extra["blank_content"], content = content, _BLANK_PLACEHOLDER
    record = create_record(
        ctx.engine.now(),
        type="note",
        content=content,
        importance=DEFAULT_IMPORTANCE["note"],
        author=ctx.caller.author,
        topic_key=_compute_topic_key(change.path),
        extra=extra,
    )
    return normalize_record(record)


def _apply_change(writer: RecordWriter, change: DocumentChange, new: NormalizedRecord | None) -> None:
    seqs = topic_ranges.get_seqs_by_topic_keys(writer.tx, [_compute_topic_key(change.path)]).values()
    old = next(iter(_load_records(writer.tx, list(seqs))), None)
    if change.expected_version not in (None, version := old.version if old else 0):
        raise Conflict(
            f"Nothing was written: the document {_encode_path(change.path)} has version {version}, "
            f"not {change.expected_version}. Read it again."
        )
    if old and new:
        record = replace(old, content=new.record.content, extra=new.record.extra, author=new.record.author)
        if record != old:
            writer.edit_record(old, normalize_record(record, old, new.record))
    elif new:
        writer.insert_records([new])
    elif old:
        writer.soft_delete_record(old, None)


def _find_seqs(tx: Transaction, request: ReadDocuments) -> list[int]:
    seqs = topic_ranges.get_seqs_by_topic_keys(tx, [_compute_topic_key(path) for path in request.paths])
    if request.prefix:
        seqs |= topic_ranges.get_seqs_by_topic_prefix(tx, _compute_topic_key(request.prefix))
    return sorted(seqs.values())


def _load_records(tx: Transaction, seqs: Sequence[int]) -> list[Record]:
    records_by_seq = records.get_by_seqs(tx, seqs)
    return [records_by_seq[seq] for seq in seqs]


def _build_result(page: Sequence[Record], scores: dict[int, float]) -> Documents:
    """A memory whose `extra` was replaced by an update is no longer a document."""
    documents = (
        Document(
            memory_id=record.id,
            path=tuple(map(unquote, encoded_path.split("/"))),
            content=_get_content(record),
            version=record.version,
            created_at=to_datetime(record.created_at),
            updated_at=to_datetime(record.updated_at),
            relevance_score=scores.get(record.seq),
        )
        for record in page
        if isinstance(encoded_path := record.extra.get("document_path"), str)
    )
    return Documents(tuple(documents))


def _get_content(record: Record) -> str:
    is_blank = record.content == _BLANK_PLACEHOLDER and "blank_content" in record.extra
    return str(record.extra["blank_content"]) if is_blank else record.content
