"""Lists, renames and merges projects."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated

from wellkept.core.bulk_edit import edit_in_batches
from wellkept.core.context import Context
from wellkept.core.project_resolution import get_tagged_project, parse_project_name
from wellkept.core.record_writer import RecordWriter, normalize_record, open_writer
from wellkept.core.store_merge import resolve_topic_conflict
from wellkept.domain.constraints import MAX_TAG_CHARACTERS, Name
from wellkept.domain.projects import PROJECT_TAG, normalize_project_name
from wellkept.domain.records import Record
from wellkept.domain.results import MessageResult
from wellkept.errors import Conflict, InvalidInput, NotFound
from wellkept.storage import channels, project_moves, projects, statistics
from wellkept.storage.database import Transaction
from wellkept.storage.selection import list_project_seqs
from wellkept.text.markdown import format_count
from wellkept.text.tables import format_table
from wellkept.validation import Arguments, describe_field


@dataclass(frozen=True)
class ListProjects(Arguments):
    pass


@dataclass(frozen=True)
class RenameProject(Arguments):
    old: Annotated[Name, describe_field("The project's name.")]
    new: Annotated[Name, describe_field("A name that no project has.")]


@dataclass(frozen=True)
class MergeProjects(Arguments):
    source: Annotated[Name, describe_field("The project to move everything from.")]
    target: Annotated[Name, describe_field("The project to move it into.")]


@dataclass(frozen=True)
class ProjectSummary:
    name: str | None  # None for the global tier.
    memories: int
    messages: int
    channels: int
    repository: str | None = None  # Its origin URL or path.


@dataclass(frozen=True)
class ProjectList:
    projects: Sequence[ProjectSummary]

    def markdown(self) -> str:
        rows = [
            (
                *(f"{count:,}" for count in (project.memories, project.messages, project.channels)),
                (project.name or "(global)") + (f" ({project.repository})" if project.repository else ""),
            )
            for project in self.projects
        ]
        return format_table([("memories", "messages", "channels", "project"), *rows]) if rows else "No projects."


@dataclass(frozen=True)
class ProjectMoved(MessageResult):
    project: str
    memories: int  # These counts include deleted ones.
    messages: int
    channels: int
    message: str


def list_projects(ctx: Context, request: ListProjects) -> ProjectList:
    with ctx.read_transaction() as tx:
        summaries = summarize_projects(tx, statistics.list_record_groups(tx))
    return ProjectList([summary for summary in summaries if summary.name])


def summarize_projects(tx: Transaction, groups: Sequence[statistics.RecordGroup]) -> list[ProjectSummary]:
    """Return the projects that have a live record or channel, and the global tier if it has one, largest first."""
    counts: Counter[tuple[str | None, str]] = Counter((c.project, "channel") for c in channels.list_by_activity(tx))
    for group in groups:
        counts[group.project, group.kind] += group.record_count
    identities = projects.get_identities(tx)
    summaries = [
        ProjectSummary(
            name, counts[name, "memory"], counts[name, "message"], counts[name, "channel"], identities.get(name or "")
        )
        for name in {name for name, _ in counts}
    ]
    return sorted(summaries, key=lambda summary: (-summary.memories, -summary.messages, summary.name or ""))


def rename_project(ctx: Context, request: RenameProject) -> ProjectMoved:
    return _move_project(ctx, request.old, request.new, is_merge=False)


def merge_projects(ctx: Context, request: MergeProjects) -> ProjectMoved:
    return _move_project(ctx, request.source, request.target, is_merge=True)


def _move_project(ctx: Context, source_name: str, target_name: str, *, is_merge: bool) -> ProjectMoved:
    """The repository and the channels move first, so that concurrent writes already go to the target."""
    source, target = normalize_project_name(source_name), parse_project_name(target_name)
    with open_writer(ctx) as writer:
        _check_names(writer.tx, source, target, is_merge=is_merge)
        project_moves.record_move(writer.tx, source, target)
        projects.move_identity(writer.tx, source, target)
        channel_ids = channels.list_project_ids(writer.tx, source)
        for channel_id in channel_ids:
            writer.move_channel(channel_id, target)
    with ctx.read_transaction() as tx:
        seqs = list_project_seqs(tx, source)
    counts: Counter[str] = Counter()

    def move_record(writer: RecordWriter, old: Record) -> Record | None:
        if old.project != source:
            return None
        counts["message" if old.kind == "message" else "memory"] += 1
        # Not a new version: the memory says what it said, and keeps its automatic links.
        moved = replace(old, project=target, tags=replace_project_tags(old.tags, source, target))
        record = writer.overwrite_record(old, normalize_record(moved, old))
        resolve_topic_conflict(writer, record)
        return record

    edit_in_batches(ctx, seqs, move_record, relinks=is_merge)
    message = (
        f"Moved {format_count(counts['memory'], 'memory', 'memories')}, {format_count(counts['message'], 'message')} "
        f"and {format_count(len(channel_ids), 'channel')} to the project {target}."
    )
    return ProjectMoved(target, counts["memory"], counts["message"], len(channel_ids), message)


def _check_names(tx: Transaction, source: str, target: str, *, is_merge: bool) -> None:
    if source == target:
        raise InvalidInput("Both names are the same project. Project names are lower case.")
    if not _project_exists(tx, source):
        raise NotFound(f"No project has the name {source!r}. `wellkept projects list` lists them.")
    if is_merge and not _project_exists(tx, target):
        raise NotFound(f"No project has the name {target!r}. `wellkept projects rename` gives a project a new name.")
    if not is_merge and _project_exists(tx, target):
        raise Conflict(f"The project {target!r} exists. `wellkept projects merge` joins two projects.")


def _project_exists(tx: Transaction, name: str) -> bool:
    return (
        name in projects.get_identities(tx)
        or bool(channels.list_project_ids(tx, name))
        or projects.has_records(tx, name)
    )


def replace_project_tags(tags: Sequence[str], source: str, target: str) -> tuple[str, ...]:
    new_tags = [PROJECT_TAG + target] if len(PROJECT_TAG + target) <= MAX_TAG_CHARACTERS else []
    return tuple(new for tag in tags for new in (new_tags if get_tagged_project([tag]) == source else [tag]))
