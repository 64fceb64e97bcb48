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
from knowwhen.models.specs import LocalModel
from knowwhen.models.torch.loading import load_language_model, pick_device
from knowwhen.models.torch.tokenizing import as_chat, decode_plainly, padded, positions_of

Ids = Sequence[int]

INPUT_TOKENS_AT_ONCE, ANSWER_TOKENS_AT_ONCE = 4096, 512
# A causal batch shares no padding: what an input has beyond the shortest goes with each answer.
MOST_SPREAD = 2
NAMES_OF_THE_CACHE = ("cache", "past_key_values")  # Transformers has renamed it.
PLAIN_LAYERS = {"DynamicLayer", "DynamicSlidingWindowLayer"}
NO_LIMIT = 10**9  # Tokenizers state a huge length when they know of none.


@dataclass(frozen=True, slots=True)
class Steps:
    """The log-probability at each step of an answer: of its token, and of ending there instead."""

    tokens: Tensor
    endings: Tensor


class Reader:
    """A causal or encoder-decoder model that scores and searches for answers."""

    def __init__(self, spec: LocalModel) -> None:
        self.name, self.batch_size = spec.name, spec.batch_size
        self.device = pick_device(spec.device)
        self.model, self.tokenizer = load_language_model(spec.name, self.device)
        self.is_causal = not self.model.config.is_encoder_decoder
        self.is_chat = spec.chat and bool(self.tokenizer.chat_template)
        self._end_ids = decode_plainly(self.model, self.tokenizer)
        self.positions = positions_of(self.model)
        # T5 can read any length, but was trained on this one.
        self.window: int = self.positions or min(self.tokenizer.model_max_length, NO_LIMIT)
        self._continues = self.is_causal and not self.is_chat
        self.opening: list[int] = []  # What every answer starts with, as BART's do.
        if self._continues:  # A base model ends an answer by ending the line.
            ends = self._plain_ids("\n") or sorted(self._end_ids)
            if not ends:
                raise InputError(f"{self.name} has no token to end an answer. Try another model.")
            self.end: int = ends[-1]
        elif self.is_causal:
            self.end = _end_of_turn(self.tokenizer)
        else:
            *self.opening, self.end = self.tokenizer(text_target="")["input_ids"]

    def prompt_ids(self, text: str) -> list[int]:
        if self.is_chat:
            text = as_chat(self.name, self.tokenizer, [{"role": "user", "content": text}])
        text = text.rstrip(" ") if self._continues else text
        ids = self.tokenizer(text, add_special_tokens=not self.is_chat, verbose=False)["input_ids"]
        return list(ids) or [self.tokenizer.bos_token_id or self.end]

    def answer_ids(self, text: str) -> list[int]:
        return [*self.opening, *self._plain_ids(" " * self._continues + text), self.end]

    def room_after(self, prompt: Ids) -> int:
        """Return the most tokens that an answer can have. Its last one is never read."""
        return self.positions - (len(prompt) - 1) * self.is_causal if self.positions else NO_LIMIT

    def lacks_characters(self, ids: Ids) -> bool:
        """Byte-level tokenizers lack none, and name one of their other tokens as the unknown."""
        own = self.tokenizer
        return own.unk_token_id in ids and own.unk_token not in (own.eos_token, own.bos_token)

    def token_ends(self, text: str) -> list[int]:
        """Return where in the text each token of `answer_ids` ends, but for the last."""
        shift = int(self._continues)
        found = self.tokenizer(
            " " * shift + text, add_special_tokens=False, return_offsets_mapping=True
        )
        return [0] * len(self.opening) + [end - shift for _, end in found["offset_mapping"]]

    def first_token(self, text: str) -> int:
        return self.answer_ids(text)[len(self.opening)]

    def _plain_ids(self, text: str) -> list[int]:
        # An answer that spells "</s>" is text, and no end.
        settings = {"add_special_tokens": False, "split_special_tokens": True, "verbose": False}
        return list(self.tokenizer(text, **settings)["input_ids"])

    def batches(self, prompts: Sequence[Ids]) -> Iterator[list[int]]:
        """Yield the positions of prompts of like length, the longest first."""
        batch: list[int] = []
        for number in sorted(range(len(prompts)), key=lambda n: -len(prompts[n])):
            longest = len(prompts[batch[0]]) if batch else 0
            is_full = len(batch) == self.batch_size or longest * len(batch) > INPUT_TOKENS_AT_ONCE
            spread = MOST_SPREAD if self.is_causal else longest // 4
            if batch and (is_full or longest - len(prompts[number]) > spread):
                yield batch
                batch = []
            batch.append(number)
        if batch:
            yield batch

    not_learning = staticmethod(torch.no_grad)

    def read(self, prompts: Sequence[Ids]) -> "Reading":
        return Reading(self, prompts)

    def scores(self, prompts: Sequence[Ids], answers: Sequence[Sequence[Ids]]) -> list[Tensor]:
        """Return the summed log-probability of each prompt's answers."""
        found: dict[int, Tensor] = {}
        for batch in self.batches(prompts):
            reading = self.read([prompts[number] for number in batch])
            found |= zip(batch, reading.scores([answers[number] for number in batch]), strict=True)
        return [found[number] for number in range(len(prompts))]

    def beams(
        self, prompts: Sequence[Ids], width: int, room: int, **settings: Any
    ) -> list[list[str]]:
        """Return each prompt's likeliest answers of one line, the best first."""
        ids, mask = self.padded(prompts, "left" if self.is_causal else "right")
        written = self.model.generate(
            input_ids=ids,
            attention_mask=mask,
            num_beams=width,
            num_return_sequences=width,
            max_new_tokens=room,
            eos_token_id=list({self.end, *self._end_ids}),
            **({"early_stopping": True} if width > 1 else {}),
            **settings,
        )
        texts = self.tokenizer.batch_decode(
            written[:, ids.shape[1] * self.is_causal :], skip_special_tokens=True
        )
        lines = [text.strip().partition("\n")[0].strip() for text in texts]
        return [lines[start : start + width] for start in range(0, len(lines), width)]

    def padded(self, rows: Sequence[Ids], side: str = "right") -> tuple[Tensor, Tensor]:
        return padded(rows, self.model.generation_config.pad_token_id, self.device, side)


def _end_of_turn(tokenizer: Any) -> int:
    """Some chat models, such as Gemma and Phi, end a reply with another token than a sequence."""
    turns = [{"role": "user", "content": "?"}, {"role": "assistant", "content": "REPLY"}]
    try:
        after = tokenizer.apply_chat_template(turns, tokenize=False).partition("REPLY")[2]
    except jinja2.TemplateError:
        after = ""
    ids = tokenizer(after.strip(), add_special_tokens=False)["input_ids"]
    return int(
        ids[0] if ids and ids[0] in tokenizer.added_tokens_decoder else tokenizer.eos_token_id
    )


class Reading:
    """A batch of inputs that the model has read, to which any answers can now be put."""

    def __init__(self, reader: Reader, prompts: Sequence[Ids]) -> None:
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
            self._leads: list[Ids] = [[start]] * len(prompts)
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

    def scores(self, answers: Sequence[Sequence[Ids]]) -> list[Tensor]:
        return [torch.stack([own.tokens.sum() for own in steps]) for steps in self.steps(answers)]

    def steps(self, answers: Sequence[Sequence[Ids]]) -> list[list[Steps]]:
        """`answers` has a list for each input."""
        flat = [(owner, ids) for owner, own in enumerate(answers) for ids in own]
        waiting = sorted(range(len(flat)), key=lambda n: len(flat[n][1]))
        found = {}
        while waiting:
            longest = len(flat[waiting[-1]][1])
            width = longest + max(map(len, self._leads))
            some = [waiting.pop()]
            while waiting and (len(some) + 1) * width <= ANSWER_TOKENS_AT_ONCE:
                if (
                    len(some) * longest >= ANSWER_TOKENS_AT_ONCE // 8
                    and len(flat[waiting[-1]][1]) < 0.8 * longest
                ):
                    break  # The batch is large enough, and the rest would be mostly padding.
                some.append(waiting.pop())
            chunk = [flat[number] for number in some]
            for number, (_, ids), logits in zip(some, chunk, self._logits(chunk), strict=True):
                totals = logits.logsumexp(dim=1)
                chosen = logits[torch.arange(len(ids)), torch.tensor(ids)]
                found[number] = Steps(chosen - totals, logits[:, self._reader.end] - totals)
        ordered = iter(found[number] for number in range(len(flat)))
        return [[next(ordered) for _ in own] for own in answers]

    def first_token_logits(self) -> list[Tensor]:
        probe = [*self._reader.opening, self._reader.end]
        return [own[-1] for own in self._logits([(n, probe) for n in range(len(self._leads))])]

    def _logits(self, answers: Sequence[tuple[int, Ids]]) -> list[Tensor]:
        """Padding comes last, where no earlier token can see it, so it needs no mask."""
        reader = self._reader
        ids, _ = reader.padded([[*self._leads[owner], *own[:-1]] for owner, own in answers])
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
        starts = (len(self._leads[owner]) - 1 for owner, _ in answers)
        return [
            logits[start : start + len(own)].float()
            for logits, start, (_, own) in zip(output.logits.unbind(), starts, answers, strict=True)
        ]
