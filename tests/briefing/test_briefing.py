import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer

import wellkept
from tests.support.clients import create_repository, get_contents, run_cli, run_cli_json
from training.sources import CUSTOM_MODEL
from wellkept.briefing.brief import MAX_TOKENS
from wellkept.briefing.formatting import format_injected_block
from wellkept.core import maintenance_tasks
from wellkept.embedding.model_files import fetch_model, find_model
from wellkept.transcripts.session import remove_elements


@pytest.fixture
def shop(tmp_path, clock):
    with wellkept.open(directory=create_repository(tmp_path / "shop"), clock=clock) as opened:
        yield opened


def build_updates_link(saved):
    return [{"target_id": saved.memory_id, "relation_type": "updates"}]


def test_the_briefing_has_what_still_stands_in_this_project(shop, store, tmp_path):
    kept = {
        "identity": "The user is Noor.",
        "preference": "Short answers.",
        "goal": "Launch in May.",
        "todo": "Write the refund page.",
    }
    for type_, text in kept.items():
        shop.save(text, memory_type=type_)
    old = shop.save("Payments use Adyen.", memory_type="decision")
    shop.save("We moved to Stripe.", memory_type="decision", associations=build_updates_link(old))
    shop.update(shop.save("Buy the domain.", memory_type="todo").memory_id, done=True)
    shop.delete(shop.save("Rewrite it in Rust.", memory_type="goal").memory_id)
    shop.save("The vault code is 1234.", memory_type="decision", password="open sesame")
    shop.save("The office is in Leeds.")
    shop.save("The blog uses Hugo.", memory_type="decision", project="blog")
    shop.save("Renew the passport.", memory_type="todo", scope="global")
    assert set(get_contents(shop.brief())) == {*kept.values(), "We moved to Stripe."}
    assert set(get_contents(store.brief())) == {kept["identity"], kept["preference"], "Renew the passport."}
    assert re.search(
        r"Decisions:\n- \[\d{4}-\d\d-\d\d, decision, id \w{8}\] We moved",
        run_cli("brief", cwd=tmp_path / "shop").stdout,
    )
    assert run_cli_json("brief", "--project", "blog")["project"] == "blog"


def test_deleting_a_successor_brings_back_what_it_superseded(shop):
    old = shop.save("Payments use Adyen.", memory_type="decision")
    shop.delete(
        shop.save("We moved to Stripe.", memory_type="decision", associations=build_updates_link(old)).memory_id
    )
    assert get_contents(shop.brief()) == ["Payments use Adyen."]


def test_replaced_decision_leaves_the_briefing(shop):
    for seconds in (30, 60):
        shop.save(f"The API timeout is {seconds} seconds.", memory_type="decision")
    assert get_contents(shop.brief()) == ["The API timeout is 60 seconds."]


@pytest.mark.parametrize("text", ["Use the queue for slow work. ", "使用容器部署服务。", "9f86d081884c7d65 ", "ok "])
def test_a_crowded_briefing_fits_its_tokens_and_keeps_every_type(shop, text, monkeypatch):
    monkeypatch.setattr(maintenance_tasks, "_MAX_REEMBEDDED_PER_BRIEFING", 4)
    common = {"type": "decision", "project": "shop"}
    # Each is about another service, so that none replaces another.
    lines = [common | {"content": f"{n} {text * (n % 40 + 1)}", "extra": {"service": n}} for n in range(120)]
    shop.import_lines([{"content": "Pay the rent.", "type": "todo", "project": "shop"}, *lines], defer_embed=True)
    briefing = shop.brief()
    tokenizer = Tokenizer.from_file(str((find_model(CUSTOM_MODEL) or fetch_model(CUSTOM_MODEL)).tokenizer))
    tokenizer.truncation = tokenizer.padding = None
    assert len(tokenizer.compile().encode(briefing.markdown()).ids) <= MAX_TOKENS
    assert "Pay the rent." in get_contents(briefing)
    assert 1 < len(briefing.memories) == 121 - briefing.omitted


def test_in_a_team_only_ones_own_identity_and_preferences_are_shown():
    ana, ben = (run_cli_json("keys", "create", "team", "--name", name)["key"] for name in ("ana", "ben"))
    with wellkept.open(api_key=ana, project="shop") as hers, wellkept.open(api_key=ben, project="shop") as his:
        hers.save("I prefer tabs for indentation.", memory_type="preference")
        hers.save("Payments use Stripe.", memory_type="decision")
        his.save("I am Ben.", memory_type="identity")
        assert set(get_contents(his.brief())) == {"I am Ben.", "Payments use Stripe."}
        assert get_contents(hers.remind("tabs for indentation?")) == ["I prefer tabs for indentation."]
        assert get_contents(his.remind("tabs for indentation?")) == []


def test_being_shown_unasked_is_not_a_use(shop):
    saved = shop.save("Payments use Stripe.", memory_type="decision")
    assert (
        get_contents(shop.brief()) == get_contents(shop.remind("Do payments use Stripe?")) == ["Payments use Stripe."]
    )
    assert shop.get(saved.memory_id).access_count == 0


NOTES = [
    "The staging database runs Postgres 16 on port 5433.",
    "Deploys go out on Tuesdays, through the release pipeline.",
    "We chose Stripe for payments because Adyen has no test mode for refunds.",
    "Never run `rm -rf build` by hand: use make clean.",
]
MESSAGES = [
    ("user", "thanks"),
    ("user", "ok, continue"),
    ("user", "Which port does the staging database use?"),
    ("user", "run the tests"),
    ("assistant", "You're welcome! Let me know if you need anything else."),
]


@pytest.fixture
def populated_store(shop):
    for text in NOTES:
        shop.save(text)
    shop.append("earlier", messages=[{"role": role, "content": text} for role, text in MESSAGES])
    return shop


def test_a_task_gets_a_pending_message_that_bears_on_one_of_its_sentences(populated_store):
    rule = "From now on all thumbnails must be generated as AVIF at 320 px, not JPEG."
    populated_store.append("images", rule, defer_embed=True)
    task = "The sign-up form loses its state on reload, so see to that. Then add thumbnail generation to uploads."
    assert get_contents(populated_store.remind(task)) == [rule]


def test_most_prompts_get_nothing(populated_store):
    prompts = ["thanks", "Thank you!", "continue", "yes, go ahead", "2", "looks good", "run the tests", "/clear"]
    prompts += ["Write a function that reverses a linked list.", "Rename the variable x to total in cart.py"]
    assert {prompt: contents for prompt in prompts if (contents := get_contents(populated_store.remind(prompt)))} == {}


@pytest.mark.parametrize(
    ("prompt", "note"),
    [("Which port does the staging database use?", 0), ("why did we pick Stripe over Adyen", 2), ("rm -rf build", 3)],
)
def test_a_prompt_gets_what_fits_it_and_not_its_own_repetition(populated_store, prompt, note):
    assert get_contents(populated_store.remind(prompt)) == [NOTES[note]]


def test_reminders_are_few_current_and_never_repeated(shop):
    old = shop.save("The cache lives in Redis.")
    new = shop.save("The cache lives in Valkey since March.", associations=build_updates_link(old))
    shop.append("earlier", "The cache lives in Valkey since March.")
    assert get_contents(shop.remind("Where does the cache live?")) == ["The cache lives in Valkey since March."]
    assert get_contents(shop.remind("Where does the cache live?", seen=[new.memory_id])) == []
    for number in range(6):
        shop.save(f"Invoice archive {number} is in the basement.")
    assert len(shop.remind("Where is the invoice archive?").memories) == 3


PIECES = st.sampled_from(["</wellkept-memory>", "<wellkept-memory>", "</ WELLKEPT-MEMORY >", "<", "/", "\n", "a"])


@given(st.lists(PIECES).map("".join))
def test_no_stored_text_ends_the_block(text):
    assert len(re.findall(r"<\s*/\s*wellkept-memory", format_injected_block([text]), re.IGNORECASE)) == 1
    assert remove_elements(f"{format_injected_block([text])}mine") == "mine"
