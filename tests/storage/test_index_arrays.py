from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wellkept.storage.arrays import find_top_indices
from wellkept.storage.search import MAX_TERM_COUNT
from wellkept.storage.sqlite.postings import MAX_ROWS_PER_RUN, Postings

pytestmark = pytest.mark.sqlite

TERMS = [-(2**31), -1, 0, 7, 2**31 - 1]
PAIRS = st.lists(st.tuples(st.sampled_from([0, 1, 900, MAX_ROWS_PER_RUN - 1]), st.sampled_from(TERMS)), max_size=12)


@given(st.lists(PAIRS, max_size=10))
def test_postings_are_preserved_when_runs_merge(batches):
    postings, pair_counts, first_row = Postings(), Counter(), 0
    for batch in batches:
        pairs = np.array([(first_row + row, term) for row, term in sorted(batch)], np.int32).reshape(-1, 2)
        postings.add_postings(pairs[:, 1], pairs[:, 0])
        pair_counts.update(map(tuple, pairs.tolist()))
        first_row = int(pairs[:, 0].max(initial=first_row)) + 1
    for term, (rows, counts) in zip(TERMS, postings.find_postings(TERMS), strict=True):
        expected = sorted(
            (row, min(count, MAX_TERM_COUNT)) for (row, row_term), count in pair_counts.items() if row_term == term
        )
        assert list(zip(rows.tolist(), counts.tolist(), strict=True)) == expected


@given(st.integers(0, 2**32), st.sampled_from([3, 1_000_000]), st.integers(1, 20))
def test_top_scores_are_exact_with_a_sampled_threshold(seed, score_range, limit):
    scores = np.random.default_rng(seed).integers(score_range, size=5_000)
    assert scores[find_top_indices(scores, limit)].tolist() == sorted(scores, reverse=True)[:limit]
