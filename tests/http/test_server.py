"""`wellkept serve` as a process: start-up, shutdown, authentication and limits."""

import json
import signal
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection

import pytest

from tests.support.clients import run_cli, run_cli_json
from tests.support.fake_llm import run_fake_llm
from tests.support.server_process import run_server
from wellkept.api.background import start_background_threads
from wellkept.api.store import OPERATIONS
from wellkept.core.context import Engine
from wellkept.core.server_address import get_base_url
from wellkept.embedding.encoder import Encoder
from wellkept.errors import RateLimited
from wellkept.http.limits import MAX_BODY_BYTES, RateLimiter
from wellkept.settings import load_settings
from wellkept.storage import maintenance

pytestmark = pytest.mark.slow


def get_error(response, status):
    assert response.status_code == status, response.text
    assert response.json().keys() == {"error"}
    assert response.json()["error"].keys() == {"code", "message"}
    return response.json()["error"]


def test_only_the_first_start_prints_a_key_and_a_link_that_works_once():
    run_cli("save", "The office plant is called Fern.")
    with run_server() as first:
        assert first.url.startswith("http://127.0.0.1:")
        hit = first.open_store().recall("office plant").memories[0]
        assert hit.url == f"{first.url}/m/{hit.id}"
        assert "called Fern" in first.open_http_client(follow_redirects=True).get(first.link).text
        assert first.open_http_client().get(first.link).status_code == 401
    with run_server() as second:
        assert (second.key, second.link) == (None, None)
        assert second.open_store(first.key).get(hit.id).content == hit.content


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such signals.")
@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_lets_an_active_request_finish(signal_number):
    body = json.dumps({"content": "Said just before the end."}).encode()
    with run_server() as server, socket.create_connection(("127.0.0.1", int(server.url.rpartition(":")[2]))) as client:
        head = f"POST /v1/memories HTTP/1.1\r\nHost: localhost\r\nX-API-Key: {server.key}\r\nExpect: 100-continue\r\n"
        client.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n".encode())
        assert b"100 Continue" in client.recv(1000)
        server.process.send_signal(signal_number)
        client.sendall(body)
        assert b"200 OK" in client.recv(1000)
        assert server.process.wait() == 0
        assert "Traceback" not in server.read_log()
    assert run_cli_json("recall")["memories"][0]["content"] == "Said just before the end."


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such signals.")
def test_a_waiting_request_does_not_delay_a_shutdown(monkeypatch):
    with run_fake_llm(monkeypatch, lambda _: model.released.wait() and "Done.") as model, run_server() as server:
        worker = server.open_store().spawn_worker("Think it over.").worker_id
        connection = HTTPConnection(server.url.removeprefix("http://"))
        with closing(connection):
            connection.request(
                "GET", f"/v1/runs?process_id={worker}&wait_seconds=50", headers={"X-API-Key": server.key}
            )
            server.open_store().process_status()  # The server has now received the first request.
            assert server.stop() == 0
            assert "shut down" in json.load(connection.getresponse())["error"]["message"]
        assert "Traceback" not in server.read_log()


@pytest.mark.sqlite
def test_closing_leaves_a_long_embedding_for_later(store, monkeypatch):
    store.import_lines([{"channel": "log", "content": "word " * 60_000}], defer_embed=True)
    engine, started = Engine(load_settings()), threading.Event()
    encode_all = Encoder.encode_all
    monkeypatch.setattr(Encoder, "encode_all", lambda *args: started.set() or encode_all(*args))
    start_background_threads(engine)
    started.wait()
    engine.close()
    with store.backend.create_context().read_transaction() as tx:
        assert len(maintenance.list_unembedded_seqs(tx, engine.embedding_model_id, 10, include_pending=True)) == 1
    assert store.recall("word").memories


def test_a_port_in_use_is_explained_and_creates_no_key(server):
    completed = run_cli("serve", "--port", server.url.rpartition(":")[2], check=False)
    assert completed.returncode == 1
    assert "Choose another --host or --port" in completed.stderr
    assert "default" not in run_cli("keys", "list").stdout


def test_documented_routes_save_get_append_and_recall(server):
    http = server.open_http_client(headers={"X-API-Key": server.create_key("fixed", "laptop")})
    saved = http.post("/v1/memories", json={"content": "Deploys go out on Tuesdays.", "tags": ["ops"]}).json()
    memory = http.get(f"/v1/memories/{saved['memory_id'][:8]}").json()
    assert (memory["content"], memory["author"], memory["url"]) == (
        "Deploys go out on Tuesdays.",
        "laptop",
        saved["url"],
    )
    assert http.post("/v1/channels/dev/messages", json={"content": "Lunch is at noon.", "sender": "Ana"}).json()[
        "added"
    ]
    assert http.post("/v1/recall", json={"query": "when is lunch"}).json()["memories"][0]["sender"] == "Ana"


def test_every_operation_but_the_public_ones_needs_a_key(server):
    public = {"pastepile_search", "pastepile_get"}
    for key in (None, "wk_wrong"):
        http = server.open_http_client(key)
        for name, operation in OPERATIONS.items():
            response = http.request(operation.method, operation.path.replace("{", "").replace("}", ""))
            if key or name not in public:
                assert get_error(response, 401)["code"] == "unauthorized", name
                assert response.headers["www-authenticate"].startswith("Bearer")
        get_error(http.get("/metrics"), 401)
    assert server.open_http_client().get("/healthz").json() == {"status": "ok"}


def test_a_read_only_key_reads_and_a_revoked_one_is_rejected_immediately(server):
    writer, reader = server.create_key("rights"), server.create_key("rights", "reader", read_only=True)
    saved = server.open_store(writer).save("The wifi is called Larch.")
    http = server.open_http_client(reader)
    assert http.get(f"/v1/memories/{saved.memory_id}").status_code == 200
    assert "read-only" in get_error(http.delete(f"/v1/memories/{saved.memory_id}"), 403)["message"]
    server.revoke_key(reader)
    get_error(http.get(f"/v1/memories/{saved.memory_id}"), 401)


@pytest.mark.parametrize("path", ["/mcp", "/v1/recall", "/signin"])
@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "other.example"},
        {"Host": "localhost.other.example"},
        {"Origin": "https://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ],
)
def test_other_sites_are_refused(server, path, headers):
    get_error(server.open_http_client(server.key).post(path, json={"mode": "recent"}, headers=headers), 403)


def test_the_public_url_and_allowed_hosts_are_accepted():
    with run_server("--allow-host", "memory", env={"WELLKEPT_PUBLIC_URL": "https://memory.example.com/"}) as server:
        http = server.open_http_client(server.key)
        for headers in (
            {"Host": "memory:7411"},
            {"Host": "memory.example.com", "Origin": "https://memory.example.com"},
        ):
            saved = http.post("/v1/memories", json={"content": "Hello."}, headers=headers).json()
            assert saved["url"].startswith("https://memory.example.com/m/")
        signed_in = server.open_http_client().post(
            "/signin", data={"key": server.key}, headers={"Host": "memory.example.com"}
        )
        assert {"Secure", "HttpOnly"} <= set(signed_in.headers["set-cookie"].split("; "))


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"{", "not valid JSON"),
        (b"\xff\xfe\xfd", "not valid JSON"),
        (b"[1]", "not a JSON object"),
        (b"[" * 100_000, "nested too deeply"),
        (b'{"qeury": "x"}', "Did you mean 'query'?"),
        (b'{"\\ud800": 1}', ""),
        (b'{"max_results": NaN}', "max_results"),
    ],
    ids=range(7),
)
def test_a_bad_body_is_explained(server, body, cause):
    assert cause in get_error(server.open_http_client(server.key).post("/v1/recall", content=body), 400)["message"]


@pytest.mark.parametrize("value", ["%00", "%ff", "x" * 501])
def test_a_bad_project_header_is_explained(server, value):
    response = server.open_http_client(server.key).get("/v1/channels", headers={"X-Wellkept-Project": value})
    assert "X-Wellkept-Project" in get_error(response, 400)["message"]


def test_unknown_routes_and_methods_return_the_error_format(server):
    http = server.open_http_client(server.key)
    get_error(http.get("/v1/nothing"), 404)
    assert "POST" in get_error(http.get("/v1/recall"), 405)["message"]
    get_error(http.get("/mcp"), 405)


@pytest.mark.parametrize("path", ["/mcp?tools=pastepile", "/v1/pastepile/search"])
def test_a_body_past_the_limit_is_refused(server, path):
    megabytes = (b" " * 2**20 for _ in range(MAX_BODY_BYTES // 2**20 + 1))
    get_error(server.open_http_client(server.key).post(path, content=megabytes), 413)
    get_error(server.open_http_client().post(path, json={"query": "x" * 100_000}), 413)


def test_a_flood_from_one_key_does_not_limit_other_keys():
    with run_server(env={"WELLKEPT_RATE_LIMIT": 3}) as server:
        http = server.open_http_client(server.key)
        rejected = next(
            response for response in (http.get("/v1/channels") for _ in range(1000)) if response.status_code != 200
        )
        assert get_error(rejected, 429)["code"] == "rate_limited"
        assert rejected.headers["retry-after"] == "1"
        assert 429 in [server.open_http_client("wk_wrong").get("/v1/channels").status_code for _ in range(10)]
        assert server.open_http_client(server.create_key("other")).get("/v1/channels").status_code == 200


def test_a_token_bucket_refills_with_time():
    now = [0.0]
    limiter = RateLimiter(2, 3, "requests", lambda: now[0])
    for allowed, pause in ((3, 1), (2, 100), (3, 0)):
        for _ in range(allowed):
            limiter.consume_token("a")
        with pytest.raises(RateLimited):
            limiter.consume_token("a")
        now[0] += pause


def test_the_default_rate_does_not_slow_busy_agents(server):
    http = server.open_http_client(server.create_key("busy"))
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(lambda _: http.get("/v1/channels").status_code, range(400))) == {200}


@pytest.mark.parametrize("options", [{}, {"mode": "legacy"}])
def test_mcp_serves_the_sets_that_the_url_names(server, options):
    key = server.create_key(f"mcp{len(options)}")
    with server.connect_mcp(key, **options) as client:
        assert all(tool.name.startswith(("memory_", "channel_")) for tool in client.list_tools())
        saved = client.call("memory_save", content="The staging database is in Frankfurt.")
        assert saved["project"] is None
    with server.connect_mcp(key, "memory,pastepile", **options) as client:
        assert client.call("pastepile_recall", query="staging database")["results"][0]["id"] == saved["memory_id"]
    assert "no tool set" in get_error(server.open_http_client(key).post("/mcp?tools=nothing", json={}), 400)["message"]
    get_error(server.open_http_client("wk_wrong").post("/mcp", json={}), 401)


def test_mcp_without_a_key_offers_only_what_is_shared(server):
    store = server.open_store(server.create_key("sharer"))
    saved = {
        visibility: store.save(f"The {visibility} recipe for sourdough bread.", visibility=visibility)
        for visibility in ("private", "unlisted", "public")
    }
    with server.connect_mcp(tools="pastepile") as client:
        assert {tool.name for tool in client.list_tools()} == {"pastepile_search", "pastepile_get"}
        assert [hit["url"] for hit in client.call("pastepile_search", query="sourdough")["results"]] == [
            saved["public"].url
        ]
        assert "unlisted recipe" in client.call("pastepile_get", id=saved["unlisted"].url)["content"]
        assert "API key" in client.call_expecting_error("pastepile_get", id=saved["private"].url)
        assert "API key" in client.call_expecting_error("pastepile_search", query="sourdough", scope="mine")
        assert "Unknown name" in client.call_expecting_error("memory_recall", query="sourdough")


def test_the_log_and_the_metrics_hold_no_content_key_or_token(server):
    key = server.create_key("logged")
    http = server.open_http_client(key)
    saved = server.open_store(key).save("The quokka ledger.", visibility="unlisted")
    http.get(saved.url)
    http.get("/?q=quokka")
    http.get("/quokka")
    http.post("/v1/channels/quokka/messages", json={"quokka": 1})
    for body in ({"quokka": 1}, {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"arguments": "quokka"}}):
        http.post("/mcp", json=body, headers={"Accept": "application/json, text/event-stream"})
    server.open_http_client().get(server.link)
    metrics = http.get("/metrics").text
    assert 'wellkept_requests_total{method="POST",namespace="logged",route="/v1/memories",status="200"} 1.0' in metrics
    assert "GET /s/{token} 200" in server.read_log()
    for secret in (
        "quokka",
        key,
        server.key,
        saved.memory_id,
        *(url.rpartition("/")[2] for url in (saved.url, server.link)),
    ):
        assert secret not in server.read_log() + metrics
    assert "logged" not in server.open_http_client(server.key).get("/metrics").text


def test_the_mcp_url_can_name_the_project(server):
    with server.connect_mcp(server.key, "memory&project=storefront") as client:
        assert client.call("memory_save", content="Use tabs.")["project"] == "storefront"


@pytest.mark.sqlite
def test_the_base_url_is_that_of_a_server_that_is_running(store):
    settings = load_settings()
    with run_server() as surviving_server:
        with run_server() as killed_server:
            killed_server.process.kill()
        assert get_base_url(settings) == surviving_server.url
        assert store.save("Shared", visibility="unlisted").url.startswith(f"{surviving_server.url}/s/")
        assert get_base_url(load_settings(public_url="https://memory.example.com")) == "https://memory.example.com"
    assert get_base_url(settings) == "http://127.0.0.1:7411"
