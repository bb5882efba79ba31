"""Rendering of stored text."""

import html
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.server_process import run_server
from wellkept.http.pages.diffs import compute_diff
from wellkept.http.pages.template_filters import highlight_terms, render_markdown, split_title, strip_markdown
from wellkept.text.markdown import derive_title
from wellkept.text.terminal import strip_terminal_codes
from wellkept.text.tokenization import extract_content_terms

pytestmark = pytest.mark.sqlite

texts = st.lists(st.sampled_from(["deploy", "b", "<i>", "&", "部署", " ", "\n", "\n" * 12]), max_size=40).map("".join)


@given(texts, texts)
def test_a_diff_reconstructs_both_versions(old, new):
    pieces = compute_diff(old, new)
    assert "".join(text for change, text in pieces if change != "added") == old
    assert "".join(text for change, text in pieces if change != "removed") == new


def test_a_diff_of_the_longest_texts_still_finds_a_small_change():
    for separator in " \n":
        words = [str(number % 7) for number in range(25_000)]
        old, new = separator.join(words), separator.join([*words[:9000], "x", *words[9001:]])
        changes = [piece for piece in compute_diff(old, new) if piece[0] in ("added", "removed")]
        assert changes == [("removed", words[9000]), ("added", "x")]


@given(texts, texts)
def test_highlighting_adds_marks_and_nothing_else(text, query):
    marked = re.sub("</?mark>", "", highlight_terms(text, extract_content_terms(query)))
    assert "<" not in marked
    assert html.unescape(marked) == text


def test_highlighting_follows_stems_and_scripts_without_spaces():
    marked = highlight_terms("Deploying 使用部署", extract_content_terms("deploys 部署"))
    assert re.findall("<mark>(.*?)</mark>", marked) == ["Deploying", "部", "署"]


@pytest.mark.parametrize(
    ("content", "heading", "body"),
    [("# The *plan*\nStep one.", "The plan", "Step one."), ("Use **tabs**.\nAlways.", None, "Use **tabs**.\nAlways.")],
)
def test_a_title_is_not_shown_twice(content, heading, body):
    assert split_title(derive_title(content), content) == (heading, body)


def test_malformed_urls_and_forms_cause_no_server_error():
    with run_server() as server:
        store, http = server.open_store(), server.open_http_client(server.key)
        memory_id = store.save("#").memory_id
        store.update(memory_id, content="[x]: y")
        store.append("dev", "```")
        fields = (
            "q",
            "type",
            "project",
            "channel",
            "tag",
            "after",
            "sort",
            "offset",
            "version",
            "id",
            "before",
            "after_offset",
            "view",
            "around",
        )
        paths = ("/", "/public", "/channels", "/channel", "/conflicts", "/deleted", f"/m/{memory_id}")
        for value in (
            "\0",
            "²",
            "-1",
            "9" * 30,
            "999999999",
            '"',
            "-a",
            "0001-01-01",
            "dev",
            "*",
            "#",
            "#\0",
            "%_!",
            "nan",
            "2026-03-01",
        ):
            for path in paths:
                for query in (dict.fromkeys(fields, value), *({name: value, "id": "dev"} for name in fields[::2])):
                    assert http.get(path, params=query).status_code in (200, 400, 404), (path, query)
        for path in (
            "/new",
            "/signin",
            "/conflicts/settle",
            "/conflicts/undo",
            "/bulk",
            "/duplicates/merge",
            f"/m/{memory_id}/edit",
            f"/m/{memory_id}/revert",
            "/m/%ff/open",
        ):
            for body in (b"", b"\xff", b"content=%ff", b"content=&version=x&holds=both", b"a=1&" * 1000):
                assert http.post(path, content=body).status_code in (303, 400, 401, 404, 409), (path, body)
        assert {http.get(path).status_code for path in ("/static/%00", "/static/", "/s/%00", "/m/%00")} == {404}


@pytest.mark.parametrize(
    "text", ["src/__init__.py", "C:\\Users\\me\\.ssh", "\\\\server\\share", "__all__ and __main__"]
)
def test_markdown_keeps_paths_and_dunder_names(text):
    assert strip_markdown(f"Open **{text}** now") == f"Open {text} now"


@given(st.text("_*\\.a `[]()\n", max_size=30))
def test_markdown_produces_balanced_emphasis(text):
    rendered = render_markdown(text)
    assert rendered.count("<strong>") == rendered.count("</strong>")


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("\x1b[1;32mok\x1b[0m\r\nnext\x1b[?25h", "ok\nnext"),
        ("10%\r\x1b[2K50%\rdone\n70%\r", "done\n70%"),
        ("\x1b]0;title\x07see \x1b]8;;https://example.com\x1b\\link\x1b]8;;\x1b\\", "see link"),
        ("\x1b(Ba\tb\x07 [1m", "a\tb [1m"),
    ],
)
def test_terminal_codes_are_removed(output, expected):
    assert strip_terminal_codes(output) == expected
