"""Paraphrases by translating there and back, with a local model or an endpoint."""

import json
import os
import sqlite3
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from knowwhen.errors import InputError, warn
from knowwhen.models.interface import Failure, Request
from knowwhen.models.specs import Endpoint, LocalModel, Model, address_of, open_backend

if TYPE_CHECKING:
    from knowwhen.models.likelihoods import Reader

INSTRUCTION = (
    "Translate this from {source} to {target}. Reply with the translation alone.\n\n{text}"
)
T5_INSTRUCTION = "translate {source} to {target}: {text}"
# These translate whatever they are given: the first two one way, the others by language codes.
ONE_WAY, BY_CODE = ("marian", "fsmt"), ("m2m_100", "mbart")
SPARE_TOKENS = 6
TABLE = "CREATE TABLE IF NOT EXISTS trips (route, text, trips, PRIMARY KEY (route, text))"
CACHE_VARIABLE = "KNOWWHEN_CACHE"


@dataclass(frozen=True, slots=True)
class Route:
    there: Model
    back: Model
    languages: tuple[str, str]  # That of the texts, then the one to go through.
    beams: int


class BackTranslator:
    """Round trips are kept on disk, so a model is loaded only if some text is new."""

    def __init__(self, route: Route) -> None:
        self._route = route
        self._readers: dict[str, Reader] = {}
        models = [(model.name, address_of(model)) for model in (route.there, route.back)]
        self._key = json.dumps([models, route.languages, route.beams])
        home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "knowwhen"
        self._file: Path | None = (
            Path(os.environ.get(CACHE_VARIABLE) or home) / "round-trips.sqlite"
        )

    def round_trips(self, texts: Sequence[str]) -> dict[str, list[str]]:
        """Return each text's distinct round trips, the most frequent first."""
        asked = [(self._key, json.dumps(text)) for text in dict.fromkeys(texts)]
        rows = self._query("SELECT text, trips FROM trips WHERE route = ? AND text = ?", asked)
        found = {json.loads(text): json.loads(trips) for text, trips in rows}
        if new := [text for text in dict.fromkeys(texts) if text not in found]:
            route = self._route
            there = self._translate(route.there, new, *route.languages)
            abroad = list(dict.fromkeys(text for own in there.values() for text in own))
            back = self._translate(route.back, abroad, *route.languages[::-1])
            for text in new:
                uses = Counter(trip for version in there[text] for trip in back[version])
                found[text] = [trip for trip, _ in uses.most_common()]
            made = [(self._key, json.dumps(text), json.dumps(found[text])) for text in new]
            self._query("INSERT OR REPLACE INTO trips VALUES (?, ?, ?)", made)
        return found

    def _query(self, statement: str, rows: Sequence[tuple[str, ...]]) -> list[Any]:
        if self._file is None:
            return []
        try:
            self._file.parent.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(self._file, timeout=60)) as database, database:
                database.execute(TABLE)
                return [found for row in rows for found in database.execute(statement, row)]
        except (OSError, sqlite3.Error) as error:
            warn(f"Paraphrases cannot be kept in {self._file} ({error}). Set {CACHE_VARIABLE}.")
            self._file = None
            return []

    def _translate(
        self, model: Model, texts: list[str], source: str, target: str
    ) -> dict[str, list[str]]:
        if isinstance(model, Endpoint):
            versions = self._by_endpoint(model, texts, source, target)
        else:
            versions = self._by_beams(model, texts, source, target)
        return {text: list(filter(None, own)) for text, own in zip(texts, versions, strict=True)}

    def _by_endpoint(
        self, model: Endpoint, texts: list[str], source: str, target: str
    ) -> list[list[str]]:
        """An endpoint has no beams, so it is asked for as many samples."""
        beams = self._route.beams

        def ask(text: str) -> list[str]:
            prompt = INSTRUCTION.format(source=source, target=target, text=text)
            versions: list[str] = []
            while (left := beams - len(versions)) > 0:
                room = len(text) + 50 + (model.thinking_tokens or 0)
                request = Request(prompt, room, temperature=float(beams > 1), n=left, seed=left)
                (reply,) = backend.complete([request])
                if isinstance(reply, Failure):
                    raise InputError(
                        f"{model.name} gave no translation ({reply.reason}). Run it again to go on."
                    )
                versions += [own.text.strip() * (own.ending == "stop") for own in reply.completions]
            return versions

        with closing(open_backend(model)) as backend, ThreadPoolExecutor(model.concurrency) as pool:
            try:
                return list(pool.map(ask, texts))
            finally:
                backend.cancel()

    def _by_beams(
        self, model: LocalModel, texts: list[str], source: str, target: str
    ) -> list[list[str]]:
        from knowwhen.models.likelihoods import Reader

        if model.name not in self._readers:
            self._readers[model.name] = Reader(model)
        reader, settings = self._readers[model.name], {}
        kind, wording = reader.model.config.model_type, "{text}"
        if kind in ONE_WAY and self._route.there.name == self._route.back.name:
            raise InputError(
                f"{model.name} translates one way. Give --translator twice: there, then back."
            )
        if kind in BY_CODE:
            reader.tokenizer.src_lang = source
            settings["forced_bos_token_id"] = _language_token(reader, target)
        elif kind not in ONE_WAY:
            wording = INSTRUCTION if reader.is_causal else T5_INSTRUCTION
        prompts = [
            reader.prompt_ids(wording.format(source=source, target=target, text=t)) for t in texts
        ]
        versions: list[list[str]] = [[] for _ in texts]
        for batch in reader.batches(prompts):
            room = 2 * max(len(reader.answer_ids(texts[number])) for number in batch) + SPARE_TOKENS
            if len(prompts[batch[0]]) + room <= reader.window:  # A longer text keeps its own words.
                written = reader.beams(
                    [prompts[n] for n in batch], self._route.beams, room, **settings
                )
                for number, own in zip(batch, written, strict=True):
                    versions[number] = own
        return versions


def _language_token(reader: "Reader", code: str) -> int:
    vocabulary = reader.tokenizer.get_vocab()
    for token in (f"__{code}__", code):
        if token in vocabulary and token in reader.tokenizer.all_special_tokens:
            return int(vocabulary[token])
    raise InputError(f"{reader.name} has no language {code!r}. Give --languages in its own codes.")
