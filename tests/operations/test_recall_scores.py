"""Calibrated scores, short lists, identifiers, and the filters and fields for applications."""

import pytest

from tests.support.clients import get_contents
from wellkept import InvalidInput

SISTER = "My sister's birthday is on 14 October"
NOTES = [
    SISTER,
    "The spare key is with the neighbour",
    "Issue #2999 is about the flaky upload test",
    "Issue #29990 tracks the new logo",
    "Refund handlers live in services/billing/refunds.py",
    "Call parse_invoice before any validation",
]


@pytest.fixture
def notes(store):
    store.import_lines([{"content": note} for note in NOTES])
    return store


def test_near_miss_is_reported_as_no_direct_answer(notes):
    recalled = notes.recall("when is my brother's birthday?")
    assert recalled.summary.startswith("No direct answer is stored")
    assert len(recalled.memories) <= 3
    assert all(hit.relevance_score < 0.5 for hit in recalled.memories)


def test_clear_answer_stands_alone(notes):
    recalled = notes.recall("when is my sister's birthday?")
    assert get_contents(recalled) == [SISTER]
    assert recalled.memories[0].relevance_score > 0.8


def test_min_score_of_zero_fills_the_list(notes):
    assert len(notes.recall("how do volcanoes form?", min_score=0, max_results=5).memories) == 5


def test_min_score_replaces_the_default_cut(notes):
    scores = [hit.relevance_score for hit in notes.recall("flaky test issue", min_score=0).memories]
    assert len(notes.recall("flaky test issue", min_score=(scores[0] + scores[1]) / 2).memories) == 1


@pytest.mark.parametrize(
    ("query", "note_indexes"),
    [
        ("#2999", [2]),
        ("#3000", []),
        ("billing/refunds.py", [4]),
        ("billing/orders.py", []),
        ("parse_invoice()", [5]),
        ("parse_receipt", []),
    ],
)
def test_identifier_returns_the_records_that_have_it_or_nothing(notes, query, note_indexes):
    assert get_contents(notes.recall(query)) == [NOTES[index] for index in note_indexes]


@pytest.mark.parametrize("arguments", [{"query": "database migration note"}, {"mode": "recent"}, {}])
def test_where_applies_before_the_cut(store, arguments):
    store.save("An aside on database migration", extra={"team": "billing", "level": 1})
    decoys = [{"team": "billing", "level": True}, {"team": "Billing", "level": 1}, {"level": 1}]
    lines = [{"content": f"Database migration note {i}", "ref": i, "extra": decoys[i % 3]} for i in range(200)]
    store.import_lines(lines, defer_embed=True)
    (hit,) = store.recall(**arguments, where={"level": 1.0, "team": "billing"}, min_score=0).memories
    assert hit.extra == {"team": "billing", "level": 1}


def test_where_follows_a_change_of_extra(store):
    store.update(store.save("Standup is at ten", extra={"team": "a"}).memory_id, extra={"team": "b"})
    assert [len(store.recall("standup", where={"team": team}).memories) for team in "ab"] == [0, 1]


def test_where_nested_too_deep_is_refused(store):
    nested = {}
    for _ in range(50):
        nested = {"inner": nested}
    with pytest.raises(InvalidInput, match="where"):
        store.recall("anything", where=nested)


def test_full_returns_the_whole_content(store):
    content = "The glacier survey starts in May. " * 300
    store.save(content, defer_embed=True)
    assert store.recall("glacier survey").memories[0].truncated
    assert get_contents(store.recall("glacier survey", full=True)) == [content]
