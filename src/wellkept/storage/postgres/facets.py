"""Bitmaps of the passages that have each project, type, channel, sender and flag, one row for each block of ids.

Most passages share these values, so posting lists would be long, and every filtered search reads them.
"""

from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import NDArray

from wellkept.storage.database import Transaction
from wellkept.storage.search import Flag, Passage, hash_name

BLOCK_SIZE = 8192

_COLUMNS = ("project", "type", "channel", "sender")


def hash_facet(column: str, value: int) -> int:
    return hash_name(f"{column} {value}")


def hash_flag_facets(flags: int) -> list[int]:
    return [hash_facet("flags", flag.value) for flag in Flag(flags)]


def toggle_bits(tx: Transaction, passages: Sequence[tuple[int, Passage]]) -> None:
    """Flip the bits of the (id, passage) pairs: set them on insertion, and clear them on removal."""
    rows: dict[tuple[int, int], int] = {}
    for id_, passage in passages:
        block, offset = divmod(id_, BLOCK_SIZE)
        column_facets = [hash_facet(column, int(passage.header[column])) for column in _COLUMNS]
        for key in (*column_facets, *hash_flag_facets(int(passage.header["flags"]))):
            rows[key, block] = rows.get((key, block), 0) | 1 << (BLOCK_SIZE - 1 - offset)
    facets, blocks = np.array(list(rows), np.int64).T
    tx.execute(
        f"""INSERT INTO facets (namespace, facet, block, bits)
            SELECT :namespace, facet, block, ('x' || encode(bytes, 'hex'))::bit({BLOCK_SIZE})
            FROM unnest(:facets::bigint[], :blocks::bigint[], :bytes::bytea[]) AS new (facet, block, bytes)
            ON CONFLICT (namespace, facet, block) DO UPDATE SET bits = facets.bits # excluded.bits""",
        facets=facets,
        blocks=blocks,
        bytes=[bits.to_bytes(BLOCK_SIZE // 8) for bits in rows.values()],
    )


def delete_empty_bitmaps(tx: Transaction, ids: Collection[int]) -> None:
    """A facet is the hash of a name, which must not outlive the last passage that had it."""
    sql = "DELETE FROM facets WHERE namespace = :namespace AND block IN :blocks AND bit_count(bits) = 0"
    tx.execute(sql, blocks=sorted({id_ // BLOCK_SIZE for id_ in ids}))


def load_masks(tx: Transaction, facets: Collection[int], size: int) -> dict[int, NDArray[np.bool_]]:
    """Return, for each facet, a mask over the ids below `size`."""
    packed = {key: np.zeros((-(-size // BLOCK_SIZE), BLOCK_SIZE // 8), np.uint8) for key in facets}
    sql = "SELECT facet, block, bit_send(bits) FROM facets WHERE namespace = :namespace AND facet IN :facets"
    for key, block, encoded in tx.fetch_rows(sql, facets=list(facets)) if facets else ():
        packed[key][block] = np.frombuffer(encoded, np.uint8, offset=4)
    return {key: np.unpackbits(bits, count=size).view(bool) for key, bits in packed.items()}
