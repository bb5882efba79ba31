"""The Jinja environment, and filters that render stored text as escaped HTML."""

import json
import re
from collections.abc import Collection
from datetime import datetime
from functools import partial
from typing import Any
from urllib.parse import urlencode

import jinja2
from markdown_it import MarkdownIt
from markdown_it.rules_core import StateCore
from markupsafe import Markup, escape

from wellkept.domain.records import CAPTURED_SOURCE, MEMORY_TYPES, Record
from wellkept.operations.browse import MAX_SELECTED_ROWS
from wellkept.text.markdown import derive_title, format_count, format_preview, get_title
from wellkept.text.terminal import strip_terminal_codes
from wellkept.text.tokenization import extract_content_terms, hash_term
from wellkept.timestamps import format_rfc3339, to_datetime

# One character of a script without spaces, or else a word.
WORD = re.compile(r"[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]|[^\W\u0e00-\ud7af]+(?:['’]\w+)?")


def _sanitize_tokens(state: StateCore) -> None:
    for block in state.tokens:
        block.attrs.pop("style", None)  # A table's alignment, which the content security policy would refuse.
        if block.type in ("heading_open", "heading_close"):  # The page's own headings come first.
            block.tag = f"h{min(int(block.tag[1]) + 1, 6)}"
        for token in block.children or ():
            if token.type == "link_open":
                token.attrs["rel"] = "nofollow noreferrer"


def _preserve_paths(state: StateCore) -> None:
    """Keep the characters that CommonMark would drop from `src/__init__.py` and `C:\\Users\\me\\.ssh`."""
    for block in state.tokens:
        tokens = [token for token in block.children or () if token.type != "text" or token.content]
        for index, token in enumerate(tokens):
            if token.type == "text_special" and token.markup in ("\\.", "\\\\"):
                token.content = token.markup
            elif token.type == "strong_open" and token.markup == "__":
                name, closing = tokens[index + 1 : index + 3]
                if name.content.isidentifier() and closing.type == "strong_close":
                    token.type = closing.type = "text"
                    token.content = closing.content = "__"


# Raw HTML stays text, and an image becomes a link: loading one would tell its host who is reading.
_MARKDOWN = (
    MarkdownIt("commonmark", {"html": False, "breaks": True}).enable(["table", "strikethrough"]).disable("image")
)
_MARKDOWN.core.ruler.before("text_join", "preserve_paths", _preserve_paths)
_MARKDOWN.core.ruler.push("sanitize", _sanitize_tokens)


def render_markdown(text: str) -> Markup:
    return Markup(_MARKDOWN.render(text))


def strip_markdown(text: str) -> str:
    """Return the plain text of markdown `text`, on one line."""
    blocks = (
        "".join(token.content or (" " if token.type.endswith("break") else "") for token in block.children)
        if block.children
        else block.content
        for block in _MARKDOWN.parse(text)
    )
    lines = [line for block in blocks if (line := " ".join(block.split()))]
    return " ".join([*(line if line[-1] in ".:;,!?…。" else f"{line} ·" for line in lines[:-1]), *lines[-1:]])


def split_title(title: str, content: str) -> tuple[str | None, str]:
    """Return a heading and a body without duplicate text. The heading is None if `content` starts with `title`."""
    first, _, rest = content.lstrip().partition("\n")
    first_line_text = strip_markdown(first[:1000])
    if first.startswith("#") and first_line_text == title:
        return title, rest
    return None if first_line_text.startswith(title.removesuffix("…")) else title, content


def highlight_terms(text: str, terms: Collection[int], prefixes: Collection[str] = ()) -> Markup:
    """Return `text` as HTML, with a <mark> around each word that matches one of `terms` or `prefixes`."""
    parts, end, folded_prefixes = [], 0, tuple(prefix.casefold() for prefix in prefixes)
    for word in WORD.finditer(text) if terms else ():
        has_term = hash_term(word[0]) in terms or not extract_content_terms(word[0]).isdisjoint(terms)
        if has_term or word[0].casefold().startswith(folded_prefixes):
            parts += [escape(text[end : word.start()]), Markup("<mark>{}</mark>").format(word[0])]
            end = word.end()
    return Markup("").join([*parts, text[end:]])


def is_markdown(record: Record) -> bool:
    """Return whether to render `record` as markdown. Sealed text, offloads and what a user typed are verbatim."""
    if record.kind == "message":
        return record.role == "assistant"
    return record.kind == "memory" and not record.is_sealed and record.source != CAPTURED_SOURCE


def render_timestamp(timestamp: datetime | int, with_time: bool = False) -> Markup:
    """Return a <time> element in UTC. The page's script converts it to the browser's time zone."""
    timestamp = to_datetime(timestamp) if isinstance(timestamp, int) else timestamp
    text = f"{timestamp.day} {timestamp:%b %Y}" + (f", {timestamp:%H:%M} UTC" if with_time else "")
    return Markup('<time datetime="{}"{}>{}</time>').format(
        format_rfc3339(timestamp), (" data-with-time" if with_time else ""), text
    )


def build_url(path: str, /, **query: Any) -> str:
    """Return `path` with the non-empty parameters of `query`."""
    parameters = {name: value for name, value in query.items() if value}
    return f"{path}?{urlencode(parameters)}" if parameters else path


TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__ or ""),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
TEMPLATES.filters |= {
    "markdown": render_markdown,
    "plain": strip_markdown,
    "terminal": strip_terminal_codes,
    "timestamp": render_timestamp,
    "preview": format_preview,
    "plural": format_count,
    "json": partial(json.dumps, ensure_ascii=False),
}
TEMPLATES.globals |= {
    "build_url": build_url,
    "derive_title": derive_title,
    "get_title": get_title,
    "split_title": split_title,
    "is_markdown": is_markdown,
    "types": MEMORY_TYPES,
    "max_selected_rows": MAX_SELECTED_ROWS,
}
