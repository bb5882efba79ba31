"""Size limits, and the annotated field types that enforce them."""

import json
import re
import uuid
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema

from wellkept.domain.records import MEMORY_TYPES, VISIBILITIES
from wellkept.timestamps import parse_compact_time
from wellkept.validation import OneOf, decode_json_string, describe_field, limit_size

MAX_NAME_CHARACTERS = 500
MAX_TAGS = 64
_MAX_TAG_ITEMS = 1_000  # Before duplicates and blank items are removed.
MAX_TAG_CHARACTERS = 120
MAX_EXTRA_BYTES = 16_384
_EXTRA_ADVICE = "Put long text in the content"
MAX_NESTING = 32
Fraction = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=0, lt=2**53)]

MAX_CONTENT_BYTES = 50_000
OFFLOAD_ADVICE = "Use memory_offload (`wellkept offload`) for long text"
MemoryType = Annotated[str, OneOf(*MEMORY_TYPES)]
Visibility = Annotated[str, OneOf(*VISIBILITIES)]

MAX_BULK_BYTES = 10 * 1024 * 1024

MAX_LINES = 1_000
MAX_LINE_ITEMS = 100_000  # The versions, links or digests of one imported line.

MAX_FILE_BYTES = 1 << 20
MAX_MARKDOWN_CHARACTERS = 64_000  # Of the text in a file, and of a memo.

MAX_QUERY_CHARACTERS = 4_000  # The part of a query that is read.

Uuid = Annotated[str, AfterValidator(lambda text: str(uuid.UUID(text)))]
Hex128 = Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]
Ordinal = Annotated[int, Field(ge=1, lt=2**30)]

Scope = Annotated[str, OneOf("project", "global")]

# A namespace is also a directory name, on every platform.
NAMESPACE_PATTERN = re.compile(r"(?!(?:con|prn|aux|nul|com\d|lpt\d)$)[a-z0-9][a-z0-9_-]{0,62}")
MAX_ASSOCIATIONS = 100
MAX_SELECTED_IDS = 100_000
MAX_MERGED_MEMORIES = 100


def _coerce_text(value: Any) -> Any:
    # Some clients parse an argument that looks like JSON or a number before they send it.
    if isinstance(value, dict | list | int | float):
        value = json.dumps(_check_nesting(value), ensure_ascii=False)
    if isinstance(value, str):
        try:
            value.encode()
        except UnicodeEncodeError as error:
            raise ValueError(f"character {error.start + 1} is not valid Unicode. Save the text as UTF-8") from None
    return value


def _check_nesting[T](value: T) -> T:
    level: list[Any] = [value]
    for _ in range(MAX_NESTING + 1):
        containers = [item for item in level if isinstance(item, dict | list)]
        if not containers:
            return value
        level = [child for item in containers for child in (item.values() if isinstance(item, dict) else item)]
    raise ValueError(f"the value is nested more than {MAX_NESTING} levels deep. Flatten it")


def _trim_name(name: str) -> str:
    if "\0" in name:
        raise ValueError("the value contains a NUL character. Remove it")
    return name.strip()


def _coerce_tags(value: Any) -> Any:
    if isinstance(value, str):
        value = decode_json_string(value) if value.lstrip().startswith("[") else value.split(",", _MAX_TAG_ITEMS)
    if not isinstance(value, list | tuple):
        raise ValueError("give a list of strings")
    if len(value) > _MAX_TAG_ITEMS:
        raise ValueError(f"there are over {_MAX_TAG_ITEMS:,} tags, and the limit is {MAX_TAGS}")
    tags = tuple(dict.fromkeys(tag for item in value if item is not None and (tag := _coerce_tag(item))))
    if len(tags) > MAX_TAGS:
        raise ValueError(f"there are {len(tags):,} tags, and the limit is {MAX_TAGS}")
    return tags


def _coerce_tag(value: Any) -> str:
    if not isinstance(value, str | int | float):
        raise ValueError("give a list of strings")
    tag = _trim_name(_coerce_text(value)).lower()
    if len(tag) > MAX_TAG_CHARACTERS:
        raise ValueError(f"{tag[:30]!r}… is longer than {MAX_TAG_CHARACTERS} characters. Shorten it")
    return tag


def _decode_object(value: Any) -> Any:
    """Reject an object with more values than `MAX_EXTRA_BYTES` can hold, before anything copies or encodes it."""
    value = decode_json_string(value)
    unvisited, value_count = [value], 0
    while unvisited:
        if isinstance(item := unvisited.pop(), Mapping | list | tuple):
            value_count += len(item)
            if value_count > MAX_EXTRA_BYTES:
                raise ValueError(f"the object exceeds the limit of {MAX_EXTRA_BYTES:,} bytes. {_EXTRA_ADVICE}")
            unvisited += item.values() if isinstance(item, Mapping) else item
    return value


def _check_object_size(value: Mapping[str, Any]) -> Mapping[str, Any]:
    try:
        text = json.dumps(_check_nesting(dict(value)), ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    except TypeError as error:
        raise ValueError(str(error)) from None
    if (size := len(_coerce_text(text).encode())) > MAX_EXTRA_BYTES:
        raise ValueError(f"the object has {size:,} bytes, and the limit is {MAX_EXTRA_BYTES:,}. {_EXTRA_ADVICE}")
    json_object: dict[str, Any] = json.loads(text)
    return json_object


def _convert_to_utc(timestamp: datetime) -> datetime:
    try:
        return timestamp.astimezone(UTC) if timestamp.tzinfo else timestamp.replace(tzinfo=UTC)
    except OverflowError:
        raise ValueError("the time is out of range") from None


Text = Annotated[str, BeforeValidator(_coerce_text)]
Name = Annotated[Text, AfterValidator(_trim_name), limit_size(MAX_NAME_CHARACTERS, "Shorten it", "characters")]
Tags = Annotated[
    Sequence[str], BeforeValidator(_coerce_tags), WithJsonSchema({"type": "array", "items": {"type": "string"}})
]
JsonObject = Annotated[Mapping[str, Any], BeforeValidator(_decode_object), AfterValidator(_check_object_size)]
Time = Annotated[
    datetime, BeforeValidator(parse_compact_time), AfterValidator(_convert_to_utc), WithJsonSchema({"type": "string"})
]
Content = Annotated[Text, limit_size(MAX_CONTENT_BYTES, OFFLOAD_ADVICE)]
Password = Annotated[Text, limit_size(1024, "Shorten it")]

BulkText = Annotated[Text, limit_size(MAX_BULK_BYTES, "Split it into parts")]


def _truncate_query(query: object) -> object:
    return query[:MAX_QUERY_CHARACTERS].encode(errors="replace").decode() if isinstance(query, str) else query


QueryText = Annotated[Text, BeforeValidator(_truncate_query)]

MemoryId = Annotated[Name, describe_field("The id, or its first 8 or more characters.")]

Task = Annotated[Text, limit_size(50_000, "Shorten it, or offload the details and give their id")]
