"""API keys and browser sessions. Only digests of their secrets are stored."""

import hashlib
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from wellkept.core.context import Caller, Engine
from wellkept.domain.constraints import NAMESPACE_PATTERN
from wellkept.domain.users import get_owner_namespace
from wellkept.errors import InvalidInput, NotFound, Unauthorized
from wellkept.storage.authentication import (
    KeyRow,
    delete_session,
    find_key_by_digest,
    find_session_key,
    insert_key,
    insert_session,
    list_all_keys,
    mark_key_revoked,
)
from wellkept.storage.database import Transaction
from wellkept.timestamps import DAY, HOUR, to_datetime

SESSION_LIFETIME = 30 * DAY
LINK_LIFETIME = HOUR


@dataclass(frozen=True)
class ApiKey:
    id: str
    namespace: str
    name: str
    read_only: bool
    created_at: datetime
    revoked_at: datetime | None = None
    key: str | None = None  # Only when it is created.


def create_key(engine: Engine, namespace: str, name: str | None = None, *, read_only: bool = False) -> ApiKey:
    if not NAMESPACE_PATTERN.fullmatch(namespace):
        raise InvalidInput(f"Invalid namespace {namespace!r}. Use up to 63 lower-case letters, digits, '-' and '_'.")
    if name is not None and not (name.strip() and name.isprintable() and len(name) <= 100):
        raise InvalidInput("A key name must be one line of 1 to 100 printable characters.")
    with engine.database.write_transaction(namespace, engine.now()) as tx:
        return _issue_key(tx, name or namespace, read_only)


def create_first_key(engine: Engine, namespace: str) -> ApiKey | None:
    """Create a key unless `namespace` already has one. Revoked keys count, so a restart undoes no revocation."""
    with engine.database.write_transaction(namespace, engine.now()) as tx:  # Two servers may start at once.
        return (
            None if any(row.namespace == namespace for row in list_all_keys(tx)) else _issue_key(tx, namespace, False)
        )


def list_keys(engine: Engine) -> Sequence[ApiKey]:
    with engine.database.read_global(engine.now()) as tx:
        return [_to_api_key(row) for row in list_all_keys(tx)]


def revoke_key(engine: Engine, key: str) -> ApiKey:
    """Revoke a key by its id, by the key itself, or by its name if no other active key has that name."""
    with engine.database.read_global(engine.now()) as tx:
        all_keys, key_by_secret = list_all_keys(tx), find_key_by_digest(tx, hash_secret(key))
    matches = [row for row in all_keys if key == row.id or row == key_by_secret]
    matches = matches or [row for row in all_keys if key == row.name and row.revoked_at is None]
    if len(matches) != 1:
        raise NotFound(f"{'Several keys have' if matches else 'No key has'} that name. `wellkept keys list` shows ids.")
    with engine.database.write_transaction(matches[0].namespace, engine.now()) as tx:
        mark_key_revoked(tx, matches[0].id)
    return _to_api_key(replace(matches[0], revoked_at=matches[0].revoked_at or tx.now))


def authenticate_key(engine: Engine, key: str) -> Caller:
    """Query the database on every call, so that a revocation takes effect immediately in every process."""
    with engine.database.read_global() as tx:
        row = find_key_by_digest(tx, hash_secret(key.strip()))
    if row is None or row.revoked_at is not None:
        raise Unauthorized("The API key is unknown or revoked. Check it, or create one with `wellkept keys create`.")
    return to_caller(row)


def to_caller(row: KeyRow) -> Caller:
    return Caller(namespace=row.namespace, author=row.name, key_id=row.id, read_only=row.read_only)


def hash_secret(secret: str) -> bytes:
    """Return the stored digest of a secret. A secret has 256 random bits, so a fast hash is sufficient."""
    return hashlib.sha256(secret.encode(errors="replace")).digest()


def _issue_key(tx: Transaction, name: str, read_only: bool) -> ApiKey:
    secret, key_id = f"wk_{secrets.token_urlsafe(32)}", secrets.token_hex(4)
    tx.allocate_seqs()  # Creates the namespace row.
    insert_key(tx, key_id, name, hash_secret(secret), read_only=read_only)
    return ApiKey(key_id, tx.namespace, name, read_only, to_datetime(tx.now), key=secret)


def _to_api_key(row: KeyRow) -> ApiKey:
    return ApiKey(
        row.id, row.namespace, row.name, row.read_only, to_datetime(row.created_at), to_datetime(row.revoked_at)
    )


def start_session(engine: Engine, caller: Caller, *, is_link: bool = False) -> str:
    """Return a new secret for the caller's key: a session cookie's or, with `is_link`, a one-time link's."""
    assert caller.key_id is not None
    secret = secrets.token_urlsafe(32)
    with engine.database.write_transaction(caller.namespace, engine.now()) as tx:
        expires_at = tx.now + (LINK_LIFETIME if is_link else SESSION_LIFETIME)
        insert_session(tx, hash_secret(secret), caller.key_id, expires_at, is_link=is_link)
    return secret


def find_session_caller(engine: Engine, secret: str, *, is_link: bool = False) -> Caller | None:
    with engine.database.read_global(engine.now()) as tx:
        key = find_session_key(tx, hash_secret(secret), is_link=is_link)
    return to_caller(key) if key else None


def end_session(engine: Engine, caller: Caller, secret: str) -> bool:
    """Delete the session, and return whether it existed."""
    with engine.database.write_transaction(get_owner_namespace(caller.namespace), engine.now()) as tx:
        return delete_session(tx, hash_secret(secret))


def redeem_sign_in_link(engine: Engine, secret: str) -> Caller:
    caller = find_session_caller(engine, secret, is_link=True)
    if caller is None or not end_session(engine, caller, secret):
        raise Unauthorized("The sign-in link has been used or has expired. Sign in with an API key.")
    return caller


def compute_form_token(secret: str) -> str:
    """Return the CSRF token of a session. The session's `secret` cannot be derived from it."""
    return hash_secret(f"form {secret}").hex()
