"""A store of each released format opens whole. Never change the files in `formats/`; add one with each new format.

Each zip holds a data directory, and in `expected.json` what that release exported from it.
"""

import json
import zipfile
from pathlib import Path

import pytest

import wellkept
from tests.support.clients import get_contents, run_cli
from wellkept.storage.migrations import SCHEMA_DIRECTORY

pytestmark = pytest.mark.sqlite

FIXTURES = Path(__file__).parent / "formats"
FORMATS = sorted(int(path.stem) for path in FIXTURES.glob("*.zip"))


def extract_fixture(number, directory):
    """Return the data directory, and the content of `expected.json`."""
    with zipfile.ZipFile(FIXTURES / f"{number}.zip") as archive:
        archive.extractall(directory)
    (directory / "home").chmod(0o700)
    return directory / "home", json.loads((directory / "expected.json").read_bytes())


def test_every_format_has_a_fixture():
    assert sorted(int(directory.name[:4]) for directory in SCHEMA_DIRECTORY.glob("[0-9]*")) == FORMATS


@pytest.mark.parametrize("number", FORMATS)
def test_released_store_opens_whole(number, tmp_path):
    home, expected = extract_fixture(number, tmp_path / "old")
    with wellkept.open(home) as store, wellkept.open(home, api_key=expected["key"]) as team:
        run_cli("reindex", env={"WELLKEPT_HOME": str(home)})
        for opened, lines in ((store, expected["default"]), (team, expected["team"])):
            # A later release may export more fields, but none may go or change.
            assert [actual | released for actual, released in zip(opened.export(), lines, strict=True)] == list(
                opened.export()
            )
        assert get_contents(store.recall("nut intolerance"))[0] == "The user is allergic to peanuts"
        assert get_contents(store.recall("部署")) == ["使用docker部署服务"]
        assert store.get(expected["sealed"], password="open sesame").content == "The safe code is 8841"
        assert len(team.pastepile_search("sourdough", scope="public").results) == 1
        assert store.import_lines([{"channel": "ops", "ref": "3", "content": "Purge me"}]).added == 0
        assert store.save("The API timeout is 60 seconds", project="shop").action == "corroborated"


def test_format_2_keeps_users_burn_keys_captures_and_project_aliases(tmp_path):
    home, expected = extract_fixture(2, tmp_path / "old")
    with wellkept.open(home, project="*") as store:
        assert [line["id"] for line in store.for_user("alice").export()] == [line["id"] for line in expected["alice"]]
        assert store.get(expected["burn"]).content == "The door code is 2207"
        rule = {"channel": "later", "typed": True, "content": "From now on, never push without asking me."}
        site = {"content": "The site has a blog", "project": "site", "project_identity": "example.com/acme/site"}
        store.import_lines([rule | {"project": "shop"}, site])
        lines = list(store.export())
    assert [line["support"] for line in lines if line.get("source") == "captured"] == [2]
    assert [line["project"] for line in lines if line.get("content") == site["content"]] == ["shop"]
