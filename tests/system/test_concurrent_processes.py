import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import wellkept
from tests.support.clients import get_ids
from wellkept.storage import links

WRITER = """
import sys, wellkept
with wellkept.open() as store:
    for i in range(int(sys.argv[2])):
        print(store.save(f"The puppy called {sys.argv[1]}{i} was fed").memory_id, flush=True)
"""


def start_writer(name, count):
    return subprocess.Popen([sys.executable, "-c", WRITER, name, str(count)], stdout=subprocess.PIPE, text=True)


def test_four_processes_fill_one_new_store():
    writers = [start_writer(name, 50) for name in ("ant", "bee", "cod", "doe")]
    acknowledged = {memory_id for process in writers for memory_id in process.communicate()[0].split()}
    assert [process.returncode for process in writers] == [0] * 4
    with wellkept.open() as store:
        assert {line["id"] for line in store.export()} == acknowledged
    assert len(acknowledged) == 200


def test_killing_a_writer_loses_no_acknowledged_save():
    writers = {"ant": start_writer("ant", 10_000), "bee": start_writer("bee", 12), "cod": start_writer("cod", 12)}
    early = [writers["ant"].stdout.readline().strip() for _ in range(8)]
    writers["ant"].kill()
    acknowledged = {}
    for name, process in writers.items():
        with process:
            acknowledged[name] = (early if name == "ant" else []) + process.stdout.read().split()
    with wellkept.open() as store:
        for name, memory_ids in acknowledged.items():
            for i, memory_id in enumerate(memory_ids):
                assert get_ids(store.recall(f"{name}{i}"))[0] == memory_id
        by_meaning = store.recall("feeding a young dog", max_results=50, min_score=0)
        assert by_meaning.total_found >= min(50, sum(map(len, acknowledged.values())))


def test_threads_that_save_one_text_or_append_at_once_lose_nothing(store):
    with ThreadPoolExecutor(8) as pool:
        (memory_id,) = set(pool.map(lambda _: store.save("Start").memory_id, range(8)))
        list(pool.map(lambda i: store.update(memory_id, append=f"line {i}"), range(8)))
    memory = store.get(memory_id)
    assert (memory.support, memory.version) == (8, 9)
    assert sorted(memory.content.splitlines()) == ["Start", *(f"line {i}" for i in range(8))]


def test_save_that_fails_midway_leaves_nothing(store, monkeypatch):
    target = store.save("The target").memory_id

    def fail(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(links, "upsert_link", fail)
    with pytest.raises(KeyboardInterrupt):
        store.save("The walrus", associations=[{"target_id": target}])
    assert [line["id"] for line in store.export()] == [target]
    assert get_ids(store.recall('"walrus"')) == []


def test_recall_does_not_wait_for_a_writer_and_its_use_is_counted_later(store):
    memory_id = store.save("Otters hold hands").memory_id
    with wellkept.open() as other, other.backend.create_context().write_transaction():
        assert get_ids(store.recall("otters")) == get_ids(store.recall(mode="important")) == [memory_id]
    store.close()
    with wellkept.open() as reopened:
        assert reopened.get(memory_id).access_count == 2
