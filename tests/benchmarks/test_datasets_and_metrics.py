"""The benchmarks' metrics and dataset readers."""

import json

import pytest

from benchmarks import datasets, metrics
from benchmarks.datasets import Corpus, Question

pytestmark = pytest.mark.sqlite

LOCOMO_SAMPLE = {
    "conversation": {
        "speaker_a": "Ida",
        "speaker_b": "Raj",
        "session_10_date_time": "12:05 am on 2 June, 2023",
        "session_10": [{"speaker": "Raj", "dia_id": "D10:1", "text": "The kiln cracked."}],
        "session_2_date_time": "1:56 pm on 8 May, 2023",
        "session_2": [
            {"speaker": "Ida", "dia_id": "D2:1", "text": "I bought a kayak."},
            {"speaker": "Raj", "dia_id": "D2:2", "text": "Look!", "blip_caption": "a photo of a kiln"},
        ],
        "session_11_date_time": "9:00 am on 9 June, 2023",
    },
    "qa": [
        {"question": "What did Ida buy?", "answer": "A kayak", "evidence": ["D2:1"], "category": 4},
        {"question": "What became of the kiln?", "evidence": ["D2:2; D10:1", "D2:2", "D7:7"], "category": 1},
        {"question": "What did Raj buy?", "adversarial_answer": "A kayak", "evidence": ["D2:1"], "category": 5},
        {"question": "Would Ida like sailing?", "answer": "Yes", "evidence": [], "category": 3},
    ],
}

LONGMEMEVAL_SAMPLE = {
    "question_id": "q1",
    "question_type": "multi-session",
    "question": "Which boats do I own?",
    "haystack_session_ids": ["answer_1", "other", "answer_2"],
    "haystack_dates": ["2023/05/20 (Sat) 07:47", "2023/05/21 (Sun) 09:00", "2023/05/22 (Mon) 23:59"],
    "haystack_sessions": [
        [
            {"role": "user", "content": "I bought a kayak.", "has_answer": True},
            {"role": "assistant", "content": "Enjoy!"},
        ],
        [{"role": "user", "content": " "}, {"role": "assistant", "content": "Hello.", "has_answer": False}],
        [{"role": "user", "content": "My canoe leaks."}],
    ],
    "answer_session_ids": ["answer_1", "answer_2"],
}


def load_longmemeval(directory, *samples):
    path = directory / "longmemeval_s_cleaned.json"
    path.write_text(json.dumps(samples), encoding="utf-8")
    return datasets.load_sets(path)["longmemeval"]


@pytest.fixture
def locomo(tmp_path):
    path = tmp_path / "locomo10.json"
    path.write_text(json.dumps([LOCOMO_SAMPLE]), encoding="utf-8")
    [corpus] = datasets.load_sets(path)["locomo"]
    return corpus


def create_question(*evidence, category="1"):
    return Question("?", category, evidence)


def test_locomo_turns_become_dated_messages_in_order(locomo):
    assert [(r["ref"], r["sender"], r["timestamp"], r["content"]) for r in locomo.records] == [
        ("D2:1", "Ida", "2023-05-08T13:56:00Z", "I bought a kayak."),
        ("D2:2", "Raj", "2023-05-08T13:56:30Z", "Look! [image: a photo of a kiln]"),
        ("D10:1", "Raj", "2023-06-02T00:05:00Z", "The kiln cracked."),
    ]


def test_locomo_keeps_only_questions_that_existing_turns_answer(locomo):
    assert locomo.questions == [
        Question("What did Ida buy?", "4", ("D2:1",)),
        Question("What became of the kiln?", "1", ("D2:2", "D10:1")),
    ]


def test_a_directory_gives_the_same_corpus_as_the_locomo_file(locomo, tmp_path):
    directory = tmp_path / "data/locomo/0"
    directory.mkdir(parents=True)
    datasets.write_records(directory / "records.jsonl", locomo.records)
    datasets.write_records(directory / "questions.jsonl", map(vars, locomo.questions))
    assert datasets.load_sets(tmp_path / "data") == {"locomo": [locomo]}


def test_a_directory_without_sets_is_rejected(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"SET/STORE/records\.jsonl"):
        datasets.load_sets(tmp_path)


def test_longmemeval_turns_become_messages_with_session_and_turn_refs(tmp_path):
    [corpus] = load_longmemeval(tmp_path, LONGMEMEVAL_SAMPLE)
    assert [(r["ref"], r["channel"], r["role"], r["timestamp"], r["content"]) for r in corpus.records] == [
        ("0-0", "session-0", "user", "2023-05-20T07:47:00Z", "I bought a kayak."),
        ("0-1", "session-0", "assistant", "2023-05-20T07:47:20Z", "Enjoy!"),
        ("1-1", "session-1", "assistant", "2023-05-21T09:00:20Z", "Hello."),
        ("2-0", "session-2", "user", "2023-05-22T23:59:00Z", "My canoe leaks."),
    ]


def test_longmemeval_has_a_corpus_for_each_question_except_abstentions(tmp_path):
    samples = (LONGMEMEVAL_SAMPLE | {"question_id": name} for name in ("q1", "q1_abs", "q2"))
    expected = [Question("Which boats do I own?", "multi-session", ("0-0",), sessions=("0", "2"))]
    corpora = load_longmemeval(tmp_path, *samples)
    assert [(corpus.name, corpus.questions) for corpus in corpora] == [("q1", expected), ("q2", expected)]


def test_longmemeval_question_without_a_labelled_turn_is_answerable(tmp_path):
    sessions = [[{"role": "user", "content": "Hello."}]] * 3
    [corpus] = load_longmemeval(tmp_path, LONGMEMEVAL_SAMPLE | {"haystack_sessions": sessions})
    assert [question.evidence for question in corpus.answerable] == [("0-0", "2-0")]


def test_gold_sessions_are_read_from_a_directory(tmp_path):
    datasets.write_records(tmp_path / "records.jsonl", [])
    question = Question("?", "1", ("0-0",), sessions=("0", "2"))
    datasets.write_records(tmp_path / "questions.jsonl", [vars(question)])
    assert datasets.load_corpus(tmp_path).questions == [question]


@pytest.mark.parametrize("content", ["", "[]", '{"qa": []}', '[{"question": "?"}]'])
def test_a_file_in_another_format_is_rejected(tmp_path, content):
    (tmp_path / "data.json").write_text(content, encoding="utf-8")
    with pytest.raises(datasets.DatasetError, match=r"Expected locomo10\.json or longmemeval"):
        datasets.load_sets(tmp_path / "data.json")


def test_a_plain_memory_is_the_speaker_and_the_text(locomo):
    assert datasets.to_plain_record(locomo.records[0]) == {"ref": "D2:1", "content": "Ida: I bought a kayak."}
    assert datasets.to_plain_record({"ref": "1", "type": "fact", "content": "Tea."}) == {"ref": "1", "content": "Tea."}


def test_off_topic_questions_lack_evidence_or_come_from_other_sets():
    corpus = Corpus("0", [], [Question("answered", "1", ("a",)), Question("unanswered", "1", ())])
    sibling = Corpus("1", [], [Question("same set", "1", ("a",))])
    foreign = Corpus("0", [], [Question("other set", "1", ("a",))])
    assert datasets.sample_off_topic_queries({"x": [corpus, sibling], "y": [foreign]}, "x", corpus) == [
        "unanswered",
        "other set",
    ]


def test_scores_are_averaged_over_questions_and_cut_at_k():
    scores = metrics.score_answers(
        [
            (create_question("a", "b"), ["a", "a", *"vwx", "b"]),
            (create_question("c"), [*"0123456789", "c"]),
        ]
    )
    assert scores == {
        "questions": 2,
        "recall@5": 0.25,
        "any@5": 0.5,
        "all@5": 0,
        "recall@10": 0.5,
        "any@10": 0.5,
        "all@10": 0.5,
    }


def test_categories_are_scored_separately():
    scores = metrics.score_by_category([(create_question("a"), ["a"]), (create_question("a", category="2"), [])])
    assert {category: category_scores["recall@5"] for category, category_scores in scores.items()} == {"1": 1, "2": 0}


def test_a_session_is_ranked_once_by_its_best_turn():
    answer = create_question("D2:1", "D2:9", "D3:1"), [*(f"D1:{turn}" for turn in range(9)), "D2:5"]
    assert metrics.score_answers([metrics.group_by_session(answer)])["recall@5"] == 0.5


@pytest.mark.parametrize(("refs", "expected"), [(["0-0"], 0), ([*(f"0-{turn}" for turn in range(9)), "2-3"], 1)])
def test_all_gold_sessions_are_required_even_without_an_evidence_turn(refs, expected):
    answer = Question("?", "1", ("0-0",), sessions=("0", "2")), refs
    assert metrics.score_answers([metrics.group_by_session(answer)])["all@5"] == expected


def test_latency_is_the_median_and_the_95th_percentile_in_milliseconds():
    assert metrics.summarize_latency([n / 1000 for n in range(100, 0, -1)]) == pytest.approx(
        {"median": 50.5, "p95": 95}
    )
