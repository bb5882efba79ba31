"""The Store class, and the functions that open one."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from wellkept.api.backends import open_backend
from wellkept.api.local_backend import DEFAULT_DOWNLOAD_TIMEOUT
from wellkept.api.operation import Backend, Operation
from wellkept.api.operations import agents, briefing, files, housekeeping, memo, memories, pastepile, reimport, transfer
from wellkept.api.operations.batches import SAVE_MANY
from wellkept.api.operations.channels import APPEND, CHANNELS, DELETE_CHANNEL, RESTORE_CHANNEL
from wellkept.api.operations.documents import READ_DOCUMENTS, WRITE_DOCUMENTS
from wellkept.api.operations.users import DELETE_USER, LIST_USERS
from wellkept.domain.projects import ALL_PROJECTS, normalize_project_name
from wellkept.domain.users import check_user_id
from wellkept.errors import InvalidInput
from wellkept.importers.batch_loader import ImportReport, import_paths
from wellkept.importers.options import DATE_ORDERS, ImportOptions
from wellkept.settings import Settings, load_settings
from wellkept.timestamps import read_system_clock

if TYPE_CHECKING:
    from wellkept.directory_sync.synchronization import Synced


class StoreOperations:
    """The operations that Store and AsyncStore both have as methods."""

    save = memories.SAVE
    save_many = SAVE_MANY
    recall = memories.RECALL
    get = memories.GET
    update = memories.UPDATE
    delete = memories.DELETE
    restore = memories.RESTORE
    timeline = memories.TIMELINE
    share = memories.SHARE
    offload = memories.OFFLOAD

    channels = CHANNELS
    append = APPEND
    delete_channel = DELETE_CHANNEL
    restore_channel = RESTORE_CHANNEL

    import_lines = transfer.IMPORT_LINES
    update_imported = reimport.UPDATE_IMPORTED
    reconcile_origins = reimport.RECONCILE_ORIGINS
    retire_origins = reimport.RETIRE_ORIGINS
    export_page = transfer.EXPORT_PAGE

    reindex = files.REINDEX

    stats = housekeeping.STATS
    list_projects = housekeeping.LIST_PROJECTS
    rename_project = housekeeping.RENAME_PROJECT
    merge_projects = housekeeping.MERGE_PROJECTS
    list_tags = housekeeping.LIST_TAGS
    rename_tag = housekeeping.RENAME_TAG
    delete_many = housekeeping.DELETE_MANY
    restore_many = housekeeping.RESTORE_MANY
    tag_many = housekeeping.TAG_MANY
    move_many = housekeeping.MOVE_MANY
    duplicates = housekeeping.DUPLICATES
    merge = housekeeping.MERGE

    list_users = LIST_USERS
    delete_user = DELETE_USER

    read_documents = READ_DOCUMENTS
    write_documents = WRITE_DOCUMENTS

    brief = briefing.BRIEF
    remind = briefing.REMIND

    memo_save = memo.MEMO_SAVE
    memo_search = memo.MEMO_SEARCH
    memo_get = memo.MEMO_GET

    pastepile_recall = pastepile.PASTEPILE_RECALL
    pastepile_remember = pastepile.PASTEPILE_REMEMBER
    pastepile_get = pastepile.PASTEPILE_GET
    pastepile_timeline = pastepile.PASTEPILE_TIMELINE
    pastepile_search = pastepile.PASTEPILE_SEARCH

    branch = agents.BRANCH
    spawn_worker = agents.SPAWN_WORKER
    route = agents.ROUTE
    cancel = agents.CANCEL
    process_status = agents.PROCESS_STATUS
    ask = agents.ASK
    distill = agents.DISTILL


class Store(StoreOperations):
    """The memory of one namespace or end user, from `wellkept.open()`. Threads may share it."""

    def __init__(self, backend: Backend, settings: Settings | None = None) -> None:
        self.backend = backend
        self._settings = settings

    @property
    def user(self) -> str | None:
        return self.backend.user

    def for_user(self, user: str) -> Store:
        """Return the memory of the end user `user`. It shares this store's database and model, and needs no `close`."""
        return Store(self.backend.for_user(check_user_id(user)), self._settings)

    def import_files(
        self,
        *paths: str | os.PathLike[str],
        project: str | None = None,
        defer_embed: bool = False,
        date_order: str | None = None,
        exclude: Sequence[Path] = (),
        progress: Callable[[int, int], None] | None = None,
    ) -> ImportReport:
        """Import files, directories and archives of any known format, adding nothing twice. Errors are in the report.

        `project` is that of every record that names none, and earlier imports of those move to it. `date_order` is
        "dmy", "mdy" or "ymd", for ambiguous dates. Agents' logs found in a directory are left out if they opted out of
        capture, or ran under one of `exclude`. `progress` is called with the bytes stored so far, and their total.
        """
        if project is not None and normalize_project_name(project) in ("", ALL_PROJECTS):
            raise InvalidInput(f"{project!r} cannot name a project. Give a name, or leave it out.")
        if date_order not in (None, *DATE_ORDERS):
            raise InvalidInput(f"Invalid date_order {date_order!r}: expected one of {', '.join(DATE_ORDERS)}.")
        options = ImportOptions(
            project=project,
            defer_embed=defer_embed,
            date_order=date_order,
            excluded=(*exclude, *(self._settings.capture_exclude if self._settings else ())),
            home=self._settings.home if self._settings else None,
            progress=progress,
        )
        return import_paths([Path(path).expanduser() for path in paths], self, options)

    def export(self) -> Iterator[Mapping[str, Any]]:
        """Yield every record in the namespace, as objects of the native format."""
        cursor: int | None = 0
        while cursor is not None:
            page = self.export_page(cursor)
            yield from page.lines
            cursor = page.next_cursor

    def export_markdown(self, folder: str | os.PathLike[str]) -> int:
        """Write each saved memory as a markdown file under `folder`, and return the file count."""
        return self.backend.export_markdown(Path(folder).expanduser())

    def sync(self, directory: str | os.PathLike[str], *, defer_embed: bool = False) -> Synced:
        """Exchange all changes with the other machines that sync through `directory`."""
        return self.backend.sync_directory(Path(directory).expanduser(), defer_embed=defer_embed)

    def close(self) -> None:
        self.backend.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


OPERATIONS: dict[str, Operation[..., Any]] = {
    member.name: member for name in dir(Store) if isinstance(member := getattr(Store, name), Operation)
}


def open(
    home: str | os.PathLike[str] | None = None,
    *,
    directory: str | os.PathLike[str] | None = None,
    project: str | None = None,
    url: str | None = None,
    api_key: str | None = None,
    user: str | None = None,
    clock: Callable[[], datetime] = read_system_clock,
) -> Store:
    """Open the store, creating it if necessary. Arguments override the settings of the same name.

    The current project is `project`, else the git repository around `directory` or the working directory.
    With `url`, the store is that server's, and nothing is created here. `user` selects one end user's memory.
    """
    user = None if user is None else check_user_id(user)
    settings = load_settings(home=home, project=project, url=url, api_key=api_key, user=user)
    return open_store(settings, directory, clock=clock)


def open_store(
    settings: Settings,
    directory: str | os.PathLike[str] | None,
    *,
    clock: Callable[[], datetime] = read_system_clock,
    download_timeout: float = DEFAULT_DOWNLOAD_TIMEOUT,
) -> Store:
    return Store(open_backend(settings, directory, clock=clock, download_timeout=download_timeout), settings)
