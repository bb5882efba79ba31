import json

import pytest

from tests.support.clients import get_contents

pytestmark = pytest.mark.slow


@pytest.fixture
def write_export(tmp_path):
    def write_file(name, *pairs):
        items = [{"id": f"{user} {text}", "memory": text, "user_id": user} for user, text in pairs]
        (tmp_path / name).write_text(json.dumps({"results": items}), encoding="utf-8")
        return tmp_path / name

    return write_file


def list_contents(store):
    return sorted(get_contents(store.recall(mode="recent")))


def test_several_user_ids_go_to_their_users(store, write_export):
    path = write_export("a.json", ("ana", "Takes 5 mg"), (None, "Shared"), (7, "Takes 2 mg"), ("ana", "Runs"))
    report = store.import_files(path, defer_embed=True)
    assert (report.added, report.users) == (4, {"ana": 2, "7": 1})
    assert "went to 2 end users: ana (2), 7 (1)" in report.markdown()
    contents = [list_contents(each) for each in (store.for_user("ana"), store.for_user("7"), store)]
    assert contents == [["Runs", "Takes 5 mg"], ["Takes 2 mg"], ["Shared"]]
    assert store.import_files(path, defer_embed=True).known == 4


def test_files_of_one_user_each_go_to_their_users(store, write_export):
    paths = [write_export(f"{user}.json", (user, "Takes 5 mg")) for user in ("ana", "bo")]
    assert store.import_files(*paths, defer_embed=True).users == {"ana": 1, "bo": 1}


def test_single_user_id_goes_to_the_importing_store_with_a_warning(store, write_export):
    report = store.import_files(write_export("a.json", ("ana", "Runs")), defer_embed=True)
    assert (list_contents(store), list(store.list_users())) == (["Runs"], [])
    assert "WELLKEPT_USER" in report.warnings[0]


def test_user_store_imports_nothing_for_other_users(store, write_export):
    report = store.for_user("ana").import_files(write_export("a.json", ("ana", "Runs"), ("bo", "Swims")))
    assert ([problem.item for problem in report.problems], list(store.list_users())) == ([2], ["ana"])
    assert list_contents(store.for_user("ana")) == ["Runs"]


def test_invalid_user_id_fails_alone(store, write_export):
    report = store.import_files(write_export("a.json", ("x" * 501, "Lost"), ("ana", "Runs")), defer_embed=True)
    assert (list_contents(store), "501 characters" in report.problems[0].message) == (["Runs"], True)
