"""Validates arguments: accepts the forms that models and shells send, and explains errors."""

import difflib
import json
import re
import uuid
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import fields, is_dataclass
from functools import cache, partial
from typing import Any, ClassVar

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationError
from pydantic_core import ErrorDetails

from wellkept.errors import InvalidInput

MAX_ARGUMENT_NAMES = 1_000

# An empty string is how models leave an argument out, except in these, where guessing could lose or expose text.
_KEPT_WHEN_EMPTY = frozenset({"content", "password", "user"})


# Built on first use: a command needs only two of the many types.
get_type_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


class Arguments:
    """The base of dataclasses that declare arguments: unknown names are refused."""

    __pydantic_config__: ClassVar[ConfigDict] = ConfigDict(extra="forbid", allow_inf_nan=False)


def parse_arguments[T](schema_type: type[T], arguments: Mapping[str, Any]) -> T:
    """Build the dataclass `schema_type` from untrusted arguments, or raise InvalidInput."""
    try:
        parsed: T = get_type_adapter(schema_type).validate_python(drop_blank_arguments(arguments))
    except ValidationError as error:
        names = [field.name for field in fields(schema_type)] if is_dataclass(schema_type) else []
        raise InvalidInput(" ".join(_explain_error(details, names) for details in error.errors()[:5])) from None
    return parsed


def check_name_count(arguments: Any) -> None:
    if isinstance(arguments, Mapping) and len(arguments) > MAX_ARGUMENT_NAMES:
        raise InvalidInput(f"The object has {len(arguments):,} names, and the limit is {MAX_ARGUMENT_NAMES:,}.")


def check_item_count[T](value: T, limit: int) -> T:
    """Reject a list or object of more than `limit` items. Pydantic's `max_length` validates every item first."""
    if isinstance(value, list | tuple | Mapping) and len(value) > limit:
        raise ValueError(f"there are {len(value):,} items, and the limit is {limit:,}")
    return value


def limit_count(limit: int) -> BeforeValidator:
    """Apply `check_item_count` before the validators that precede this one in an `Annotated` type."""
    return BeforeValidator(partial(check_item_count, limit=limit))


def to_json_object(value: Any) -> dict[str, Any]:
    """A dataclass as a JSON object. Fields at their defaults, which do not apply, are left out."""
    json_object: dict[str, Any] = get_type_adapter(type(value)).dump_python(value, mode="json", exclude_defaults=True)
    return json_object


def measure_json_bytes(value: Any) -> int:
    return len(json.dumps(value, ensure_ascii=False).encode())


def drop_blank_arguments(arguments: Any) -> Any:
    if not isinstance(arguments, Mapping):
        return arguments
    check_name_count(arguments)
    return {
        name: value
        for name, value in arguments.items()
        if value is not None and (value != "" or name in _KEPT_WHEN_EMPTY)
    }


def describe_unknown_name(name: str, known_names: Collection[str]) -> str:
    matches = difflib.get_close_matches(name[:80].lower(), known_names, n=1)
    remedy = f"Did you mean '{matches[0]}'?" if matches else f"Use {', '.join(known_names)}."
    return f"Unknown name {name[:80]!r}. {remedy}"


def _explain_error(details: ErrorDetails, names: Sequence[str]) -> str:
    location = ".".join(str(part)[:80] for part in details["loc"])
    if details["type"] == "unexpected_keyword_argument":
        return describe_unknown_name(location, names) if len(details["loc"]) == 1 else f"Unknown name {location!r}."
    if details["type"].startswith("datetime"):
        return f"Invalid '{location}': the value is not a time. Give one such as 2026-03-01T09:30:00Z."
    if details["type"] == "missing":
        return f"'{location}' is required."
    return f"Invalid '{location}': {details['msg'].removeprefix('Value error, ').rstrip('.')}."


def describe_field(description: str, **bounds: Any) -> Any:
    """Describe an argument, once for tool schemas, `--help` and the reference."""
    return Field(description=description, **bounds)


def decode_json_string(value: Any) -> Any:
    """Undo the JSON encoding that models and shells wrap around lists and objects."""
    if not isinstance(value, str):
        return value
    try:
        return json.loads(value)
    except ValueError, RecursionError:
        raise ValueError("the value is not valid JSON") from None


def limit_size(limit: int, remedy: str, unit: str = "bytes") -> AfterValidator:
    """Refuse blank text, and text past a limit in bytes or characters."""

    def check_size(text: str) -> str:
        size = len(text.encode()) if unit == "bytes" else len(text)
        if size > limit:
            raise ValueError(f"the text has {size:,} {unit}, and the limit is {limit:,}. {remedy}")
        if not text.strip():
            raise ValueError("the text is blank")
        return text

    return AfterValidator(check_size)


def normalize_choice(text: str) -> str:
    """Convert `text` to the spelling of a choice: "Related to" becomes `related_to`."""
    return re.sub(r"[ -]", "_", text.strip().lower())


class OneOf:
    """Marks a string as a choice, accepted in any letter case."""

    def __init__(self, *choices: str) -> None:
        self._choices = choices

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        return AfterValidator(self._check_choice).__get_pydantic_core_schema__(source, handler)

    def __get_pydantic_json_schema__(self, schema: Any, handler: Any) -> dict[str, Any]:
        return {"type": "string", "enum": list(self._choices)}

    def _check_choice(self, value: str) -> str:
        choice = normalize_choice(value)
        if choice not in self._choices:
            raise ValueError(f"{value[:80]!r} is unknown. Use {', '.join(self._choices)}")
        return choice


def parse_uuid(text: str | None) -> str | None:
    try:
        return str(uuid.UUID(text)) if text else None
    except ValueError:
        return None
