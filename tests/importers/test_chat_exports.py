from datetime import UTC, datetime

import pytest

from tests.support import sample_exports
from tests.support.clients import write_jsonl
from tests.support.sample_exports import create_zip, get_messages, list_contents, write_file, write_json

pytestmark = pytest.mark.slow

PRIVATE_PROMPT = "My code is <private>4471 and more"


def import_chatgpt_turns(store, tmp_path, prompt, answer):
    conversation = sample_exports.build_chatgpt_conversation()
    conversation["mapping"]["ask"]["message"]["content"]["parts"] = [prompt]
    conversation["mapping"]["answer"]["message"]["content"]["parts"] = [answer]
    store.import_files(write_json(tmp_path / "c.json", [conversation]), defer_embed=True)
    return [content for _, content in get_messages(store, "Trip")]


def import_whatsapp(store, tmp_path, text, **options):
    return store.import_files(write_file(tmp_path / "WhatsApp Chat with Ana.txt", text), defer_embed=True, **options)


def list_local_times(store):
    return [f"{message.timestamp.astimezone():%Y-%m-%d %H:%M}" for message in store.channels("whatsapp:Ana").messages]


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("Porto【6†source】【4:0†a b.pdf】 is near 【13†L1-L5】.", "Porto is near."),
        ("Porto :contentReference[oaicite:0]{index=0}.", "Porto."),
        ("【重要】Porto", "【重要】Porto"),
        ('Draft:\n:::writing{variant="email" id="1"}\nDear Bo\n:::\nDone', "Draft:\nDear Bo\nDone"),
    ],
)
def test_chatgpt_marks_are_removed(store, tmp_path, answer, expected):
    assert import_chatgpt_turns(store, tmp_path, "Where?", answer)[1] == expected


def test_unclosed_private_tag_masks_only_the_chatgpt_prompt(store, tmp_path):
    prompt, answer = import_chatgpt_turns(store, tmp_path, PRIVATE_PROMPT, PRIVATE_PROMPT)
    assert (prompt, answer) == ("My code is [masked private text]", PRIVATE_PROMPT)


def test_unclosed_private_tag_masks_a_claude_ai_prompt_and_title_but_not_a_paste(store, tmp_path):
    message = {"sender": "human", "text": PRIVATE_PROMPT, "attachments": [{"extracted_content": "log <private> end"}]}
    store.import_files(write_json(tmp_path / "c.json", [{"uuid": "k", "chat_messages": [message]}]), defer_embed=True)
    assert get_messages(store, "claude-ai:k") == [("user", "My code is [masked private text]\n\nlog <private> end")]
    assert "4471" not in str(list(store.export()))


def test_unclosed_private_tag_masks_only_the_users_turn_in_a_native_file(store, tmp_path):
    fields = [{"role": "user"}, {"role": "user", "sender": "Ana"}, {"role": "assistant"}]
    lines = [{"channel": "c", "content": PRIVATE_PROMPT} | line_fields for line_fields in fields]
    store.import_files(write_jsonl(tmp_path / "a.jsonl", lines), defer_embed=True)
    assert ["4471" in content for _, content in get_messages(store, "c")] == [False, True, True]


@pytest.mark.parametrize("memories", [sample_exports.CLAUDE_AI_MEMORIES, [sample_exports.CLAUDE_AI_MEMORIES]])
def test_claude_ai_memories_are_imported(store, tmp_path, memories):
    write_json(tmp_path / "memories-000" / "memories.json", memories)
    assert store.import_files(create_zip(tmp_path / "memories-000"), defer_embed=True).failed == 0
    assert list_contents(store) == ["**Work**\n\nAna runs a bakery.", "No peanuts.", "The oven is gas-fired."]


def test_claude_ai_projects_are_imported(store, tmp_path):
    write_json(tmp_path / "export" / "projects" / "p1.json", sample_exports.CLAUDE_AI_PROJECT)
    assert store.import_files(create_zip(tmp_path / "export"), defer_embed=True).failed == 0
    assert list_contents(store) == ["Answer in grams.", "Recipes and costs", "Rye takes 80% water."]


def test_later_claude_ai_export_revises_a_memory(store, tmp_path):
    store.import_files(write_json(tmp_path / "a.json", sample_exports.CLAUDE_AI_MEMORIES), defer_embed=True)
    changed = sample_exports.CLAUDE_AI_MEMORIES | {"conversations_memory": "Ana sold the bakery."}
    report = store.import_files(write_json(tmp_path / "b.json", changed), tmp_path / "a.json", defer_embed=True)
    assert (report.added, report.revised, list_contents(store)[0]) == (0, 1, "Ana sold the bakery.")


@pytest.mark.parametrize(
    "export",
    [
        sample_exports.TELEGRAM_CHAT,
        dict(reversed(sample_exports.TELEGRAM_CHAT.items())),
        sample_exports.TELEGRAM_CHAT | {"id": 42.0},
        {"about": "", "chats": {"list": [{"id": 1, "messages": []}, sample_exports.TELEGRAM_CHAT]}},
        {"chats": {"list": []}, "left_chats": {"list": [sample_exports.TELEGRAM_CHAT]}},
    ],
)
def test_telegram_export_is_imported(store, tmp_path, export):
    assert store.import_files(write_json(tmp_path / "result.json", export), defer_embed=True).failed == 0
    assert get_messages(store, "Telegram: Rowers") == sample_exports.TELEGRAM_MESSAGES
    assert store.channels("telegram:42").messages[0].timestamp == datetime(2026, 3, 1, 9, 30, tzinfo=UTC)


@pytest.mark.parametrize("text", [sample_exports.WHATSAPP_ANDROID, sample_exports.WHATSAPP_IOS], ids=["android", "ios"])
def test_whatsapp_export_is_imported_once(store, tmp_path, text):
    assert (import_whatsapp(store, tmp_path, text).failed, import_whatsapp(store, tmp_path, text).added) == (0, 0)
    assert get_messages(store, "WhatsApp: Ana") == sample_exports.WHATSAPP_MESSAGES
    assert list_local_times(store)[::3] == ["2024-02-01 21:05", "2024-02-13 08:01"]


def test_whatsapp_message_with_a_no_break_space_after_its_sender_is_kept(store, tmp_path):
    import_whatsapp(store, tmp_path, "13/02/2024,\xa021:05\xa0-\xa0Ana:\xa0Hi\n")
    assert get_messages(store, "WhatsApp: Ana") == [("Ana", "Hi")]


def test_whatsapp_zip_names_the_chat_and_counts_attachments(store, tmp_path):
    write_file(tmp_path / "WhatsApp Chat - Rowers" / "_chat.txt", sample_exports.WHATSAPP_IOS)
    write_file(tmp_path / "WhatsApp Chat - Rowers" / "00001-menu.txt", "Somebody's menu")
    report = store.import_files(create_zip(tmp_path / "WhatsApp Chat - Rowers"), defer_embed=True)
    assert (report.ignored, get_messages(store, "whatsapp:Rowers")) == (1, sample_exports.WHATSAPP_MESSAGES)


@pytest.mark.parametrize(
    "prefix",
    [
        "01.02.24, 21:05 - ",
        "[1.2.2024 klo 21.05.00] ",
        "2024-02-01 21:05 - ",
        "2024/2/1 下午9:05 - ",
        "1.2.2024, 9:05 p. m. - ",
    ],
)
def test_whatsapp_time_formats_of_other_locales(store, tmp_path, prefix):
    import_whatsapp(store, tmp_path, f"{prefix}Ana: Hi\n")
    assert list_local_times(store) == ["2024-02-01 21:05"]


def test_ambiguous_whatsapp_date_is_refused(store, tmp_path):
    report = import_whatsapp(store, tmp_path, "01/02/2024, 21:05 - Ana: Hi\n")
    assert report.added == 0
    assert all(part in report.problems[0].message for part in ("'01/02/2024' on line 1", "--date-order"))


@pytest.mark.parametrize(("order", "expected"), [("dmy", "2024-02-01 21:05"), ("mdy", "2024-01-02 21:05")])
def test_date_order_resolves_an_ambiguous_date(store, tmp_path, order, expected):
    import_whatsapp(store, tmp_path, "01/02/2024, 21:05 - Ana: Hi\n", date_order=order)
    assert list_local_times(store) == [expected]


def test_order_of_messages_resolves_an_ambiguous_date(store, tmp_path):
    import_whatsapp(store, tmp_path, "01/12/2024, 21:05 - Ana: Hi\n02/01/2024, 21:05 - Ana: Bye\n")
    assert list_local_times(store) == ["2024-01-12 21:05", "2024-02-01 21:05"]


def test_diary_with_timestamps_is_a_note(store, tmp_path):
    text = "13/02/2024, 08:00 - Planted beans\n14/02/2024, 08:00 - Weather: rain\n15/02/2024, 08:00 - Weeded"
    store.import_files(write_file(tmp_path / "diary.txt", text), defer_embed=True)
    assert list_contents(store) == [text]


def test_edited_message_replaces_its_text_and_an_older_export_does_not(store, tmp_path):
    message = sample_exports.DISCORD["messages"][1]
    edited = message | {"content": "Not ok", "timestampEdited": "2026-03-02T10:00:00Z"}
    old_path = write_json(tmp_path / "old.json", sample_exports.DISCORD | {"messages": [message]})
    new_path = write_json(tmp_path / "new.json", sample_exports.DISCORD | {"messages": [edited]})
    counts = [store.import_files(path, defer_embed=True).revised for path in (old_path, new_path, old_path, new_path)]
    assert (counts, get_messages(store, "lasers")) == ([0, 1, 0, 0], [("Ana", "Not ok")])


def test_one_page_of_mem0_results_is_reported(store, tmp_path):
    page = sample_exports.MEM0 | {"count": 200, "next": "https://example.com/?page=2"}
    assert "only one page" in store.import_files(write_json(tmp_path / "a.json", page), defer_embed=True).warnings[0]
