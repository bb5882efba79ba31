"""Judges whether one memory replaces another.

A save only queues similar pairs. A server judges them in the background, and a reader first judges any that concern
the records it returns, so that no reader misses a judgement.
"""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from wellkept.core.change_tracking import track_link_changes
from wellkept.core.context import Context
from wellkept.core.pair_scoring import Judgement, TextPair, judge_texts, select_loader
from wellkept.domain.links import DOUBTFUL_CONFIDENCE, HIGH_CONFIDENCE, REPLACING_CONFIDENCE
from wellkept.domain.records import PERSONAL_TYPES, Link, Record
from wellkept.errors import Unavailable
from wellkept.ranking.pair_filter import TYPICAL_COSINE
from wellkept.storage import links, records
from wellkept.storage.database import Transaction
from wellkept.storage.links import Pair
from wellkept.text.lexical_features import is_about_writer

JUDGEMENT_BATCH_SIZE = 16

# The judge reads only the start of a longer memory, whose other statements may well still hold.
_MAX_FULLY_READ_LENGTH = 500
_MAX_PARTLY_READ_CONFIDENCE = HIGH_CONFIDENCE - 0.01
_RESTATEMENT_PROBABILITY = 0.5
# Keys of `extra` that say whom or what a memory is about.
_SUBJECT_KEY = re.compile(r"user|owner|person|customer|client|patient|tenant|account|team|agent|service|env", re.I)


class Verdict(NamedTuple):
    pair: Pair
    versions: tuple[int | None, ...]  # Of the two records as they were read. None for one that no longer exists.
    confidence: float


def load_judged_links(
    ctx: Context, tx: Transaction, source_records: Collection[Record], *, successors_only: bool = False
) -> dict[int, list[Link]]:
    """Return the stored links of each record, with those that its pending pairs give.

    With `successors_only`, a pair stays pending unless the older of its memories is in `source_records`.
    The verdicts are stored when the operation ends, if the write lock is free.
    """
    stored_links = links.get_by_seqs(tx, [record.seq for record in source_records])
    pairs = links.find_pending_pairs(tx, [record.seq for record in source_records if record.kind == "memory"])
    pair_records = _load_pair_records(tx, pairs) if pairs else {}
    if successors_only:
        order = {seq: (record.stated_at, seq) for seq, record in pair_records.items()}
        pairs = {pair: pairs[pair] for pair in pairs if min(order.get(seq, (0, 0)) for seq in pair)[1] in stored_links}
    if not pairs:
        return stored_links
    verdicts = _judge_pairs(ctx, pair_records, {pair: pairs[pair] for pair in pairs if pair not in ctx.confidences})
    ctx.confidences.update((verdict.pair, verdict.confidence) for verdict in verdicts)
    ctx.deferred_tasks.append(partial(_try_to_store_verdicts, replace(ctx, lock_timeout=0), verdicts))
    for pair in pairs:
        for seq, other_seq in (pair, pair[::-1]):
            if seq in stored_links and ctx.confidences.get(pair, 0) >= DOUBTFUL_CONFIDENCE:
                _merge_verdict(stored_links[seq], seq, pair_records[other_seq], ctx.confidences[pair])
    return stored_links


def judge_pending_pairs(ctx: Context, limit: int = JUDGEMENT_BATCH_SIZE) -> int:
    """Judge up to `limit` pending pairs, and return their count. 0 if the judge is unavailable."""
    with ctx.read_transaction() as tx:
        pairs = links.list_pending_pairs(tx, limit)
        pair_records = _load_pair_records(tx, pairs)
    if verdicts := _judge_pairs(ctx, pair_records, pairs):
        _store_verdicts(ctx, verdicts)
    return len(verdicts)


def review_explicit_links(ctx: Context, old: Record, new: Record) -> None:
    """Return to the judge the explicit `updates` links that an edit from `old` to `new` has outdated.

    A link stays if the edit only reworded the memory, or if the judge did not see a replacement before the edit.
    """
    with ctx.read_transaction() as tx:
        updates = [link for link in links.get_by_seqs(tx, [new.seq])[new.seq] if link.relation == "updates"]
        others = records.get_by_seqs(tx, [link.other_seq for link in updates if not link.automatic])

    def judge_records(older: Record, newer: Record) -> Judgement | None:
        return judge_texts(ctx.engine, [TextPair(get_judged_text(older), get_judged_text(newer))])[0]

    edit = judge_records(old, new) if others else None
    if edit is None or edit.restates >= _RESTATEMENT_PROBABILITY:
        return
    for link in updates:
        if other := others.get(link.other_seq):
            older, newer = (other, old) if link.outgoing else (old, other)
            if (judgement := judge_records(older, newer)) and judgement.replaces >= REPLACING_CONFIDENCE:
                with ctx.write_transaction() as tx, track_link_changes(tx, newer.seq):
                    links.remove_link(tx, newer.seq, older.seq, "updates")
                    links.add_pending_pairs(tx, {links.to_pair(newer.seq, older.seq): TYPICAL_COSINE})


def get_judged_text(record: Record) -> str:
    has_separate_title = record.title is not None and record.title not in record.content
    return f"{record.title}: {record.content}" if has_separate_title else record.content


def can_replace(first: Record, second: Record) -> bool:
    """Return whether the metadata of two memories allows one to replace the other."""
    if first.project and second.project and first.project != second.project:
        return False
    if any(_SUBJECT_KEY.search(key) and second.extra.get(key, value) != value for key, value in first.extra.items()):
        return False
    if first.author and second.author and first.author != second.author:  # Each has an "I" of their own.
        return not any(record.type in PERSONAL_TYPES or is_about_writer(record.content) for record in (first, second))
    return True


def _load_pair_records(tx: Transaction, pairs: Iterable[Pair]) -> dict[int, Record]:
    return records.get_by_seqs(tx, {seq for pair in pairs for seq in pair})


def _judge_pairs(ctx: Context, pair_records: dict[int, Record], cosines: Mapping[Pair, float]) -> list[Verdict]:
    """A pair whose model is unavailable gets no verdict, and the cause is added to `ctx.judge_errors`."""
    text_pairs = {}
    for pair, cosine in cosines.items():
        ends = [pair_records[seq] for seq in pair if seq in pair_records and not pair_records[seq].is_sealed]
        if len(ends) == 2 and can_replace(*ends):
            older, newer = sorted(ends, key=lambda record: (record.stated_at, record.seq))
            text_pairs[pair] = TextPair(get_judged_text(older), get_judged_text(newer), cosine)
    confidences = dict.fromkeys(cosines.keys() - text_pairs.keys(), 0.0)
    judgements = judge_texts(ctx.engine, list(text_pairs.values()))
    for (pair, texts), judgement in zip(text_pairs.items(), judgements, strict=True):
        if judgement is None:
            ctx.judge_errors.append(select_loader(ctx.engine, texts.older, texts.newer).error_message)
        else:
            is_partly_read = len(texts.older) > _MAX_FULLY_READ_LENGTH
            confidences[pair] = min(judgement.replaces, _MAX_PARTLY_READ_CONFIDENCE if is_partly_read else 1)
    return [Verdict(pair, _get_versions(pair_records, pair), round(value, 3)) for pair, value in confidences.items()]


def _get_versions(pair_records: dict[int, Record], pair: Pair) -> tuple[int | None, ...]:
    return tuple(pair_records[seq].version if seq in pair_records else None for seq in pair)


def _merge_verdict(record_links: list[Link], seq: int, other: Record, confidence: float) -> None:
    """Change `record_links` as `_store_verdicts` will change the stored ones."""
    for index, link in enumerate(record_links):
        if link.other_seq == other.seq and link.automatic:
            record_links[index] = replace(link, confidence=max(confidence, link.confidence))
            return
    if other.deleted_at is None:
        other_fields = (other.seq, other.id, other.project, other.created_at, other.stated_at)
        record_links.append(Link(seq, *other_fields, "updates", confidence, confidence, automatic=True, outgoing=False))


def _store_verdicts(ctx: Context, verdicts: Sequence[Verdict]) -> None:
    with ctx.write_transaction() as tx:
        pair_records = _load_pair_records(tx, (verdict.pair for verdict in verdicts))
        for pair, versions, confidence in verdicts:
            is_unchanged = versions == _get_versions(pair_records, pair)
            if is_unchanged and links.remove_pending_pair(tx, pair) and confidence >= DOUBTFUL_CONFIDENCE:
                links.upsert_automatic_link(tx, pair, confidence, confidence)


def _try_to_store_verdicts(ctx: Context, verdicts: Sequence[Verdict]) -> None:
    if verdicts:
        with suppress(Unavailable):  # The database is locked or read-only, and the pairs stay pending.
            _store_verdicts(ctx, verdicts)
