"""Listing, settling and reverting pairs of memories."""

from contextlib import closing

import pytest

from wellkept import Association, Conflict
from wellkept.api.backends import open_backend
from wellkept.domain.links import DOUBTFUL_CONFIDENCE, HIGH_CONFIDENCE
from wellkept.operations.review import SettlePair, list_pairs, revert_pair, settle_pair
from wellkept.settings import load_settings
from wellkept.storage import links, records


@pytest.fixture
def ctx(store, clock):
    with closing(open_backend(load_settings(), None, clock=clock)) as backend:
        yield backend.create_context()


@pytest.fixture
def ids(store):
    return [store.save(text).memory_id for text in ("Parrots dislike rain.", "The kiln fires at dawn.", "Jazz is on.")]


def link_automatically(ctx, first_id, second_id, confidence):
    with ctx.write_transaction() as tx:
        seqs = [record.seq for record in records.get_by_ids(tx, [first_id, second_id]).values()]
        links.upsert_automatic_link(tx, links.to_pair(*seqs), 0.9, confidence)


def list_rows(ctx, *, settled):
    pairs = list_pairs(ctx, 20, 0, settled=settled).pairs
    return [(pair.source.id, pair.target.id, pair.relation, pair.confidence) for pair in pairs]


def test_confidence_decides_whether_a_judgement_is_open_settled_or_unlisted(ctx, ids):
    link_automatically(ctx, ids[0], ids[1], DOUBTFUL_CONFIDENCE)
    link_automatically(ctx, ids[1], ids[2], HIGH_CONFIDENCE)
    link_automatically(ctx, ids[0], ids[2], 0)
    assert list_rows(ctx, settled=False) == [(ids[1], ids[0], "updates", DOUBTFUL_CONFIDENCE)]
    assert list_rows(ctx, settled=True) == [(ids[2], ids[1], "updates", HIGH_CONFIDENCE)]


@pytest.mark.sqlite
def test_pending_pairs_are_judged_before_they_are_listed(store, ctx):
    old_id, new_id = (store.save(text).memory_id for text in ("I live in Berlin.", "I moved to Lisbon."))
    rows = list_rows(ctx, settled=False) + list_rows(ctx, settled=True)
    assert [row[:3] for row in rows] == [(new_id, old_id, "updates")]


@pytest.mark.parametrize("holds", ["source", "target", "both"])
def test_undo_restores_the_judgement_and_the_contradiction(store, ctx, ids, holds):
    link_automatically(ctx, ids[0], ids[1], 0.6)
    store.update(ids[0], associations=[Association(ids[1], "contradicts", 0.7)])
    links_before = store.get(ids[0]).links
    undo_request = settle_pair(ctx, SettlePair(ids[1], ids[0], holds))
    assert list_rows(ctx, settled=False) == []
    revert_pair(ctx, undo_request)
    assert store.get(ids[0]).links == links_before


@pytest.mark.sqlite
def test_undo_restores_a_link_that_was_removed_to_break_a_cycle(store, ctx, ids):
    for newer_id, older_id in ((ids[1], ids[0]), (ids[2], ids[1])):
        store.update(newer_id, associations=[Association(older_id, "updates")])
    rows_before = list_rows(ctx, settled=True)
    revert_pair(ctx, settle_pair(ctx, SettlePair(ids[0], ids[2], "source")))
    assert list_rows(ctx, settled=True) == rows_before


@pytest.mark.sqlite
def test_both_hold_sticks_when_one_is_stated_again(store, ctx):
    texts = ("I live in Berlin.", "I moved to Lisbon.")
    memory_ids = [store.save(text).memory_id for text in texts]
    settle_pair(ctx, SettlePair(*memory_ids, "both"))
    store.save(texts[0])
    assert list_rows(ctx, settled=False) == []
    assert [store.get(memory_id).updated_by for memory_id in memory_ids] == [None, None]


@pytest.mark.sqlite
def test_a_stale_undo_keeps_a_later_decision(store, ctx, ids):
    undo_request = settle_pair(ctx, SettlePair(ids[0], ids[1], "both"))
    settle_pair(ctx, SettlePair(ids[0], ids[1], "source"))
    with pytest.raises(Conflict):
        revert_pair(ctx, undo_request)
    assert store.get(ids[1]).updated_by.id == ids[0]


@pytest.mark.sqlite
def test_deleting_one_memory_closes_its_contradiction(store, ctx, ids):
    store.update(ids[0], associations=[Association(ids[1], "contradicts")])
    assert list_rows(ctx, settled=False) == [(ids[0], ids[1], "contradicts", None)]
    store.delete(ids[1])
    assert list_rows(ctx, settled=False) == []
