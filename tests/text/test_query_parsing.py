from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wellkept.text import lexical_features
from wellkept.text.dates import parse_period
from wellkept.text.passages import split_passages
from wellkept.text.tokenization import extract_terms

pytestmark = pytest.mark.sqlite

NOW = datetime(2024, 3, 15, 12, tzinfo=UTC)


@pytest.mark.parametrize(
    ("query", "start", "end"),
    [
        ("the deploy on 2023-05-08", "2023-05-08", "2023-05-09"),
        ("on 8th of May, 2023", "2023-05-08", "2023-05-09"),
        ("on Dec. 31, 2023", "2023-12-31", "2024-01-01"),
        ("in December 2023", "2023-12-01", "2024-01-01"),
        ("during 2022", "2022-01-01", "2023-01-01"),
        ("in June", "2023-06-01", "2023-07-01"),
        ("in the past 3 days", "2024-03-12", "2024-03-15"),
    ],
)
def test_period_is_read(query, start, end):
    assert [f"{time:%Y-%m-%d}" for time in parse_period(query, NOW, UTC)[:2]] == [start, end]


@pytest.mark.parametrize("query", ["may I deploy?", "port 2023", "on 31 February 2023"])
def test_no_period_is_read(query):
    assert parse_period(query, NOW) is None


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("What did you recommend?", True),
        ("the library you suggested", True),
        ("what was your advice on caching", True),
        ("Can you recommend a hotel?", False),
        ("do you need my address", False),
    ],
)
def test_question_about_the_assistant_is_told_from_a_request(query, expected):
    assert lexical_features.is_about_assistant(query) is expected


def test_identifiers_are_told_from_words():
    wanted = {extract_terms(word)[-1] for word in ("PAY-1041", "user_id", "src/app.py", "getUser")}
    assert (
        lexical_features.extract_identifier_terms("Is well-known PAY-1041 about user_id, src/app.py or getUser?")
        == wanted
    )


@given(
    st.lists(st.sampled_from(["word ", "部署", ". ", "\n", "1234567", "x" * 90, " " * 40]), max_size=400).map("".join)
)
def test_passages_cover_the_text_in_order(text):
    assert "".join(text[start:end] for start, end in split_passages(text)) == text.rstrip()
