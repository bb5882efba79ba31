"""Rows of records and their earlier versions."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from wellkept.domain.records import PUBLIC_NAMESPACE, Record, Version
from wellkept.storage.database import Row, Transaction
from wellkept.text.identifiers import is_masked_identifier, is_original_of

# The column of each field of Record. Column names are part of the store format; field names are not.
_RECORD_COLUMNS = {
    "seq": "seq",
    "id": "id",
    "kind": "kind",
    "type": "type",
    "title": "title",
    "tags": "tags",
    "project": "project",
    "importance": "importance",
    "source": "source",
    "author": "author",
    "channel_id": "channel_id",
    "sender": "sender",
    "role": "role",
    "ref": "ref",
    "topic_key": "topic_key",
    "extra": "extra",
    "version": "version",
    "support": "support",
    "done": "done",
    "created_at": "created_at",
    "updated_at": "updated_at",
    "stated_at": "stated_at",
    "deleted_at": "deleted_at",
    "delete_reason": "delete_reason",
    "visibility": "visibility",
    "share_token": "share_token",
    "seal": "seal",
    "burn_after_read": "burn_after_read",
    "burn_key": "burn_key",
    "expires_at": "expires_at",
    "changed_at": "changed_at",
    "synopsis": "synopsis",
    "content": "content",
}
_KEY_COLUMNS = {"content_key": "content_key", "title_key": "title_key"}
_ACCESS_COLUMNS = {"access_count": "coalesce(u.access_count, 0)", "last_accessed": "u.last_accessed"}
_WRITTEN_COLUMNS = _RECORD_COLUMNS | _KEY_COLUMNS
_SELECTED_COLUMNS = {field: f"r.{column}" for field, column in _RECORD_COLUMNS.items()} | _ACCESS_COLUMNS
FROM = "FROM records r LEFT JOIN uses u ON u.namespace = r.namespace AND u.seq = r.seq WHERE r.namespace = :namespace"
_SELECT = f"SELECT {', '.join(_SELECTED_COLUMNS.values())} {FROM}"
_INSERT = (
    f"INSERT INTO records (namespace, {', '.join(_WRITTEN_COLUMNS.values())})"
    f" VALUES (:namespace, :{', :'.join(_WRITTEN_COLUMNS)})"
)
_ASSIGNMENTS = [f"{column} = :{field}" for field, column in _WRITTEN_COLUMNS.items() if column not in ("seq", "id")]
_UPDATE = f"UPDATE records SET {', '.join(_ASSIGNMENTS)} WHERE namespace = :namespace AND seq = :seq"
UNEXPIRED = "(r.expires_at IS NULL OR r.expires_at > :now)"
_LIVE = f"r.deleted_at IS NULL AND {UNEXPIRED}"
UNSEALED = "r.seal IS NULL AND r.burn_after_read = 0"
VISIBLE = f"{_LIVE} AND {UNSEALED}"


@dataclass(frozen=True)
class DeduplicationKeys:
    """Hashes by which a later save finds a record that it repeats or extends."""

    content_key: bytes | None = None
    title_key: bytes | None = None


def insert_records(tx: Transaction, records: Sequence[tuple[Record, DeduplicationKeys]]) -> None:
    tx.execute_many(_INSERT, [_build_parameters(record, keys) for record, keys in records])
    for record, _ in records:
        _update_tags(tx, record, old_tags=())


def update_record(tx: Transaction, old: Record, new: Record, keys: DeduplicationKeys) -> None:
    tx.execute(_UPDATE, **_build_parameters(new, keys))
    _update_tags(tx, new, old.tags)


def erase_records(tx: Transaction, seqs: Sequence[int]) -> dict[int, str]:
    """Delete the records `seqs` and every row that refers to them, except their import digests. Return their ids."""
    tx.remove_passages(seqs)
    for end, other in (("source", "target"), ("target", "source")):
        sql = f"DELETE FROM links WHERE namespace = :namespace AND {end} IN :seqs RETURNING {other}"
        tx.changed_seqs.update(seq for (seq,) in tx.fetch_rows(sql, seqs=seqs))
        for table in ("link_changes", "pending_pairs"):
            tx.execute(f"DELETE FROM {table} WHERE namespace = :namespace AND {end} IN :seqs", seqs=seqs)
    for table in ("versions", "uses", "password_guesses", "pending_prompts"):
        tx.execute(f"DELETE FROM {table} WHERE namespace = :namespace AND seq IN :seqs", seqs=seqs)
    ids = {}
    sql = "DELETE FROM records WHERE namespace = :namespace AND seq IN :seqs RETURNING seq, id, kind, tags"
    for seq, record_id, kind, tags in tx.fetch_rows(sql, seqs=seqs):
        ids[seq] = record_id
        _remove_tags(tx, seq, json.loads(tags))
        if kind == "memory":
            tx.changed_seqs.add(seq)
    return ids


def select_records(tx: Transaction, condition: str, /, **parameters: Any) -> list[Record]:
    """Return the records `r` that meet the SQL `condition`. For use within this package."""
    return [_decode_record(row) for row in tx.fetch_rows(f"{_SELECT} AND {condition}", **parameters)]


def get_by_seqs(tx: Transaction, seqs: Collection[int]) -> dict[int, Record]:
    return {record.seq: record for record in select_records(tx, "r.seq IN :seqs", seqs=list(seqs))} if seqs else {}


def get_by_ids(tx: Transaction, ids: Collection[str]) -> dict[str, Record]:
    return {record.id: record for record in select_records(tx, "r.id IN :ids", ids=list(ids))} if ids else {}


def find_by_id_prefix(tx: Transaction, prefix: str) -> list[Record]:
    """Up to two unexpired records, which is enough to tell whether a prefix is unique."""
    condition = f"r.id >= :prefix AND r.id < :end AND {UNEXPIRED} LIMIT 2"
    return select_records(tx, condition, prefix=prefix, end=prefix + "z")


def find_by_topic(tx: Transaction, project: str | None, topic_key: str) -> Record | None:
    """`topic_key` is a result of `mask_identifier`. It also finds the key that format 1 stored unmasked."""
    matches = list_by_topic(tx, project, topic_key)
    if not matches and is_masked_identifier(topic_key):
        sql = "SELECT topic_key FROM records WHERE namespace = :namespace AND topic_key IS NOT NULL"
        if stored_key := next((key for (key,) in tx.fetch_rows(sql) if is_original_of(key, topic_key)), None):
            matches = list_by_topic(tx, project, stored_key)
    return max(matches, key=lambda record: record.seq, default=None)


def list_by_topic(tx: Transaction, project: str | None, topic_key: str) -> list[Record]:
    condition = f"r.topic_key = :topic_key AND coalesce(r.project, '') = :project AND {_LIVE}"
    return select_records(tx, condition, topic_key=topic_key, project=project or "")


def list_labels_by_content_key(tx: Transaction, key: bytes) -> list[tuple[int, str | None, dict[str, Any]]]:
    """Return the seq, title and `extra` of each live record with this content key."""
    sql = f"""SELECT r.seq, r.title, r.extra FROM records r
              WHERE r.namespace = :namespace AND r.content_key = :key AND {_LIVE}"""
    return [(seq, title, json.loads(extra)) for seq, title, extra in tx.fetch_rows(sql, key=key)]


def has_memory_in_channel(tx: Transaction, channel_id: str) -> bool:
    sql = "SELECT 1 FROM records WHERE namespace = :namespace AND kind <> 'message' AND channel_id = :channel LIMIT 1"
    return bool(tx.fetch_rows(sql, channel=channel_id))


def find_by_title_key(tx: Transaction, key: bytes, limit: int) -> list[Record]:
    return select_records(tx, f"r.title_key = :key AND {_LIVE} ORDER BY r.seq DESC LIMIT :limit", key=key, limit=limit)


def find_share_owner(tx: Transaction, token: str) -> tuple[str, int] | None:
    """The namespace and seq of the record with this token, in whichever namespace holds it."""
    sql = "SELECT namespace, seq FROM records WHERE share_token = :token"
    return next(((name, seq) for name, seq in tx.fetch_rows(sql, token=token) if name != PUBLIC_NAMESPACE), None)


def list_page(tx: Transaction, after: int, limit: int) -> list[Record]:
    """Unexpired records of every kind and state, in the order they were stored."""
    return select_records(tx, f"r.seq > :after AND {UNEXPIRED} ORDER BY r.seq LIMIT :limit", after=after, limit=limit)


def list_first_records(tx: Transaction, limit: int) -> list[Record]:
    """As the first `list_page`, including expired records."""
    return select_records(tx, "r.seq > 0 ORDER BY r.seq LIMIT :limit", limit=limit)


def list_namespaces(tx: Transaction) -> list[str]:
    return [
        name for (name,) in tx.fetch_rows("SELECT namespace FROM namespaces WHERE namespace <> '' ORDER BY namespace")
    ]


def add_access_counts(tx: Transaction, accesses: Sequence[tuple[int, int, int]]) -> None:
    """Add each (seq, count, timestamp) to the access statistics, if the record still exists."""
    tx.execute_many(
        """INSERT INTO uses (namespace, seq, access_count, last_accessed)
           SELECT namespace, seq, :count, :time FROM records WHERE namespace = :namespace AND seq = :seq
           ON CONFLICT (namespace, seq) DO UPDATE
           SET access_count = uses.access_count + excluded.access_count, last_accessed = excluded.last_accessed""",
        [{"seq": seq, "count": count, "time": time} for seq, count, time in accesses],
    )


def add_versions(tx: Transaction, seq: int, versions: Sequence[Version]) -> None:
    tx.execute_many(
        """INSERT INTO versions (namespace, seq, version, created_at, title, type, tags, author, content)
           VALUES (:namespace, :seq, :version, :created_at, :title, :type, :tags, :author, :content)""",
        [vars(version) | {"seq": seq, "tags": _encode_json(version.tags)} for version in versions],
    )


def replace_versions(tx: Transaction, seq: int, versions: Sequence[Version]) -> None:
    tx.execute("DELETE FROM versions WHERE namespace = :namespace AND seq = :seq", seq=seq)
    add_versions(tx, seq, versions)


def list_versions(tx: Transaction, seq: int, first: int = 1, last: int = 2**31 - 1) -> list[Version]:
    """Earlier versions, oldest first."""
    sql = """SELECT version, created_at, title, type, tags, author, content FROM versions
             WHERE namespace = :namespace AND seq = :seq AND version BETWEEN :first AND :last ORDER BY version"""
    rows = tx.fetch_rows(sql, seq=seq, first=first, last=last)
    return [
        Version(number, created_at, title, type_, tuple(json.loads(tags)), author, text)
        for number, created_at, title, type_, tags, author, text in rows
    ]


def _update_tags(tx: Transaction, record: Record, old_tags: Sequence[str]) -> None:
    if record.kind == "message":
        return
    if record.kind == "memory":
        tx.changed_seqs.add(record.seq)
    _remove_tags(tx, record.seq, [tag for tag in old_tags if tag not in record.tags])
    added = [{"tag": tag, "seq": record.seq} for tag in record.tags if tag not in old_tags]
    tx.execute_many("INSERT INTO tags (namespace, tag, seq) VALUES (:namespace, :tag, :seq)", added)


def _remove_tags(tx: Transaction, seq: int, tags: Sequence[str]) -> None:
    if tags:
        tx.execute("DELETE FROM tags WHERE namespace = :namespace AND tag IN :tags AND seq = :seq", tags=tags, seq=seq)


def _encode_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _build_parameters(record: Record, keys: DeduplicationKeys) -> dict[str, Any]:
    return (
        vars(record)
        | vars(keys)
        | {
            "tags": _encode_json(record.tags) if record.tags else "[]",
            "extra": _encode_json(record.extra) if record.extra else "{}",
            "changed_at": _encode_json(record.changed_at) if record.changed_at else "{}",
            "done": int(record.done),
            "burn_after_read": int(record.burn_after_read),
        }
    )


def _decode_record(row: Row) -> Record:
    values = dict(zip(_SELECTED_COLUMNS, row, strict=True))
    values["tags"] = () if values["tags"] == "[]" else tuple(json.loads(values["tags"]))
    values["extra"] = {} if values["extra"] == "{}" else json.loads(values["extra"])
    values["changed_at"] = {} if values["changed_at"] == "{}" else json.loads(values["changed_at"])
    values["done"] = bool(values["done"])
    values["burn_after_read"] = bool(values["burn_after_read"])
    return Record.from_fields(values)
