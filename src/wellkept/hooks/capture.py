"""Stores the new messages of transcripts in batches, and saves the progress after each batch."""

import logging
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from wellkept.api.store import Store
from wellkept.batching import split_into_batches
from wellkept.errors import WellkeptError
from wellkept.hooks.state import Conversation, Conversations, Progress
from wellkept.hooks.tracking import detect_project_fields
from wellkept.settings import Settings
from wellkept.text.json_values import JsonDict
from wellkept.text.secrets import Masker
from wellkept.transcripts.exclusion import is_private_session, is_session_excluded
from wellkept.transcripts.incremental_reader import detect_client, find_log_file, read_new_messages

MAX_MESSAGE_CHARACTERS = 200_000  # A longer message is split, so that each transaction fits in a hook's timeout.

_BATCH_MESSAGES = 500
_BATCH_LOG_BYTES = 16 << 20
_MAX_CHECKED_AFTER_TURN = 20
_MIN_CAPTURED_BEFORE_BRIEFING = 5
_FENCE = re.compile(r"^`{3,}", re.MULTILINE)

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _PendingTranscript:
    conversation: Conversation
    progress: Progress
    log: Path


def capture_after_turn(store: Store, settings: Settings, conversation: Conversation, pause_at: float) -> None:
    """Store the new messages of `conversation`, then those of recent others until the monotonic time `pause_at`."""
    if pending := _find_pending(conversation, settings):
        _capture_transcript(store, settings, pending, pause_at)
    for other in islice(Conversations(settings).list_tracked(), _MAX_CHECKED_AFTER_TURN):
        if time.monotonic() > pause_at:
            return
        if pending := _find_pending(other, settings):
            _capture_transcript(store, settings, pending, pause_at)


def capture_before_briefing(store: Store, settings: Settings, directory: Path, pause_at: float) -> None:
    """Store the turns that no hook has stored: the client was killed, its log lagged, or the store was locked.

    The latest conversations of the project of `directory` come first, and get one batch each even after the monotonic
    time `pause_at`. An error of the store is logged and not raised, so that the briefing can follow.
    """
    if not settings.capture or (settings.url and not settings.capture_remote):
        return
    project = detect_project_fields(settings, directory)["project"]
    backlog = list(filter(None, (_find_pending(each, settings) for each in Conversations(settings).list_tracked())))
    backlog.sort(key=lambda pending: pending.progress.session.project_fields.get("project") != project)
    try:
        for index, pending in enumerate(backlog):
            if index >= _MIN_CAPTURED_BEFORE_BRIEFING and time.monotonic() > pause_at:
                return
            _capture_transcript(store, settings, pending, pause_at)
    except WellkeptError as error:
        _logger.warning("Earlier turns are not stored yet: %s", error)


def _find_pending(conversation: Conversation, settings: Settings) -> _PendingTranscript | None:
    progress = conversation.load_progress()
    log = progress and find_log_file(Path(progress.transcript))
    if not progress or not log or log.stat().st_size == progress.size:
        return None
    if is_session_excluded(progress.session, settings.capture_exclude, settings.home):
        return None
    return _PendingTranscript(conversation, progress, log)


def _capture_transcript(store: Store, settings: Settings, pending: _PendingTranscript, pause_at: float) -> None:
    """Store one batch, and more until `pause_at`. An unreadable log is skipped, so that it blocks no other."""
    conversation, progress, session = pending.conversation, pending.progress, pending.progress.session
    try:
        size = pending.log.stat().st_size
        session.client = session.client or detect_client(pending.log) or ""
        for batch in _read_batches(pending) if session.client else ():
            if is_private_session(settings.home, session.id, session.root_id):
                conversation.make_private()
                return
            # A remote store has its own `auto_memory`, which cannot override this one.
            _store_messages(store, batch if settings.auto_memory else [line | {"typed": False} for line in batch])
            if time.monotonic() > pause_at and session.offset < size:
                break
            conversation.save_progress(progress)
        else:
            progress.size = size
        conversation.save_progress(progress)
    except OSError as error:
        _logger.warning("The transcript %s was not stored: %s", pending.log, error)


def _read_batches(pending: _PendingTranscript) -> Iterator[list[JsonDict]]:
    session = pending.progress.session
    batch: list[JsonDict] = []
    character_count, start_offset = 0, session.offset
    for lines in read_new_messages(pending.log, session):
        batch += lines
        character_count += sum(len(line["content"]) for line in lines)
        is_full = len(batch) >= _BATCH_MESSAGES or character_count >= MAX_MESSAGE_CHARACTERS
        if is_full or session.offset - start_offset >= _BATCH_LOG_BYTES:
            yield batch
            batch, character_count, start_offset = [], 0, session.offset
    yield batch


def _store_messages(store: Store, messages: list[JsonDict]) -> None:
    """One line of a log can hold any number of messages, so `messages` may need several transactions."""
    sized_lines = ((line, len(line["content"])) for message in messages for line in _mask_and_split(message))
    for lines in split_into_batches(sized_lines, _BATCH_MESSAGES, 2 * MAX_MESSAGE_CHARACTERS):
        for problem in store.import_lines(lines, defer_embed=True).problems:
            _logger.warning("A message of %s was not stored: %s", lines[problem.line - 1]["channel"], problem.message)


def _mask_and_split(message: JsonDict) -> Iterator[JsonDict]:
    """Secrets are masked here because the store may be on another machine. A split code block is reopened."""
    content, start, fence = Masker().text(message["content"]), 0, ""
    while start < len(content):
        end = start + MAX_MESSAGE_CHARACTERS
        if end < len(content):
            end = content.rfind("\n", end - MAX_MESSAGE_CHARACTERS // 2, end) + 1 or end
        part = (f"{fence}\n" if fence else "") + content[start:end]
        fence = _find_open_fence(part) if end < len(content) else ""
        suffix = f"#part-{start}" if start else ""
        keys = {name: message[name] + suffix for name in message if name == "ref" or name.endswith("fingerprint")}
        yield message | keys | {"content": f"{part.removesuffix('\n')}\n{fence}" if fence else part}
        start = end


def _find_open_fence(text: str) -> str:
    fence = ""
    for marker in _FENCE.findall(text):
        fence = marker if not fence else "" if len(marker) >= len(fence) else fence
    return fence
