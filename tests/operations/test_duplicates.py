"""Finding memories that say the same."""

import pytest

from wellkept import Association
from wellkept.embedding.loader import ClassifierLoader, JudgeLoader

PARAPHRASES = ("Deploys go out on Tuesdays.", "We deploy every Tuesday.")


def list_groups(store, **arguments):
    return {frozenset(memory.preview for memory in group.memories) for group in store.duplicates(**arguments).groups}


def test_paraphrases_are_grouped_and_look_alikes_are_not(store):
    look_alikes = (
        "Ana is allergic to peanuts.",
        "Bo is allergic to peanuts.",
        "Invoice 1041 is paid.",
        "Invoice 1042 is paid.",
    )
    for text in (*PARAPHRASES, *look_alikes, "Use tabs in Go files.", "Do not use tabs in Go files."):
        store.save(text)
    assert list_groups(store) == {frozenset(PARAPHRASES)}


@pytest.mark.sqlite
def test_a_global_memory_is_kept_and_projects_stay_apart(store):
    for project in ("shop", "blog"):
        store.save("Parrots dislike rain.", project=project)
    memory_ids = [store.save(PARAPHRASES[0], project=project).memory_id for project in (None, "shop")]
    assert [group.memory_ids for group in store.duplicates().groups] == [memory_ids]


@pytest.mark.sqlite
def test_equal_text_about_different_subjects_is_not_proposed(store):
    for name in ("Alice", "Bob"):
        store.save("Allergic to peanuts.", title=name)
        store.save("Prefers the window seat.", extra={"user_id": name})
    assert list_groups(store) == set()


@pytest.mark.sqlite
def test_long_texts_with_only_the_same_start_are_not_proposed(store):
    start = "This handbook page describes how the team works together on all of its services. " * 8
    store.save(start + "Backups run nightly to the northern region, encrypted with rotating keys.", title="Handbook")
    store.save(start + "Interviews have two rounds, a take-home exercise and a lunch.", title="Handbook page")
    assert list_groups(store) == set()


@pytest.mark.sqlite
def test_memories_that_were_marked_as_compatible_are_not_proposed(store):
    first_id = store.save(PARAPHRASES[0]).memory_id
    store.save(PARAPHRASES[1], associations=[Association(first_id, "compatible_with")])
    assert list_groups(store) == set()


@pytest.mark.sqlite
def test_paging_reports_a_pair_once(store):
    for text in PARAPHRASES:
        store.save(text)
    assert store.duplicates(max_checked=1).next_offset == 1
    assert (list_groups(store, max_checked=1), list_groups(store, offset=1)) == ({frozenset(PARAPHRASES)}, set())


@pytest.mark.sqlite
def test_without_the_judge_nearly_identical_texts_are_found(store, monkeypatch):
    for loader_type in (ClassifierLoader, JudgeLoader):
        monkeypatch.setattr(loader_type, "get_model", lambda _: None)
    texts = {"Deploys go out on Tuesdays.", "The deploys go out on Tuesdays."}
    for text in (*texts, "Deploys go out on Thursdays."):
        store.save(text)
    assert list_groups(store) == {frozenset(texts)}
    assert "unavailable" in store.duplicates().message
