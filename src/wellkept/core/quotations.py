"""Finds the copies of a message's text outside the message, which a purge must erase too."""

from collections import Counter
from collections.abc import Collection

from wellkept.domain.records import CAPTURED_SOURCE, Record
from wellkept.storage import channels, links, records
from wellkept.storage.database import Transaction
from wellkept.text.normalization import normalize_text

# A shorter match is likely a coincidence.
_MIN_QUOTATION_LENGTH = 12
_COMPARED_LENGTH = 24


def is_named_after(channel_name: str, message: Record) -> bool:
    """Whether the name, apart from a prefix such as "Codex: ", is `message` or its start."""
    name, content = normalize_text(channel_name), normalize_text(message.content)
    title = name.partition(": ")[2] or name
    is_truncated_copy = title.endswith("…") and content.startswith(title[:-1].rstrip())
    return content in (name, title) or is_truncated_copy or _quotes_start(name, content)


def find_quoting_runs(tx: Transaction, message: Record) -> list[str]:
    """Return the ids of the runs in the channel of `message` whose task, result or steps quote its start."""
    content = normalize_text(message.content)
    texts = channels.list_run_texts(tx, message.channel_id or "")
    return list({run_id for run_id, text in texts if _quotes_start(normalize_text(text), content)})


def find_captured_memories(tx: Transaction, message_seqs: Collection[int]) -> list[Record]:
    """Return the memories captured from these messages, except those that were edited, shared or stated elsewhere."""
    message_counts = Counter(
        link.other_seq
        for message_links in links.get_by_seqs(tx, message_seqs, include_hidden=True).values()
        for link in message_links
        if link.relation == "result_of" and not link.outgoing
    )
    return [
        memory
        for seq, memory in records.get_by_seqs(tx, message_counts).items()
        if memory.source == CAPTURED_SOURCE
        and (memory.deleted_at is not None or (memory.version == 1 and not memory.is_protected))
        and _is_stated_only_in(tx, memory, message_counts[seq])
    ]


def _is_stated_only_in(tx: Transaction, memory: Record, message_count: int) -> bool:
    """Whether `memory` is linked to no more than `message_count` messages."""
    source_count = sum(
        link.relation == "result_of" and link.outgoing
        for link in links.get_by_seqs(tx, [memory.seq], include_hidden=True)[memory.seq]
    )
    return source_count == message_count


def _quotes_start(text: str, content: str) -> bool:
    return len(content) >= _MIN_QUOTATION_LENGTH and content[:_COMPARED_LENGTH] in text
