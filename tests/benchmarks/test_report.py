"""The report's tables."""

import pytest

from benchmarks import report

pytestmark = pytest.mark.sqlite


def test_each_quality_table_compares_systems_across_sets(tmp_path):
    turn_scores = {"all": {"questions": 4, "recall@5": 0.25, "recall@10": 0.5}, "off topic": 0.9, "failed calls": 0}
    session_scores = turn_scores | {"sessions": {"all@5": 0.75}}
    quality = {
        "mem0": {"slack": {"default": turn_scores}},
        "wellkept": {"slack": {"default": turn_scores}, "longmemeval": {"default": session_scores}},
    }
    report.write_report({"quality": quality}, tmp_path)
    lines = (tmp_path / "tables.md").read_text(encoding="utf-8").splitlines()
    assert [line for line in lines if line.startswith("|") and "---" not in line] == [
        "|  | slack (4) |",
        "| wellkept | 0.250 / 0.500 |",
        "| mem0 | 0.250 / 0.500 |",
        "|  | longmemeval (4) |",
        "| wellkept | 0.750 |",
        "|  | longmemeval | slack |",
        "| wellkept | 90% | 90% |",
        "| mem0 |  | 90% |",
    ]


def test_speed_table_has_a_row_for_each_size(tmp_path):
    latency = {"median": 2, "p95": 3, "calls": 20}
    figures = {"recall": {"default": latency}, "save": latency, "spawn s": 1, "memory MB": 90, "sdk import s": 0.5}
    report.write_report({"speed": {"wellkept": {"10000": figures, "3000": figures}}}, tmp_path)
    lines = (tmp_path / "tables.md").read_text(encoding="utf-8").splitlines()
    assert [line for line in lines if line.startswith("| wellkept")] == [
        "| wellkept | 3,000 | 2.0 / 3.0 | 20 | 2.0 / 3.0 | 1.00 | 90 |",
        "| wellkept | 10,000 | 2.0 / 3.0 | 20 | 2.0 / 3.0 | 1.00 | 90 |",
    ]
