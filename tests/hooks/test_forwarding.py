"""A running `wellkept mcp` answers hooks on a socket."""

import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.hooks.samples import DECISION, QUESTION, get_stored_messages
from tests.support.clients import connect_mcp_stdio, create_repository, run_cli
from wellkept.hooks import forwarding, responder
from wellkept.hooks.forwarding import Invocation, compute_socket_prefix, forward_event, get_socket_directory
from wellkept.hooks.listener import serve_hooks

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform == "win32", reason="needs Unix sockets")]


@pytest.fixture
def listener(store):
    with serve_hooks(store.backend, store.backend.engine.settings):
        yield


def send_event(event, *, working_directory=None, timeout=120, **variables):
    """Return the output, or None if no server handled `event`."""
    directory = str(working_directory or Path.cwd())
    invocation = Invocation(os.getpid(), directory, os.environ | variables, time.monotonic(), timeout)
    result = forward_event(invocation, event.encode(), lambda _: None)
    return result and result["output"]


def list_sockets():
    return list(Path(get_socket_directory()).glob(f"{compute_socket_prefix(os.environ)}*"))


@contextmanager
def create_silent_socket(pid):
    path = Path(get_socket_directory(create=True)) / f"{compute_socket_prefix(os.environ)}{pid}"
    with socket.create_server(str(path), family=socket.AF_UNIX) as server:
        yield server
    path.unlink(missing_ok=True)


def test_hook_process_beside_a_server_imports_no_library(create_chat, shop, home):
    with connect_mcp_stdio("--directory", shop) as client:
        client.call("memory_save", content=DECISION)
        event = create_chat(shop).build_event("UserPromptSubmit", prompt=QUESTION)
        command = [sys.executable, "-X", "importtime", "-m", "wellkept", "hook", "--home", home, "--timeout", "120"]
        completed = subprocess.run(command, input=event, capture_output=True, text=True, check=True)
    assert DECISION in completed.stdout
    imported = {line.rpartition("|")[2].strip() for line in completed.stderr.splitlines()}
    assert "wellkept.hooks.forwarding" in imported
    assert not imported & {"click", "pydantic", "numpy", "platformdirs", "dataclasses", "pathlib", "logging"}


def test_turn_is_captured_in_the_hooks_project_and_no_other_sees_it(listener, store, create_chat, shop, tmp_path):
    chat = create_chat(shop)
    chat.log_message("user", DECISION)
    assert send_event(chat.build_event("Stop")) == ""
    assert [line["project"] for line in store.export() if "channel" in line] == ["shop"]
    other = create_chat(create_repository(tmp_path / "other"))
    assert send_event(other.build_event("UserPromptSubmit", prompt=QUESTION)) == ""
    assert DECISION in send_event(create_chat(shop).build_event("UserPromptSubmit", prompt=QUESTION))


def test_opt_outs_are_those_of_the_hook_and_not_of_the_server(listener, store, create_chat, shop):
    store.save(DECISION, project="shop")
    chat = create_chat(shop)
    chat.log_message("user", "Confidential")
    assert send_event(chat.build_event("Stop"), WELLKEPT_CAPTURE="false") == ""
    assert send_event(chat.build_event("UserPromptSubmit", prompt=QUESTION), WELLKEPT_INJECT="false") == ""
    assert get_stored_messages(store) == []


@pytest.mark.parametrize(
    "variables",
    [
        {"WELLKEPT_API_KEY": "wk_other"},
        {"WELLKEPT_USER": "alice"},
        {"WELLKEPT_URL": "http://memory.invalid"},
        {"WELLKEPT_DATABASE_URL": "postgresql://database.invalid/other"},
        {"WELLKEPT_HOME": "other"},
        {"WELLKEPT_RATE_LIMIT": "invalid"},
        {"WELLKEPT_CAPTURE_EXCLUDE": "."},
    ],
    ids=lambda variables: next(iter(variables)),
)
def test_hook_with_other_settings_is_declined(listener, store, create_chat, shop, variables):
    chat = create_chat(shop)
    chat.log_message("user", DECISION)
    assert send_event(chat.build_event("Stop"), working_directory=shop, **variables) is None
    assert get_stored_messages(store) == []


@pytest.mark.sqlite
def test_server_whose_database_was_moved_declines(listener, create_chat, shop, home):
    (home / "wellkept.db").rename(home / "damaged")
    assert send_event(create_chat(shop).build_event("Stop")) is None


def test_declined_hook_reports_its_own_error(listener):
    assert "hook_event_name" in run_cli("hook", "--timeout", 120, stdin="{}").stderr


def test_briefing_for_a_hook_that_timed_out_is_given_with_the_next_prompt(store, create_chat, shop, monkeypatch):
    store.save(DECISION, memory_type="decision", project="shop")
    chat, connections = create_chat(shop), []
    answer_request, detect_project = responder.HookResponder.answer_request, responder.detect_project

    def record_connection(self, connection):
        connections.append(connection)
        answer_request(self, connection)

    def disconnect_and_detect_project(*arguments):
        connections[0].shutdown(socket.SHUT_RD)
        return detect_project(*arguments)

    monkeypatch.setattr(responder.HookResponder, "answer_request", record_connection)
    monkeypatch.setattr(responder, "detect_project", disconnect_and_detect_project)
    with serve_hooks(store.backend, store.backend.engine.settings):
        assert send_event(chat.build_event("SessionStart", source="startup")) is None
    assert DECISION in chat.send_prompt("Hi")


def test_suspended_server_is_skipped_and_gets_no_event(create_chat, shop):
    with create_silent_socket(os.getpid()) as server:
        assert send_event(create_chat(shop).build_event("Stop"), timeout=0.1) is None
        with server.accept()[0] as connection:
            assert connection.recv(1) == b""


def test_server_removes_its_socket_and_those_of_killed_servers(store):
    with subprocess.Popen(["true"]) as exited:
        pass
    with create_silent_socket(exited.pid):
        with serve_hooks(store.backend, store.backend.engine.settings):
            assert [path.name.rpartition("-")[2] for path in list_sockets()] == [str(os.getpid())]
        assert list_sockets() == []


def test_directory_that_other_users_can_enter_is_not_used(store, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(forwarding, "_SOCKET_ROOT", str(tmp_path))
    directory = Path(get_socket_directory(create=True))
    directory.chmod(0o755)
    with serve_hooks(store.backend, store.backend.engine.settings):
        assert list(directory.iterdir()) == []
    assert "mode 0700" in caplog.text
