"""How likely a local model finds given answers. An input is read once for all of its answers."""

import copy
import inspect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import jinja2
import torch
from torch import Tensor
from transformers import DynamicCache
from transformers.modeling_outputs import BaseModelOutput

from knowwhen.errors import InputError
from knowwhen.models.batches import fill_batches
from knowwhen.models.specs import LocalModel
from knowwhen.models.torch.language_model import LanguageModel, TokenIds

INPUT_TOKENS_AT_ONCE, ANSWER_TOKENS_AT_ONCE = 4096, 512
# A causal batch shares no padding: what an input has beyond the shortest goes with each answer.
MOST_LENGTH_DIFFERENCE = 2
NAMES_OF_THE_CACHE = ("cache", "past_key_values")  # Transformers has renamed it.
PLAIN_LAYERS = {"DynamicLayer", "DynamicSlidingWindowLayer"}
NO_LIMIT = 10**9  # Tokenizers state a huge length when they know of none.


@dataclass(frozen=True, slots=True)
class StepLogprobs:
    """The log-probability at each step of an answer: of its token, and of ending there instead."""

    tokens: Tensor
    endings: Tensor


class LikelihoodModel(LanguageModel):
    """A causal or encoder-decoder model that scores and searches for answers."""

    def __init__(self, spec: LocalModel) -> None:
        super().__init__(spec)
        # T5 can read any length, but was trained on this one.
        self.window: int = self.positions or min(self.tokenizer.model_max_length, NO_LIMIT)
        self._continues = self.is_causal and not self.is_chat
        self._space = " " if self._continues else ""  # What parts an answer from its prompt.
        self.opening: list[int] = []  # What every answer starts with, as BART's do.
        if self._continues:  # A base model ends an answer by ending the line.
            ends = self._plain_ids("\n") or sorted(self.end_ids)
            if not ends:
                raise InputError(f"{self.name} has no token to end an answer. Try another model.")
            self.end: int = ends[-1]
        elif self.is_causal:
            self.end = _end_of_turn(self.tokenizer)
        else:
            *self.opening, self.end = self.tokenizer(text_target="")["input_ids"]

    def prompt_ids(self, text: str) -> list[int]:
        """Return the tokens of a prompt, of which there is at least one."""
        if self.is_chat:
            text = self.as_chat([{"role": "user", "content": text}])
        elif self._continues:
            text = text.rstrip(" ")
        return self.tokenize(text) or [self.tokenizer.bos_token_id or self.end]

    def answer_ids(self, text: str) -> list[int]:
        """Return the tokens of an answer as the model would write it, with the one that ends it."""
        return [*self.opening, *self._plain_ids(self._space + text), self.end]

    def answer_budget(self, prompt: TokenIds) -> int:
        """Return the most tokens that an answer can have. Its last one is never read."""
        if not self.positions:
            return NO_LIMIT
        return self.positions - len(prompt) + 1 if self.is_causal else self.positions

    def lacks_characters(self, ids: TokenIds) -> bool:
        """Tell whether a text had characters that the tokenizer does not know."""
        tokenizer = self.tokenizer
        # Byte-level tokenizers lack none, and name one of their other tokens as the unknown.
        has_unknown_token = tokenizer.unk_token not in (tokenizer.eos_token, tokenizer.bos_token)
        return has_unknown_token and tokenizer.unk_token_id in ids

    def token_ends(self, text: str) -> list[int]:
        """Return where in the text each token of `answer_ids` ends, but for the last."""
        spaced = self._space + text
        found = self.tokenizer(spaced, add_special_tokens=False, return_offsets_mapping=True)
        ends = [end - len(self._space) for _, end in found["offset_mapping"]]
        return [0] * len(self.opening) + ends

    def first_token(self, text: str) -> int:
        """Return the token with which the model would begin this answer."""
        return self.answer_ids(text)[len(self.opening)]

    def _plain_ids(self, text: str) -> list[int]:
        # An answer that spells "</s>" is text, and no end.
        settings = {"add_special_tokens": False, "split_special_tokens": True, "verbose": False}
        return list(self.tokenizer(text, **settings)["input_ids"])

    def batches(self, prompts: Sequence[TokenIds]) -> Iterator[list[int]]:
        """Yield the positions of prompts of like length, the longest first."""

        def fits(batch: list[int], number: int) -> bool:
            longest = len(prompts[batch[0]])
            is_full = len(batch) == self.batch_size or longest * len(batch) > INPUT_TOKENS_AT_ONCE
            allowed = MOST_LENGTH_DIFFERENCE if self.is_causal else longest // 4
            return not is_full and longest - len(prompts[number]) <= allowed

        return fill_batches(sorted(range(len(prompts)), key=lambda n: -len(prompts[n])), fits)

    not_learning = staticmethod(torch.no_grad)

    def read(self, prompts: Sequence[TokenIds]) -> "EncodedPrompts":
        """Run the model over a batch of prompts, so that answers to them can be scored."""
        return EncodedPrompts(self, prompts)

    def scores(
        self, prompts: Sequence[TokenIds], answers: Sequence[Sequence[TokenIds]]
    ) -> list[Tensor]:
        """Return the summed log-probability of each prompt's answers."""
        found: dict[int, Tensor] = {}
        for batch in self.batches(prompts):
            encoded = self.read([prompts[number] for number in batch])
            found |= zip(batch, encoded.scores([answers[number] for number in batch]), strict=True)
        return [found[number] for number in range(len(prompts))]

    def beams(
        self, prompts: Sequence[TokenIds], width: int, max_tokens: int, **settings: Any
    ) -> list[list[str]]:
        """Return each prompt's likeliest answers of one line, the best first."""
        ids, mask = self.padded_prompts(prompts)
        written = self.model.generate(
            input_ids=ids,
            attention_mask=mask,
            num_beams=width,
            num_return_sequences=width,
            max_new_tokens=max_tokens,
            eos_token_id=list({self.end, *self.end_ids}),
            **({"early_stopping": True} if width > 1 else {}),
            **settings,
        )
        answers = written[:, ids.shape[1] :] if self.is_causal else written
        texts = self.tokenizer.batch_decode(answers, skip_special_tokens=True)
        lines = [text.strip().partition("\n")[0].strip() for text in texts]
        return [lines[start : start + width] for start in range(0, len(lines), width)]


def _end_of_turn(tokenizer: Any) -> int:
    """Return the token that ends a chat model's reply.

    Some models, such as Gemma and Phi, end a reply with another token than a sequence.
    """
    turns = [{"role": "user", "content": "?"}, {"role": "assistant", "content": "REPLY"}]
    try:
        after = tokenizer.apply_chat_template(turns, tokenize=False).partition("REPLY")[2]
    except jinja2.TemplateError:
        after = ""
    ids = tokenizer(after.strip(), add_special_tokens=False)["input_ids"]
    return int(
        ids[0] if ids and ids[0] in tokenizer.added_tokens_decoder else tokenizer.eos_token_id
    )


class EncodedPrompts:
    """A batch of prompts that the model has read, against which any answers can be scored.

    It holds the encoder's states or the key-value cache. A prompt's "lead" is what is still to
    be fed in before each of its answers.
    """

    def __init__(self, reader: LikelihoodModel, prompts: Sequence[TokenIds]) -> None:
        self._reader, model = reader, reader.model
        self._cache = None
        if not reader.is_causal:
            ids, self._mask = reader.padded(prompts)
            self._states = model.get_encoder()(input_ids=ids, attention_mask=self._mask)[0]
            start = model.generation_config.decoder_start_token_id
            if start is None:
                raise InputError(
                    f"{reader.name} names no token to start an answer. Try another model."
                )
            self._leads: list[TokenIds] = [[start]] * len(prompts)
            return
        shared = min(map(len, prompts)) - 1
        takes = inspect.signature(model.forward).parameters
        self._cache_name = next((name for name in NAMES_OF_THE_CACHE if name in takes), "")
        if shared and self._cache_name:
            ids, _ = reader.padded([prompt[:shared] for prompt in prompts])
            settings = {"logits_to_keep": 1} if "logits_to_keep" in takes else {}
            output = model(input_ids=ids, use_cache=True, **settings)
            cache = next((output[name] for name in NAMES_OF_THE_CACHE if name in output), None)
            # Recurrent states are changed in place, so such a model reads each input again.
            layers = {type(layer).__name__ for layer in getattr(cache, "layers", ())}
            if type(cache) is DynamicCache and layers <= PLAIN_LAYERS:
                self._cache = cache
        self._leads = [prompt[0 if self._cache is None else shared :] for prompt in prompts]

    def scores(self, answers: Sequence[Sequence[TokenIds]]) -> list[Tensor]:
        """Return the summed log-probability of each prompt's answers."""
        return [torch.stack([steps.tokens.sum() for steps in row]) for row in self.steps(answers)]

    def steps(self, answers: Sequence[Sequence[TokenIds]]) -> list[list[StepLogprobs]]:
        """Return the log-probabilities along each answer. `answers` has a list for each prompt."""
        flat = [(owner, ids) for owner, row in enumerate(answers) for ids in row]
        found = {}
        for batch in self._answer_batches([len(ids) for _, ids in flat]):
            for number, logits in zip(batch, self._logits([flat[n] for n in batch]), strict=True):
                ids, totals = flat[number][1], logits.logsumexp(dim=1)
                chosen = logits[torch.arange(len(ids)), torch.tensor(ids)]
                found[number] = StepLogprobs(chosen - totals, logits[:, self._reader.end] - totals)
        ordered = iter(found[number] for number in range(len(flat)))
        return [[next(ordered) for _ in row] for row in answers]

    def first_token_logits(self) -> list[Tensor]:
        """Return for each prompt the logits of its answer's first token."""
        probe = [*self._reader.opening, self._reader.end]
        return [row[-1] for row in self._logits([(n, probe) for n in range(len(self._leads))])]

    def _answer_batches(self, lengths: Sequence[int]) -> Iterator[list[int]]:
        """Yield the positions of answers of like length, the longest first."""
        lead = max(map(len, self._leads))

        def fits(batch: list[int], number: int) -> bool:
            longest = lengths[batch[0]]
            is_full = (len(batch) + 1) * (lead + longest) > ANSWER_TOKENS_AT_ONCE
            # A batch that is large enough takes no answer that would be much padded.
            is_small = len(batch) * longest < ANSWER_TOKENS_AT_ONCE // 8
            return not is_full and (is_small or lengths[number] >= 0.8 * longest)

        return fill_batches(sorted(range(len(lengths)), key=lengths.__getitem__)[::-1], fits)

    def _logits(self, answers: Sequence[tuple[int, TokenIds]]) -> list[Tensor]:
        """Return the logits along answers, each given with the position of its prompt.

        Padding comes last, where no earlier token can see it, so it needs no mask.
        """
        reader = self._reader
        ids, _ = reader.padded([[*self._leads[owner], *answer[:-1]] for owner, answer in answers])
        owners = torch.tensor([owner for owner, _ in answers], device=reader.device)
        if not reader.is_causal:
            read = BaseModelOutput(last_hidden_state=self._states[owners])
            output = reader.model(
                encoder_outputs=read,
                attention_mask=self._mask[owners],
                decoder_input_ids=ids,
                use_cache=False,
            )
        elif self._cache is None:
            output = reader.model(input_ids=ids, use_cache=False)
        else:
            cache = copy.copy(self._cache)
            cache.layers = [copy.copy(layer) for layer in cache.layers]
            cache.reorder_cache(owners)
            output = reader.model(input_ids=ids, use_cache=True, **{self._cache_name: cache})
        return [
            logits[len(self._leads[owner]) - 1 :][: len(answer)].float()
            for logits, (owner, answer) in zip(output.logits.unbind(), answers, strict=True)
        ]
