import asyncio
from dataclasses import dataclass

import pytest

import wellkept
from tests.support.fake_llm import Answer, Call, Failure, run_fake_llm
from wellkept.errors import Unavailable
from wellkept.llm import endpoint
from wellkept.llm.endpoint import find_endpoint
from wellkept.llm.structured import generate_structured
from wellkept.settings import load_settings

pytestmark = pytest.mark.sqlite

PROTOCOLS = pytest.mark.parametrize("name", ["scripted", "anthropic:scripted"])


@dataclass
class City:
    name: str


def generate_city(text="Where is the Louvre?", **options):
    return generate_structured(load_settings(), City, "Name the city.", text, **options).name


@PROTOCOLS
@pytest.mark.parametrize("reply", [Answer(name="Paris"), '```json\n{"name": "Paris"}\n```'])
def test_structured_output_is_parsed_from_a_tool_call_or_json_text(monkeypatch, name, reply):
    with run_fake_llm(monkeypatch, reply, name=name) as model:
        assert generate_city() == "Paris"
    assert "Louvre" in model.requests[0].text


def test_generation_works_inside_a_running_event_loop(monkeypatch):
    async def call_model():
        return generate_city()

    with run_fake_llm(monkeypatch, Answer(name="Paris")):
        assert asyncio.run(call_model()) == "Paris"


def test_secrets_are_masked_before_they_are_sent(monkeypatch):
    with run_fake_llm(monkeypatch, Answer(name="Paris")) as model:
        generate_city("The database is postgres://app:hunter22@db/x <private>in Paris</private>")
    assert "hunter22" not in model.requests[0].text and "Paris" not in model.requests[0].text


@PROTOCOLS
def test_a_custom_url_receives_only_the_configured_key(monkeypatch, name):
    for variable in ("API_KEY", "ADMIN_KEY", "AUTH_TOKEN", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{variable}", "ambient")
        monkeypatch.setenv(f"ANTHROPIC_{variable}", "ambient")
    for provider in ("OPENAI", "ANTHROPIC"):
        monkeypatch.setenv(f"{provider}_CUSTOM_HEADERS", "Authorization: Bearer ambient\nX-Gateway: ambient")
    with run_fake_llm(monkeypatch, Answer(name="Paris"), name=name) as model:
        generate_city()
        monkeypatch.setenv("WELLKEPT_LLM_API_KEY", "configured-key")
        generate_city()
    assert "ambient" not in str(model.requests)
    assert ["configured-key" in str(request.headers) for request in model.requests] == [False, True]


@pytest.mark.parametrize(
    ("model", "url", "expected"),
    [
        ("gpt-6.1-terra", None, ("openai", "gpt-6.1-terra", "https://api.openai.com/v1", "of-openai")),
        ("claude-x", None, ("anthropic", "claude-x", "https://api.anthropic.com", "of-anthropic")),
        ("x", "https://api.anthropic.com/v1", ("anthropic", "x", "https://api.anthropic.com", "of-anthropic")),
        ("claude-x", "http://localhost:4000", ("openai", "claude-x", "http://localhost:4000", None)),
        ("qwen3:8b", "http://localhost:11434/v1/", ("openai", "qwen3:8b", "http://localhost:11434/v1", None)),
    ],
)
def test_provider_key_variable_is_used_only_for_that_provider(monkeypatch, model, url, expected):
    for provider in ("openai", "anthropic"):
        monkeypatch.setenv(f"{provider.upper()}_API_KEY", f"of-{provider}")
        monkeypatch.delenv(f"{provider.upper()}_BASE_URL", raising=False)
    resolved = find_endpoint(load_settings(llm_model=model, llm_base_url=url))
    assert (resolved.protocol, resolved.model, resolved.url, resolved.key) == expected


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ({}, "Set WELLKEPT_LLM_MODEL"),
        ({"llm_model": "llama3.2"}, "Set WELLKEPT_LLM_BASE_URL"),
        ({"llm_model": "llama3.2", "llm_base_url": "localhost:11434"}, "is not a URL"),
        ({"llm_model": "gpt-6.1-terra"}, "Set WELLKEPT_LLM_API_KEY"),
        ({"llm_model": "gpt-6.1-terra", "llm_api_key": "“key”"}, "Check WELLKEPT_LLM_API_KEY"),
    ],
)
def test_unusable_model_settings_name_the_variable_to_set(monkeypatch, settings, advice):
    monkeypatch.setenv("OPENAI_API_KEY", "of-a-gateway")
    monkeypatch.setenv("OPENAI_BASE_URL", "http://localhost:4000")
    with pytest.raises(Unavailable, match=advice):
        find_endpoint(load_settings(**settings))


def test_missing_extra_error_includes_the_install_command(monkeypatch):
    monkeypatch.setattr(endpoint, "find_spec", lambda _: None)
    with pytest.raises(Unavailable, match=r"pip install '\.\[llm\]'"):
        find_endpoint(load_settings(llm_model="claude-x"))


@PROTOCOLS
@pytest.mark.parametrize(
    ("reply", "expected", "request_count"),
    [
        (Failure(401, "Incorrect key: configured-key"), "rejected the key", 1),
        (Failure(429), "rate limit", 3),
        (Failure(500), "HTTP 500", 3),
        (Call("final_result", town=1), "malformed", 3),
        ("I would rather not.", "malformed", 3),
    ],
)
def test_failures_have_bounded_retries_and_name_the_cause(monkeypatch, name, reply, expected, request_count):
    monkeypatch.setenv("WELLKEPT_LLM_API_KEY", "configured-key")
    with run_fake_llm(monkeypatch, reply, name=name) as model, pytest.raises(Unavailable, match=expected) as raised:
        generate_city()
    assert len(model.requests) == request_count
    assert "configured-key" not in str(raised.value)


def test_unresponsive_model_times_out(monkeypatch):
    with run_fake_llm(monkeypatch) as model, pytest.raises(Unavailable, match=r"within 0\.3 s"):
        model.set_replies(model.block_reply("late"))
        generate_city(timeout=0.3)


def test_stopped_server_is_reported_as_unreachable(monkeypatch):
    with run_fake_llm(monkeypatch):
        pass
    with pytest.raises(Unavailable, match="cannot be reached"):
        generate_city()


@pytest.mark.parametrize("name", ["gpt-5.6-terra", "gpt-6-astra", "gpt-6.1-terra"])
def test_openai_models_call_tools_through_the_responses_api_without_storage(monkeypatch, name):
    replies = Answer(name="Paris"), Call("channel_recall", channel="dev"), "Concluded."
    with run_fake_llm(monkeypatch, *replies, name=name) as model:
        monkeypatch.setitem(endpoint._PROVIDER_URLS, "openai", model.url)
        monkeypatch.setenv("WELLKEPT_LLM_API_KEY", "configured-key")
        assert generate_city() == "Paris"
        with wellkept.open() as store:
            branch_id = store.branch("dev", "Think.", messages=["Hello."]).branch_id
            assert store.process_status(branch_id, wait_seconds=90).result == "Concluded."
    assert [(request.path, request.body["store"]) for request in model.requests] == [("/v1/responses", False)] * 3
    assert {"reasoning", "function_call_output"} <= {item.get("type") for item in model.requests[-1].body["input"]}


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://api.openai.com/v1", False),
        ("https://eu.api.openai.com/v1", False),
        ("https://api.openai.com.example/v1", True),
        ("http://127.0.0.1:11434/v1", True),
    ],
)
def test_only_third_party_servers_use_chat_completions(url, expected):
    settings = load_settings(llm_model="gpt-6.1-terra", llm_base_url=url, llm_api_key="key")
    assert find_endpoint(settings).is_compatible_server == expected
