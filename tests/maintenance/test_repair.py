"""`doctor` finds leaks that format 1 stored, and `doctor --repair` removes them."""

import json
from contextlib import contextmanager

import pytest

import wellkept
from tests.support.clients import create_repository, get_contents, run_cli
from tests.support.memory_files import add_file
from tests.support.sample_exports import build_claude_code_log, write_log
from wellkept.maintenance.repair import check_leaks, repair_leaks
from wellkept.storage import runs
from wellkept.storage.migrations import list_shared_tables
from wellkept.text.secrets import Masker

SECRET = "xy7kq9zp" + "w3rt"
LABELLED = f"db_password={SECRET}"


@pytest.fixture
def unmasked(monkeypatch):
    """Within the block, secrets are stored as format 1 stored them."""

    @contextmanager
    def disable_masking():
        with monkeypatch.context() as patch:
            patch.setattr(Masker, "text", lambda _self, text, **_: text)
            patch.setattr(Masker, "json", lambda _self, value: value)
            yield

    return disable_masking


def list_fault_subjects(store):
    return [check.subject for check in check_leaks(store.backend.engine)]


def repair(store, **client_directories):
    list(repair_leaks(store.backend.engine, None, client_directories))
    assert list_fault_subjects(store) == []


def find_copies(store, home, text=SECRET):
    with store.backend.engine.database.read_global() as tx:
        tables = [table for table in list_shared_tables() if text in str(tx.fetch_rows(f"SELECT * FROM {table}"))]
    paths = [path for path in home.rglob("*") if path.is_file()]
    return tables + [path for path in paths if text in path.name or text.encode() in path.read_bytes()]


def add_run(store):
    with store.backend.create_context().write_transaction() as tx:
        runs.insert_run(tx, runs.Run(id="a" * 8, kind="worker", task=LABELLED, started_at=1, deadline=2, ended_at=2))


WRITES = {
    "content": lambda store: store.save(LABELLED, visibility="public"),
    "title": lambda store: store.save("Staging", title=LABELLED),
    "tag": lambda store: store.save("Staging", tags=[LABELLED]),
    "extra": lambda store: store.save("Staging", extra={"password": SECRET}),
    "topic_key": lambda store: store.save("Staging", topic_key=LABELLED),
    "project": lambda store: store.append("dev", "Hello", project=LABELLED),
    "version": lambda store: store.update(store.save(LABELLED).memory_id, content="Edited out"),
    "deleted": lambda store: store.delete(store.save(LABELLED).memory_id, reason=LABELLED),
    "offload": lambda store: store.offload(f"{LABELLED}\n" + "A line of a log\n" * 100),
    "message": lambda store: store.append("dev", LABELLED, sender=LABELLED, ref=LABELLED),
    "channel id": lambda store: store.append(LABELLED, "Hello"),
    "channel name": lambda store: store.append("dev", "Hello", channel_name=f"Codex: {LABELLED}"),
    "run": add_run,
}


def test_secret_in_any_field_is_found_and_leaves_no_copy(store, unmasked, home):
    assert list_fault_subjects(store) == []
    for name, write in WRITES.items():
        with unmasked():
            write(store)
        assert find_copies(store, home) and list_fault_subjects(store) == ["secrets"], name
        repair(store)
        assert find_copies(store, home) == [], name


def test_repair_keeps_the_rest_of_the_text_and_its_identity(store, unmasked):
    line = {"channel": LABELLED, "ref": "1", "content": f"Walruses log in with {LABELLED}"}
    with unmasked():
        saved = store.save(f"Otters log in with {LABELLED}", topic_key=LABELLED)
        store.import_lines([line])
    repair(store)
    memory = store.get(saved.memory_id)
    assert (memory.content, memory.version) == ("Otters log in with db_password=[masked password]", 1)
    assert get_contents(store.recall("otters"))[0] == memory.content
    assert len(store.channels(LABELLED).messages) == 1
    assert store.import_lines([line]).added == 0
    assert store.save("Otters use keys now", topic_key=LABELLED).memory_id == saved.memory_id


def test_channel_name_that_ends_inside_a_secret_is_repaired(store, unmasked, home):
    start = f"Connect to postgres://app:{SECRET}"
    with unmasked():
        store.append("dev", f"{start}@db/shop and check the locks", channel_name=f"Codex: {start}…")
    repair(store)
    assert find_copies(store, home) == []


@pytest.mark.sqlite
def test_users_own_file_is_not_changed(store, unmasked, home):
    add_file(home, "default/note.md", f"---\ntitle: {LABELLED}\npassword: {SECRET}\n---\nUse {LABELLED} # mine\n")
    with unmasked():
        store.reindex()
    path = home / "memories" / "default" / "note.md"
    data = path.read_bytes()
    repair(store)
    store.reindex()
    assert path.read_bytes() == data
    assert find_copies(store, home) == [path]


def recall_walruses(directory):
    with wellkept.open(directory=directory) as store:
        return get_contents(store.recall("walrus"))


def test_global_captures_move_to_their_directories_or_to_their_own_project(store, home, tmp_path):
    shop, notes, other = create_repository(tmp_path / "shop"), tmp_path / "notes", create_repository(tmp_path / "other")
    notes.mkdir()
    for session_id in ("tracked", "logged", "unknown"):
        store.import_lines([{"channel": f"claude-code:{session_id}", "content": f"The walrus is {session_id}"}])
    store.import_lines([{"content": "A walrus fact", "channel_id": "claude-code:tracked", "source": "distilled"}])
    (home / "hooks" / "store").mkdir(parents=True)
    session = {"client": "claude-code", "id": "tracked", "directory": str(shop), "title": ""}
    (home / "hooks" / "store" / "state.json").write_text(json.dumps({"session": session}), encoding="utf-8")
    (tmp_path / "claude").mkdir()
    write_log(tmp_path / "claude" / "logged.jsonl", build_claude_code_log("logged", str(notes)))
    assert list_fault_subjects(store) == ["captures"] and len(recall_walruses(other)) > 1

    repair(store, **{"claude-code": tmp_path / "claude"})
    assert recall_walruses(other) == []
    assert sorted(recall_walruses(shop)) == ["A walrus fact", "The walrus is tracked"]
    projects = {channel.channel_id: channel.project for channel in store.channels().available_channels}
    assert projects == {
        "claude-code:tracked": "shop",
        "claude-code:logged": "notes",
        "claude-code:unknown": "claude-code-unknown",
    }


@pytest.mark.sqlite
def test_doctor_offers_the_repair_without_quoting_the_secret(store, unmasked):
    with unmasked():
        memory_id = store.save(LABELLED).memory_id
    diagnosis = run_cli("doctor", check=False)
    assert diagnosis.returncode == 1 and SECRET not in diagnosis.stdout
    assert memory_id[:8] in diagnosis.stdout and "doctor --repair" in diagnosis.stdout
    assert "Masked secrets in" in run_cli("doctor", "--repair").stdout
