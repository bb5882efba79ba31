"""Handles one hook event. The store is imported late, because many events do not need it."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING

from wellkept.briefing.prompt_terms import extract_subject_terms
from wellkept.embedding.loader import EncoderLoader
from wellkept.hooks.context_tracking import update_injection_state
from wellkept.hooks.events import Event
from wellkept.hooks.state import Conversations, InjectionState
from wellkept.hooks.tracking import apply_opt_out, track_transcript
from wellkept.settings import Settings, load_settings
from wellkept.text.secrets import Masker
from wellkept.transcripts.markup import remove_elements
from wellkept.transcripts.session import format_channel_id

if TYPE_CHECKING:
    from wellkept.api.store import Store

type StoreOpener = Callable[[Settings, Event], AbstractContextManager[Store]]

_MAX_PROMPT_LENGTH = 4_000
_GENERATED_PROMPT_TAGS = ("hook_context", "system-reminder", "task-notification", "teammate-message")
# If the store is locked for longer, the messages stay in the transcript for a later hook.
_TURN_END_LOCK_TIMEOUT, _BRIEFING_LOCK_TIMEOUT = 0.25, 1.0


def handle_event(event: Event, environment: Mapping[str, str], open_store: StoreOpener, *, pause_at: float) -> str:
    """Return the hook's output for `event`. Of the process, only the home directory and the clock are read.

    `open_store` is called at most once, and must give a store whose project is that of `event.directory`. Capture
    leaves the rest of a backlog to later events after the monotonic time `pause_at`.
    """
    if event.kind is None:
        return ""
    settings = load_settings(environment)
    conversations = Conversations(settings)
    conversation = conversations.get_conversation(event.session_id)
    apply_opt_out(event, settings, conversations)
    may_capture = not conversation.is_private and (settings.capture_remote or not settings.url)
    progress = track_transcript(event, settings, conversation) if may_capture else None
    tracks_context = settings.inject and event.kind != "turn_end"
    state = update_injection_state(event, conversation) if tracks_context else InjectionState()
    if event.kind in ("turn_end", "compaction"):
        if may_capture:
            from wellkept.hooks.capture import capture_after_turn

            with open_store(settings, event) as store:
                capture_after_turn(store, settings, conversation, pause_at)
        return ""
    if event.kind == "start" and event.protocol == "gemini":
        # Gemini CLI puts this event's context before the prompt, and drops such a message on resume.
        return ""
    may_search = settings.inject and not (conversation.is_private and settings.url)  # A private prompt stays local.
    prompt = _prepare_prompt(event.prompt) if event.kind == "prompt" and may_search else ""
    is_briefing_due = state.briefing == "due"
    if not (prompt or is_briefing_due or (event.kind == "start" and may_capture)):
        return ""
    channel = format_channel_id(progress.session.client, progress.session.id) if progress else None
    with open_store(settings, event) as store:
        from wellkept.hooks.capture import capture_before_briefing
        from wellkept.hooks.context_injection import claim_context, select_reminders

        if is_briefing_due or event.kind == "start":
            capture_before_briefing(store, settings, event.directory, pause_at)
        briefing = store.brief() if is_briefing_due else None
        notes = select_reminders(store, event, state, briefing, prompt=prompt, channel=channel) if prompt else ()
    return event.format_response(claim_context(event, conversation, briefing, notes))


@contextmanager
def open_process_store(settings: Settings, event: Event) -> Iterator[Store]:
    """Open the store in a process that handles one event. For a prompt, the model loads during the imports."""
    needs_model = event.kind == "prompt" and not settings.url
    model = EncoderLoader(settings.model, 0, settings.model_threads).start() if needs_model else None

    from wellkept.api.store import open_store

    with open_store(settings, event.directory, download_timeout=0) as store:
        store.backend.set_write_timeout(get_write_timeout(event))
        if model:
            store.backend.preload()
            model.join()  # The store's own loader then finds the model ready.
        yield store


def get_write_timeout(event: Event) -> float:
    return _BRIEFING_LOCK_TIMEOUT if event.kind in ("start", "prompt") else _TURN_END_LOCK_TIMEOUT


def _prepare_prompt(text: str) -> str:
    """Return the masked start of the prompt `text`, or "" if it has no subject to search for."""
    typed_text = remove_elements(text[: 16 * _MAX_PROMPT_LENGTH], _GENERATED_PROMPT_TAGS)
    # Mask before truncating: part of a secret would not be recognized.
    prompt = Masker().text(typed_text, is_typed_prompt=True)[:_MAX_PROMPT_LENGTH]
    return prompt if extract_subject_terms(prompt) else ""
