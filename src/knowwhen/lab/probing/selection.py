"""Choose among templates by training facts, as LPAQA does."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from os import PathLike
from typing import TYPE_CHECKING

import numpy as np

from knowwhen.errors import InputError, check_range, look_up
from knowwhen.generation.prompt_files import Prompt, by_relation, searched_on, warn_of_other_model
from knowwhen.lab import probing
from knowwhen.lab.probing.asking import Asker
from knowwhen.lab.probing.ensembles import Sheet, weighed
from knowwhen.lab.probing.facts import Fact, read_facts
from knowwhen.lab.probing.prober import (
    Prober,
    kind_of,
    model_named,
    open_prober,
    usable,
    warn_of_unusable,
)
from knowwhen.lab.probing.searching import (
    Found,
    Lesson,
    Outcome,
    Search,
    accuracy,
    baselines,
    checked_output,
)
from knowwhen.lab.probing.templates import Templates
from knowwhen.lab.probing.word_lists import WordLists
from knowwhen.models.specs import Model
from knowwhen.records.sources import Source
from knowwhen.storage.files import StrPath

if TYPE_CHECKING:
    from knowwhen.lab.probing.scoring import Scorer

METHODS = {name: name for name in ("top-1", "top-k", "ensemble")}
FINALISTS, FEWEST_FACTS_IN_A_HEAT = 10, 16
ORACLE = "oracle (a diagnostic: right if any template is)"


@dataclass(frozen=True, slots=True)
class Plan:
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
    top_k: int = probing.DEFAULT_TOP_K,
    backward: bool = False,
    race: bool = False,
    vocab: Source | None = None,
    candidates: Source | None = None,
    only: Sequence[str] = (),
    limit: int | None = None,
    control: str | None = None,
    seed: int = 0,
) -> Found:
    """Weigh the templates in `prompts`, a file or a list of files, and the manual ones.

    Args:
        method: `top-1`, `top-k` or `ensemble`. By default the last, or the first for questions.
        backward: Also score the subject given each likely object.
        race: Drop the worse half of the templates on a few facts, again and again.
        limit: The most training facts of each relation.
    """
    files = _files(prompts)
    path = checked_output(output, [facts, relations, template, vocab, candidates, *files])
    words = WordLists.read(vocab, candidates)
    search = Search.of(model_named(model), words, control, limit, seed, path)
    check_range("--top-k", top_k, 1, 1000)
    look_up("method", method or "ensemble", METHODS)
    templates, given = Templates.read(relations, template, files, sources), read_facts(facts, only)
    grouped = by_relation(given)
    templates.check_cover(grouped)
    every = [own for name in grouped for own in templates.every(name)]
    if backward and kind_of(search.model) != "masked":
        raise InputError(f"--backward takes a masked model, which {search.model.name} is not.")
    job = [[fact.hash for fact in given], [own.shown for own in every]]
    with open_prober(search.model, every, words, search.control, job=job, rough=True) as prober:
        default = "top-1" if isinstance(prober, Asker) else "ensemble"
        plan = Plan(method or default, top_k, backward, race)
        pools = {
            name: _distinct(usable(prober, templates.every(name), own))
            for name, own in grouped.items()
        }
        warn_of_unusable(prober, [(own, grouped[own.relation]) for own in every])
        warn_of_other_model(every, search.model.name, search.control)
        return search.carry_out(
            search.lessons(given, lambda f: prober.is_within_reach(pools[f.relation][0], f)),
            lambda own: _select(prober, pools[own.relation], templates, own, plan),
            lambda relation: (plan, templates.every(relation)),
            f"The file has the {plan.method} weights.",
        )


def _files(prompts: Source | Sequence[StrPath]) -> list[Source]:
    """A list holds either paths, or the rows of one file."""
    if not isinstance(prompts, Sequence) or isinstance(prompts, str):
        return [prompts]
    paths: list[Source] = [own for own in prompts if isinstance(own, str | PathLike)]
    return paths or [[own for own in prompts if not isinstance(own, str | PathLike)]]


def _distinct(prompts: Sequence[Prompt]) -> list[Prompt]:
    first: dict[object, Prompt] = {}
    for own in prompts:
        first.setdefault(_identity(own), own.but(weight=0.0, backward_weight=0.0))
    return list(first.values())


def _identity(prompt: Prompt) -> tuple[object, ...]:
    """A space before a full stop makes no other template, and would get it a second vote."""
    return re.sub(r" (?=[.,])", "", prompt.shown), prompt.tuned_name, *prompt.labels.items()


def _select(
    prober: "Scorer | Asker", pool: list[Prompt], templates: Templates, lesson: Lesson, plan: Plan
) -> Outcome:
    pool = _race(prober, pool, lesson.train) if plan.race else pool
    sheet = prober.sheet(pool, lesson.train)
    order = sheet.best_first()
    ranked = [pool[number] for number in order]
    choices = {
        "top-1": weighed(ranked[:1]),
        "top-k": weighed(ranked[: plan.top_k]),
        "ensemble": _with_weights(pool, sheet),
    }
    any_right = prober.sheet(pool, lesson.held_out).hits.any(axis=0)
    figures = baselines(prober, templates.manual(lesson.relation), lesson)
    for name, own in choices.items():
        figures[name.replace("-k", f"-{plan.top_k}")] = accuracy(prober, own, lesson.held_out)
    chosen = choices[plan.method]
    if plan.backward and not isinstance(prober, Asker):
        chosen = _both_ways(prober, chosen, lesson.train)
        figures[f"{plan.method}, both ways"] = accuracy(prober, chosen, lesson.held_out)
    figures[ORACLE] = float(any_right.mean())
    # A template that was mined or searched for has already seen facts of its own.
    chosen[0] = chosen[0].but(fitted_on=" ".join(searched_on(templates.every(lesson.relation))))
    taken = set(map(_identity, chosen))
    return [*chosen, *(own for own in ranked if _identity(own) not in taken)], figures


def _with_weights(pool: Sequence[Prompt], sheet: Sheet) -> list[Prompt]:
    weights = sheet.learned_weights().tolist()
    return weighed([own.but(weight=weight) for own, weight in zip(pool, weights, strict=True)])


def _both_ways(scorer: "Scorer", chosen: Sequence[Prompt], facts: Sequence[Fact]) -> list[Prompt]:
    weights = scorer.sheet_both_ways(chosen, facts).learned_weights().reshape(2, -1).T.tolist()
    return weighed(
        [
            own.but(weight=forward, backward_weight=backward)
            for own, (forward, backward) in zip(chosen, weights, strict=True)
        ]
    )


def _race(prober: Prober, pool: list[Prompt], facts: Sequence[Fact]) -> list[Prompt]:
    """Successive halving. A template goes on for its accuracy, or for what it adds to others."""
    for heats_left in range(math.ceil(math.log2(len(pool) / FINALISTS)), 0, -1):
        sheet = prober.sheet(pool, facts[: max(len(facts) >> heats_left, FEWEST_FACTS_IN_A_HEAT)])
        in_turn = zip(sheet.best_first(), np.argsort(-sheet.learned_weights()), strict=True)
        going_on = list(dict.fromkeys(chain(*in_turn)))[: max(len(pool) // 2, FINALISTS)]
        pool = [pool[number] for number in going_on]
    return pool
