"""Choose among templates by training facts, as LPAQA does."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from os import PathLike
from typing import TYPE_CHECKING

import numpy as np

from knowwhen.errors import InputError, check_range, look_up, setting
from knowwhen.generation.prompt_files import RelationPrompt, searched_on
from knowwhen.lab.probing import DEFAULT_TOP_K, searching
from knowwhen.lab.probing.asking import QuestionProber
from knowwhen.lab.probing.ensembles import normalise_weights
from knowwhen.lab.probing.facts import Fact, WordLists, read_facts
from knowwhen.lab.probing.inquiry import Templates, kind_of
from knowwhen.lab.probing.prober import Prober
from knowwhen.lab.probing.searching import Found, RelationSplit, Search, SearchOutcome
from knowwhen.models.specs import Model
from knowwhen.records.sources import Source
from knowwhen.storage.files import StrPath

if TYPE_CHECKING:
    from knowwhen.lab.probing.scoring import ClozeProber

METHODS = dict.fromkeys(("top-1", "top-k", "ensemble"))
FINALISTS, FEWEST_FACTS_IN_A_ROUND = 10, 16
ORACLE = "oracle (a diagnostic: right if any template is)"


@dataclass(frozen=True, slots=True)
class SelectionSettings:
    """How templates are selected. The names of the fields are hashed into those of checkpoints."""

    method: str
    top_k: int
    backward: bool
    race: bool


def select_prompts(
    facts: Source,
    output: StrPath,
    *,
    model: Model | StrPath,
    prompts: Source | Sequence[StrPath],
    relations: Source | None = None,
    template: StrPath | None = None,
    sources: Sequence[str] = (),
    method: str | None = None,
    top_k: int = DEFAULT_TOP_K,
    backward: bool = False,
    race: bool = False,
    vocab: Source | None = None,
    candidates: Source | None = None,
    only: Sequence[str] = (),
    limit: int | None = None,
    control: str | None = None,
    seed: int = 0,
) -> Found:
    """Pick each relation's best templates, or weigh them together, as LPAQA does.

    Args:
        facts: The training facts, as for `probe`. Those of the `test` split are left out, and a
            development split, or else a fifth of the subjects, is held out.
        output: The prompts file to write.
        model: A masked, causal or encoder-decoder model, or an endpoint.
        prompts: The templates to choose among, beside the manual ones: rows, a file or several.
        relations: Rows of `relation` and its manual `template`.
        template: One manual template for all relations, as text or a file.
        sources: Use only the prompts with one of these values in `source`.
        method: `top-1`, `top-k` or `ensemble`. By default the last, or the first for questions.
        top_k: How many templates `top-k` averages.
        backward: Also score the subject given each likely object. This takes a masked model.
        race: Drop the worse half of the templates on a few facts, again and again.
        vocab: The words of one token that may be predicted. By default, the model's own.
        candidates: Objects of any length that may be predicted: a list, or those of some facts.
        only: The relations to search for. By default, all.
        limit: The most training facts of each relation.
        control: `random-weights` or `random-embeddings`, to see what the search finds in a model
            that knows nothing.
        seed: The seed of every random draw.

    Returns:
        The rows that were written, and their accuracy on the held-out facts.

    Raises:
        InputError: A file or setting is unusable, or no relation has facts of five subjects.

    Example:
        >>> lands = ["France", "Italy", "Spain", "Japan", "Egypt"]
        >>> cities = ["Paris", "Rome", "Madrid", "Tokyo", "Cairo"]
        >>> facts = [{"subject": land, "object": city} for land, city in zip(lands, cities)]
        >>> pool = [{"template": "[X] has [Y] ."}, {"template": "The capital of [X] is [Y] ."}]
        >>> found = knowwhen.select_prompts(
        ...     facts, "best.jsonl", model="masked-model", prompts=pool, method="top-1"
        ... )
        >>> [row["weight"] for row in found.rows]
        [1.0, 0.0]
    """
    files = _files(prompts)
    path = searching.checked_output(output, [facts, relations, template, vocab, candidates, *files])
    check_range(setting("top_k"), top_k, 1, 1000)
    look_up("method", method or "ensemble", METHODS)
    words = WordLists.read(vocab, candidates)
    templates = Templates.read(relations, template, files, sources)
    search = Search(model, read_facts(facts, only), templates, words, control, limit, seed)
    search.check_cover()
    if backward and kind_of(search.model) != "masked":
        name = search.model.name
        raise InputError(f"{setting('backward')} takes a masked model, which {name} is not.")
    with search.open_prober(rough=True) as prober:
        default = "top-1" if isinstance(prober, QuestionProber) else "ensemble"
        settings = SelectionSettings(method or default, top_k, backward, race)
        pools = search.usable_prompts(prober, templates.every)
        return search.run(
            lambda fact: prober.can_predict(pools[fact.relation][0], fact),
            lambda split: _select(prober, pools[split.relation], templates, split, settings),
            dict.fromkeys(pools, searching.spelled_settings(settings)),
            path,
            f"The file has the {settings.method} weights.",
        )


def _files(prompts: Source | Sequence[StrPath]) -> list[Source]:
    """Return the prompts files. A list holds either paths, or the rows of one file."""
    if not isinstance(prompts, Sequence) or isinstance(prompts, str):
        return [prompts]
    paths: list[Source] = [item for item in prompts if isinstance(item, str | PathLike)]
    return paths or [[item for item in prompts if not isinstance(item, str | PathLike)]]


def _distinct(prompts: Sequence[RelationPrompt]) -> list[RelationPrompt]:
    """Keep the first of equal templates, without any weight that it came with."""
    first: dict[object, RelationPrompt] = {}
    for prompt in prompts:
        first.setdefault(_identity(prompt), prompt.but(weight=0.0, backward_weight=0.0))
    return list(first.values())


def _identity(prompt: RelationPrompt) -> tuple[object, ...]:
    """Return what makes templates equal. A space before a full stop must not earn a second vote."""
    return re.sub(r" (?=[.,])", "", prompt.shown), prompt.tuned_name, *prompt.labels.items()


def _select(
    prober: "ClozeProber | QuestionProber",
    pool: list[RelationPrompt],
    templates: Templates,
    split: RelationSplit,
    settings: SelectionSettings,
) -> SearchOutcome:
    """Weigh one relation's templates. Those that get no weight follow, the best first."""
    pool = _distinct(pool)
    if settings.race:
        pool = _race(prober, pool, split.train)
    table = prober.score_table(pool, split.train)
    ranked = [pool[number] for number in table.best_first()]
    weights = zip(pool, table.learned_weights().tolist(), strict=True)
    choices = {
        "top-1": normalise_weights(ranked[:1]),
        "top-k": normalise_weights(ranked[: settings.top_k]),
        "ensemble": normalise_weights([prompt.but(weight=weight) for prompt, weight in weights]),
    }
    any_right = prober.score_table(pool, split.held_out).hits.any(axis=0)
    figures = searching.baselines(prober, split)
    for name, prompts in choices.items():
        label = name.replace("-k", f"-{settings.top_k}")
        figures[label] = prober.accuracy(prompts, split.held_out)
    chosen = choices[settings.method]
    if settings.backward and not isinstance(prober, QuestionProber):
        # Each template gets two weights: for predicting the object, and for predicting the subject.
        two_way = prober.score_table(chosen, split.train, both_ways=True).learned_weights()
        rows = zip(chosen, *two_way.reshape(2, -1).tolist(), strict=True)
        chosen = normalise_weights([p.but(weight=w, backward_weight=back) for p, w, back in rows])
        figures[f"{settings.method}, both ways"] = prober.accuracy(chosen, split.held_out)
    figures[ORACLE] = float(any_right.mean())
    # A template that was mined or searched for has already seen facts of its own.
    chosen[0] = chosen[0].but(fitted_on=" ".join(searched_on(templates.every(split.relation))))
    taken = set(map(_identity, chosen))
    return [*chosen, *(prompt for prompt in ranked if _identity(prompt) not in taken)], figures


def _race(
    prober: Prober, pool: list[RelationPrompt], facts: Sequence[Fact]
) -> list[RelationPrompt]:
    """Shrink the pool by successive halving, on ever more facts.

    A template goes on for its accuracy, or for what it adds to the others.
    """
    for rounds_left in range(math.ceil(math.log2(len(pool) / FINALISTS)), 0, -1):
        size = max(len(facts) >> rounds_left, FEWEST_FACTS_IN_A_ROUND)
        table = prober.score_table(pool, facts[:size])
        in_turn = zip(table.best_first(), np.argsort(-table.learned_weights()), strict=True)
        going_on = list(dict.fromkeys(chain(*in_turn)))[: max(len(pool) // 2, FINALISTS)]
        pool = [pool[number] for number in going_on]
    return pool
