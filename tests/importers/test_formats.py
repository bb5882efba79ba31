import json
import zipfile
from unittest.mock import ANY

import pytest

from tests.support import sample_exports
from tests.support.clients import run_cli, run_cli_json, write_jsonl
from tests.support.sample_exports import create_zip, get_messages, write_json
from tests.support.server_process import run_server
from wellkept.batching import split_into_batches
from wellkept.importers import batch_loader, json_stream, sources

pytestmark = pytest.mark.slow

DOCUMENTS = {
    "Trip": ([sample_exports.build_chatgpt_conversation()], sample_exports.CHATGPT_MESSAGES),
    "Bread": ([sample_exports.CLAUDE_AI], sample_exports.CLAUDE_AI_MESSAGES),
    "lasers": (sample_exports.DISCORD, sample_exports.DISCORD_MESSAGES),
}


def get_memories_by_ref(store):
    return {line["ref"]: line for line in store.export() if "ref" in line}


@pytest.mark.parametrize("name", DOCUMENTS)
def test_export_is_detected_by_content_and_its_zip_adds_nothing(store, tmp_path, name):
    value, expected = DOCUMENTS[name]
    path = write_json(tmp_path / "export" / "conversations.json", value)
    write_json(tmp_path / "export" / "user.json", {"email": "ana@example.com"})
    assert store.import_files(path).failed == 0
    assert get_messages(store, name) == expected
    second_report = store.import_files(create_zip(tmp_path / "export"))
    assert (second_report.added, second_report.known, second_report.ignored, second_report.failed) == (
        0,
        len(expected),
        1,
        0,
    )


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", DOCUMENTS)
def test_export_in_another_encoding_reads_the_same(store, tmp_path, name, encoding):
    value, expected = DOCUMENTS[name]
    value = value[0] if isinstance(value, list) else dict(reversed(value.items()))
    (tmp_path / "x.txt").write_text(json.dumps(value, ensure_ascii=False), encoding=encoding)
    assert store.import_files(tmp_path / "x.txt", defer_embed=True).failed == 0
    assert get_messages(store, name) == expected


def test_chatgpt_tree_without_a_current_node_or_with_a_cycle(store, tmp_path):
    headless, cyclic = (
        sample_exports.build_chatgpt_conversation("a") | {"current_node": None},
        sample_exports.build_chatgpt_conversation("b"),
    )
    cyclic["create_time"] *= 1000
    cyclic["mapping"]["root"]["parent"] = "answer"
    cyclic["mapping"]["ask"]["message"]["content"]["parts"] = ["Half \ude00 of 😀 \\ud83d"]
    store.import_files(write_json(tmp_path / "c.json", [headless, cyclic]))
    assert get_messages(store, "chatgpt:a")[-1] == ("ChatGPT", "Try Oslo.")
    assert get_messages(store, "chatgpt:b") == [
        ("user", "Half \ufffd of 😀 \\ud83d"),
        sample_exports.CHATGPT_MESSAGES[1],
    ]
    assert store.channels("chatgpt:b").messages[0].timestamp.isoformat() == "2026-03-01T09:30:00+00:00"


def test_uploads_in_a_chat_export_are_not_notes(store, tmp_path):
    write_json(tmp_path / "export" / "conversations-000.json", [sample_exports.build_chatgpt_conversation()])
    (tmp_path / "export" / "file-1-README.md").write_text("Somebody's upload", encoding="utf-8")
    assert store.import_files(create_zip(tmp_path / "export")).added == 2


def test_slack_directory_zip_and_single_day_agree(store, tmp_path):
    directory = sample_exports.write_slack_export(tmp_path / "slack")
    assert store.import_files(create_zip(directory)).failed == 0
    assert get_messages(store, "#général") == sample_exports.SLACK_MESSAGES
    assert get_messages(store, "Ana Sá, bo") == [("bo", "Psst")]
    assert store.import_files(directory, directory / "général", directory / "général" / "2026-03-01.json").added == 0
    assert get_memories_by_ref(store)["1772357401.000200"]["timestamp"] == "2026-03-01T09:30:01.000200Z"


def test_error_names_the_corrupted_slack_listing(store, tmp_path):
    (sample_exports.write_slack_export(tmp_path / "slack") / "users.json").write_text('[{"id": "U1"', encoding="utf-8")
    assert "users.json" in store.import_files(tmp_path / "slack").problems[0].message


def test_graph_merges_repeated_names_and_keeps_dangling_relations(store, tmp_path):
    path = write_jsonl(tmp_path / "memory.json", sample_exports.GRAPH)
    assert (store.import_files(path).added, store.import_files(path).added) == (3, 0)
    memories = get_memories_by_ref(store)
    assert memories["Ana"]["content"] == "Ana (person)\n- Speaks Greek\n- Rows\n- Ana works at Acme\n- Ana knows Nobody"
    assert [link["target_id"] for link in memories["Acme"]["links"]] == [memories["Ana"]["id"]]
    assert memories["Lab"]["links"] == [
        {"target_id": memories["Acme"]["id"], "relation_type": "part_of", "changed_at": ANY}
    ]
    write_jsonl(path, [*sample_exports.GRAPH, {"type": "entity", "name": "Acme", "observations": ["Makes anvils"]}])
    report = store.import_files(path)
    assert (report.added, report.revised, store.get(memories["Acme"]["id"]).version) == (0, 1, 2)


def test_mem0_keeps_times_and_follows_changes(store, tmp_path):
    assert store.import_files(write_json(tmp_path / "a.json", sample_exports.MEM0)).added == 2
    first = get_memories_by_ref(store)["m1"]
    assert (first["timestamp"], first["tags"]) == ("2026-03-01T09:30:00.500000Z", ["health"])
    assert first["extra"] == {"n": 1.5, "user_id": "ana"}
    changed = sample_exports.MEM0["results"][0] | {
        "memory": "Is allergic to all nuts",
        "updated_at": "2026-04-01T00:00:00Z",
    }
    assert store.import_files(write_json(tmp_path / "b.json", [changed]), tmp_path / "a.json").revised == 1
    assert store.get(first["id"]).content == "Is allergic to all nuts"


def test_mem0_item_without_text_fails_alone(store, tmp_path):
    path = write_json(tmp_path / "a.json", {"results": [{"id": "m0"}, *sample_exports.MEM0["results"]]})
    report = store.import_files(path)
    assert (report.added, [problem.item for problem in report.problems]) == (2, [1])


def test_invalid_paths_are_reported_and_the_others_imported(tmp_path):
    (tmp_path / "empty").mkdir()
    (tmp_path / "a.html").write_text("<p>Ana</p>\n", encoding="utf-8")
    (tmp_path / "cut.zip").write_bytes(
        create_zip(sample_exports.write_slack_export(tmp_path / "slack")).read_bytes()[:200]
    )
    write_json(tmp_path / "other.json", {"results": [{"score": 1}]})
    (tmp_path / "native.txt").write_text('{"content": "cut\n{"content": "Good"}\n', encoding="utf-8")
    names = ["missing", "empty", "a.html", "other.json", "cut.zip", "native.txt"]
    done = run_cli("import", *(tmp_path / name for name in names), "--defer-embed", check=False)
    problems = done.stderr.splitlines()
    assert (done.returncode, done.stdout.split(";")[0], len(problems)) == (1, "Added 1 record", 6)
    assert "No such file" in problems[0]
    assert all("ChatGPT" in problem and "mem0" in problem for problem in problems[1:4])
    assert "Download it again" in problems[4]
    assert "native.txt, line 1: The line is not valid JSON" in problems[5]


def test_syntax_error_at_the_start_of_a_json_file_is_named(store, tmp_path):
    path = sample_exports.write_file(tmp_path / "a.json", '// My export\n[{"mapping": {}}]')
    assert "is not valid JSON" in store.import_files(path).problems[0].message


def test_truncated_export_imports_its_complete_conversations_and_resumes(store, tmp_path):
    path = write_json(
        tmp_path / "c.json",
        [sample_exports.build_chatgpt_conversation("a"), 7, sample_exports.build_chatgpt_conversation("b")],
    )
    complete_bytes = path.read_bytes()
    path.write_bytes(complete_bytes[:-200])
    report = store.import_files(path)
    assert (report.added, [problem.item for problem in report.problems]) == (2, [2, None])
    path.write_bytes(complete_bytes)
    assert store.import_files(path).added == 2


def test_interrupted_import_resumes_and_reports_progress(store, tmp_path):
    path = write_jsonl(tmp_path / "a.jsonl", [{"channel": "c", "content": "ok " * 30}] * 600)

    def interrupt(done, total):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        store.import_files(path, defer_embed=True, progress=interrupt)
    steps = []
    report = store.import_files(path, defer_embed=True, progress=lambda done, total: steps.append(done / total))
    assert (report.known, report.added) == (batch_loader.BATCH_LINES, 600 - batch_loader.BATCH_LINES)
    assert 0 < steps[0] < steps[1] < steps[2] == 1


def test_project_option_does_not_override_the_project_of_a_line(store, tmp_path):
    lines = [{"content": "A", "ref": "a"}, {"content": "B", "ref": "b", "tags": ["project:own"]}]
    paths = write_jsonl(tmp_path / "a.jsonl", lines), write_json(tmp_path / "d.json", sample_exports.DISCORD)
    assert run_cli_json("import", *paths, "--project", "Shop", "--defer-embed")["pending"] == 6
    assert [get_memories_by_ref(store)[ref]["project"] for ref in ("a", "b", "11")] == ["shop", "own", "shop"]
    assert "cannot name a project" in run_cli("import", *paths, "--project", "*", check=False).stderr


def test_import_reaches_a_server(tmp_path):
    lines = [{"channel": "big", "content": "word " * 400_000}, {"content": "A", "importance": float("nan")}]
    paths = write_jsonl(tmp_path / "a.jsonl", lines), write_jsonl(tmp_path / "graph.json", sample_exports.GRAPH)
    with run_server() as server, server.open_store(server.key) as remote:
        report = run_cli_json("import", *paths, "--defer-embed", env=server.get_environment(server.key), check=False)
        assert (report["added"], [problem["line"] for problem in report["problems"]]) == (4, [2])
        assert get_memories_by_ref(remote)["Lab"]["links"][0]["relation_type"] == "part_of"


def test_input_over_a_limit_is_rejected(store, tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "FREE_EXPANSION_BYTES", 10_000)
    monkeypatch.setattr(json_stream, "MAX_ITEM_CHARACTERS", 200_000)
    with zipfile.ZipFile(tmp_path / "bomb.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.json", " " * 1_000_000)
    (tmp_path / "deep.json").write_text('[{"mapping": {"a": ' + "[" * 100_000, encoding="utf-8")
    write_json(tmp_path / "long.json", [{"mapping": {"a": "x" * 400_000}}])
    report = store.import_files(*(tmp_path / name for name in ("bomb.zip", "deep.json", "long.json")))
    for problem, cause in zip(report.problems, ["expands", "nested", "over 200,000"], strict=True):
        assert cause in problem.message


def test_large_line_gets_a_batch_of_its_own():
    assert list(split_into_batches(enumerate([10, 100, 10, 10, 10]), 2, 100)) == [[0], [1], [2, 3], [4]]


def test_one_long_message_reports_progress_while_it_is_embedded(store, tmp_path, monkeypatch):
    monkeypatch.setattr("wellkept.core.indexing._ENCODING_BATCH_SIZE", 1)
    path = write_jsonl(tmp_path / "a.jsonl", [{"channel": "c", "content": "Otters hold hands. " * 200}])
    steps = []
    store.import_files(path, progress=lambda done, total: steps.append(done / total))
    assert 0 < steps[0] < steps[1] <= steps[-1] == 1
