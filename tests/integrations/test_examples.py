"""Runs the programs in examples/, except LangGraph's, which is tested with its store."""

import asyncio
import threading

import httpx2
import pydantic_ai
import pytest
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from examples import anthropic_agent, fastapi_app, pydantic_ai_agent
from tests.support.clients import get_contents
from tests.support.fake_llm import Call, run_fake_llm
from tests.support.stored_files import find_files_containing
from wellkept.api.local_backend import LocalBackend

pytestmark = pytest.mark.sqlite

USERS = [f"person{number:03}@example.com" for number in range(100)]


def get_note(user):
    return f"My locker is number L{user[6:9]}X."


def test_fastapi_app_serves_100_users_at_once_and_erases_one(home, monkeypatch):
    calling_threads, create_context = set(), LocalBackend.create_context
    monkeypatch.setattr(
        LocalBackend, "create_context", lambda self: calling_threads.add(threading.get_ident()) or create_context(self)
    )

    async def add_and_search(client, user):
        (await client.post("/notes", json={"text": get_note(user)}, headers={"X-User": user})).raise_for_status()
        return await search(client, user)

    async def search(client, user):
        return (await client.get("/notes", params={"query": '"locker"'}, headers={"X-User": user})).json()

    async def run_clients():
        app = fastapi_app.app
        async with (
            fastapi_app.lifespan(app),
            httpx2.AsyncClient(transport=httpx2.ASGITransport(app), base_url="http://notes.test") as client,
        ):
            results = await asyncio.gather(*(add_and_search(client, user) for user in USERS))
            assert results == [[get_note(user)] for user in USERS]
            assert find_files_containing(home, "L007X")

            erasure = client.delete("/account", headers={"X-User": USERS[7]})
            erased, *others = await asyncio.gather(erasure, *(search(client, user) for user in USERS[8:16]))
            assert (erased.json(), others, await search(client, USERS[7])) == (1, results[8:16], [])
            assert find_files_containing(home, "L007X") == find_files_containing(home, USERS[7]) == []
            assert (await client.delete("/account", headers={"X-User": ""})).status_code == 400

    asyncio.run(run_clients())
    assert calling_threads and threading.get_ident() not in calling_threads  # The event loop ran no call of the store.


def test_anthropic_agent_keeps_a_file_in_the_memory_of_the_user(store, monkeypatch, capsys):
    create = Call("memory", command="create", path="/memories/drinks.md", file_text="Prefers tea.\n")
    with run_fake_llm(monkeypatch, create, "Noted.") as model:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", model.url.removesuffix("/v1"))
        monkeypatch.setenv("ANTHROPIC_API_KEY", "unused")
        monkeypatch.setenv("NO_PROXY", "*")
        anthropic_agent.main("alice", "Remember that I prefer tea.")
    assert capsys.readouterr().out == "Noted.\n"
    assert get_contents(store.for_user("alice").recall(mode="recent")) == ["Prefers tea.\n"]


def test_pydantic_ai_agent_recalls_what_it_saved(capsys, monkeypatch):
    monkeypatch.setattr(pydantic_ai, "BANNER_ENABLED", False)
    calls = [
        ToolCallPart("save_memory", {"content": "Prefers tea."}),
        ToolCallPart("recall_memories", {"query": '"tea"'}),
    ]

    def reply(messages, _info):
        return ModelResponse([calls.pop(0) if calls else TextPart(messages[-1].parts[0].content)])

    with pydantic_ai_agent.agent.override(model=FunctionModel(reply)):
        asyncio.run(pydantic_ai_agent.main("alice", "Remember that I prefer tea."))
    assert "> Prefers tea." in capsys.readouterr().out
