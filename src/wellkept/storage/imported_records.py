"""Queries for bringing imported records in line with their source."""

from wellkept.storage.database import Transaction


def list_memory_refs(tx: Transaction) -> list[tuple[int, str, str]]:
    """Return the seq, id and ref of each undeleted memory that has a ref."""
    sql = """SELECT seq, id, ref FROM records WHERE namespace = :namespace
             AND kind <> 'message' AND kind = 'memory' AND ref IS NOT NULL AND deleted_at IS NULL"""
    return [(seq, id_, ref) for seq, id_, ref in tx.fetch_rows(sql)]


def list_channel_record_seqs(tx: Transaction, channel_id: str, project: str | None) -> list[int]:
    """Return the seqs, within `project`, of a channel's messages and of the memories captured from them."""
    sql = " UNION ALL ".join(
        f"""SELECT seq FROM records WHERE namespace = :namespace AND {condition}
            AND channel_id = :channel AND coalesce(project, '') = :project"""
        for condition in ("kind = 'message'", "kind <> 'message' AND source = 'captured'")
    )
    return [seq for (seq,) in tx.fetch_rows(sql, channel=channel_id, project=project or "")]
