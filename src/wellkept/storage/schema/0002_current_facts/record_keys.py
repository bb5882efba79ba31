"""Recomputes `content_key` for memories with indented lines, since format 1 ignored indentation.

The digest is repeated here from `core/digests.py`, which `storage` cannot import.
"""

import hashlib

from wellkept.storage.database import Transaction
from wellkept.text.normalization import normalize_content

_SELECT = """SELECT namespace, seq, content_key, type, coalesce(project, ''), coalesce(topic_key, ''), content
             FROM records WHERE kind = 'memory' AND content_key IS NOT NULL"""
_UPDATE = "UPDATE records SET content_key = :key WHERE namespace = :owner AND seq = :seq"


def apply_migration(tx: Transaction) -> None:
    changes = []
    for namespace, seq, old_key, *scope, content in tx.stream_rows(_SELECT):
        key = hashlib.blake2b("\x1f".join([*scope, normalize_content(content)]).encode(), digest_size=16).digest()
        if key != old_key:
            changes.append({"owner": namespace, "seq": seq, "key": key})
    tx.execute_many(_UPDATE, changes)
