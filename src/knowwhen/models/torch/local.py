"""A Hugging Face model on this machine, causal or encoder-decoder."""

import threading
from collections.abc import Sequence
from dataclasses import replace

import torch
from transformers import LogitsProcessorList, StoppingCriteriaList

from knowwhen.models.completions import OPENING
from knowwhen.models.interface import Failure, Reply, Request
from knowwhen.models.specs import HOW_TO_REACH_AN_ENDPOINT, AlteredModel, LocalModel
from knowwhen.models.torch.altering import from_bytes, randomise, with_prefix
from knowwhen.models.torch.decoding import Decoder, Draft
from knowwhen.models.torch.loading import load_language_model, pick_device
from knowwhen.models.torch.memory import is_out_of_memory
from knowwhen.models.torch.tokenizing import as_chat, decode_plainly, padded, positions_of


class LocalBackend:
    concurrency = 1
    is_billed = False

    def __init__(self, spec: LocalModel) -> None:
        self.batch_size = spec.batch_size
        self._name, self._device = spec.name, pick_device(spec.device)
        self._model, self._tokenizer = load_language_model(
            spec.name, self._device, HOW_TO_REACH_AN_ENDPOINT
        )
        self._chat = spec.chat and bool(self._tokenizer.chat_template)
        self._causal = not self._model.config.is_encoder_decoder
        self._positions = positions_of(self._model)
        self._cancelled = threading.Event()

        self._end_ids = decode_plainly(self._model, self._tokenizer)
        self._pad_id = self._model.generation_config.pad_token_id
        if isinstance(spec, AlteredModel):
            randomise(self._model, spec.control)
            self._model = with_prefix(self._model, spec.prefix)
            if spec.prefix and self._positions:
                self._positions -= len(from_bytes(spec.prefix))

    def complete(self, requests: Sequence[Request]) -> list[Reply | Failure]:
        starts = [self._start(request) for request in requests]
        copies = [
            replace(start, seed=start.seed + copy)
            for start in starts
            if isinstance(start, Draft)
            for copy in range(start.request.n)
        ]
        written = iter(self._write_all(copies))
        return [
            _reply([next(written) for _ in range(start.request.n)])
            if isinstance(start, Draft)
            else start
            for start in starts
        ]

    def cancel(self) -> None:
        self._cancelled.set()

    def close(self) -> None:
        self._model = None
        if self._device.type == "cuda":
            torch.cuda.empty_cache()

    def _start(self, request: Request) -> Draft | Failure:
        text = self._prompt_text(request)
        ids = self._tokenizer(text, add_special_tokens=not self._chat, verbose=False)["input_ids"]
        room = request.max_tokens
        if self._positions:
            if len(ids) >= self._positions:
                reason = f"the prompt has {len(ids):,} tokens; the model reads {self._positions:,}"
                return Failure(reason, too_long=True)
            room = min(room, self._positions - (len(ids) if self._causal else 1))
        last_line = text.rstrip().rpartition("\n")[2]
        tags = OPENING.findall(last_line) if self._chat else []
        opening = tags[-1] if tags and last_line.endswith(tags[-1]) else ""
        return Draft(request, ids, request.seed, room, opening)

    def _prompt_text(self, request: Request) -> str:
        if not self._chat:
            return request.as_text()
        return as_chat(self._name, self._tokenizer, request.as_messages())

    def _write_all(self, starts: list[Draft]) -> list[Draft | None]:
        """Write in batches, which shrink when memory runs out. None: it does not fit even alone."""
        written: list[Draft | None] = []
        while batch := self._next_batch(starts[len(written) :]):
            drafts = [replace(start, ids=[], pieces=[]) for start in batch]
            try:
                self._write(drafts)
                written += drafts
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
                self.batch_size = max(len(batch) // 2, 1) if len(batch) > 1 else self.batch_size
                written += [None] * (len(batch) == 1)
        return written

    def _next_batch(self, starts: list[Draft]) -> list[Draft]:
        """A finished draft keeps pace with its batch, and must not run out of positions then."""
        batch = starts[: self.batch_size]
        while self._causal and self._positions and len(batch) > 1:
            longest = max(len(d.prompt_ids) for d in batch) + max(d.max_tokens for d in batch)
            if longest <= self._positions:
                break
            batch.pop()
        return batch

    def _write(self, drafts: list[Draft]) -> None:
        prompts, side = [draft.prompt_ids for draft in drafts], "left" if self._causal else "right"
        ids, mask = padded(prompts, self._pad_id, self._device, side)
        decoder = Decoder(drafts, self._tokenizer, self._end_ids, self._cancelled)
        with torch.inference_mode():
            self._model.generate(
                input_ids=ids,
                attention_mask=mask,
                max_new_tokens=max(draft.max_tokens for draft in drafts),
                logits_processor=LogitsProcessorList([decoder.pick]),
                stopping_criteria=StoppingCriteriaList([decoder.finished]),
            )


def _reply(written: list[Draft | None]) -> Reply | Failure:
    drafts = [draft for draft in written if draft]
    if not drafts:
        return Failure("the prompt alone does not fit in memory", too_long=True)
    return Reply(
        tuple(draft.completion() for draft in drafts),
        prompt_tokens=len(drafts[0].prompt_ids),
        completion_tokens=sum(len(draft.ids) for draft in drafts),
    )
