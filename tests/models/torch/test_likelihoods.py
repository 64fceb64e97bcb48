import copy
import random
import shutil
from functools import cache
from pathlib import Path

import pytest
import torch
from plain_scores import plain_score

from knowwhen import LocalModel
from knowwhen.lab.choosing.scoring import score_spans
from knowwhen.models.torch import likelihoods
from knowwhen.models.torch.likelihoods import LikelihoodModel

WORDS = ["the", "old", "river", "Kraków", "1984", "is", "blue,", "why?"]


@pytest.fixture(scope="module")
def reader_of(tiny_writer):
    return cache(lambda kind: LikelihoodModel(LocalModel(tiny_writer(kind), batch_size=4)))


@pytest.mark.parametrize("kind", ["t5", "bart", "gpt2", "llama", "mamba"])
def test_scores_equal_a_plain_unbatched_forward_pass(kind, reader_of, monkeypatch):
    monkeypatch.setattr(likelihoods, "ANSWER_TOKENS_AT_ONCE", 64)
    reader, rng = reader_of(kind), random.Random(0)

    def text(longest):
        return " ".join(rng.choices(WORDS, k=rng.randint(0, longest)))

    prompts = [reader.prompt_ids(asked) for asked in ("", *(text(8) for _ in range(9)))]
    answers = [[reader.answer_ids(text(5)) for _ in range(rng.randint(1, 4))] for _ in prompts]
    assert max(map(len, reader.batches(prompts))) > 1
    with torch.no_grad():
        found = reader.scores(prompts, answers)
    for prompt, candidates, scores in zip(prompts, answers, found, strict=True):
        expected = [plain_score(reader.model, prompt, answer) for answer in candidates]
        assert scores.tolist() == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("kind", ["t5", "gpt2"])
def test_an_input_is_read_once_for_all_its_answers(kind, reader_of):
    reader, seen = reader_of(kind), []
    for module in reader.model.modules():
        if isinstance(module, torch.nn.Embedding) and module.num_embeddings > 1000:
            module.register_forward_hook(lambda _, given, __: seen.append(given[0].numel()))
    prompt, answer = reader.prompt_ids("river " * 60), reader.answer_ids("blue")
    reader.scores([prompt], [[answer] * 10])
    assert len(prompt) < sum(seen) <= len(prompt) + 10 * len(answer)


@pytest.mark.parametrize("kind", ["t5", "bart", "gpt2", "llama"])
def test_one_pass_from_a_start_gives_each_spans_own_score(kind, reader_of):
    reader, passage = reader_of(kind), "The old river, near Kraków, is blue."
    prompt = reader.prompt_ids(passage)
    with torch.no_grad():
        (spans,) = score_spans(reader, reader.read([prompt]), [passage])
    assert len(spans) == 7 * 8 / 2
    for text, score in spans.items():
        assert score == pytest.approx(
            plain_score(reader.model, prompt, reader.answer_ids(text)), abs=1e-3
        )


def test_an_answer_is_tokenized_as_the_model_was_taught_and_stays_text(reader_of):
    for kind in ("t5", "bart"):
        reader = reader_of(kind)
        assert reader.answer_ids("old river") == reader.tokenizer(text_target="old river").input_ids
    assert reader.answer_ids("a </s> b").count(reader.end) == 1
    reader = reader_of("gpt2")
    assert (
        reader.tokenizer.decode(reader.prompt_ids("Answer: ") + reader.answer_ids("x"))
        == "Answer: x\n"
    )


def test_a_chat_models_answer_ends_as_its_template_ends_a_turn(reader_of):
    reader = reader_of("llama")
    assert reader.tokenizer.decode(reader.answer_ids("x")) == "x<|im_end|>"
    other = copy.deepcopy(reader.tokenizer)
    other.eos_token = "<|endoftext|>"
    assert likelihoods._end_of_turn(other) == reader.end != other.eos_token_id


def test_a_tokenizer_that_drops_line_breaks_ends_an_answer_with_the_end_token(tmp_path):
    stored = Path(__file__).parents[2] / "stored" / "models"
    shutil.copytree(stored / "causal", tmp_path, dirs_exist_ok=True)
    for file in (stored / "masked").glob("tokenizer*"):
        shutil.copy(file, tmp_path)
    reader = LikelihoodModel(LocalModel(tmp_path))
    assert reader.answer_ids("Paris")[1:] == [reader.model.config.eos_token_id]
