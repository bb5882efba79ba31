"""Opens the backend that the settings select. Unlike `api/store.py`, this imports no operation."""

import os
from collections.abc import Callable
from datetime import datetime

from wellkept.api.local_backend import DEFAULT_DOWNLOAD_TIMEOUT, LocalBackend, open_engine
from wellkept.api.operation import Backend
from wellkept.domain.projects import detect_project
from wellkept.domain.users import check_user_id
from wellkept.settings import Settings
from wellkept.timestamps import read_system_clock


def open_backend(
    settings: Settings,
    directory: str | os.PathLike[str] | None,
    *,
    clock: Callable[[], datetime] = read_system_clock,
    download_timeout: float = DEFAULT_DOWNLOAD_TIMEOUT,
) -> Backend:
    user = None if settings.user is None else check_user_id(settings.user)
    project = detect_project(settings.project, directory)
    if settings.url:
        from wellkept.api.remote import RemoteBackend  # Only remote stores need an HTTP client.

        return RemoteBackend(settings.url, settings.api_key, project, user)
    backend = LocalBackend(open_engine(settings, clock=clock, download_timeout=download_timeout), project, user)
    try:
        backend.create_context()  # An invalid key raises now, not at the first call.
    except BaseException:
        backend.close()
        raise
    return backend
