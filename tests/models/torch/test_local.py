"""Real small models on this machine."""

import pytest
import torch
import transformers
from helpers import warned
from llama_server import SAME_MODEL

from knowwhen import InputError, LocalModel, generate
from knowwhen.models.interface import Request
from knowwhen.models.torch.local import Draft, LocalBackend

T5 = "google/flan-t5-small"
PROMPTS = ["The capital of France is", "Question: Which planet is known as the red one?\nAnswer:"]


@pytest.fixture(scope="module", params=[SAME_MODEL, T5])
def backend(request):
    return LocalBackend(LocalModel(request.param, device="cpu", chat=False))


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """A random GPT-2, whose positions end at 32 and whose settings ask for beams and penalties."""
    folder = tmp_path_factory.mktemp("tiny")
    tokenizer = transformers.AutoTokenizer.from_pretrained(SAME_MODEL)
    tokenizer.chat_template = None
    tokenizer.save_pretrained(folder)
    torch.manual_seed(0)
    shape = {"n_positions": 32, "n_embd": 8, "n_layer": 1, "n_head": 1}
    config = transformers.GPT2Config(vocab_size=len(tokenizer), eos_token_id=2, **shape)
    model = transformers.GPT2LMHeadModel(config)
    model.generation_config.update(num_beams=3, repetition_penalty=5.0)
    model.save_pretrained(folder)
    return folder


def test_batched_logprobs_equal_those_of_a_plain_forward_pass(backend):
    replies = backend.complete(
        [Request(prompt, 5, logprobs=True, top_logprobs=True) for prompt in PROMPTS]
    )
    model, tokenizer = backend.model, backend.tokenizer
    for prompt, reply in zip(PROMPTS, replies, strict=True):
        inputs = tokenizer(prompt, return_tensors="pt")
        plain = model.generate(
            **inputs, max_new_tokens=5, output_logits=True, return_dict_in_generate=True
        )
        steps = reply.completion_tokens
        written = plain.sequences[0, -len(plain.logits) :][:steps]
        expected = [logits.log_softmax(-1).max().item() for logits in plain.logits[:steps]]
        (completion,) = reply.completions
        assert completion.text == tokenizer.decode(written)
        assert [token.logprob for token in completion.tokens] == pytest.approx(
            expected[: len(completion.tokens)], abs=1e-3
        )
        top = plain.logits[0][0].log_softmax(-1).topk(5)
        texts, logprobs = zip(*completion.tokens[0].alternatives, strict=True)
        assert list(texts) == [tokenizer.decode(token) for token in top.indices[1:]]
        assert logprobs == pytest.approx(top.values[1:].tolist(), abs=1e-3)


def test_samples_vary_and_depend_on_the_seed_but_not_on_the_batch(backend):
    def texts(*requests):
        return [each.text for each in backend.complete(requests)[0].completions]

    request = Request(PROMPTS[0], 4, temperature=1.0, n=3, seed=1)
    alone = texts(request)
    assert len(set(alone)) > 1
    assert texts(request, Request(PROMPTS[1], 6)) == alone
    assert texts(Request(PROMPTS[0], 4, temperature=1.0, n=3, seed=100)) != alone


def test_samples_follow_the_models_own_probabilities():
    backend = LocalBackend(LocalModel(T5, batch_size=200))
    request = Request("Is the sky green? yes or no", 1, temperature=1.0, n=200, logprobs=True)
    drawn = backend.complete([request])[0].completions
    said_no = [each for each in drawn if each.text == "no"]
    expected = torch.tensor(said_no[0].tokens[0].logprob).exp().item()
    assert 0.1 < expected < 0.9
    assert len(said_no) / 200 == pytest.approx(expected, abs=0.1)


def test_each_request_of_a_batch_stops_by_its_own_rule(backend):
    prompt = "Translate to German: My name is Anna and I live in a small house by the sea."
    whole, short = (
        r.completions[0] for r in backend.complete([Request(prompt, n) for n in (8, 2)])
    )
    assert (short.ending, whole.text.startswith(short.text)) == ("length", True)
    requests = [Request(prompt, 8, stop=(whole.text[:-1],)), Request(prompt, 9)]
    stopped, unstopped = (reply.completions[0] for reply in backend.complete(requests))
    assert (stopped.ending, unstopped.ending) == ("stop", "length")
    assert len(stopped.text) < len(unstopped.text)


def test_characters_of_several_tokens_keep_all_of_them(backend):
    text = "😊 東京 ok" if backend.is_causal else "Grüße, ok"
    ids = backend.tokenizer(text, add_special_tokens=False)["input_ids"]
    draft = Draft(Request("", 99, logprobs=True), [], 0, 99)
    for token in ids:
        draft.add(token, -1.0, backend.tokenizer)
    assert draft.text == text
    assert len(draft.completion().tokens_of(0, len(text))) == len(ids)


def test_a_prompt_too_long_fails_alone_and_one_that_nearly_is_gets_the_tokens_that_are_left(
    tiny, out
):
    rows = [{"question": "a " * size} for size in (2, 28, 40)]
    with warned():
        run = generate(rows, out, model=LocalModel(tiny), template="{question}", max_tokens=20)
    assert (len(run.rows), run.completion_tokens) == (2, 20 + 3)
    assert run.failures[0].reason == "the prompt has 41 tokens; the model reads 32"


def test_a_batch_that_exhausts_memory_is_split(tiny, monkeypatch):
    backend = LocalBackend(LocalModel(tiny))
    requests = [Request("a " * size, 3) for size in range(1, 6)]
    expected, write = backend.complete(requests), backend._write

    def cramped(drafts):
        write(drafts)
        if len(drafts) > 2 or len(drafts[-1].prompt_ids) > 5:
            raise torch.OutOfMemoryError("CUDA out of memory")

    monkeypatch.setattr(backend, "_write", cramped)
    *fitting, too_big = backend.complete(requests)
    assert (fitting, too_big.too_long) == (expected[:4], True)


def test_a_chat_template_that_opens_the_thinking_is_noticed(tiny, tmp_path):
    backend = LocalBackend(LocalModel(tiny))
    backend.tokenizer.chat_template, backend.is_chat = "{{ messages[0].content }}\n<think>\n", True
    (completion,) = backend.complete([Request("Hi", 3)])[0].completions
    assert (completion.text, completion.thought, completion.ending) == ("", "marked", "length")


def test_what_cannot_be_loaded_is_one_clear_error(tiny, tmp_path):
    transformers.BertConfig(architectures=["BertForMaskedLM"]).save_pretrained(tmp_path / "bert")
    for model, message in [
        (LocalModel(tmp_path), "could not be loaded"),
        (LocalModel(tmp_path / "bert"), "does not write text"),
        (LocalModel(tiny, device="abacus"), "`device='abacus'` is not available"),
    ]:
        with pytest.raises(InputError, match=message):
            LocalBackend(model)


@pytest.mark.skipif(not torch.accelerator.is_available(), reason="needs a GPU")
def test_a_gpu_agrees_with_the_processor(tiny):
    requests = [Request(prompt, 1, logprobs=True) for prompt in PROMPTS]
    on_gpu, on_cpu = (LocalBackend(LocalModel(tiny, device=device)) for device in (None, "cpu"))
    assert on_gpu.device.type != "cpu"
    for here, there in zip(on_gpu.complete(requests), on_cpu.complete(requests), strict=True):
        assert here.completions[0].tokens[0].logprob == pytest.approx(
            there.completions[0].tokens[0].logprob, abs=0.05
        )
