"""Real clients against a mock model. `make test-clients` runs these; the name keeps them out of the default tests."""

import json
import os
import socket
import sysconfig
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.real_clients.drivers import ClaudeCodeDriver, CodexDriver, CopilotDriver, GeminiDriver, OpenCodeDriver
from tests.real_clients.mock_model import REPLY, run_mock_model
from tests.support.clients import create_repository, run_cli, run_cli_json
from tests.support.polling import wait_until
from wellkept.client_config.config_file import ConfigFile
from wellkept.client_config.hook_entries import find_hook_entries
from wellkept.client_config.registry import get_known_clients

pytestmark = [pytest.mark.sqlite, pytest.mark.timeout(900)]

ROOT = Path(__file__).parents[2]
HOOK_DRIVERS = [ClaudeCodeDriver, CodexDriver, GeminiDriver, CopilotDriver]
RULE = "Always use npm as the package manager in this project."
NEW_RULE = "From now on, use pnpm instead of npm as the package manager in this project."
# The first prompt is long, so that a summary is shorter than the conversation.
LONG_PROMPT = "Good morning. " + "Hello there. " * 400


def with_clients(*drivers):
    return pytest.mark.parametrize("client", drivers, ids=lambda driver: driver.name, indirect=True)


@pytest.fixture
def model():
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "Run these with `make test-clients`."
    with run_mock_model() as server:
        yield server


@pytest.fixture
def client(request, user, model):
    driver = request.param(user, model)
    run_cli("setup", driver.name)
    if seconds := os.environ.get("HOOK_TIMEOUT"):
        set_hook_timeouts(get_known_clients()[driver.name], int(seconds))
    return driver


def set_hook_timeouts(configured_client, seconds):
    """On an overloaded machine, the default timeouts would decide the checks."""
    if configured_client.hooks_file:
        file, hook_format = ConfigFile(configured_client.hooks_file), configured_client.hook_format
        for event, timeout in hook_format.timeouts.items():
            (keys,) = find_hook_entries(file, hook_format, event)
            file.set_value([*keys, "command"], f"{file.get_value([*keys, 'command'], str)} --timeout {seconds}")
            file.set_value([*keys, hook_format.timeout_key], seconds * (1000 if timeout > 1000 else 1))
        file.save()


@pytest.fixture
def shop(tmp_path):
    return create_repository(tmp_path / "shop")


@pytest.fixture
def blog(tmp_path):
    return create_repository(tmp_path / "blog")


@pytest.fixture
def saved_rule(shop):
    run_cli("save", RULE, "--type", "decision", cwd=shop)


def get_context(requests):
    return json.dumps(requests[-1])


def get_tools(requests):
    return json.dumps(requests[0]["tools"])


def get_messages(store):
    return [(line["role"], line["content"]) for line in store.export() if "channel" in line]


def start_later_conversation(client, directory):
    """Return a new conversation's context. Another one comes first, because a briefing quotes the last one."""
    client.send_prompt(directory, "Hello")
    return get_context(client.send_prompt(directory, "Hi"))


@with_clients(*HOOK_DRIVERS, OpenCodeDriver)
def test_tools_are_in_the_first_request(client, shop):
    assert "memory_recall" in get_tools(client.send_prompt(shop, "Hi"))


@with_clients(*HOOK_DRIVERS)
def test_typed_rule_is_in_the_next_conversation_of_its_project_only(client, shop, blog):
    client.send_prompt(shop, RULE)
    assert RULE in get_context(client.send_prompt(shop, "Hi"))
    assert RULE in start_later_conversation(client, shop)
    assert RULE not in get_context(client.send_prompt(blog, "Which package manager should I use?"))


@with_clients(*HOOK_DRIVERS)
def test_typed_change_of_mind_replaces_the_rule(client, shop):
    client.send_prompt(shop, RULE)
    client.send_prompt(shop, NEW_RULE)
    context = start_later_conversation(client, shop)
    assert (NEW_RULE in context, RULE in context) == (True, False)


@with_clients(*HOOK_DRIVERS)
def test_saved_rule_is_in_the_context_of_its_project_only(client, shop, blog, saved_rule):
    assert RULE in get_context(client.send_prompt(shop, "Hi"))
    assert RULE not in get_context(client.send_prompt(blog, "Which package manager should I use?"))


@with_clients(*HOOK_DRIVERS)
def test_resumed_conversation_has_its_first_prompt_and_one_briefing(client, shop, saved_rule):
    client.send_prompt(shop, "Good morning")
    context = get_context(client.send_prompt(shop, "Hi", resume=True))
    assert ("Good morning" in context, context.count(RULE)) == (True, 1)


@with_clients(*HOOK_DRIVERS)
def test_compacted_conversation_has_one_new_briefing(client, shop, saved_rule):
    client.send_prompt(shop, LONG_PROMPT)
    run_cli("save", "Orders ship on Fridays.", "--type", "decision", cwd=shop)
    context = get_context(client.compact_and_send_prompt(shop, "Hi"))
    assert (context.count(RULE), context.count("Orders ship on Fridays.")) == (1, 1)


@with_clients(*HOOK_DRIVERS)
def test_only_prompts_and_replies_are_captured_and_an_import_adds_nothing(client, shop, store, saved_rule):
    client.send_prompt(shop, "Which package manager should I use?")
    client.send_prompt(shop, "Thanks", resume=True)
    run_cli("brief", cwd=shop)
    expected = [("user", "Which package manager should I use?"), ("assistant", REPLY)]
    expected += [("user", "Thanks"), ("assistant", REPLY)]
    assert get_messages(store) == expected
    report = run_cli_json("import", client.home / client.log_directory)
    assert (report["known"] >= len(expected), get_messages(store)) == (True, expected)


@with_clients(*HOOK_DRIVERS)
def test_private_session_is_neither_captured_nor_imported(client, shop, store):
    client.send_prompt(shop, "Zebra plans", WELLKEPT_CAPTURE="false")
    client.send_prompt(shop, "Hi")
    assert run_cli_json("import", client.home / client.log_directory)["opted_out"] == 1
    assert "Zebra" not in json.dumps(list(store.export()))


@with_clients(*HOOK_DRIVERS)
def test_inject_false_gives_no_context(client, shop, saved_rule):
    assert RULE not in get_context(client.send_prompt(shop, "Which package manager?", WELLKEPT_INJECT="false"))


@with_clients(*HOOK_DRIVERS)
def test_prompt_of_a_killed_client_is_stored_by_the_next_conversation(client, model, shop, store):
    def kill_client_once_its_log_has_the_prompt():
        logs = client.home / client.log_directory
        wait_until(lambda: any(b'"Zebra plans"' in path.read_bytes() for path in logs.rglob("*.jsonl")))
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                process.kill()

    model.on_turn_request = kill_client_once_its_log_has_the_prompt
    client.run_program(shop, client.build_arguments("Zebra plans", ()), check=False)
    assert get_messages(store) == []
    model.on_turn_request = lambda: None
    client.send_prompt(shop, "Hi")
    assert get_messages(store)[0] == ("user", "Zebra plans")


@with_clients(*HOOK_DRIVERS, OpenCodeDriver)
def test_server_gets_the_directory_and_variables_of_the_session(client, model, shop):
    variables = {"WELLKEPT_PROJECT": "till", "WELLKEPT_LLM_API_KEY": "not-a-key"}
    run_cli("setup", client.name, env=variables)
    servers = []

    def record_servers():
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                if process.cmdline()[-1:] == ["mcp"]:
                    servers.append((process.cwd(), {name: process.environ().get(name) for name in variables}))

    model.on_turn_request = record_servers
    client.send_prompt(shop, "Hi", **variables)
    assert servers[0] == (str(shop), variables)


@with_clients(CodexDriver)
def test_codex_works_when_the_server_cannot_start(client, shop):
    assert "memory_recall" not in get_tools(client.send_prompt(shop, "Hi", WELLKEPT_RATE_LIMIT="invalid"))


def test_claude_code_plugin_is_valid_and_gives_tools_briefing_and_capture(user, model, shop, store, saved_rule):
    client = ClaudeCodeDriver(user, model)
    client.environment["PATH"] += os.pathsep + sysconfig.get_path("scripts")
    for path in (ROOT, ROOT / "plugins" / "claude-code"):
        client.run_program(shop, ["plugin", "validate", "--strict", str(path)])
    client.run_program(shop, ["plugin", "marketplace", "add", str(ROOT)])
    client.run_program(shop, ["plugin", "install", "wellkept@wellkept"])
    run_cli("setup", "claude-code")
    requests = client.send_prompt(shop, "Hi")
    assert ("memory_recall" in get_tools(requests), get_context(requests).count(RULE)) == (True, 1)
    assert ("user", "Hi") in get_messages(store)
