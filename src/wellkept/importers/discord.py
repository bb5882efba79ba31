"""DiscordChatExporter's JSON: one channel to a file."""

from collections.abc import Iterator

from wellkept.errors import InvalidInput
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

# The exporter generates a text for these message types, such as "Joined the server."
_NOTICE_TYPES = (
    *("RecipientAdd", "RecipientRemove", "Call", "ChannelNameChange", "ChannelIconChange"),
    *("ChannelPinnedMessage", "GuildMemberJoin", "ThreadCreated"),
)


def convert_message(message: JsonDict, channel: JsonDict) -> Iterator[JsonDict]:
    name = coerce_label(channel.get("name"))
    if not (id_ := coerce_id(channel.get("id")) or name):
        raise InvalidInput("The file names no channel. Export it again.")
    author = coerce_object(message.get("author"))
    if message.get("type") not in _NOTICE_TYPES and (
        content := _extract_content(message, is_bot=bool(author.get("isBot")))
    ):
        yield {
            "channel": f"discord:{id_}",
            "channel_name": name,
            "sender": coerce_label(author.get("nickname")) or coerce_label(author.get("name")),
            "role": "assistant" if author.get("isBot") else "user",
            "timestamp": parse_timestamp(message.get("timestamp")) or message.get("timestamp"),
            "updated_at": parse_timestamp(message.get("timestampEdited")),
            "content": content,
            "ref": coerce_id(message.get("id")),
        }


def _extract_content(message: JsonDict, *, is_bot: bool) -> str:
    """A bot's embeds are content. Embeds that accompany a person's text are link previews."""
    text = coerce_text(message.get("content")) or coerce_text(
        coerce_object(message.get("forwardedMessage")).get("content")
    )
    if is_bot or not text:
        text = join_paragraphs(text, *map(_format_embed, coerce_objects(message.get("embeds"))))
    files = coerce_objects(message.get("attachments")) + coerce_objects(message.get("stickers"))
    return text or format_attachments(file.get("fileName") or file.get("name") for file in files)


def _format_embed(embed: JsonDict) -> str:
    fields = (
        f"{coerce_text(item.get('name'))}: {coerce_text(item.get('value'))}"
        for item in coerce_objects(embed.get("fields"))
    )
    return join_paragraphs(coerce_text(embed.get("title")), coerce_text(embed.get("description")), *fields)
