"""Questions about earlier values, `as_of`, `done`, queries that name a type, and dates."""

from datetime import UTC, datetime

import pytest

from tests.support.clients import get_contents
from wellkept import InvalidInput

JOBS = {"2021-03-01": "I work at Siemens", "2023-05-01": "I now work at Bosch", "2025-09-01": "I now work at Zeiss"}
SIEMENS, BOSCH, ZEISS = JOBS.values()


@pytest.fixture
def career(store):
    store.import_lines([{"content": text, "timestamp": date} for date, text in JOBS.items()])
    return store


@pytest.fixture
def tasks(store):
    store.save("Renew the TLS certificate", memory_type="todo")
    store.update(store.save("Order toner", memory_type="todo").memory_id, done=True)
    store.save("Reach 1,000 subscribers", memory_type="goal")
    store.save("The CLI is written in Go", memory_type="decision")
    store.save("Likes dark themes", memory_type="preference")
    store.save("The todo app of the intern is open source")
    return store


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("Where do I work?", ZEISS),
        ("my previous employer", BOSCH),
        ("Wo habe ich vorher gearbeitet?", BOSCH),
        ("where did I work originally?", SIEMENS),
    ],
)
def test_question_leads_with_the_value_of_its_time(career, query, expected):
    assert get_contents(career.recall(query))[0] == expected


def test_history_question_leads_with_an_earlier_version(store):
    for tool in ("Jenkins", "Buildkite"):
        store.save(f"We use {tool} for CI", topic_key="ci")
    earlier, current = store.recall("What did we use for CI before?").memories
    assert (earlier.content, earlier.earlier_version) == ("We use Jenkins for CI", 1)
    assert (current.content, current.earlier_version) == ("We use Buildkite for CI", None)


def test_as_of_returns_what_held_then(career):
    recalled = career.recall("Where do I work?", as_of="2024-01-01T00:00:00Z")
    assert get_contents(recalled) == [BOSCH, SIEMENS]
    assert recalled.memories[0].updated_by is None


@pytest.mark.parametrize("arguments", [{"query": "which CI do we use?"}, {"mode": "recent"}])
def test_as_of_returns_the_text_of_that_time(store, clock, arguments):
    store.save("We use Jenkins for CI", topic_key="ci")
    then = clock()
    clock.advance(days=3)
    store.save("We use Buildkite for CI", topic_key="ci")
    assert get_contents(store.recall(**arguments, as_of=then)) == ["We use Jenkins for CI"]


def test_as_of_accepts_a_date_in_words(career):
    assert get_contents(career.recall("Where do I work?", as_of="June 2022")) == [SIEMENS]


@pytest.mark.parametrize("arguments", [{"as_of": "whenever"}, {"after": "last week or so"}, {"time_zone": "Mars/Base"}])
def test_unreadable_time_is_refused(store, arguments):
    with pytest.raises(InvalidInput, match="time"):
        store.recall("anything", **arguments)


@pytest.mark.parametrize(
    ("done", "expected"), [(True, {"Order toner"}), (False, {"Renew the TLS certificate", "Reach 1,000 subscribers"})]
)
def test_done_filters_goals_and_todos(tasks, done, expected):
    assert set(get_contents(tasks.recall(done=done))) == expected
    assert set(get_contents(tasks.recall("toner and certificate", done=done, min_score=0))) == expected


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("open todos", ["Renew the TLS certificate"]),
        ("completed tasks", ["Order toner"]),
        ("todos", ["Renew the TLS certificate", "Order toner"]),
        ("what decisions have we made?", ["The CLI is written in Go"]),
        ("user preferences", ["Likes dark themes"]),
        ("offene Aufgaben", ["Renew the TLS certificate"]),
    ],
)
def test_query_that_names_only_a_type_lists_it(tasks, query, expected):
    assert get_contents(tasks.recall(query)) == expected


def test_query_with_a_type_and_a_topic_is_searched(tasks):
    assert get_contents(tasks.recall("is the intern's todo app open source?"))[0].startswith("The todo app")


@pytest.mark.parametrize(("time_zone", "expected"), [("Asia/Tokyo", "Fixed the boiler"), ("-08:00", "Bought a kayak")])
def test_day_is_read_in_the_callers_time_zone(store, clock, time_zone, expected):
    clock.now = datetime(2026, 3, 13, 12, tzinfo=UTC)
    events = {"2026-03-09T16:00:00Z": "Fixed the boiler", "2026-03-11T02:00:00Z": "Bought a kayak"}
    store.import_lines([{"content": text, "timestamp": timestamp} for timestamp, text in events.items()])
    assert get_contents(store.recall("what did I do on Tuesday?", time_zone=time_zone))[0] == expected
