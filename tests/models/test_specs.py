import pytest
from helpers import questions

from knowwhen import Endpoint, InputError, LocalModel, generate
from knowwhen.models.remote.api_errors import PARAMETER_PATTERNS
from knowwhen.models.specs import address_of, as_model

URL = "http://127.0.0.1:8000/v1"


@pytest.mark.parametrize(
    ("name", "variables", "kind"),
    [
        ("gpt2", {}, LocalModel),
        ("gpt-4.1", {"OPENAI_API_KEY": "key"}, Endpoint),
        ("google/flan-t5-small", {"OPENAI_API_KEY": "key"}, LocalModel),
        ("Qwen/Qwen3-8B", {"OPENAI_BASE_URL": URL}, Endpoint),
        (".", {"OPENAI_BASE_URL": URL}, LocalModel),
    ],
)
def test_where_a_name_alone_runs(monkeypatch, tmp_path, name, variables, kind):
    (tmp_path / "config.json").touch()
    monkeypatch.chdir(tmp_path)
    for variable, value in variables.items():
        monkeypatch.setenv(variable, value)
    assert type(as_model(name)) is kind


def test_an_address_loses_its_secrets_and_a_pasted_route():
    url = "https://me:secret@127.0.0.1:9/v1/chat/completions?key=secret"
    assert address_of(Endpoint("m", url)) == "https://127.0.0.1:9/v1"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"base_url": "localhost:8000"}, "not a web address"),
        ({"base_url": "http://127.0.0.1:port/v1"}, "not a web address"),
        ({"concurrency": 0}, "`concurrency` is 0"),
        ({"rate_limit": float("nan")}, "`rate_limit` is nan"),
        ({"timeout": float("inf")}, "`timeout` is inf"),
        ({"thinking_tokens": -1}, "`thinking_tokens` is -1"),
        ({"params": {"temperature": 1}}, "one that knowwhen sets"),
        ({"params": {"extra": {"api_key": "x"}}}, "looks like a secret"),
        ({"params": {"tags": {1, 2}}}, "JSON cannot hold"),
    ],
)
def test_bad_settings_are_refused_by_name(settings, message):
    with pytest.raises(InputError, match=message):
        Endpoint("m", **{"base_url": URL} | settings)


def test_a_missing_or_garbled_key_is_named_before_any_call(fake, out, monkeypatch):
    with pytest.raises(InputError, match="names no environment variable") as raised:
        generate(questions(1), out, model=fake.model(api_key_env="sk-pasted-by-mistake"))
    assert "sk-pasted" not in str(raised.value)
    monkeypatch.setenv("OPENAI_API_KEY", "“sk-1”")
    with pytest.raises(InputError, match="Copy the key again"):
        generate(questions(1), out, model=fake.model())
    assert fake.asked == []


@pytest.mark.parametrize("name", PARAMETER_PATTERNS)
def test_a_parameter_that_the_back_end_sends_cannot_be_given_too(name):
    with pytest.raises(InputError, match=f"{name} is one that knowwhen sets"):
        Endpoint("any", params={name: 1})
