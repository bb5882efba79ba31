"""Times are whole microseconds since 1970 inside wellkept, and UTC datetimes in its interfaces."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import overload

SECOND = 1_000_000
HOUR = 3600 * SECOND
DAY = 24 * HOUR
NEVER = 2**63 - 1

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# YYYYMMDD, with an optional time and zone. Ten digits alone are seconds since 1970, and thirteen are milliseconds.
_COMPACT_TIME = re.compile(r"((?:19|20|21)\d{6})(?:[Tt _-](\d.*)|(\d{4}|\d{6}(?:\.\d+)?)(Z|[+-]\d{4})?|\.0)?", re.ASCII)
# As seconds, these are all before March 1973. They are far more likely a year, a month or a date in another order.
_AMBIGUOUS_NUMBER = re.compile(r"(?!0+\Z)\d{4,8}(?:\.\d+)?", re.ASCII)


@overload
def to_micros(timestamp: datetime) -> int: ...
@overload
def to_micros(timestamp: datetime | None) -> int | None: ...
def to_micros(timestamp: datetime | None) -> int | None:
    return None if timestamp is None else (timestamp - _EPOCH) // timedelta(microseconds=1)


@overload
def to_datetime(micros: int) -> datetime: ...
@overload
def to_datetime(micros: int | None) -> datetime | None: ...
def to_datetime(micros: int | None) -> datetime | None:
    return None if micros is None else _EPOCH + timedelta(microseconds=micros)


def parse_compact_time(value: object) -> object:
    """Parse a time without separators, such as 20260301, which would otherwise be read as seconds since 1970.

    Return any other value unchanged. Raise ValueError for a number that is ambiguous.
    """
    if not isinstance(value, str | int | float) or (isinstance(value, int) and value.bit_length() > 64):
        return value
    text = str(value).strip()
    if match := _COMPACT_TIME.fullmatch(text):
        with suppress(ValueError):
            return datetime.fromisoformat(f"{match[1]}T{match[2] or match[3] or '00'}{match[4] or ''}")
    if _AMBIGUOUS_NUMBER.fullmatch(text):
        raise ValueError(f"{text} is not a time in the form YYYYMMDD. Give one such as 2026-03-01T09:30:00Z")
    return value


def read_system_clock() -> datetime:
    return datetime.now(UTC)


def format_rfc3339(timestamp: datetime) -> str:
    """Format `timestamp` as RFC 3339, to the second."""
    return timestamp.isoformat(timespec="seconds").replace("+00:00", "Z")
