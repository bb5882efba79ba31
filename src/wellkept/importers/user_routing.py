"""Decides whose memory receives the lines of a source that names end users."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from wellkept.importers.parse_results import ParseFailure, UserLine

if TYPE_CHECKING:
    from wellkept.importers.file_reader import ImportEntry


def route_entries(
    entries: Iterable[ImportEntry], current_user: str | None, warnings: list[str]
) -> Iterator[tuple[str | None, ImportEntry]]:
    """Yield each entry with the user who receives it, or None for the importing store.

    Lines go to their users only if the import names several, so those of the first are buffered until that is known.
    """
    buffer: list[tuple[str, ImportEntry]] = []
    has_several_users = False
    for entry in entries:
        if not isinstance(entry.value, UserLine):
            yield None, entry
            continue
        buffer.append((entry.value.user, entry))
        if has_several_users := has_several_users or entry.value.user != buffer[0][0]:
            yield from (_route_entry(*pair, current_user) for pair in buffer)
            buffer.clear()
    if buffer and current_user is None:
        warnings.append(
            f"The only user_id is {buffer[0][0]!r}, so its memories went to this namespace's own memory. "
            "To keep people apart, import their exports together, or each with WELLKEPT_USER set."
        )
    yield from ((None, entry) for _, entry in buffer)


def _route_entry(user: str, entry: ImportEntry, current_user: str | None) -> tuple[str | None, ImportEntry]:
    if current_user in (None, user):
        return user, entry
    message = "The item belongs to another user. Import an export of several users without `user` or WELLKEPT_USER."
    return None, replace(entry, value=ParseFailure(message))
