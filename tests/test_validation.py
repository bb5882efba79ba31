"""Times are parsed as people write them, and oversized lists and objects are rejected before their items are read."""

import pytest

from wellkept import InvalidInput
from wellkept.domain.export_format import parse_line
from wellkept.operations.bulk_import import ImportLines
from wellkept.operations.channels import Append
from wellkept.operations.save import Save
from wellkept.validation import parse_arguments

pytestmark = pytest.mark.sqlite


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("20260301", "2026-03-01T00:00:00"),
        (20260301, "2026-03-01T00:00:00"),
        (20260301.0, "2026-03-01T00:00:00"),
        (" 19991231 ", "1999-12-31T00:00:00"),
        ("202603010930", "2026-03-01T09:30:00"),
        (20260301093005, "2026-03-01T09:30:05"),
        ("20260301093005Z", "2026-03-01T09:30:05"),
        ("20260301T093005+0100", "2026-03-01T08:30:05"),
        ("20260301_0930", "2026-03-01T09:30:00"),
        ("2026-03-01", "2026-03-01T00:00:00"),
        (1772357405, "2026-03-01T09:30:05"),
        ("1772357405000", "2026-03-01T09:30:05"),
        (0, "1970-01-01T00:00:00"),
    ],
)
def test_time_is_parsed(value, expected):
    assert parse_line({"content": "Hello", "timestamp": value}).timestamp.isoformat() == f"{expected}+00:00"


@pytest.mark.parametrize("value", ["2026", 202603, "260301", "01032026", "20261301", "2026060", "2026.03"])
def test_ambiguous_number_is_rejected(value):
    with pytest.raises(InvalidInput, match="not a time"):
        parse_line({"content": "Hello", "timestamp": value})


class UnreadableList(list):
    def __iter__(self):
        raise AssertionError("The items were read.")


class UnreadableDict(dict):
    __iter__ = items = keys = values = UnreadableList.__iter__


LONG_LIST = UnreadableList([""] * 200_000)
LARGE_OBJECT = UnreadableDict.fromkeys(map(str, range(20_000)))


@pytest.mark.parametrize(
    ("request_type", "arguments"),
    [
        (Save, {"content": "Hello", "tags": LONG_LIST}),
        (Save, {"content": "Hello", "tags": "a," * 200_000}),
        (Save, {"content": "Hello", "extra": LARGE_OBJECT}),
        (Save, {"content": "Hello", "extra": {"items": [LONG_LIST]}}),
        (Save, LARGE_OBJECT),
        (Append, {"channel": "dev", "messages": LONG_LIST}),
        (Append, {"channel": "dev", "messages": [LARGE_OBJECT]}),
        (ImportLines, {"lines": LONG_LIST}),
    ],
)
def test_oversized_argument_is_rejected_unread(request_type, arguments):
    with pytest.raises(InvalidInput, match="limit"):
        parse_arguments(request_type, arguments)


@pytest.mark.parametrize(
    "line",
    [LARGE_OBJECT, {"purged": LONG_LIST}, *({"content": "Hi", name: LONG_LIST} for name in ("links", "versions"))],
)
def test_oversized_line_is_rejected_unread(line):
    with pytest.raises(InvalidInput, match="limit"):
        parse_line(line)
