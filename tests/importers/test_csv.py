import csv
import io

import pytest

from tests.support.sample_exports import CSV_TABLE, get_messages, list_contents, list_memories, write_file

pytestmark = pytest.mark.slow

EXPECTED_MEMORIES = [
    ("Use passkeys, not passwords\n\nowner: Ana", "decision", ["auth", "web"], "2026-03-01T00:00:00Z"),
    ('Line one\nand a café "quote" too\n\ntype: recipe', "fact", None, "2026-03-14T00:00:00Z"),
]


def rewrite_table(**dialect):
    output = io.StringIO()
    csv.writer(output, **dialect).writerows(csv.reader(io.StringIO(CSV_TABLE)))
    return output.getvalue()


def import_table(store, tmp_path, text, **options):
    return store.import_files(write_file(tmp_path / "table.csv", text), defer_embed=True, **options)


@pytest.mark.parametrize(
    "text",
    [
        CSV_TABLE,
        "\ufeff" + rewrite_table(delimiter=";", lineterminator="\r\n"),
        "sep=;\n" + rewrite_table(delimiter=";"),
        rewrite_table(delimiter="\t", quoting=csv.QUOTE_ALL),
        "My notes,,,,\n\n" + CSV_TABLE + ",,,,\n",
        CSV_TABLE.replace("content,type", " Content , TYPE").replace("TYPE", "type"),
        CSV_TABLE.replace("2026-03-01", "01/03/2026").replace("2026-03-14", "14/03/2026"),
        CSV_TABLE.replace("2026-03-01", "3/1/26 12:00 AM").replace("2026-03-14", "3/14/26"),
        CSV_TABLE.replace("2026-03-01", '"March 1, 2026"').replace("2026-03-14", "20260314"),
        "Details,,,,Other\n" + CSV_TABLE,
        CSV_TABLE.replace("decision", "ｄｅｃｉｓｉｏｎ."),
    ],
    ids=[
        "plain",
        "excel",
        "hint",
        "tabs",
        "title",
        "spaces",
        "day-first",
        "month-first",
        "named-month",
        "groups",
        "fullwidth",
    ],
)
def test_rows_become_memories(store, tmp_path, text):
    assert import_table(store, tmp_path, text).failed == 0
    fields = ("content", "type", "tags", "timestamp")
    assert [tuple(map(line.get, fields)) for line in list_memories(store)] == EXPECTED_MEMORIES


def test_table_without_a_content_column_keeps_every_cell(store, tmp_path):
    import_table(store, tmp_path, "name,age,date\nAna,3,01/02/2024\nBo,,\n")
    assert list_contents(store) == ["name: Ana\nage: 3\ndate: 01/02/2024", "name: Bo"]


def test_table_with_a_channel_column_is_a_conversation(store, tmp_path):
    import_table(store, tmp_path, "channel,sender,text\ndev,Ana,ok\ndev,Ana,ok\n")
    assert get_messages(store, "dev") == [("Ana", "ok")] * 2


def test_sorted_table_adds_nothing(store, tmp_path):
    import_table(store, tmp_path, "content\nOne\nTwo\n")
    assert import_table(store, tmp_path, "content\nTwo\nOne\n").known == 2


def test_edited_row_with_an_id_revises_its_memory(store, tmp_path):
    import_table(store, tmp_path, "id,content\n1,Limit is 5\n")
    import_table(store, tmp_path, "id,content\n1,Limit is 9\n")
    assert list_contents(store) == ["Limit is 9"]


def test_secret_column_is_masked(store, tmp_path):
    import_table(store, tmp_path, "site,password\nexample.com,Xy7!kq9zz\n")
    assert list_contents(store) == ["site: example.com\npassword: [masked password]"]
    assert "Xy7" not in str(list(store.export()))


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("content,date\nA,01/02/2024\n", "'01/02/2024' on line 2 can have the day or the month first"),
        ("content,date\nA,13/02/2024\nB,02/13/2024\n", "'02/13/2024' on line 3 has another order"),
        ("content,date\nA,45000\n", "line 2: '45000' is not a date"),
        ("content,type\nA, really,fact\n", "line 2: The row has 3 cells, and the header has 2"),
        ('content\n"Never closed\nB\n', "row on line 2 is not valid CSV"),
        ("1,Ana\n2,Bo\n", "Add a header row"),
    ],
)
def test_invalid_table_is_reported(store, tmp_path, text, expected_message):
    report = import_table(store, tmp_path, text)
    assert report.added == 0
    assert expected_message in str(report.problems[0])
