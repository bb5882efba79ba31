"""The state of each conversation between hook events, in small files under the data directory.

The files hold no conversation text. Deleting a progress file loses no message: the store skips refs that it has.
"""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from wellkept.atomic_write import replace_file
from wellkept.domain.projects import detect_project
from wellkept.domain.users import check_user_id
from wellkept.settings import Settings
from wellkept.text.json_values import JsonDict
from wellkept.transcripts.exclusion import HOOK_STATE_DIRECTORY, PRIVATE_SUFFIX, compute_state_name
from wellkept.transcripts.legacy_state import PROGRESS_SUFFIX, upgrade_hook_state
from wellkept.transcripts.session import Session

_RETENTION_SECONDS = 90 * 24 * 3600
_LOCK_FILE_NAME = "injection.lock"
_LOCK_TIMEOUT_SECONDS = 2

# Field names to the keys in state files, which are a stored format.
_SESSION_KEYS = {
    "client": "client",
    "id": "id",
    "directory": "directory",
    "project_fields": "project_fields",
    "root_id": "root_id",
    "time": "time",
    "offset": "offset",
    "tail_checksum": "tail_checksum",
    "title_checksum": "title_checksum",
    "is_subagent": "delegated",
    "replay_time": "replay_time",
    "message_count": "message_count",
    "same_timestamp_count": "tied",
    "recent_checksums": "recent",
}


@dataclass
class Progress:
    """How much of a transcript is stored. `session.client` is "" until the transcript shows it."""

    transcript: str
    session: Session
    size: int = 0  # The size of the transcript when it was last read to its end.


@dataclass
class InjectionState:
    """What the model's context holds. The field names are the keys in the state file."""

    # "due" until the briefing is injected, then the kind of the event that injected it.
    briefing: Literal["due", "start", "prompt"] | None = None
    briefing_ids: list[str] = field(default_factory=list)
    reminder_ids: list[str] = field(default_factory=list)
    start_timestamp: str = ""  # Of the last "start" event, if the client sends one.
    compaction_offset: int = 0  # The size of the transcript at the last compaction.
    summary_id: str = ""  # Gemini CLI: the last compression summary.


def _encode_progress(progress: Progress) -> JsonDict:
    session = {key: getattr(progress.session, name) for name, key in _SESSION_KEYS.items()}
    return {"transcript": progress.transcript, "session": session, "size": progress.size}


def _decode_progress(stored: JsonDict) -> Progress:
    session = Session(
        **{name: stored["session"][key] for name, key in _SESSION_KEYS.items() if key in stored["session"]}
    )
    if stored.get("project") and (project := detect_project(stored["project"], None)):  # The setting, in format 1.
        session.project_fields = project.to_line_fields()
    return Progress(stored["transcript"], session, stored["size"])


class Conversation:
    """Capture, injection and privacy have separate files, so that concurrent hooks do not overwrite each other."""

    def __init__(self, stem: Path) -> None:
        self._progress_path = stem.with_suffix(PROGRESS_SUFFIX)
        self._injection_path = stem.with_suffix(".injection")
        self._legacy_ids_path = stem.with_suffix(".shown")
        self._private_path = stem.with_suffix(PRIVATE_SUFFIX)

    @property
    def is_private(self) -> bool:
        return self._private_path.exists()

    @property
    def has_unmarked_root(self) -> bool:
        """Whether the conversation has been private since its start, and its `root_id` is not marked private yet."""
        return self.is_private and self._private_path.stat().st_size > 0

    def make_private(self, *, has_unmarked_root: bool = False) -> None:
        self._private_path.write_bytes(b"root" if has_unmarked_root else b"")
        self._progress_path.unlink(missing_ok=True)

    def load_progress(self) -> Progress | None:
        try:
            return _decode_progress(json.loads(self._progress_path.read_bytes()))
        except FileNotFoundError, ValueError, TypeError, KeyError:
            return None

    def save_progress(self, progress: Progress) -> None:
        replace_file(self._progress_path, json.dumps(_encode_progress(progress)).encode())

    def load_injection_state(self) -> InjectionState:
        with suppress(FileNotFoundError, ValueError, TypeError):
            return InjectionState(**json.loads(self._injection_path.read_bytes()))
        with suppress(FileNotFoundError):
            return InjectionState("start", reminder_ids=self._legacy_ids_path.read_text("ascii", "ignore").split())
        return InjectionState()

    @contextmanager
    def edit_injection_state(self) -> Iterator[InjectionState]:
        """Hold a lock while the block runs: a client that also reads Claude Code's settings runs each hook twice."""
        from filelock import FileLock  # A prompt that gets no reminder does not need this slow import.

        with FileLock(self._injection_path.with_name(_LOCK_FILE_NAME), timeout=_LOCK_TIMEOUT_SECONDS):
            state = self.load_injection_state()
            yield state
            replace_file(self._injection_path, json.dumps(vars(state)).encode())


class Conversations:
    """Each store, key and end user has its own directory, so that a backlog is never captured into another one."""

    def __init__(self, settings: Settings) -> None:
        user_parts = [] if settings.user is None else [check_user_id(settings.user)]
        store_name = compute_state_name(settings.url, settings.database_url, settings.api_key, *user_parts)
        self._directory = settings.home / HOOK_STATE_DIRECTORY / store_name
        for directory in (settings.home, self._directory.parent, self._directory):
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        upgrade_hook_state(settings.home)

    def get_conversation(self, session_id: str) -> Conversation:
        return Conversation(self._directory / compute_state_name(session_id))

    def list_tracked(self) -> list[Conversation]:
        """Return the conversations that have a progress file, most recent first, and delete expired state files."""
        progress_files = []
        for path in self._directory.iterdir():
            with suppress(FileNotFoundError):
                modified_at = path.stat().st_mtime
                if modified_at < time.time() - _RETENTION_SECONDS and path.suffix not in (PRIVATE_SUFFIX, ".lock"):
                    path.unlink()
                elif path.suffix == PROGRESS_SUFFIX:
                    progress_files.append((modified_at, path))
        return [Conversation(path) for _, path in sorted(progress_files, reverse=True)]
