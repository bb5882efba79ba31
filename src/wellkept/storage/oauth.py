"""Rows of OAuth clients, grants and tokens. Tokens are looked up across namespaces."""

from dataclasses import dataclass
from typing import Literal

from wellkept.storage.authentication import KEY_COLUMNS, KeyRow, decode_key
from wellkept.storage.database import Transaction

TokenKind = Literal["code", "access", "refresh"]


@dataclass(frozen=True)
class TokenRow:
    """A token, with its grant and the grant's key."""

    grant_id: str
    client_id: str
    parameters: str
    used_at: int | None
    key: KeyRow


def insert_client(tx: Transaction, client_id: str, secret_digest: bytes | None, metadata: str) -> None:
    tx.execute(
        """INSERT INTO oauth_clients (namespace, id, secret_digest, created_at, metadata)
           VALUES (:namespace, :id, :secret_digest, :now, :metadata)""",
        id=client_id,
        secret_digest=secret_digest,
        metadata=metadata,
    )


def find_client(tx: Transaction, client_id: str) -> tuple[bytes | None, str] | None:
    """Return the client's secret digest and metadata."""
    sql = "SELECT secret_digest, metadata FROM oauth_clients WHERE namespace = :namespace AND id = :id"
    return next(((digest, metadata) for digest, metadata in tx.fetch_rows(sql, id=client_id)), None)


def delete_unused_clients(tx: Transaction, keep_count: int) -> None:
    """Delete the clients that have no grant in any namespace, except the newest `keep_count`."""
    unused = "namespace = :namespace AND id NOT IN (SELECT client_id FROM oauth_grants)"
    tx.execute(
        f"""DELETE FROM oauth_clients WHERE {unused} AND id NOT IN
            (SELECT id FROM oauth_clients WHERE {unused} ORDER BY created_at DESC, id LIMIT :keep_count)""",
        keep_count=keep_count,
    )


def insert_grant(tx: Transaction, grant_id: str, key_id: str, client_id: str, parameters: str) -> None:
    tx.execute(
        """INSERT INTO oauth_grants (namespace, id, key_id, client_id, parameters)
           VALUES (:namespace, :id, :key_id, :client_id, :parameters)""",
        id=grant_id,
        key_id=key_id,
        client_id=client_id,
        parameters=parameters,
    )


def delete_grant(tx: Transaction, grant_id: str) -> None:
    tx.execute("DELETE FROM oauth_tokens WHERE namespace = :namespace AND grant_id = :id", id=grant_id)
    tx.execute("DELETE FROM oauth_grants WHERE namespace = :namespace AND id = :id", id=grant_id)


def delete_expired_rows(tx: Transaction) -> None:
    """Delete the namespace's expired tokens, and the grants that have no token left."""
    tx.execute("DELETE FROM oauth_tokens WHERE namespace = :namespace AND expires_at <= :now")
    tx.execute(
        """DELETE FROM oauth_grants WHERE namespace = :namespace AND NOT EXISTS
           (SELECT 1 FROM oauth_tokens t WHERE t.namespace = :namespace AND t.grant_id = oauth_grants.id)"""
    )


def insert_token(tx: Transaction, digest: bytes, grant_id: str, kind: TokenKind, expires_at: int) -> None:
    tx.execute(
        """INSERT INTO oauth_tokens (namespace, digest, grant_id, kind, expires_at)
           VALUES (:namespace, :digest, :grant_id, :kind, :expires_at)""",
        digest=digest,
        grant_id=grant_id,
        kind=kind,
        expires_at=expires_at,
    )


def find_token(tx: Transaction, digest: bytes, kind: TokenKind) -> TokenRow | None:
    """Return the token from any namespace, unless it has expired or its key is revoked."""
    rows = tx.fetch_rows(
        f"""SELECT g.id, g.client_id, g.parameters, t.used_at, {KEY_COLUMNS} FROM oauth_tokens t
            JOIN oauth_grants g ON g.namespace = t.namespace AND g.id = t.grant_id
            JOIN api_keys k ON k.namespace = g.namespace AND k.id = g.key_id
            WHERE t.digest = :digest AND t.kind = :kind AND t.expires_at > :now AND k.revoked_at IS NULL""",
        digest=digest,
        kind=kind,
    )
    return next((TokenRow(row[0], row[1], row[2], row[3], decode_key(row[4:])) for row in rows), None)


def mark_token_used(tx: Transaction, digest: bytes) -> None:
    sql = "UPDATE oauth_tokens SET used_at = :now WHERE namespace = :namespace AND digest = :digest"
    tx.execute(sql, digest=digest)
