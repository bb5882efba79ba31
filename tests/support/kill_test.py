"""Kills processes at random while they work on one store, and then checks that nothing acknowledged was lost.

    python -m tests.support.kill_test [--kills 500] [--processes 8] [--seed 1]

Each process journals an operation before it starts and again once wellkept has acknowledged it. Every text holds a
word of its own, by which the journals and the store are compared. The seed fixes the choices, but not the timing.
"""

import argparse
import json
import multiprocessing
import os
import random
import subprocess
import sys
import tempfile
import time
import traceback
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

import wellkept
from tests.support.sync_state import get_state
from wellkept.api.store import open_store
from wellkept.settings import load_settings

IMPORT_LINES = 5
BULK_MEMORIES = 3
SHARED_MEMORIES = 40
JUDGED_TEXTS = ("The API timeout is 30 seconds", "The API timeout is 60 seconds")
CAPTURED_RULE = "From now on, never push without asking me."
MIX = {"save": 6, "update": 3, "append": 2, "delete": 1, "import": 2, "edit": 2, "reindex": 1, "recall": 4}
MIX |= {"bulk": 1, "sync": 1, "judge": 1, "capture": 1}


class Worker:
    """Changes only the memories of its own slot, and the shared ones that all append to."""

    def __init__(self, store, home, journal, shared, seed):
        self.store, self.home, self.journal, self.shared = store, home, journal, shared
        self.rng = random.Random(seed)
        entries = read_journal(journal)
        deleted_ids = {entry["id"] for entry in entries if entry["op"] == "delete"}
        self.memory_ids = [e["id"] for e in entries if e["op"] == "save" and e["acked"] and e["id"] not in deleted_ids]

    def run_operation(self):
        op = self.rng.choices(list(MIX), MIX.values())[0] if len(self.memory_ids) > 2 else "save"
        memory_id = self.rng.choice(self.shared if op == "append" else self.memory_ids or self.shared)
        entry = {"op": op, "word": f"w{self.rng.getrandbits(60):018}", "id": memory_id}
        write_journal(self.journal, entry | {"acked": False})
        changes = getattr(self, f"do_{op}")(entry["word"], memory_id)
        write_journal(self.journal, entry | {"acked": True} | (changes or {}))

    def do_save(self, word, target):
        saved = self.store.save(f"Parcel {word} arrived", tags=["stress", word], associations=[{"target_id": target}])
        self.memory_ids.append(saved.memory_id)
        return {"id": saved.memory_id}

    def do_update(self, word, memory_id):
        self.store.update(memory_id, content=f"Parcel {word} was rerouted")

    def do_append(self, word, memory_id):
        self.store.update(memory_id, append=word)

    def do_delete(self, _word, memory_id):
        self.memory_ids.remove(memory_id)
        self.store.delete(memory_id)

    def do_import(self, word, _memory_id):
        lines = [{"channel": "depot", "ref": f"{word}-{i}", "content": f"Van {word}"} for i in range(IMPORT_LINES)]
        assert self.store.import_lines(lines).added == IMPORT_LINES

    def do_edit(self, word, memory_id):
        """Save a changed file as an editor does."""
        path = next(self.home.glob(f"memories/*/*/*-{memory_id[:8]}.md"), None)
        if path is None:  # There are no files on PostgreSQL.
            return {"op": "nothing"}
        temporary_path = self.journal.with_suffix(".draft")
        temporary_path.write_bytes(path.read_bytes() + f"\nA person wrote {word}\n".encode())
        temporary_path.replace(path)
        return None

    def do_bulk(self, word, _memory_id):
        lines = [{"content": f"Pallet {word} slot {i}", "tags": [word]} for i in range(BULK_MEMORIES)]
        self.store.import_lines(lines, defer_embed=True)
        assert self.store.tag_many(tags=[word], add=["checked"]).count == BULK_MEMORIES
        assert self.store.delete_many(tags=[word]).count == BULK_MEMORIES

    def do_judge(self, word, _memory_id):
        """Each pair has a project of its own, so that no other memory can replace one of the two."""
        older_id, newer_id = (self.store.save(text, project=word).memory_id for text in JUDGED_TEXTS)
        assert self.store.get(older_id).updated_by.id == newer_id

    def do_capture(self, word, _memory_id):
        self.store.import_lines([{"channel": word, "project": word, "typed": True, "content": CAPTURED_RULE}])

    def do_sync(self, word, _memory_id):
        """Save on a second machine, and sync both."""
        with open_peer(self.home) as peer:
            peer.save(f"Crate {word} was sent", defer_embed=True)
            sync_stores(self.home, peer, self.store)

    def do_reindex(self, _word, _memory_id):
        self.store.reindex()

    def do_recall(self, _word, memory_id):
        tag = self.store.get(memory_id).tags[1]
        assert memory_id in [hit.id for hit in self.store.recall(tag, tags=[tag]).memories]


def open_peer(home):
    """Open the second machine's store, which is on SQLite."""
    return open_store(replace(load_settings(home=home.with_name("peer"), project="*"), database_url=None), None)


def sync_stores(home, *stores):
    results = [store.sync(home.with_name("sync"), defer_embed=True) for store in stores]
    assert [problem for result in results for problem in result.problems] == []
    return results[-1]


def run_worker(home, journal, shared, seed, ready):
    try:
        with wellkept.open(home, project="*") as store:
            worker = Worker(store, home, journal, shared, seed)
            while True:
                worker.run_operation()
                ready.value = 1
    except Exception:  # noqa: BLE001 (any error that reaches a client fails the run)
        write_journal(journal, {"op": "error", "acked": True, "text": traceback.format_exc()})
        ready.value = 1


def write_journal(journal, entry):
    with journal.open("ab", buffering=0) as file:
        file.write(json.dumps(entry).encode() + b"\n")


def read_journal(journal):
    return [json.loads(line) for line in journal.read_bytes().splitlines()] if journal.exists() else []


def run_kill_test(directory, kills, processes, seed):
    """Return the counts of acknowledged operations by kind, and the violations."""
    home, rng = directory / "store", random.Random(seed)
    with wellkept.open(home, project="*") as store:
        shared = [store.save(f"Shared list {i}").memory_id for i in range(SHARED_MEMORIES)]
    spawner = multiprocessing.get_context("forkserver")
    spawner.set_forkserver_preload(["wellkept.api.store"])
    journals = [directory / f"journal-{slot}" for slot in range(processes)]

    def start(slot):
        ready = spawner.RawValue("b", 0)
        process = spawner.Process(target=run_worker, args=(home, journals[slot], shared, rng.getrandbits(32), ready))
        process.start()
        return process, ready

    running = [start(slot) for slot in range(processes)]
    try:
        for _ in range(kills):
            slot = rng.randrange(processes)
            process, ready = running[slot]
            wait_until_ready = rng.random() < 0.9  # The others are killed as they start.
            while wait_until_ready and not ready.value and process.is_alive():
                time.sleep(0.005)
            time.sleep(rng.uniform(0, 0.2))
            process.kill()
            process.join()
            running[slot] = start(slot)
    finally:
        for process, _ in running:
            process.kill()
            process.join()
    entries = [entry for journal in journals for entry in read_journal(journal)]
    return Counter(entry["op"] for entry in entries if entry["acked"]), list(find_violations(home, entries))


def find_violations(home, entries):
    yield from (entry["text"] for entry in entries if entry["op"] == "error")
    with wellkept.open(home, project="*") as store:
        store.reindex()
        lines = {line["id"]: line for line in store.export()}
        yield from _find_lost_writes(entries, lines)
        yield from _find_partial_writes(store, lines)
        yield from _find_bulk_faults(entries, lines)
        yield from _find_deferred_work_faults(store, entries, lines)
        yield from _find_sync_faults(home, store)
    command = [sys.executable, "-m", "wellkept", "doctor"]
    overrides = {"WELLKEPT_HOME": str(home), "HF_HUB_CACHE": _get_model_cache(), "HOME": str(home.parent)}
    doctor = subprocess.run(command, env=os.environ | overrides, capture_output=True, text=True)
    if doctor.returncode:
        yield doctor.stdout + doctor.stderr


def _get_model_cache():
    from huggingface_hub.constants import HF_HUB_CACHE

    return HF_HUB_CACHE


def _get_version_contents(line):
    return [version["content"] for version in line.get("versions", ())] + [line["content"]]


def _find_lost_writes(entries, lines):
    stored_words = {word for line in lines.values() for text in _get_version_contents(line) for word in text.split()}
    last_attempts = {
        e["id"]: e for e in entries if e["op"] in ("update", "delete") or (e["op"] == "save" and e["acked"])
    }
    edited = {entry["id"] for entry in entries if entry["op"] == "edit"}
    for entry in entries:
        if not entry["acked"] or entry["op"] not in ("save", "update", "append", "import", "edit", "delete", "sync"):
            continue
        op, word, line = entry["op"], entry["word"], lines.get(entry["id"], {"content": ""})
        if op == "delete":
            is_stored = "deleted_at" in line
        elif op in ("import", "edit", "sync"):
            is_stored = word in stored_words
        elif op == "append":
            is_stored = line["content"].split().count(word) == 1
        elif last_attempts[entry["id"]] is entry and entry["id"] not in edited:
            is_stored = word in line["content"] and "deleted_at" not in line
        else:
            is_stored = any(word in text for text in _get_version_contents(line))
        if not is_stored:
            yield f"Lost: {entry}"


def _find_partial_writes(store, lines):
    batches = defaultdict(int)
    for memory_id, line in lines.items():
        if line.get("channel") == "depot":
            batches[line["content"]] += 1
        elif _get_version_contents(line)[0].startswith("Parcel"):
            linked = any(not link.get("automatic") for link in line.get("links", ()))
            if not (linked and len(line["tags"]) == 2 and len(_get_version_contents(line)) == line.get("version", 1)):
                yield f"Partial write: {line}"
            hit_ids = [hit.id for hit in store.recall(f'"{line["content"].split()[1]}"', passive=True).memories]
            if (memory_id in hit_ids) == ("deleted_at" in line):
                yield f"The index disagrees: {line}"
    yield from (f"Partial import: {text}" for text, count in batches.items() if count != IMPORT_LINES)


def _find_bulk_faults(entries, lines):
    """Each step of `do_bulk` applies to all of its memories or to none."""
    states = defaultdict(list)
    for line in lines.values():
        if line["content"].startswith("Pallet"):
            states[line["content"].split()[1]].append(("checked" in line["tags"], "deleted_at" in line))
    for word, group in states.items():
        if group != group[:1] * BULK_MEMORIES:
            yield f"Partial bulk change: {word} {group}"
    for entry in entries:
        if entry["op"] == "bulk" and entry["acked"] and states[entry["word"]] != [(True, True)] * BULK_MEMORIES:
            yield f"Lost: {entry}"


def _find_deferred_work_faults(store, entries, lines):
    """Each stored pair is judged and each stored prompt has one memory, even if its writer was killed in between."""
    lines_by_project = defaultdict(list)
    for line in lines.values():
        lines_by_project[line.get("project")].append(line)
    for entry in entries:
        group = lines_by_project[entry.get("word")]
        if entry["op"] == "judge" and (entry["acked"] or len(group) > 1):
            successor = store.get(group[0]["id"]).updated_by if len(group) == 2 else None
            if not successor or successor.id != group[1]["id"]:
                yield f"Lost: {entry}"
        is_stored_prompt = entry["op"] == "capture" and (entry["acked"] or group)
        if is_stored_prompt and [line.get("source") for line in group] != [None, "captured"]:
            yield f"Lost: {entry}"


def _find_sync_faults(home, store):
    with open_peer(home) as peer:
        result = sync_stores(home, peer, store, peer, store)
        if result.incomplete_files or len(result.other_machines) != 1:
            yield f"The sync directory has incomplete files or a third machine: {result}"
        if get_state(peer) != get_state(store):
            yield "The two machines differ after a sync."


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name, default in (("kills", 500), ("processes", 8), ("seed", 1)):
        parser.add_argument(f"--{name}", type=int, default=default)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        counts, violations = run_kill_test(Path(directory), arguments.kills, arguments.processes, arguments.seed)
    print(*violations, sep="\n")
    print(
        f"{arguments.kills} kills; {counts.total():,} operations acknowledged, {dict(counts)}; {len(violations)} faults"
    )
    sys.exit(bool(violations))


if __name__ == "__main__":
    main()
