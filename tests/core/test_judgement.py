"""A newer memory supersedes the one that it replaces, and leaves look-alikes alone."""

import random

import pytest

import wellkept
from tests.support.clients import get_contents, get_ids, run_cli_json
from tests.support.polling import wait_until
from wellkept.core import pair_scoring
from wellkept.embedding import loader
from wellkept.operations.review import list_pairs

BERLIN, LISBON, PORTO = "I live in Berlin", "I moved to Lisbon", "I live in Porto now"
WHERE = "Where do I live?"


def get_successor_ids(recalled):
    return [hit.updated_by and hit.updated_by.id for hit in recalled.memories]


def build_link(target_id, relation_type="updates", **fields):
    return [{"target_id": target_id, "relation_type": relation_type, **fields}]


def count_pending_pairs(store):
    with store.backend.create_context().read_transaction() as tx:
        return tx.fetch_value("SELECT count(*) FROM pending_pairs")


@pytest.mark.parametrize(
    ("older", "newer", "query"),
    [
        (BERLIN, LISBON, WHERE),
        ("The reporting service runs on Heroku", "We migrated reporting to Fly.io", "where is reporting hosted?"),
        ("User drives a red Fiat Panda", "User traded the Panda in for a Kia Niro", "what car does the user have"),
        ("Ich wohne in Bremen", "Ich wohne nicht mehr in Bremen, sondern in Graz", "Wo wohne ich?"),
        ("我在小米工作", "我离开了小米，现在在腾讯工作", "我在哪里工作？"),
    ],
)
def test_newer_memory_leads_and_the_older_follows_with_a_mark(store, older, newer, query):
    store.save(older)
    newer_id = store.save(newer).memory_id
    first, second = store.recall(query).memories
    assert (first.content, first.updated_by) == (newer, None)
    assert (second.content, second.updated_by.id, second.updated_by.automatic) == (older, newer_id, True)
    assert first.relevance_score >= 0.5 > second.relevance_score


@pytest.mark.parametrize(
    ("older", "newer", "query"),
    [
        ("I am allergic to shellfish", "I am allergic to birch pollen", "shellfish allergy"),
        ("The staging API timeout is 30 seconds", "The production API timeout is 60 seconds", "staging API timeout"),
        ("My sister lives in Ghent", "My brother moved to Leeds", "where does my sister live?"),
        ("On 3 March I ran 5 km in the park", "On 9 September I ran 8 km by the river", "run on 3 March"),
    ],
)
def test_look_alikes_both_stay_current(store, older, newer, query):
    store.save(older)
    store.save(newer)
    recalled = store.recall(query, min_score=0)
    assert get_contents(recalled) == [older, newer]
    assert get_successor_ids(recalled) == [None, None]


def test_last_memory_of_a_chain_leads(store):
    for text in (BERLIN, LISBON, PORTO):
        store.save(text)
    recalled = store.recall(WHERE)
    assert get_contents(recalled)[0] == PORTO
    assert list(map(bool, get_successor_ids(recalled))) == [False, True, True]


def test_stating_the_oldest_fact_again_makes_it_current(store):
    for text in (BERLIN, LISBON, PORTO):
        store.save(text)
    store.recall(WHERE)
    store.save(BERLIN)
    recalled = store.recall(WHERE)
    assert get_contents(recalled)[0] == BERLIN
    assert list(map(bool, get_successor_ids(recalled))) == [False, True, True]


def test_imported_memories_are_ordered_by_their_timestamps(store):
    lines = [{"content": LISBON, "timestamp": "2025-06-01"}, {"content": BERLIN, "timestamp": "2023-01-01"}]
    store.import_lines(lines)
    assert get_contents(store.recall(WHERE)) == [LISBON, BERLIN]


@pytest.mark.sqlite
def test_another_process_sees_a_judgement_that_nobody_has_made_yet(store):
    store.save(BERLIN)
    store.save(LISBON)
    assert count_pending_pairs(store) == 1
    assert [hit["content"] for hit in run_cli_json("recall", WHERE)["memories"]] == [LISBON, BERLIN]
    assert count_pending_pairs(store) == 0


def test_server_judges_in_the_background(store):
    store.save(BERLIN)
    store.save(LISBON)
    store.backend.start_background_tasks()
    wait_until(lambda: count_pending_pairs(store) == 0)
    assert get_contents(store.recall(WHERE)) == [LISBON, BERLIN]


def test_project_memory_replaces_a_global_one_only_in_that_project(store):
    store.save("Indent with tabs", scope="global", memory_type="preference")
    store.save("Indent with two spaces", project="shop", memory_type="preference")
    assert get_contents(store.brief(project="shop")) == ["Indent with two spaces"]
    assert get_contents(store.brief(project="blog")) == ["Indent with tabs"]
    assert get_successor_ids(store.recall("how do I indent?", project="blog")) == [None]


def test_global_memory_replaces_one_in_a_project(store):
    store.save(BERLIN, project="taxes")
    store.save(LISBON, scope="global")
    assert get_contents(store.recall(WHERE, project="taxes")) == [LISBON, BERLIN]


@pytest.mark.parametrize("field", [lambda name: {"project": name}, lambda name: {"extra": {"user_id": name}}])
def test_memories_of_different_owners_do_not_replace_each_other(store, field):
    store.save("The warfarin dose is 5 mg", **field("ana"))
    store.save("The warfarin dose is 2 mg", **field("ben"))
    assert get_successor_ids(store.recall("warfarin dose", project="*")) == [None, None]


@pytest.mark.parametrize("link_fields", [{"weight": 0}, {"relation_type": "compatible_with"}])
def test_reversed_judgement_survives_restating_and_reindexing(store, link_fields):
    berlin_id, lisbon_id = store.save(BERLIN).memory_id, store.save(LISBON).memory_id
    store.update(berlin_id, associations=build_link(lisbon_id, **link_fields))
    store.save(LISBON)
    store.reindex(force=True)
    assert get_successor_ids(store.recall(WHERE, min_score=0)) == [None, None]


def test_reversed_judgement_survives_an_export(store, tmp_path):
    berlin_id, lisbon_id = store.save(BERLIN).memory_id, store.save(LISBON).memory_id
    store.update(lisbon_id, associations=build_link(berlin_id, weight=0))
    with wellkept.open(tmp_path / "copy") as copy:
        copy.import_lines(list(store.export()))
        assert get_successor_ids(copy.recall(WHERE, min_score=0)) == [None, None]


def test_judgement_survives_an_export(store, tmp_path):
    store.save(BERLIN)
    store.save(LISBON)
    store.recall(WHERE)
    with wellkept.open(tmp_path / "copy") as copy:
        copy.import_lines(list(store.export()))
        assert get_contents(copy.recall(WHERE)) == [LISBON, BERLIN]


def test_explicit_link_reverses_the_direction_of_a_judgement(store):
    berlin_id, lisbon_id = store.save(BERLIN).memory_id, store.save(LISBON).memory_id
    store.update(berlin_id, associations=build_link(lisbon_id))
    assert get_successor_ids(store.recall(WHERE)) == [None, berlin_id]


@pytest.mark.parametrize("links_back", [False, True])
def test_saving_an_explicitly_superseded_memory_again_makes_it_current(store, links_back):
    plan_a = store.save("Go with plan A", memory_type="decision").memory_id
    plan_b = store.save("The offsite is in Ghent", memory_type="decision", associations=build_link(plan_a)).memory_id
    store.save("Go with plan A", memory_type="decision", associations=build_link(plan_b) if links_back else [])
    assert get_ids(store.brief()) == [plan_a]


def test_updates_links_never_form_a_cycle(store):
    rng = random.Random(0)
    ids = [store.save(f"Item {number}", defer_embed=True).memory_id for number in range(5)]
    for _ in range(30):
        source, target = rng.sample(ids, 2)
        store.update(source, associations=build_link(target))
        edges = {(link.target_id, own) for own in ids for link in store.get(own).links if link.direction == "incoming"}
        assert (source, target) in edges
        remaining = set(ids)
        while roots := remaining - {older for newer, older in edges if newer in remaining}:
            remaining -= roots
        assert not remaining


def test_edit_that_removes_the_conflict_removes_an_explicit_mark(store):
    older_id = store.save("The API timeout is 30 seconds").memory_id
    store.save("The API timeout is 60 seconds", associations=build_link(older_id))
    assert store.update(older_id, content="The API listens on port 8443").updated_by is None


def test_deleting_the_newer_memory_makes_the_older_current(store):
    store.save(BERLIN)
    store.delete(store.save(LISBON).memory_id)
    assert get_successor_ids(store.recall(WHERE)) == [None]


def test_pairs_are_judged_once_an_unavailable_judge_is_back(store, monkeypatch):
    def fail_to_load(*_):
        raise OSError

    with monkeypatch.context() as patch:
        patch.setattr(loader, "_load_judge", fail_to_load)
        store.save(BERLIN)
        store.save(LISBON)
        assert "may be outdated" in store.recall(WHERE).summary
        assert "judged later" in store.save(PORTO).message
    with wellkept.open() as reopened:
        assert list(map(bool, get_successor_ids(reopened.recall(WHERE)))) == [False, True, True]


def test_doubtful_pair_is_an_open_conflict_and_both_are_briefed(store, monkeypatch):
    monkeypatch.setattr(pair_scoring, "compute_sigmoid", lambda _: 0.6)
    for text in (BERLIN, LISBON):
        store.save(text, memory_type="identity")
    (conflict,) = list_pairs(store.backend.create_context(), 10, 0, settled=False).pairs
    assert (conflict.source.content, conflict.target.content) == (LISBON, BERLIN)
    assert get_contents(store.brief()) == [LISBON, BERLIN]


def test_confident_judgement_is_no_open_conflict(store):
    store.save(BERLIN)
    store.save("I moved from Berlin to Lisbon")
    assert list_pairs(store.backend.create_context(), 10, 0, settled=False).pairs == []
