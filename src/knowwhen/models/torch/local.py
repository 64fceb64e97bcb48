"""A Hugging Face model on this machine, causal or encoder-decoder."""

import threading
from collections.abc import Sequence
from dataclasses import replace

import torch
from transformers import LogitsProcessorList, StoppingCriteriaList

from knowwhen.models.completions import OPENING
from knowwhen.models.interface import Failure, Reply, Request
from knowwhen.models.specs import AlteredModel, LocalModel, how_to_reach_an_endpoint
from knowwhen.models.torch.altering import from_bytes, randomise, with_prefix
from knowwhen.models.torch.decoding import Decoder, Draft
from knowwhen.models.torch.language_model import LanguageModel
from knowwhen.models.torch.memory import is_out_of_memory


class LocalBackend(LanguageModel):
    """The back end for a local model. It writes a batch of completions at a time."""

    concurrency = 1
    is_billed = False

    def __init__(self, spec: LocalModel) -> None:
        super().__init__(spec, how_to_reach_an_endpoint())
        self._cancelled = threading.Event()
        if isinstance(spec, AlteredModel):
            randomise(self.model, spec.control)
            self.model = with_prefix(self.model, spec.prefix)
            if spec.prefix and self.positions:
                self.positions -= len(from_bytes(spec.prefix))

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
        self.model = None
        if self.device.type == "cuda":
            torch.cuda.empty_cache()

    def _start(self, request: Request) -> Draft | Failure:
        """Return an empty draft for a request, or a failure if its prompt is too long."""
        text = self.as_chat(request.as_messages()) if self.is_chat else request.as_text()
        ids, max_tokens = self.tokenize(text), request.max_tokens
        if self.positions:
            if len(ids) >= self.positions:
                reason = f"the prompt has {len(ids):,} tokens; the model reads {self.positions:,}"
                return Failure(reason, too_long=True)
            max_tokens = min(max_tokens, self.positions - (len(ids) if self.is_causal else 1))
        last_line = text.rstrip().rpartition("\n")[2]
        tags = OPENING.findall(last_line) if self.is_chat else []
        opening = tags[-1] if tags and last_line.endswith(tags[-1]) else ""
        return Draft(request, ids, request.seed, max_tokens, opening)

    def _write_all(self, starts: list[Draft]) -> list[Draft | None]:
        """Write in batches, which shrink when memory runs out. None: it does not fit even alone."""
        written: list[Draft | None] = []
        while batch := self._next_batch(starts[len(written) :]):
            drafts = [replace(start, ids=[], pieces=[]) for start in batch]
            try:
                self._write(drafts)
                written += drafts
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
                if len(batch) > 1:
                    self.batch_size = len(batch) // 2
                else:
                    written.append(None)
        return written

    def _next_batch(self, starts: list[Draft]) -> list[Draft]:
        """Return as many of the first drafts as fit in the model's positions together.

        A finished draft keeps pace with its batch, and must not run out of positions then.
        """
        batch = starts[: self.batch_size]
        while self.is_causal and self.positions and len(batch) > 1:
            longest = max(len(d.prompt_ids) for d in batch) + max(d.max_tokens for d in batch)
            if longest <= self.positions:
                break
            batch.pop()
        return batch

    def _write(self, drafts: list[Draft]) -> None:
        ids, mask = self.padded_prompts([draft.prompt_ids for draft in drafts])
        decoder = Decoder(drafts, self.tokenizer, self.end_ids, self._cancelled)
        with torch.inference_mode():
            self.model.generate(
                input_ids=ids,
                attention_mask=mask,
                max_new_tokens=max(draft.max_tokens for draft in drafts),
                logits_processor=LogitsProcessorList([decoder.pick]),
                stopping_criteria=StoppingCriteriaList([decoder.finished]),
            )


def _reply(written: list[Draft | None]) -> Reply | Failure:
    """Make one reply of a request's drafts, leaving out those that did not fit in memory."""
    drafts = [draft for draft in written if draft]
    if not drafts:
        return Failure("the prompt alone does not fit in memory", too_long=True)
    return Reply(
        tuple(draft.completion() for draft in drafts),
        prompt_tokens=len(drafts[0].prompt_ids),
        completion_tokens=sum(len(draft.ids) for draft in drafts),
    )
