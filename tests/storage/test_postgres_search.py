"""PostgreSQL's candidate search, against SQLite's exact one over the same passages."""

from contextlib import ExitStack, closing, contextmanager
from dataclasses import fields

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wellkept.embedding.vectors import quantize_vector
from wellkept.settings import load_settings
from wellkept.storage.connect import open_database
from wellkept.storage.postgres import search as table_search
from wellkept.storage.search import PASSAGE_HEADER, PENDING_MODEL_ID, Filter, Flag, Passage, hash_name
from wellkept.text.tokenization import hash_tag
from wellkept.timestamps import HOUR, NEVER

pytestmark = pytest.mark.sqlite  # Each test runs once, and opens both databases.

MODEL_ID, NOW, RECORD_COUNT = 7, 1_000, 1_300
NO_LIMIT = 10 * RECORD_COUNT
TOPICS = np.random.default_rng(0).normal(size=(8, 384))

filters = st.builds(
    Filter,
    projects=st.sampled_from([None, None, (None,), ("api", None), ("web",)]),
    outside_projects=st.booleans(),
    type=st.sampled_from([None, None, None, "fact"]),
    channel=st.sampled_from([None, None, None, "dev"]),
    senders=st.sampled_from([None, None, (1,), (1, 2)]),
    after=st.sampled_from([None, None, 50 * HOUR]),
    before=st.sampled_from([None, None, 200 * HOUR]),
    tags=st.sampled_from([(), (), (), ("rare",), ("common",), ("rare", "common"), ("absent",)]),
    flags=st.sampled_from([0, 0, Flag.MEMORY, Flag.MEMORY | Flag.LEAD]),
    included_seqs=st.sampled_from([None, None, None, (), range(0, RECORD_COUNT, 3)]),
    excluded_seqs=st.sampled_from([(), range(0, RECORD_COUNT, 5)]),
)
term_lists = st.lists(st.integers(1, 45), min_size=1, max_size=5, unique=True)


def generate_vector(topic, rng):
    return quantize_vector(TOPICS[topic] + rng.normal(size=384))


def generate_passages(record, rng, topic=None):
    is_message = rng.random() < 0.6
    facets = {
        "record": record,
        "time": rng.integers(300) * HOUR,
        "until": rng.choice([NEVER, NOW, NOW + 1], p=[0.9, 0.05, 0.05]),
        "project": hash_name(rng.choice([None, "api", "web"])),
        "channel": hash_name(rng.choice(["dev", "ops"] if is_message else ["dev", None])),
        "type": hash_name("conversation" if is_message else rng.choice(["fact", "todo"]), 4),
        "sender": is_message * rng.integers(1, 4),
    }
    tags = [hash_tag(tag) for tag, probability in (("rare", 0.01), ("common", 0.5)) if rng.random() < probability]
    model_id = (
        rng.choice([MODEL_ID, MODEL_ID + 1, PENDING_MODEL_ID], p=[0.9, 0.05, 0.05]).item()
        if topic is None
        else MODEL_ID
    )
    for index in range(rng.integers(1, 4)):
        vector = (
            None if model_id == PENDING_MODEL_ID else generate_vector(rng.integers(7) if topic is None else topic, rng)
        )
        terms = rng.geometric(0.15, rng.integers(1, 20)).tolist()
        header = np.zeros((), PASSAGE_HEADER)
        flags = (Flag.MESSAGE if is_message else Flag.MEMORY) | Flag.LEAD * (index == 0)
        scale = 0 if vector is None else 1 / np.linalg.norm(vector)
        for name, value in (facets | {"start": index, "scale": scale, "length": len(terms), "flags": flags}).items():
            header[name] = value
        yield Passage(header, terms + tags, model_id, vector, b"" if vector is None else rng.bytes(48 * len(terms)))


def populate_database(database):
    """Write a large namespace with removals and reinsertions, and a small one on another topic."""
    rng = np.random.default_rng(1)
    with database.write_transaction("large", NOW) as tx:
        tx.add_passages([passage for record in range(RECORD_COUNT) for passage in generate_passages(record, rng)])
        tx.remove_passages([*range(0, RECORD_COUNT, 7), RECORD_COUNT - 1])
        for record in range(0, RECORD_COUNT, 70):
            tx.add_passages(list(generate_passages(record, rng)))
    with database.write_transaction("small", NOW) as tx:
        tx.add_passages([passage for record in range(20) for passage in generate_passages(record, rng, topic=7)])


@pytest.fixture(scope="module")
def databases(postgres, tmp_path_factory):
    home = tmp_path_factory.mktemp("search")
    with ExitStack() as stack:
        urls = (postgres.get_url(postgres.create_database()), "")
        opened_databases = [
            stack.enter_context(closing(open_database(load_settings(home=home, database_url=url)))) for url in urls
        ]
        for database in opened_databases:
            populate_database(database)
        yield opened_databases


@contextmanager
def open_searches(databases, namespace="large"):
    with ExitStack() as stack:
        yield [stack.enter_context(database.search_transaction(namespace, NOW, MODEL_ID))[1] for database in databases]


def get_scores(scored_passages):
    """Ids differ between the databases, so a passage is identified by its record and start."""
    return dict(
        zip(scored_passages.headers[["record", "start"]].tolist(), scored_passages.scores.tolist(), strict=True)
    )


@given(terms=term_lists)
def test_statistics_match_sqlite(databases, terms):
    with open_searches(databases) as searches:
        actual, exact = (search.get_statistics(terms) for search in searches)
    assert (actual.passage_count, actual.frequencies.tolist()) == (exact.passage_count, exact.frequencies.tolist())
    assert actual.mean_vector == pytest.approx(exact.mean_vector, abs=1e-5)


@given(search_filter=filters, terms=term_lists)
def test_lexical_search_matches_sqlite(databases, search_filter, terms):
    weights = np.linspace(0.1, 1, len(terms), dtype=np.float32)
    with open_searches(databases) as (actual, exact):
        assert get_scores(actual.find_by_terms(terms, weights, search_filter, NO_LIMIT)) == get_scores(
            exact.find_by_terms(terms, weights, search_filter, NO_LIMIT)
        )
        assert sorted(actual.find_by_terms(terms, weights, search_filter, 9).scores) == sorted(
            exact.find_by_terms(terms, weights, search_filter, 9).scores
        )
        assert actual.find_records_with_terms(terms, search_filter) == exact.find_records_with_terms(
            terms, search_filter
        )


@given(search_filter=filters, topic=st.integers(0, 7))
def test_vector_search_matches_sqlite(databases, search_filter, topic):
    vector = generate_vector(topic, np.random.default_rng(topic))
    with open_searches(databases) as (actual, exact):
        expected = get_scores(exact.find_nearest(vector, search_filter, 200))
        assert get_scores(actual.find_nearest(vector, search_filter, 200)) == pytest.approx(expected, abs=1e-5)
        (similar,), (expected_similar,) = (
            search.find_similar_passages([vector], search_filter, 200) for search in (actual, exact)
        )
        assert sorted(similar.headers["record"]) == sorted(expected_similar.headers["record"])


@given(search_filter=filters, terms=term_lists)
def test_candidates_and_neighbours_match_sqlite(databases, search_filter, terms):
    results = []
    with open_searches(databases) as searches:
        for search in searches:
            scored_passages = search.find_nearest(quantize_vector(TOPICS[0]), search_filter, 30)
            ids = scored_passages.ids[np.argsort(scored_passages.headers[["record", "start"]])]
            results.append(search.load_candidates(ids, ids[:10], terms, search_filter))
    if len(results[0].headers) or len(results[1].headers):
        for field in fields(results[0]):
            np.testing.assert_array_equal(*(getattr(result, field.name) for result in results), field.name)


@pytest.mark.parametrize(
    "search_filter", [Filter(), Filter(tags=["common"]), Filter(projects=("api",), senders=(1, 2))]
)
def test_graph_search_returns_at_least_90_percent_of_the_exact_results(databases, monkeypatch, search_filter):
    monkeypatch.setattr(table_search, "GRAPH_STEP_COST", 0)
    vector = quantize_vector(TOPICS[2])
    with (
        databases[0].search_transaction("large", NOW, MODEL_ID) as (tx, actual),
        open_searches(databases[1:]) as (exact,),
    ):
        scan_count_sql = "SELECT pg_stat_get_xact_numscans('passages_graph_384'::regclass)"
        initial_count = tx.fetch_value(scan_count_sql)
        scores = get_scores(actual.find_nearest(vector, search_filter, 100))
        assert tx.fetch_value(scan_count_sql) > initial_count
        assert len(scores) == 100
        assert scores.keys() <= get_scores(exact.find_nearest(vector, search_filter, NO_LIMIT)).keys()
        assert len(scores.keys() & get_scores(exact.find_nearest(vector, search_filter, 100)).keys()) >= 90


@pytest.mark.parametrize(("namespace", "search_filter"), [("small", Filter()), ("large", Filter(tags=["rare"]))])
def test_graph_search_is_complete_for_a_small_namespace_or_a_selective_filter(
    databases, monkeypatch, namespace, search_filter
):
    monkeypatch.setattr(table_search, "GRAPH_STEP_COST", 0)
    vector = quantize_vector(TOPICS[2])
    with (
        databases[0].search_transaction(namespace, NOW, MODEL_ID) as (tx, actual),
        open_searches(databases[1:], namespace) as (exact,),
    ):
        tx.execute("SET LOCAL hnsw.max_scan_tuples = 10")  # Stop early, as with millions of rows.
        scores = get_scores(actual.find_nearest(vector, search_filter, 15))
        assert len(scores) == 15
        assert scores.keys() == get_scores(exact.find_nearest(vector, search_filter, 15)).keys()
