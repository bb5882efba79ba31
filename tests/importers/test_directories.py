import bz2
import gzip
import io
import lzma
import zipfile
from compression import zstd

import pytest

from tests.support.clients import create_repository
from tests.support.hook_simulator import HookSimulator
from tests.support.sample_exports import create_zip, list_contents, write_file
from wellkept.importers import archives, sources

pytestmark = pytest.mark.slow


def write_named_files(root, *names):
    """Each file holds its own name."""
    for name in names:
        write_file(root / name, name)


def wrap_in_zips(name, data, depth):
    for _ in range(depth):
        with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(name, data)
        name, data = "inner.zip", buffer.getvalue()
    return data


@pytest.mark.parametrize("is_zipped", [False, True])
def test_every_file_is_imported_or_counted(store, tmp_path, is_zipped):
    imported = ["a.md", "b.org", "c.txt", "logseq/notes.md"]
    skipped = [".claude/memory/MEMORY.md", ".env", "logseq/bak/a.md", "node_modules/x/a.md", "a.png", "a.csv", "a.json"]
    write_named_files(tmp_path / "vault", *imported, *skipped, "requirements.txt")
    report = store.import_files(create_zip(tmp_path / "vault") if is_zipped else tmp_path / "vault", defer_embed=True)
    assert (list_contents(store), report.ignored, report.failed) == (imported, len(skipped) + 1, 0)
    assert "8 files passed over (" in report.markdown()
    assert report.ignored_by_reason["hidden"] == 2


def test_links_that_are_not_followed_are_counted(store, tmp_path):
    write_named_files(tmp_path, "vault/a.md", "elsewhere/b.md")
    (tmp_path / "vault" / "directory").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "vault" / "dangling.md").symlink_to(tmp_path / "missing")
    assert store.import_files(tmp_path / "vault", defer_embed=True).ignored_by_reason == {"links or special files": 2}


@pytest.fixture
def repository(tmp_path):
    root = create_repository(tmp_path / "shop")
    write_file(root / ".gitignore", "venv/\n*.draft.md\n/build\n!\n")
    write_file(root / "docs" / ".gitignore", "!keep.draft.md\nlocal.md\n")
    write_file(root / ".git" / "info" / "exclude", "scratch.md\n")
    write_named_files(root, "local.md", "venv/lib/a.md", "build/a.md", "scratch.md", "docs/build/a.md")
    write_named_files(root, "docs/a.draft.md", "docs/keep.draft.md", "docs/local.md")
    return root


def test_files_that_git_ignores_are_left_out(store, repository):
    assert store.import_files(repository, defer_embed=True).ignored_by_reason["ignored by git"] == 5
    assert list_contents(store) == ["docs/build/a.md", "docs/keep.draft.md", "local.md"]


def test_ignore_rules_of_parent_directories_apply(store, repository):
    store.import_files(repository / "docs", defer_embed=True)
    assert list_contents(store) == ["docs/build/a.md", "docs/keep.draft.md"]


def test_ignored_path_is_imported_when_named(store, repository):
    store.import_files(repository / "build", repository / "scratch.md", defer_embed=True)
    assert list_contents(store) == ["build/a.md", "scratch.md"]


def test_virtual_environment_is_left_out_without_git(store, tmp_path):
    write_named_files(tmp_path / "notes", "a.md", "env/pyvenv.cfg", "env/README.md")
    assert store.import_files(tmp_path / "notes", defer_embed=True).added == 1


@pytest.mark.parametrize(("suffix", "module"), [("zst", zstd), ("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_compressed_file_is_imported(store, tmp_path, suffix, module):
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs" / f"a.jsonl.{suffix}").write_bytes(module.compress(b'{"content": "Packed"}\n'))
    store.import_files(tmp_path / "logs", defer_embed=True)
    assert list_contents(store) == ["Packed"]


@pytest.mark.parametrize("suffix", ["zst", "gz", "bz2", "xz"])
def test_corrupted_compressed_file_is_reported(store, tmp_path, suffix):
    assert (
        "cannot be read"
        in store.import_files(write_file(tmp_path / f"a.jsonl.{suffix}", "junk" * 9)).problems[0].message
    )


def test_nested_zips_are_read_up_to_the_limit(store, tmp_path):
    (tmp_path / "a.zip").write_bytes(wrap_in_zips("a.md", "Deep", archives.MAX_ARCHIVE_DEPTH))
    (tmp_path / "b.zip").write_bytes(wrap_in_zips("b.md", "Too deep", archives.MAX_ARCHIVE_DEPTH + 1))
    report = store.import_files(tmp_path / "a.zip", tmp_path / "b.zip", defer_embed=True)
    assert (list_contents(store), report.ignored) == (["Deep"], 1)
    assert f"nested more than {archives.MAX_ARCHIVE_DEPTH} deep" in report.problems[0].message


@pytest.mark.parametrize("name", ["a.zip", "a.json.gz"])
def test_expansion_limit_covers_the_outermost_archive(store, tmp_path, monkeypatch, name):
    monkeypatch.setattr(sources, "FREE_EXPANSION_BYTES", 10_000)
    data = b" " * 5_000_000
    (tmp_path / name).write_bytes(wrap_in_zips("a.json", data, 2) if name == "a.zip" else gzip.compress(data))
    assert "expands to more than" in store.import_files(tmp_path / name).problems[0].message


def test_log_of_a_session_that_disabled_capture_is_left_out(store, tmp_path):
    (tmp_path / "logs").mkdir()
    agent = HookSimulator(tmp_path / "logs", tmp_path, WELLKEPT_CAPTURE="false")
    agent.log_message("user", "Off the record")
    agent.send_event("Stop")
    report = store.import_files(tmp_path / "logs", defer_embed=True)
    assert (report.added, report.opted_out) == (0, 1)
