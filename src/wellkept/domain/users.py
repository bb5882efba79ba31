"""End users. Each has a namespace of its own, under that of the application's key."""

import hashlib
from typing import Annotated

from pydantic import BeforeValidator

from wellkept.domain.constraints import MAX_NAME_CHARACTERS
from wellkept.errors import InvalidInput

USER_SEPARATOR = "@"  # No key's namespace contains it.


def check_user_id(user: object) -> str:
    """Return `user` unchanged, or raise InvalidInput. Nothing is trimmed or converted, so no two ids become equal."""
    if not isinstance(user, str):
        raise InvalidInput(f"Invalid 'user': a user id must be a string, not {type(user).__name__}.")
    if len(user) > MAX_NAME_CHARACTERS:
        raise InvalidInput(
            f"Invalid 'user': the user id has {len(user):,} characters, and the limit is {MAX_NAME_CHARACTERS}."
        )
    if not user.strip():
        raise InvalidInput("Invalid 'user': the user id is empty. Omit it to use the namespace's own memory.")
    try:
        user.encode()
    except UnicodeEncodeError as error:
        raise InvalidInput(f"Invalid 'user': character {error.start + 1} is not valid Unicode.") from None
    return user


UserId = Annotated[str, BeforeValidator(check_user_id)]


def get_user_namespace(namespace: str, user: str) -> str:
    """Return the namespace of `user` under the owner of `namespace`. This is part of the store format.

    The name has a digest in place of the id, because it appears in paths and logs and outlasts an erasure.
    """
    owner = get_owner_namespace(namespace)
    digest = hashlib.sha256(f"{owner}{USER_SEPARATOR}{user}".encode()).hexdigest()
    return f"{owner}{USER_SEPARATOR}{digest[:32]}"


def get_owner_namespace(namespace: str) -> str:
    """Return the key's namespace for a user's, and any other unchanged."""
    return namespace.partition(USER_SEPARATOR)[0]


def is_user_namespace(namespace: str) -> bool:
    return USER_SEPARATOR in namespace
