"""One key or end user tries every tool and route on another's ids, sessions and channels, and learns nothing.

The same walk is made before the other namespace holds anything, and after. The answers must not differ. The calls come
from the declared operations, tool sets and routes, so a new one is walked too. It fails if an argument has no value.
"""

import re
import uuid
from contextlib import ExitStack
from dataclasses import dataclass, field
from urllib.parse import quote

import pytest
from starlette.routing import Mount

import wellkept
from tests.support.fake_llm import run_fake_llm
from tests.support.server_process import run_server
from wellkept import Association
from wellkept.api.http_protocol import PASSWORD_HEADER, get_path_parameters, has_body
from wellkept.api.store import OPERATIONS
from wellkept.api.tools import TOOL_SETS, select_tools
from wellkept.http.app import build_app
from wellkept.validation import parse_arguments

SECRET = "zanzibar"  # In all of the owner's records but one, which the other key sends verbatim.
GUESSED = "The merger closes in March."
CHANNEL, SESSION, TAG, PROJECT, PASSWORD = "board/room", "merger-plan", "finance", "atlas", "open sesame"
OWNER_USER = "owning-user"
DOCUMENT_PATH = ["plans", "merger"]


def generate_id():
    return str(uuid.uuid4())


@dataclass
class LeakedIds:
    """Ids of the owner's records that the other key knows. The defaults match no record."""

    url: str
    memory: str = field(default_factory=generate_id)
    others: list = field(default_factory=lambda: [generate_id() for _ in range(5)])
    run: str = field(default_factory=generate_id)

    def get_argument_values(self):
        """The values to try for each argument. Any other optional text is given a memory's id."""
        ids = [self.memory, self.memory[:8], *self.others]
        words = [GUESSED, "merger"]
        return {
            "memory_id": ids,
            "id": [*ids, f"{self.url}/m/{self.memory}", CHANNEL, self.run],
            "memory_ids": [[self.memory, self.others[0]], self.others[1:]],
            **dict.fromkeys(("old", "source"), (PROJECT, TAG)),
            **dict.fromkeys(("new", "target"), ("renamed",)),
            "token": [self.memory.replace("-", "")],
            "secret": [self.memory],
            "associations": [[{"target_id": id_, "relation_type": "updates"}] for id_ in ids],
            "lines": [
                [
                    {
                        "content": GUESSED,
                        "id": self.others[0],
                        "links": [{"target_id": self.memory, "relation": "updates"}],
                    }
                ],
                [{"content": GUESSED, "channel": CHANNEL, "ref": "m-1"}],
            ],
            **dict.fromkeys(("channel", "channel_id", "channel_name"), (CHANNEL, "board")),
            **dict.fromkeys(("session", "topic_key"), (SESSION,)),
            **dict.fromkeys(("process_id", "worker_id"), (self.run,)),
            **dict.fromkeys(("query", "question", "prompt"), words),
            **dict.fromkeys(("content", "title", "description", "task", "message"), (GUESSED,)),
            **dict.fromkeys(("before", "timestamp"), ("2100-01-01T00:00:00Z",)),
            "after": ["2000-01-01T00:00:00Z"],
            "tags": [[TAG]],
            "project": [PROJECT, "*"],
            "ref": ["m-1"],
            "items": [[{"content": GUESSED, "topic_key": SESSION}]],
            "user": [OWNER_USER],
            "changes": [[{"path": DOCUMENT_PATH, "content": GUESSED, "expected_version": 0}]],
            "paths": [[DOCUMENT_PATH]],
            "prefix": [DOCUMENT_PATH[:1]],
            "password": [PASSWORD],
            "mode": ["recent", "important"],
            "scope": [],
            "visibility": [],  # Making its own memory public would show in the next walk.
        }


def populate_store(store):
    old = store.save(f"The {SECRET} merger closes in May.", tags=[TAG, SECRET], project=PROJECT).memory_id
    memory = store.pastepile_remember(SESSION, f"Merger plan: buy {SECRET}.", tags=[TAG]).id
    store.update(memory, append="Tell nobody.", associations=[Association(old, "contradicts")])
    store.save(GUESSED, project=SECRET)
    store.save(GUESSED)
    store.offload(GUESSED)
    store.write_documents([{"path": DOCUMENT_PATH, "content": f"Merger terms for {SECRET}"}])
    store.append(CHANNEL, GUESSED, ref="m-1", channel_name=f"board {SECRET}", sender=SECRET)
    store.append(f"board {SECRET}", "Old news.")
    store.delete_channel(f"board {SECRET}")
    deleted = store.save(f"The {SECRET} merger is off.").memory_id
    store.delete(deleted)
    others = [
        store.append(CHANNEL, f"The merger with {SECRET} is on.").message_ids[0],
        deleted,
        store.save(f"Merger price for {SECRET}", password=PASSWORD).memory_id,
        store.save(f"Merger code for {SECRET}", burn_after_read=True).memory_id,
        store.save(f"Merger memo on {SECRET}", visibility="unlisted").memory_id,
    ]
    return {"memory": memory, "others": others}


def start_worker(key, user, monkeypatch, stack):
    """A worker that waits for follow-ups. It lives in this process: the server has no model, so its answers repeat."""
    stack.enter_context(run_fake_llm(monkeypatch, f"Ask {SECRET}."))
    store = stack.enter_context(wellkept.open(api_key=key, user=user))
    worker = store.spawn_worker(GUESSED, channel=CHANNEL, interactive=True).worker_id
    assert store.process_status(worker, wait_seconds=60).state == "waiting_for_input"
    return worker


def generate_arguments(name, schema, leaked_ids):
    """Arguments for one operation: what it requires, and then each other value in turn."""
    argument_values = leaked_ids.get_argument_values()
    unknown = [argument for argument in schema.get("required", ()) if argument not in argument_values]
    assert not unknown, f"Add {unknown} to `get_argument_values`, so that {name} can be walked."
    base = {argument: argument_values[argument][0] for argument in schema.get("required", ())}
    yield base
    for argument, property_schema in schema.get("properties", {}).items():
        free_text = property_schema["type"] == "string" and "enum" not in property_schema
        for value in argument_values.get(
            argument, [True] if argument == "purge" else [leaked_ids.memory] if free_text else []
        ):
            if value != base.get(argument) and value in property_schema.get("enum", [value]):
                yield base | {argument: value}


def walk_rest(server, key, user, leaked_ids):
    http = server.open_http_client(key, user)
    for name, operation in sorted(OPERATIONS.items(), key=lambda pair: pair[1].writes):
        for arguments in generate_arguments(name, operation.build_schema(), leaked_ids):
            parse_arguments(
                operation.request_type, arguments
            )  # A call that is refused as malformed would prove nothing.
            remaining = dict(arguments)
            path = operation.path.format(
                **{parameter: quote(remaining.pop(parameter), safe="") for parameter in get_path_parameters(operation)}
            )
            headers = {PASSWORD_HEADER: remaining.pop("password")} if "password" in remaining else {}
            payload = {"json" if has_body(operation) else "params": remaining}
            response = http.request(operation.method, path, headers=headers, **payload)
            assert response.status_code not in (401, 405, 429, 500), response.text
            yield name, f"{response.status_code} {response.text}"


def walk_tools(server, key, user, leaked_ids):
    tools = select_tools(",".join(TOOL_SETS))
    with server.connect_mcp(key, ",".join(TOOL_SETS), user=user) as client:
        assert {tool.name for tool in client.list_tools()} == tools.keys()
        for name, tool in sorted(tools.items(), key=lambda pair: pair[1].operation.writes):
            for arguments in generate_arguments(name, tool.build_schema(), leaked_ids):
                result = client.call_raw(name, **arguments)
                yield name, f"{result.is_error} {result.content[0].text} {result.structured_content}"


def walk_pages(server, key, user, leaked_ids):
    """Every route that is not an operation's or MCP."""
    with server.open_engine() as engine:
        routes = build_app(engine).routes
    covered_paths = {"/mcp", *(operation.path for operation in OPERATIONS.values())}
    assert [route.path for route in routes if isinstance(route, Mount)] == ["/static"]
    http, argument_values = server.open_http_client(key, user), leaked_ids.get_argument_values()
    form = {
        "content": GUESSED,
        "source": leaked_ids.memory,
        "target": leaked_ids.others[0],
        "holds": "source",
        "version": 1,
    }
    form |= {"message": GUESSED, "password": PASSWORD}
    queries = [{}, {"q": "merger"}, {"q": "merg"}, {"q": f"#{TAG}"}, {"q": "-x"}, {"id": CHANNEL}]
    queries += [{"q": GUESSED, "channel": "board"}, {"tag": TAG}, {"project": PROJECT}]
    pages = [
        (method, route) for route in routes if route.path not in {"/static", *covered_paths} for method in route.methods
    ]
    for method, route in sorted((page for page in pages if page[0] != "HEAD"), key=lambda page: page[0]):
        paths = [route.path]
        for name in route.param_convertors:
            assert name in argument_values, (
                f"Add {name!r} to `get_argument_values`, so that {route.path} can be walked."
            )
            paths = [
                path.replace(f"{{{name}}}", quote(value, safe="")) for path in paths for value in argument_values[name]
            ]
        paging = [
            {"id": CHANNEL, name: leaked_ids.others[0]}
            for name in ("before", "after", "around")
            if route.path == "/channel"
        ]
        for path in paths:
            for query in [{}] if route.param_convertors else queries + paging:
                response = http.request(method, path, params=query, data=form if method == "POST" else None)
                assert response.status_code not in (405, 429, 500), response.text
                # Of the metrics, whose timings vary, only the namespaces that they speak of are compared.
                actual = set(re.findall(r'namespace="\w+"', response.text)) if path == "/metrics" else response.text
                yield f"{method} {route.path}", f"{response.status_code} {actual}"


def collect_responses(walk, server, namespace, user, leaked_ids):
    """Return the responses of `walk`, with ids, times and the namespace replaced by a placeholder."""
    varying = r"\d{4}-\d\d-\d\d(T[\d:.]+Z)?|\d+ \w{3} \d{4}(, \d\d:\d\d)?|[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}"
    varying += rf"|(?<![0-9a-z])[0-9a-f]{{8}}(?![0-9a-z])|{namespace}|@[\w-]+(?=/)"
    responses = walk(server, server.create_key(namespace), user, leaked_ids)
    return [(name, re.sub(varying, "…", text)) for name, text in responses]


def test_rest_routes_do_not_expose_other_namespaces(monkeypatch):
    assert_isolated(walk_rest, monkeypatch)


@pytest.mark.parametrize("walk", [walk_tools, walk_pages])
def test_tools_and_pages_do_not_expose_other_namespaces(walk, monkeypatch):
    assert_isolated(walk, monkeypatch)


@pytest.mark.slow
@pytest.mark.parametrize("walk", [walk_rest, walk_tools, walk_pages])
def test_one_key_does_not_expose_an_end_user_to_another(walk, monkeypatch):
    assert_isolated(walk, monkeypatch, owner_namespace="other2", owner_user=OWNER_USER, user="visitor")


def assert_isolated(walk, monkeypatch, owner_namespace="owner", owner_user=None, user=None):
    with run_server() as server, ExitStack() as stack:
        before = collect_responses(walk, server, "other1", user, LeakedIds(server.url))
        owner_key = server.create_key(owner_namespace)
        owner = server.open_store(owner_key, user=owner_user)
        leaked_ids = LeakedIds(
            server.url, **populate_store(owner), run=start_worker(owner_key, owner_user, monkeypatch, stack)
        )
        owner.recall(mode="recent", project="*", passive=True)  # Or the judge could add a link during the walk.
        stored = list(owner.export()), owner.process_status(leaked_ids.run)

        after = collect_responses(walk, server, "other2", user, leaked_ids)

        assert not [name for name, text in after if SECRET in text.lower()]
        for expected, actual in zip(before, after, strict=True):
            assert actual == expected
        assert (list(owner.export()), owner.process_status(leaked_ids.run)) == stored
        # Positive control: with the owner's key, it finds the secret.
        assert [name for name, text in walk(server, owner_key, owner_user, leaked_ids) if SECRET in text]
