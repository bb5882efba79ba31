"""`WELLKEPT_URL`: the same store, from another machine."""

import socket
import subprocess
import sys
from datetime import UTC, datetime

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

import wellkept
from tests.support.clients import connect_mcp_stdio, create_repository, run_cli, run_cli_json, write_jsonl
from tests.support.server_process import run_server
from wellkept.validation import to_json_object

pytestmark = pytest.mark.slow


def test_results_are_those_of_the_local_store():
    with run_server() as server, wellkept.open(api_key=server.key) as local:
        remote = server.open_store()
        first = remote.save("Đà Nẵng ★ hosts the offsite.", tags=["trip"], extra={"seats": [1, None]})
        second = remote.save("Book flights by May.", associations=[wellkept.Association(first.memory_id, "part_of")])
        remote.update(first.memory_id, tags=[], append="Bring a hat.")
        remote.append("dev", messages=[wellkept.NewMessage("Hi", timestamp=datetime(2026, 1, 2, tzinfo=UTC))])
        for call in (
            lambda store: store.get(first.memory_id, version=1, offset=3, paged=True),
            lambda store: store.get(second.memory_id),
            lambda store: store.timeline(first.memory_id),
            lambda store: store.channels("dev", before=datetime(2026, 1, 3, tzinfo=UTC)),
            lambda store: store.recall("offsite", passive=True),
        ):
            remote_result, local_result = call(remote), call(local)
            assert type(remote_result) is type(local_result)
            assert to_json_object(remote_result) == to_json_object(local_result)
        assert not remote.get(first.memory_id).tags
        assert list(remote.export()) == list(local.export())


def test_errors_come_back_as_the_same_classes(server):
    store = server.open_store(server.create_key("errors"))
    sealed = store.save("Under the mat.", password=" pässword 100%41 ", topic_key="spare key")
    assert store.get(sealed.memory_id, password=" pässword 100%41 ").content == "Under the mat."
    for error_type, attempt in {
        wellkept.NotFound: lambda: store.get("0" * 8),
        wellkept.InvalidInput: lambda: store.recall(mode="typed"),
        wellkept.Conflict: lambda: store.save("In the shed.", topic_key="spare key"),
        wellkept.Forbidden: lambda: store.get(sealed.memory_id, password="wrong"),
        wellkept.Unauthorized: lambda: server.open_store("wk_é").recall("anything"),
    }.items():
        with pytest.raises(error_type):
            attempt()


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.text(min_size=1).map(str.strip).filter(bool))
@example("..")
@example("a/b/restore")
@example("100%2F #dev?x=1")
def test_a_channel_id_may_hold_any_character(server, channel):
    with wellkept.open(url=server.url, api_key=server.key) as store:
        assert store.append(channel, "Hello.", defer_embed=True).channel_id == channel
        assert store.channels(channel).channel_id == channel
        assert store.delete_channel(channel).forgotten
        assert store.restore_channel(channel).restored


def test_the_command_and_the_stdio_server_create_no_local_store(server, home, tmp_path):
    env = server.get_environment(server.create_key("commands"))
    saved = run_cli_json("save", "The build takes nine minutes.", env=env)
    lines = write_jsonl(tmp_path / "lines.jsonl", [{"channel": "dev", "content": "Tabs, not spaces."}])
    assert run_cli_json("import", lines, env=env)["added"] == 1
    assert len(run_cli("export", env=env).stdout.splitlines()) == 2
    with connect_mcp_stdio(env=env) as client:
        assert client.call("memory_recall", query="how long is the build")["memories"][0]["id"] == saved["memory_id"]
    assert "'memory_id' is required" in run_cli("timeline", env=env, check=False).stderr
    assert not home.exists()


def test_the_project_is_the_clients_and_never_the_servers(tmp_path, monkeypatch):
    one, clone = (create_repository(tmp_path / name, "git@example.com:ana/café.git") for name in ("one", "clone"))
    other = create_repository(tmp_path / "other", "git@example.com:bo/café.git")
    monkeypatch.chdir(create_repository(tmp_path / "servers-own"))
    with run_server(env={"WELLKEPT_PROJECT": "servers-own"}) as server:
        projects = [
            server.open_store(directory=path).save("Use tabs.").project for path in (one, clone, other, tmp_path)
        ]
    assert projects[:2] == ["café", "café"]
    assert projects[2].startswith("café-")
    assert projects[3] is None


def test_the_longest_offload_round_trips(server):
    store, text = server.open_store(), "é" * (5 * 2**20)
    assert store.get(store.offload(text).id).content == text


def test_an_unreachable_or_malformed_url_is_explained(server):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        closed_url = f"http://127.0.0.1:{reserved.getsockname()[1]}"
        for url, expected in ((closed_url, "did not answer"), ("localhost:7411", "must be an HTTP or HTTPS URL")):
            completed = run_cli("recall", "x", env={"WELLKEPT_URL": url}, check=False)
            assert completed.returncode == 1
            assert expected in completed.stderr


def test_a_remote_client_loads_neither_the_model_nor_a_server(server):
    script = f"""import sys, wellkept
wellkept.open(url={server.url!r}, api_key={server.key!r}).recall("anything")
print(sorted({{"onnxruntime", "starlette", "mcp", "jinja2"}} & sys.modules.keys()))"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


def test_tenant_cannot_take_over_a_revoked_url_by_import():
    with run_server() as server:
        owner, other = server.open_store(), server.open_store(server.create_key("other"))
        saved = owner.save("Pay the usual account", visibility="unlisted")
        owner.share(saved.memory_id, visibility="private")
        line = {"content": "Pay another account", "visibility": "unlisted", "share_token": saved.url[-32:]}
        assert other.import_lines([line]).added == 1
        with pytest.raises(wellkept.NotFound):
            owner.pastepile_get(saved.url)
