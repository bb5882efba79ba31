"""A save merges into a stored memory only if that loses nothing."""

import pytest

from tests.support.clients import get_contents

CODE = "for item in items:\n    total += item\n    return total"
DEDENTED_CODE = "for item in items:\n    total += item\nreturn total"
DIFFERENT_LABELS = [
    ({"title": "Alice"}, {"title": "Bob"}),
    ({}, {"title": "Bob"}),
    ({"extra": {"user_id": "dave"}}, {"extra": {"user_id": "erin"}}),
    ({"extra": {"team": "a", "user": {"id": 1}}}, {"extra": {"team": "a", "user": {"id": True}}}),
]


@pytest.mark.parametrize(("first", "second"), DIFFERENT_LABELS)
def test_equal_content_with_another_title_or_extra_value_is_another_memory(store, first, second):
    ids = [store.save("Allergic to peanuts", **labels).memory_id for labels in (first, second, second, first)]
    assert ids[0] == ids[3] != ids[1] == ids[2]


@pytest.mark.parametrize(("first", "second"), DIFFERENT_LABELS)
def test_imported_line_with_another_title_or_extra_value_is_another_memory(store, first, second):
    lines = [{"content": "Allergic to peanuts"} | labels for labels in (first, second)]
    assert [store.import_lines([line]).added for line in lines * 2] == [1, 1, 0, 0]


@pytest.mark.parametrize(("first", "second"), DIFFERENT_LABELS)
def test_another_title_or_extra_value_revises_a_topic(store, first, second):
    store.save("Allergic to peanuts", topic_key="allergy", **first)
    saved = store.save("Allergic to peanuts", topic_key="allergy", **second)
    assert saved.action == "revised"
    assert {name: getattr(store.get(saved.memory_id), name) for name in second} == second


def test_omitted_title_and_new_extra_key_corroborate(store):
    store.save("Allergic to peanuts", title="Alice", extra={"a": 1})
    saved = store.save("Allergic to peanuts", extra={"b": 2})
    assert (saved.action, saved.title, store.get(saved.memory_id).extra) == ("corroborated", "Alice", {"a": 1, "b": 2})


def test_extension_with_another_extra_value_is_another_memory(store):
    store.save("# Allergies\n- peanuts", extra={"user_id": "dave"})
    assert store.save("# Allergies\n- peanuts\n- cats", extra={"user_id": "erin"}).action == "created"


def test_offload_with_another_title_is_another_offload(store):
    ids = [store.offload("exit 0", title=title).id for title in ("Monday", "Tuesday", "Tuesday", None)]
    assert ids[0] == ids[3] != ids[1] == ids[2]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (CODE, DEDENTED_CODE),
        ("all:\n    make", "all:\n\tmake"),
        ("- a\n- b", "- a\n - b"),
        ("return total", "    return total"),
        ("# skip\nrun()", "# skip run()"),
    ],
)
def test_changed_indentation_or_line_break_revises_a_topic(store, first, second):
    store.save(first, topic_key="sum")
    saved = store.save(second, topic_key="sum")
    assert (saved.action, store.get(saved.memory_id).content) == ("revised", second)


def test_trailing_white_space_and_line_endings_corroborate_a_topic(store):
    store.save(CODE, topic_key="sum")
    assert store.save("\n" + CODE.replace("\n", " \r\n") + "\n\n", topic_key="sum").action == "corroborated"


def test_changed_indentation_is_another_memory(store):
    store.save(CODE)
    assert store.save(DEDENTED_CODE).action == "created"


def test_imported_line_with_changed_indentation_is_another_memory(store):
    store.import_lines([{"content": "a:\nb: 1"}])
    store.import_lines([{"content": "a:\n  b: 1"}])
    assert sorted(get_contents(store.recall(mode="recent"))) == ["a:\n  b: 1", "a:\nb: 1"]
