"""Keys and identifiers that format 1 stored keep matching, although deduplication and masking have changed."""

import shutil
import uuid
from contextlib import closing
from functools import partial

import pytest

import wellkept
from wellkept.core.digests import compute_digest, compute_message_digest
from wellkept.maintenance.secret_repair import find_secrets
from wellkept.settings import load_settings
from wellkept.storage import connect
from wellkept.storage.import_digests import add_digests
from wellkept.storage.migrations import SCHEMA_DIRECTORY, apply_migrations

CODE = "if ready:\n    start()"
LABELLED_ID = "db-password:" + "Xy7kq9Zp"  # Format 1 did not mask labelled secrets.
LABELLED_TEXT = "DB_PASSWORD=" + "Xy7kq9Zp"
INSERT_MEMORY = """
    INSERT INTO records (namespace, seq, id, kind, type, tags, importance, topic_key, channel_id, version, support,
        done, created_at, updated_at, stated_at, visibility, burn_after_read, content_key, extra, content)
    VALUES (:namespace, :seq, :id, 'memory', 'fact', '[]', 0.6, :topic_key, :channel_id, 1, 1,
            0, 1, 1, 1, 'private', :burn_after_read, :content_key, :extra, :content)"""


def insert_memory(tx, content, topic_key=None, channel_id=None, extra="{}", burn_after_read=0):
    seq = tx.allocate_seqs()
    tx.execute(
        INSERT_MEMORY,
        seq=seq,
        id=str(uuid.UUID(int=seq << 96)),
        content_key=None if burn_after_read else compute_digest("fact", "", topic_key or "", " ".join(content.split())),
        content=content,
        topic_key=topic_key,
        channel_id=channel_id,
        extra=extra,
        burn_after_read=burn_after_read,
    )
    return seq


@pytest.fixture
def store(tmp_path, monkeypatch):
    shutil.copytree(SCHEMA_DIRECTORY / "0001_initial", tmp_path / "schema" / "0001_initial")
    with monkeypatch.context() as patch:
        patch.setattr(connect, "apply_migrations", partial(apply_migrations, schema=tmp_path / "schema"))
        database = connect.open_database(load_settings())
    with closing(database), database.write_transaction("default", 0) as tx:
        insert_memory(tx, "Once only", burn_after_read=1)
        seq = insert_memory(tx, CODE, extra='{"user":"dave"}')
        add_digests(
            tx, [(compute_digest("memory", None, "fact", None, None, None, None, (), "if ready: start()"), seq)]
        )
        insert_memory(tx, LABELLED_TEXT, topic_key=LABELLED_ID, channel_id=f"{LABELLED_ID}2")
        tx.execute("INSERT INTO channels VALUES (:namespace, :id, :id, NULL, 1, NULL)", id=LABELLED_ID)
        digest = compute_message_digest("ops", LABELLED_TEXT, ref=None, sender=None, timestamp=None, occurrence=0)
        add_digests(tx, [(digest, tx.allocate_seqs())])
    with wellkept.open() as opened:
        yield opened


def test_indented_memory_is_corroborated_only_with_its_indentation(store):
    assert [store.save(content).action for content in (CODE, CODE.replace("    ", ""))] == ["corroborated", "created"]


@pytest.mark.parametrize(("user", "expected"), [("dave", 0), ("erin", 1)])
def test_imported_line_is_known_only_with_its_extra(store, user, expected):
    assert store.import_lines([{"content": CODE, "extra": {"user": user}}]).added == expected
    assert store.get("00000002").support == 1


def test_purged_message_with_a_labelled_secret_is_not_imported_again(store):
    assert store.import_lines([{"channel": "ops", "content": LABELLED_TEXT}]).added == 0


def test_unmasked_topic_key_is_revised(store):
    assert store.save("Rotated", topic_key=LABELLED_ID).action == "revised"


def test_unmasked_channel_gets_new_messages(store):
    store.append(LABELLED_ID, "One")
    store.import_lines([{"channel": LABELLED_ID, "content": "Two"}])
    assert [message.content for message in store.channels(LABELLED_ID).messages] == ["One", "Two"]


def test_unmasked_channel_id_of_a_memory_is_a_filter(store):
    assert len(store.recall(mode="recent", channel=f"{LABELLED_ID}2").memories) == 1


def test_own_export_with_unmasked_text_changes_nothing(store):
    expected = list(store.export())
    result = store.import_lines(expected)
    assert (result.added, result.revised, list(store.export())) == (0, 0, expected)


def test_unencrypted_burn_memory_is_read(store):
    assert store.get("00000001").content == "Once only"


def test_unencrypted_burn_memory_without_a_secret_is_no_finding_of_doctor(store):
    findings = find_secrets(store.backend.create_context())
    assert findings.record_ids and 1 not in findings.record_ids
