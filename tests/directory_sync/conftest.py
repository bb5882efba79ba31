import pytest

import wellkept


@pytest.fixture
def directory(tmp_path):
    return tmp_path / "sync directory"


@pytest.fixture
def other(tmp_path, clock):
    with wellkept.open(tmp_path / "other", clock=clock) as opened:
        yield opened


@pytest.fixture
def third(tmp_path, clock):
    with wellkept.open(tmp_path / "third", clock=clock) as opened:
        yield opened


@pytest.fixture
def sync(directory):
    """Syncs the given stores in order, and returns the result of the last."""

    def sync_stores(*stores):
        results = [store.sync(directory, defer_embed=True) for store in stores]
        assert [problem for result in results for problem in result.problems] == []
        return results[-1]

    return sync_stores
