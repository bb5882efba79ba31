"""OAuth clients, grants and tokens. A token has the rights of the key that approved it, until that key is revoked."""

import hmac
import secrets
from dataclasses import dataclass

from wellkept.core.context import Caller, Engine
from wellkept.domain.records import PUBLIC_NAMESPACE
from wellkept.operations.authentication import hash_secret, to_caller
from wellkept.storage import oauth
from wellkept.storage.database import Transaction
from wellkept.storage.oauth import TokenKind as TokenKind
from wellkept.timestamps import DAY, HOUR, SECOND

TOKEN_PREFIX = "wk_oauth_"  # Starts like an API key, so that secret masking recognizes it.
TOKEN_LIFETIMES: dict[TokenKind, int] = {"code": 300 * SECOND, "access": HOUR, "refresh": 90 * DAY}
MAX_UNUSED_CLIENTS = 1_000
REUSE_GRACE_PERIOD = 60 * SECOND


@dataclass(frozen=True)
class Client:
    secret_digest: bytes | None  # None for a public client.
    metadata: str  # JSON.

    def accepts_secret(self, secret: str) -> bool:
        return self.secret_digest is None or hmac.compare_digest(self.secret_digest, hash_secret(secret))


@dataclass(frozen=True)
class Grant:
    id: str
    client_id: str
    parameters: str  # The authorization request, as JSON.
    caller: Caller


def register_client(engine: Engine, client_id: str, secret: str | None, metadata: str) -> None:
    """Store a client. Of the clients without a grant, only the newest MAX_UNUSED_CLIENTS are kept."""
    with engine.database.write_transaction(PUBLIC_NAMESPACE, engine.now()) as tx:
        oauth.insert_client(tx, client_id, hash_secret(secret) if secret else None, metadata)
        oauth.delete_unused_clients(tx, MAX_UNUSED_CLIENTS)


def find_client(engine: Engine, client_id: str) -> Client | None:
    with engine.database.read_transaction(PUBLIC_NAMESPACE, engine.now()) as tx:
        row = oauth.find_client(tx, client_id)
    return Client(*row) if row else None


def create_grant(engine: Engine, caller: Caller, client_id: str, parameters: str) -> str:
    """Record that the key of `caller` approved the client, and return the authorization code."""
    assert caller.key_id is not None
    grant_id = secrets.token_hex(16)
    with engine.database.write_transaction(caller.namespace, engine.now()) as tx:
        oauth.delete_expired_rows(tx)
        oauth.insert_grant(tx, grant_id, caller.key_id, client_id, parameters)
        return _issue_token(tx, grant_id, "code")


def find_grant(engine: Engine, token: str, kind: TokenKind) -> Grant | None:
    """Return the grant of `token`, unless the token has expired or the grant or its key is revoked."""
    with engine.database.read_global(engine.now()) as tx:
        row = oauth.find_token(tx, hash_secret(token), kind)
    return Grant(row.grant_id, row.client_id, row.parameters, to_caller(row.key)) if row else None


def redeem_token(engine: Engine, grant: Grant, token: str, kind: TokenKind) -> tuple[str, str] | None:
    """Exchange a code or refresh token for new access and refresh tokens. Return None if `token` was already used.

    Reuse after REUSE_GRACE_PERIOD suggests that the token was stolen, and revokes the grant. Earlier reuse is
    usually a client's concurrent request.
    """
    digest = hash_secret(token)
    with engine.database.write_transaction(grant.caller.namespace, engine.now()) as tx:
        row = oauth.find_token(tx, digest, kind)
        if row is None:
            return None
        if row.used_at is not None:
            if tx.now - row.used_at > REUSE_GRACE_PERIOD:
                oauth.delete_grant(tx, grant.id)
            return None
        oauth.mark_token_used(tx, digest)
        oauth.delete_expired_rows(tx)
        return _issue_token(tx, grant.id, "access"), _issue_token(tx, grant.id, "refresh")


def revoke_grant(engine: Engine, grant: Grant) -> None:
    with engine.database.write_transaction(grant.caller.namespace, engine.now()) as tx:
        oauth.delete_grant(tx, grant.id)


def _issue_token(tx: Transaction, grant_id: str, kind: TokenKind) -> str:
    token = TOKEN_PREFIX + secrets.token_urlsafe(32)
    oauth.insert_token(tx, hash_secret(token), grant_id, kind, tx.now + TOKEN_LIFETIMES[kind])
    return token
