"""The state that a parser keeps between the lines of a transcript, and the messages that it builds."""

import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from wellkept.text.json_values import JsonDict, coerce_label, parse_timestamp
from wellkept.transcripts.markup import mask_private_text, remove_elements
from wellkept.transcripts.project_lookup import find_log_project

__all__ = ["CLIENT_NAMES", "Session", "format_channel_id", "get_project_fields", "remove_elements"]

CLIENT_NAMES = {
    "claude-code": "Claude Code",
    "codex": "Codex",
    "copilot": "Copilot",
    "cursor": "Cursor",
    "gemini": "Gemini CLI",
}

_MAX_TITLE_LENGTH = 60
_RECOMMENDED_SUFFIX = " (Recommended)"


def format_channel_id(client: str, session_id: str) -> str:
    return f"{client}:{session_id}"


def get_project_fields(directory: str) -> JsonDict:
    return find_log_project(directory).to_line_fields() if directory else {}


@dataclass
class TransientState:
    """The part of a session that hooks never write to a file, because some of it is conversation text."""

    title: str = ""  # A channel name that no message has carried yet.
    tool_inputs: dict[str, JsonDict] = field(default_factory=dict)  # Open questions and plans, by call id.
    origin_url: str = ""  # The repository's origin, if the log has it.
    repository_directory: str = ""  # The main working tree, if the session runs in a linked one.
    default_directory: str = ""  # Identifies the project of a log that names no directory.
    default_time: str | None = None


@dataclass
class Session:
    client: str
    id: str = ""
    directory: str = ""
    project_fields: JsonDict = field(default_factory=dict)
    root_id: str = ""  # An id that a fork shares with its parent: that of the parent or of the first message.
    time: str | None = None  # The latest timestamp, for messages without one.
    offset: int = 0  # The number of bytes read.
    tail_checksum: int | None = None  # Of the bytes before `offset`.
    title_checksum: int | None = None  # Of the last channel name that a message carried.
    is_subagent: bool = False  # Its "user" is another agent, and its answers are tool output.
    replay_time: str | None = None  # Set while the client logs earlier messages again: the time when it started.
    message_count: int = 0
    same_timestamp_count: int = 0  # The number of messages without a ref since `time` advanced.
    recent_checksums: list[list[str]] = field(default_factory=list)  # Codex: checksums, each with the forms seen.
    transient: TransientState = field(default_factory=TransientState, compare=False)

    def set_title(self, text: str) -> None:
        """Each title is sent once. Otherwise the next message would restore a channel name that was purged."""
        title = coerce_label(text, _MAX_TITLE_LENGTH)
        if title and zlib.crc32(title.encode()) != self.title_checksum:
            self.transient.title = title

    def observe_timestamp(self, value: Any) -> str | None:
        time = parse_timestamp(value)
        if time and time > (self.time or ""):
            self.time, self.same_timestamp_count = time, 0
        return time or self.time or self.transient.default_time

    def build_message(self, role: str, content: str, timestamp: Any, ref: str = "") -> JsonDict:
        """Return a message in the native format. An empty `ref` is derived from the message's position in time."""
        time, client_name, transient = self.observe_timestamp(timestamp), CLIENT_NAMES[self.client], self.transient
        self.message_count += 1
        if not ref:
            self.same_timestamp_count += 1
        if role == "user":
            content = mask_private_text(content)
        if not self.project_fields and (directory := self.directory or transient.default_directory):
            project = find_log_project(directory, transient.repository_directory, transient.origin_url)
            self.project_fields = project.to_line_fields()
        if self.title_checksum is None and not transient.title:
            self.set_title(content)
        name_field = {"channel_name": f"{client_name}: {transient.title}"} if transient.title else {}
        if transient.title:
            self.title_checksum, transient.title = zlib.crc32(transient.title.encode()), ""
        return {
            "channel": format_channel_id(self.client, self.id or "unknown"),
            **name_field,
            "sender": client_name if role == "assistant" else "user",
            "role": role,
            **({"typed": True} if role == "user" else {}),
            "timestamp": time,
            "content": content,
            "ref": ref or f"{self.time or ''}#{self.same_timestamp_count}",
            **self.project_fields,
        }

    def build_answers(self, pairs: Iterable[tuple[str, str]], timestamp: Any, ref: str) -> Iterator[JsonDict]:
        """For each answered question of `pairs`, yield the assistant's question and then the user's answer."""
        for index, (question, answer) in enumerate(pairs):
            if question and answer:
                yield self.build_message("assistant", question, timestamp, ref and f"{ref}#question-{index}")
            if answer:
                content = answer.replace(_RECOMMENDED_SUFFIX, "")
                yield self.build_message("user", content, timestamp, ref and f"{ref}#answer-{index}")
