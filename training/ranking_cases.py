"""Run the training questions against real stores, and collect the features that ranking computes."""

import hashlib
import json
import random
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cache
from itertools import batched
from pathlib import Path
from string import ascii_lowercase
from typing import NamedTuple

import numpy as np

from benchmarks.datasets import Corpus, Question, Record, Sets, to_plain_record
from training.sources import DATA_DIRECTORY, find_equivalent_refs
from wellkept.core.context import Caller, Context, Engine
from wellkept.domain.constraints import MAX_LINES
from wellkept.embedding.encoder import Encoder
from wellkept.embedding.loader import EncoderLoader
from wellkept.operations.bulk_import import ImportLines, import_lines
from wellkept.ranking.candidate_selection import select_candidates
from wellkept.ranking.features import CandidateFeatures, extract_features
from wellkept.ranking.query_analysis import analyze_query
from wellkept.settings import DEFAULT_MODEL, load_settings
from wellkept.storage import records as record_rows
from wellkept.storage.search import Filter
from wellkept.text.query import parse_query
from wellkept.text.tokenization import extract_content_terms

FOLD_COUNT = 5
SMALL_STORE_SIZES = (1, 2, 10)
SMALL_STORES_PER_SET = 60  # Of each size.
OFF_TOPIC = "off topic"  # The category of a question on a subject that the store does not have.

_LOOKUPS_PER_SET = 200
_OFF_TOPIC_PER_SET = 100


@dataclass(frozen=True)
class Case:
    set_name: str
    form: str  # Of the store or of the query.
    fold: int
    question: Question
    features: CandidateFeatures
    gains: np.ndarray  # Each candidate's share of the evidence.
    is_unlabelled: np.ndarray  # True for a candidate that is neither right nor wrong.
    texts: list[str]  # Of the candidates.


class Trial(NamedTuple):
    """One way in which people use a store."""

    form: str
    records: Sequence[Record]
    questions: Sequence[Question]
    pending_records: Sequence[Record] = ()  # Stored without vectors.
    uses_encoder: bool = True


def collect_cases(sets: Sets, home: Path, model: str | None = None) -> list[Case]:
    """Return the cases of every set in every form. Stores that `home` already holds are not embedded again."""
    engine = Engine(load_settings(home=home, model=model, files=False))
    cases = []
    try:
        encoder = load_encoder(model)
        for set_name, corpora in sets.items():
            for index, corpus in enumerate(corpora):
                engine.encoder_loader.get_encoder = _cache_encodings(encoder)
                for trial in _generate_trials(corpus, len(corpora)):
                    ctx = _build_store(engine, trial)
                    for question in trial.questions:
                        if labelled := _extract_labelled_features(ctx, corpus, question, trial.uses_encoder):
                            cases.append(Case(set_name, trial.form, index % FOLD_COUNT, question, *labelled))
    finally:
        engine.close()
    return cases


def load_encoder(model: str | None = None) -> Encoder:
    loader = EncoderLoader(model or DEFAULT_MODEL, download_timeout=3600)
    if (encoder := loader.get_encoder()) is None:
        raise SystemExit(f"Nothing was trained, as {loader.error_message}.")
    return encoder


def _cache_encodings(encoder: Encoder) -> Callable[[], Encoder]:
    """The forms of a store share most of their texts."""
    cached = copy(encoder)
    cached.encode, cached.encode_query = cache(encoder.encode), cache(encoder.encode_query)
    return lambda: cached


def _build_store(engine: Engine, trial: Trial) -> Context:
    namespace = hashlib.sha256(json.dumps([trial.records, trial.pending_records]).encode()).hexdigest()[:16]
    ctx = Context(engine, Caller(namespace=namespace))
    with ctx.read_transaction() as tx:
        is_new = tx.get_counter() == 0
    for records, defer_embed in ((trial.records, False), (trial.pending_records, True)) if is_new else ():
        for batch in batched(records, MAX_LINES):
            import_lines(ctx, ImportLines(list(batch), defer_embed=defer_embed))
    return ctx


def _generate_trials(corpus: Corpus, corpus_count: int) -> Iterator[Trial]:
    rng = random.Random(corpus.name)
    off_topic_questions = _sample_off_topic_questions(-(-_OFF_TOPIC_PER_SET // corpus_count), rng)
    questions = corpus.questions + off_topic_questions

    def sample_questions(share: float) -> list[Question]:
        return [question for question in questions if rng.random() < share]

    lookups = list(_generate_lookups(corpus, -(-_LOOKUPS_PER_SET // corpus_count), rng))
    yield Trial("whole", corpus.records, questions)
    yield Trial("keywords", corpus.records, [_to_keywords(question) for question in sample_questions(0.25)])
    yield Trial("lookup", corpus.records, lookups)
    yield Trial("lexical", corpus.records, sample_questions(0.2) + lookups[::2], uses_encoder=False)
    if any(record.get("role") == "assistant" for record in corpus.records) or len(corpus.records) > 1_000:
        return
    split = len(corpus.records) * 2 // 3
    yield Trial("partly embedded", corpus.records[:split], sample_questions(0.2) + lookups[::2], corpus.records[split:])
    memories = [to_plain_record(record) for record in corpus.records]
    if any("channel" in record for record in corpus.records):
        yield Trial("plain", memories, questions)
        yield Trial("first person", corpus.records, _remove_names(corpus, sample_questions(0.3)))
        yield Trial("mixed", _save_half_as_memories(corpus.records, rng), sample_questions(0.3))
        return
    yield Trial("saved together", rng.sample(memories, len(memories)), sample_questions(0.4))
    yield from _generate_near_miss_trials(corpus, memories, rng)
    for size in SMALL_STORE_SIZES:
        for question in rng.sample(corpus.questions, min(len(corpus.questions), SMALL_STORES_PER_SET // corpus_count)):
            refs = question.evidence or question.related
            selected = [record for record in memories if record["ref"] in refs][:size]
            selected += rng.sample([record for record in memories if record not in selected], size - len(selected))
            # Most of the store's other questions now have no answer.
            others = [*rng.sample(corpus.questions, 2), rng.choice(off_topic_questions)]
            small_questions = [question, question, *others]
            yield Trial(
                "small", selected, [_to_keywords(each) if rng.random() < 0.3 else each for each in small_questions]
            )


def _generate_near_miss_trials(corpus: Corpus, memories: Sequence[Record], rng: random.Random) -> Iterator[Trial]:
    """Store only what is related to a question, as in a new store that has a sister's birthday and no brother's."""
    for question in corpus.questions:
        if question.related and question.category in ("unanswerable", "lookalike"):
            excluded_refs = find_equivalent_refs(corpus, question.evidence)
            others = [record for record in memories if record["ref"] not in excluded_refs]
            selected = [record for record in others if record["ref"] in question.related][:1]
            selected += rng.sample([record for record in others if record not in selected], rng.choice((0, 0, 2, 6)))
            answerable = [each for each in corpus.answerable if selected and selected[0]["ref"] in each.evidence]
            yield Trial("near miss", selected, [question, *answerable[:1]])


def _sample_off_topic_questions(count: int, rng: random.Random) -> list[Question]:
    queries = rng.sample((DATA_DIRECTORY / "general_questions.txt").read_text(encoding="utf-8").splitlines(), count)
    words = [max(re.findall(r"\w+", query), key=len) for query in queries[: count // 4]]
    gibberish = ["".join(rng.choices(ascii_lowercase, k=rng.randint(5, 14))) for _ in range(count // 8)]
    return [Question(query, OFF_TOPIC, ()) for query in (*queries, *words, *gibberish)]


def _to_keywords(question: Question) -> Question:
    words = [word for word in re.findall(r"[^\s?,]+", question.query) if extract_content_terms(word)]
    return replace(question, query=" ".join(words) or question.query)


def _generate_lookups(corpus: Corpus, count: int, rng: random.Random) -> Iterator[Question]:
    """Ask for records by one to four of their words, so that the fit ignores no kind of record."""
    refs_by_term = defaultdict(set)
    for record in corpus.records:
        for term in extract_content_terms(record["content"]):
            refs_by_term[term].add(record["ref"])
    for record in rng.sample(corpus.records, min(count, len(corpus.records))):
        sentence = rng.choice(re.split(r"[.!?]\s|\n+", record["content"]))
        words = [word for word in dict.fromkeys(sentence.split()) if word.isalpha() and extract_content_terms(word)]
        selected = set(rng.sample(words, min(len(words), rng.randint(1, 4))))
        if query := " ".join(word for word in words if word in selected):
            refs = set.intersection(*(refs_by_term[term] for term in extract_content_terms(query)))
            if 0 < len(refs) <= 4:
                yield Question(query, "lookup", tuple(sorted(refs)))


def _remove_names(corpus: Corpus, questions: Sequence[Question]) -> list[Question]:
    """Ask as a speaker would, so that the fit cannot rely on a question naming one."""
    names = "|".join(re.escape(sender.split()[0]) for sender in sorted({record["sender"] for record in corpus.records}))
    pattern = re.compile(rf"\b(?:{names})\b('s?)?")
    return [replace(q, query=pattern.sub(lambda name: "my" if name[1] else "I", q.query)) for q in questions]


def _save_half_as_memories(records: Sequence[Record], rng: random.Random) -> list[Record]:
    """Convert half of the days' messages to memories, so that the fit learns how the two kinds compare."""
    days = {day for day in sorted({record["timestamp"][:10] for record in records}) if rng.random() < 0.5}
    return [to_plain_record(r) | {"timestamp": r["timestamp"]} if r["timestamp"][:10] in days else r for r in records]


def _extract_labelled_features(
    ctx: Context, corpus: Corpus, question: Question, uses_encoder: bool
) -> tuple[CandidateFeatures, np.ndarray, np.ndarray, list[str]] | None:
    encoder = ctx.engine.encoder_loader.get_encoder() if uses_encoder else None
    query = analyze_query(parse_query(question.query), encoder, ctx.engine.clock())
    with ctx.search_transaction() as (tx, search):
        selection = select_candidates(search, query, Filter(), 10)
        if selection is None:
            return None
        features = extract_features(query, selection)
        seqs = features.headers["record"].tolist()
        records = record_rows.get_by_seqs(tx, seqs)
    refs = [records[seq].ref for seq in seqs]
    # Which of a fact's values holds now is for the judge to say, so the ranker counts each as an answer.
    answers = find_equivalent_refs(corpus, question.evidence)
    gains = np.array([ref in answers for ref in refs]) / max(len(answers), 1)
    is_unlabelled = np.array([question.category == "task" and ref in question.related for ref in refs])
    return features, gains, is_unlabelled, [records[seq].content for seq in seqs]
