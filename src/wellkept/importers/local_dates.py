"""Parses dates as people and locales write them. The order of day and month is inferred from a file, never guessed."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime, time

from wellkept.errors import InvalidInput
from wellkept.importers.options import DATE_ORDERS

NUMERIC_DATE = r"\d{1,4}(?:[/-]|\. ?)\d{1,2}(?:[/-]|\. ?)\d{1,4}\.?"
_MERIDIEM = r"(?:[AaPp]\.?\s?[Mm]\.?|[上下]午|午[前後]|오[전후])"
CLOCK_TIME = rf"(?:{_MERIDIEM}\s?)?\d{{1,2}}[:.]\d\d(?:[:.]\d\d)?(?:\s?{_MERIDIEM})?"

_AFTERNOON = re.compile("[Pp下後후]")
_NAMED_MONTH_FORMATS = [
    pattern.replace("%b", month) for pattern in ("%b %d %Y", "%d %b %Y", "%d %b %y") for month in ("%b", "%B")
]


def parse_numeric_date(text: str, order: str) -> date | None:
    """Return None if `text` is no date in `order`. A year of four digits in first position overrides `order`."""
    numbers = re.findall(r"\d+", text)
    parts = dict(zip("ymd" if len(numbers[0]) == 4 else order, numbers, strict=True))
    if len(parts["y"]) not in (2, 4):
        return None
    year = int(parts["y"])
    if len(parts["y"]) == 2:
        year += 2000 if year < 69 else 1900  # The POSIX rule.
    with suppress(ValueError):
        return date(year, int(parts["m"]), int(parts["d"]))
    return None


def parse_named_month_date(text: str) -> date | None:
    """Parse an English date such as "March 5th, 2024" or "05-Mar-24"."""
    words = " ".join(re.split(r"[\s,./-]+", re.sub(r"(?<=\d)(?:st|nd|rd|th)\b", "", text))).strip()
    for date_format in _NAMED_MONTH_FORMATS:
        with suppress(ValueError):
            return date.strptime(words, date_format)
    return None


def combine_date_and_time(day: date, clock_text: str) -> datetime | None:
    """Return a naive datetime, or None if `clock_text`, which is empty or matches CLOCK_TIME, is out of range."""
    hour, minute, second = [*map(int, re.findall(r"\d+", clock_text)), 0, 0, 0][:3]
    if re.search(_MERIDIEM, clock_text):
        hour = hour % 12 + (12 if _AFTERNOON.search(clock_text) else 0)
    with suppress(ValueError):
        return datetime.combine(day, time(hour, minute, second))
    return None


def infer_date_order(numbered_dates: Iterable[tuple[int, str]], *, is_chronological: bool) -> str:
    """Return the one order in which the numeric dates of a file are valid and, if `is_chronological`, ascending.

    `numbered_dates` has line numbers and matches of NUMERIC_DATE. Raise InvalidInput if several orders fit.
    """
    valid_orders, ascending_orders = set(DATE_ORDERS), set(DATE_ORDERS)
    previous_dates = dict.fromkeys(DATE_ORDERS, date.min)
    example: tuple[int, str] | None = None
    previous_text = ""
    for number, text in numbered_dates:
        if text == previous_text:
            continue
        previous_text = text
        dates = {order: day for order in DATE_ORDERS if (day := parse_numeric_date(text, order))}
        if not dates:  # The reader reports this line.
            continue
        valid_orders &= dates.keys()
        if not valid_orders:
            raise InvalidInput(
                f"The date {text!r} on line {number} has another order of day and month than earlier ones."
            )
        ascending_orders -= {order for order, day in dates.items() if day < previous_dates[order]}
        previous_dates |= dates
        if example is None and dates.get("dmy") != dates.get("mdy"):
            example = number, text
    if is_chronological and valid_orders & ascending_orders:
        valid_orders &= ascending_orders
    # No locale puts the month first between dots, and a year of two digits is rarely first.
    candidates = [order for order in DATE_ORDERS[:2] if order in valid_orders] or ["ymd"]
    if len(candidates) > 1 and example and "." not in example[1]:
        raise InvalidInput(
            f"The date {example[1]!r} on line {example[0]} can have the day or the month first, and no other date "
            "in the file tells which. Import it with `--date-order dmy` or `--date-order mdy`."
        )
    return candidates[0]
