"""Queries for what a briefing holds."""

from collections.abc import Sequence

from wellkept.domain.records import Record
from wellkept.storage.database import Transaction
from wellkept.storage.records import VISIBLE, select_records

_BY_AUTHOR = "(r.author IS NULL OR r.author = :author)"
_OPEN_MEMORIES = f"""
    SELECT r.seq, r.importance, r.support, r.stated_at FROM records r
    WHERE r.namespace = :namespace AND r.kind <> 'message' AND r.type = :type AND coalesce(r.project, '') IN :projects
    AND {VISIBLE} AND r.done = 0 AND (:any_author = 1 OR {_BY_AUTHOR}) AND (:source = '' OR r.source = :source)"""
_EXPLICIT_SUCCESSOR = f"""
    SELECT 1 FROM links l JOIN records r ON r.namespace = l.namespace AND r.seq = l.source
    WHERE l.namespace = :namespace AND l.target = m.seq AND l.relation = 'updates' AND l.automatic = 0 AND {VISIBLE}"""
_CHANNELS_CHECKED = 10


def list_briefing_seqs(
    tx: Transaction,
    memory_type: str,
    projects: Sequence[str | None],
    limit: int,
    *,
    author: str | None,
    any_author: bool,
    source: str | None,
) -> tuple[list[int], int]:
    """Return the most important memories of a type that are neither done nor explicitly superseded, and their total.

    Unless `any_author` is set, they are by `author` or were saved without a key.
    """
    rows = tx.fetch_rows(
        f"""SELECT m.seq, count(*) OVER () FROM ({_OPEN_MEMORIES}) m WHERE NOT EXISTS ({_EXPLICIT_SUCCESSOR})
            ORDER BY m.importance DESC, m.support > 1 DESC, m.stated_at DESC LIMIT :limit""",
        type=memory_type,
        projects=[project or "" for project in projects],
        any_author=int(any_author),
        author=author or "",
        source=source or "",
        limit=limit,
    )
    return [seq for seq, _ in rows], rows[0][1] if rows else 0


def list_last_exchange(tx: Transaction, project: str, author: str | None) -> list[Record]:
    """Return the last prompt and the last reply of `author`'s latest conversation with an assistant, in order."""
    rows = tx.fetch_rows(
        """SELECT id FROM channels WHERE namespace = :namespace AND project = :project AND deleted_at IS NULL
           ORDER BY last_activity DESC LIMIT :limit""",
        project=project,
        limit=_CHANNELS_CHECKED,
    )
    condition = f"""r.kind = 'message' AND r.channel_id = :channel AND r.role = :role AND {VISIBLE} AND {_BY_AUTHOR}
                    ORDER BY r.created_at DESC, r.seq DESC LIMIT 1"""
    for (channel_id,) in rows:
        replies = select_records(tx, condition, channel=channel_id, role="assistant", author=author or "")
        if replies:
            prompts = select_records(tx, condition, channel=channel_id, role="user", author=author or "")
            return sorted([*prompts, *replies], key=lambda message: (message.created_at, message.seq))
    return []
