"""Slack's export: a directory per channel with a file per day, and lists of users and channels at the top level."""

import html
import re
from collections.abc import Iterator
from typing import Any

from wellkept.errors import InvalidInput
from wellkept.importers.json_stream import read_items
from wellkept.importers.sources import Source
from wellkept.text.json_values import (
    JsonDict,
    coerce_id,
    coerce_label,
    coerce_object,
    coerce_objects,
    coerce_text,
    format_attachments,
    join_paragraphs,
    parse_timestamp,
)

_USER_FILES = ("users.json", "org_users.json")
_CHANNEL_FILES = ("channels.json", "groups.json", "mpims.json", "dms.json")
_NOTICE_SUBTYPES = re.compile(
    r"(channel|group)_(join|leave|name|archive|unarchive)|message_(changed|deleted)|bot_(add|remove)"
    r"|(un)?pinned_item|tombstone"
)
_MARKUP = re.compile(r"<([^<>|\s]+)(?:\|([^<>]*))?>")
_ENTITY = re.compile(r"&#?\w{1,8};")


class Workspace:
    """The names of an export's users and channels."""

    def __init__(self, day_file: Source) -> None:
        self._names: dict[str, str] = {}
        self._ids_by_directory: dict[str, str] = {}
        for user in _read_listings(day_file, _USER_FILES):
            self._names[coerce_id(user.get("id"))] = _get_person_name(user)
        for channel in _read_listings(day_file, _CHANNEL_FILES):
            id_, name, members = coerce_id(channel.get("id")), coerce_text(channel.get("name")), channel.get("members")
            member_names = (
                self._get_display_name(coerce_id(member)) for member in (members if isinstance(members, list) else ())
            )
            self._names[id_] = coerce_label(name or ", ".join(member_names))
            self._ids_by_directory[name or id_] = id_

    def convert_message(self, message: JsonDict, directory_name: str) -> Iterator[JsonDict]:
        if _NOTICE_SUBTYPES.fullmatch(coerce_text(message.get("subtype"))):
            return
        is_bot = bool(message.get("bot_id")) or message.get("subtype") == "bot_message"
        id_, user = self._ids_by_directory.get(directory_name), coerce_id(message.get("user"))
        if content := self._extract_content(message, is_bot=is_bot):
            yield {
                "channel": f"slack:{id_ or coerce_text(directory_name)}",
                "channel_name": self._names.get(id_ or "") or coerce_label(directory_name),
                "sender": coerce_label(message.get("username"))
                or self._names.get(user)
                or _get_person_name(coerce_object(message.get("user_profile") or message.get("bot_profile")))
                or user
                or coerce_id(message.get("bot_id")),
                "role": "assistant" if is_bot else "user",
                "timestamp": parse_timestamp(message.get("ts")) or message.get("ts"),
                "updated_at": parse_timestamp(coerce_object(message.get("edited")).get("ts")),
                "content": content,
                "ref": message.get("ts"),
            }

    def _extract_content(self, message: JsonDict, *, is_bot: bool) -> str:
        """A bot's attachments and blocks are content. With a person's text, they repeat it or preview links."""
        text = coerce_text(message.get("text"))
        if is_bot or not text:
            blocks = [
                block for block in coerce_objects(message.get("blocks")) if not text or block.get("type") != "rich_text"
            ]
            block_texts = (
                *map(_format_block, blocks),
                *map(_format_attachment, coerce_objects(message.get("attachments"))),
            )
            text = join_paragraphs(*dict.fromkeys((text, *block_texts)))
        text = _ENTITY.sub(lambda entity: html.unescape(entity[0]), _MARKUP.sub(self._replace_markup, text)).strip()
        return text or format_attachments(
            file.get("name") or file.get("title") for file in coerce_objects(message.get("files"))
        )

    def _replace_markup(self, markup: re.Match[str]) -> str:
        target, label = markup[1], markup[2]
        if target[0] in "@#":
            return target[0] + (self._names.get(target[1:]) or label or target[1:])
        if target[0] == "!":
            return label or f"@{target[1:]}"
        if ":" not in target:
            return markup[0]
        return f"[{label}]({target})" if label and not target.endswith(label) else label or target

    def _get_display_name(self, id_: str) -> str:
        return self._names.get(id_) or id_


def _read_listings(day_file: Source, names: tuple[str, ...]) -> Iterator[JsonDict]:
    for name in names:
        if listing := day_file.find(day_file.path.parent.parent / name):
            try:
                yield from (item for _, item in read_items(listing) if coerce_id(coerce_object(item).get("id")))
            except InvalidInput:
                raise InvalidInput(f"The export's {name} cannot be read. Repair it, or export again.") from None


def _get_person_name(user: JsonDict) -> str:
    fields = user | {key: value for key, value in coerce_object(user.get("profile")).items() if value}
    return coerce_label(fields.get("real_name") or fields.get("display_name") or fields.get("name"))


def _format_attachment(attachment: JsonDict) -> str:
    fields = (
        f"{coerce_text(f.get('title'))}: {coerce_text(f.get('value'))}"
        for f in coerce_objects(attachment.get("fields"))
    )
    texts = (coerce_text(attachment.get(key)) for key in ("pretext", "title", "text"))
    blocks = map(_format_block, coerce_objects(attachment.get("blocks")))
    return join_paragraphs(*texts, *fields, *blocks) or coerce_text(attachment.get("fallback"))


def _format_block(block: Any) -> str:
    if not isinstance(block, dict):
        return coerce_text(block)
    if block.get("type") == "actions":  # Buttons.
        return ""
    parts = (block.get("text"), *coerce_objects(block.get("fields")), *coerce_objects(block.get("elements")))
    return " ".join(filter(None, map(_format_block, parts)))
