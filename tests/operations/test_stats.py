"""The statistics of a store."""

import pytest


def test_counts_cover_live_records_only(store):
    used = store.save("Deploys go out on Tuesdays.", tags=["ops"], project="shop", memory_type="decision").memory_id
    unused = store.save("Parrots dislike rain.", tags=["ops", "birds"], memory_type="fact").memory_id
    store.delete(store.save("Gone.", tags=["gone"]).memory_id)
    store.append("dev", messages=["One.", "Twö."], project="shop")
    assert store.recall("Deploys", max_results=1).memories[0].id == used
    stats = store.stats()
    assert (stats.memories, stats.messages, stats.channels, stats.deleted) == (2, 2, 1, 1)
    assert (stats.by_type, stats.by_tag) == ({"decision": 1, "fact": 1}, {"ops": 2, "birds": 1})
    assert [(project.name, project.memories) for project in stats.by_project] == [("shop", 1), (None, 1)]
    assert [memory.id for memory in stats.oldest_never_used] == [unused]
    assert stats.text_bytes == 27 + 21 + 5 + 4 + 5 < stats.database_bytes


@pytest.mark.sqlite
@pytest.mark.parametrize(("days", "interval", "first"), [(3, "day", 1), (70, "week", 1), (1000, "month", 0)])
def test_growth_has_an_interval_that_fits_the_stores_age(store, clock, days, interval, first):
    store.save("Deploys go out on Tuesdays.")
    clock.advance(days=days)
    store.save("Parrots dislike rain.")
    stats = store.stats()
    assert stats.growth_interval == interval
    assert [period.memories for period in stats.growth] == [first, *[0] * (len(stats.growth) - 2), 1]
    assert (stats.growth[0].total_memories, stats.growth[-1].total_memories) == (1, 2)
