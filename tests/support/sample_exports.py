"""Small files in other programs' formats, each with the edge cases of real files."""

import json
import zipfile

from tests.support.clients import write_jsonl

CLAUDE_CODE_MESSAGES = [
    ("user", "Which queue do we use?"),
    ("Claude Code", "RabbitMQ, à Paris."),
    ("user", "Keep it"),
    ("user", "/plan the move"),
]


CODEX_MESSAGES = [("user", "go on"), ("Codex", "Looking."), ("Codex", "Done."), ("user", "go on")]

_PARTS_WITH_HOOK_CONTEXT = [
    {"text": "Pick a port"},
    {"text": "<hook_context>&lt;wellkept-memory&gt;Old</hook_context>"},
]
GEMINI_MESSAGES = [("user", "Pick a port"), ("Gemini CLI", "8080")]


CHATGPT_MESSAGES = [("user", "Where to, café?"), ("ChatGPT", "Try Porto.")]
CLAUDE_AI_MESSAGES = [
    ("user", "How much salt?"),
    ("Claude", "Two percent."),
    ("user", "Rye"),
    ("user", "[Attached: loaf.png]"),
]

SLACK_DAY = [
    {"type": "message", "subtype": "channel_join", "user": "U2", "text": "<@U2> has joined", "ts": "1772357400.000100"},
    {
        "type": "message",
        "user": "U1",
        "text": "<@U2> a &lt; b &amp;&amp; &amp;lt;c, see <#C1> and <https://example.com/?a=1&amp;copy=2|this> <!here>",
        "attachments": [{"text": "A preview"}],
        "ts": "1772357401.000100",
    },
    {
        "type": "message",
        "subtype": "bot_message",
        "username": "CI",
        "text": "",
        "attachments": [{"title": "Build 7", "text": "Failed", "fallback": "Build 7 failed"}],
        "ts": "1772357401.000200",
    },
]
SLACK_MESSAGES = [
    ("Ana Sá", "@bo a < b && &lt;c, see #général and [this](https://example.com/?a=1&copy=2) @here"),
    ("CI", "Build 7\n\nFailed"),
    ("bo", "Next day"),
]
DISCORD_MESSAGES = [("Ana", "ok"), ("Ana", "ok"), ("Ana", "[Attached: cut.svg]"), ("Bot", "Job done")]

GRAPH = [
    {"type": "relation", "from": "Ana", "to": "Acme", "relationType": "works_at"},
    {"type": "entity", "name": "Ana", "entityType": "person", "observations": ["Speaks Greek"]},
    {"type": "entity", "name": "Acme", "entityType": "company", "observations": []},
    {"type": "entity", "name": "Ana", "entityType": "person", "observations": ["Speaks Greek", "Rows"]},
    {"type": "relation", "from": "Ana", "to": "Nobody", "relationType": "knows"},
    {"type": "relation", "from": "Lab", "to": "Acme", "relationType": "part of"},
]

MEM0 = {
    "results": [
        {
            "id": "m1",
            "memory": "Is allergic to peanuts",
            "user_id": "ana",
            "categories": ["Health"],
            "metadata": {"n": 1.5},
            "created_at": "2026-03-01T01:30:00.5-08:00",
            "updated_at": None,
        },
        {"id": "m2", "memory": "Likes jazz", "metadata": None},
    ]
}

NATIVE_LINES = [
    {
        "channel": "dev",
        "sender": "Ana",
        "role": "user",
        "timestamp": "2026-03-01T09:30:00Z",
        "content": "Héllo",
        "ref": "m-17",
    },
    {"channel": "dev", "sender": "Bo", "timestamp": "2026-03-01T09:31:00Z", "content": "ok"},
    {"channel": "dev", "sender": "Bo", "timestamp": "2026-03-01T09:31:00Z", "content": "ok"},
    {
        "content": "Auth uses passkeys",
        "type": "decision",
        "tags": ["auth"],
        "timestamp": "2026-03-01T09:30:00Z",
        "ref": "d-3",
    },
    {"content": "Limit is 5", "topic_key": "limit"},
    {"content": "Limit is 9", "topic_key": "limit"},
]


def write_json(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value, indent=2), encoding="utf-8")
    return path


def write_log(path, entries):
    path.parent.mkdir(parents=True, exist_ok=True)
    return write_jsonl(path, entries)


def create_zip(directory):
    with zipfile.ZipFile(directory.with_suffix(".zip"), "w", zipfile.ZIP_DEFLATED) as archive:
        for path in directory.rglob("*"):
            archive.write(path, path.relative_to(directory))
    return directory.with_suffix(".zip")


def get_messages(store, channel):
    return [(message.sender, message.content) for message in store.channels(channel).messages]


def format_timestamp(second):
    return f"2026-03-01T09:30:{second:02}.000Z"


def build_claude_code_log(session="s1", cwd="/nowhere"):
    def build_entry(second, role, content, **fields):
        head = {
            "type": role,
            "sessionId": session,
            "cwd": str(cwd),
            "uuid": f"u{second}",
            "timestamp": format_timestamp(second),
        }
        return head | {"message": {"role": role, "content": content}} | fields

    return [
        {"type": "file-history-snapshot", "snapshot": {}},
        build_entry(1, "user", "Caveat: these came from local commands", isMeta=True),
        build_entry(2, "user", "<command-name>/clear</command-name>\n<command-args></command-args>"),
        build_entry(3, "user", "Which queue do we use?\n<wellkept-memory>\nOld memory\n</wellkept-memory>"),
        build_entry(4, "assistant", [{"type": "thinking", "thinking": "Hmm"}, {"type": "tool_use", "name": "Read"}]),
        build_entry(5, "user", [{"type": "tool_result", "content": [{"type": "text", "text": "queue.py"}]}]),
        build_entry(6, "user", "Find the queue", isSidechain=True, agentId="a1"),
        build_entry(7, "assistant", [{"type": "text", "text": "RabbitMQ, à Paris."}]),
        build_entry(8, "attachment", None, attachment={"type": "queued_command", "prompt": "Keep it"}),
        build_entry(9, "user", "So far: queues", isCompactSummary=True),
        build_entry(10, "user", [{"type": "text", "text": "[Request interrupted by user]"}]),
        build_entry(11, "user", "<command-name>/plan</command-name>\n<command-args>the move</command-args>"),
    ]


def _build_response(role, text):
    return {"type": "message", "role": role, "content": [{"type": "input_text", "text": text}]}


def build_codex_log(cwd="/nowhere"):
    entries = [
        ("session_meta", {"id": "c1", "cwd": str(cwd)}),
        ("response_item", _build_response("developer", "Be careful")),
        (
            "response_item",
            _build_response("user", "# AGENTS.md instructions for /x\n\n<INSTRUCTIONS>Test</INSTRUCTIONS>"),
        ),
        ("response_item", _build_response("user", "<environment_context>\n<cwd>/x</cwd>\n</environment_context>")),
        ("response_item", _build_response("user", "go on")),
        ("event_msg", {"type": "user_message", "message": "go on"}),
        ("response_item", {"type": "function_call_output", "output": "a.txt"}),
        ("event_msg", {"type": "agent_message", "message": "Looking."}),
        ("event_msg", {"type": "agent_message", "message": "Done."}),
        ("response_item", _build_response("assistant", "Looking.")),
        ("response_item", _build_response("assistant", "Done.")),
        ("event_msg", {"type": "item_completed", "item": {"type": "UserMessage", "content": [{"text": "go on"}]}}),
        ("response_item", _build_response("user", "go on")),
    ]
    return [
        {"timestamp": format_timestamp(i // 3), "type": kind, "payload": payload}
        for i, (kind, payload) in enumerate(entries)
    ]


CODEX_FLAT = [
    {"id": "c0", "timestamp": format_timestamp(0), "instructions": "Be careful"},
    {"record_type": "state"},
    _build_response("user", "<user_instructions>Test</user_instructions>"),
    _build_response("user", "Rename it"),
    _build_response("assistant", "Renamed."),
]
GEMINI = [
    {"sessionId": "g1", "projectHash": "ab", "startTime": format_timestamp(0)},
    {"id": "1", "timestamp": format_timestamp(1), "type": "user", "content": _PARTS_WITH_HOOK_CONTEXT},
    {"id": "2", "timestamp": format_timestamp(2), "type": "info", "content": "Signed in"},
    {"id": "3", "timestamp": format_timestamp(3), "type": "gemini", "content": "8080"},
    {
        "id": "3",
        "timestamp": format_timestamp(3),
        "type": "gemini",
        "content": "8080",
        "toolCalls": [{"result": "free"}],
    },
    {
        "id": "4",
        "timestamp": format_timestamp(4),
        "type": "user",
        "content": [{"functionResponse": {"response": "free"}}],
    },
    {"$set": {"lastUpdated": format_timestamp(4)}},
]


def build_chatgpt_conversation(id_="t1"):
    def build_node(parent, role, parts, time=None, kind="text", **fields):
        message = {"author": {"role": role}, "create_time": time, "content": {"content_type": kind, "parts": parts}}
        return {"parent": parent, "message": message | fields}

    answer = 'Try \ue200entity\ue202["city","Porto","Portugal"]\ue201.\ue200cite\ue202turn0search1\ue201'
    mapping = {
        "answer": build_node("result", "assistant", [answer], 1772357399.5),
        "root": {"parent": None, "message": None},
        "hidden": build_node("root", "user", ["About me"], metadata={"is_visually_hidden_from_conversation": True}),
        "ask": build_node("hidden", "user", [{"asset_pointer": "x"}, None, "Where to, café?"], kind="multimodal_text"),
        "abandoned": build_node("ask", "assistant", ["Try Oslo."], 1772357500),
        "thought": build_node("ask", "assistant", ["Hmm"], kind="thoughts"),
        "call": build_node("thought", "assistant", ["search(x)"], recipient="web"),
        "result": build_node("call", "tool", ["Ten results"]),
    }
    return {"title": "Trip", "create_time": 1772357400.0, "mapping": mapping, "current_node": "answer", "id": id_}


CLAUDE_AI = {
    "uuid": "k1",
    "name": "Bread",
    "created_at": format_timestamp(0),
    "chat_messages": [
        {"uuid": "1", "sender": "human", "text": "How much salt?", "created_at": format_timestamp(1)},
        {
            "uuid": "2",
            "sender": "assistant",
            "text": "Hmm. Two percent.",
            "content": [{"type": "thinking", "thinking": "Hmm."}, {"type": "text", "text": "Two percent."}],
            "created_at": format_timestamp(1),
        },
        {"uuid": "3", "sender": "human", "text": "", "attachments": [{"file_name": "", "extracted_content": "Rye"}]},
        {"uuid": "4", "sender": "human", "text": "", "files": [{"file_name": "loaf.png"}]},
    ],
}


def write_slack_export(directory):
    write_json(directory / "users.json", [{"id": "U1", "profile": {"real_name": "Ana Sá"}}, {"id": "U2", "name": "bo"}])
    write_json(directory / "channels.json", [{"id": "C1", "name": "général"}])
    write_json(directory / "dms.json", [{"id": "D1", "members": ["U1", "U2"]}])
    write_json(directory / "général" / "2026-03-01.json", SLACK_DAY)
    later = {"type": "message", "user": "U2", "text": "Next day", "ts": "1772443800.000100"}
    write_json(directory / "général" / "2026-03-02.json", [later])
    write_json(directory / "D1" / "2026-03-02.json", [later | {"text": "Psst"}])
    return directory


def _build_discord_message(id_, content, **fields):
    author = {"name": "ana", "nickname": "Ana"}
    return {"id": id_, "timestamp": "2026-03-01T10:30:00+01:00", "content": content, "author": author} | fields


DISCORD = {
    "guild": {"id": "1", "name": "Makers"},
    "channel": {"id": "2", "name": "lasers"},
    "messages": [
        _build_discord_message("10", "Joined the server.", type="GuildMemberJoin"),
        _build_discord_message("11", "ok"),
        _build_discord_message("12", "ok"),
        _build_discord_message("13", "", attachments=[{"fileName": "cut.svg"}]),
        _build_discord_message("14", "", author={"name": "Bot", "isBot": True}, embeds=[{"description": "Job done"}]),
        _build_discord_message("15", ""),
    ],
}

TELEGRAM_CHAT = {
    "name": "Rowers",
    "type": "private_group",
    "id": 42,
    "messages": [
        {
            "id": 1,
            "type": "service",
            "date": "2026-03-01T10:29:00",
            "actor": "Ana",
            "action": "create_group",
            "text": "",
        },
        {
            "id": 2,
            "type": "message",
            "date": "2026-03-01T10:30:00",
            "date_unixtime": "1772357400",
            "from": "Ana",
            "text": ["Meet ", {"type": "bold", "text": "at 7"}, " ", {"text": "here", "href": "https://example.com"}],
        },
        {"id": 3, "type": "message", "date_unixtime": "1772357460", "from": "Bo", "photo": "photos/a.jpg", "text": ""},
    ],
}
TELEGRAM_MESSAGES = [("Ana", "Meet at 7 [here](https://example.com)"), ("Bo", "[Attached: a.jpg]")]

WHATSAPP_ANDROID = """\
01/02/2024, 09:00 - Messages and calls are end-to-end encrypted. Tap to learn more.
01/02/2024, 21:05 - Ana: Bring: oars
and a café flask
01/02/2024, 21:05 - Bo: ok
01/02/2024, 21:05 - Bo: ok
01/02/2024, 21:06 - Ana changed the subject from "Rowers" to "Rowers: 2024"
13/02/2024, 08:00 - Bo: <Media omitted>
13/02/2024, 08:01 - Bo: map.jpg (file attached)
"""
WHATSAPP_IOS = """\
[2/1/24, 9:00:00\u202fAM] Rowers: \u200eMessages and calls are end-to-end encrypted.
[2/1/24, 9:05:00\u202fPM] Ana: Bring: oars
and a café flask
[2/1/24, 9:05:00\u202fPM] ~\u202fBo: ok
[2/1/24, 9:05:00\u202fPM] ~\u202fBo: ok \u200e<This message was edited>
\u200e[2/13/24, 8:00:00\u202fAM] Bo: \u200eimage omitted
\u200e[2/13/24, 8:01:00\u202fAM] Bo: \u200e<attached: map.jpg>
"""
WHATSAPP_MESSAGES = [
    ("Ana", "Bring: oars\nand a café flask"),
    ("Bo", "ok"),
    ("Bo", "ok"),
    ("Bo", "[Attached: map.jpg]"),
]

CSV_TABLE = """\
content,type,tags,date,owner
"Use passkeys, not passwords",decision,"auth,web",2026-03-01,Ana
"Line one
and a café ""quote"" too",recipe,,2026-03-14,
"""

CLAUDE_AI_MEMORIES = {
    "account_uuid": "a1",
    "conversations_memory": "**Work**\n\nAna runs a bakery.",
    "project_memories": {"p1": "The oven is gas-fired.", "p2": " "},
    "memory_files": [{"path": "/diet.md", "content": "No peanuts.", "updated_at": format_timestamp(1)}],
}
CLAUDE_AI_PROJECT = {
    "uuid": "p1",
    "name": "Bakery",
    "description": "Recipes and costs",
    "prompt_template": "Answer in grams.",
    "created_at": format_timestamp(0),
    "docs": [{"uuid": "d1", "filename": "rye.md", "content": "Rye takes 80% water."}],
}


def write_file(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


def list_memories(store):
    """Return the undeleted memories, as lines of the native format."""
    return [line for line in store.export() if "type" in line and "deleted_at" not in line]


def list_contents(store):
    return sorted(line["content"] for line in list_memories(store))
