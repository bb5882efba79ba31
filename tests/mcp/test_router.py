"""The stdio server answers most requests without the SDK. Its responses must equal the SDK's."""

import json
from functools import partial

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from mcp_types.version import KNOWN_PROTOCOL_VERSIONS, MODERN_PROTOCOL_VERSIONS

from wellkept.api.tools import TOOL_SETS, select_tools
from wellkept.mcp import recording
from wellkept.mcp.messages import CAPABILITIES_KEY, VERSION_KEY, parse_message
from wellkept.mcp.router import Router
from wellkept.mcp.sdk_exchange import get_sdk_response
from wellkept.mcp.tool_calls import execute_tool_call

pytestmark = pytest.mark.sqlite

CLIENT = {"capabilities": {"roots": {"listChanged": True}}, "clientInfo": {"name": "test", "version": "1"}}
INITIALIZED = '{"jsonrpc": "2.0", "method": "notifications/initialized"}'


class Service:
    """A StdioService on the test's store, which counts the lines that reach the SDK."""

    def __init__(self, store, sets):
        self.arguments = (select_tools(sets), lambda: store.backend)
        self.call_tool = partial(execute_tool_call, *self.arguments)
        self.sdk_line_count = 0

    def get_sdk_response(self, preamble, line):
        self.sdk_line_count += 1
        return get_sdk_response(*self.arguments, preamble, line)


def format_line(method, params=None, id_=7):
    return json.dumps({"jsonrpc": "2.0", "id": id_, "method": method} | ({} if params is None else {"params": params}))


def build_meta(version):
    return {"_meta": {VERSION_KEY: version, CAPABILITIES_KEY: {}}}


def assert_responses_equal_the_sdks(service, sets, lines):
    router = Router(recording.load_recording(), sets, lambda: service)
    earlier_lines = []
    for line in lines:
        route = router.route_line(line, parse_message(line))
        assert (route and route.get_response()) == get_sdk_response(*service.arguments, earlier_lines, line), line
        is_probe = "server/discover" in line and VERSION_KEY in line and set(earlier_lines) <= {INITIALIZED}
        earlier_lines += [] if is_probe else [line]


def build_session(version, *requests):
    if version in MODERN_PROTOCOL_VERSIONS:
        return [
            format_line(name, params | build_meta(version)) for name, params in [("server/discover", {}), *requests]
        ]
    handshake = format_line("initialize", CLIENT | {"protocolVersion": version}, id_="first")
    return [handshake, INITIALIZED, *(format_line(name, params) for name, params in requests)]


def test_packaged_recording_is_current():
    with open(recording.PACKAGED_PATH, encoding="utf-8") as file:  # noqa: PTH123
        packaged = json.load(file)
    assert packaged == recording.create_recording(packaged["versions"]), "Run `make docs`."


@pytest.mark.parametrize("version", KNOWN_PROTOCOL_VERSIONS)
def test_typical_session_bypasses_the_sdk_and_equals_it(store, version):
    memory_id = store.save("Đà Nẵng\u2028ships", extra={"owner": None, "share": 0.5}).memory_id
    sets = ",".join(TOOL_SETS)
    service = Service(store, sets)
    lines = build_session(
        version,
        ("tools/call", {"name": "memory_get", "arguments": {"memory_id": memory_id}}),
        ("tools/call", {"name": "memory_get"}),
        ("tools/call", {"name": "memory_gte", "arguments": {}}),
        *((method, {}) for method in ("ping", "prompts/list", "resources/list", "tools/list")),
    )
    assert_responses_equal_the_sdks(service, sets, lines)
    assert service.sdk_line_count == 0


def test_initialize_is_accepted_after_a_probe_that_the_client_abandoned(store):
    router = Router(recording.load_recording(), "memory", lambda: Service(store, "memory"))
    lines = [*build_session("2026-07-28"), *build_session("2025-11-25", ("tools/list", {}))]
    responses = [route.get_response() for line in lines if (route := router.route_line(line, parse_message(line)))]
    assert responses[1]["result"]["protocolVersion"] == "2025-11-25"
    assert responses[2]["result"]["tools"]


@pytest.mark.parametrize("sets", ["memory", "memo", " Agents ,memory,agents"])
def test_tool_list_equals_the_sdks_for_any_sets_and_settings(store, monkeypatch, sets):
    monkeypatch.setenv("MEMO_SAVE_EXTRACT", "true")
    monkeypatch.setenv("WELLKEPT_LLM_MODEL", "claude-x")
    assert_responses_equal_the_sdks(Service(store, sets), sets, build_session("2025-06-18", ("tools/list", {})))


METAS = [{}, {}, {}, {"_meta": {"progressToken": 1}}, {"_meta": None}, {"_meta": {VERSION_KEY: "2026-07-28"}}]
METAS += map(build_meta, ["2026-07-28", "2026-07-28", "2025-11-25", "2099-01-01", ["2026-07-28"]])
REQUESTS = [
    *(("initialize", CLIENT | {"protocolVersion": version}) for version in ("2025-03-26", "2026-07-28", "1.0", 1)),
    ("initialize", {"protocolVersion": "2025-03-26"}),
    *((method, {}) for method in ("server/discover", "ping", "tools/list", "tools/call", "logging/setLevel", "x")),
    ("tools/list", {"cursor": None}),
    ("tools/list", {"cursor": 1}),
    ("tools/call", {"name": "channel_recall"}),
    ("tools/call", {"name": "channel_recall", "arguments": []}),
    ("tools/call", {"name": "channel_recall", "unknown": 1}),
]
LINES = st.just(INITIALIZED) | st.builds(
    lambda request, meta: format_line(request[0], request[1] | meta), st.sampled_from(REQUESTS), st.sampled_from(METAS)
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from([[], *map(build_session, ["2025-11-25", "2026-07-28"])]), st.lists(LINES, max_size=4))
def test_any_sequence_of_requests_gets_the_sdks_responses(store, opening_lines, lines):
    assert_responses_equal_the_sdks(Service(store, "memo,memory"), "memo,memory", opening_lines + lines)


@pytest.mark.parametrize(
    "line",
    [
        "\n",
        "{",
        "[]",
        "[" * 100_000,
        '{"jsonrpc": "2.0", "id": 1, "result": {}}',
        '{"jsonrpc": "1.0", "id": 1, "method": "ping"}',
        *(format_line("ping", id_=id_) for id_ in (None, True, 1.5, "\ud800")),
        *(format_line("ping", params) for params in ([], 0, "", False)),
        format_line("tools/call", {"name": "memory_save", "arguments": {"content": "\ud800"}}),
    ],
    ids=lambda line: line[:80],
)
def test_malformed_line_gets_the_sdks_response(store, line):
    assert_responses_equal_the_sdks(Service(store, "memory"), "memory", [*build_session("2025-11-25"), line])


@pytest.fixture
def recorded_versions(monkeypatch, tmp_path):
    """Pretends that the SDK was upgraded, and lists the versions for which responses are recorded."""
    calls = []
    monkeypatch.setattr(recording, "CACHE_PATH", str(tmp_path / "cache.json"))
    monkeypatch.setattr(
        recording, "create_recording", lambda versions: calls.append(versions) or {"versions": versions}
    )
    (tmp_path / "site" / "mcp-2.99.0.dist-info").mkdir(parents=True)
    monkeypatch.syspath_prepend(tmp_path / "site")
    return calls


def test_responses_are_recorded_once_after_each_library_upgrade(recorded_versions, tmp_path):
    for upgrade in ("requests-9.0.0", "pydantic-2.99.0", "pydantic_core-9.0.0", "wellkept-9.0.0"):
        (tmp_path / "site" / f"{upgrade}.dist-info").mkdir()
        assert recording.load_recording() == {"versions": recorded_versions[-1]}
    assert len(recorded_versions) == 3


def test_cached_recording_is_discarded_when_the_packaged_one_changes(recorded_versions, monkeypatch, tmp_path):
    recording.load_recording()
    (tmp_path / "packaged.json").write_text('{"versions": []}', encoding="utf-8")
    monkeypatch.setattr(recording, "PACKAGED_PATH", str(tmp_path / "packaged.json"))
    recording.load_recording()
    assert len(recorded_versions) == 2
