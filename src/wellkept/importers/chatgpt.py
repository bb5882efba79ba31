"""ChatGPT's `conversations.json`. A conversation is a tree, of which only the current branch is read."""

import re
from collections.abc import Iterator
from typing import Any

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
from wellkept.transcripts.markup import mask_private_text

_TEXT_CONTENT_TYPES = ("text", "multimodal_text", "code", None)
# Private-use characters mark citations and widgets. An entity mark holds a name that belongs to the sentence.
_MARK = re.compile(
    '\ue200(?:entity\ue202\\["[^"\ue200]*", ?"([^"\ue200]*)")?[^\ue200\ue201]*\ue201|[\ue203\ue204\ue206]'
)
# The older citation marks, and the delimiters of canvas text. Brackets without a dagger are ordinary CJK punctuation.
_ASSISTANT_MARK = re.compile(
    r" ?(?:【[^【】†\n]{1,40}†[^【】\n]{0,200}】|:contentReference\[oaicite:\d+\]\{index=\d+\}|【oaicite:\d+】)"
)
_CANVAS = re.compile(
    r"^:::writing(?:\{[^\n]{0,2000}\})?[ \t]*\n((?:(?!:::writing).)*?)\n?^:::[ \t]*$", re.DOTALL | re.MULTILINE
)


def convert_conversation(conversation: JsonDict) -> Iterator[JsonDict]:
    if not isinstance(conversation.get("mapping"), dict):
        raise InvalidInput("The item has no 'mapping', so it is not a ChatGPT conversation. Export it again.")
    title, time = coerce_label(conversation.get("title")), parse_timestamp(conversation.get("create_time"))
    id_ = coerce_id(conversation.get("conversation_id")) or coerce_id(conversation.get("id")) or f"{title} {time}"
    latest_time = ""
    for node_id, node in _walk_current_branch(conversation):
        message = coerce_object(node.get("message"))
        role = coerce_text(coerce_object(message.get("author")).get("role")).lower()
        if role in ("user", "assistant") and (content := _extract_content(message, role)):
            # An answer's timestamp can precede its question's. The order in the tree is authoritative.
            latest_time = max(latest_time, parse_timestamp(message.get("create_time")) or latest_time or time or "")
            yield {
                "channel": f"chatgpt:{id_}",
                "channel_name": f"ChatGPT: {title or 'untitled'}",
                "sender": "ChatGPT" if role == "assistant" else "user",
                "role": role,
                "timestamp": latest_time,
                "content": content,
                "ref": coerce_id(message.get("id")) or coerce_id(node_id),
            }


def _walk_current_branch(conversation: JsonDict) -> Iterator[tuple[str, JsonDict]]:
    nodes = {id_: coerce_object(node) for id_, node in conversation["mapping"].items()}
    id_ = coerce_id(conversation.get("current_node"))
    if id_ not in nodes:
        parents = {coerce_id(node.get("parent")) for node in nodes.values()}
        leaves = [leaf for leaf in reversed(nodes) if leaf not in parents]
        id_ = max(leaves, key=lambda leaf: _get_node_time(nodes[leaf]), default="")
    branch = []
    while id_ in nodes:
        branch.append((id_, node := nodes.pop(id_)))  # Popped, so that a cycle terminates.
        id_ = coerce_id(node.get("parent"))
    return reversed(branch)


def _get_node_time(node: JsonDict) -> str:
    return parse_timestamp(coerce_object(node.get("message")).get("create_time")) or ""


def _extract_content(message: JsonDict, role: str) -> str:
    content, metadata = coerce_object(message.get("content")), coerce_object(message.get("metadata"))
    is_hidden = metadata.get("is_visually_hidden_from_conversation") or metadata.get("is_user_system_message")
    if (
        is_hidden
        or message.get("recipient") not in ("all", None)
        or content.get("content_type") not in _TEXT_CONTENT_TYPES
    ):
        return ""
    parts = content["parts"] if isinstance(content.get("parts"), list) else [content.get("text")]
    text = _MARK.sub(lambda mark: mark[1] or "", join_paragraphs(*map(_extract_part_text, parts))).strip()
    text = mask_private_text(text) if role == "user" else _CANVAS.sub(r"\1", _ASSISTANT_MARK.sub("", text)).strip()
    return text or format_attachments(file.get("name") for file in coerce_objects(metadata.get("attachments")))


def _extract_part_text(part: Any) -> str:
    """Return a string part, or the transcript of an audio part. Other parts have no text."""
    return coerce_text(part) or coerce_text(coerce_object(part).get("text"))
