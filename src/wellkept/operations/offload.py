"""Offloads: large texts stored whole, and found by their title and synopsis."""

import hashlib
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Annotated

from wellkept.core import indexing
from wellkept.core.context import Context
from wellkept.core.deduplication import find_repeated_record
from wellkept.core.project_resolution import choose_project, resolve_project_name
from wellkept.core.record_writer import normalize_record, open_writer
from wellkept.domain.constraints import BulkText, Name, Scope
from wellkept.domain.records import OFFLOAD_IMPORTANCE, OFFLOAD_TYPE, create_record
from wellkept.text.markdown import derive_title, format_quote, get_title
from wellkept.text.synopsis import build_synopsis
from wellkept.validation import Arguments, describe_field


@dataclass(frozen=True)
class Offload(Arguments):
    content: Annotated[BulkText, describe_field("The text to store whole, up to 10 MB.")]
    _: KW_ONLY
    title: Annotated[Name | None, describe_field("What to find it by later.")] = None
    scope: Annotated[Scope | None, describe_field("Default: the project.")] = None
    project: Annotated[Name | None, describe_field("Default: the current git repository.")] = None


@dataclass(frozen=True, kw_only=True)
class Offloaded:
    id: str
    title: str
    sha256: str
    kind: str
    synopsis: str
    deduplicated: bool
    project: str | None
    masked: Sequence[str] = ()
    message: str

    def markdown(self) -> str:
        return f"{self.message} Its SHA-256 is {self.sha256}.\n{format_quote(self.synopsis)}"


def offload_text(ctx: Context, request: Offload) -> Offloaded:
    project = choose_project((), request.scope, request.project, ctx.caller.project)
    normalized = normalize_record(
        create_record(
            ctx.engine.now(),
            kind="offload",
            type=OFFLOAD_TYPE,
            title=request.title,
            content=request.content,
            importance=OFFLOAD_IMPORTANCE,
            author=ctx.caller.author,
        )
    )
    content = normalized.record.content
    kind, synopsis = build_synopsis(content)
    normalized = normalized.with_changes(title=normalized.record.title or derive_title(content), synopsis=synopsis)
    with open_writer(ctx, indexing.prepare_passages(ctx.engine, [normalized.record])) as writer:
        normalized = normalized.with_changes(project=resolve_project_name(writer.tx, project, register=True))
        duplicate = find_repeated_record(
            writer.tx, replace(normalized.record, title=request.title and normalized.record.title)
        )
        record = duplicate or writer.insert_records([normalized])[0]
    verb = "Already stored" if duplicate else "Stored"
    return Offloaded(
        id=record.id,
        title=get_title(record),
        sha256=hashlib.sha256(content.encode()).hexdigest(),
        kind=kind,
        synopsis=synopsis,
        deduplicated=duplicate is not None,
        project=record.project,
        masked=normalized.masked,
        message=" ".join([f"{verb} as offload {record.id}; get it by that id.", *normalized.notes]),
    )
