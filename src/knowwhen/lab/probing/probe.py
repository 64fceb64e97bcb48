"""Probing as Python users and the command get it: figures, records and a page."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from knowwhen.lab.probing.facts import read_facts, sample, unhelpful_names
from knowwhen.lab.probing.prober import model_named
from knowwhen.lab.probing.results import Results
from knowwhen.lab.probing.running import run
from knowwhen.lab.probing.summary import headline, lead, summarise
from knowwhen.lab.probing.templates import Templates
from knowwhen.lab.probing.word_lists import WordLists
from knowwhen.models.specs import Model
from knowwhen.records.sources import Source
from knowwhen.report.html.rendering import render
from knowwhen.storage.files import StrPath, write_whole


@dataclass(frozen=True, repr=False)
class Probed(Results):
    """What `probe` found. `rows` are records for `evaluate`, `analyse` and `fit`."""

    def summary(self) -> str:
        """Return what `knowwhen probe` prints."""
        return summarise(self)

    def to_dict(self) -> dict[str, Any]:
        """Return what `knowwhen probe --json` prints."""
        return {name: own for name, own in asdict(replace(self, rows=[])).items() if name != "rows"}

    def write_page(self, path: StrPath) -> None:
        page = render(
            "probing",
            data=None,
            scripts=(),
            has_charts=False,
            results=self,
            headline=headline(self),
            lead=lead(self),
        )
        write_whole(Path(path), page.encode(errors="replace"))

    def __repr__(self) -> str:
        return self.summary()


def probe(
    facts: Source,
    *,
    model: Model | StrPath,
    relations: Source | None = None,
    template: str | None = None,
    prompts: Source | None = None,
    sources: Sequence[str] = (),
    vocab: Source | None = None,
    candidates: Source | None = None,
    only: Sequence[str] = (),
    uhn: bool = False,
    limit: int | None = None,
    seed: int = 0,
    oracle: bool = False,
) -> Probed:
    """Ask a model facts through templates.

    Args:
        relations: Each relation's manual template. `template` gives one for all of them.
        prompts: What a search found. It is used, and set beside the manual templates.
        sources: Use only the prompts with one of these values in `source`.
        vocab: The words of one token that may be predicted. `candidates` may be longer.
        only: The relations to ask. `uhn` and `limit`, a seeded sample of each, narrow it further.
        oracle: Also count the facts that any template gets right.
    """
    templates = Templates.read(relations, template, [] if prompts is None else [prompts], sources)
    words, given = WordLists.read(vocab, candidates), read_facts(facts, only)
    asked = sample(unhelpful_names(given) if uhn else given, limit, seed)
    return Probed(**vars(run(asked, model_named(model), templates, words, oracle=oracle)))
