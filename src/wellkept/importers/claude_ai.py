"""Claude.ai's `conversations.json`."""

from collections.abc import Iterator

from wellkept.errors import InvalidInput
from wellkept.text.json_values import (
    JsonDict,
    coerce_id,
    coerce_label,
    coerce_objects,
    coerce_text,
    format_attachments,
    join_paragraphs,
    parse_timestamp,
)
from wellkept.transcripts.markup import mask_private_text


def convert_conversation(conversation: JsonDict) -> Iterator[JsonDict]:
    if "chat_messages" not in conversation:
        raise InvalidInput("The item has no 'chat_messages', so it is not a Claude.ai conversation. Export it again.")
    title, time = coerce_label(conversation.get("name")), parse_timestamp(conversation.get("created_at"))
    id_ = coerce_id(conversation.get("uuid")) or f"{title} {time}"
    for number, message in enumerate(coerce_objects(conversation["chat_messages"]), start=1):
        role = "assistant" if coerce_text(message.get("sender")).lower() == "assistant" else "user"
        if content := _extract_content(message, role):
            title = title or coerce_label(content, 60)
            time = parse_timestamp(message.get("created_at")) or message.get("created_at") or time
            yield {
                "channel": f"claude-ai:{id_}",
                "channel_name": f"Claude: {title}",
                "sender": "Claude" if role == "assistant" else "user",
                "role": role,
                "timestamp": time,
                "content": content,
                "ref": coerce_id(message.get("uuid")) or f"#{number}",
            }


def _extract_content(message: JsonDict, role: str) -> str:
    """Prefer the blocks in `content`: `text` also holds reasoning, and a placeholder for each tool call."""
    blocks = coerce_objects(message.get("content"))
    typed_text = join_paragraphs(
        *(coerce_text(block.get("text")) for block in blocks if block.get("type") in ("text", "voice_note"))
    )
    if all(block.get("type") == "text" for block in blocks):
        typed_text = typed_text or coerce_text(message.get("text")) or coerce_text(message.get("content"))
    if role == "user":
        typed_text = mask_private_text(typed_text)
    files = coerce_objects(message.get("attachments")) + coerce_objects(message.get("files"))
    # A long paste becomes an attachment, and is often the main content of the message.
    pasted_files = (
        file for file in files if (coerce_text(file.get("file_name")) or "paste").lower().startswith("paste")
    )
    text = join_paragraphs(typed_text, *(coerce_text(file.get("extracted_content")) for file in pasted_files))
    return text or format_attachments(file.get("file_name") for file in files)
