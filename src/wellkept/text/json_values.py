"""Lenient accessors for other programs' JSON, whose schema varies. A value of the wrong type becomes empty."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

from wellkept.text.markdown import format_preview
from wellkept.text.secrets import Masker

JsonDict = dict[str, Any]

_MAX_SECONDS = 1e11  # The year 5138, or as milliseconds 1973.
_COMPACT_DATE = re.compile(r"(?:19|2\d)\d{6}")  # As seconds, 20260301 would be in 1970.


def coerce_object(value: Any) -> JsonDict:
    return value if isinstance(value, dict) else {}


def coerce_objects(value: Any) -> list[JsonDict]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def coerce_text(value: Any) -> str:
    """Return a trimmed string. A lone surrogate, as JavaScript leaves when it truncates an emoji, becomes U+FFFD."""
    if not isinstance(value, str):
        return ""
    return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace").strip()


def coerce_id(value: Any) -> str:
    is_whole_number = type(value) is int or (type(value) is float and value.is_integer())
    return str(int(value)) if is_whole_number else coerce_text(value)


def parse_timestamp(value: Any) -> str | None:
    """Convert an ISO 8601 time, or seconds or milliseconds since 1970, to RFC 3339 in UTC. Return None if invalid."""
    if not value or type(value) not in (str, int, float):
        return None
    try:
        if _COMPACT_DATE.fullmatch(str(value)) or (isinstance(value, str) and not value.replace(".", "", 1).isdigit()):
            timestamp = datetime.fromisoformat(str(value).strip())
        else:
            timestamp = datetime.fromtimestamp(float(value) / (1000 if float(value) > _MAX_SECONDS else 1), UTC)
        return timestamp.replace(tzinfo=timestamp.tzinfo or UTC).astimezone(UTC).isoformat(timespec="microseconds")
    except ValueError, OverflowError, OSError:
        return None


def join_paragraphs(*texts: str) -> str:
    return "\n\n".join(text for text in texts if text)


def coerce_label(value: Any, max_length: int = 200) -> str:
    """Return a title or name on one line. Masking precedes truncation, as a partial secret is not recognized."""
    return format_preview(Masker().text(coerce_id(value).replace("\0", "")), max_length)


def format_attachments(names: Iterable[Any]) -> str:
    """Return the content of a message that has only files, or "" if `names` is empty."""
    name_list = ", ".join(filter(None, map(coerce_label, names)))
    return name_list and f"[Attached: {name_list}]"
