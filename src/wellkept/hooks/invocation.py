"""Interprets a hook's invocation, in its own process or in the server that it forwards to."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from wellkept.hooks.codex_daemon import apply_session_variables
from wellkept.hooks.dispatcher import StoreOpener, handle_event
from wellkept.hooks.events import Event, parse_event
from wellkept.hooks.forwarding import BRIEFING_TIMEOUT_SECONDS, TIMEOUT_SECONDS, Invocation


@dataclass(frozen=True)
class HookRequest:
    event: Event
    environment: Mapping[str, str]
    timeout: float
    pause_at: float

    def compute_output(self, open_store: StoreOpener) -> str:
        return handle_event(self.event, self.environment, open_store, pause_at=self.pause_at)


def parse_request(invocation: Invocation, data: bytes) -> HookRequest:
    """`data` is the hook's standard input. This changes nothing."""
    event = parse_event(data, Path(invocation.working_directory), invocation.environment)
    gets_briefing = event.kind == "start" or (event.kind == "prompt" and event.protocol == "gemini")
    timeout = invocation.timeout or (BRIEFING_TIMEOUT_SECONDS if gets_briefing else TIMEOUT_SECONDS)
    # A backlog gets a fraction of the timeout. The rest is a reserve for a busy machine.
    pause_at = invocation.started_at + timeout / (2 if gets_briefing else 6)
    return HookRequest(event, apply_session_variables(event, invocation.environment, invocation.pid), timeout, pause_at)
