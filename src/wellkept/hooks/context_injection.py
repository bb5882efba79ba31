"""Selects the briefing and the reminders for an event, and records their ids so that none is injected twice."""

from collections.abc import Sequence

from wellkept.api.store import Store
from wellkept.briefing.brief import Briefing
from wellkept.briefing.formatting import Note
from wellkept.briefing.remind import DEFAULT_REMINDER_COUNT, MAX_SEEN, Reminders
from wellkept.hooks.events import Event
from wellkept.hooks.state import Conversation, InjectionState
from wellkept.text.json_values import join_paragraphs
from wellkept.transcripts.incremental_reader import read_log_tail

_MIN_UNIQUE_ID_LENGTH = 32


def select_reminders(
    store: Store, event: Event, state: InjectionState, briefing: Briefing | None, *, prompt: str, channel: str | None
) -> Sequence[Note]:
    """Return the reminders for `prompt` that neither the model's context nor `briefing` has."""
    briefing_ids = [note.id for note in briefing.memories] if briefing else state.briefing_ids
    seen_ids = [*state.reminder_ids, *briefing_ids][-MAX_SEEN:]
    notes = store.remind(prompt, channel=channel, seen=seen_ids, max_results=2 * DEFAULT_REMINDER_COUNT).memories
    # The log has the id of what this conversation saved or recalled, and the ref of what a fork copied.
    log_tail = read_log_tail(event.transcript, state.compaction_offset) if notes else b""
    return [note for note in notes if not _is_in_log(note, log_tail)][:DEFAULT_REMINDER_COUNT]


def claim_context(event: Event, conversation: Conversation, briefing: Briefing | None, notes: Sequence[Note]) -> str:
    """Record `briefing` and `notes` as injected, and return the text of those that no concurrent hook has claimed."""
    if briefing is None and not notes:
        return ""
    briefing_text = ""
    with conversation.edit_injection_state() as state:
        if briefing and state.briefing == "due":
            state.briefing = None  # An empty briefing is tried again on resume.
            if not briefing.is_empty:
                state.briefing = "start" if event.kind == "start" else "prompt"
                state.briefing_ids, briefing_text = [note.id for note in briefing.memories], briefing.markdown()
        if event.session_id:
            notes = [note for note in notes if note.id not in state.reminder_ids]
            state.reminder_ids = [*state.reminder_ids, *(note.id for note in notes)][-MAX_SEEN:]
        else:  # All events without a session id share this state.
            state.briefing_ids = []
    return join_paragraphs(briefing_text, Reminders(notes).markdown() if notes else "")


def _is_in_log(note: Note, log_tail: bytes) -> bool:
    ids = (note.id, (note.ref or "").partition("#")[0])
    return any(len(id_) >= _MIN_UNIQUE_ID_LENGTH and id_.encode() in log_tail for id_ in ids)
