"""Scopes a caller to one end user."""

from dataclasses import replace

from wellkept.core.context import Caller
from wellkept.domain.users import check_user_id, get_user_namespace


def scope_to_user(caller: Caller, user: str | None) -> Caller:
    """Return `caller` in the namespace of `user`, with the same key and rights. With None, return it unchanged."""
    if user is None:
        return caller
    return replace(caller, namespace=get_user_namespace(caller.namespace, check_user_id(user)), user=user)
