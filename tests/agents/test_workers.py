import json
import os
import subprocess
import sys
from contextlib import ExitStack
from datetime import timedelta

import psutil
import pytest

import wellkept
from tests.support.clients import COMMAND
from tests.support.fake_llm import Call, run_fake_llm
from tests.support.polling import wait_until
from tests.support.stored_files import find_files_containing
from wellkept.core.context import Caller, Context
from wellkept.errors import Conflict, Forbidden, InvalidInput
from wellkept.storage import runs

pytestmark = pytest.mark.slow

posix = pytest.mark.skipif(os.name != "posix", reason="needs links, pipes or signals")

# Starts a child that ignores SIGTERM and a detached orphan, and writes the three pids to the file that the task names.
PROCESS_TREE_SCRIPT = """
import os, subprocess, sys, time
stubborn = "import signal, time; signal.signal(signal.SIGTERM, signal.SIG_IGN); print(flush=True); time.sleep(600)"
child = subprocess.Popen([sys.executable, "-c", stubborn], stdout=subprocess.PIPE)
child.stdout.readline()
parent = (
    "import subprocess as s, sys, time; argv = [sys.executable, '-c', 'import time; time.sleep(600)'];"
    "print(s.Popen(argv, start_new_session=True, stdout=s.DEVNULL).pid); time.sleep(sys.platform != 'linux')"
)
orphan = int(subprocess.check_output([sys.executable, "-c", parent]))
path = sys.stdin.read()
print("So far so good.", flush=True)
with open(path + ".new", "w") as file:
    file.write(f"{os.getpid()} {child.pid} {orphan}")
os.rename(path + ".new", path)
time.sleep(600 * (len(sys.argv) == 1))
"""


@pytest.fixture
def model(monkeypatch):
    with run_fake_llm(monkeypatch, "Done.") as model:
        yield model


@pytest.fixture
def open_configured(monkeypatch, clock):
    """Opens a store with these worker settings."""
    with ExitStack() as stack:

        def configure(**workers):
            monkeypatch.setenv("WELLKEPT_WORKERS", json.dumps(workers, default=str))
            return stack.enter_context(wellkept.open(clock=clock))

        yield configure


@pytest.fixture
def directory(tmp_path):
    (tmp_path / "granted" / "sub").mkdir(parents=True)
    (tmp_path / "granted" / "sub" / "notes.txt").write_text("Đà Nẵng ships on Friday.", encoding="utf-8")
    (tmp_path / "granted-not").mkdir()
    (tmp_path / "granted-not" / "diary.txt").write_text("Out of bounds.", encoding="utf-8")
    return tmp_path / "granted"


def build_python_command(code, *arguments, **fields):
    return {"command": [sys.executable, "-c", code, *arguments], **fields}


def wait_for_run(store, started):
    status = store.process_status(started.worker_id, wait_seconds=90)
    assert status.state != "running"
    return status


def read_process_ids(path):
    wait_until(path.exists)
    return [int(pid) for pid in path.read_text(encoding="utf-8").split()]


def get_live_pids(pids):
    def is_alive(pid):
        try:
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return list(filter(is_alive, pids))


def test_a_builtin_worker_reads_memory_and_files_and_can_write_nothing(model, open_configured, directory):
    store = open_configured(directories=[directory])
    store.save("Releases need two approvals.")
    (directory / "utf16.txt").write_text("Đà Nẵng, as Notepad saves it.", encoding="utf-16")
    reads = [Call("list_files"), Call("read_file", path="sub/notes.txt"), Call("read_file", path="utf16.txt")]
    model.set_replies([*reads, Call("memory_recall", query="release approvals")], "Friday, with two approvals.")
    status = wait_for_run(store, store.spawn_worker("When do we ship?", directory=str(directory)))
    assert (status.state, status.result) == ("succeeded", "Friday, with two approvals.")
    assert model.requests[0].tools == ["memory_recall", "memory_get", "channel_recall", "list_files", "read_file"]
    expected = ["sub/\nutf16.txt", "Đà Nẵng ships", "Đà Nẵng, as", "two approvals"]
    assert all(text in result for text, result in zip(expected, model.requests[-1].results, strict=True))
    assert "Đà Nẵng" not in status.markdown()
    wait_for_run(store, store.spawn_worker("With no directory."))
    assert "read_file" not in model.requests[-1].tools


@posix
def test_reading_cannot_leave_the_directory(model, open_configured, directory):
    outside = directory.parent / "granted-not"
    (directory / "file-link").symlink_to(outside / "diary.txt")
    (directory / "directory-link").symlink_to(outside)
    (directory / "inner-link").symlink_to(directory / "sub" / "notes.txt")
    paths = ["../granted-not/diary.txt", "sub/../../granted-not/diary.txt", str(outside / "diary.txt"), "file-link"]
    tool_calls = [
        Call("read_file", path=path) for path in [*paths, "directory-link/diary.txt", "../granted-not/absent"]
    ]
    tool_calls += [Call("list_files", path=".."), Call("list_files", path="directory-link")]
    model.set_replies([*tool_calls, Call("read_file", path="inner-link")], "Done.")
    store = open_configured(directories=[directory])
    wait_for_run(store, store.spawn_worker("Look around.", directory=str(directory)))
    *rejected, allowed = model.requests[-1].results
    assert len(rejected) == 8 and all("outside your directory" in result for result in rejected)
    assert "ships on Friday" in allowed
    for ungranted in (outside, directory / "..", directory / "directory-link", directory.parent / "absent"):
        with pytest.raises(Forbidden, match="not granted"):
            store.spawn_worker("Look around.", directory=str(ungranted))


@posix
def test_read_file_rejects_special_files_and_pages_masked_text(model, open_configured, directory, home):
    store = open_configured(directories=[directory.parent])
    os.mkfifo(directory / "pipe")
    (directory / "loop").symlink_to(directory / "loop")
    (directory / "huge").write_bytes(b"x" * 5_000_001)
    (directory / "image").write_bytes(b"\x89PNG\r\n\xff")
    (directory / "long").write_text("x " * 9_995 + "sk-ant-" + "a1B2" * 10 + " the end", encoding="utf-8")
    expected = {
        "granted/pipe": "not a regular file",
        "granted/loop": "cannot be read",
        "granted/huge": "limit of 5,000,000",
        "granted/image": "not UTF-8",
        "granted/sub": "cannot be read",
        "granted/\0": "NUL",
        f"{home.name}/config.toml": "data directory",
        "granted/long": "continues at offset 20000",
    }
    reads = [Call("read_file", path=path) for path in expected]
    model.set_replies([*reads, Call("read_file", path="granted/long", offset=20_000)], "Done.")
    wait_for_run(store, store.spawn_worker("Look around.", directory=str(directory.parent)))
    for text, result in zip([*expected.values(), "the end"], model.requests[-1].results, strict=True):
        assert text in result and "a1B2" not in result


def test_an_interactive_worker_takes_follow_ups_from_another_store(model, open_configured):
    host, other = open_configured(), open_configured()
    model.set_replies("First.", model.block_reply("Second."), "Third.")
    started = host.spawn_worker("Begin.", interactive=True)
    status = wait_for_run(other, started)
    assert (status.state, status.result) == ("waiting_for_input", "First.")
    assert other.route(started.worker_id, "Go on.").routed and other.route(started.worker_id, "And on.").routed
    model.released.set()
    status = wait_for_run(other, started)
    assert (status.state, status.result) == ("waiting_for_input", "Third.")
    contents = [message["content"] for message in model.requests[-1].body["messages"][1:]]
    assert contents == ["Begin.", "First.", "Go on.", "Second.", "And on."]
    assert other.cancel(started.worker_id).cancelled
    assert wait_for_run(other, started).result == "Third." and not other.route(started.worker_id, "More?").routed


def test_follow_ups_are_bounded_and_only_for_interactive_workers(model, open_configured):
    store = open_configured()
    model.set_replies(model.block_reply("Done."))
    assert not store.route(store.spawn_worker("Once.").worker_id, "More?").routed
    worker_id = store.spawn_worker("Talk.", interactive=True).worker_id
    for _ in range(20):
        store.route(worker_id, "More.")
    with pytest.raises(Conflict, match="20 follow-ups"):
        store.route(worker_id, "More.")


def test_an_active_task_is_not_started_twice_and_five_is_the_limit(model, open_configured):
    store = open_configured()
    model.set_replies(model.block_reply("Done."))
    started = [store.spawn_worker(f"Task {n}.", channel="dev") for n in range(5)]
    again = store.spawn_worker(" Task  0. ", channel="dev")
    assert (again.spawned, again.worker_id) == (False, started[0].worker_id)
    with pytest.raises(Conflict, match="5 workers are active"):
        store.spawn_worker("Task 5.", channel="dev")
    assert store.spawn_worker("Task 0.", channel="ops").spawned
    store.cancel(started[0].worker_id)
    assert store.spawn_worker("Task 0.", channel="dev").spawned


def test_namespace_limit_applies_across_channels(model, open_configured, monkeypatch):
    monkeypatch.setattr("wellkept.agents.executor.MAX_RUNS_PER_NAMESPACE", 2)
    store = open_configured()
    model.set_replies(model.block_reply("Done."))
    store.spawn_worker("Work.", channel="a")
    store.spawn_worker("Work.", channel="b")
    with pytest.raises(Conflict, match="2 branches and workers"):
        store.spawn_worker("Work.", channel="c")


def test_a_waiting_worker_times_out_after_thirty_minutes(model, open_configured, clock):
    store = open_configured()
    started = store.spawn_worker("Begin.", interactive=True)
    wait_for_run(store, started)
    clock.advance(minutes=29)
    assert store.route(started.worker_id, "Still there?").routed
    assert wait_for_run(store, started).state == "waiting_for_input"
    clock.advance(minutes=1)
    wait_until(lambda: store.process_status(started.worker_id).state != "waiting_for_input")
    status = store.process_status(started.worker_id)
    assert (status.state, status.result, status.reason) == (
        "timed_out",
        "Done.",
        "The run reached its time limit (30 min).",
    )


def test_a_command_gets_its_task_on_standard_input_and_needs_no_model(open_configured, directory):
    echo = build_python_command(
        "import os, sys; sys.stdout.buffer.write(sys.stdin.buffer.read()); print('', os.listdir())"
    )
    store = open_configured(commands={"echo": echo}, directories=[directory])
    task = "$(touch made) `touch made`; --help Đà Nẵng\n" * 1_000
    status = wait_for_run(store, store.spawn_worker(task[:500], worker_type="echo"))
    assert (status.state, status.result) == ("succeeded", task[:500] + " []")
    assert wait_for_run(store, store.spawn_worker(task, worker_type="echo", directory=str(directory))).result.endswith(
        "['sub']"
    )


def test_a_command_gets_no_key_unless_granted(open_configured, monkeypatch):
    keys = {"OPENAI_API_KEY", "ANTHROPIC_API_KEY", "WELLKEPT_LLM_API_KEY", "GITHUB_TOKEN", "DATABASE_URL"}
    for name in keys:
        monkeypatch.setenv(name, f"value-of-{name}")
    code = "import json, os; print(json.dumps(dict(os.environ)))"
    store = open_configured(
        commands={"plain": build_python_command(code), "granted": build_python_command(code, env=["ANTHROPIC_API_KEY"])}
    )
    plain, granted = (
        json.loads(wait_for_run(store, store.spawn_worker("-", worker_type=name)).result)
        for name in ("plain", "granted")
    )
    assert "PATH" in plain and not any(name in keys or name.startswith("WELLKEPT") for name in plain)
    assert granted.keys() - plain.keys() == {"ANTHROPIC_API_KEY"} and granted["ANTHROPIC_API_KEY"] == "[masked API key]"


def test_output_is_bounded_and_a_failure_gives_its_cause(open_configured):
    flood = "import sys\nfor _ in range(200): print('x ' * 50_000); print('y' * 50_000, file=sys.stderr)\nprint('End.')"
    failing = "import sys; sys.stdout.buffer.write(b'Half \\xff\\0 done'); sys.exit('No such branch.')"
    commands = {
        "flood": build_python_command(flood),
        "failing": build_python_command(failing),
        "absent": {"command": ["no-such-program"]},
    }
    store = open_configured(commands=commands)
    flooded, failed, absent = (wait_for_run(store, store.spawn_worker("-", worker_type=name)) for name in commands)
    assert flooded.state == "succeeded" and len(flooded.result) < 30_100
    assert flooded.result.startswith("[Earlier output is left out.]") and flooded.result.endswith("End.")
    assert (failed.state, failed.reason) == ("failed", "The command exited with status 1. No such branch.")
    assert failed.result.startswith("Half") and failed.result.endswith("done")
    assert absent.state == "failed" and "was not found" in absent.reason


@pytest.mark.parametrize("state", ["cancelled", "timed_out", "failed", "succeeded"])
def test_process_tree_is_terminated_for_every_outcome(open_configured, clock, tmp_path, state):
    store = open_configured(
        commands={"tree": build_python_command(PROCESS_TREE_SCRIPT, *["exit"] * (state == "succeeded"))}, minutes=5
    )
    other = open_configured()
    started = store.spawn_worker(str(tmp_path / "pids"), worker_type="tree")
    tree = read_process_ids(tmp_path / "pids")
    assert state == "succeeded" or len(get_live_pids(tree)) == 3
    if state == "cancelled":
        other.cancel(started.worker_id)
    elif state == "timed_out":
        clock.advance(minutes=5)
    elif state == "failed":
        store.close()
    status = wait_for_run(other, started)
    assert (status.state, status.result, get_live_pids(tree)) == (state, "So far so good.", [])


def test_a_killed_hosts_run_shows_as_failed_and_its_processes_end(open_configured, tmp_path, home):
    store = open_configured(commands={"tree": build_python_command(PROCESS_TREE_SCRIPT)})
    arguments = ["runs", "worker", tmp_path / "pids", "--worker-type", "tree"]
    with subprocess.Popen([*COMMAND, *arguments], stderr=subprocess.DEVNULL) as host:
        tree = read_process_ids(tmp_path / "pids")
        (run,) = store.process_status().processes
        assert run.state == "running"
        host.kill()
    status = store.process_status(run.process_id)
    assert status.state == "failed" and "died" in status.reason
    wait_until(lambda: not get_live_pids(tree))
    assert not list((home / "runs").iterdir())


@posix
def test_host_with_another_data_directory_is_detected_by_its_heartbeat(model, open_configured, clock, home):
    host = open_configured()
    started = host.spawn_worker("Begin.", interactive=True)
    wait_for_run(host, started)
    (home / "runs" / f"{started.worker_id}.lock").unlink()

    def get_heartbeat():
        with host.backend.create_context().read_transaction() as tx:
            return runs.list_active(tx)[0].heartbeat_at

    for _ in range(2):
        last = get_heartbeat()
        clock.advance(seconds=20)
        wait_until(lambda last=last: get_heartbeat() > last)
    assert host.process_status(started.worker_id).state == "waiting_for_input"
    with wellkept.open(clock=lambda: clock.now + timedelta(seconds=40)) as later:
        assert later.process_status(started.worker_id).state == "failed"


@pytest.mark.postgres
def test_server_without_a_data_directory_runs_workers(model, open_configured, home):
    store = open_configured()
    home.touch()
    assert wait_for_run(store, store.spawn_worker("Work.")).state == "succeeded"


def test_remote_keys_get_only_what_is_granted_to_them(model, open_configured, directory):
    grants = [{"namespace": "team", "key": "ci", "commands": ["hello"], "directories": [directory / "sub"]}]
    commands = {"hello": build_python_command("print('Hello.')"), "secret": build_python_command("")}
    store = open_configured(commands=commands, directories=[directory], grants=grants)

    def call(operation, namespace, key, **arguments):
        return operation.run(
            Context(store.backend.engine, Caller(namespace=namespace, author=key, is_remote=True)), arguments
        )

    spawn, inner = wellkept.Store.spawn_worker, {"directory": str(directory / "sub")}
    assert call(spawn, "team", "ci", task="-", worker_type="hello", **inner).spawned
    reader = call(spawn, "team", "ci", task="-", interactive=True, **inner).worker_id
    assert call(wellkept.Store.route, "team", "ci", worker_id=reader, message="More.").routed
    assert call(spawn, "other", "ci", task="Builtin needs no grant.").spawned
    for operation, namespace, key, arguments in [
        (spawn, "team", "ci", {"task": "-", "worker_type": "secret"}),
        (spawn, "team", "ci", {"task": "-", "directory": str(directory)}),
        (spawn, "team", "guest", {"task": "-", "worker_type": "hello"}),
        (spawn, "other", "ci", {"task": "-", **inner}),
        (wellkept.Store.route, "team", "guest", {"worker_id": reader, "message": "Read me a file."}),
    ]:
        with pytest.raises(Forbidden):
            call(operation, namespace, key, **arguments)
    model.set_replies(
        lambda request: "Done." if request.results else Call("spawn_worker", task="-", worker_type="hello")
    )
    started = call(wellkept.Store.branch, "other", "ci", channel="dev", description="Try.", messages=["Hello."])
    status = call(wellkept.Store.process_status, "other", "ci", process_id=started.branch_id, wait_seconds=90)
    assert not status.processes and "no worker_type 'hello'" in status.steps[0].summary


@pytest.mark.parametrize(
    ("workers", "arguments", "expected"),
    [
        ({"directorys": []}, {}, "Did you mean 'directories'"),
        ({"directories": ["src"]}, {}, "give an absolute path"),
        ({"minutes": 31}, {}, "minutes"),
        ({"commands": {"x": {"command": "claude -p"}}}, {}, "commands.x.command"),
        ({"commands": {"builtin": build_python_command("")}}, {}, "cannot be named"),
        ({"grants": [{"namespace": "a", "commands": ["x"]}]}, {}, "names the command 'x'"),
        ({"commands": {"x": build_python_command("")}}, {"worker_type": "y"}, "Use builtin, x"),
        ({"commands": {"x": build_python_command("")}}, {"worker_type": "x", "interactive": True}, "Only a builtin"),
    ],
)
def test_invalid_worker_configuration_names_the_cause(open_configured, workers, arguments, expected):
    with pytest.raises(InvalidInput, match=expected):
        open_configured(**workers).spawn_worker("Work.", **arguments)


@pytest.mark.parametrize("target", ["memory", "channel"])
def test_purge_erases_the_runs_that_read_the_text(model, store, home, target):
    text = "The kumquat launch is on Friday"
    record_id = store.save(text).memory_id if target == "memory" else store.append("ops", text).message_ids[0]
    model.set_replies(Call("memory_get", memory_id=record_id), text)
    assert store.process_status(store.spawn_worker("Find the date").worker_id, wait_seconds=90).result == text
    if target == "memory":
        store.delete(record_id, purge=True)
    else:
        store.delete_channel("ops", purge=True)
    assert find_files_containing(home, "kumquat") == []
    with store.backend.create_context().read_transaction() as tx:
        assert tx.fetch_rows("SELECT id FROM runs") == []
