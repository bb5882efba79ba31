"""Scores for rankings, and summaries of timings."""

import math
from collections.abc import Sequence
from statistics import fmean, median

from benchmarks.datasets import Question, get_session

CUTOFFS = (5, 10)
ANSWER_SCORE = 0.5  # wellkept reports "no direct answer" if no hit has this `relevance_score`.

Answer = tuple[Question, Sequence[str]]


def score_answers(answers: Sequence[Answer]) -> dict[str, float]:
    """Average over questions: the fraction of evidence retrieved, and whether any or all of it was retrieved."""
    scores: dict[str, float] = {"questions": len(answers)}
    for cutoff in CUTOFFS:
        recalls = [
            len(set(question.evidence) & set(refs[:cutoff])) / len(set(question.evidence)) for question, refs in answers
        ]
        scores[f"recall@{cutoff}"] = fmean(recalls)
        scores[f"any@{cutoff}"] = fmean(recall > 0 for recall in recalls)
        scores[f"all@{cutoff}"] = fmean(recall == 1 for recall in recalls)
    return scores


def score_by_category(answers: Sequence[Answer]) -> dict[str, dict[str, float]]:
    categories = sorted({question.category for question, _ in answers})
    return {
        category: score_answers([answer for answer in answers if answer[0].category == category])
        for category in categories
    }


def group_by_session(answer: Answer) -> Answer:
    """Convert a ranking of turns to a ranking of sessions, each at the rank of its best turn."""
    question, refs = answer
    evidence = question.sessions or tuple(map(get_session, question.evidence))
    sessions = list(dict.fromkeys(map(get_session, refs)))
    return Question(question.query, question.category, evidence), sessions


def summarize_latency(seconds: Sequence[float]) -> dict[str, float]:
    """Return the median and the nearest-rank 95th percentile, in milliseconds."""
    p95 = sorted(seconds)[math.ceil(0.95 * len(seconds)) - 1]
    return {"median": 1000 * median(seconds), "p95": 1000 * p95}
