"""What ranking must get right whatever weights are fitted."""

from datetime import timedelta
from pathlib import Path
from statistics import fmean

import pytest

from benchmarks.datasets import load_corpus
from tests.support.clients import get_answers, get_contents, get_ids
from wellkept.ranking import pair_filter

DATA = Path(__file__).parents[2] / "training" / "data" / "sets"
CODING = load_corpus(DATA / "coding" / "0")
UNRELATED_NOTES = [record["content"] for record in CODING.records[40:49]]


@pytest.fixture
def _queue_no_pairs(monkeypatch):
    """These sets have no labels for replacements, and judging their pairs would take most of the time."""
    monkeypatch.setattr(pair_filter, "MAX_PAIRS_PER_MEMORY", 0)


def get_refs(recalled):
    return [hit.ref for hit in recalled.memories]


def compute_unanswered_share(store, corpus):
    queries = [question.query for question in corpus.questions if not question.evidence]
    return fmean(not get_answers(store.recall(query, passive=True)) for query in queries)


def import_chat(store, clock, turns, channel="chat", days_ago=0):
    start = clock() - timedelta(days=days_ago, hours=1)
    store.import_lines(
        [
            {
                "channel": channel,
                "sender": sender,
                "role": "assistant" if sender == "assistant" else "user",
                "timestamp": start + timedelta(seconds=30 * i),
                "content": content,
            }
            for i, (sender, content) in enumerate(turns)
        ]
    )


@pytest.mark.parametrize(
    ("defer_embed", "min_recall", "min_exact_share", "min_unanswered_share"),
    [(False, 0.93, 0.95, 0.85), (True, 0.7, 0.9, 0.65)],
)
@pytest.mark.usefixtures("_queue_no_pairs")
def test_coding_set(store, defer_embed, min_recall, min_exact_share, min_unanswered_share):
    store.import_lines(CODING.records, defer_embed=defer_embed)
    answers = [
        (question, get_refs(store.recall(question.query, min_score=0, passive=True))) for question in CODING.questions
    ]
    assert fmean(q.evidence[0] in refs for q, refs in answers if q.evidence) >= min_recall
    exact = [(q, refs) for q, refs in answers if q.category in ("identifier", "error")]
    assert fmean(refs[:1] == list(q.evidence) for q, refs in exact) >= min_exact_share
    assert compute_unanswered_share(store, CODING) >= min_unanswered_share


@pytest.mark.parametrize("others", [0, 1, 9])
@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("I am vegetarian and cannot stand mushrooms", "what should I cook for dinner?"),
        ("My daughter Ines turns seven on 4 March", "when is my kid's birthday"),
        ("From now on all thumbnails must be AVIF at 320 px, not JPEG.", "What format do we use for thumbnails?"),
        ("We will use DuckDB for the analytics export, not BigQuery.", "what database should I use for analytics?"),
        ("The kubernetes cluster is upgraded every quarter", "kuberntes upgrade"),
    ],
)
def test_small_store_answers_in_other_words_and_nothing_else(store, others, text, query):
    store.import_lines([{"content": content} for content in [text, *UNRELATED_NOTES[:others]]])
    assert get_contents(store.recall(query))[0] == text
    for off_topic_query in ("Who composed The Magic Flute?", "height of the Eiffel Tower", "zqjxkv"):
        assert get_answers(store.recall(off_topic_query)) == []


@pytest.mark.sqlite
@pytest.mark.parametrize(
    ("name", "min_recall", "min_unanswered_share"), [("notes", 0.8, 0.75), ("chat", 0.5, 0.8), ("assistant", 0.85, 0.7)]
)
@pytest.mark.usefixtures("_queue_no_pairs")
def test_other_model_written_sets(store, name, min_recall, min_unanswered_share):
    corpus = load_corpus(DATA / name / "1")
    store.import_lines(corpus.records)
    answers = [
        (question, get_refs(store.recall(question.query, min_score=0, passive=True))) for question in corpus.questions
    ]
    assert fmean(fmean(ref in refs for ref in q.evidence) for q, refs in answers if q.evidence) >= min_recall
    assert compute_unanswered_share(store, corpus) >= min_unanswered_share


def test_clear_answer_leaves_unrelated_memories_out(store):
    store.import_lines([{"content": content} for content in ["The wifi password is on the fridge", *UNRELATED_NOTES]])
    assert get_contents(store.recall("where is the wifi password")) == ["The wifi password is on the fridge"]


def test_messages_and_memories_rank_together(store, clock):
    store.import_lines(CODING.records)
    rule = "From now on all thumbnails must be generated as AVIF at 320 px, not JPEG."
    import_chat(
        store, clock, [("user", "Morning. Can you check the build?"), ("assistant", "It is green."), ("user", rule)]
    )
    assert get_contents(store.recall("What format do we use for thumbnails?"))[0] == rule
    assert get_refs(store.recall("who must approve a production deploy?"))[0] == "m10"


def test_question_about_what_the_assistant_said_finds_its_answer(store, clock):
    answer = "For a first telescope, go for an 8-inch Dobsonian. It is cheap for its aperture and easy to aim."
    turns = [
        ("user", "I want to buy my first telescope, and my budget is about 500 euros."),
        ("assistant", answer),
        ("user", "Thanks. My balcony is small, so I will keep the telescope in the hall."),
        ("assistant", "That works. Let it cool down outside for half an hour before you observe."),
        ("user", "I also need to plan meals for next week."),
        ("assistant", "Try a lentil stew on Monday and reuse the leftovers on Tuesday."),
    ]
    import_chat(store, clock, turns)
    assert get_contents(store.recall("which telescope did you recommend?"))[0] == answer
    assert get_contents(store.recall("Dobsonian aperture"))[0] == answer
    assert get_contents(store.recall("what is my telescope budget?"))[0] == turns[0][1]


def test_named_sender_comes_first(store, clock):
    turns = [("Ana", "I adopted a greyhound, Bruno!"), ("Bruno", "Lovely, Ana! I adopted a tabby cat.")]
    import_chat(store, clock, turns)
    for sender, content in turns:
        assert get_contents(store.recall(f"what pet did {sender} adopt?"))[0] == content


def test_query_that_names_only_a_time_gets_that_time(store, clock):
    import_chat(store, clock, [("Ana", "The kiln arrived in one piece")], days_ago=1)
    import_chat(store, clock, [("Ana", "Nothing much happened at the market")], days_ago=40)
    assert get_contents(store.recall("what happened yesterday?"))[0] == "The kiln arrived in one piece"
    assert "The kiln arrived in one piece" not in get_answers(store.recall("who won the chess final yesterday?"))


def test_pending_memory_ranks_among_embedded_ones(store):
    store.import_lines(CODING.records)
    pending = store.save("The canary cluster rolls back when errors pass two percent", defer_embed=True)
    assert get_ids(store.recall("when does the canary cluster roll back?"))[0] == pending.memory_id


def test_long_records_do_not_crowd_out_the_rest(store):
    for name in ("north", "south"):
        store.save("".join(f"Glacier survey {name}, glacier survey entry {i}.\n" for i in range(900)), defer_embed=True)
    for i in range(5):
        store.save(f"Note {i}: the glacier survey " + "has many other words in it, " * 9, defer_embed=True)
    assert len(store.recall("glacier survey").memories) == 7


def test_russian_question_is_answered_only_by_its_note(store):
    store.save("Сервер перезагружается по ночам")
    assert store.save("Кошка спит на подоконнике").similar == ()
    assert get_answers(store.recall("когда перезагружается сервер?")) == ["Сервер перезагружается по ночам"]
    assert get_answers(store.recall("рецепт борща")) == []


def test_relevance_falls_with_the_evidence(store):
    store.import_lines(CODING.records)
    exact, vague = (
        store.recall(query).memories[0] for query in ("Passwords are hashed with Argon2id", "login security")
    )
    assert 1 >= exact.relevance_score > max(0.8, vague.relevance_score)
    assert vague.relevance_score > 0


def test_saved_memory_is_not_buried_by_chatter_on_its_topic(store, clock):
    saved = store.save("I only stay in places that allow dogs")
    cities = ("Rome", "Oslo", "Lima", "Kyoto", "Cairo", "Quito", "Perth", "Turin", "Porto", "Dakar")
    for city in cities:
        turns = [("Ana", f"Hotel number {i} in {city} has a pool") for i in range(17)]
        import_chat(store, clock, turns, channel=city)
    assert saved.memory_id in get_ids(store.recall("which hotel should I book for my stay?"))


def test_german_question_is_answered_only_by_its_note(store):
    server = store.save("Der Server wird jeden Montag neu gestartet")
    store.save("El cliente prefiere facturas mensuales")
    assert get_ids(store.recall("Wann wird der Server neu gestartet?")) == [server.memory_id]
    assert get_answers(store.recall("Wie ist das Wetter in Berlin?")) == []


def test_unrelated_memory_does_not_ride_along_with_a_weak_hit(store):
    notes = ["The production database is hosted in Frankfurt", "My dog is called Biscuit", "Tomatoes need sun"]
    store.import_lines([{"content": note} for note in notes])
    assert get_contents(store.recall("where is our data stored")) == notes[:1]
