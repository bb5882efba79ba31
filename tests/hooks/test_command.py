import os
import shlex
import subprocess
import sys

import pytest

from tests.hooks.samples import DECISION, QUESTION, get_stored_messages
from tests.support.clients import COMMAND, run_cli

pytestmark = pytest.mark.slow

START = '{"hook_event_name": "SessionStart", "session_id": "../../x"}'


@pytest.mark.parametrize(
    ("args", "stdin", "env"),
    [
        ([], b"", {}),
        ([], b"\xff\xfe{", {}),
        ([], "[" * 100_000, {}),
        ([], '{"hook_event_name": "Stop", "transcript_path": "/no/such/file", "cwd": 5}', {}),
        ([], '{"hook_event_name": "UserPromptSubmit", "prompt": "\\ud83d queue", "cwd": "\\u0000"}', {}),
        ([], '{"hook_event_name": "Notification"}', {}),
        (["--timeout", "soon"], START, {}),
        (["--home"], START, {}),
        (["--unknown", "extra"], START, {}),
        ([], START, {"WELLKEPT_RATE_LIMIT": "many"}),
        ([], START, {"WELLKEPT_API_KEY": "wk_unknown"}),
        ([], START, {"WELLKEPT_HOME": __file__}),
    ],
    ids=lambda value: str(value)[:30],
)
def test_invalid_input_exits_0_without_output(args, stdin, env):
    result = run_cli("hook", *args, stdin=stdin, env=env)
    assert result.stdout == ""
    assert "Traceback" not in result.stderr


def test_locked_store_is_not_waited_for_and_loses_no_message(create_chat, shop, store):
    chat = create_chat(shop)
    chat.log_message("user", DECISION)
    with store.backend.create_context().write_transaction():
        result = run_cli("hook", "--timeout", 120, stdin=chat.build_event("Stop"))
    assert "Timed out" not in result.stderr
    assert get_stored_messages(store) == []
    create_chat(shop).send_session_start()
    assert get_stored_messages(store) == [DECISION]


@pytest.mark.sqlite
def test_corrupt_store_is_reported_on_stderr_only(create_chat, shop, home):
    home.mkdir(exist_ok=True)
    (home / "wellkept.db").write_bytes(b"not a database" * 1000)
    result = run_cli("hook", "--timeout", 120, stdin=create_chat(shop).build_event("SessionStart"))
    assert (result.stdout, "damaged" in result.stderr) == ("", True)


def test_brief_command_stores_a_turn_without_a_stop_event(create_chat, shop, store):
    chat = create_chat(shop)
    chat.send_prompt("Hi")
    chat.log_message("user", DECISION)
    run_cli("brief", cwd=shop)
    assert get_stored_messages(store) == [DECISION]


@pytest.mark.skipif(sys.platform != "linux", reason="names a shell process after Codex")
@pytest.mark.parametrize(("session_value", "server_value", "expected"), [("false", "", []), ("", "false", ["Hi"])])
def test_codex_session_and_not_its_background_server_decides_capture(
    create_chat, shop, store, tmp_path, session_value, server_value, expected
):
    chat = create_chat(shop, "codex")
    chat.log = chat.log.rename(chat.log.with_name("rollout-1.jsonl"))
    chat.log_message("user", "Hi")
    (codex := tmp_path / "codex").symlink_to("/bin/sh")
    session_environment = os.environ | {"WELLKEPT_CAPTURE": session_value}
    with subprocess.Popen([codex, "-c", "read line"], stdin=subprocess.PIPE, cwd=shop, env=session_environment):
        subprocess.run(
            [codex, "-c", f"{shlex.join(COMMAND)} hook --timeout 120; true", "app-server", "--listen"],
            input=chat.build_event("Stop").encode(),
            env=os.environ | {"WELLKEPT_CAPTURE": server_value},
        )
    assert get_stored_messages(store) == expected


def test_timeout_applies_to_input_that_never_ends():
    with subprocess.Popen([*COMMAND, "hook", "--timeout", "0.2"], stdin=subprocess.PIPE) as process:
        assert process.wait() == 0


def test_missing_model_is_not_downloaded_and_reminders_use_words(create_chat, shop, tmp_path):
    create_chat(shop, uses_command=True).complete_turn(DECISION)
    chat = create_chat(shop, uses_command=True, HF_HUB_CACHE=str(tmp_path / "no models"))
    assert DECISION in chat.send_prompt(QUESTION)
    assert not (tmp_path / "no models").exists()


def test_hook_imports_no_server_or_terminal_library(create_chat, shop):
    event = create_chat(shop).build_event("UserPromptSubmit", prompt=QUESTION).encode()
    command = [sys.executable, "-X", "importtime", "-m", "wellkept", "hook", "--timeout", "120"]
    report = subprocess.run(command, input=event, capture_output=True).stderr.decode()
    imported = {line.rpartition("|")[2].strip() for line in report.splitlines()}
    assert "onnxruntime" in imported
    assert not imported & {"mcp", "rich", "starlette", "httpx2", "pydantic_ai"}
