"""The passage index as ranking sees it: what is stored, and the candidates that a search returns."""

import hashlib
import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntFlag
from functools import lru_cache
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from wellkept.domain.records import Record, get_recall_expiry
from wellkept.text.tokenization import hash_tag, hash_term
from wellkept.timestamps import HOUR

# Values of `embedding_model_id` for a passage without a vector. A recall embeds only the second kind.
PENDING_MODEL_ID = 0  # The caller deferred it.
UNAVAILABLE_MODEL_ID = 1  # The model could not be loaded.
# A longer pause in a thread ends an episode: the passages on its two sides are not neighbours.
EPISODE_GAP = 6 * HOUR
MAX_TERM_COUNT = 4  # Occurrences of a term in a passage that are counted. A power of two.
NEIGHBOUR_RADIUS = 2  # Passages on each side of a seed that become candidates with it.
NO_THREAD = 1


class Flag(IntFlag):
    MEMORY = 1
    MESSAGE = 2
    LEAD = 4  # The first passage of its record's content.
    ASSISTANT = 8
    QUESTION = 16  # This and the rest describe its wording: see `text.lexical_features`.
    PERSONAL = 32
    ADDRESSING = 64
    DATED = 128
    NAMING = 256


KIND_FLAGS = {"memory": int(Flag.MEMORY), "message": int(Flag.MESSAGE), "offload": 0}
_KIND_MASK = int(Flag.MEMORY | Flag.MESSAGE)

# What filters and ranking know of a passage without reading its record. Names are stored as hashes.
PASSAGE_HEADER = np.dtype(
    [
        ("record", "<i8"),
        ("time", "<i8"),
        ("until", "<i8"),  # When it leaves recall.
        ("project", "<i8"),
        ("channel", "<i8"),
        ("type", "<i4"),
        ("sender", "<i4"),  # The first term of the sender's name.
        ("start", "<i4"),
        ("end", "<i4"),
        ("scale", "<f4"),  # The reciprocal of its vector's norm; 0 without a vector.
        ("length", "<u2"),  # In terms.
        ("flags", "<u2"),
    ]
)


@lru_cache(maxsize=4096)
def hash_name(name: str | None, size: int = 8) -> int:
    """Return `name` as a signed integer of `size` bytes; 0 for None."""
    return int.from_bytes(hashlib.blake2b(name.encode(), digest_size=size).digest(), signed=True) if name else 0


def hash_filter_terms(tags: Sequence[str], extra: Mapping[str, Any]) -> list[int]:
    """Return the terms that stand for tags and for entries of `extra`. No word has the form of either."""
    return [*map(hash_tag, tags), *(hash_term(f"\1{_encode_entry(*entry)}") for entry in extra.items())]


def compute_thread_keys(flags: NDArray[Any], channels: NDArray[Any], projects: NDArray[Any]) -> NDArray[np.int64]:
    """A thread is a sequence of passages in time order: a channel's messages, or a project's saved memories."""
    return np.where(flags & int(Flag.MESSAGE), channels, np.where(flags & int(Flag.MEMORY), ~projects, NO_THREAD))


def compute_lexical_score(weight_sums: NDArray[np.float32], lengths: NDArray[np.uint16]) -> NDArray[np.float32]:
    """Score passages by the summed weights of their query terms, slightly less the longer they are."""
    return np.asarray(weight_sums / (1 + lengths * np.float32(1 / 200)), np.float32)


def _encode_entry(key: str, value: Any) -> str:
    """Return equal text for equal JSON values: 1 equals 1.0, and not true."""
    parsed = json.loads(json.dumps(value), parse_float=lambda text: int(n) if (n := float(text)).is_integer() else n)
    return json.dumps([key, parsed], sort_keys=True)


@dataclass(frozen=True)
class Passage:
    """Immutable once stored: a record that changes gets new passages."""

    header: NDArray[np.void]  # One PASSAGE_HEADER.
    terms: Sequence[int]
    embedding_model_id: int
    vector: NDArray[np.int8] | None
    bits: bytes  # The sign bits of each token's vector.


@dataclass(frozen=True)
class Filter:
    """Which passages may be candidates. It applies before any cut to the best ones."""

    projects: tuple[str | None, ...] | None = None  # None in the tuple is the global tier.
    outside_projects: bool = False  # Inverts `projects`.
    type: str | None = None
    channel: str | None = None
    senders: tuple[int, ...] | None = None  # As in PASSAGE_HEADER.
    after: int | None = None
    before: int | None = None
    tags: Sequence[str] = ()
    extra: Mapping[str, Any] = field(default_factory=dict)  # Entries that the record's `extra` must have.
    flags: int = 0  # All must be set.
    included_seqs: Collection[int] | None = None
    excluded_seqs: Collection[int] = ()

    @property
    def required_terms(self) -> list[int]:
        return hash_filter_terms(self.tags, self.extra)

    def matches(self, record: Record, now: int) -> bool:
        """Return whether `record` passes at the time `now`. The SQL and array forms are tested against this.

        `senders` and the flags other than MEMORY and MESSAGE select passages, so they are not checked.
        """
        return (
            self.includes_project(record.project)
            and self.type in (None, record.type)
            and self.channel in (None, record.channel_id)
            and (self.after is None or record.created_at >= self.after)
            and (self.before is None or record.created_at < self.before)
            and all(tag in record.tags for tag in self.tags)
            and self.matches_extra(record.extra)
            and not int(self.flags) & _KIND_MASK & ~KIND_FLAGS[record.kind]
            and (self.included_seqs is None or record.seq in self.included_seqs)
            and record.seq not in self.excluded_seqs
            and get_recall_expiry(record) > now
        )

    def includes_project(self, project: str | None) -> bool:
        return self.projects is None or (project in self.projects) != self.outside_projects

    def matches_extra(self, extra: Mapping[str, Any]) -> bool:
        return all(
            key in extra and _encode_entry(key, extra[key]) == _encode_entry(key, value)
            for key, value in self.extra.items()
        )


@dataclass(frozen=True)
class Statistics:
    passage_count: int
    mean_vector: NDArray[np.float32] | None  # Of the unit vectors. It may be an estimate, or None.
    frequencies: NDArray[np.int64]  # For each requested term, the number of passages that have it.


@dataclass(frozen=True)
class ScoredPassages:
    """The best passages by one measure, in any order."""

    ids: NDArray[np.int64]  # Keys for `Search.load_candidates`, valid within this search.
    headers: NDArray[np.void]
    scores: NDArray[np.float32]


class SimilarPassages(NamedTuple):
    """The passages nearest to a vector, closest first."""

    headers: NDArray[np.void]
    cosines: NDArray[np.float32]
    vectors: NDArray[np.int8]


@dataclass(frozen=True)
class Candidates:
    """Passages to score, as arrays with a row for each."""

    headers: NDArray[np.void]
    vectors: NDArray[np.int8]  # Zeros where there is none.
    counts: NDArray[np.float32]  # The occurrences of each query term, up to MAX_TERM_COUNT.
    bits: NDArray[np.uint8]  # The token bits of all the passages, concatenated.
    bit_sizes: NDArray[np.int64]  # Each passage's bytes in `bits`.
    previous: NDArray[np.int64]  # The row of the passage before it in its thread; -1 if that is not a candidate.
    following: NDArray[np.int64]
    starts_episode: NDArray[np.bool_]  # Whether it has no previous passage at all.


class Search(Protocol):
    def get_statistics(self, terms: Sequence[int]) -> Statistics: ...

    def find_nearest(self, vector: NDArray[np.int8], search_filter: Filter, limit: int) -> ScoredPassages:
        """Return the passages closest to `vector`, scored by cosine."""

    def find_by_terms(
        self, terms: Sequence[int], weights: NDArray[np.float32], search_filter: Filter, limit: int
    ) -> ScoredPassages:
        """Return the passages with the highest `compute_lexical_score`."""

    def load_candidates(
        self, ids: NDArray[np.int64], seeds: NDArray[np.int64], terms: Sequence[int], search_filter: Filter
    ) -> Candidates:
        """Load `ids`, and the passages within NEIGHBOUR_RADIUS of `seeds`, if they pass. `seeds` are in `ids`."""

    def find_records_with_terms(self, terms: Collection[int], search_filter: Filter) -> list[int]:
        """Return the seqs of the records that have all of `terms`, newest first."""

    def find_similar_passages(
        self, vectors: Sequence[NDArray[np.int8]], search_filter: Filter, limit: int
    ) -> list[SimilarPassages]:
        """Return up to `limit` passages for each of `vectors`."""
