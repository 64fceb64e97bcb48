"""An imported reply has the answer and the likelihood that `generate` and the proxy read in it."""

import openai
import pytest
from fake_endpoint import choice, reply
from helpers import invoke, read_jsonl, warned
from records.importers.made_logs import (
    batch_request,
    batch_result,
    harness_line,
    helm_request,
    helm_run,
    inspect_log,
    inspect_sample,
    langfuse_trace,
    observation,
    promptfoo_file,
    promptfoo_result,
    read,
    request,
    save,
    save_all,
    smith_run,
    turn,
)
from service_process import service

import knowwhen

ASKED = "What is the capital of Peru?"
# The thinking names the answer too, so that a search for its text would find the wrong tokens.
THOUGHT, ANSWER = [("Lima", -3.0), (" or Cusco", -4.0)], [("Li", -0.125), ("ma", -0.25)]
EXPECTED = {"answer": "Lima", "reasoning": "Lima or Cusco", "token_logprobs": [-0.125, -0.25]}
TAGGED = "<think>Lima or Cusco</think>\n\nLima"


def written(*parts):
    """Return the text and the tokens of a reply. A text among the parts is a mark."""
    tokens = [t for part in parts for t in ([(part, -9.0)] if isinstance(part, str) else part)]
    return "".join(text for text, _ in tokens), tokens


def in_content(*parts):
    text, tokens = written(*parts)
    return choice(text, tokens=tokens)


HARMONY = ("<|channel|>analysis<|message|>", THOUGHT, "<|end|>", "<|channel|>final<|message|>")
TAGS = ("<think>", THOUGHT, "</think>", "\n\n", ANSWER)
FORMS = {
    "tags": in_content(*TAGS),
    "closing tag": in_content(THOUGHT, "</think>", ANSWER),
    "another name": in_content("<reasoning>", THOUGHT, "</reasoning>", "\n", ANSWER),
    "a prefixed name": in_content("<seed:think>", THOUGHT, "</seed:think>", ANSWER),
    "other brackets": in_content("◁think▷", THOUGHT, "◁/think▷", ANSWER),
    "channels": in_content(*HARMONY, ANSWER, "<|return|>"),
    "a marked answer": in_content("[THINK]", THOUGHT, "[/THINK]", "<answer>", ANSWER, "</answer>"),
    "after the answer": in_content(ANSWER, "\n", "<think>", THOUGHT, "</think>"),
    "a field": choice(
        "\n\nLima", tokens=written(*TAGS, "<|im_end|>")[1], reasoning="Lima or Cusco"
    ),
    "a field, from channels": choice(
        "Lima", tokens=written(*HARMONY, ANSWER)[1], reasoning_content="Lima or Cusco"
    ),
    "a field, without its tokens": choice("Lima", tokens=ANSWER, reasoning="Lima or Cusco"),
}
ENDINGS = {
    "truncated": choice("Li", "length", tokens=ANSWER[:1]),
    "filtered": {"finish_reason": "content_filter: RECITATION"},
    "refused": choice(None, refusal="I must decline."),
    "empty": choice(""),
}


def evidence(row):
    names = (*EXPECTED, "answer_status")
    return {name: row[name] for name in names if name in row}


def test_a_reply_gives_the_same_record_through_generate_the_proxy_and_convert(
    fake, saved, tmp_path
):
    choices = [*FORMS.values(), *ENDINGS.values()]
    bodies = [reply(each) | {"object": "chat.completion"} for each in choices]
    fake.script = lambda asked: bodies[asked.item]
    chats = [
        {"model": "fake", "messages": [turn("user", f"What is item {number}?")]}
        for number in range(len(bodies))
    ]
    calls = [{"request": chat, "response": body} for chat, body in zip(chats, bodies, strict=True)]
    log, converted = tmp_path / "served.jsonl", tmp_path / "converted.jsonl"

    assert invoke("convert", save(tmp_path / "calls.jsonl", calls), "-o", converted).exit_code == 0
    questions = [{"question": row["question"]} for row in read_jsonl(converted)]
    with warned():
        # In one run, a model that is seen to think would be asked again for a truncated answer.
        generated = [
            row
            for name, part in [("a", questions[: len(FORMS)]), ("b", questions[len(FORMS) :])]
            for row in knowwhen.generate(part, tmp_path / f"{name}.jsonl", model=fake.model()).rows
        ]
    with service(saved, "--upstream", fake.url, "--log", log) as running:
        client = openai.OpenAI(base_url=f"{running.url}/v1", api_key="k", max_retries=0)
        for chat in chats:
            client.chat.completions.create(**chat)

    imported = list(map(evidence, read_jsonl(converted)))
    assert imported[: len(FORMS)] == [EXPECTED] * len(FORMS)
    assert [row["answer_status"] for row in imported[len(FORMS) :]] == list(ENDINGS)
    assert list(map(evidence, generated)) == imported
    assert list(map(evidence, read_jsonl(log))) == imported


def helm_files():
    state = helm_request("id1", (TAGGED, -1.0))
    tokens = [{"text": text, "logprob": logprob} for text, logprob in written(*TAGS)[1]]
    state["result"]["completions"][0]["tokens"] = tokens
    return helm_run("generation", [state], [])


BODY = reply(FORMS["tags"]) | {"object": "chat.completion"}
LOGPROBS = FORMS["tags"]["logprobs"]
OUTPUT_TEXT = {"type": "output_text", "text": TAGGED, "logprobs": LOGPROBS["content"]}
MESSAGE = {"type": "ai", "content": TAGGED, "response_metadata": {"logprobs": LOGPROBS}}
GENERATION = {"text": TAGGED, "generation_info": {"logprobs": LOGPROBS}}
OLD_LOGPROBS = dict(
    zip(["tokens", "token_logprobs"], zip(*written(*TAGS)[1], strict=True), strict=True)
)
WITH_TOKENS = {
    "batch": {"in.jsonl": [batch_request("a", ASKED)], "out.jsonl": [batch_result("a", BODY)]},
    "responses": {
        "log.json": {"object": "response", "output": [turn("assistant", [OUTPUT_TEXT])]}
        | {"question": ASKED}
    },
    "completions": {
        "log.json": {"object": "text_completion", "question": ASKED}
        | {"choices": [{"text": TAGGED, "logprobs": OLD_LOGPROBS}]}
    },
    "inspect": {
        "log.json": inspect_log(
            [inspect_sample(1, output={"choices": BODY["choices"], "completion": TAGGED})]
        )
    },
    "helm": helm_files(),
    # The application took the thinking out, and its answer must still be traced to the call.
    "langfuse": {
        "log.json": langfuse_trace(observations=[observation("o", "GENERATION", ASKED, BODY)])
    },
    "langsmith's message": {"log.jsonl": [smith_run("r", "llm", request(ASKED), MESSAGE)]},
    "langsmith's text": {
        "log.jsonl": [smith_run("r", "llm", request(ASKED), {"generations": [[GENERATION]]})]
    },
}
WITHOUT_TOKENS = {
    "promptfoo": {"log.json": promptfoo_file(promptfoo_result(TAGGED, True))},
    "promptfoo's prefix": {
        "log.json": promptfoo_file(promptfoo_result("Thinking: Lima or Cusco\n\nLima", True))
    },
    "harness": {
        "samples_geo.jsonl": [
            harness_line({}, "Lima", [(ASKED, {})], [[TAGGED]], [TAGGED], {"exact_match": 0})
        ]
    },
    "a trace's text": {"log.json": langfuse_trace(output=TAGGED)},
    "a trace's object": {"log.json": langfuse_trace(output={"answer": TAGGED})},
    "a column of messages": {
        "log.jsonl": [{"messages": [turn("user", ASKED), turn("assistant", TAGGED)]}]
    },
}


def only_row(folder, files):
    with warned():
        (row,) = read(save_all(folder, files))
    return row


@pytest.mark.parametrize("tool", WITH_TOKENS)
def test_every_tool_that_logs_tokens_gives_those_of_the_answer(tmp_path, tool):
    assert evidence(only_row(tmp_path, WITH_TOKENS[tool])) == EXPECTED


@pytest.mark.parametrize("tool", WITHOUT_TOKENS)
def test_numbers_that_may_be_the_thinkings_are_left_out(tmp_path, tool):
    row = only_row(tmp_path, WITHOUT_TOKENS[tool])
    assert evidence(row) == {"answer": "Lima", "reasoning": "Lima or Cusco"}


def test_samples_and_earlier_replies_lose_their_thinking_and_a_users_text_does_not(tmp_path):
    messages = [turn("user", TAGGED), turn("assistant", TAGGED), turn("user", TAGGED)]
    call = {"request": {"messages": messages}, "response": reply(choice("Cusco"), FORMS["tags"])}
    row = only_row(tmp_path, {"log.jsonl": [call]})
    assert (row["question"], row["samples"]) == (TAGGED, ["Lima"])
    assert row["context"] == [turn("user", TAGGED), turn("assistant", "Lima")]


def test_thinking_that_never_ended_is_no_answer(tmp_path):
    call = {"request": request(ASKED), "response": reply(choice("<think>Lima or", "length"))}
    row = only_row(tmp_path, {"log.jsonl": [call]})
    assert evidence(row) == {"answer": "", "reasoning": "Lima or", "answer_status": "empty"}


def test_an_answer_about_the_tags_stays_whole(tmp_path):
    text = "Wrap it in <think> and </think>."
    row = only_row(
        tmp_path, {"log.jsonl": [{"request": request(ASKED), "response": reply(choice(text))}]}
    )
    assert evidence(row) == {"answer": text, "token_logprobs": [-0.5] * 6}
