"""memo's operations: its names, defaults, limits and results, over the same memories as every other tool."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from datetime import datetime
from typing import Annotated, Any, TypedDict

from wellkept.core.context import Context
from wellkept.core.lookup import find_record
from wellkept.domain.constraints import (
    MAX_MARKDOWN_CHARACTERS,
    Count,
    JsonObject,
    MemoryId,
    Name,
    QueryText,
    Scope,
    Tags,
    Text,
)
from wellkept.domain.projects import ALL_PROJECTS, PROJECT_TAG
from wellkept.domain.records import MEMORY_TYPES, OFFLOAD_TYPE, Record
from wellkept.extraction.save import AutoDerive, Derivation, Extract, SaveRequest, save_with_extraction
from wellkept.file_sync.directory import get_file_paths
from wellkept.operations.excerpts import extract_excerpt
from wellkept.operations.get import MAX_DISPLAYED_LINKS, Get, Linked, get_memory
from wellkept.operations.recall import EMPTY_RESULT_NOTICE, TRUNCATION_NOTICE, Recall, retrieve_records
from wellkept.operations.response_size import MAX_RESPONSE_BYTES, fit_to_size
from wellkept.operations.save import Similar
from wellkept.operations.views import Entry, UpdatedBy, build_entry_fields
from wellkept.text.markdown import format_count, format_preview, format_quote, get_title
from wellkept.timestamps import format_rfc3339, to_datetime
from wellkept.validation import Arguments, OneOf, describe_field, limit_size

MEMO_TYPES = (
    *("decision", "fact", "bug", "feedback", "preference", "note", "manual", "synthesis", "procedure"),
    *("failure_pattern", "reference", "temp"),
)

Body = Annotated[Text, limit_size(MAX_MARKDOWN_CHARACTERS, "Use memo_offload for long text", "characters")]


@dataclass(frozen=True)
class MemoSave(Arguments):
    content: Annotated[Body, describe_field("The markdown to keep. At most 64,000 characters.")]
    _: KW_ONLY
    title: Annotated[Name | None, describe_field("Default: the first line.")] = None
    # None is distinct from "note", so that `auto_derive` can tell whether the caller specified a type.
    type: Annotated[
        Annotated[str, OneOf(*MEMO_TYPES)] | None,
        describe_field("The kind of memory.", json_schema_extra={"default": "note"}),
    ] = None
    tags: Annotated[Tags, describe_field("Labels, which are lower-cased. A `project:NAME` tag sets the project.")] = ()
    scope: Annotated[Scope | None, describe_field("'global' leaves out the current project's tag.")] = None
    extra: Annotated[
        JsonObject, describe_field("A JSON object to keep with it. Keys that claim authority are removed.")
    ] = field(default_factory=dict)
    topic_key: Annotated[Name | None, describe_field("Names one evolving memory: saving to it again revises it.")] = (
        None
    )
    extract: Extract = None
    auto_derive: AutoDerive = False
    defer_embed: Annotated[
        bool, describe_field("Index keywords now, and embed at memo_reindex. Ignored with extract.")
    ] = False


@dataclass(frozen=True)
class MemoSearch(Arguments):
    query: Annotated[QueryText, limit_size(2**20, "Shorten it"), describe_field("A question or keywords.")]
    _: KW_ONLY
    limit: Annotated[int, describe_field("The maximum number of results.", ge=1, le=50)] = 10
    type: Annotated[
        Annotated[str, OneOf(*MEMORY_TYPES, OFFLOAD_TYPE)] | None, describe_field("Return only memories of this type.")
    ] = None
    body_chars: Annotated[Count, describe_field("The maximum length of each body, in characters.")] = 280


@dataclass(frozen=True)
class MemoGet(Arguments):
    id: MemoryId
    _: KW_ONLY
    offset: Annotated[Count, describe_field("The character to start at: the last page's next_offset.")] = 0


@dataclass(frozen=True, kw_only=True)
class Memo:
    id: str
    path: str | None  # None if it has no file.
    title: str
    type: str
    tags: Sequence[str]  # Including the `project:` tag.
    project: str | None
    created: datetime
    updated: datetime
    body: str


@dataclass(frozen=True, kw_only=True)
class MemoSaved(Derivation):
    """If facts were extracted, this is their summary, and the fields of a single record are left out."""

    id: str | None = None
    path: str | None = ""
    title: str | None = None
    type: str | None = None
    tags: Sequence[str]
    project: str | None
    created: datetime | None = None
    updated: datetime | None = None
    body: str | None = None
    extra: Mapping[str, Any] | None = None
    action: str | None = None
    index_pending: bool
    similar: Sequence[Similar] = ()
    masked: Sequence[str] = ()
    stripped: Sequence[str] = ()
    message: str

    def markdown(self) -> str:
        tags = [f"Tags: {', '.join(self.tags)}"] if self.tags else []
        if self.id is None:
            return "\n".join([self.message, *tags, *self.listing()])
        similar = (f"Similar: {item.id}: {item.content}" for item in self.similar)
        heading = [
            self.message,
            f"Title: {format_preview(self.title or '', 500)}",
            *tags,
            *_format_path_and_extra(self.path, self.extra),
        ]
        return "\n".join([*heading, *similar, format_quote(self.body or "")])


@dataclass(frozen=True, kw_only=True)
class MemoHit(Memo):
    score: float
    truncated: bool = False
    updated_by: UpdatedBy | None = None
    contradicts: Sequence[str] = ()
    warnings: Sequence[str] = ()


@dataclass(frozen=True)
class MemoHits:
    hits: Sequence[MemoHit]
    summary: str

    def markdown(self) -> str:
        parts = [self.summary]
        for number, hit in enumerate(self.hits, start=1):
            truncation_notice = [TRUNCATION_NOTICE] if hit.truncated else []
            details = [
                f"**{format_preview(hit.title)}**",
                *_format_metadata(hit),
                f"score {hit.score:.2f}",
                *hit.warnings,
                *truncation_notice,
            ]
            parts.append(
                "\n".join(
                    [
                        f"{number}. {' · '.join(details)}",
                        *_format_path_and_extra(hit.path, None),
                        format_quote(hit.body),
                    ]
                )
            )
        return "\n\n".join(parts)


@dataclass(frozen=True, kw_only=True)
class MemoRecord(Memo):
    extra: Mapping[str, Any]
    version: int
    links: Sequence[Linked]
    next_offset: int | None = None

    def markdown(self) -> str:
        details = " · ".join([*_format_metadata(self), f"version {self.version}"])
        parts = [
            "\n".join(
                [f"# {format_preview(self.title, 500)}", details, *_format_path_and_extra(self.path, self.extra)]
            ),
            self.body,
        ]
        if self.next_offset:
            parts.append(f"There is more: get offset {self.next_offset}.")
        if self.links:
            parts.append("\n".join(["Links:", *(link.markdown() for link in self.links)]))
        return "\n\n".join(parts)


class _MemoFields(TypedDict):
    id: str
    path: str | None
    title: str
    type: str
    tags: Sequence[str]
    project: str | None
    created: datetime
    updated: datetime
    body: str


def save_memo(ctx: Context, request: MemoSave) -> MemoSaved:
    save_request = SaveRequest(
        request.content,
        title=request.title,
        memory_type=request.type,
        tags=request.tags,
        scope=request.scope or "project",  # Unlike memory_save, this keeps preferences in the project too.
        extra=request.extra,
        topic_key=request.topic_key,
        extract=request.extract,
        auto_derive=request.auto_derive,
        defer_embed=request.defer_embed,
    )
    outcome, derivation = save_with_extraction(ctx, save_request, default_type="note")
    record = outcome.record
    result = MemoSaved(
        tags=_get_tags(record),
        project=record.project,
        index_pending=outcome.index_pending,
        similar=outcome.similar,
        masked=outcome.masked,
        stripped=outcome.stripped,
        message=outcome.message,
        status=derivation.status,
        saved=derivation.saved,
        saved_titles=derivation.saved_titles,
        counts=derivation.counts,
        source_id=derivation.source_id,
        extracted_by=derivation.extracted_by,
        derived_by=derivation.derived_by,
    )
    if derivation.status == "extracted":
        return result
    ctx.flush_changes()  # The result has the path of the file.
    memo_fields = _build_memo_fields(record, get_file_paths(ctx, [record.seq]), record.content)
    return replace(result, extra=record.extra, action=outcome.action, **memo_fields)


def search_memos(ctx: Context, request: MemoSearch) -> MemoHits:
    retrieval = retrieve_records(
        ctx, Recall(request.query, max_results=request.limit, memory_type=request.type, project=ALL_PROJECTS)
    )
    paths = get_file_paths(ctx, [hit.record.seq for hit in retrieval.hits])
    entries = [
        Entry(content="", **build_entry_fields(ctx, hit.record, hit.links, retrieval.now)) for hit in retrieval.hits
    ]

    def build_result(count: int, max_length: int) -> MemoHits:
        hits = []
        for hit, entry in zip(retrieval.hits[:count], entries, strict=False):
            body = (
                extract_excerpt(hit, request.query, min(max_length, request.body_chars)) if request.body_chars else ""
            )
            hits.append(
                MemoHit(
                    **_build_memo_fields(hit.record, paths, body),
                    score=round(hit.relevance, 3),
                    truncated=body != hit.record.content,
                    updated_by=entry.updated_by,
                    contradicts=entry.contradicts,
                    warnings=tuple(entry.warnings()),
                )
            )
        count_message = f"Showing {count} of {format_count(retrieval.total, 'match', 'matches')}."
        summary = count_message if hits else f"No relevant memories found.{EMPTY_RESULT_NOTICE}"
        return MemoHits(tuple(hits), " ".join([summary, *retrieval.notes]))

    texts = [hit.record.searchable_text for hit in retrieval.hits]
    return fit_to_size(build_result, texts, min(request.body_chars, MAX_RESPONSE_BYTES), MAX_RESPONSE_BYTES)


def get_memo(ctx: Context, request: MemoGet) -> MemoRecord:
    with ctx.read_transaction() as tx:
        record = find_record(tx, request.id)
    paged = record.kind != "memory" and len(record.content) > MAX_MARKDOWN_CHARACTERS
    memory = get_memory(ctx, Get(record.id, offset=request.offset, paged=paged))
    return MemoRecord(
        **_build_memo_fields(record, get_file_paths(ctx, [record.seq]), memory.content),
        extra=memory.extra,
        version=memory.version,
        links=memory.links[:MAX_DISPLAYED_LINKS],
        next_offset=memory.next_offset,
    )


def _build_memo_fields(record: Record, paths: Mapping[int, str], body: str) -> _MemoFields:
    return {
        "id": record.id,
        "path": paths.get(record.seq),
        "title": get_title(record),
        "type": record.type,
        "tags": _get_tags(record),
        "project": record.project,
        "created": to_datetime(record.created_at),
        "updated": to_datetime(record.updated_at),
        "body": body,
    }


def _get_tags(record: Record) -> tuple[str, ...]:
    return tuple(dict.fromkeys([*record.tags, *([PROJECT_TAG + record.project] if record.project else [])]))


def _format_metadata(memo: Memo) -> list[str]:
    tags = [f"tags {format_preview(', '.join(memo.tags), 400)}"] if memo.tags else []
    return [memo.id, memo.type, f"updated {format_rfc3339(memo.updated)}", *tags]


def _format_path_and_extra(path: str | None, extra: Mapping[str, Any] | None) -> list[str]:
    return ([f"File: {path}"] if path else []) + ([f"Extra: {json.dumps(extra, ensure_ascii=False)}"] if extra else [])
