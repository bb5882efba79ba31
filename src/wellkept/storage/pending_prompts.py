"""The queue of captured prompts whose lasting statements have yet to be saved."""

from collections.abc import Collection, Sequence

from wellkept.domain.records import Record
from wellkept.storage.database import Transaction

_MAX_REPLY_LENGTH = 1_000


def add_seqs(tx: Transaction, seqs: Collection[int]) -> None:
    sql = "INSERT INTO pending_prompts (namespace, seq) VALUES (:namespace, :seq) ON CONFLICT DO NOTHING"
    tx.execute_many(sql, [{"seq": seq} for seq in seqs])


def list_seqs(tx: Transaction, projects: Sequence[str | None] | None, limit: int) -> list[int]:
    """Return the most recently queued prompts of `projects`, or of all projects if that is None."""
    rows = tx.fetch_rows(
        """SELECT p.seq FROM pending_prompts p LEFT JOIN records r ON r.namespace = p.namespace AND r.seq = p.seq
           WHERE p.namespace = :namespace AND (:any_project = 1 OR coalesce(r.project, '') IN :projects)
           ORDER BY p.seq DESC LIMIT :limit""",
        any_project=int(projects is None),
        projects=[project or "" for project in projects or (None,)],
        limit=limit,
    )
    return [seq for (seq,) in rows]


def remove_seqs(tx: Transaction, seqs: Collection[int]) -> list[int]:
    """Return those that were still queued."""
    sql = "DELETE FROM pending_prompts WHERE namespace = :namespace AND seq IN :seqs RETURNING seq"
    return [seq for (seq,) in tx.fetch_rows(sql, seqs=list(seqs))]


def get_preceding_reply(tx: Transaction, message: Record) -> str:
    """Return the end of the message before `message` if the assistant wrote it, else an empty string."""
    rows = tx.fetch_rows(
        """SELECT role, content FROM records
           WHERE namespace = :namespace AND kind = 'message' AND channel_id = :channel AND deleted_at IS NULL
           AND (created_at, seq) < (:created_at, :seq) ORDER BY created_at DESC, seq DESC LIMIT 1""",
        channel=message.channel_id,
        created_at=message.created_at,
        seq=message.seq,
    )
    return str(rows[0][1][-_MAX_REPLY_LENGTH:]) if rows and rows[0][0] == "assistant" else ""
