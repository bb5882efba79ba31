"""Rows of end users' ids."""

from wellkept.domain.users import USER_SEPARATOR
from wellkept.storage.database import Transaction

_HAS_CONTENT = " OR ".join(
    f"EXISTS (SELECT 1 FROM {table} WHERE namespace = :namespace)" for table in ("records", "channels", "runs")
)


def register_user(tx: Transaction, user: str) -> None:
    """Record that the namespace of `tx` belongs to `user`, unless nothing is stored in it."""
    sql = f"INSERT INTO end_users (namespace, id) SELECT :namespace, :id WHERE {_HAS_CONTENT} ON CONFLICT DO NOTHING"
    tx.execute(sql, id=user)


def is_registered(tx: Transaction) -> bool:
    return bool(tx.fetch_rows("SELECT 1 FROM end_users WHERE namespace = :namespace"))


def list_user_ids(tx: Transaction) -> list[str]:
    """Return the sorted ids of the users under the namespace of `tx`."""
    prefix = tx.namespace + USER_SEPARATOR
    sql = "SELECT id FROM end_users WHERE substr(namespace, 1, CAST(:length AS INTEGER)) = :prefix"
    return sorted(user for (user,) in tx.fetch_rows(sql, length=len(prefix), prefix=prefix))
