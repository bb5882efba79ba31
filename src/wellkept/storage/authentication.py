"""Rows of API keys, browser sessions and password attempts. Secrets are looked up across namespaces."""

from dataclasses import dataclass

from wellkept.storage.database import Row, Transaction

KEY_COLUMNS = "k.namespace, k.id, k.name, k.read_only, k.created_at, k.revoked_at"
_SELECT = f"SELECT {KEY_COLUMNS} FROM api_keys k"


@dataclass(frozen=True)
class KeyRow:
    namespace: str
    id: str
    name: str
    read_only: bool
    created_at: int
    revoked_at: int | None


def insert_key(tx: Transaction, key_id: str, name: str, digest: bytes, *, read_only: bool) -> None:
    tx.execute(
        """INSERT INTO api_keys (namespace, id, name, digest, read_only, created_at)
           VALUES (:namespace, :id, :name, :digest, :read_only, :now)""",
        id=key_id,
        name=name,
        digest=digest,
        read_only=int(read_only),
    )


def find_key_by_digest(tx: Transaction, digest: bytes) -> KeyRow | None:
    return next(map(decode_key, tx.fetch_rows(f"{_SELECT} WHERE digest = :digest", digest=digest)), None)


def list_all_keys(tx: Transaction) -> list[KeyRow]:
    return [decode_key(row) for row in tx.fetch_rows(f"{_SELECT} ORDER BY namespace, created_at, id")]


def mark_key_revoked(tx: Transaction, key_id: str) -> None:
    tx.execute(
        "UPDATE api_keys SET revoked_at = :now WHERE namespace = :namespace AND id = :id AND revoked_at IS NULL",
        id=key_id,
    )


def decode_key(row: Row) -> KeyRow:
    namespace, key_id, name, read_only, created_at, revoked_at = row
    return KeyRow(namespace, key_id, name, bool(read_only), created_at, revoked_at)


def insert_session(tx: Transaction, digest: bytes, key_id: str, expires_at: int, *, is_link: bool) -> None:
    tx.execute("DELETE FROM sign_ins WHERE namespace = :namespace AND expires_at <= :now")
    tx.execute(
        """INSERT INTO sign_ins (namespace, digest, key_id, is_link, expires_at)
           VALUES (:namespace, :digest, :key_id, :is_link, :expires_at)""",
        digest=digest,
        key_id=key_id,
        is_link=int(is_link),
        expires_at=expires_at,
    )


def find_session_key(tx: Transaction, digest: bytes, *, is_link: bool) -> KeyRow | None:
    """Return the active key of an unexpired session, from any namespace."""
    rows = tx.fetch_rows(
        f"""SELECT {KEY_COLUMNS}
           FROM sign_ins s JOIN api_keys k ON k.namespace = s.namespace AND k.id = s.key_id
           WHERE s.digest = :digest AND s.is_link = :is_link AND s.expires_at > :now AND k.revoked_at IS NULL""",
        digest=digest,
        is_link=int(is_link),
    )
    return next(map(decode_key, rows), None)


def delete_session(tx: Transaction, digest: bytes) -> bool:
    """Return whether the session existed."""
    return bool(
        tx.fetch_rows(
            "DELETE FROM sign_ins WHERE namespace = :namespace AND digest = :digest RETURNING 1", digest=digest
        )
    )


def get_password_attempts(tx: Transaction, seq: int) -> tuple[int, int]:
    """Return the number of failed attempts on the memory `seq`, and the time at which they expire."""
    rows = tx.fetch_rows(
        """SELECT guesses, expires_at FROM password_guesses
           WHERE namespace = :namespace AND seq = :seq AND expires_at > :now""",
        seq=seq,
    )
    return (rows[0][0], rows[0][1]) if rows else (0, tx.now)


def add_password_attempt(tx: Transaction, seq: int, expires_at: int) -> None:
    """Count an attempt. Only the first attempt of a window sets `expires_at`."""
    tx.execute("DELETE FROM password_guesses WHERE namespace = :namespace AND (expires_at <= :now OR guesses <= 0)")
    tx.execute(
        """INSERT INTO password_guesses (namespace, seq, guesses, expires_at) VALUES (:namespace, :seq, 1, :expires_at)
           ON CONFLICT (namespace, seq) DO UPDATE SET guesses = password_guesses.guesses + 1""",
        seq=seq,
        expires_at=expires_at,
    )


def refund_password_attempt(tx: Transaction, seq: int) -> None:
    tx.execute("UPDATE password_guesses SET guesses = guesses - 1 WHERE namespace = :namespace AND seq = :seq", seq=seq)
