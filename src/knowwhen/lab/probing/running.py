"""Ask a model facts, or one prompt of the moment."""

import re
from collections.abc import Sequence
from dataclasses import replace

from knowwhen.errors import InputError, check_range, count, warn
from knowwhen.generation.prompt_files import (
    EVERY_RELATION,
    OBJECT,
    QUESTION,
    SLOT,
    SUBJECT,
    Prompt,
    Prompts,
    by_relation,
    searched_on,
    warn_of_other_model,
)
from knowwhen.generation.rows import OF_THE_ANSWER
from knowwhen.lab import probing
from knowwhen.lab.probing.ensembles import weighed
from knowwhen.lab.probing.facts import Fact, Facts
from knowwhen.lab.probing.prober import (
    Answer,
    Prober,
    kind_of,
    model_named,
    open_prober,
    open_scorer,
    usable,
    warn_of_unreachable,
    warn_of_unusable,
)
from knowwhen.lab.probing.results import Results, Trial, of_relation, overall
from knowwhen.lab.probing.templates import Templates
from knowwhen.lab.probing.word_lists import WordLists
from knowwhen.models.specs import LocalModel, Model
from knowwhen.records.fields import is_blank
from knowwhen.records.record import Row
from knowwhen.records.sources import Source
from knowwhen.storage.files import StrPath
from knowwhen.terminal.progress import progress

BLANK = "___"
OTHER_BLANKS = re.compile(r"\[MASK\]|<mask>|_{3,}")
OF_AN_EARLIER_RUN = OF_THE_ANSWER | {"candidates", "in_vocabulary"}


def run(
    facts: Sequence[Fact], model: Model, templates: Templates, words: WordLists, *, oracle: bool
) -> Results:
    grouped = by_relation(facts)
    templates.check_cover(grouped)
    _warn_of_gaps(grouped, templates)
    _warn_of_training_facts(facts, templates)
    every, control = [own for name in grouped for own in templates.every(name)], templates.control()
    job = [[fact.hash for fact in facts], [own.shown for own in every]]
    trials, rows = {}, {}
    with open_prober(model, every, words, control, job=job) as prober:
        offered = {name: templates.given(name) or templates.every(name) for name in grouped}
        prompts = {name: usable(prober, offered[name], own) for name, own in grouped.items()}
        warn_of_unusable(prober, [(own, grouped[own.relation]) for own in every])
        warn_of_other_model(every, model.name, control)
        prompts = prompts if prober.scores_backward else _forward_only(prompts, model.name)
        beyond = [f for f in facts if not prober.is_within_reach(prompts[f.relation][0], f)]
        warn_of_unreachable(beyond, len(facts), "count in no accuracy")
        unreachable = set(beyond)
        with progress("Probing", total=len(facts), unit="facts") as bar:
            for name, own in grouped.items():
                best, manual = weighed(prompts[name]), templates.manual(name)
                answers = dict(zip(own, prober.answer(best, own), strict=True))
                shown = next((p for p in (manual, *best) if p and p.is_readable), None)
                for fact, answer in answers.items():
                    rows[fact] = _row(fact, answer, shown, model.name)
                    rows[fact] |= {"in_vocabulary": fact not in unreachable} if beyond else {}
                if kept := [fact for fact in own if fact not in unreachable]:
                    before = _before(prober, manual if templates.others else None, kept)
                    hits = prober.sheet(prompts[name], kept).hits if oracle else None
                    trials[name] = Trial(
                        facts=kept,
                        left_out=len(own) - len(kept),
                        prompts=best,
                        answers=[answers[fact] for fact in kept],
                        manual=manual if before else None,
                        manual_answers=before,
                        any_right=None if hits is None else hits.sum(axis=0) > 0,
                    )
                bar.update(len(own))
    if lost := [name for name in grouped if name not in trials]:
        warn(
            f"No object of {count(len(lost), 'relation')}, such as {lost[0]!r}, can be predicted. "
            "The table and the means leave such relations out."
        )
    return Results(
        **vars(replace(overall(list(trials.values())), left_out=len(beyond))),
        model=model.name,
        control=control.kind if control else None,
        relations={name: of_relation(trial) for name, trial in trials.items()},
        rows=[rows[fact] for fact in facts],
    )


def _forward_only(prompts: Prompts, model: str) -> Prompts:
    if first := next((p for own in prompts.values() for p in own if p.backward_weight), None):
        warn(
            f"{first.place}: only a masked model can score backward, so {model} is asked with the "
            "forward weights alone."
        )
    return {name: [p.but(backward_weight=0) for p in own] for name, own in prompts.items()}


def _before(prober: Prober, manual: Prompt | None, facts: Sequence[Fact]) -> list[Answer]:
    return prober.answer([manual], facts) if manual and not prober.objection(manual, facts) else []


def _row(fact: Fact, answer: Answer, prompt: Prompt | None, model: str) -> Row:
    row = {name: cell for name, cell in fact.row.items() if name not in OF_AN_EARLIER_RUN}
    if fact.relation != EVERY_RELATION:
        row.setdefault("relation", fact.relation)
    if is_blank(row.get("question")):
        template = prompt.template.replace(QUESTION, SUBJECT) if prompt else f"{SUBJECT} {BLANK}"
        row["question"] = template.replace(OBJECT, BLANK).replace(SUBJECT, fact.subject)
    labels = {"references": list(fact.objects), "correct": answer.is_right}
    return row | {"answer": answer.text, **answer.fields, "model": model, **labels}


def _warn_of_gaps(facts: Facts, templates: Templates) -> None:
    if templates.others and (gaps := [name for name in facts if not templates.given(name)]):
        warn(
            f"--prompts has nothing for {count(len(gaps), 'relation')}, such as {gaps[0]!r}, so "
            "the manual template is used there. To leave them out, use --only."
        )


def _warn_of_training_facts(facts: Sequence[Fact], templates: Templates) -> None:
    seen = set(searched_on(own for each in templates.others.values() for own in each))

    def was_seen(fact: Fact) -> bool:
        """The training facts may have named no relation."""
        return fact.hash in seen or replace(fact, relation=EVERY_RELATION).hash in seen

    if seen and (again := list(filter(was_seen, facts))):
        warn(
            f"{again[0].place}: the prompts were searched on this fact, so the figures flatter "
            f"them. Such facts: {len(again):,} of {len(facts):,}. Test on others."
        )


def fill_blank(
    prompt: str,
    *,
    model: Model | StrPath,
    vocab: Source | None = None,
    candidates: Source | None = None,
    top: int = probing.DEFAULT_TOP_PREDICTIONS,
) -> dict[str, float]:
    """Return the likeliest words for the [Y] in a prompt, each with its share of the probability.

    A causal model needs no [Y] to go on from the prompt's end.
    """
    check_range("--top", top, 1, 10**6)
    spec, words = model_named(model), WordLists.read(vocab, candidates)
    if not isinstance(spec, LocalModel) or (kind := kind_of(spec)) == "writer":
        raise InputError(
            f"--prompt takes a masked or causal model's weights, and {spec.name} only writes "
            "answers. Ask it with `generate`."
        )
    prompt = prompt if OBJECT in prompt else OTHER_BLANKS.sub(OBJECT, prompt)
    prompt = f"{prompt.rstrip()} {OBJECT}" if kind == "causal" and OBJECT not in prompt else prompt
    if SLOT.findall(prompt) != [OBJECT]:
        raise InputError(
            "--prompt needs one [Y] to fill, and its subject written out, as in 'Dante was born "
            "in [Y].'"
        )
    template = Prompt.from_row({"template": SUBJECT + prompt}, "--prompt")
    fact = Fact(template.relation, "", (), (), False, {}, "--prompt")
    with open_scorer(spec, words) as scorer:
        unread = prompt.partition(OBJECT)[2].strip()
        if any(map(str.isalnum, unread)) and not scorer.reads_on(template, fact):
            raise InputError(
                f"{spec.name} reads from left to right, so it would not see {unread!r}. Put [Y] "
                "last, or give --candidates."
            )
        options = scorer.options(template, fact)
        best = scorer.scores([template], [fact], options)[0, 0].softmax(0)
    shares, numbers = best.topk(min(top, len(best)))
    return dict(zip((options.words[n] for n in numbers.tolist()), shares.tolist(), strict=True))
