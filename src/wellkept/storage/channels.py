"""Rows of channels, and their messages in order."""

from collections.abc import Collection

from wellkept.domain.records import Channel, Record
from wellkept.storage import records
from wellkept.storage.database import Row, Transaction
from wellkept.timestamps import NEVER

_COLUMNS = "id, name, project, last_activity, deleted_at, renamed_at, restored_at"
_SELECT = f"SELECT {_COLUMNS} FROM channels WHERE namespace = :namespace"
# Queries here write `r.seq + 0` so that the planner reads the channel's index, not the whole namespace by seq.
_MESSAGES = "r.kind = 'message' AND r.channel_id = :channel"


def get_by_ids(tx: Transaction, ids: Collection[str]) -> dict[str, Channel]:
    """Return the channels `ids`, including deleted ones."""
    return {row[0]: Channel(*row) for row in tx.fetch_rows(f"{_SELECT} AND id IN :ids", ids=list(ids))}


def get_channel(tx: Transaction, id_: str | None) -> Channel | None:
    return get_by_ids(tx, [id_]).get(id_) if id_ else None


def list_by_activity(tx: Transaction, *, deleted: bool = False) -> list[Channel]:
    state = "NOT NULL" if deleted else "NULL"
    return [
        Channel(*row) for row in tx.fetch_rows(f"{_SELECT} AND deleted_at IS {state} ORDER BY last_activity DESC, id")
    ]


def upsert_channel(tx: Transaction, channel: Channel) -> None:
    tx.execute(
        f"""INSERT INTO channels (namespace, {_COLUMNS})
            VALUES (:namespace, :id, :name, :project, :last_activity, :deleted_at, :renamed_at, :restored_at)
            ON CONFLICT (namespace, id) DO UPDATE
            SET name = excluded.name, last_activity = excluded.last_activity, deleted_at = excluded.deleted_at,
                renamed_at = excluded.renamed_at, restored_at = excluded.restored_at""",
        **vars(channel),
    )


def list_project_ids(tx: Transaction, project: str) -> list[str]:
    """Return the ids of the project's channels, including deleted ones."""
    sql = "SELECT id FROM channels WHERE namespace = :namespace AND project = :project"
    return [channel_id for (channel_id,) in tx.fetch_rows(sql, project=project)]


def set_project(tx: Transaction, channel_id: str, project: str | None) -> None:
    sql = "UPDATE channels SET project = :project WHERE namespace = :namespace AND id = :id"
    tx.execute(sql, project=project, id=channel_id)


def erase_channel(tx: Transaction, channel_id: str) -> None:
    tx.execute("DELETE FROM channels WHERE namespace = :namespace AND id = :id", id=channel_id)


def list_run_texts(tx: Transaction, channel_id: str) -> list[Row]:
    """Return the run id and text of each task, result, step and follow-up of the channel's runs."""
    in_channel = "r.namespace = :namespace AND r.channel_id = :channel"
    children = (
        f"SELECT r.id, c.{column} FROM runs r JOIN {table} c ON c.namespace = r.namespace AND c.run_id = r.id"
        for table, column in (("run_steps", "summary"), ("run_inputs", "message"))
    )
    selects = ["SELECT r.id, r.task FROM runs r", "SELECT r.id, coalesce(r.result, '') FROM runs r", *children]
    return tx.fetch_rows(" UNION ALL ".join(f"{select} WHERE {in_channel}" for select in selects), channel=channel_id)


def get_message_states(tx: Transaction, channel_id: str) -> list[tuple[int, int | None]]:
    """The seq and deletion time of each of a channel's messages."""
    sql = f"SELECT r.seq, r.deleted_at FROM records r WHERE r.namespace = :namespace AND {_MESSAGES}"
    return [(seq, deleted_at) for seq, deleted_at in tx.fetch_rows(sql, channel=channel_id)]


def hide_messages(tx: Transaction, channel_id: str, deleted_at: int) -> None:
    sql = """UPDATE records SET deleted_at = :deleted_at
             WHERE namespace = :namespace AND kind = 'message' AND channel_id = :channel AND deleted_at IS NULL
             RETURNING seq"""
    tx.remove_passages([seq for (seq,) in tx.fetch_rows(sql, channel=channel_id, deleted_at=deleted_at)])


def list_seqs_after(tx: Transaction, channel_id: str, seq: int) -> list[int]:
    sql = f"SELECT r.seq FROM records r WHERE r.namespace = :namespace AND {_MESSAGES} AND r.seq + 0 > :seq"
    return [seq for (seq,) in tx.fetch_rows(sql, channel=channel_id, seq=seq)]


def list_messages(
    tx: Transaction,
    channel_id: str,
    limit: int,
    *,
    after: tuple[int, int] = (-NEVER, 0),
    before: tuple[int, int] = (NEVER, 0),
    last_seq: int = NEVER,
    latest: bool = True,
) -> list[Record]:
    """The latest or earliest live messages strictly between two (timestamp, seq) positions, oldest first."""
    order = "DESC" if latest else "ASC"
    messages = records.select_records(
        tx,
        f"""{_MESSAGES} AND r.deleted_at IS NULL AND r.seq + 0 <= :last_seq
            AND (r.created_at, r.seq) > (:after_time, :after_seq)
            AND (r.created_at, r.seq) < (:before_time, :before_seq)
            ORDER BY r.created_at {order}, r.seq {order} LIMIT :limit""",
        channel=channel_id,
        after_time=after[0],
        after_seq=after[1],
        before_time=before[0],
        before_seq=before[1],
        last_seq=last_seq,
        limit=limit,
    )
    return messages[::-1] if latest else messages
