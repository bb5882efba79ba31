"""The briefing: the standing rules, who the user is, and where the project stands."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, zip_longest
from typing import Annotated

from wellkept.briefing.formatting import Note, build_note, format_injected_block
from wellkept.core.context import Context
from wellkept.core.maintenance_tasks import apply_pending_work
from wellkept.core.project_resolution import choose_project, resolve_project_name
from wellkept.core.result_ranking import RankedRecord, attach_links
from wellkept.domain.constraints import Name
from wellkept.domain.links import get_successor_links, get_superseding_links
from wellkept.domain.records import CAPTURED_SOURCE, PERSONAL_TYPES, Record
from wellkept.storage import briefing_queries, records
from wellkept.storage.database import Transaction
from wellkept.storage.search import Filter
from wellkept.text.markdown import format_count, format_preview
from wellkept.text.normalization import normalize_text
from wellkept.validation import Arguments, describe_field

MAX_TOKENS = 1_500

_HEADINGS = {
    "feedback": "Standing rules",
    "preference": "Preferences",
    "identity": "About the user",
    "procedure": "Procedures",
    "failure_pattern": "Known pitfalls",
    "decision": "Decisions",
    "goal": "Open goals",
    "todo": "Open todos",
    "fact": "Facts that the user stated",
}
_RULE_TYPES = ("feedback", "preference")  # Each gets three lines for every line of another type.
_RULE_WEIGHT = 3
_GLOBAL_TYPES = (*PERSONAL_TYPES, "feedback", "procedure", "failure_pattern")  # Also taken from the global tier.
_MAX_PER_TYPE = 50
_MAX_NOTE_LENGTH = 300
_MAX_MESSAGE_LENGTH = 200
_MAX_SKIPPED_NOTES = 5
# Clients' tokenizers differ, so this errs high: a token for every 4 letters, every other character and every line.
_TOKEN = re.compile(r"[A-Za-z][a-z]{0,3}|[^ ]")


@dataclass(frozen=True, kw_only=True)
class Brief(Arguments):
    project: Annotated[Name | None, describe_field("Default: the current git repository.")] = None


@dataclass(frozen=True)
class Briefing:
    memories: Sequence[Note]
    omitted: int  # Memories that did not fit.
    project: str | None = None
    last_messages: Sequence[Note] = ()  # Where the project's last conversation stopped.

    @property
    def is_empty(self) -> bool:
        return not (self.memories or self.last_messages)

    def markdown(self) -> str:
        if self.is_empty:
            return "There is nothing to brief yet. Save a rule, preference, identity, decision, goal or todo."
        lines = [f"Project: {format_preview(self.project, 80)}"] if self.project else []
        for memory_type, heading in _HEADINGS.items():
            if section := [note.format_line() for note in self.memories if note.memory_type == memory_type]:
                lines += [f"{heading}:", *section]
        if self.omitted:
            count = format_count(self.omitted, "more memory", "more memories")
            lines.append(f"{count} did not fit; memory_recall lists them.")
        if self.last_messages:
            lines += ["The last conversation here ended with:", *(note.format_line() for note in self.last_messages)]
        return format_injected_block(lines)


def build_briefing(ctx: Context, request: Brief) -> Briefing:
    with ctx.read_transaction() as tx:
        save_project = choose_project((), None, request.project, ctx.caller.project)
        project = resolve_project_name(tx, save_project or ctx.caller.project)
    apply_pending_work(ctx, (project, None))
    with ctx.read_transaction() as tx:
        candidates, total = _list_candidates(ctx, tx, project, saves_globally=not save_project)
        briefing = Briefing((), total, project, _load_last_messages(ctx, tx, project))
    texts: set[str] = set()
    skipped_count = 0
    for record in candidates:
        with ctx.read_transaction() as tx:
            hit = attach_links(ctx, tx, [record], Filter((project, None)))[0]
            text = normalize_text(f"{record.title or ''} {record.content}")
            notes = [] if get_superseding_links(hit.links) or text in texts else _build_notes(ctx, tx, hit)
        ctx.flush_changes()  # Stores the judge's verdicts now, so that a hook that times out has made progress.
        if not notes:
            briefing = replace(briefing, omitted=briefing.omitted - 1)
            continue
        included_ids = {note.id for note in briefing.memories}
        notes = [note for note in notes if note.id not in included_ids]
        omitted_count = max(briefing.omitted - len(notes), 0)
        extended = replace(briefing, memories=(*briefing.memories, *notes), omitted=omitted_count)
        if estimate_tokens(extended.markdown()) <= MAX_TOKENS:
            briefing = extended
            texts.add(text)
        elif (skipped_count := skipped_count + 1) >= _MAX_SKIPPED_NOTES:
            break
    return briefing


def estimate_tokens(text: str) -> int:
    """A character outside ASCII counts once for each of its bytes."""
    return len(_TOKEN.findall(text)) + len(text.encode()) - len(text)


def _list_candidates(
    ctx: Context, tx: Transaction, project: str | None, *, saves_globally: bool
) -> tuple[list[Record], int]:
    """Return memories in the order in which they get a line, and the number of all that could."""
    queues, total = [], 0
    for memory_type in _HEADINGS:
        seqs, count = briefing_queries.list_briefing_seqs(
            tx,
            memory_type,
            (project, None) if saves_globally or memory_type in _GLOBAL_TYPES else (project,),
            _MAX_PER_TYPE,
            author=ctx.caller.author,
            any_author=memory_type not in PERSONAL_TYPES,
            source=CAPTURED_SOURCE if memory_type == "fact" else None,
        )
        weight = _RULE_WEIGHT if memory_type in _RULE_TYPES else 1
        queues += [seqs[start::weight] for start in range(weight)]
        total += count
    # The types alternate, so that a hundred decisions leave room for the first todo.
    ordered_seqs = list(filter(None, chain.from_iterable(zip_longest(*queues))))
    records_by_seq = records.get_by_seqs(tx, ordered_seqs)
    return [records_by_seq[seq] for seq in ordered_seqs], total


def _build_notes(ctx: Context, tx: Transaction, hit: RankedRecord) -> list[Note]:
    """Return the note of `hit`, after that of any memory that probably replaces it, whatever the type of that."""
    successors = records.get_by_seqs(tx, [link.other_seq for link in get_successor_links(hit.links)[:1]]).values()
    newer_notes = [
        build_note(ctx, newer, tx.now, _MAX_NOTE_LENGTH) for newer in attach_links(ctx, tx, list(successors))
    ]
    return [
        *(note if note.memory_type in _HEADINGS else replace(note, memory_type="fact") for note in newer_notes),
        build_note(ctx, hit, tx.now, _MAX_NOTE_LENGTH),
    ]


def _load_last_messages(ctx: Context, tx: Transaction, project: str | None) -> tuple[Note, ...]:
    messages = briefing_queries.list_last_exchange(tx, project, ctx.caller.author) if project else []
    visible = [message for message in messages if message.seq <= ctx.caller.get_last_visible_seq(message.channel_id)]
    return tuple(build_note(ctx, RankedRecord(message, ()), tx.now, _MAX_MESSAGE_LENGTH) for message in visible)
