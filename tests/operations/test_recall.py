import json
from datetime import timedelta, timezone

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.support.clients import get_answers, get_contents, get_ids
from wellkept import InvalidInput
from wellkept.validation import to_json_object

NOTES = [
    "We chose PostgreSQL for the billing service because it needs transactions",
    "The user is allergic to peanuts",
    "Deploys go out on Tuesday mornings",
    "The office wifi network is called Harbour",
    "Use pnpm, never npm, in the web repository",
    "The cat's vet appointment is on the ninth of June",
    "Retries use exponential backoff with at most five attempts",
    "The user prefers short answers without preambles",
    "Logs are kept for thirty days in the archive bucket",
    "The mobile app is written in Kotlin",
]


@pytest.fixture
def filled(store):
    for note in NOTES:
        store.save(note)
    return store


def measure_size(result):
    return len(json.dumps(to_json_object(result), ensure_ascii=False).encode())


@pytest.mark.parametrize(
    ("query", "note"),
    [("which database did we pick for payments?", 0), ("any food allergies?", 1), ("when do we deploy?", 2)],
)
def test_finds_by_meaning(filled, query, note):
    recalled = filled.recall(query)
    assert get_contents(recalled)[0] == NOTES[note]
    assert all(0 <= hit.relevance_score <= 1 for hit in recalled.memories)


@pytest.mark.parametrize("count", [0, 1, 2, 10])
@pytest.mark.parametrize("query", ["who won the 1998 world cup?", "how do volcanoes form", "xqzvwk"])
def test_off_topic_query_has_no_direct_answer(store, count, query):
    for note in NOTES[:count]:
        store.save(note)
    recalled = store.recall(query)
    assert get_answers(recalled) == []
    assert recalled.total_found == len(recalled.memories) <= 3
    assert recalled.summary.startswith("No direct answer is stored")


@pytest.mark.parametrize(
    "text",
    ["C++", "don't", "team-a", "status: done", "DO NOT USE FIND /", '"unclosed', "user_id", "rm -rf", "SMOKE-1480"],
)
def test_search_syntax_finds_its_text(filled, text):
    saved = filled.save(f"The checklist mentions {text} near the end")
    assert get_ids(filled.recall(text))[0] == saved.memory_id


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.text(st.one_of(st.characters(), st.sampled_from('"- \\*():\x00\ud800'))).filter(str.strip))
def test_any_text_is_a_valid_query(filled, query):
    assert set(get_contents(filled.recall(query))) <= set(NOTES)


@pytest.mark.parametrize(
    ("text", "queries"),
    [
        ("使用docker部署服务", ["部署", "docker 部署"]),
        ("東京の会議は火曜日に変更されました", ["会議", "火曜日"]),
        ("ฉันชอบกินข้าวผัดมาก", ["ข้าวผัด"]),
        ("Сервер перезагружается по ночам", ["сервер"]),
        ("बैठक सोमवार को है", ["सोमवार"]),
        ("Đà Nẵng ★", ["Đà Nẵng", "da nang"]),
    ],
)
def test_words_work_in_every_script(filled, text, queries):
    filled.save("วันนี้อากาศร้อน")
    saved = filled.save(text)
    for query in queries:
        assert get_ids(filled.recall(query))[0] == saved.memory_id


def test_newer_statement_leads_and_the_older_is_marked(store):
    thirty = store.save("The API timeout is 30 seconds").memory_id
    sixty = store.save("The API timeout is 60 seconds").memory_id
    recalled = store.recall("what is the API timeout?")
    assert get_ids(recalled) == [sixty, thirty]
    assert (recalled.memories[1].updated_by.id, recalled.memories[1].updated_by.automatic) == (sixty, True)
    assert "probably superseded by" in recalled.markdown()
    store.save("The API timeout is 30 seconds")
    recalled = store.recall("what is the API timeout?")
    assert get_ids(recalled) == [thirty, sixty]
    assert [hit.updated_by and hit.updated_by.id for hit in recalled.memories] == [None, thirty]


def test_query_that_tells_similar_memories_apart_gets_the_one_it_names(store):
    saved = {number: store.save(f"Invoice {number} was paid").memory_id for number in range(1040, 1046)}
    for number, memory_id in saved.items():
        assert get_ids(store.recall(f"invoice {number}"))[0] == memory_id


def test_superseded_memory_brings_its_last_successor_and_ranks_below_it(filled):
    chain = [filled.save("Sessions are stored in Redis").memory_id]
    for text in ("We moved them to signed cookies", "Now a token in local storage does that job"):
        link = {"target_id": chain[-1], "relation_type": "updates"}
        chain.append(filled.save(text, associations=[link]).memory_id)
    recalled = filled.recall("Redis")
    assert get_ids(recalled)[:3] == chain[::-1]
    assert recalled.memories[2].updated_by.automatic is False
    assert get_ids(filled.recall("Redis", max_results=1)) == chain[-1:]


def test_strong_hit_brings_links_up_to_two_hops(store):
    chain = []
    for text in (
        "Giraffes sleep standing",
        "The intern was on holiday",
        "A certificate lapsed",
        "Checkout outage in May",
    ):
        links = [{"target_id": chain[-1], "relation_type": "caused_by"}] if chain else []
        chain.append(store.save(text, associations=links).memory_id)
    hits = store.recall("checkout outage").memories
    assert [hit.id for hit in hits] == chain[:0:-1]
    assert [hit.via and (hit.via.id, hit.via.hops) for hit in hits] == [None, (chain[3], 1), (chain[2], 2)]


def test_contradiction_shows_on_both(store):
    one = store.save("The launch is in March").memory_id
    two = store.save("The launch slipped to autumn", associations=[{"target_id": one, "relation_type": "contradicts"}])
    shown = {hit.id: hit.contradicts for hit in store.recall("when is the launch").memories}
    assert shown == {one: (two.memory_id,), two.memory_id: (one,)}


def test_phrase_comes_first_and_exclusion_drops(store):
    store.save("Token refresh: refresh the token when the token expires")
    phrase = store.save("Among many other chores, someone should rotate the refresh token in the vault").memory_id
    assert get_ids(store.recall('"refresh token"'))[0] == phrase
    assert phrase not in get_ids(store.recall("refresh token -vault"))
    assert len(store.recall("refresh token -vault").memories) == 1


def test_fact_at_the_end_of_a_long_memory_is_found_and_shown(filled):
    padding = "".join(f"Paragraph {i} goes over the quarterly planning process once more.\n" for i in range(320))
    filled.save(padding + "The spare key is under the blue flowerpot.")
    hit = filled.recall("where is the spare key?").memories[0]
    assert hit.truncated
    assert "blue flowerpot" in hit.content


def test_title_and_tags_are_searched(filled):
    saved = filled.save("Press the red button twice", title="Boiler reset", tags=["plumbing"])
    assert get_ids(filled.recall("boiler"))[0] == get_ids(filled.recall("plumbing"))[0] == saved.memory_id


@pytest.mark.parametrize("filler", ["budget review ", "预算审查会议"])
def test_results_are_shortened_before_any_is_dropped(store, filler):
    for i in range(50):
        store.save(f"{i} " + filler * 200, defer_embed=True)
    for arguments in ({"query": filler}, {"mode": "recent"}):
        default, most = store.recall(**arguments), store.recall(**arguments, max_results=50)
        assert (len(default.memories), len(most.memories)) == (10, 50)
        assert 6_000 < measure_size(default) <= 10_000
        assert measure_size(most) <= 40_000
        assert len(default.markdown().encode()) <= 10_000
        assert all(hit.truncated for hit in default.memories)


def test_filters_apply_before_the_cut(store):
    store.import_lines([{"content": f"Database migration note number {i}", "ref": i} for i in range(400)])
    rare = store.save("An aside that touches on the migration of a database", tags=["rare", "x"], memory_type="event")
    for where in ({"tags": ["rare", "x"]}, {"memory_type": "event"}):
        assert get_ids(store.recall("database migration note", **where)) == [rare.memory_id]
    assert get_ids(store.recall("database migration note", tags=["rare", "other"])) == []


def test_time_filters_compare_instants_across_zones(store, clock):
    central = clock().astimezone(timezone(timedelta(hours=-6)))
    store.import_lines(
        [
            {"content": "Standup notes, fresh", "timestamp": central.isoformat()},
            {"content": "Standup notes, stale", "timestamp": (central - timedelta(hours=3)).isoformat()},
        ]
    )
    hour_ago = clock() - timedelta(hours=1)
    for arguments in ({"query": "standup notes"}, {"mode": "recent"}):
        assert get_contents(store.recall(**arguments, after=hour_ago)) == ["Standup notes, fresh"]
        assert get_contents(store.recall(**arguments, before=hour_ago)) == ["Standup notes, stale"]


def test_date_in_the_query_favours_that_time(store, clock):
    times = {"Lisbon": "2023-05-10T09:00:00Z", "Oslo": "2023-09-10T09:00:00Z", "Turin": clock() - timedelta(days=6)}
    store.import_lines([{"content": f"Went on a trip to {city}", "timestamp": at} for city, at in times.items()])
    for when, city in [("in May 2023", "Lisbon"), ("in September 2023", "Oslo"), ("last week", "Turin")]:
        assert city in get_contents(store.recall(f"which trip did I go on {when}?"))[0]


def test_list_modes(store):
    goal = store.save("Ship it", memory_type="goal").memory_id
    facts = [store.save(text).memory_id for text in ("Otters hold hands", "Zinc is a metal")]
    store.append("dev", "A message is not a saved memory")
    assert get_ids(store.recall(mode="recent")) == [*facts[::-1], goal]
    assert get_ids(store.recall(mode="important"))[0] == goal
    assert get_ids(store.recall(mode="important", sort_by="recent"))[0] == facts[1]
    store.recall("otters")
    assert get_ids(store.recall(mode="typed", memory_type="fact", sort_by="most_accessed")) == facts
    page = store.recall(mode="recent", max_results=1, offset=2)
    assert (get_ids(page), page.total_found) == ([goal], 3)
    for arguments in ({"mode": "typed"}, {}, {"query": "x", "max_results": 51}):
        with pytest.raises(InvalidInput):
            store.recall(**arguments)


def test_importance_fades_and_grows_but_identity_stays(store, clock):
    fact, identity = store.save("Otters hold hands").memory_id, store.save("I am Ana", memory_type="identity").memory_id
    clock.advance(days=400)
    faded = store.get(fact)
    assert faded.importance < 0.3 < faded.given_importance
    assert store.get(identity).importance == 1
    store.recall("otters", passive=True)
    assert store.get(fact).access_count == 0
    for _ in range(5):
        store.recall("otters")
    assert store.get(fact).access_count == 5
    assert store.get(fact).importance > 0.6


def test_importance_orders_equals_but_does_not_beat_relevance(store, clock):
    answer = store.save("The boiler service code is 4417", importance=0.2).memory_id
    clock.advance(days=730)
    store.save("The boiler is in the basement", importance=1)
    assert get_ids(store.recall("boiler service code"))[0] == answer
    high = store.save("Backups run nightly to the east bucket", importance=0.95).memory_id
    store.save("Nightly backups get verified by a checksum", importance=0.05)
    assert get_ids(store.recall("nightly backups"))[0] == high


def test_temp_memory_leaves_recall_after_thirty_days(store, clock):
    memory_id = store.save("Parking spot 14 today", memory_type="temp").memory_id
    clock.advance(days=29)
    assert get_ids(store.recall("parking spot")) == [memory_id]
    clock.advance(days=2)
    assert get_ids(store.recall("parking spot")) == get_ids(store.recall(mode="recent")) == []
    assert store.get(memory_id).content == "Parking spot 14 today"


def test_answer_is_found_through_the_question_before_it(store):
    chat = [
        "Morning all",
        "Which port does the metrics exporter listen on?",
        "9464, since the upgrade",
        "Lunch anyone?",
    ]
    store.append("ops", messages=chat)
    assert "9464, since the upgrade" in get_contents(store.recall("metrics exporter port"))[:2]
