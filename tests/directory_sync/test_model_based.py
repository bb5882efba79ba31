"""Three machines with wrong clocks make random changes, while an unreliable tool copies files between them."""

import os
import random
from contextlib import ExitStack
from datetime import timedelta

import pytest

import wellkept
from tests.support.stored_files import find_files_containing
from tests.support.sync_state import get_state, read_files
from wellkept import Conflict, NotFound

SEED_COUNT = int(os.environ.get("SYNC_MODEL_SEEDS", "3"))
STEP_COUNT = 120
CHANNELS = ("dev", "ops")


class Machine:
    def __init__(self, root, clock):
        self.directory, self.clock_error = root / "sync", timedelta()
        self.store = wellkept.open(root / "home", project="*", clock=lambda: clock() + self.clock_error)
        self.own_path = f"default/{self.sync().machine}"

    def sync(self):
        result = self.store.sync(self.directory, defer_embed=True)
        assert result.problems == ()
        return result

    def copy_files(self, target, rng=None):
        """With `rng`, some files are left out, some are cut short, and some outdated ones remain."""
        source_files, target_directory = read_files(self.directory / self.own_path), target.directory / self.own_path
        target_directory.mkdir(exist_ok=True)
        for name in sorted(read_files(target_directory).keys() - source_files.keys()):
            if not rng or rng.random() < 0.5:
                (target_directory / name).unlink()
        for name, data in sorted(source_files.items()):
            fault = rng.choice(["late", "partial", None, None, None, None]) if rng else None
            if fault != "late":
                (target_directory / name).write_bytes(data[: int(len(data) * rng.random())] if fault else data)


class Model:
    """Gives each text a word of its own, and tracks the record that it was written to."""

    def __init__(self, machines, rng):
        self.machines, self.rng = machines, rng
        self.ids_by_word, self.purged_ids = {}, set()

    def run_step(self, word):
        rng, machine = self.rng, self.rng.choice(self.machines)
        lines = [line for line in machine.store.export() if "id" in line]
        memory_ids = [line["id"] for line in lines if "channel" not in line]
        weights = {"exchange": 14, "save": 2, "append": 3, "skew_clock": 2, "change_channel": 2}
        if len(memory_ids) > 1:
            weights |= {"edit": 8, "change_field": 5, "link": 3, "delete": 3, "purge": 1}
        (action,) = rng.choices(list(weights), weights.values())
        try:
            getattr(self, action)(machine, word, lines, memory_ids[:4])
        except NotFound, Conflict:  # The record or channel is deleted on this machine.
            assert action not in ("exchange", "save")

    def exchange(self, machine, *_):
        for source in self.machines:
            if source is not machine and self.rng.random() < 0.7:
                source.copy_files(machine, self.rng)
        machine.sync()

    def skew_clock(self, machine, *_):
        machine.clock_error = timedelta(seconds=self.rng.choice([0, -1, 5, -86_400 * 400, 86_400]))

    def save(self, machine, word, *_):
        topic_key = self.rng.choice([None, None, "topic"])
        saved = machine.store.save(f"Task {word}", memory_type="todo", topic_key=topic_key, defer_embed=True)
        self.ids_by_word[word] = saved.memory_id

    def append(self, machine, word, *_):
        appended = machine.store.append(self.rng.choice(CHANNELS), f"Said {word}", defer_embed=True)
        self.ids_by_word[word] = appended.message_ids[0]

    def edit(self, machine, word, _lines, memory_ids):
        self.ids_by_word[word] = machine.store.update(self.rng.choice(memory_ids), content=f"Task {word}").memory_id

    def change_field(self, machine, _word, _lines, memory_ids):
        value = self.rng.randrange(3)
        changes = [{"done": value > 0}, {"tags": [f"t{value}"]}, {"title": f"T{value}"}, {"extra": {"key": value}}]
        machine.store.update(self.rng.choice(memory_ids), **self.rng.choice([*changes, {"project": f"p{value}"}]))

    def link(self, machine, _word, _lines, memory_ids):
        source_id, target_id = self.rng.sample(memory_ids[:3], 2)
        link = {"relation_type": self.rng.choice(["part_of", "updates"]), "weight": self.rng.choice([0, 0.5, 0.5])}
        machine.store.update(source_id, associations=[link | {"target_id": target_id}])

    def delete(self, machine, _word, lines, _memory_ids):
        line = self.rng.choice(lines)
        (machine.store.restore if "deleted_at" in line else machine.store.delete)(line["id"])

    def purge(self, machine, _word, lines, _memory_ids):
        self.purged_ids.add(record_id := self.rng.choice(lines)["id"])
        machine.store.delete(record_id, purge=True)

    def change_channel(self, machine, _word, lines, _memory_ids):
        channel, action = self.rng.choice(CHANNELS), self.rng.choice(["delete", "restore", "restore", "purge"])
        if action == "restore":
            machine.store.restore_channel(channel)
        else:
            machine.store.delete_channel(channel, purge=action == "purge")
        if action == "purge":
            self.purged_ids.update(line["id"] for line in lines if line.get("channel") == channel)


def sync_until_idle(machines):
    for _ in range(8):
        sent_count = 0
        for machine in machines:
            for source in machines:
                if source is not machine:
                    source.copy_files(machine)
            result = machine.sync()
            assert result.incomplete_files == ()
            sent_count += result.sent
        if not sent_count:
            return
    pytest.fail("The machines keep sending changes.")


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(SEED_COUNT))
def test_machines_converge_and_lose_only_purged_text(tmp_path, clock, seed, monkeypatch):
    monkeypatch.setattr("wellkept.directory_sync.publisher.PARTITION_SIZE", 8)  # Several files for each machine.
    with ExitStack() as stack:
        machines = [Machine(tmp_path / name, clock) for name in "abc"]
        for machine in machines:
            stack.enter_context(machine.store)
        model = Model(machines, random.Random(seed))
        for step in range(STEP_COUNT):
            model.run_step(f"w{step:03}w")
        sync_until_idle(machines)

        states = [get_state(machine.store) for machine in machines]
        assert states[0] == states[1]
        assert states[0] == states[2]
        records = states[0][0]
        assert model.purged_ids & records.keys() == set()
        for word, record_id in model.ids_by_word.items():
            if record_id not in model.purged_ids:
                assert word in str(records[record_id])
            elif word not in str(records):  # A conflict may have copied it to a memory of its own.
                assert find_files_containing(tmp_path, word) == []
