"""The pages of branches and workers, in Chromium, with a scripted language model."""

import json
import sys

import pytest
from playwright.sync_api import expect

from tests.support.browser import follow_link, press_button
from tests.support.fake_llm import Call, run_fake_llm
from tests.support.server_process import run_module_server

# Prints coloured text and a progress bar, waits until the file named by its task exists, and prints one more line.
BUILD_SCRIPT = r"""
import os, sys, time
path = sys.stdin.read().strip()
print("\x1b]0;title\x07\x1b[1;32mCompiled\x1b[0m src/__init__.py\r\n10%\r\x1b[2K100%", flush=True)
while not os.path.exists(path):
    time.sleep(0.05)
print("Linked")
"""


@pytest.fixture(scope="module")
def model():
    with pytest.MonkeyPatch.context() as patch, run_fake_llm(patch, "Done.") as model:
        patch.undo()
        yield model


@pytest.fixture(scope="module")
def server(request, database, tmp_path_factory, model):
    workers = {
        "commands": {"build": {"command": [sys.executable, "-c", BUILD_SCRIPT]}},
        "grants": [{"namespace": "default", "commands": ["build"]}],
    }
    env = {
        "WELLKEPT_LLM_MODEL": "scripted",
        "WELLKEPT_LLM_BASE_URL": model.url,
        "WELLKEPT_WORKERS": json.dumps(workers),
    }
    with run_module_server(request, database, tmp_path_factory, env) as server:
        yield server


def start_interactive_worker(remote, page):
    worker_id = remote.spawn_worker("Read src/__init__.py.", interactive=True).worker_id
    page.goto(f"/runs/{worker_id}")
    expect(page.locator("#run-state")).to_contain_text("waiting for input")
    return worker_id


def test_a_branchs_page_follows_its_steps_to_the_conclusion(remote, page, model):
    model.released.clear()
    model.set_replies(Call("memory_recall", query="queue"), model.block_reply("Stay on **RabbitMQ**."))
    remote.append("dev", "Should we move the queue to Redis?")
    remote.branch("dev", "Research the queue.")
    page.goto("/runs")
    follow_link(page, "Research the queue.")
    expect(page.get_by_role("region", name="Steps")).to_contain_text("memory_recall")
    expect(page.locator("#run-state")).to_contain_text("running")
    model.released.set()
    expect(page.get_by_role("region", name="Conclusion").locator("strong")).to_have_text("RabbitMQ")
    expect(page.get_by_role("button", name="Cancel")).to_have_count(0)
    follow_link(page, "dev")
    expect(page.locator(".message").last).to_contain_text("Stay on RabbitMQ.")


def test_cancelling_a_branch_cancels_the_workers_that_its_page_lists(remote, page, model):
    model.released.clear()
    model.set_replies(Call("spawn_worker", task="Benchmark Redis."), model.block_reply("Done."))
    remote.append("dev", "Should we move the queue to Redis?")
    page.goto(f"/runs/{remote.branch('dev', 'Research the queue.').branch_id}")
    workers = page.get_by_role("region", name="Its workers")
    expect(workers).to_contain_text("Benchmark Redis.")
    press_button(page, "Cancel")
    model.released.set()
    expect(page.locator("#run-state")).to_contain_text("cancelled")
    expect(workers).to_contain_text("cancelled")


def test_the_list_of_runs_updates_itself(remote, page, model):
    model.released.clear()
    model.set_replies(model.block_reply("Done."))
    remote.spawn_worker("Think it over.")
    page.goto("/runs")
    expect(page.locator(".hit")).to_contain_text("running")
    model.released.set()
    expect(page.locator(".hit")).to_contain_text("succeeded")


def test_an_interactive_worker_answers_a_follow_up(remote, page, model):
    model.set_replies("First answer.", "Second answer.")
    start_interactive_worker(remote, page)
    expect(page.get_by_role("region", name="Result")).to_contain_text("First answer.")
    page.get_by_label("Follow-up").fill("And the tests?")
    press_button(page, "Send")
    expect(page.get_by_role("region", name="Result")).to_contain_text("Second answer.")
    assert "And the tests?" in model.requests[-1].text


def test_a_follow_up_is_kept_when_its_worker_has_ended(remote, page, model):
    model.set_replies("First answer.")
    worker_id = start_interactive_worker(remote, page)
    page.get_by_label("Follow-up").fill("And the tests?")
    remote.cancel(worker_id)
    expect(page.locator("#run-state")).to_contain_text("cancelled")
    press_button(page, "Send")
    expect(page.get_by_role("alert")).to_contain_text("has ended")
    expect(page.get_by_label("Follow-up")).to_have_value("And the tests?")


def test_a_commands_output_is_displayed_without_terminal_codes(server, open_page, tmp_path):
    worker_id = server.open_store().spawn_worker(str(tmp_path / "go"), worker_type="build").worker_id
    page = open_page(server.key)
    page.goto(f"/runs/{worker_id}")
    expect(page.locator("#run-state")).to_contain_text("running")
    (tmp_path / "go").touch()
    expect(page.locator("#run-state")).to_contain_text("succeeded")
    assert page.locator("pre").text_content() == "Compiled src/__init__.py\n100%\nLinked"
