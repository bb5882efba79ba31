"""Lasting statements in captured prompts become memories."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import wellkept
from tests.support.clients import get_contents
from wellkept.text.sentences import split_clauses, split_typed_sentences

RULE = "Never push without asking me."


def capture(store, *texts, channel="chat", project="shop", **options):
    """The texts alternate between the user and the assistant."""
    lines = [
        {"channel": channel, "project": project, "content": text, "role": ("user", "assistant")[index % 2]}
        for index, text in enumerate(texts)
    ]
    store.import_lines([line | {"typed": line["role"] == "user"} for line in lines], **options)


def list_memories(store):
    return store.recall(mode="recent", project="*").memories


def test_statement_inside_a_request_becomes_a_linked_memory(store):
    prompt = f"The login page throws a 500 after the last merge, please look into it. {RULE} Then tell me the cause."
    capture(store, prompt)
    (hit,) = list_memories(store)
    memory = store.get(hit.id)
    assert (memory.content, memory.memory_type, memory.source, memory.project) == (RULE, "feedback", "captured", "shop")
    assert [store.get(link.target_id).content for link in memory.links] == [prompt]


def test_answer_to_the_agents_question_is_kept_with_the_question(store):
    capture(store, "set up the project", "I see two lock files. Which package manager do you use?", "pnpm, always")
    assert [(hit.title, hit.content) for hit in list_memories(store)] == [
        ("Which package manager do you use?", "pnpm, always")
    ]


@pytest.mark.parametrize("prompt", ["Bitte antworte mir immer auf Deutsch.", "以后提交之前一定要先跑测试。"])
def test_statement_in_another_language_is_kept(store, prompt):
    capture(store, prompt)
    assert [hit.content for hit in list_memories(store)] == [prompt]


@pytest.mark.parametrize(
    "prompt",
    [
        "I call flush() and it never returns.",
        "Don't touch that file for now.",
        "Should we always squash commits?",
        "Why does this fail?\n```\nAlways use the --frozen flag in CI.\n```",
        "2026-01-05 10:00:01 WARN We never retry on 4xx responses.\nwhat does this mean",
        "> I always work from home on Fridays.\nmake this sound more formal",
    ],
)
def test_questions_one_off_instructions_and_pasted_text_are_not_kept(store, prompt):
    capture(store, prompt)
    assert list_memories(store) == ()


def test_assistants_words_and_untyped_messages_are_not_kept(store):
    capture(store, "hello", RULE)
    store.append("other", RULE)
    assert list_memories(store) == ()


def test_deferred_capture_is_in_the_next_briefing_of_its_project_only(store):
    capture(store, RULE, defer_embed=True)
    assert list_memories(store) == ()
    assert get_contents(store.brief(project="blog")) == []
    assert get_contents(store.brief(project="shop")) == [RULE]


def test_later_change_of_mind_replaces_the_rule(store):
    capture(store, "I always use npm for installing packages.")
    capture(store, "From now on use pnpm for installing packages, not npm.", channel="later")
    assert get_contents(store.brief(project="shop")) == ["From now on use pnpm for installing packages, not npm."]


def test_repeated_statement_is_one_memory(store):
    capture(store, RULE)
    capture(store, RULE.lower(), channel="later")
    assert [hit.content for hit in list_memories(store)] == [RULE]


@pytest.mark.parametrize("purge", [False, True])
def test_deleted_memory_does_not_come_back(store, purge):
    capture(store, RULE)
    store.delete(list_memories(store)[0].id, purge=purge)
    capture(store, RULE)
    capture(store, RULE, channel="later")
    assert list_memories(store) == ()


def test_purging_the_conversation_erases_what_was_captured_from_it(store, home):
    capture(store, RULE)
    store.delete_channel("chat", purge=True)
    assert list_memories(store) == ()
    assert not any(b"without asking" in path.read_bytes() for path in home.rglob("*") if path.is_file())


def test_purging_one_conversation_keeps_a_memory_that_another_states_too(store):
    capture(store, RULE)
    capture(store, RULE, channel="later")
    store.delete_channel("chat", purge=True)
    assert [hit.content for hit in list_memories(store)] == [RULE]


def test_auto_memory_turns_capture_off(monkeypatch):
    monkeypatch.setenv("WELLKEPT_AUTO_MEMORY", "false")
    with wellkept.open() as store:
        capture(store, RULE)
    monkeypatch.delenv("WELLKEPT_AUTO_MEMORY")
    with wellkept.open() as store:
        assert get_contents(store.brief(project="shop")) == []


def test_briefing_ends_with_the_last_exchange(store):
    capture(store, "rename the module", "Done.", channel="earlier")
    capture(store, "add the refund page", "The form works; the e-mail is still missing.")
    assert store.brief(project="shop").markdown().splitlines()[-2].endswith("the e-mail is still missing.")


def test_task_brings_up_the_rule_that_bears_on_it(tmp_path):
    with wellkept.open(project="shop") as store:
        capture(store, RULE)
        assert get_contents(store.remind("commit this and push")) == [RULE]
        assert get_contents(store.remind("why is this regex so slow?")) == []


@pytest.mark.sqlite
@given(st.lists(st.sampled_from(["word", " ", ". ", ", and ", "\n", "```", "- ", "。", "> ", "e.g. "])).map("".join))
def test_sentences_and_clauses_are_verbatim(prompt):
    for sentence in split_typed_sentences(prompt):
        assert sentence in prompt
        assert "".join(split_clauses(sentence)) == sentence
