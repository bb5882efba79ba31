"""For any file content, a reader yields objects or reports an error."""

import copy
import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.support import sample_exports
from tests.support.sample_exports import NATIVE_LINES

pytestmark = pytest.mark.sqlite

JSONL_SAMPLES = {
    "claude-code": sample_exports.build_claude_code_log(),
    "codex": sample_exports.build_codex_log(),
    "codex-flat": sample_exports.CODEX_FLAT,
    "gemini": sample_exports.GEMINI,
    "graph": sample_exports.GRAPH,
    "native": [*NATIVE_LINES, {"content": "A", "origin": "a"}, {"from_origin": "a", "to_origin": "b"}],
}
DOCUMENTS = {
    "chatgpt": [sample_exports.build_chatgpt_conversation()],
    "claude-ai": [sample_exports.CLAUDE_AI],
    "slack": sample_exports.SLACK_DAY,
    "discord": sample_exports.DISCORD,
    "mem0": sample_exports.MEM0,
    "telegram": {"chats": {"list": [sample_exports.TELEGRAM_CHAT]}},
    "claude-ai-memory": sample_exports.CLAUDE_AI_MEMORIES,
    "claude-ai-project": sample_exports.CLAUDE_AI_PROJECT,
}
SAMPLES = JSONL_SAMPLES | DOCUMENTS
FRONT_MATTER = {
    "id": "0f8fad5bd9cb469fa16570867728950e",
    "title": "T",
    "type": "fact",
    "tags": ["a"],
    "created": "2026-03-01",
}
FRONT_MATTER |= {
    "aliases": ["b"],
    "project": "p",
    "importance": 0.5,
    "extra": {"a": 1},
    "updates": ["[[T]]"],
    "done": False,
}

UNUSUAL_STRINGS = st.sampled_from(
    ["", " ", "\0", "/\0", "\ud83d", "\udc80", "<a", "9" * 30, "x" * 600, "0001-01-01T00:00+14:00"]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8) | UNUSUAL_STRINGS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["text", "type", "id"]), inner),
    max_leaves=5,
)
fuzzed = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


def iter_slots(value):
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield value, key
        yield from iter_slots(value[key])


def mutate_sample(data, sample):
    sample = copy.deepcopy(sample)
    slots = list(iter_slots(sample))
    for _ in range(data.draw(st.integers(1, 6))):
        container, key = slots[data.draw(st.integers(0, len(slots) - 1))]
        container[key] = data.draw(VALUES)
    return sample


def encode_sample(name, value):
    return "\n".join(map(json.dumps, value if name in JSONL_SAMPLES else [value])).encode()


def check_import(store, path, content):
    path.write_bytes(content)
    report = store.import_files(path, defer_embed=True)
    assert all(problem.message.encode() and problem.file.startswith(str(path)) for problem in report.problems)
    assert store.import_files(path, defer_embed=True).added == 0


@pytest.mark.parametrize("name", SAMPLES)
@fuzzed
@given(data=st.data())
def test_any_value_in_any_field_is_imported_or_reported(store, tmp_path, name, data):
    check_import(store, tmp_path / "file", encode_sample(name, mutate_sample(data, SAMPLES[name])))


@fuzzed
@given(data=st.data(), body=st.text("ab[]|#-`\n ", max_size=30))
def test_any_front_matter_is_imported_or_reported(store, tmp_path, data, body):
    front = "".join(f"{name}: {json.dumps(value)}\n" for name, value in mutate_sample(data, FRONT_MATTER).items())
    check_import(store, tmp_path / "note.md", f"---\n{front}---\n{body}".encode())


@pytest.mark.parametrize("zipped", [False, True])
@fuzzed
@given(
    name=st.sampled_from(list(SAMPLES)),
    position=st.floats(0, 1),
    noise=st.binary(max_size=6),
    is_truncated=st.booleans(),
)
def test_corrupted_file_is_imported_or_reported(store, tmp_path, zipped, name, position, noise, is_truncated):
    content = encode_sample(name, SAMPLES[name])
    if zipped:
        (tmp_path / "directory").mkdir(exist_ok=True)
        (tmp_path / "directory" / "file.json").write_bytes(content)
        content = sample_exports.create_zip(tmp_path / "directory").read_bytes()
    start = int(position * len(content))
    check_import(
        store, tmp_path / "file", content[:start] + noise + (b"" if is_truncated else content[start + len(noise) :])
    )


@pytest.mark.parametrize(
    ("file_name", "text"), [("table.csv", sample_exports.CSV_TABLE), ("_chat.txt", sample_exports.WHATSAPP_ANDROID)]
)
@fuzzed
@given(edits=st.lists(st.tuples(st.floats(0, 1), st.text('019/.,;:"\n\0 -[]pm', max_size=4)), max_size=5))
def test_corrupted_text_file_is_imported_or_reported(store, tmp_path, file_name, text, edits):
    for position, replacement in edits:
        start = int(position * len(text))
        text = text[:start] + replacement + text[start + 1 :]
    check_import(store, tmp_path / file_name, text.encode())
