"""Lists end users, and erases one with its records and files."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Annotated

from wellkept.core.context import Caller, Context
from wellkept.domain.results import MessageResult
from wellkept.domain.users import UserId, get_user_namespace
from wellkept.errors import Forbidden
from wellkept.storage import users
from wellkept.text.markdown import format_count, format_preview
from wellkept.validation import Arguments, describe_field

_SCOPE_ADVICE = "Do this without `user`, WELLKEPT_USER or X-Wellkept-User."


@dataclass(frozen=True)
class ListUsers(Arguments):
    pass


@dataclass(frozen=True)
class DeleteUser(Arguments):
    user: Annotated[UserId, describe_field("The user id. Case matters.")]


@dataclass(frozen=True)
class UserList:
    """Iterating over it gives the ids."""

    users: Sequence[str]

    def __iter__(self) -> Iterator[str]:
        return iter(self.users)

    def __len__(self) -> int:
        return len(self.users)

    def markdown(self) -> str:
        return "\n".join(user if user.isprintable() else repr(user) for user in self.users) or "There are no users."


@dataclass(frozen=True)
class UserDeleted(MessageResult):
    deleted: bool  # False if nothing was stored for the user.
    records: int
    message: str


def list_users(ctx: Context, _request: ListUsers) -> UserList:
    if ctx.caller.user is not None:
        raise Forbidden(f"One user's store cannot list the users. {_SCOPE_ADVICE}")
    with ctx.read_transaction() as tx:
        return UserList(tuple(users.list_user_ids(tx)))


def delete_user(ctx: Context, request: DeleteUser) -> UserDeleted:
    from wellkept.core.namespace_erasure import erase_namespace
    from wellkept.file_sync.namespaces import has_namespace_files, remove_namespace_files

    if ctx.caller.user not in (None, request.user):
        raise Forbidden(f"One user's store cannot delete another user. {_SCOPE_ADVICE}")
    namespace = get_user_namespace(ctx.caller.namespace, request.user)
    user_ctx = replace(ctx, caller=Caller(namespace=namespace, is_remote=ctx.caller.is_remote))
    with user_ctx.read_transaction() as tx:
        is_registered, was_written = users.is_registered(tx), tx.get_counter() > 0
    record_count = 0
    # A user who is no longer listed is erased again, which completes an interrupted erasure.
    if is_registered or was_written or has_namespace_files(user_ctx):
        record_count = erase_namespace(user_ctx, remove_namespace_files)
    name = format_preview(request.user)
    if not (is_registered or record_count):
        return UserDeleted(False, 0, f"Nothing is stored for the user {name!r}.")
    return UserDeleted(True, record_count, f"Erased the user {name!r}, with {format_count(record_count, 'record')}.")
