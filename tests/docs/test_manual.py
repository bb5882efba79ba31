"""The manual's reference pages are current, its link targets exist, and its examples work."""

import os
import re
import shlex
import subprocess
import sys
import zipfile
from pathlib import Path

import click
import pytest

from docs.generate import render_pages
from tests.support.clients import run_cli
from tests.support.fake_llm import run_fake_llm
from tests.support.server_process import run_server
from wellkept.cli.main import cli

pytestmark = pytest.mark.sqlite

ROOT = Path(__file__).parents[2]
MANUAL = [ROOT / "README.md", ROOT / "ARCHITECTURE.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
# Other commands need a server, a model, a client or the user's files, which the tests below set up.
SELF_CONTAINED = {"save", "recall", "backup", "export", "reindex", "brief", "channels", "append"}


def extract_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


def extract_commands(page):
    lines = [
        line.removeprefix("$ ")
        for block in extract_code_blocks(page, "(?:sh|console)")
        for line in block.replace("\\\n", "").splitlines()
    ]
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("wellkept ")]


def find_code_block(name, language, substring=""):
    return next(text for text in extract_code_blocks(ROOT / "docs" / name, language) if substring in text)


def run_shell(script, **variables):
    environment = os.environ | variables | {"PATH": os.pathsep.join([str(Path(sys.executable).parent), os.defpath])}
    return subprocess.run(["bash", "-ec", script], env=environment, capture_output=True, text=True, check=True).stdout


def test_reference_pages_are_current():
    assert [path.name for path, text in render_pages().items() if path.read_text(encoding="utf-8") != text] == []


@pytest.mark.parametrize("page", MANUAL, ids=lambda page: page.name)
def test_link_targets_exist(page):
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"))
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("page", [page for page in MANUAL if extract_commands(page)], ids=lambda page: page.name)
def test_commands_exist_and_the_self_contained_ones_run(page, store):
    for argv in extract_commands(page):
        command, ctx, remaining = cli, click.Context(cli), list(argv)
        while isinstance(command, click.Group):
            command = command.get_command(ctx, remaining.pop(0))
            assert command, argv
        option_names = {name for param in command.get_params(ctx) for name in (*param.opts, *param.secondary_opts)}
        assert {word.partition("=")[0] for word in remaining if word.startswith("--")} <= option_names, argv
        if argv[0] in SELF_CONTAINED:
            run_cli(*argv)


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_python_examples_run(page):
    (example,) = extract_code_blocks(ROOT / page, "python")
    subprocess.run([sys.executable, "-c", example], check=True)


def test_application_examples_run():
    for example in extract_code_blocks(ROOT / "docs" / "applications.md", "python"):
        exec(example, {})


def test_demo_recalls_what_it_saved():
    process = subprocess.run(
        [sys.executable, ROOT / "examples" / "demo.py"], capture_output=True, text=True, check=True
    )
    recalled = process.stdout.split("Recalling: ")[1:]
    assert "PostgreSQL" in recalled[0]
    assert "Nothing relevant" in recalled[-1]


def test_server_examples_run():
    with run_server() as server:
        assert "dashboard" in run_shell(find_code_block("http.md", "sh", "keys create"))
        responses = run_shell(find_code_block("http.md", "sh", "curl"), **server.get_environment(), NO_PROXY="*")
        assert responses.count("Deploys go out on Tuesdays") > 1 and "The build is green" in responses
        assert '"error"' not in responses
        memory_id = server.open_store().save("Share me").memory_id
        assert (
            run_shell(
                find_code_block("http.md", "sh", "share ID").replace("ID", memory_id), **server.get_environment()
            ).count("/s/")
            == 2
        )


def test_agent_examples_run(store, home, monkeypatch):
    (home / "config.toml").write_text(find_code_block("agents.md", "toml"), encoding="utf-8")
    command, _, expected_output = find_code_block("agents.md", "console").removeprefix("$ ").partition("\n")
    memory_id = store.save("Deploys go out on Tuesdays.").memory_id
    with run_fake_llm(monkeypatch, "On Tuesdays [1].", "We kept RabbitMQ."):
        assert run_shell(command) == re.sub(r"[0-9a-f-]{36}", memory_id, expected_output)
        example = "import wellkept\n" + find_code_block("agents.md", "python")
        assert subprocess.check_output([sys.executable, "-c", example], text=True) == "We kept RabbitMQ.\n"


def test_file_examples_are_imported(store, home, user):
    lines = find_code_block("import.md", "json")
    for directory in (".claude/projects", ".codex/sessions", "Notes", "Downloads"):
        (Path.home() / directory).mkdir(parents=True, exist_ok=True)
        (Path.home() / directory / "lines.jsonl").write_text(lines, encoding="utf-8")
    with zipfile.ZipFile(Path.home() / "Downloads" / "chatgpt-export.zip", "w") as archive:
        archive.writestr("lines.jsonl", lines)
    assert "Added 2 records" in run_shell(find_code_block("import.md", "sh"))
    assert "No faults" in run_shell(find_code_block("clients.md", "sh"))

    (home / "memories" / "default" / "postgres.md").write_text(
        find_code_block("files.md", "markdown"), encoding="utf-8"
    )
    assert store.reindex().added == 1
    assert store.get("7c9e6679").project == "shop"
