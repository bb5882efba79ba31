"""Finds conversations that were captured into the global tier, and moves each to a project."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path

from wellkept.core.context import Context
from wellkept.core.project_resolution import resolve_project_name
from wellkept.domain.projects import DIRECTORY_PREFIX, Project
from wellkept.domain.records import Channel, Record
from wellkept.errors import InvalidInput
from wellkept.maintenance.secret_repair import list_all_channels, rewrite_channel
from wellkept.storage.database import Transaction
from wellkept.text.json_values import coerce_object, coerce_text
from wellkept.transcripts.exclusion import HOOK_STATE_DIRECTORY
from wellkept.transcripts.incremental_reader import read_new_messages
from wellkept.transcripts.json_lines import parse_entry
from wellkept.transcripts.legacy_state import PROGRESS_SUFFIX
from wellkept.transcripts.project_lookup import find_log_project
from wellkept.transcripts.session import CLIENT_NAMES, Session, format_channel_id

_DERIVED_SOURCES = ("captured", "distilled")
_ID_PREFIX_LENGTH = 8  # Every client has at least this much of the session id in a log's file name.


def find_global_captures(ctx: Context) -> list[str]:
    """Return the ids of the channels of agents' conversations that have no project."""
    prefixes = tuple(format_channel_id(client, "") for client in CLIENT_NAMES)
    with ctx.read_transaction() as tx:
        return [item.id for item in list_all_channels(tx) if item.project is None and item.id.startswith(prefixes)]


def move_global_captures(ctx: Context, client_directories: Mapping[str, Path]) -> int:
    """Move each to the project of its working directory, if the hook state or a log in `client_directories` has that.

    Return the number of moved conversations.
    """
    if not (channel_ids := find_global_captures(ctx)):
        return 0
    directories = dict(_read_state_directories(ctx.engine.settings.home))
    logs = {name: list(path.rglob("*.json*")) for name, path in client_directories.items() if name in CLIENT_NAMES}
    for channel_id in channel_ids:
        client, _, session_id = channel_id.partition(":")
        if directory := directories.get(channel_id):
            project = find_log_project(directory)
        else:
            # As a directory project, it stays out of the recalls of other directories too.
            separate_project = Project(
                f"{client}-{session_id[:_ID_PREFIX_LENGTH]}".lower(), DIRECTORY_PREFIX + channel_id
            )
            project = _read_log_project(client, session_id, logs.get(client, [])) or separate_project
        rewrite_channel(ctx, channel_id, partial(_register_project, project), _is_captured_globally)
    return len(channel_ids)


def _register_project(project: Project, tx: Transaction, channel: Channel) -> str | None:
    return channel.project or resolve_project_name(tx, project, register=True)


def _is_captured_globally(record: Record) -> bool:
    return record.project is None and (record.kind == "message" or record.source in _DERIVED_SOURCES)


def _read_state_directories(home: Path) -> Iterator[tuple[str, str]]:
    """Yield the channel id and working directory of each conversation that hooks have a state file for."""
    for path in chain(*((home / HOOK_STATE_DIRECTORY).glob(f"*/*{suffix}") for suffix in (".json", PROGRESS_SUFFIX))):
        with suppress(OSError):
            session = coerce_object(coerce_object(parse_entry(path.read_bytes())).get("session"))
            client, session_id, directory = (coerce_text(session.get(key)) for key in ("client", "id", "directory"))
            yield format_channel_id(client, session_id), directory


def _read_log_project(client: str, session_id: str, logs: list[Path]) -> Project | None:
    for log in logs:
        if session_id[:_ID_PREFIX_LENGTH] in log.name:
            session = Session(client)
            with suppress(OSError, InvalidInput):
                next(filter(None, read_new_messages(log, session)), None)
            if session.id == session_id and session.directory:
                transient = session.transient
                return find_log_project(session.directory, transient.repository_directory, transient.origin_url)
    return None
