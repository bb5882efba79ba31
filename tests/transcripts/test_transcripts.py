import json
import subprocess
import sys
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import sample_exports
from tests.support.clients import create_repository, run_cli_json
from tests.support.sample_exports import get_messages, write_json, write_log
from wellkept.transcripts.incremental_reader import read_new_messages
from wellkept.transcripts.markup import remove_elements
from wellkept.transcripts.session import Session, TransientState

pytestmark = pytest.mark.slow

LOGS = {
    "claude-code": (sample_exports.build_claude_code_log(), sample_exports.CLAUDE_CODE_MESSAGES),
    "codex": (sample_exports.build_codex_log(), sample_exports.CODEX_MESSAGES),
    "gemini": (sample_exports.GEMINI, sample_exports.GEMINI_MESSAGES),
}


def read_new_lines(path, session):
    return [line for lines in read_new_messages(path, session) for line in lines]


@pytest.mark.parametrize("client", LOGS)
def test_only_messages_are_imported_and_a_capture_adds_no_duplicates(store, tmp_path, client):
    entries, expected = LOGS[client]
    path = write_log(tmp_path / "log.jsonl", entries)
    with path.open("ab") as file:
        file.write('{"type": "user", "text": "é'.encode()[:-1])
    assert store.import_files(path).failed == 0
    assert get_messages(store, client) == expected
    captured = store.import_lines(read_new_lines(path, Session(client)))
    assert (captured.added, captured.problems, captured.known >= len(expected)) == (0, (), True)


@pytest.mark.parametrize("client", LOGS)
@given(cuts=st.lists(st.floats(0, 1), max_size=8))
def test_incremental_reads_equal_one_complete_read(tmp_path_factory, client, cuts):
    path = write_log(tmp_path_factory.mktemp("log") / "log.jsonl", LOGS[client][0])
    expected_lines, data = read_new_lines(path, Session(client)), path.read_bytes()
    session, lines = Session(client), []
    for cut in (*sorted(cuts), 1):
        path.write_bytes(data[: int(cut * len(data))])
        lines += read_new_lines(path, session)
        session = replace(session, transient=TransientState())
    assert lines == expected_lines != []


def test_older_formats_are_read(store, tmp_path):
    gemini = write_json(tmp_path / "chat.json", sample_exports.GEMINI[0] | {"messages": sample_exports.GEMINI[1:-1]})
    store.import_files(gemini, write_log(tmp_path / "flat.jsonl", sample_exports.CODEX_FLAT))
    assert get_messages(store, "gemini:g1") == sample_exports.GEMINI_MESSAGES
    assert get_messages(store, "codex:c0") == [("user", "Rename it"), ("Codex", "Renamed.")]
    assert store.import_lines(read_new_lines(gemini, Session("gemini"))).added == 0


def test_resumed_log_adds_only_its_new_messages(store, tmp_path):
    resumed = sample_exports.build_claude_code_log("s2")
    resumed.append(resumed[3] | {"uuid": "new", "timestamp": sample_exports.format_timestamp(30)})
    write_log(tmp_path / "logs" / "a.jsonl", sample_exports.build_claude_code_log("s1"))
    write_log(tmp_path / "logs" / "b.jsonl", resumed)
    assert store.import_files(tmp_path / "logs").added == 5
    assert get_messages(store, "claude-code:s2") == sample_exports.CLAUDE_CODE_MESSAGES[:1]


def test_repeat_with_new_ids_and_equal_time_and_text_is_stored_once(store, tmp_path):
    repeats = [
        entry | {"uuid": f"new-{index}"} for index, entry in enumerate(sample_exports.build_claude_code_log("s2"))
    ]
    repeats.append(repeats[3] | {"uuid": "later", "timestamp": sample_exports.format_timestamp(30)})
    store.import_files(write_log(tmp_path / "a.jsonl", sample_exports.build_claude_code_log("s1")))
    store.import_files(write_log(tmp_path / "b.jsonl", repeats))
    assert get_messages(store, "claude-code:s2") == sample_exports.CLAUDE_CODE_MESSAGES[:1]
    assert not any(line.get("extra") for line in store.export())


def test_log_goes_to_the_project_of_its_own_directory(tmp_path):
    our_repository = create_repository(tmp_path / "a" / "shop", "https://example.com/us/shop")
    other_repository = create_repository(tmp_path / "b" / "shop", "https://example.com/them/shop")
    write_log(tmp_path / "logs" / "shop" / "1.jsonl", sample_exports.build_claude_code_log(cwd=our_repository))
    write_log(tmp_path / "logs" / "z" / "2.jsonl", sample_exports.build_codex_log(cwd=other_repository))
    write_log(
        tmp_path / "logs" / "z" / "3.jsonl",
        [sample_exports.CODEX_FLAT[0] | {"cwd": "C:\\x"}, *sample_exports.CODEX_FLAT[1:]],
    )
    (tmp_path / "logs" / "shop" / "memory").mkdir()
    (tmp_path / "logs" / "shop" / "memory" / "Queue.md").write_text("RabbitMQ has three nodes", encoding="utf-8")
    run_cli_json("import", tmp_path / "logs", cwd=other_repository)
    channels = {c["channel_name"]: c.get("project") for c in run_cli_json("channels")["available_channels"]}
    assert (channels["Claude Code: Which queue do we use?"], channels["Codex: Rename it"]) == ("shop", "x")
    assert channels["Codex: go on"].startswith("shop-")
    assert [hit["project"] for hit in run_cli_json("recall", "RabbitMQ", cwd=our_repository)["memories"][:2]] == [
        "shop",
        "shop",
    ]
    assert run_cli_json("recall", '"RabbitMQ"', cwd=other_repository)["memories"] == []


def test_excluded_directory_is_imported_only_when_its_log_is_named(store, tmp_path):
    (marked := tmp_path / "marked").mkdir()
    (marked / ".wellkept-ignore").touch()
    log = write_log(tmp_path / "logs" / "1.jsonl", sample_exports.build_claude_code_log(cwd=marked / "inside"))
    write_log(tmp_path / "logs" / "2.jsonl", sample_exports.build_codex_log(cwd=tmp_path / "listed"))
    report = run_cli_json("import", tmp_path / "logs", env={"WELLKEPT_CAPTURE_EXCLUDE": str(tmp_path / "listed")})
    assert (report["added"], report["opted_out"]) == (0, 2)
    assert store.import_files(log).added == 4


def test_secret_in_a_first_prompt_stays_out_of_the_name(store, tmp_path):
    entry = sample_exports.build_claude_code_log()[3]
    entry["message"]["content"] = "Please use\0 this one for the deployment: ghp_" + "aB3xY9" * 6
    assert store.import_files(write_log(tmp_path / "log.jsonl", [entry])).added == 1
    assert store.import_lines([{"channel": "x", "channel_name": "ghp_" + "aB3xY9" * 6, "content": "Hi"}]).added == 1
    exported = json.dumps(list(store.export()))
    assert "Please use" in exported
    assert "aB3xY9" not in exported


def test_unclosed_private_tag_masks_the_rest_of_an_imported_prompt(store, tmp_path):
    entry = sample_exports.build_claude_code_log()[3]
    entry["message"]["content"] = "Book it. <private>My salary is 90k"
    store.import_files(write_log(tmp_path / "log.jsonl", [entry]))
    assert get_messages(store, "claude-code:s1") == [("user", "Book it. [masked private text]")]
    assert "salary" not in json.dumps(list(store.export()))


def test_unclosed_tag_is_preserved():
    assert remove_elements("What is <wellkept-memory> for? <a>x</a>", ["a"]) == "What is <wellkept-memory> for?"


def test_readers_import_no_slow_library():
    code = "import sys, wellkept.transcripts.incremental_reader; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"pydantic", "numpy", "ijson", "apsw"}.intersection(loaded)
