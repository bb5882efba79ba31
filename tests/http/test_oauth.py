"""OAuth for /mcp: the whole flow with the MCP SDK's client and Chromium, and each endpoint's rules."""

import base64
import hashlib
import queue
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qsl, urlsplit

import pytest
from mcp.client.oauth import AuthorizationFailedError, BrowserAuth
from playwright.sync_api import expect

from tests.support.browser import press_button
from tests.support.server_process import run_server
from wellkept.http.oauth.clients import REGISTRATION_BURST
from wellkept.operations import authentication, oauth

# No test follows a redirect to this URI.
REDIRECT_URI = "https://client.example/callback"
VERIFIER = "v" * 50
CHALLENGE = base64.urlsafe_b64encode(hashlib.sha256(VERIFIER.encode()).digest()).decode().rstrip("=")


class OAuthClient:
    """Performs the steps of the flow one at a time."""

    def __init__(self, server, **metadata):
        self.server, self.http = server, server.open_http_client()
        defaults = {"client_name": "Test", "redirect_uris": [REDIRECT_URI], "token_endpoint_auth_method": "none"}
        self.registration = self.http.post("/register", json=defaults | metadata)
        self.client_id = self.registration.json().get("client_id")

    def authorize(self, **overrides):
        parameters = {"client_id": self.client_id, "response_type": "code", "redirect_uri": REDIRECT_URI}
        parameters |= {"code_challenge": CHALLENGE, "state": "a b&c", "resource": f"{self.server.url}/mcp"}
        return self.http.get("/authorize", params=parameters | overrides)

    def get_code(self, key, **overrides):
        return get_redirect_query(self.http.post(self.authorize(**overrides).headers["location"], data={"key": key}))[
            "code"
        ]

    def exchange_code(self, code, auth=None, **overrides):
        form = {"grant_type": "authorization_code", "code": code, "client_id": self.client_id}
        form |= {"code_verifier": VERIFIER, "redirect_uri": REDIRECT_URI}
        return self.http.post("/token", data=form | overrides, auth=auth)

    def get_tokens(self, key):
        return self.exchange_code(self.get_code(key)).json()

    def refresh_tokens(self, tokens):
        form = {"grant_type": "refresh_token", "refresh_token": tokens["refresh_token"], "client_id": self.client_id}
        return self.http.post("/token", data=form)


@pytest.fixture
def client(server):
    return OAuthClient(server)


def get_redirect_query(response):
    return dict(parse_qsl(urlsplit(response.headers["location"]).query))


def get_error_code(response):
    assert response.status_code in (400, 401), response.text
    return response.json()["error"]


def list_tools(server, token, **headers):
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
    headers["Accept"] = "application/json, text/event-stream"
    return server.open_http_client(token).post("/mcp", json=message, headers=headers)


def start_sdk_client(server, pool, page, tools=None, **options):
    """Start a save with the SDK's OAuth client, open its authorization URL in `page`, and return the save's future."""
    urls = queue.Queue()

    async def open_url(url):
        urls.put(url)

    def save_memory():
        with server.connect_mcp(tools=tools, auth=BrowserAuth("<b>Notes</b>", open_url=open_url, **options)) as client:
            return client.call("memory_save", content="Saved through OAuth.")

    future = pool.submit(save_memory)
    future.add_done_callback(lambda _: urls.put(None))
    page.goto(urls.get() or future.result())
    return future


@pytest.mark.parametrize(("tools", "method"), [(None, "none"), ("memory,pastepile", "client_secret_basic")])
def test_the_sdk_client_connects_after_consent_in_a_browser(server, namespace, open_page, tools, method):
    key, page = server.create_key(namespace, "laptop"), open_page(allows_other_ports=True)
    with ThreadPoolExecutor(1) as pool:
        future = start_sdk_client(server, pool, page, tools, registration_params={"token_endpoint_auth_method": method})
        for attempted_key in ("wk_wrong", key):
            expect(page.get_by_role("heading")).to_contain_text("<b>Notes</b>")
            page.get_by_label("API key").fill(attempted_key)
            press_button(page, "Allow")
        memory = server.open_store(key).get(future.result()["memory_id"])
    assert (memory.content, memory.author) == ("Saved through OAuth.", "laptop")


@pytest.mark.slow
def test_denying_consent_fails_the_sdk_client(server, open_page):
    page = open_page(allows_other_ports=True)
    with ThreadPoolExecutor(1) as pool:
        future = start_sdk_client(server, pool, page)
        press_button(page, "Deny")
        with pytest.RaisesGroup(AuthorizationFailedError, flatten_subgroups=True, allow_unwrapped=True):
            future.result()
    assert "error=access_denied" in page.url


@pytest.mark.slow
@pytest.mark.parametrize("query", ["", "?tools=memory,pastepile"])
def test_a_keyless_request_gets_a_challenge_that_leads_to_the_metadata(server, query):
    http = server.open_http_client()
    metadata_url = f"{server.url}/.well-known/oauth-protected-resource/mcp{query}"
    for method in ("POST", "GET"):
        response = http.request(method, f"/mcp{query}")
        assert response.status_code == 401
        assert response.headers["www-authenticate"] == f'Bearer resource_metadata="{metadata_url}"'
    metadata = http.get(metadata_url).json()
    assert (metadata["resource"], metadata["authorization_servers"]) == (f"{server.url}/mcp{query}", [server.url])
    metadata = http.get("/.well-known/oauth-authorization-server").json()
    assert (metadata["issuer"], metadata["code_challenge_methods_supported"]) == (server.url, ["S256"])


@pytest.mark.slow
def test_the_authorization_response_has_the_state_and_the_issuer(server, client, key):
    response = client.http.post(client.authorize(scope="anything").headers["location"], data={"key": key})
    assert response.headers["location"].startswith(f"{REDIRECT_URI}?code=")
    assert get_redirect_query(response).items() > {"state": "a b&c", "iss": server.url}.items()


@pytest.mark.slow
def test_a_session_alone_approves_nothing(client, key):
    client.http.post("/signin", data={"key": key})
    assert client.http.post(client.authorize().headers["location"], data={"decision": "allow"}).status_code == 401


def test_a_token_has_the_rights_of_its_key(server, client, remote, namespace):
    own_id, other_id = remote.save("Mine.").memory_id, server.open_store().save("Not mine.").memory_id
    with server.connect_mcp(client.get_tokens(server.create_key(namespace, read_only=True))["access_token"]) as mcp:
        assert mcp.call("memory_get", memory_id=own_id)["content"] == "Mine."
        assert "No memory" in mcp.call_expecting_error("memory_get", memory_id=other_id)
        assert "read-only" in mcp.call_expecting_error("memory_save", content="New.")


def test_revoking_the_key_ends_its_codes_and_tokens(server, client, key):
    tokens, code = client.get_tokens(key), client.get_code(key)
    assert list_tools(server, tokens["access_token"]).status_code == 200
    server.revoke_key(key)
    assert 'error="invalid_token"' in list_tools(server, tokens["access_token"]).headers["www-authenticate"]
    assert (
        get_error_code(client.refresh_tokens(tokens)) == get_error_code(client.exchange_code(code)) == "invalid_grant"
    )


@pytest.mark.slow
def test_only_an_access_token_works_and_only_in_a_header_at_its_own_mcp_endpoint(server, client, key):
    tokens = client.get_tokens(key)
    token = tokens["access_token"]
    responses = [
        list_tools(server, tokens["refresh_token"]),
        list_tools(server, client.get_code(key)),
        list_tools(server, token, Host="localhost:1"),
        client.http.post("/mcp", params={"access_token": token}),
        client.http.post("/signin", data={"key": token}),
        client.http.post(client.authorize().headers["location"], data={"key": token}),
        *(server.open_http_client(token).get(path) for path in ("/v1/channels", "/", "/metrics")),
    ]
    assert {response.status_code for response in responses} == {401}


def test_a_refresh_token_is_rotated_and_works_once(server, client, key):
    tokens = client.get_tokens(key)
    with ThreadPoolExecutor(6) as pool:
        responses = list(pool.map(lambda _: client.refresh_tokens(tokens), range(6)))
    assert sorted(response.json().get("error", "") for response in responses) == [""] + ["invalid_grant"] * 5
    new_tokens = next(response.json() for response in responses if response.is_success)
    assert list_tools(server, new_tokens["access_token"]).status_code == 200
    assert client.refresh_tokens(new_tokens).status_code == 200


def test_a_code_works_once_and_only_with_its_client_verifier_and_redirect_uri(server, client, key):
    code = client.get_code(key)
    for overrides, expected in (
        ({"code_verifier": "w" * 50}, "invalid_grant"),
        ({"client_id": OAuthClient(server).client_id}, "invalid_grant"),
        ({"client_id": "\0"}, "invalid_client"),
        ({"redirect_uri": f"{REDIRECT_URI}2"}, "invalid_request"),
        ({"resource": "https://other.example/mcp"}, "invalid_target"),
    ):
        assert get_error_code(client.exchange_code(code, **overrides)) == expected
    assert client.exchange_code(code).status_code == 200
    assert get_error_code(client.exchange_code(code)) == "invalid_grant"


@pytest.mark.parametrize("name", ["access_token", "refresh_token"])
def test_revoking_one_token_ends_the_grant(server, client, key, name):
    tokens = client.get_tokens(key)
    assert client.http.post("/revoke", data={"token": tokens[name], "client_id": client.client_id}).status_code == 200
    assert list_tools(server, tokens["access_token"]).status_code == 401
    assert get_error_code(client.refresh_tokens(tokens)) == "invalid_grant"


def test_a_confidential_client_needs_its_secret(server, key):
    client = OAuthClient(server, token_endpoint_auth_method="client_secret_post")
    code = client.get_code(key)
    for options in ({}, {"client_secret": "wrong"}, {"auth": (client.client_id, "wrong")}):
        assert get_error_code(client.exchange_code(code, **options)) == "invalid_client"
    assert client.exchange_code(code, client_secret=client.registration.json()["client_secret"]).status_code == 200


@pytest.mark.sqlite
def test_no_secret_is_stored_or_logged(server, key):
    client = OAuthClient(server, token_endpoint_auth_method="client_secret_post")
    code, secret = client.get_code(key), client.registration.json()["client_secret"]
    tokens = client.exchange_code(code, client_secret=secret).json()
    data = b"".join(path.read_bytes() for path in server.home.rglob("*") if path.is_file()) + server.read_log().encode()
    assert client.client_id.encode() in data
    assert [
        text for text in (code, secret, tokens["access_token"], tokens["refresh_token"]) if text.encode() in data
    ] == []


@pytest.mark.slow
def test_an_invalid_authorization_request_redirects_nowhere(client):
    for overrides in (
        {"redirect_uri": "https://other.example/callback"},
        {"client_id": "unknown"},
        {"resource": "https://other.example/mcp"},
        {"resource": "not a URL"},
        {"code_challenge": ""},
        {"code_challenge_method": "plain"},
        {"response_type": "token"},
    ):
        response = client.authorize(**overrides)
        assert (response.status_code, response.headers.get("location")) == (400, None), overrides


@pytest.mark.slow
def test_an_edited_consent_url_is_rejected(client, key):
    consent_url = client.authorize().headers["location"]
    for url in (consent_url.replace("client.example", "other.example"), consent_url[:-5], "/consent"):
        assert client.http.post(url, data={"key": key}).status_code == 400


@pytest.mark.slow
def test_a_loopback_redirect_uri_may_use_any_port(server, key):
    client = OAuthClient(server, redirect_uris=["http://localhost/callback"])
    uri = "http://localhost:50123/callback"
    assert client.exchange_code(client.get_code(key, redirect_uri=uri), redirect_uri=uri).status_code == 200
    assert client.authorize(redirect_uri=f"{uri}2").status_code == 400
    query = get_redirect_query(client.authorize(redirect_uri=uri, resource="https://other.example/mcp"))
    assert (query["error"], query["iss"]) == ("invalid_target", server.url)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("metadata", "status"),
    [
        ({"redirect_uris": ["cursor://anysphere.cursor-mcp/oauth/callback", "com.example.app:/callback"]}, 201),
        ({"redirect_uris": ["http://client.example/callback"]}, 400),
        ({"redirect_uris": ["javascript:alert(1)"]}, 400),
        ({"redirect_uris": ["https://client.example/#fragment"]}, 400),
        ({"redirect_uris": ["https://trusted.example@client.example/"]}, 400),
        ({"redirect_uris": [REDIRECT_URI] * 11}, 400),
        ({"redirect_uris": None}, 400),
        ({"client_name": "x" * 201}, 400),
        ({"software_id": "x" * 9000}, 413),
    ],
    ids=range(9),
)
def test_registration_checks_redirect_uris_and_sizes(server, metadata, status):
    assert OAuthClient(server, **metadata).registration.status_code == status


@pytest.mark.sqlite
def test_the_public_url_is_the_issuer():
    with run_server(env={"WELLKEPT_PUBLIC_URL": "https://Memory.example.com:443/"}) as server:
        http = server.open_http_client()
        assert http.get("/.well-known/oauth-protected-resource").json()["resource"] == "https://memory.example.com/mcp"


@pytest.mark.sqlite
def test_registrations_are_rate_limited():
    with run_server() as server:
        http = server.open_http_client()
        statuses = [http.post("/register", json={"redirect_uris": [REDIRECT_URI]}).status_code for _ in range(80)]
    assert set(statuses[:REGISTRATION_BURST]) == {201} and 429 in statuses


def create_grant(engine, client_id="client"):
    caller = authentication.authenticate_key(engine, authentication.create_key(engine, "team").key)
    code = oauth.create_grant(engine, caller, client_id, "{}")
    return oauth.find_grant(engine, code, "code"), code


def test_codes_and_tokens_expire(store, clock):
    engine = store.backend.engine
    grant, code = create_grant(engine)
    tokens = dict(
        zip(("code", "access", "refresh"), (code, *oauth.redeem_token(engine, grant, code, "code")), strict=True)
    )
    for kind, span in (("code", {"minutes": 5}), ("access", {"hours": 1}), ("refresh", {"days": 90})):
        assert oauth.find_grant(engine, tokens[kind], kind) == grant
        clock.advance(**span)
        assert oauth.find_grant(engine, tokens[kind], kind) is None


def test_late_reuse_of_a_refresh_token_revokes_the_grant(store, clock):
    engine = store.backend.engine
    grant, code = create_grant(engine)
    used_token = oauth.redeem_token(engine, grant, code, "code")[1]
    current_token = oauth.redeem_token(engine, grant, used_token, "refresh")[1]
    clock.advance(minutes=2)
    assert oauth.redeem_token(engine, grant, used_token, "refresh") is None
    assert oauth.find_grant(engine, current_token, "refresh") is None


def test_new_registrations_evict_only_clients_without_a_grant(store, monkeypatch):
    monkeypatch.setattr(oauth, "MAX_UNUSED_CLIENTS", 2)
    engine, client_ids = store.backend.engine, ["approved", "first", "second", "third"]
    create_grant(engine, "approved")
    for client_id in client_ids:
        oauth.register_client(engine, client_id, None, "{}")
    assert [client_id for client_id in client_ids if oauth.find_client(engine, client_id)] == [
        "approved",
        "second",
        "third",
    ]
