"""Injected system faults. Each gives a clear error message and loses no data."""

import os
import shutil
import socket
import subprocess
import sys

import apsw
import onnx
import pytest

import wellkept
from tests.support.clients import COMMAND, get_contents, get_ids, run_cli, run_cli_json
from training.sources import CUSTOM_MODEL
from wellkept.api.background import ClockJumpDetector
from wellkept.core import maintenance_tasks
from wellkept.embedding.model_files import fetch_model, find_model
from wellkept.settings import load_settings
from wellkept.storage.connect import open_database
from wellkept.storage.migrations import SCHEMA_DIRECTORY, apply_migrations, get_format_version

posix = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX limits and permissions")


def get_error_output(process):
    assert process.returncode == 1
    assert "Traceback" not in str(process.stderr)
    return str(process.stderr)


def list_saved_contents():
    return [hit["content"] for hit in run_cli_json("recall")["memories"]]


@pytest.fixture
def model_directory(tmp_path):
    files = find_model(CUSTOM_MODEL) or fetch_model(CUSTOM_MODEL)
    directory = tmp_path / "model"
    directory.mkdir()
    shutil.copy(files.weights, directory / "model.onnx")
    shutil.copy(files.tokenizer, directory)
    return directory


@pytest.mark.sqlite
@posix
def test_full_disk_is_reported_and_loses_nothing(home):
    import resource

    run_cli("save", "Saved before")
    size_limit = (home / "wellkept.db").stat().st_size
    process = subprocess.run(
        [*COMMAND, "offload"],
        input=os.urandom(size_limit).hex(),
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size_limit, size_limit)),
    )
    assert "disk is full" in get_error_output(process)
    run_cli("save", "Saved after")
    assert list_saved_contents() == ["Saved after", "Saved before"]


def run_with_mode(directory, mode, *args):
    # Permissions do not bind root unless it gives up the right to override them.
    prefix = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []
    directory.chmod(mode)
    try:
        return subprocess.run([*prefix, *COMMAND, *args], capture_output=True, text=True)
    finally:
        directory.chmod(0o700)


@pytest.mark.sqlite
@posix
def test_save_to_a_read_only_directory_is_refused(home):
    run_cli("save", "Saved before")
    assert "writable" in get_error_output(run_with_mode(home, 0o500, "save", "Refused"))
    assert list_saved_contents() == ["Saved before"]


@posix
@pytest.mark.sqlite
def test_unreadable_data_directory_is_not_treated_as_empty(home, tmp_path):
    home.mkdir()
    assert "Permission denied" in get_error_output(run_with_mode(home, 0, "backup", tmp_path / "copy"))


@posix
@pytest.mark.sqlite
def test_import_reports_an_unreadable_file(tmp_path):
    closed = tmp_path / "notes" / "closed"
    closed.mkdir(parents=True)
    (closed / "hidden.md").write_text("Out of reach")
    (closed.parent / "open.md").write_text("In reach")
    process = run_with_mode(closed, 0o400, "import", closed.parent)
    assert "hidden.md" in process.stdout + process.stderr
    assert list_saved_contents() == ["In reach"]


@pytest.mark.sqlite
@pytest.mark.parametrize("start", [0, 8192])
def test_damaged_database_is_reported_and_left_unchanged(home, start):
    run_cli("save", "Saved before")
    path = home / "wellkept.db"
    damaged = path.read_bytes()[:start].ljust(path.stat().st_size, b"\xa5")
    path.write_bytes(damaged)
    for args in (["recall", "saved"], ["save", "More"]):
        assert "damaged" in get_error_output(run_cli(*args, check=False))
    assert path.read_bytes() == damaged


@pytest.mark.sqlite
def test_store_of_a_newer_format_is_refused(home):
    run_cli("save", "Saved before")
    connection = apsw.Connection(str(home / "wellkept.db"))
    connection.execute("INSERT INTO migrations VALUES (99, 'future')")
    connection.close()
    before = (home / "wellkept.db").read_bytes()
    assert "format 99" in get_error_output(run_cli("save", "More", check=False))
    assert (home / "wellkept.db").read_bytes() == before


@pytest.mark.sqlite
def test_migration_that_fails_leaves_the_store_as_it_was(tmp_path):
    schema = shutil.copytree(SCHEMA_DIRECTORY, tmp_path / "schema")
    (schema / "9999_next").mkdir()
    step = schema / "9999_next" / "step.sql"
    step.write_text("CREATE TABLE later (a INTEGER); CREATE TABLE records (a INTEGER);")
    database = open_database(load_settings())

    def get_schema_state():
        with database.read_global() as tx:
            return get_format_version(tx), tx.has_table("later")

    version = get_schema_state()[0]
    with pytest.raises(apsw.SQLError):
        apply_migrations(database, schema)
    assert get_schema_state() == (version, False)
    step.write_text("CREATE TABLE later (a INTEGER);")
    apply_migrations(database, schema)
    assert get_schema_state() == (version + 1, True)
    database.close()


@pytest.mark.sqlite
def test_damaged_model_falls_back_to_term_search(model_directory):
    weights = model_directory / "model.onnx"
    weights.write_bytes(weights.read_bytes()[:1_000_000])
    env = {"WELLKEPT_MODEL": str(model_directory)}
    saved = run_cli_json("save", "The staging cluster is called marmot", env=env)
    assert saved["index_pending"]
    assert "damaged" in saved["message"]
    recalled = run_cli_json("recall", "marmot", env=env)
    assert [hit["id"] for hit in recalled["memories"]] == [saved["memory_id"]]
    assert "words only" in recalled["summary"]


def test_model_of_another_size_embeds_again_and_spaces_never_mix(store, model_directory, monkeypatch):
    model = onnx.load(model_directory / "model.onnx")
    output_name = model.graph.output.pop().name
    for name, value in (("from", 0), ("to", 256), ("axis", 2)):
        model.graph.initializer.append(onnx.helper.make_tensor(name, onnx.TensorProto.INT64, [1], [value]))
    model.graph.node.append(onnx.helper.make_node("Slice", [output_name, "from", "to", "axis"], ["narrow"]))
    model.graph.output.append(onnx.helper.make_tensor_value_info("narrow", onnx.TensorProto.FLOAT, None))
    onnx.save(model, model_directory / "model.onnx")

    store.save("The user is allergic to peanuts")
    monkeypatch.setenv("WELLKEPT_MODEL", str(model_directory))
    with wellkept.open() as narrow:
        narrow.save("Our puppy needs a walk each morning")
        for opened in (narrow, store, narrow):
            assert get_contents(opened.recall("nut intolerance"))[0] == "The user is allergic to peanuts"
            assert get_contents(opened.recall("dog exercise"))[0] == "Our puppy needs a walk each morning"


def test_clock_jump_keeps_order_and_importance_valid(store, clock):
    thirty = store.save("The API timeout is 30 seconds").memory_id
    temporary = store.save("Parking spot 14", memory_type="temp").memory_id
    clock.advance(days=-400)
    sixty = store.save("The API timeout is 60 seconds").memory_id
    assert get_ids(store.recall("API timeout")) == [sixty, thirty]
    assert all(0 <= hit.importance <= 1 for hit in store.recall(mode="important").memories)
    clock.advance(days=40_000)
    assert get_ids(store.recall("API timeout")) == [sixty, thirty]
    clock.advance(days=-39_600)
    assert get_ids(store.recall("parking spot")) == [temporary]


def test_reindex_embeds_what_was_saved_while_the_download_failed(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        env = {"HF_HUB_CACHE": str(tmp_path / "empty"), "HF_ENDPOINT": f"http://127.0.0.1:{closed.getsockname()[1]}"}
        process = run_cli("save", "The user is allergic to peanuts", env=env)
    assert "could not be fetched" in process.stdout
    assert "Retrying" not in process.stderr
    run_cli("reindex")
    assert run_cli_json("recall", "nut intolerance")["total_found"] == 1


def test_clock_that_starts_or_jumps_far_ahead_erases_nothing_for_an_hour(store, clock):
    ctx, jump_detector = store.backend.create_context(), ClockJumpDetector()
    lasting = store.save("The gate code holds all month", expires_in=30 * 86_400)
    store.save("The door code holds for a second", expires_in=1)

    def erase_expired(monotonic, **offset):
        clock.advance(**offset)
        return maintenance_tasks.erase_expired_records(
            ctx, jump_detector.get_earliest_erasable_expiry(ctx.engine.now(), monotonic)
        )

    assert [erase_expired(0, days=400), erase_expired(2, days=-400, seconds=2), erase_expired(5000, days=31)] == [
        0,
        1,
        0,
    ]
    clock.advance(days=-31)
    assert store.get(lasting.memory_id).content == "The gate code holds all month"
    assert erase_expired(8601, days=31, seconds=3601) == 1
