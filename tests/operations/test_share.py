from concurrent.futures import ThreadPoolExecutor

import pytest

import wellkept
from tests.support.clients import connect_mcp_stdio, get_ids, run_cli, run_cli_json
from tests.support.stored_files import find_files_containing
from wellkept import Conflict, Forbidden, InvalidInput, NotFound, Unauthorized
from wellkept.core import maintenance_tasks
from wellkept.operations import authentication


@pytest.fixture
def other_namespace_store(store, clock):
    with wellkept.open(api_key=authentication.create_key(store.backend.engine, "other").key, clock=clock) as opened:
        yield opened


def get_result_ids(previews):
    return [result.id for result in previews.results]


@pytest.mark.slow
def test_key_selects_a_namespace_and_names_the_author(home):
    key = run_cli_json("keys", "create", "team", "--name", "Ana's laptop")["key"]
    env = {"WELLKEPT_API_KEY": key}
    memory_id = run_cli_json("save", "Team fact", env=env)["memory_id"]
    assert run_cli_json("get", memory_id, env=env)["author"] == "Ana's laptop"
    assert run_cli_json("recall", "team fact")["memories"] == []
    assert not find_files_containing(home, key)
    with wellkept.open(api_key=key) as store:
        run_cli("keys", "revoke", run_cli_json("keys", "list")["keys"][0]["id"])
        with pytest.raises(Unauthorized):
            store.recall("team fact")
    assert "revoked" in run_cli("keys", "list").stdout
    assert "unknown or revoked" in run_cli("recall", "x", env={"WELLKEPT_API_KEY": "wrong"}, check=False).stderr


def test_read_only_key_cannot_write(store):
    memory_id = store.save("A fact").memory_id
    with wellkept.open(
        api_key=authentication.create_key(store.backend.engine, "default", read_only=True).key
    ) as reader:
        assert get_ids(reader.recall("fact")) == [memory_id]
        with pytest.raises(Forbidden):
            reader.delete(memory_id)


@pytest.mark.parametrize("namespace", ["../x", "_public", "con", "Team", ""])
def test_namespace_must_be_safe_as_a_directory_name(store, namespace):
    with pytest.raises(InvalidInput):
        authentication.create_key(store.backend.engine, namespace)


def test_purges_in_one_namespace_leave_another_unchanged(store, other_namespace_store):
    original_id = store.save("The shared sentence", topic_key="k").memory_id
    store.append("dev", "Hello")
    before = list(store.export())
    other_saved = other_namespace_store.save("The shared sentence", topic_key="k")
    assert (other_saved.action, other_saved.similar) == ("created", ())
    other_namespace_store.import_lines(before)
    other_namespace_store.delete_channel("dev", purge=True)
    for memory_id in (other_saved.memory_id, original_id):
        other_namespace_store.delete(memory_id, purge=True)
    assert list(store.export()) == before
    assert get_ids(store.recall("shared sentence")) == [original_id]


def test_shared_url_shows_the_current_version_until_it_is_unshared(store, other_namespace_store):
    saved = store.save("Draft plan", tags=["plans", "project:secret"], topic_key="plan")
    with pytest.raises(NotFound):
        other_namespace_store.pastepile_get(saved.url)
    url = store.share(saved.memory_id).url
    store.update(saved.memory_id, content="Final plan")
    paste = other_namespace_store.pastepile_get(url)
    assert (paste.content, paste.tags, paste.session) == ("Final plan", ("plans",), None)
    assert saved.memory_id[:8] not in url + str(paste)
    with pytest.raises(InvalidInput, match="current version"):
        other_namespace_store.pastepile_get(url, version=1)
    assert get_result_ids(other_namespace_store.pastepile_search("plan", scope="public")) == []
    store.share(saved.memory_id, visibility="private")
    with pytest.raises(NotFound):
        other_namespace_store.pastepile_get(url)
    assert store.share(saved.memory_id).url != url


def test_archive_follows_a_public_memory(store, other_namespace_store):
    def search_archive(query):
        return [result.preview for result in other_namespace_store.pastepile_search(query, scope="public").results]

    saved = store.save("Sourdough needs a warm kitchen", visibility="public")
    (result,) = other_namespace_store.pastepile_search("baking sourdough", scope="public").results
    assert other_namespace_store.pastepile_get(result.id).content == "Sourdough needs a warm kitchen"
    assert (
        get_result_ids(other_namespace_store.pastepile_search("sourdough"))
        == get_result_ids(other_namespace_store.pastepile_recall("sourdough"))
        == []
    )
    store.update(saved.memory_id, content="Sourdough likes the fridge")
    assert search_archive("sourdough") == ["Sourdough likes the fridge"]
    store.delete(saved.memory_id)
    assert search_archive("sourdough") == []
    store.restore(saved.memory_id)
    assert search_archive("sourdough") == ["Sourdough likes the fridge"]
    assert store.share(saved.memory_id, visibility="unlisted").url != saved.url
    assert search_archive("sourdough") == []


@pytest.mark.parametrize(
    "option", [{"visibility": "unlisted"}, {"password": "pw"}, {"burn_after_read": True}, {"expires_in": 60}]
)
def test_no_save_merges_with_a_shared_sealed_or_expiring_memory(store, option):
    actions = [store.save("Same text", **options).action for options in (option, {}, option)]
    assert actions == ["created"] * 3
    store.save("Private state", topic_key="k")
    with pytest.raises(Conflict, match="another topic_key"):
        store.save("New state", topic_key="k", **option)


def test_save_to_a_shared_topic_is_refused_with_advice(store):
    store.share(store.pastepile_remember("launch", "Plan A").id)
    with pytest.raises(Conflict, match="memory_update"):
        store.pastepile_remember("launch", "Plan B")


def test_sealed_memories_appear_in_no_search_list_or_file(store, home):
    plain = store.save("Where the treasure map is kept").memory_id
    link = [{"target_id": plain}]
    locked = store.save(
        "treasure under the larch", title="Larch", password="pw", associations=link, visibility="public"
    )
    ciphertext, key = wellkept.encrypt("treasure under the rowan")
    encrypted = store.save(ciphertext, encrypted=True).memory_id
    store.save("treasure under the oak", burn_after_read=True)
    store.update(locked.memory_id, append="by the alder", password="pw")
    assert (
        get_ids(store.recall("treasure"))
        == get_ids(store.recall(mode="recent"))
        == get_result_ids(store.pastepile_recall())
        == [plain]
    )
    assert store.get(plain).links == store.pastepile_search("treasure", scope="public").results == ()
    assert not [word for word in ("larch", "Larch", "rowan", "alder") if find_files_containing(home, word)]
    assert store.get(locked.memory_id, password="pw").content == "treasure under the larch\nby the alder"
    assert wellkept.decrypt(store.get(encrypted).content, key) == "treasure under the rowan"
    for attempt in (
        lambda: store.get(locked.memory_id),
        lambda: store.get(locked.memory_id, password="wrong"),
        lambda: store.timeline(locked.memory_id),
    ):
        with pytest.raises(Forbidden):
            attempt()
    for attempt in (lambda: store.update(encrypted, content="in the clear"), lambda: store.save("a b", encrypted=True)):
        with pytest.raises(InvalidInput, match="ciphertext"):
            attempt()


def test_burn_after_read_has_one_winner_and_a_wrong_password_does_not_use_it_up(store, other_namespace_store):
    url = store.save("Once only", visibility="unlisted", burn_after_read=True).url

    def read(_):
        try:
            return other_namespace_store.pastepile_get(url).content
        except NotFound:
            return None

    with ThreadPoolExecutor(20) as pool:
        assert [text for text in pool.map(read, range(20)) if text] == ["Once only"]
    guarded = store.save("Guarded", burn_after_read=True, password="pw").memory_id
    with pytest.raises(Forbidden):
        store.get(guarded, password="wrong")
    assert store.get(guarded, password="pw").content == "Guarded"
    assert list(store.export()) == []


def test_expired_memory_is_hidden_immediately_and_erased_later(store, other_namespace_store, clock, home):
    saved = store.save("The door code is quince", visibility="public", expires_in=60)
    assert get_ids(store.recall("door code")) == [saved.memory_id]
    clock.advance(seconds=61)
    assert store.recall("door code").memories == store.recall(mode="recent").memories == ()
    assert get_result_ids(other_namespace_store.pastepile_search("door code", scope="public")) == []
    for attempt in (lambda: store.get(saved.memory_id), lambda: other_namespace_store.pastepile_get(saved.url)):
        with pytest.raises(NotFound):
            attempt()
    assert maintenance_tasks.erase_expired_records(store.backend.create_context()) == 1
    assert not find_files_containing(home, "quince")


def test_pastepile_tools():
    run_cli("append", "dev", "auth refresh came up in chat")
    with connect_mcp_stdio("--tools", "pastepile", env={"WELLKEPT_PROJECT": "shop"}) as client:
        first = client.call(
            "pastepile_remember", session="auth", content="Refresh the auth token daily", kind="decision"
        )
        second = client.call("pastepile_remember", session="auth", content="Auth refresh is hourly. " + "Detail. " * 99)
        other = client.call("pastepile_remember", session="ui", content="Refresh the auth page", tags=["web"])
        assert (second["id"], second["version"], second["action"]) == (first["id"], 2, "revised")

        def recall_sessions(**arguments):
            return [result["session"] for result in client.call("pastepile_recall", **arguments)["results"]]

        assert recall_sessions() == ["ui", "auth"]
        assert (
            recall_sessions(query='"auth refresh"')
            == recall_sessions(query="auth -page")
            == recall_sessions(query="-page")
            == ["auth"]
        )
        assert recall_sessions(kind="decision") == ["auth"]
        assert recall_sessions(query="auth", tags=["web"]) == recall_sessions(kind="note") == ["ui"]
        result = client.call("pastepile_recall", query="hourly")["results"][0]
        assert "content" not in result
        assert len(result["preview"]) <= 160
        assert "Do not assume" in client.call("pastepile_recall", query="volcano")["message"]
        assert client.call("pastepile_get", session="auth", version=1)["content"] == "Refresh the auth token daily"
        assert client.call("pastepile_get", id=other["url"])["content"] == "Refresh the auth page"
        assert len(client.call("pastepile_timeline", session="auth")["versions"]) == 2
        assert "either id or session" in client.call_expecting_error("pastepile_get")
