"""Repeats the project renamings and merges of other machines, so that a repository keeps finding its memories."""

from collections.abc import Sequence
from dataclasses import replace

from wellkept.core.bulk_edit import edit_in_batches
from wellkept.core.context import Context
from wellkept.core.project_resolution import parse_project_name, resolve_project_name
from wellkept.core.record_writer import RecordWriter, normalize_record, open_writer
from wellkept.core.store_merge import resolve_topic_conflict
from wellkept.domain.projects import Project
from wellkept.domain.records import Record
from wellkept.operations.projects import replace_project_tags
from wellkept.storage import channels, project_moves, projects
from wellkept.storage.database import Transaction
from wellkept.storage.project_moves import ProjectMove
from wellkept.storage.selection import list_project_seqs


def replay_moves(ctx: Context, moves: Sequence[ProjectMove]) -> None:
    """Apply each move that is later than the last one of its project."""
    with ctx.read_transaction() as tx:
        last_moves = {move.identity: move for move in project_moves.list_moves(tx)}
    for move in sorted(moves):
        if move.identity not in last_moves or move > last_moves[move.identity]:
            _replay_move(ctx, move)


def _replay_move(ctx: Context, move: ProjectMove) -> None:
    """The repository moves after its records, so that the next sync completes an interrupted move."""
    with ctx.write_transaction() as tx:
        source, target = _resolve_names(tx, move)
    if source != target:
        _move_records(ctx, source, target)
    with open_writer(ctx) as writer:
        if source != target:
            projects.move_identity(writer.tx, source, target)
            for channel_id in channels.list_project_ids(writer.tx, source):
                writer.move_channel(channel_id, target)
        project_moves.upsert_move(writer.tx, move)
    if source != target:
        _move_records(ctx, source, target)  # Those that were saved meanwhile.


def _resolve_names(tx: Transaction, move: ProjectMove) -> tuple[str, str]:
    """Return the local names of the source and the target. A name that an unrelated repository has is not taken."""
    name = parse_project_name(move.target_name)
    target, source = (
        resolve_project_name(tx, Project(name, identity), register=True) or name
        for identity in (move.target_identity, move.identity)
    )
    is_renamed = move.identity == move.target_identity and name not in projects.get_identities(tx)
    return source, name if is_renamed else target


def _move_records(ctx: Context, source: str, target: str) -> None:
    def move_record(writer: RecordWriter, old: Record) -> Record | None:
        if old.project != source:
            return None
        # It gets no change time, which would override a later move of this record on the other machine.
        moved = replace(old, project=target, tags=replace_project_tags(old.tags, source, target))
        record = writer.store_merged_record(old, normalize_record(moved, old))
        resolve_topic_conflict(writer, record)
        return record

    with ctx.read_transaction() as tx:
        seqs = list_project_seqs(tx, source)
    edit_in_batches(ctx, seqs, move_record, relinks=True)
