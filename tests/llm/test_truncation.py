"""A server that truncates prompts silently must not determine a result."""

import re

import pytest

import wellkept
from tests.support.fake_llm import Answer, Call, Completion, run_fake_llm

pytestmark = pytest.mark.sqlite

CONTEXT_TOKENS = 4096


@pytest.fixture(params=["ollama", "ollama behind a gateway"])
def model(request, monkeypatch):
    """Answers a prompt that fits with `get_reply`, and records its text in `complete_prompts`."""

    def reply_like_ollama(llm_request):
        token_count = len(llm_request.text) // 4
        if token_count <= CONTEXT_TOKENS:
            server.complete_prompts.append(llm_request.text)
            return Completion(server.get_reply(llm_request), build_fields(token_count))
        return Completion("Based on half of the prompt.", build_fields(CONTEXT_TOKENS // 2 + 2))

    def build_fields(token_count):
        usage = {"prompt_tokens": token_count, "completion_tokens": 1, "total_tokens": token_count + 1}
        return {"usage": usage, "system_fingerprint": "fp_ollama" if request.param == "ollama" else None}

    monkeypatch.setattr("wellkept.llm.truncation._prompt_limits", {})
    with run_fake_llm(monkeypatch, reply_like_ollama) as server:
        server.complete_prompts = []
        server.documents["/api/ps"] = {"models": [{"name": "scripted:latest", "context_length": CONTEXT_TOKENS}]}
        yield server


def append_messages(store, count):
    messages = [f"Line {n} says that the queue is slow on most days. " + "It is so. " * 20 for n in range(count)]
    store.append("dev", messages=messages, defer_embed=True)


def test_branch_concludes_from_a_complete_prompt(model):
    model.get_reply = lambda llm_request: "Concluded." if llm_request.results else Call("channel_recall", channel="dev")
    with wellkept.open() as store:
        append_messages(store, 300)
        status = store.process_status(store.branch("dev", "Find the cause.").branch_id, wait_seconds=90)
    assert (status.state, status.result) == ("succeeded", "Concluded.")
    assert all("Find the cause." in prompt and "Line 299" in prompt for prompt in model.complete_prompts)
    assert len(model.requests) == len(model.complete_prompts) + 1


@pytest.mark.parametrize("model", ["ollama"], indirect=True)
def test_distill_reads_every_message_with_a_small_context(model):
    model.documents["/api/ps"]["models"][0]["context_length"] = 2048
    model.get_reply = lambda _: Answer(memories=[])
    with wellkept.open() as store:
        append_messages(store, 40)
        store.distill("dev")
    accepted_prompts = model.complete_prompts[1:]
    assert max(map(len, accepted_prompts)) // 4 <= 2048
    assert re.findall(r"Line (\d+)", "".join(accepted_prompts)) == [str(n) for n in range(40)]


@pytest.mark.parametrize("model", ["ollama"], indirect=True)
def test_task_that_cannot_fit_fails_with_the_setting_to_raise(model):
    with wellkept.open() as store:
        status = store.process_status(store.spawn_worker("Summarize this. " * 2_000).worker_id, wait_seconds=90)
    assert (status.state, status.result) == ("failed", None)
    assert "OLLAMA_CONTEXT_LENGTH" in status.reason
