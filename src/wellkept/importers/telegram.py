"""Telegram Desktop's `result.json`: the export of one chat, or of a whole account."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import PurePosixPath
from typing import Any

from wellkept.importers.json_stream import read_grouped_items
from wellkept.importers.parse_results import NumberedValues
from wellkept.importers.sources import Source
from wellkept.text.json_values import (
    JsonDict,
    coerce_id,
    coerce_label,
    coerce_object,
    coerce_text,
    format_attachments,
    parse_timestamp,
)

_CHAT_TYPE_SUFFIXES = ("_chat", "group", "_channel", "saved_messages", "replies")
_ACCOUNT_KEYS = ("chats", "left_chats")


def matches_format(outline: JsonDict) -> bool:
    is_chat = isinstance(outline.get("messages"), list) and coerce_text(outline.get("type")).endswith(
        _CHAT_TYPE_SUFFIXES
    )
    return is_chat or any(isinstance(outline.get(key), dict) for key in _ACCOUNT_KEYS)


def read_export(source: Source, outline: JsonDict) -> NumberedValues:
    paths: list[tuple[str, ...]] = [(key, "list") for key in _ACCOUNT_KEYS if key in outline] or [()]
    pairs = (pair for path in paths for pair in read_grouped_items(source, path, "messages"))
    for number, (chat, message) in enumerate(pairs, start=1):
        yield from ((number, line) for line in _convert_message(coerce_object(message), chat))


def _convert_message(message: JsonDict, chat: JsonDict) -> Iterator[JsonDict]:
    if message.get("type") == "service" or not (content := _extract_content(message)):
        return
    name = coerce_label(chat.get("name")) or coerce_label(chat.get("type")).replace("_", " ")
    chat_id, sender_id = coerce_id(chat.get("id")), coerce_id(message.get("from_id"))
    is_bot = chat.get("type") == "bot_chat" and sender_id.removeprefix("user") == chat_id
    yield {
        "channel": f"telegram:{chat_id or name}",
        "channel_name": f"Telegram: {name}",
        "sender": coerce_label(message.get("from")) or coerce_label(sender_id),
        "role": "assistant" if is_bot else "user",
        "timestamp": _parse_time(message, "date") or message.get("date"),
        "updated_at": _parse_time(message, "edited"),
        "content": content,
        "ref": coerce_id(message.get("id")),
    }


def _parse_time(message: JsonDict, key: str) -> str | None:
    """Older exports have only a local time, and the year 1970 as the edit time of an unedited message."""
    if timestamp := parse_timestamp(message.get(f"{key}_unixtime")):
        return timestamp
    with suppress(ValueError, OverflowError, OSError):
        local_time = datetime.fromisoformat(coerce_text(message.get(key)))
        return local_time.astimezone().isoformat() if local_time.year > 1970 else None
    return None


def _extract_content(message: JsonDict) -> str:
    parts = message["text"] if isinstance(message.get("text"), list) else [message.get("text")]
    text = coerce_text("".join(map(_format_text_part, parts)))
    file_path = coerce_text(message.get("file") or message.get("photo"))
    # A file that was not exported has an explanation in parentheses as its path.
    path_name = "" if file_path.startswith("(") else PurePosixPath(file_path).name
    return (
        text
        or coerce_text(coerce_object(message.get("poll")).get("question"))
        or coerce_text(message.get("sticker_emoji"))
        or format_attachments([message.get("file_name") or path_name])
    )


def _format_text_part(part: Any) -> str:
    """A part is a string or an entity. Its white space is kept, as it separates the parts."""
    entity = coerce_object(part)
    text = entity.get("text", part)
    if not isinstance(text, str):
        return ""
    return f"[{text}]({url})" if (url := coerce_text(entity.get("href"))) else text
