"""Writes links: those that callers specify, and automatic ones between similar memories."""

from collections.abc import Container, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wellkept.core.context import Context
from wellkept.core.indexing import PreparedPassages
from wellkept.core.lookup import find_record
from wellkept.domain.links import REPLACING_CONFIDENCE, Association
from wellkept.domain.records import COMPATIBLE_RELATION, DEFAULT_LINK_WEIGHT, Link, Record
from wellkept.errors import InvalidInput, NotFound
from wellkept.ranking.pair_filter import NEIGHBOUR_COUNT, TYPICAL_COSINE, select_pairs
from wellkept.storage import links, records
from wellkept.storage.database import Transaction
from wellkept.storage.search import Filter, Flag, hash_name

AUTOMATIC_COSINE = 0.9
MAX_COSINE_LINKS = 3

_MAX_CHAIN_LENGTH = 100


class Neighbour(NamedTuple):
    """A saved memory that is close to another."""

    seq: int
    cosine: float
    project_hash: int
    needs_judgement: bool
    has_default_model: bool  # Whether `cosine` is on the scale that the judge is calibrated to.


def apply_associations(
    tx: Transaction, record: Record, associations: Sequence[Association], *, zero_weight_removes: bool
) -> None:
    """Raise NotFound for an unknown target, which rolls back the whole transaction."""
    for association in associations:
        try:
            target = find_record(tx, association.target_id)
        except NotFound as error:
            raise NotFound(f"Nothing was saved, as a link's target_id is unknown. {error}") from None
        if target.seq == record.seq:
            if zero_weight_removes:
                raise InvalidInput("A memory cannot link to itself. Give another memory's id as target_id.")
        elif not zero_weight_removes or association.weight > 0:
            links.upsert_link(tx, record.seq, target.seq, association.relation_type, association.weight)
        else:
            links.remove_link(tx, record.seq, target.seq, association.relation_type)
            if association.relation_type == "updates":
                # Recorded, so that the judge never links the two again.
                links.upsert_link(tx, record.seq, target.seq, COMPATIBLE_RELATION, DEFAULT_LINK_WEIGHT)


def find_neighbours(ctx: Context, vectors: Sequence[NDArray[np.int8]], project: str | None) -> list[list[Neighbour]]:
    """Return the memories nearest to each vector, closest first, among those that a memory of `project` can replace."""
    search_filter = Filter(projects=(project, None) if project else None, flags=Flag.MEMORY | Flag.LEAD)
    with ctx.search_transaction() as (_, search):
        results = search.find_similar_passages(vectors, search_filter, NEIGHBOUR_COUNT + 1)
    encoder = ctx.engine.encoder_loader.get_encoder()
    has_default_model = encoder is not None and encoder.is_default
    neighbour_lists = []
    for vector, (headers, cosines, neighbour_vectors) in zip(vectors, results, strict=True):
        needs_judgement = np.zeros(len(cosines), bool)
        if encoder and len(cosines):
            needs_judgement[select_pairs(vector, neighbour_vectors, has_default_model=has_default_model)] = True
        columns = (headers["record"], cosines, headers["project"], needs_judgement)
        rows = zip(*(column.tolist() for column in columns), strict=True)
        neighbour_lists.append([Neighbour._make((*row, has_default_model)) for row in rows])
    return neighbour_lists


def find_similar_memories(
    ctx: Context, vector: NDArray[np.int8] | None, project: str | None
) -> list[tuple[Record, Neighbour]]:
    """Return the result of `find_neighbours` for one vector, with the records."""
    if vector is None:
        return []
    neighbours = find_neighbours(ctx, [vector], project)[0]
    with ctx.read_transaction() as tx:
        records_by_seq = records.get_by_seqs(tx, [neighbour.seq for neighbour in neighbours])
    return [(records_by_seq[neighbour.seq], neighbour) for neighbour in neighbours if neighbour.seq in records_by_seq]


def add_automatic_links(
    tx: Transaction, record: Record, neighbours: Sequence[Neighbour], *, is_linked: bool = False
) -> None:
    """Queue the pairs of `record` for the judge. Unless `is_linked`, also link it to nearly identical memories."""
    others = [neighbour for neighbour in neighbours if neighbour.seq != record.seq]
    project_hash = hash_name(record.project)
    close = [other for other in others if other.cosine > AUTOMATIC_COSINE and other.project_hash == project_hash]
    if not is_linked and (close := close[:MAX_COSINE_LINKS]):
        existing = records.get_by_seqs(tx, [record.seq, *(other.seq for other in close)])
        for other in close:
            if other.seq in existing and record.seq in existing:
                links.upsert_automatic_link(tx, links.to_pair(record.seq, other.seq), round(other.cosine, 3), 0)
    cosines = {
        links.to_pair(record.seq, other.seq): other.cosine if other.has_default_model else TYPICAL_COSINE
        for other in others
        if other.needs_judgement
    }
    links.add_pending_pairs(tx, cosines)


def link_stored_memories(
    ctx: Context, stored: Sequence[tuple[Record, PreparedPassages]], linked_seqs: Container[int] = ()
) -> None:
    """Call `add_automatic_links` for stored and embedded memories. `linked_seqs` came with their links."""
    by_project: dict[str | None, list[tuple[Record, NDArray[np.int8]]]] = {}
    for record, prepared in stored:
        if record.kind == "memory" and prepared.lead_vector is not None:
            by_project.setdefault(record.project, []).append((record, prepared.lead_vector))
    for project, entries in by_project.items():
        neighbour_lists = find_neighbours(ctx, [vector for _, vector in entries], project)
        if any(len(neighbours) > 1 for neighbours in neighbour_lists):  # Each finds itself.
            with ctx.write_transaction() as tx:
                for (record, _), neighbours in zip(entries, neighbour_lists, strict=True):
                    add_automatic_links(tx, record, neighbours, is_linked=record.seq in linked_seqs)


def make_current(tx: Transaction, record: Record, previous_stated_at: int) -> None:
    """Make a memory that was just stated again replace all that had replaced it, along whole chains."""
    frontier = {record.seq: (previous_stated_at, 1.0, True)}  # Time stated, confidence, and whether all were explicit.
    visited = {record.seq}
    for _ in range(_MAX_CHAIN_LENGTH):
        successors = {}
        for seq, stored_links in links.get_by_seqs(tx, frontier).items():
            stated_at, confidence, is_explicit = frontier[seq]
            for link in stored_links:
                if link.other_seq not in visited and _leads_to_successor(link, stated_at, record.stated_at):
                    visited.add(link.other_seq)
                    link_confidence = min(confidence, link.confidence) if link.automatic else confidence
                    successors[link.other_seq] = (
                        link.other_stated_at,
                        link_confidence,
                        is_explicit and not link.automatic,
                    )
        for seq, (_, confidence, is_explicit) in successors.items():
            if is_explicit:
                links.upsert_link(tx, record.seq, seq, "updates", DEFAULT_LINK_WEIGHT)
            else:
                links.upsert_automatic_link(tx, links.to_pair(record.seq, seq), confidence, confidence)
        if not (frontier := successors):
            break


def _leads_to_successor(link: Link, stated_at: int, restated_at: int) -> bool:
    if link.relation != "updates" or link.other_stated_at > restated_at:
        return False
    if link.automatic:
        return link.confidence >= REPLACING_CONFIDENCE and link.other_stated_at >= stated_at
    return not link.outgoing
