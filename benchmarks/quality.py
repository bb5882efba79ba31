"""Measure retrieval quality: recall@k, abstention on off-topic queries, and recall@10 in a crowded store."""

import json
import logging
import re
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from benchmarks import datasets, metrics, synthetic_messages
from benchmarks.datasets import LOCOMO, LONGMEMEVAL, Corpus, Record, Sets
from benchmarks.systems import System, ToolError, Wellkept
from benchmarks.workspace import Workspace, write_json

logger = logging.getLogger(__name__)

PLAIN = "plain memories"
OFF_TOPIC = "off topic"
LIMIT = max(metrics.CUTOFFS)
# Ranking sessions needs more turns. They are queried separately, since the limit may affect the order.
SESSION_LIMIT = 50
CROWD_METHOD = (
    "The other messages are all distinct and really imported. They are made of the other sets' sentences, without "
    "any that name one of this set's speakers, and have other senders and channels. Recall gets no filter."
)

Queries = dict[str, tuple[list[str], int]]
# By mode, then by kind of query: the refs retrieved for each query, or None if the call failed.
Rankings = dict[str, dict[str, list[list[str] | None]]]


async def measure_quality(workspace: Workspace, system: System, sets: Sets, name: str) -> None:
    """Score one system on one set, a fresh store for each corpus."""
    rankings = []
    for corpus in sets[name]:
        queries = _get_queries(corpus) | {OFF_TOPIC: (datasets.sample_off_topic_queries(sets, name, corpus), LIMIT)}
        if name in (LOCOMO, LONGMEMEVAL):
            queries["sessions"] = (queries["answers"][0], SESSION_LIMIT)
        rankings.append(await _load_or_run_queries(workspace, system, f"{name}-{corpus.name}", corpus, queries))
    scores = {mode: _score_rankings(sets[name], [result[mode] for result in rankings]) for mode in rankings[0]}
    workspace.record_result("quality", system.name, name, scores)
    for mode, result in scores.items():
        logger.info("%s, %s, %s: recall@10 %.3f", name, system.name, mode, result["all"]["recall@10"])


async def measure_crowd(workspace: Workspace, sets: Sets, name: str, size: int) -> None:
    """Score wellkept on each corpus alone, and among `size` messages made from the other sets."""
    system = Wellkept()
    sentence_pool = _collect_unrelated_sentences(sets, name)
    if not sentence_pool:
        logger.warning("No crowd for %s: it is made from other sets, and there are none.", name)
        return
    crowd_path = workspace.get_store_path(system.name, f"crowd-{name}-{size}")
    if not crowd_path.exists():
        logger.info("Loading a crowd of %d for %s", size, name)
        with workspace.open_temporary_store(system.name, "crowd") as home:
            await system.load_records(
                home,
                list(
                    synthetic_messages.generate_messages(
                        synthetic_messages.generate_turns(sentence_pool, "crowd"), size
                    )
                ),
            )
            home.rename(crowd_path)
    scores: dict[str, Any] = {"size": size}
    for setting, template in (("alone", None), ("crowded", crowd_path)):
        rankings = []
        for corpus in sets[name]:
            with workspace.open_temporary_store(system.name, "crowd", template) as home:
                rankings.append(await _run_queries(system, home, corpus.records, _get_queries(corpus)))
        scores[setting] = _score_rankings(sets[name], [result["default"] for result in rankings])["all"]
        logger.info("%s, %s: recall@10 %.3f", name, setting, scores[setting]["recall@10"])
    workspace.record_result("crowd", system.name, name, scores)


def _collect_unrelated_sentences(sets: Sets, name: str) -> list[str]:
    """Return the other sets' sentences, except those that name one of this set's speakers."""
    speakers = {
        record["sender"]
        for corpus in sets[name]
        for record in corpus.records
        if record.get("sender") not in (None, record.get("role"))
    }
    sentences = synthetic_messages.collect_sentences(
        corpus for other in sets if other != name for corpus in sets[other]
    )
    return [sentence for sentence in sentences if speakers.isdisjoint(re.findall(r"\w+", sentence))]


def _get_queries(corpus: Corpus) -> Queries:
    return {"answers": ([question.query for question in corpus.answerable], LIMIT)}


async def _load_or_run_queries(
    workspace: Workspace, system: System, label: str, corpus: Corpus, queries: Queries
) -> Rankings:
    """A peer's version is pinned, so its rankings are cached. wellkept is always queried again."""
    cache_path = workspace.root / "rankings" / f"{system.name}-{system.version}" / f"{label}.json"
    if cache_path.exists() and not isinstance(system, Wellkept):
        return dict(json.loads(cache_path.read_bytes()))
    logger.info("Querying %s on %s", system.name, label)
    plain_records = [datasets.to_plain_record(record) for record in corpus.records]
    with workspace.open_temporary_store(system.name, "quality") as home:
        rankings = await _run_queries(system, home, plain_records, queries)
    if isinstance(system, Wellkept):
        with workspace.open_temporary_store(system.name, "quality") as home:
            native_rankings = await _run_queries(system, home, corpus.records, queries)
        rankings = native_rankings | {PLAIN: rankings["default"]}
    write_json(cache_path, rankings)
    return rankings


async def _run_queries(system: System, home: Path, records: Sequence[Record], queries: Queries) -> Rankings:
    refs = await system.load_records(home, records)
    rankings: Rankings = {mode: {kind: [] for kind in queries} for mode in system.modes}
    async with system.connect(home) as client:
        for kind, (texts, limit) in queries.items():
            search = system.search_answers if kind == OFF_TOPIC else system.rank_records
            for mode, options in system.modes.items():
                for query in texts:
                    try:
                        ids = await search(client, query, limit, options)
                    except ToolError as error:
                        logger.warning("%s, %r: %s", system.name, query, error)
                        rankings[mode][kind].append(None)
                    else:
                        rankings[mode][kind].append([refs.get(hit, hit) for hit in ids])
    return rankings


def _score_rankings(corpora: Sequence[Corpus], rankings: Sequence[dict[str, list[list[str] | None]]]) -> dict[str, Any]:
    """A failed call counts as a miss, and not as an abstention."""
    questions = [question for corpus in corpora for question in corpus.answerable]
    refs_by_kind = {
        kind: [refs for corpus_rankings in rankings for refs in corpus_rankings[kind]] for kind in rankings[0]
    }

    def get_answers(kind: str) -> list[metrics.Answer]:
        return [(question, refs or []) for question, refs in zip(questions, refs_by_kind[kind], strict=True)]

    scores: dict[str, Any] = {
        "all": metrics.score_answers(get_answers("answers")),
        "categories": metrics.score_by_category(get_answers("answers")),
        "failed calls": sum(refs is None for kind in refs_by_kind.values() for refs in kind),
    }
    if "sessions" in refs_by_kind:
        scores["sessions"] = metrics.score_answers(
            [metrics.group_by_session(answer) for answer in get_answers("sessions")]
        )
    if refs_by_kind.get(OFF_TOPIC):
        scores[OFF_TOPIC] = fmean(refs == [] for refs in refs_by_kind[OFF_TOPIC])
    return scores
