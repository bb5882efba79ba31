"""Has the judge read a doubtful best hit together with the query.

The encoder compares texts that it read apart, so it scores a sister's birthday almost as high as a brother's. The judge
tells them apart, but takes several times as long as the rest of a recall.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from wellkept.core.context import Context
from wellkept.core.judgement import get_judged_text
from wellkept.core.result_ranking import ANSWER_PROBABILITY, Match
from wellkept.ranking.network import compute_sigmoid, load_network
from wellkept.storage import records
from wellkept.text.tokenization import is_english

MIN_DOUBTFUL_RELEVANCE, MAX_DOUBTFUL_RELEVANCE = 0.25, 0.93
MAX_VERIFIED_COUNT = 3

_MAX_TEXT_LENGTH = 500  # The judge reads no more.


def verify_matches(ctx: Context, query: str, matches: Sequence[Match]) -> list[Match]:
    """Correct the relevance of the likeliest saved memories, one by one, until one of them answers the query."""
    likeliest = sorted(matches, key=lambda match: -match.relevance)[:MAX_VERIFIED_COUNT]
    if not likeliest or not _is_doubtful(likeliest[0]) or not is_english(query):
        return list(matches)
    with ctx.read_transaction() as tx:
        records_by_seq = records.get_by_seqs(tx, [match.seq for match in likeliest])
    verified: list[Match] = []
    for match in likeliest:
        record = records_by_seq.get(match.seq)
        text = get_judged_text(record) if record and record.kind == "memory" else ""
        is_readable = 0 < len(text) <= _MAX_TEXT_LENGTH and is_english(text)
        if not (_is_doubtful(match) and is_readable and (judge := ctx.engine.judge_loader.get_model())):
            break
        inputs = build_calibration_inputs(judge.score_answer(text, query), match.relevance)
        verified.append(match._replace(relevance=float(compute_sigmoid(load_network("answer_calibration")(inputs)))))
        if verified[-1].relevance >= ANSWER_PROBABILITY:
            break
    if verified and verified[-1].relevance >= ANSWER_PROBABILITY:  # It moves ahead of those that were rejected.
        scores = sorted((match.score for match in verified), reverse=True)
        verified = [
            match._replace(score=score) for match, score in zip([verified[-1], *verified], scores, strict=False)
        ]
    verified_by_seq = {match.seq: match for match in verified}
    return [verified_by_seq.get(match.seq, match) for match in matches]


def build_calibration_inputs(answer_log_odds: float, relevance: float) -> NDArray[np.float32]:
    return np.array([answer_log_odds, np.log(relevance / (1 - relevance))], np.float32)


def _is_doubtful(match: Match) -> bool:
    return not match.is_exact and MIN_DOUBTFUL_RELEVANCE <= match.relevance < MAX_DOUBTFUL_RELEVANCE
