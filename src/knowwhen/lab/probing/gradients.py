"""The two searches that follow a model's gradients, as users call them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from knowwhen.errors import InputError, check_range
from knowwhen.generation.prompt_files import Prompt, by_relation
from knowwhen.lab import probing
from knowwhen.lab.probing.asking import Asker
from knowwhen.lab.probing.facts import Fact, read_facts
from knowwhen.lab.probing.prober import (
    Prober,
    check_blanks,
    kind_of,
    model_named,
    open_prober,
    open_scorer,
    usable,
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
from knowwhen.models.specs import LocalModel, Model
from knowwhen.records.sources import Source
from knowwhen.storage.files import StrPath

if TYPE_CHECKING:
    from knowwhen.lab.probing.cloze import ClozeModel
    from knowwhen.models.torch.likelihoods import Reader


class Usual(NamedTuple):
    vectors: int
    epochs: int
    learning_rate: float


OPTIPROMPT, PREFIX_TUNING = Usual(5, 10, 3e-3), Usual(10, 5, 1e-3)
MOST_VECTORS = 200
PLAIN = Prompt(template="[X] [Y]")
FLATTERS = "These facts also picked the best step, which flatters it."


def autoprompt(
    facts: Source,
    output: StrPath,
    *,
    model: Model | StrPath,
    relations: Source | None = None,
    template: StrPath | None = None,
    triggers: int | None = None,
    steps: int = probing.DEFAULT_STEPS,
    tries: int = probing.DEFAULT_TRIES,
    facts_in_a_step: int = probing.DEFAULT_FACTS_IN_A_STEP,
    label_tokens: int = probing.DEFAULT_LABEL_TOKENS,
    vocab: Source | None = None,
    candidates: Source | None = None,
    only: Sequence[str] = (),
    limit: int | None = None,
    control: str | None = None,
    seed: int = 0,
) -> Found:
    """Search for trigger tokens, and for label tokens too if the rows have `text` and `label`.

    In each of `steps`, the gradient shortlists `tries` tokens for one of the triggers. These
    start from the manual template, unless their number is given.
    """
    path = checked_output(output, [facts, relations, template, vocab, candidates])
    words, spec = WordLists.read(vocab, candidates), model_named(model)
    search = Search.of(spec, words, control, limit, seed, path)
    check_range("--triggers", triggers, 1, 50)
    check_range("--tries", tries, 1, 1000)
    check_range("--facts-in-a-step", facts_in_a_step, 1, 10**4)
    check_range("--label-tokens", label_tokens, 1, 100)
    templates, given = Templates.read(relations, template), read_facts(facts, only)
    starts = [None if triggers else templates.manual(name) for name in by_relation(given)]
    masks = triggers or probing.DEFAULT_TRIGGERS
    check_range("--steps", steps, 1 if all(starts) else masks, 10**6)  # Each mask takes a step.
    if not isinstance(spec, LocalModel) or kind_of(spec) != "masked":
        raise InputError(
            f"AutoPrompt takes a masked model, such as BERT, which {spec.name} is not. For "
            "a generator, use `prompts tune` or `prompts select`."
        )
    from knowwhen.lab.probing.triggers import Plan, search_triggers

    plan = Plan(masks, steps, tries, facts_in_a_step, label_tokens, seed)
    check_blanks(
        [own for n in by_relation(given) for own in templates.every(n)], spec.name, "masked"
    )
    with open_scorer(spec, words, search.control, rough=True) as prober:

        def learn(lesson: Lesson) -> Outcome:
            start = None if triggers else templates.manual(lesson.relation)
            found = search_triggers(prober, start, lesson, plan)
            return _outcome(prober, found, templates, lesson)

        lessons = search.lessons(given, lambda f: f.is_class or prober.is_within_reach(PLAIN, f))
        return search.carry_out(
            lessons, learn, lambda r: (plan, triggers, templates.every(r)), FLATTERS
        )


def tune_prompts(
    facts: Source,
    output: StrPath,
    *,
    model: Model | StrPath,
    relations: Source | None = None,
    template: StrPath | None = None,
    vectors: int | None = None,
    epochs: int | None = None,
    learning_rate: float | None = None,
    vocab: Source | None = None,
    candidates: Source | None = None,
    only: Sequence[str] = (),
    limit: int | None = None,
    control: str | None = None,
    seed: int = 0,
) -> Found:
    """Train input vectors for a masked model, or a prefix for a generator. The model is frozen.

    A masked model's vectors start from the manual template, unless their number is given.
    """
    path = checked_output(output, [facts, relations, template, vocab, candidates])
    words, spec = WordLists.read(vocab, candidates), model_named(model)
    search = Search.of(spec, words, control, limit, seed, path)
    check_range("--vectors", vectors, 1, MOST_VECTORS)
    check_range("--epochs", epochs, 1, 10**4)
    check_range("--learning-rate", learning_rate, 1e-9, 10)
    templates, given = Templates.read(relations, template), read_facts(facts, only)
    if not isinstance(spec, LocalModel):
        raise InputError("Tuning takes a model's weights, which an endpoint hides. Use `select`.")
    grouped, kind = by_relation(given), kind_of(spec)
    if kind != "masked":
        templates.check_cover(grouped)
    from knowwhen.lab.probing import tuning

    usual = OPTIPROMPT if kind == "masked" else PREFIX_TUNING

    def plan(relation: str) -> tuning.Plan:
        is_worded = kind == "masked" and templates.manual(relation)
        number = vectors or (0 if is_worded else usual.vectors)
        return tuning.Plan(
            number, epochs or usual.epochs, learning_rate or usual.learning_rate, seed
        )

    manuals = [own for name in grouped for own in templates.every(name)]
    job = [fact.hash for fact in given]
    with open_prober(spec, manuals, words, search.control, job=job, rough=True) as prober:
        for own in manuals:
            usable(prober, [own], grouped[own.relation])
        frozen = _generator(spec, kind, search) if isinstance(prober, Asker) else prober

        def learn(lesson: Lesson) -> Outcome:
            manual, own = templates.manual(lesson.relation), plan(lesson.relation)
            if kind == "masked" and not isinstance(prober, Asker):
                found = tuning.tune_vectors(prober, manual, lesson, own)
            else:
                found = tuning.tune_prefix(frozen, templates.every(lesson.relation)[0], lesson, own)
            return _outcome(prober, found, templates, lesson)

        def is_usable(fact: Fact) -> bool:
            return prober.is_within_reach(templates.manual(fact.relation) or PLAIN, fact)

        lessons = search.lessons(given, is_usable)
        return search.carry_out(lessons, learn, lambda r: (plan(r), templates.every(r)), FLATTERS)


def _generator(spec: LocalModel, kind: str, search: Search) -> "ClozeModel | Reader":
    from knowwhen.lab.probing.cloze import ClozeModel
    from knowwhen.models.torch.altering import randomise
    from knowwhen.models.torch.likelihoods import Reader

    if kind == "causal":
        return ClozeModel(spec, search.control)
    reader = Reader(spec)
    randomise(reader.model, search.control)
    return reader


def _outcome(prober: Prober, found: Prompt, templates: Templates, lesson: Lesson) -> Outcome:
    manual = templates.manual(lesson.relation)
    figures = baselines(prober, manual and manual.but(labels=manual.labels or found.labels), lesson)
    return [found], figures | {found.source: accuracy(prober, [found], lesson.held_out)}
