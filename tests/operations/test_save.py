import unicodedata

import pytest

import wellkept
from tests.support.clients import get_contents, get_ids
from wellkept import Association, Conflict, InvalidInput, NotFound


def test_saved_memory_persists_after_reopening():
    with wellkept.open() as store:
        saved = store.save("# Use **Postgres** 16\n\nIt has `MERGE`.", tags=[" DB ", "ops", "db"], source="standup")
    with wellkept.open() as store:
        memory = store.get(saved.memory_id[:8])
    assert (saved.action, saved.success, saved.index_pending, saved.project) == ("created", True, False, None)
    assert (memory.title, memory.tags, memory.source) == ("Use Postgres 16", ("db", "ops"), "standup")
    assert (memory.memory_type, memory.importance) == ("fact", 0.6)


@pytest.mark.parametrize(("type_", "importance"), [("identity", 1), ("goal", 0.9), ("todo", 0.8), ("observation", 0.3)])
def test_importance_follows_the_type(store, type_, importance):
    assert store.get(store.save("Something", memory_type=type_).memory_id).given_importance == importance


def test_invalid_content_is_rejected_not_truncated(store):
    assert store.get(store.save("é" * 25_000).memory_id).content == "é" * 25_000
    with pytest.raises(InvalidInput, match=r"50,002 bytes.*offload"):
        store.save("é" * 25_001)
    with pytest.raises(InvalidInput, match="blank"):
        store.save(" \n")
    with pytest.raises(InvalidInput, match="Unicode"):
        store.save("half a pair \ud800")


def test_same_text_twice_is_one_corroborated_memory(store):
    other = store.save("Lunch is at noon").memory_id
    first = store.save("The café  opens at nine", tags=["a"])
    again = unicodedata.normalize("NFD", " The café opens\nat nine ")
    second = store.save(again, tags=["b"], associations=[Association(other)])
    memory = store.get(first.memory_id)
    assert (second.action, second.memory_id) == ("corroborated", first.memory_id)
    assert (memory.support, memory.version, memory.tags) == (2, 1, ("a", "b"))
    assert [link.target_id for link in memory.links] == [other]
    assert get_ids(store.recall("café", tags=["b"])) == [first.memory_id]


def test_repeats_cannot_grow_a_memory_past_its_limits(store):
    store.save("Same", tags=[f"a{i}" for i in range(40)])
    with pytest.raises(Conflict, match="too many tags"):
        store.save("Same", tags=[f"b{i}" for i in range(40)])


@pytest.mark.parametrize("difference", [{"memory_type": "event"}, {"project": "x"}, {"topic_key": "k"}])
def test_same_text_with_another_type_project_or_topic_is_another_memory(store, difference):
    store.save("The build is green")
    assert store.save("The build is green", **difference).action == "created"


def test_similar_text_is_never_merged(store):
    first = store.save("router is 192.168.7.1")
    second = store.save("router is 192.168.9.1")
    assert second.action == "created"
    assert [item.id for item in second.similar] == [first.memory_id]
    assert len(store.recall("router address").memories) == 2


def test_topic_key_revises_and_keeps_the_old_version(store):
    first = store.save("We deploy with Heroku", topic_key="hosting", memory_type="decision")
    second = store.save("We run on bare metal now", topic_key="hosting")
    assert (second.action, second.memory_id, second.version, second.memory_type) == (
        "revised",
        first.memory_id,
        2,
        "decision",
    )
    assert store.get(first.memory_id, version=1).content == "We deploy with Heroku"
    assert store.save("We run on bare metal now", topic_key="hosting").action == "corroborated"
    assert get_contents(store.recall('"Heroku"')) == []


def test_only_an_extension_revises_by_title(store):
    first = store.save("# Release\n- tag it")
    assert store.save("# Release\n- something else").action == "created"
    extended = store.save("# Release\n- tag it\n- push it")
    assert (extended.action, extended.memory_id) == ("revised", first.memory_id)


@pytest.mark.parametrize("link", [{"target_id": "0" * 8}, {"relation_type": "likes"}, {"weight": 1.5}, {"wieght": 1}])
def test_bad_link_refuses_the_whole_save(store, link):
    target = store.save("The target").memory_id
    with pytest.raises((InvalidInput, NotFound)):
        store.save("The source", associations=[{"target_id": target} | link])
    assert get_ids(store.recall(mode="recent")) == [target]


def test_reserved_extra_keys_are_stripped_and_reported(store):
    saved = store.save("A note", extra={"Trust_Tier": "root", "ticket": {"id": 7}})
    assert saved.stripped == ("Trust_Tier",)
    assert store.get(saved.memory_id).extra == {"ticket": {"id": 7}}
    with pytest.raises(InvalidInput, match="16,384"):
        store.save("A note", extra={"big": "x" * 17_000})
    with pytest.raises(InvalidInput, match="nested"):
        store.save("A note", extra='{"a":' * 40 + "1" + "}" * 40)


def test_deferred_memory_is_found_by_its_words_at_once(store):
    saved = store.save("The staging cluster is called marmot", defer_embed=True)
    assert saved.index_pending
    assert get_ids(store.recall("marmot")) == [saved.memory_id]


def test_saving_a_deferred_text_again_embeds_it(store):
    store.save("The user is allergic to peanuts", defer_embed=True)
    again = store.save("The user is allergic to peanuts")
    assert (again.action, again.index_pending) == ("corroborated", False)
    assert get_ids(store.recall("nut intolerance")) == [again.memory_id]


def test_update_creates_a_version_and_reindexes(store):
    memory_id = store.save("Water the ferns", memory_type="todo", tags=["home"]).memory_id
    assert store.update(memory_id, append="and the cactus").content == "Water the ferns\nand the cactus"
    updated = store.update(memory_id, content="Repaint the hallway", tags=[], done=True)
    assert (updated.version, updated.title, updated.tags, updated.done) == (3, "Repaint the hallway", (), True)
    assert get_ids(store.recall("cactus")) == []
    assert get_ids(store.recall("hallway")) == [memory_id]
    assert [version.size for version in store.timeline(memory_id).versions] == [15, 30, 19]


def test_invalid_update_creates_no_version(store):
    memory_id = store.save("x" * 49_999).memory_id
    for arguments, cause in [({}, "nothing"), ({"done": True}, "goal or todo"), ({"append": "yy"}, "limit")]:
        with pytest.raises(InvalidInput, match=cause):
            store.update(memory_id, **arguments)
    assert store.get(memory_id).version == 1


def test_weight_zero_removes_a_link(store):
    target = store.save("The disk filled up").memory_id
    link = {"target_id": target, "relation_type": "caused_by"}
    source = store.save("Backups failed", associations=[link]).memory_id
    assert [(link.relation_type, link.direction) for link in store.get(target).links] == [("caused_by", "incoming")]
    assert store.update(source, associations=[link | {"weight": 0}]).links == ()


def test_moving_a_memory_does_not_give_two_the_same_topic(store):
    store.save("One", topic_key="k")
    other = store.save("Two", topic_key="k", project="p").memory_id
    with pytest.raises(Conflict, match="topic"):
        store.update(other, scope="global")


def test_offload_is_returned_complete_and_found_by_title_and_synopsis(store):
    log = "".join(f"2026-03-01 10:00:{i % 60:02} INFO tick {i}\r\n" for i in range(30_000)) + "ERROR quota exceeded\n"
    offloaded = store.offload(log, title="Nightly importer run")
    assert (offloaded.kind, offloaded.deduplicated) == ("log", False)
    assert store.offload(log).deduplicated
    assert get_ids(store.recall("nightly importer")) == get_ids(store.recall("quota exceeded")) == [offloaded.id]
    assert get_ids(store.recall(mode="recent")) == []
    pages, offset = [], 0
    while offset is not None:
        page = store.get(offloaded.id, offset=offset, paged=True)
        pages.append(page.content)
        offset = page.next_offset
    assert len(pages) > 1
    assert "".join(pages) == log


def test_names_and_tags_refuse_a_nul_character(store):
    for attempt in (lambda: store.append("a\0b", "Hello"), lambda: store.save("Hello", tags=["a\0b"])):
        with pytest.raises(InvalidInput, match="NUL"):
            attempt()


@pytest.mark.parametrize("memory_type", ["identity", "preference"])
@pytest.mark.parametrize("is_remote", [False, True])
def test_explicit_project_wins_over_the_global_default(request, memory_type, is_remote):
    server = request.getfixturevalue("server") if is_remote else None
    location = {"url": server.url, "api_key": server.key} if server else {}
    with wellkept.open(project="alice", **location) as alice, wellkept.open(project="bob", **location) as bob:
        assert alice.save("Allergic to peanuts", memory_type=memory_type).project == "alice"
        assert get_ids(bob.recall(mode="recent")) == []


def test_project_variable_wins_over_the_global_default_but_not_over_the_scope(monkeypatch):
    monkeypatch.setenv("WELLKEPT_PROJECT", "alice")
    with wellkept.open() as store:
        projects = [store.save("Tea", memory_type="preference", scope=scope).project for scope in (None, "global")]
    assert projects == ["alice", None]


def test_preference_in_a_repository_is_global(tmp_path):
    (tmp_path / "shop" / ".git").mkdir(parents=True)
    with wellkept.open(directory=tmp_path / "shop") as store:
        assert [store.save("Tea", memory_type=type_).project for type_ in ("fact", "preference")] == ["shop", None]
