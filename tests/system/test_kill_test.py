import sys

import pytest

from tests.support.kill_test import find_violations, run_kill_test


@pytest.mark.sqlite
@pytest.mark.skipif(sys.platform == "win32", reason="forks")
def test_random_kills_lose_nothing(tmp_path):
    operation_counts, violations = run_kill_test(tmp_path, kills=25, processes=4, seed=1)
    assert violations == []
    assert operation_counts.keys() >= {"save", "update", "import", "edit", "recall"}


@pytest.mark.sqlite
def test_the_check_notices_a_lost_write(store, home):
    memory_id = store.save("Shared list").memory_id
    claimed = [
        {"op": op, "word": "w1", "id": memory_id, "acked": True}
        for op in ("append", "import", "delete", "sync", "bulk", "judge", "capture")
    ]
    assert list(find_violations(home, claimed)) == [f"Lost: {entry}" for entry in claimed]
