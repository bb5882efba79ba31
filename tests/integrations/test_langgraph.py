import asyncio
import random
from datetime import UTC, datetime

import pytest
from langgraph.store.base import GetOp, PutOp
from langgraph.store.memory import InMemoryStore

import wellkept
from examples.langgraph_agent import Context, build_graph, main
from wellkept.integrations.langgraph import WellkeptStore

LABELS = ["a", "A", "a/b", "東 京"]
KEYS = ["a", "", "k 1", "50%2F", "auth-token:rotation"]
TEXTS = ["tea", "Tea", " tea\r\n", "", "a\0b"]
FILTERS = [
    {"text": "tea"},
    {"n": {"$gte": 1, "$lt": 3}},
    {"n": {"$ne": 2}, "flag": True},
    {"nested": {"list": [1, None]}},
    {"missing": None},
]


@pytest.fixture
def items(store):
    return WellkeptStore(store)


def generate_namespace(rng, min_length=1, labels=LABELS):
    return tuple(rng.choices(labels, k=rng.randint(min_length, 2)))


def generate_value(rng):
    nested = {"list": [rng.randint(1, 2), None]}
    return {
        "text": rng.choice(TEXTS),
        "n": rng.randint(0, 3),
        "flag": rng.random() < 0.5,
        "priority": 1,
        "nested": nested,
    }


def describe_item(item):
    return item and (item.namespace, item.key, repr(item.value))


def assert_same_search(items, reference, rng):
    prefix, search_filter = generate_namespace(rng, 0), rng.choice([None, *FILTERS])
    expected = sorted(map(describe_item, reference.search(prefix, filter=search_filter, limit=1000)))
    pages = [items.search(prefix, filter=search_filter, limit=7, offset=n) for n in range(0, len(expected) + 1, 7)]
    assert sorted(describe_item(item) for page in pages for item in page) == expected


def assert_same_namespaces(items, reference, rng):
    # InMemoryStore also lists each namespace that was read or emptied, so this compares a copy.
    copy = InMemoryStore()
    copy.batch([PutOp(item.namespace, item.key, item.value) for item in reference.search((), limit=1000)])
    options = {name: generate_namespace(rng, 0, [*LABELS, "*"]) for name in rng.sample(["prefix", "suffix"], 1)}
    options |= {"max_depth": rng.choice([None, 1]), "limit": rng.choice([2, 100]), "offset": rng.randint(0, 1)}
    assert items.list_namespaces(**options) == copy.list_namespaces(**options)


def test_random_operations_match_the_in_memory_store(items):
    rng, reference, addresses = random.Random(19), InMemoryStore(), []
    for _ in range(80):
        addresses.append((generate_namespace(rng), rng.choice(KEYS)))
        ops = [
            PutOp(*rng.choice(addresses[-8:]), rng.choice([generate_value(rng), generate_value(rng), None])),
            *(GetOp(*rng.choice(addresses[-8:])) for _ in range(2)),
        ]
        assert list(map(describe_item, items.batch(ops))) == list(map(describe_item, reference.batch(ops)))
        rng.choice([assert_same_search, assert_same_namespaces])(items, reference, rng)


def test_query_ranks_only_the_items_that_pass_the_prefix_and_filter(items):
    for namespace, key, text in [("a", "car", "I drive a van"), ("a", "nuts", "Allergic to peanuts")]:
        items.put((namespace,), key, {"text": text, "kept": True})
    items.put(("a",), "filtered", {"text": "Has a food allergy"})
    items.put(("a",), "unranked", {"text": "Has a food allergy", "kept": True}, index=False)
    items.put(("b",), "other", {"text": "Has a food allergy", "kept": True})
    results = items.search(("a",), query="food allergy", filter={"kept": True})
    assert [item.key for item in results] == ["nuts", "car", "unranked"]
    assert (results[0].score > 0, results[-1].score) == (True, None)


@pytest.mark.sqlite
def test_example_answers_from_the_notes_of_each_user(capsys):
    main()
    replies = [line.partition(" -> ")[2] for line in capsys.readouterr().out.splitlines()]
    assert replies == ["Noted.", "Noted.", "I am allergic to peanuts.", "I do not know."]


@pytest.mark.sqlite
def test_graph_runs_asynchronously_on_the_memory_of_one_user():
    async def run_graph():
        async with wellkept.open_async() as store:
            graphs = [build_graph(store.for_user(user)) for user in ("alice", "bob")]
            await graphs[0].ainvoke({"message": "I like tea."}, context=Context("same"))
            return [(await graph.ainvoke({"message": "Tea?"}, context=Context("same")))["reply"] for graph in graphs]

    assert asyncio.run(run_graph()) == ["I like tea.", "I do not know."]


@pytest.mark.sqlite
def test_overwriting_keeps_the_creation_time(items):
    items.put(("a",), "k", {"n": 1})
    first = items.get(("a",), "k")
    items.put(("a",), "k", {"n": 2})
    second = items.get(("a",), "k")
    assert (second.created_at, second.updated_at > first.updated_at) == (first.created_at, True)


@pytest.mark.sqlite
def test_secrets_are_masked_in_values_and_keys(items):
    token = "ghp_" + "a1" * 18
    items.put(("a",), token, {"text": f'Use "{token}"', "n": 1})
    assert items.get(("a",), token).value["n"] == 1
    (item,) = items.search(("a",))
    assert token not in repr(item)
    items.delete(("a",), item.key)
    assert items.get(("a",), token) is None


@pytest.mark.sqlite
@pytest.mark.parametrize(
    ("value", "message"),
    [
        ({"text": "x " * 30_000}, "limit is 50,000"),
        ({"time": datetime.now(UTC)}, "as JSON"),
        ({"a": "\ud83d"}, "Unicode"),
    ],
    ids=["large", "datetime", "surrogate"],
)
def test_invalid_value_fails_its_whole_batch(items, value, message):
    with pytest.raises(wellkept.InvalidInput, match=message):
        items.batch([PutOp(("a",), "valid", {"n": 1}), PutOp(("a",), "invalid", value)])
    assert items.search(()) == []
