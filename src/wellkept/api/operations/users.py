"""Operations on end users."""

from wellkept.api.operation import Operation
from wellkept.file_sync.user_management import DeleteUser, ListUsers, delete_user, list_users

LIST_USERS = Operation(
    "list_users",
    ListUsers,
    list_users,
    "GET /v1/users",
    writes=False,
    doc="List the ids of the end users who have stored something.",
)
DELETE_USER = Operation(
    "delete_user",
    DeleteUser,
    delete_user,
    "DELETE /v1/users/{user}",
    writes=True,
    doc="Erase an end user permanently: the id, records, versions, index entries and files.",
)
