"""Rows that record what a namespace has written to its sync directory, and what it has received from there."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from wellkept.storage.database import Transaction

_IN_RANGE = "namespace = :namespace AND seq > :after AND seq <= :last"


@dataclass(frozen=True)
class Identity:
    machine: str
    fingerprint: str  # Of the database in which `machine` was generated.
    generation: int = 0  # 0 until the first manifest is written.
    token: str = ""


def get_fingerprint(tx: Transaction) -> str:
    """Return a value that differs in a copy of the database, but survives a renaming of the host or the directory."""
    if tx.dialect == "postgres":
        sql = """SELECT c.system_identifier || ':' || d.oid || ':' || 'records'::regclass::oid
                 FROM pg_control_system() c, pg_database d WHERE d.datname = current_database()"""
        return str(tx.fetch_value(sql))
    return str(Path(tx.fetch_value("SELECT file FROM pragma_database_list WHERE name = 'main'")).stat().st_ino)


def get_identity(tx: Transaction) -> Identity | None:
    sql = "SELECT machine, fingerprint, generation, token FROM sync_identities WHERE namespace = :namespace"
    return next((Identity(*row) for row in tx.fetch_rows(sql)), None)


def set_identity(tx: Transaction, identity: Identity) -> None:
    tx.execute("DELETE FROM sync_identities WHERE namespace = :namespace")
    tx.execute(
        """INSERT INTO sync_identities (namespace, machine, fingerprint, generation, token)
           VALUES (:namespace, :machine, :fingerprint, :generation, :token)""",
        **vars(identity),
    )


def invalidate_manifests(tx: Transaction) -> None:
    """Make the next sync of every namespace read the whole directory again. `tx` must be global."""
    tx.execute("UPDATE sync_identities SET generation = generation + 1")


def reset_progress(tx: Transaction, *, keep_published: bool) -> None:
    """Mark every seq as changed, and every file as not received."""
    for table in ("sync_peers", "sync_received_files", *(() if keep_published else ("sync_records",))):
        tx.execute(f"DELETE FROM {table} WHERE namespace = :namespace")
    tx.execute("UPDATE sync_records SET change_count = change_count + 1 WHERE namespace = :namespace")
    for table in ("records", "receipts"):
        tx.execute(
            f"""INSERT INTO sync_records (namespace, seq, change_count, is_published)
                SELECT DISTINCT namespace, seq, 1, 0 FROM {table} WHERE namespace = :namespace ON CONFLICT DO NOTHING"""
        )


def find_next_changed_seq(tx: Transaction, after: int) -> int | None:
    sql = "SELECT min(seq) FROM sync_records WHERE namespace = :namespace AND change_count > 0 AND seq > :after"
    seq: int | None = tx.fetch_value(sql, after=after)
    return seq


def get_change_counts(tx: Transaction, after: int, last: int) -> dict[int, int]:
    """Return the change count of each seq in a range that is published or has changed."""
    return dict(tx.fetch_rows(f"SELECT seq, change_count FROM sync_records WHERE {_IN_RANGE}", after=after, last=last))


def mark_changed(tx: Transaction, after: int, last: int) -> None:
    tx.execute(f"UPDATE sync_records SET change_count = change_count + 1 WHERE {_IN_RANGE}", after=after, last=last)


def mark_published(tx: Transaction, change_counts: Mapping[int, int]) -> None:
    """Subtract the changes that were written. Any that were made meanwhile stay pending."""
    tx.execute_many(
        """UPDATE sync_records
           SET is_published = 1, change_count = CASE WHEN change_count = :count THEN 0 ELSE change_count END
           WHERE namespace = :namespace AND seq = :seq""",
        [{"seq": seq, "count": count} for seq, count in change_counts.items()],
    )


def discard_changes(tx: Transaction, seqs: Collection[int]) -> None:
    """Call this for records that another machine's files hold as they are.

    A published record stays published: otherwise two machines could each drop it because the other has it.
    """
    sql = "DELETE FROM sync_records WHERE namespace = :namespace AND seq IN :seqs AND is_published = 0"
    if seqs:
        tx.execute(sql, seqs=list(seqs))


def get_peer_tokens(tx: Transaction) -> dict[str, str]:
    return dict(tx.fetch_rows("SELECT machine, token FROM sync_peers WHERE namespace = :namespace"))


def set_peer_token(tx: Transaction, machine: str, token: str) -> None:
    tx.execute(
        """INSERT INTO sync_peers (namespace, machine, token) VALUES (:namespace, :machine, :token)
           ON CONFLICT (namespace, machine) DO UPDATE SET token = excluded.token""",
        machine=machine,
        token=token,
    )


def list_received_files(tx: Transaction, machine: str) -> set[str]:
    sql = "SELECT name FROM sync_received_files WHERE namespace = :namespace AND machine = :machine"
    return {name for (name,) in tx.fetch_rows(sql, machine=machine)}


def list_files_with_unresolved_links(tx: Transaction) -> list[tuple[str, str]]:
    sql = """SELECT machine, name FROM sync_received_files
             WHERE namespace = :namespace AND has_unresolved_links = 1 ORDER BY machine, name"""
    return tx.fetch_rows(sql)


def add_received_file(tx: Transaction, machine: str, name: str, *, has_unresolved_links: bool) -> None:
    tx.execute(
        """INSERT INTO sync_received_files (namespace, machine, name, has_unresolved_links)
           VALUES (:namespace, :machine, :name, :unresolved)
           ON CONFLICT (namespace, machine, name) DO UPDATE SET has_unresolved_links = excluded.has_unresolved_links""",
        machine=machine,
        name=name,
        unresolved=int(has_unresolved_links),
    )


def remove_received_files(tx: Transaction, machine: str, names: Collection[str]) -> None:
    tx.execute_many(
        "DELETE FROM sync_received_files WHERE namespace = :namespace AND machine = :machine AND name = :name",
        [{"machine": machine, "name": name} for name in names],
    )
