import pytest

import wellkept
from tests.support.clients import get_contents


def test_items_take_effect_in_order_as_single_saves_do(store):
    items = [
        {"content": "Deploys go out on Tuesdays", "topic_key": "deploys", "title": None},
        {"content": "Likes tea", "memory_type": "preference", "tags": "drinks", "defer_embed": True},
        {"content": "Deploys go out on Fridays", "topic_key": "deploys"},
        {"content": "Likes tea", "memory_type": "preference"},
        {"content": "We decided to use PostgreSQL", "auto_derive": True},
    ]

    def describe(result):
        return result.action, result.version, result.memory_type, result.tags, result.index_pending, result.derived_by

    expected = [describe(store.for_user("single").save(**item)) for item in items]
    assert [describe(result) for result in store.save_many(items)] == expected
    assert get_contents(store.recall("release day"))[0] == "Deploys go out on Fridays"


def test_later_item_supersedes_an_earlier_one(store):
    old, new = store.save_many([{"content": f"The API timeout is {seconds} seconds."} for seconds in (30, 60)])
    hits = {hit.id: hit for hit in store.recall(mode="recent").memories}
    assert (hits[old.memory_id].updated_by.id, hits[new.memory_id].updated_by) == (new.memory_id, None)


def test_failure_under_the_lock_rolls_back_the_batch(store):
    linked = {"content": "Second", "associations": [{"target_id": "0" * 8}]}
    with pytest.raises(wellkept.NotFound, match=r"items\[1\]"):
        store.save_many([{"content": "First"}, linked])
    assert list(store.export()) == list(store.for_user("empty").export())


@pytest.mark.sqlite
@pytest.mark.parametrize(
    ("items", "message"),
    [
        ([{"content": " "}], r"items\[1\].*blank"),
        ([{"content": "A", "tag": "b"}], "Did you mean 'tags'"),
        ([{"content": "A", "extract": True}], "cannot use `extract`"),
        (["text"], "items.1"),
        ([{"content": "A"}] * 1000, "limit is 1,000"),
        ([{"content": "x" * 50_000}] * 210, "bytes of content"),
        ([{"content": "A", "password": "p"}] * 11, "limit is 10"),
    ],
    ids=["blank", "name", "extract", "type", "count", "size", "passwords"],
)
def test_invalid_batch_stores_nothing(store, items, message):
    with pytest.raises(wellkept.InvalidInput, match=message):
        store.save_many([{"content": "Valid"}, *items])
    assert get_contents(store.recall(mode="recent")) == []
