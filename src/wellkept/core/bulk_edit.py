"""Changes the metadata of many records, in batches that each hold the write lock briefly."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from itertools import batched

from wellkept.core import indexing
from wellkept.core.context import Context
from wellkept.core.indexing import PreparedPassages
from wellkept.core.links import link_stored_memories
from wellkept.core.record_writer import RecordWriter, normalize_record, open_writer
from wellkept.domain.records import Record
from wellkept.storage import passage_vectors, records

BATCH_SIZE = 256


def edit_in_batches(
    ctx: Context, seqs: Iterable[int], edit: Callable[[RecordWriter, Record], Record | None], *, relinks: bool = False
) -> None:
    """Call `edit` for each record that still exists, as it is under the lock. `edit` must not change its text.

    With `relinks`, each memory that `edit` returns is compared with the memories of its new project.
    """
    for batch in batched(seqs, BATCH_SIZE):
        moved: list[Record] = []
        with open_writer(ctx, load_stored_passages(ctx, batch)) as writer:
            for seq in batch:
                # Read one by one, since editing one record can change another.
                for record in records.get_by_seqs(writer.tx, [seq]).values():
                    if (edited := edit(writer, record)) and relinks:
                        moved.append(edited)
        link_stored_memories(
            ctx, [(record, passages) for record in moved if (passages := writer.find_prepared(record))]
        )
        ctx.flush_changes()


def write_metadata(writer: RecordWriter, old: Record, new: Record) -> Record:
    """Store `new`, as a new version if it is a memory."""
    write = writer.edit_record if old.kind == "memory" else writer.overwrite_record
    return write(old, normalize_record(new, old))


def load_stored_passages(ctx: Context, seqs: Collection[int]) -> list[PreparedPassages]:
    """Return the passages of the records that the current model has embedded, without running the model."""
    model_id = ctx.engine.embedding_model_id
    with ctx.read_transaction() as tx:
        vectors = passage_vectors.get_by_seqs(tx, seqs, model_id)
        current = records.get_by_seqs(tx, vectors.keys())
    stored_passages = []
    for seq, record in current.items():
        prepared = indexing.prepare_without_vectors(record)
        if len(prepared.pieces) == len(vectors[seq]):
            pairs = zip(prepared.pieces, vectors[seq], strict=True)
            pieces = [replace(piece, vector=vector, bits=bits) for piece, (vector, bits) in pairs]
            stored_passages.append(replace(prepared, embedding_model_id=model_id, pieces=pieces))
    return stored_passages
