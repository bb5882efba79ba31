"""Finds the period that a query names, such as "in May 2023", "three days ago" or "on Tuesday"."""

import re
from datetime import UTC, datetime, timedelta, tzinfo
from typing import NamedTuple

from wellkept.errors import InvalidInput
from wellkept.text.date_translation import MONTHS, NUMBER_WORDS, WEEKDAYS, translate_dates
from wellkept.text.languages import ENGLISH, detect_latin_languages
from wellkept.text.tokenization import fold_accents

_MONTH = (
    r"(?P<month>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    r"|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
_DAY = r"(?:the )?(?P<day>\d{1,2})(?:st|nd|rd|th)?"
_YEAR = r"(?P<year>(?:19|20)\d\d)"
_ABSOLUTE_PATTERNS = [
    re.compile(rf"(?<![\w.]){pattern}(?!\w|[.:]\d)")
    for pattern in (
        rf"{_YEAR}[-/](?P<month>\d\d)(?:[-/](?P<day>\d\d)(?:t[\d:.]+z?)?)?",
        rf"(?P<day>\d\d?)\.(?P<month>\d\d?)\.{_YEAR}",
        rf"{_DAY} (?:of )?{_MONTH},? ?{_YEAR}",
        rf"{_MONTH} {_DAY},? ?{_YEAR}",
        rf"{_MONTH},? (?:of )?{_YEAR}",
        rf"{_MONTH} {_DAY}",
        rf"{_DAY} (?:of )?{_MONTH}(?! (?:be|have|not)\b)",
        rf"(?:in|during|of) {_YEAR}",
        rf"(?:in|during|last|this|early|late|mid|end of|start of|beginning of)[ -]{_MONTH}",
    )
]
_COUNTS = {"a couple of": 2, "a couple": 2, "a few": 3, "an": 1, "a": 1} | {
    word: number for number, word in enumerate(NUMBER_WORDS, 1)
}
_COUNT = rf"(?P<count>\d{{1,3}}|{'|'.join(_COUNTS)})"
_UNIT_DAYS = {"minute": 1 / 1440, "hour": 1 / 24, "day": 1, "week": 7, "fortnight": 14, "month": 30.4, "year": 365.25}
_UNIT = rf"(?P<unit>{'|'.join(_UNIT_DAYS)})s?"
_DAYS_AGO = {"day before yesterday": 2, "yesterday": 1, "last night": 1, "today": 0, "tonight": 0} | {
    f"this {part}": 0 for part in ("morning", "afternoon", "evening")
}
_NAMED_DAY = re.compile(rf"\b(?:{'|'.join(_DAYS_AGO)})\b")
_AGO = re.compile(rf"\b{_COUNT} {_UNIT} (?:ago|back)\b")
_ROLLING = re.compile(rf"\b(?:(?:last|past) {_COUNT}|last few|past few|past|the last) {_UNIT}\b(?! of\b)")
_CALENDAR = re.compile(r"\b(?P<which>this|last) (?P<unit>weekend|week|month|year)\b(?! of\b)")
_WEEKDAY = re.compile(rf"\b(?P<which>on|last|this|from|since) (?P<weekday>{'|'.join(WEEKDAYS)})\b")
_WEEKEND = re.compile(r"\b(?:on|at|over) the weekend\b")
_SINCE = re.compile(r"\bsince (?:the )?$")
_ONE_DAY = timedelta(days=1)
_SATURDAY = 5

type _Span = tuple[datetime, datetime]  # In local time, without a time zone.


class Period(NamedTuple):
    start: datetime
    end: datetime
    remainder: str  # The query without the date expression, in lower case.


def parse_period(query: str, now: datetime, time_zone: tzinfo | None = None) -> Period | None:
    """Return the first period that `query` names, by the calendar of `time_zone` or else of this machine.

    A date without a year, or a weekday, is its latest occurrence that has begun.
    """
    text = fold_accents(query).lower()
    if not text.isascii() or set(detect_latin_languages(re.findall(r"[a-z']+", text))) - {ENGLISH}:
        text = translate_dates(text)
    local_now = now.astimezone(time_zone).replace(tzinfo=None)
    try:
        if parsed := _parse_absolute(text, local_now) or _parse_relative(text, local_now):
            match, (start, end) = parsed
            if match[0].startswith("since") or _SINCE.search(text, 0, match.start()):
                end = local_now
            start, end = (bound.replace(tzinfo=time_zone).astimezone(now.tzinfo) for bound in (start, end))
            return Period(start, end, f"{text[: match.start()]} {text[match.end() :]}")
    except ValueError, OverflowError, OSError:  # No such day, or outside the platform's range.
        pass
    return None


def parse_time_zone(name: str) -> tzinfo:
    """Accept an IANA name such as Asia/Tokyo, or an offset such as +09:00."""
    from zoneinfo import ZoneInfo

    try:
        return datetime.strptime(name, "%z").tzinfo or UTC if name[0] in "+-" else ZoneInfo(name)
    except KeyError, ValueError, OSError:
        raise InvalidInput(f"Unknown time zone {name[:80]!r}. Give one such as Asia/Tokyo or +09:00.") from None


def _parse_absolute(text: str, now: datetime) -> tuple[re.Match[str], _Span] | None:
    match = next((match for pattern in _ABSOLUTE_PATTERNS if (match := pattern.search(text))), None)
    if match is None:
        return None
    parts = match.groupdict()
    name, day = parts.get("month"), int(parts.get("day") or 1)
    month = 1 if name is None else int(name) if name.isdigit() else [full[:3] for full in MONTHS].index(name[:3]) + 1
    start = datetime(int(parts.get("year") or now.year - ((month, day) > (now.month, now.day))), month, day)  # noqa: DTZ001
    if parts.get("day"):
        return match, (start, start + _ONE_DAY)
    return match, (start, _add_months(start, 1 if name else 12))


def _parse_relative(text: str, now: datetime) -> tuple[re.Match[str], _Span] | None:
    today = now.replace(hour=0, minute=0, second=0, microsecond=0)

    def get_day(days_ago: int, length: int = 1) -> _Span:
        return today - days_ago * _ONE_DAY, today - (days_ago - length) * _ONE_DAY

    if match := _NAMED_DAY.search(text):
        return match, get_day(_DAYS_AGO[match[0]])
    if match := _AGO.search(text):
        count, unit = _COUNTS.get(match["count"]) or int(match["count"]), _UNIT_DAYS[match["unit"]] * _ONE_DAY
        is_vague = match["count"].startswith(("a few", "a couple"))
        if match["unit"] == "day":
            return match, get_day(count + 2, 4) if is_vague else get_day(count)
        margin = unit * (1.5 if is_vague else 0.5)
        return match, (now - count * unit - margin, now - count * unit + margin)
    if match := _ROLLING.search(text):
        count = _COUNTS.get(match["count"]) or int(match["count"] or (4 if "few" in match[0] else 1))
        return match, (now - count * _UNIT_DAYS[match["unit"]] * _ONE_DAY, now)
    if match := _WEEKDAY.search(text):
        days_ago = (today.weekday() - WEEKDAYS.index(match["weekday"])) % 7
        return match, get_day(days_ago or (7 if match["which"] == "last" else 0))
    days_since_saturday = (today.weekday() - _SATURDAY) % 7
    if match := _WEEKEND.search(text):
        return match, get_day(days_since_saturday, 2)
    if match := _CALENDAR.search(text):
        offset = int(match["which"] == "last")
        if match["unit"] == "weekend":
            return match, get_day(days_since_saturday + (7 * offset if days_since_saturday < 2 else 0), 2)
        if match["unit"] == "week":
            return match, get_day(today.weekday() + 7 * offset, 7)
        months, start = (1, today.replace(day=1)) if match["unit"] == "month" else (12, today.replace(month=1, day=1))
        return match, (_add_months(start, -months * offset), _add_months(start, months * (1 - offset)))
    return None


def _add_months(first_of_month: datetime, count: int) -> datetime:
    year, month_index = divmod(12 * first_of_month.year + first_of_month.month - 1 + count, 12)
    return first_of_month.replace(year=year, month=month_index + 1)
