"""Generate any number of distinct chat-sized messages from the sentences of real ones."""

import random
import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta

from benchmarks.datasets import Corpus, Record

SENDERS = ("Ines", "Tomas", "Priya", "Kenji", "Amara", "Lucas", "Freya", "Omar")
CHANNELS = 50
SESSION_LENGTH = 20
# The years of the public sets, so that dates do not distinguish synthetic messages from evidence.
START = datetime(2022, 1, 1, tzinfo=UTC)
SPAN = timedelta(days=3 * 365)

Turn = tuple[str, str]


def collect_sentences(corpora: Iterable[Corpus]) -> list[str]:
    """Return the distinct prose sentences of the corpora, in order."""
    text = "\n".join(record["content"] for corpus in corpora for record in corpus.records)
    pieces = re.split(r"(?<=[.!?]) +|\n", text.replace("**", ""))
    trimmed = (piece.lstrip(" -#") for piece in pieces)
    return list(dict.fromkeys(sentence for sentence in trimmed if re.fullmatch(r"[A-Z].{10,200}[.!?]", sentence)))


def generate_turns(pool: Sequence[str], seed: str) -> Iterator[Turn]:
    """Yield (sender, text) indefinitely. The texts are distinct, and about as long as LoCoMo's turns."""
    rng = random.Random(seed)
    seen = set()
    while True:
        text, length = rng.choice(pool), rng.randint(20, 170)
        while len(text) < length or text in seen:
            text += " " + rng.choice(pool)
        seen.add(text)
        yield rng.choice(SENDERS), text


def generate_memories(source: Iterator[Turn], count: int, prefix: str) -> list[Record]:
    """Return plain memories in the form that the peers accept."""
    return [{"ref": f"{prefix}{i}", "content": ": ".join(next(source))} for i in range(count)]


def generate_messages(source: Iterator[Turn], count: int) -> Iterator[Record]:
    """Yield messages in sessions, assigned round-robin to the channels and spread evenly over `SPAN`."""
    for index in range(count):
        session, turn = divmod(index, SESSION_LENGTH)
        sender, text = next(source)
        timestamp = START + SPAN * (session * SESSION_LENGTH / count) + timedelta(seconds=30 * turn)
        yield {
            "ref": f"filler-{index}",
            "channel": f"room-{session % CHANNELS:02}",
            "sender": sender,
            "role": "user",
            "timestamp": f"{timestamp:%Y-%m-%dT%H:%M:%SZ}",
            "content": text,
        }
