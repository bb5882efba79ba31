"""Parses the hook events of all clients into one type, and formats the response that each client expects."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from wellkept.errors import InvalidInput
from wellkept.hooks.forwarding import MAX_EVENT_BYTES
from wellkept.text.json_values import JsonDict, coerce_id, coerce_text
from wellkept.transcripts.copilot import LOG_FILE_NAME
from wellkept.transcripts.json_lines import parse_entry

EventKind = Literal["start", "prompt", "turn_end", "compaction"]
Protocol = Literal["standard", "copilot", "cursor", "gemini"]

_STANDARD_KINDS: dict[str, EventKind] = {
    "SessionStart": "start",
    "UserPromptSubmit": "prompt",
    "BeforeAgent": "prompt",
    "Stop": "turn_end",
    "StopFailure": "turn_end",
    "AfterAgent": "turn_end",
    "SessionEnd": "turn_end",
    "PreCompress": "turn_end",  # Gemini CLI sends it on every turn, whether or not it compresses.
    "PreCompact": "compaction",
}
_CURSOR_KINDS: dict[str, EventKind] = {
    "sessionStart": "start",
    "beforeSubmitPrompt": "prompt",
    "afterAgentResponse": "turn_end",
    "stop": "turn_end",
    "sessionEnd": "turn_end",
    "preCompact": "compaction",
}
_SLASH_BEFORE_DRIVE = re.compile(r"^/(?=[A-Za-z]:)")


@dataclass(frozen=True, kw_only=True)
class Event:
    name: str
    kind: EventKind | None  # None for an event that wellkept ignores.
    protocol: Protocol  # "standard" is that of Claude Code and Codex.
    session_id: str
    source: str  # Of a "start" event: "startup", "new", "resume", "fork", "clear" or "compact".
    timestamp: str
    directory: Path  # Where the conversation started, which determines its project.
    other_directories: Sequence[Path]  # The agent's working directory and the other roots of the workspace.
    transcript: Path | None
    prompt: str

    def format_response(self, context: str) -> str:
        """Return the output that adds `context` to the conversation, or "" if `context` is empty."""
        response: JsonDict = {"hookSpecificOutput": {"hookEventName": self.name, "additionalContext": context}}
        if self.protocol == "copilot":  # Copilot CLI reads this key, and VS Code's Local harness reads the other.
            response["additionalContext"] = context
        elif self.protocol == "cursor":
            response = {"additional_context": context} | ({"continue": True} if self.kind == "prompt" else {})
        return json.dumps(response) + "\n" if context else ""


def parse_event(data: bytes, working_directory: Path, environment: Mapping[str, str]) -> Event:
    """Parse a hook's standard input. `working_directory` and `environment` are those of the hook's process."""
    if len(data) > MAX_EVENT_BYTES:
        raise InvalidInput(f"The event exceeds the limit of {MAX_EVENT_BYTES:,} bytes.")
    entry = parse_entry(data) or {}
    name = coerce_text(entry.get("hook_event_name") or entry.get("hookEventName"))
    if not name:
        raise InvalidInput("Standard input must be a client's hook event: a JSON object with hook_event_name.")
    session_id = coerce_id(entry.get("conversation_id") or entry.get("session_id") or entry.get("sessionId"))
    transcript_text = coerce_text(entry.get("transcript_path"))
    protocol = _detect_protocol(name, session_id, entry, environment)
    roots = _parse_workspace_roots(entry)
    cwd = working_directory / (coerce_text(entry.get("cwd")) or next(iter(roots), ""))
    transcript = cwd / Path(transcript_text).expanduser() if transcript_text else None
    if protocol == "copilot" and transcript is None and re.fullmatch(r"[\w-]+", session_id):
        copilot_home = Path(environment.get("COPILOT_HOME") or "~/.copilot").expanduser()
        transcript = cwd / copilot_home / "session-state" / session_id / LOG_FILE_NAME
    return Event(
        name=name,
        # A subagent's prompt is not the user's, and its context is not that of the conversation.
        kind=None if entry.get("agent_id") else _STANDARD_KINDS.get(name) or _CURSOR_KINDS.get(name),
        protocol=protocol,
        session_id=session_id or transcript_text,
        source=coerce_text(entry.get("source")),
        timestamp=coerce_id(entry.get("timestamp")),
        directory=cwd / (environment.get("CLAUDE_PROJECT_DIR") or next(iter(roots), "")),
        other_directories=[cwd, *(cwd / root for root in roots)],
        transcript=transcript,
        prompt=coerce_text(entry.get("prompt")),
    )


def _detect_protocol(name: str, session_id: str, entry: JsonDict, environment: Mapping[str, str]) -> Protocol:
    """A variable alone identifies no client: one client can run in the shell of another."""
    if name in _CURSOR_KINDS:
        return "cursor"
    if name == "BeforeAgent" or (session_id and environment.get("GEMINI_SESSION_ID") == session_id):
        return "gemini"
    is_copilot_log = coerce_text(entry.get("transcript_path", LOG_FILE_NAME)).endswith(LOG_FILE_NAME)
    return "copilot" if is_copilot_log and ("timestamp" in entry or entry.get("source") == "new") else "standard"


def _parse_workspace_roots(entry: JsonDict) -> list[str]:
    """Cursor gives a Windows directory as the path of a URL, such as `/c:/shop`."""
    roots = entry.get("workspace_roots")
    texts = filter(None, map(coerce_text, roots if isinstance(roots, list) else ()))
    return [_SLASH_BEFORE_DRIVE.sub("", text) for text in texts]
