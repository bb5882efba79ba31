import asyncio
import random
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from anthropic.tools import ToolError
from anthropic.tools.memory import BetaLocalFilesystemMemoryTool

import wellkept
from tests.support.clients import get_contents
from wellkept.integrations.anthropic import AsyncWellkeptMemoryTool, WellkeptMemoryTool

NAMES = ["a", "b.md", "é f", ".hidden"]
TEXTS = ["", "\n", "tea", "Tea\ntea\n", " one\r\ntwo\r\n\n", "1\n2\n3\n4\ntea\n6\n7\n8", "(empty)", "é" * 600]
# The other messages of the SDK come from its file-system layer.
SHARED_ERROR = re.compile(r"No replacement|Invalid `insert_line`")


@pytest.fixture
def tool(store):
    return WellkeptMemoryTool(store)


def call_tool(tool, command, **arguments):
    try:
        # The size of a directory depends on the file system.
        return re.sub(r"(?m)^\S+(?=\t/memories.*/$|\t/memories$)", "", tool.call({"command": command, **arguments}))
    except ToolError as error:
        return str(error) if SHARED_ERROR.match(str(error)) else ToolError


def generate_command(rng, existing_paths):
    new_path = "/".join(["/memories", *rng.choices(NAMES, k=rng.randint(1, 3))])
    path = rng.choice([new_path, *existing_paths * 2])
    return rng.choice(
        [
            {"command": "create", "path": new_path, "file_text": rng.choice(TEXTS)},
            {"command": "create", "path": new_path, "file_text": rng.choice(TEXTS)},
            {"command": "view", "path": path + "/", "view_range": [rng.randint(0, 3), rng.randint(-1, 5)]},
            {"command": "str_replace", "path": path, "old_str": rng.choice(["tea", "\n", ""]), "new_str": "T\n"},
            {"command": "insert", "path": path, "insert_line": rng.randint(-1, 3), "insert_text": rng.choice(TEXTS)},
            {"command": "delete", "path": path},
            {"command": "rename", "old_path": path, "new_path": new_path},
        ]
    )


def test_random_commands_match_the_file_system_tool(tool, tmp_path):
    rng, reference = random.Random(19), BetaLocalFilesystemMemoryTool(str(tmp_path / "reference"))

    def list_paths():
        return sorted(f"/{path.relative_to(reference.base_path)}" for path in reference.memory_root.rglob("*"))

    for _ in range(150):
        command = generate_command(rng, list_paths())
        if command.get("new_path", "").startswith(f"{command.get('old_path')}/"):
            continue  # Both refuse it, but the SDK's tool first creates the missing parents.
        assert call_tool(tool, **command) == call_tool(reference, **command), command
        assert call_tool(tool, "view", path="/memories") == call_tool(reference, "view", path="/memories"), command
    for path in list_paths():
        assert call_tool(tool, "view", path=f"{path}/") == call_tool(reference, "view", path=f"{path}/")


@pytest.mark.sqlite
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"path": "/notes/a"}, "must start with /memories"),
        ({"path": "/memories/../a"}, "leads outside"),
        ({"path": "/memories/a\0"}, "control character"),
        ({"path": "/memories" + "/a" * 30}, "limit is 24"),
        ({"file_text": "x " * 30_000}, "limit is 50,000"),
        ({"file_text": None}, "must be a string"),
    ],
    ids=["prefix", "parent", "control", "depth", "size", "missing"],
)
def test_invalid_command_stores_nothing(tool, store, arguments, message):
    with pytest.raises(ToolError, match=message):
        tool.call({"command": "create", "path": "/memories/a", "file_text": "Text"} | arguments)
    assert get_contents(store.recall(mode="recent")) == []


@pytest.mark.sqlite
def test_directory_cannot_be_moved_into_itself(tool):
    call_tool(tool, "create", path="/memories/a/b", file_text="Text")
    with pytest.raises(ToolError, match="into itself"):
        tool.call({"command": "rename", "old_path": "/memories/a", "new_path": "/memories/a/c"})


def test_concurrent_edits_are_all_kept(tool):
    call_tool(tool, "create", path="/memories/a", file_text="")
    with ThreadPoolExecutor(4) as pool:
        pool.map(lambda n: call_tool(tool, "insert", path="/memories/a", insert_line=0, insert_text=f"L{n}"), range(8))
    assert sorted(re.findall(r"L\d", call_tool(tool, "view", path="/memories/a"))) == [f"L{n}" for n in range(8)]


@pytest.mark.sqlite
def test_model_is_told_that_a_secret_was_masked(tool):
    token = "ghp_" + "a1" * 18
    assert "Masked before storing" in call_tool(tool, "create", path="/memories/a", file_text=f"Use {token}")
    assert token not in call_tool(tool, "view", path="/memories/a")


@pytest.mark.sqlite
def test_clearing_keeps_the_other_memories(tool, store):
    store.save("Not a file", defer_embed=True)
    call_tool(tool, "create", path="/memories/a/b", file_text="A file")
    tool.clear_all_memory()
    assert get_contents(store.recall(mode="recent")) == ["Not a file"]


@pytest.mark.sqlite
def test_async_tool_writes_the_same_files(tool):
    async def create_file():
        async with wellkept.open_async() as store:
            await AsyncWellkeptMemoryTool(store).call({"command": "create", "path": "/memories/a", "file_text": "Tea"})

    asyncio.run(create_file())
    assert call_tool(tool, "view", path="/memories/a").endswith("1\tTea")
