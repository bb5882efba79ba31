"""The SQL and array forms of a rule agree with its reference implementation."""

from dataclasses import replace
from datetime import timedelta

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from wellkept.domain.links import Association, get_superseding_links, resolve_link_directions
from wellkept.storage import briefing_queries, links, record_queries, records
from wellkept.storage.search import Filter, Flag
from wellkept.text.tokenization import extract_terms
from wellkept.timestamps import DAY

PROJECTS = [None, "shop", "blog"]
RECORD_COUNT = 72


@pytest.fixture
def stored_records(store, clock):
    """Records of every kind, project and age, which all contain the word "otter"."""
    lines = []
    for index in range(RECORD_COUNT):
        line = {
            "content": f"otter {index}",
            "ref": str(index),
            "project": PROJECTS[index % 3],
            "timestamp": clock.now - timedelta(days=index * 7 % 60),
            "tags": [tag for bit, tag in enumerate("ab") if index // 12 >> bit & 1],
            "expires_at": clock.now + timedelta(days=5) if index % 7 == 0 else None,
        }
        if index % 4 == 0:
            line["channel"] = f"channel{index % 3}"
        else:
            line |= {"type": ["fact", "temp", "offload"][index % 4 - 1], "channel_id": f"channel{index % 5}"}
        lines.append(line)
    assert store.import_lines(lines, defer_embed=True).added == RECORD_COUNT
    with store.backend.create_context().read_transaction() as tx:
        return records.list_page(tx, 0, RECORD_COUNT)


@st.composite
def draw_filter(draw, stored_records):
    """Return a filter with a few conditions, so that many records pass."""
    times = st.sampled_from([record.created_at for record in stored_records])
    seqs = st.sets(st.sampled_from([record.seq for record in stored_records]), min_size=5)
    conditions = {
        "projects": st.lists(st.sampled_from(PROJECTS), min_size=1, max_size=2).map(tuple),
        "outside_projects": st.just(True),
        "type": st.sampled_from(["fact", "temp", "offload", "conversation"]),
        "channel": st.sampled_from(["channel0", "channel1"]),
        "after": times,
        "before": times,
        "tags": st.sampled_from([["a"], ["a", "b"]]),
        "flags": st.sampled_from([Flag.MEMORY, Flag.MESSAGE]),
        "included_seqs": seqs,
        "excluded_seqs": seqs,
    }
    names = draw(st.lists(st.sampled_from(list(conditions)), max_size=4, unique=True))
    return Filter(**{name: draw(conditions[name]) for name in names})


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(data=st.data(), days_later=st.sampled_from([0, 10, 40]))
def test_index_and_listing_filters_agree_with_the_reference(store, stored_records, data, days_later):
    search_filter, engine = data.draw(draw_filter(stored_records)), store.backend.engine
    now = engine.now() + days_later * DAY
    with engine.database.search_transaction("default", now, engine.embedding_model_id) as (tx, index):
        expected = {record.seq for record in stored_records if search_filter.matches(record, now)}
        assert set(index.find_records_with_terms(extract_terms("otter"), search_filter)) == expected

        # A listing has no messages, has offloads only when filtered by type, and supports fewer conditions.
        listing_filter = replace(search_filter, flags=0, included_seqs=None)
        kinds = {"memory", "offload"} if listing_filter.type else {"memory"}
        listable = [record for record in stored_records if record.kind in kinds]
        listed = record_queries.list_memories(tx, listing_filter, "recent", RECORD_COUNT, 0)
        assert {record.seq for record in listed} == {r.seq for r in listable if listing_filter.matches(r, now)}


def test_briefing_query_omits_exactly_the_superseded_memories(store):
    def save_decision(content, *associations):
        return store.save(content, memory_type="decision", associations=associations).memory_id

    save_decision("Use Redis", Association(save_decision("Use Memcached"), "updates"))
    save_decision("Use tabs", Association(save_decision("Use spaces"), "contradicts"))
    store.delete(save_decision("Use Go", Association(save_decision("Use Rust"), "updates")))
    save_decision("The API timeout is 30 seconds")
    save_decision("The API timeout is 60 seconds")  # Gets an automatic link.
    with store.backend.create_context().read_transaction() as tx:
        live = [record for record in records.list_page(tx, 0, 100) if record.deleted_at is None]
        links_by_seq = links.get_by_seqs(tx, [record.seq for record in live])
        superseded = [r for r in live if get_superseding_links(resolve_link_directions(r, links_by_seq[r.seq]))]
        briefed_seqs, _ = briefing_queries.list_briefing_seqs(
            tx, "decision", [None], 100, author=None, any_author=True, source=None
        )
    assert [record.content for record in superseded] == ["Use Memcached"]
    assert set(briefed_seqs) == {record.seq for record in live} - {superseded[0].seq}
