"""Paraphrases by translating there and back, with a local model or an endpoint."""

import json
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import KW_ONLY, dataclass
from itertools import chain
from multiprocessing.pool import ThreadPool
from typing import TYPE_CHECKING

from knowwhen.errors import InputError, check_range, setting, warn
from knowwhen.models import DEFAULT_LANGUAGES, DEFAULT_PARAPHRASE_BEAMS, DEFAULT_TRANSLATOR
from knowwhen.models.backends import open_backend
from knowwhen.models.interface import Failure, Request
from knowwhen.models.specs import Endpoint, LocalModel, Model, address_of, as_model, check_can_run
from knowwhen.storage.cache import Cache

if TYPE_CHECKING:
    from knowwhen.models.torch.likelihoods import LikelihoodModel

INSTRUCTION = (
    "Translate this from {source} to {target}. Reply with the translation alone.\n\n{text}"
)
T5_INSTRUCTION = "translate {source} to {target}: {text}"
# These translate whatever they are given: the first two one way, the others by language codes.
ONE_WAY, BY_CODE = ("marian", "fsmt"), ("m2m_100", "mbart")
SPARE_TOKENS = 6
MOST_BEAMS = 20

Translations = Mapping[str, float]  # Each with its probability, or how often it was made.


@dataclass(frozen=True)
class Paraphrasing:
    """How to paraphrase texts, by translating them into another language and back.

    Args:
        translator: A local model or an endpoint. It goes both ways, unless `back` is given.
        back: The model that translates back.
        languages: The language of the texts, and then the one to go through.
        beams: How many translations to make each way.

    Raises:
        InputError: `beams` is not from 1 to 20, or `languages` are not two.

    Example:
        >>> route = knowwhen.Paraphrasing("causal-model", languages=("English", "French"), beams=2)
        >>> chooser = knowwhen.Chooser("causal-model", paraphrase=route)
    """

    translator: Model | str = DEFAULT_TRANSLATOR
    _: KW_ONLY
    back: Model | str | None = None
    languages: Sequence[str] = DEFAULT_LANGUAGES
    beams: int = DEFAULT_PARAPHRASE_BEAMS

    def __post_init__(self) -> None:
        check_range(setting("beams", flag="--paraphrase-beams"), self.beams, 1, MOST_BEAMS)
        if len(self.languages) != 2 or isinstance(self.languages, str) or not all(self.languages):
            name = setting("languages")
            raise InputError(f"{name} takes two: that of the answers, then one to go through.")


def translators_of(route: Paraphrasing) -> tuple[Model, Model]:
    """Return the model that translates there, and the one that translates back."""
    return as_model(route.translator), as_model(route.back or route.translator)


class BackTranslator:
    """Makes round trips of texts. They are cached, so a model is loaded only for a new text."""

    def __init__(self, route: Paraphrasing, *, by_probability: bool = False) -> None:
        self._route, self._by_probability = route, by_probability
        self._readers: dict[str, LikelihoodModel] = {}
        self._there, self._back = both = translators_of(route)
        named = [(model.name, address_of(model)) for model in both]
        self._key = [named, list(route.languages), route.beams, by_probability]
        self._cache = Cache("round-trips")

    def round_trips(self, texts: Sequence[str]) -> dict[str, list[str]]:
        """Return each text's distinct round trips, the most frequent or most probable first."""
        keys = {text: json.dumps([self._key, text]) for text in texts}
        kept = self._cache.get(keys.values())
        found = {text: json.loads(kept[key]) for text, key in keys.items() if key in kept}
        if new := [text for text in keys if text not in found]:
            home, away = self._route.languages
            there = self._translate(self._there, new, home, away)
            intermediate = list(dict.fromkeys(chain(*there.values())))
            back = self._translate(self._back, intermediate, away, home)
            for text in new:
                weights: dict[str, float] = defaultdict(float)
                for version, outward in there[text].items():
                    for trip, homeward in back[version].items():
                        weights[trip] += outward * homeward
                found[text] = sorted(weights, key=lambda trip: -weights[trip])
            translated = [text for text in new if there[text]]
            self._cache.put({keys[text]: json.dumps(found[text]).encode() for text in translated})
        return found

    def _translate(
        self, model: Model, texts: list[str], source: str, target: str
    ) -> dict[str, Translations]:
        """Return the translations of each text that are not empty."""
        if isinstance(model, Endpoint):
            found = self._by_endpoint(model, texts, source, target)
        else:
            found = self._by_beams(model, texts, source, target)
        filled = ({version: each[version] for version in each if version} for each in found)
        return dict(zip(texts, filled, strict=True))

    def _by_endpoint(
        self, model: Endpoint, texts: list[str], source: str, target: str
    ) -> list[Translations]:
        """Translate through an endpoint. It has no beams, so it is asked for as many samples."""
        beams = self._route.beams

        def ask(text: str) -> Translations:
            prompt = INSTRUCTION.format(source=source, target=target, text=text)
            versions: list[str] = []
            while (left := beams - len(versions)) > 0:
                budget = len(text) + 50 + (model.thinking_tokens or 0)
                request = Request(prompt, budget, temperature=float(beams > 1), n=left, seed=left)
                (reply,) = backend.complete([request])
                if isinstance(reply, Failure):
                    raise InputError(
                        f"{model.name} gave no translation ({reply.reason}). Run it again to go on."
                    )
                # One that was cut off counts as a try, but is of no use.
                versions += [
                    c.text.strip() if c.ending == "stop" else "" for c in reply.completions
                ]
            return Counter(versions)

        # Unlike an executor, this pool does not hold up Ctrl-C for a call that hangs.
        with closing(open_backend(model)) as backend, ThreadPool(model.concurrency) as pool:
            try:
                return list(pool.imap(ask, texts))
            finally:
                backend.cancel()

    def _by_beams(
        self, model: LocalModel, texts: list[str], source: str, target: str
    ) -> list[Translations]:
        """Translate by beam search with a local model, in the wording that its kind expects."""
        check_can_run(model)
        from knowwhen.models.torch.likelihoods import LikelihoodModel

        if model.name not in self._readers:
            self._readers[model.name] = LikelihoodModel(model)
        reader, settings = self._readers[model.name], {}
        kind, wording = reader.model.config.model_type, "{text}"
        if kind in ONE_WAY and self._there.name == self._back.name:
            second = setting("back", flag="--translator twice: there, then back")
            raise InputError(f"{model.name} translates one way. Give {second}.")
        if kind in BY_CODE:
            reader.tokenizer.src_lang = source
            settings["forced_bos_token_id"] = _language_token(reader, target)
            reader.opening = [settings["forced_bos_token_id"]]
        elif kind not in ONE_WAY:
            wording = INSTRUCTION if reader.is_causal else T5_INSTRUCTION
        worded = (wording.format(source=source, target=target, text=text) for text in texts)
        prompts = list(map(reader.prompt_ids, worded))
        found: list[Translations] = [{} for _ in texts]
        budgets = [2 * len(reader.answer_ids(text)) + SPARE_TOKENS for text in texts]
        fitting = [n for n, ids in enumerate(prompts) if len(ids) + budgets[n] <= reader.window]
        if len(fitting) < len(texts):
            warn(
                f"{model.name} cannot translate the longest texts, so they get no paraphrases: "
                f"{len(texts) - len(fitting):,} of {len(texts):,}."
            )
        for positions in reader.batches([prompts[number] for number in fitting]):
            batch = [fitting[position] for position in positions]
            budget = min(max(budgets[n] for n in batch), reader.window - len(prompts[batch[0]]))
            written = reader.beams(
                [prompts[n] for n in batch], self._route.beams, budget, **settings
            )
            for number, beams in zip(batch, written, strict=True):
                found[number] = Counter(beams)
                if self._by_probability:
                    found[number] = _weighed(reader, prompts[number], list(found[number]))
        return found


def _weighed(reader: "LikelihoodModel", prompt: list[int], versions: list[str]) -> Translations:
    """Weigh each translation by its probability."""
    with reader.not_learning():
        (scores,) = reader.scores([prompt], [list(map(reader.answer_ids, versions))])
    return dict(zip(versions, scores.double().exp().tolist(), strict=True))


def _language_token(reader: "LikelihoodModel", code: str) -> int:
    """Return the token that makes a multilingual translator write this language."""
    vocabulary = reader.tokenizer.get_vocab()
    for token in (f"__{code}__", code):
        if token in vocabulary and token in reader.tokenizer.all_special_tokens:
            return int(vocabulary[token])
    raise InputError(
        f"{reader.name} has no language {code!r}. Give {setting('languages')} in its own codes."
    )
