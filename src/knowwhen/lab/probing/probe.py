"""Ask a model a file of facts through templates, or have it fill one blank."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from knowwhen.errors import InputError, check_range, count, setting, warn
from knowwhen.generation import prompt_files
from knowwhen.generation.prompt_files import (
    EVERY_RELATION,
    OBJECT,
    QUESTION,
    SLOT,
    SUBJECT,
    RelationPrompt,
)
from knowwhen.generation.rows import OF_THE_ANSWER
from knowwhen.lab.probing import DEFAULT_BATCH_SIZE, DEFAULT_TOP_PREDICTIONS
from knowwhen.lab.probing.ensembles import normalise_weights
from knowwhen.lab.probing.facts import Fact, WordLists, read_facts, sample, unhelpful_names
from knowwhen.lab.probing.inquiry import Inquiry, Templates, kind_of, open_cloze_prober
from knowwhen.lab.probing.prober import ProbeAnswer, warn_of_unpredictable
from knowwhen.lab.probing.results import Probed, RelationRun, mean_accuracy, relation_result
from knowwhen.models.specs import LocalModel, Model, as_model
from knowwhen.records.fields import is_blank
from knowwhen.records.record import Row
from knowwhen.records.sources import Source
from knowwhen.storage.files import StrPath
from knowwhen.terminal.progress import progress

BLANK = "___"
OTHER_BLANKS = re.compile(r"\[MASK\]|<mask>|_{3,}")
OF_AN_EARLIER_RUN = OF_THE_ANSWER | {"candidates", "in_vocabulary"}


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
    """Ask a model facts through templates, to see what it knows.

    Args:
        facts: A file or rows of `subject`, `relation` and `object`; of `text` and `label`; or of
            `question` and `references`.
        model: A masked, causal or encoder-decoder model, or an endpoint.
        relations: Rows of `relation` and its manual `template`.
        template: One manual template for all relations, such as "[X] was born in [Y] ."
        prompts: What a search found. It is used, and compared with the manual templates.
        sources: Use only the prompts with one of these values in `source`.
        vocab: The words of one token that may be predicted. By default, the model's own.
        candidates: Objects of any length that may be predicted: a list, or those of some facts.
        only: The relations to ask. By default, all.
        uhn: Leave out facts whose subject gives the object away, as LAMA-UHN does.
        limit: The most facts of each relation, drawn at random.
        seed: The seed of that draw.
        oracle: Also count the facts that any template gets right.

    Returns:
        The accuracy of each relation and of all, and a record for each fact.

    Raises:
        InputError: A file or setting is unusable, a relation has no template that suits the model,
            or no object can be predicted.

    Example:
        >>> facts = [{"subject": "France", "object": "Paris"}]
        >>> probed = knowwhen.probe(
        ...     facts, model="masked-model", template="[X] has [Y] .", vocab=["Paris", "Rome"]
        ... )
        >>> probed.rows[0]["question"]
        'France has ___ .'
    """
    templates = Templates.read(relations, template, [] if prompts is None else [prompts], sources)
    words, given = WordLists.read(vocab, candidates), read_facts(facts, only)
    asked = sample(unhelpful_names(given) if uhn else given, limit, seed)
    inquiry = Inquiry(model, asked, templates, words, templates.control())
    inquiry.check_cover()
    _warn_of_gaps(inquiry.grouped, templates)
    _warn_of_training_facts(asked, templates)
    name, runs, rows = inquiry.model.name, {}, {}
    with inquiry.open_prober() as prober:
        prompts = inquiry.usable_prompts(prober, lambda r: templates.given(r) or templates.every(r))
        if not prober.scores_backward:
            prompts = _forward_only(prompts, name)
        in_vocabulary = {f: prober.can_predict(prompts[f.relation][0], f) for f in asked}
        left_out = [fact for fact in asked if not in_vocabulary[fact]]
        warn_of_unpredictable(left_out, len(asked), "count in no accuracy")
        with progress("Probing", total=len(asked), unit="facts") as bar:
            for relation, group in inquiry.grouped.items():
                best, manual = normalise_weights(prompts[relation]), templates.manual(relation)
                answers = dict(zip(group, prober.answer(best, group), strict=True))
                shown = next((p for p in (manual, *best) if p and p.is_readable), None)
                for fact, answer in answers.items():
                    rows[fact] = _row(fact, answer, shown, name)
                    if left_out:
                        rows[fact]["in_vocabulary"] = in_vocabulary[fact]
                if kept := [fact for fact in group if in_vocabulary[fact]]:
                    if manual and (not templates.others or prober.why_unusable(manual, kept)):
                        manual = None  # There is nothing to compare.
                    runs[relation] = RelationRun(
                        facts=kept,
                        left_out=len(group) - len(kept),
                        prompts=best,
                        answers=[answers[fact] for fact in kept],
                        manual=manual,
                        manual_answers=prober.answer([manual], kept) if manual else [],
                        hits=prober.score_table(prompts[relation], kept).hits if oracle else None,
                    )
                bar.update(len(group))
    if lost := [relation for relation in inquiry.grouped if relation not in runs]:
        warn(
            f"No object of {count(len(lost), 'relation')}, such as {lost[0]!r}, can be predicted. "
            "The table and the means leave such relations out."
        )
    return Probed(
        **vars(replace(mean_accuracy(list(runs.values())), left_out=len(left_out))),
        model=name,
        control=inquiry.control.kind if inquiry.control else None,
        relations={relation: relation_result(run) for relation, run in runs.items()},
        rows=[rows[fact] for fact in asked],
    )


def _forward_only(
    prompts: dict[str, list[RelationPrompt]], model: str
) -> dict[str, list[RelationPrompt]]:
    """Drop the backward weights, with a warning if there are any."""
    if first := next((p for group in prompts.values() for p in group if p.backward_weight), None):
        warn(
            f"{first.place}: only a masked model can score backward, so {model} is asked with the "
            "forward weights alone."
        )
    return {name: [p.but(backward_weight=0) for p in group] for name, group in prompts.items()}


def _row(fact: Fact, answer: ProbeAnswer, prompt: RelationPrompt | None, model: str) -> Row:
    """Make a fact's record. If it has no question, it gets `prompt` with a blank in it."""
    row = {name: cell for name, cell in fact.row.items() if name not in OF_AN_EARLIER_RUN}
    if fact.relation != EVERY_RELATION:
        row.setdefault("relation", fact.relation)
    if is_blank(row.get("question")):
        template = prompt.template.replace(QUESTION, SUBJECT) if prompt else f"{SUBJECT} {BLANK}"
        row["question"] = template.replace(OBJECT, BLANK).replace(SUBJECT, fact.subject)
    labels = {"references": list(fact.objects), "correct": answer.is_right}
    return row | {"answer": answer.text, **answer.fields, "model": model, **labels}


def _warn_of_gaps(facts: Mapping[str, list[Fact]], templates: Templates) -> None:
    """Warn of relations that the prompts file does not cover."""
    if templates.others and (gaps := [name for name in facts if not templates.given(name)]):
        warn(
            f"{setting('prompts')} has nothing for {count(len(gaps), 'relation')}, such as "
            f"{gaps[0]!r}, so the manual template is used there. To leave them out, use "
            f"{setting('only')}."
        )


def _warn_of_training_facts(facts: Sequence[Fact], templates: Templates) -> None:
    """Warn of facts that the prompts were searched on, under their relation or under none."""
    seen = set(prompt_files.searched_on(p for group in templates.others.values() for p in group))

    def was_seen(fact: Fact) -> bool:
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
    top: int = DEFAULT_TOP_PREDICTIONS,
) -> dict[str, float]:
    """Predict the word that is missing from one prompt.

    Args:
        prompt: A text with one [Y], [MASK] or ___. Without any, a causal model continues it.
        model: A masked or causal model that runs on this machine.
        vocab: The words of one token that may be predicted. By default, the model's own.
        candidates: Objects of any length that may be predicted, in place of `vocab`.
        top: How many predictions to return.

    Returns:
        The likeliest words, the best first, each with its share of the probability.

    Raises:
        InputError: The prompt has no single blank that the model can fill, or the model only
            writes answers.

    Example:
        >>> shares = knowwhen.fill_blank(
        ...     "The capital of Italy is [Y].", model="masked-model", vocab=["Paris", "Rome"]
        ... )
        >>> sorted(shares), round(sum(shares.values()), 3)
        (['Paris', 'Rome'], 1.0)
    """
    check_range(setting("top"), top, 1, 10**6)
    spec, words = as_model(model, DEFAULT_BATCH_SIZE), WordLists.read(vocab, candidates)
    place = setting("prompt")
    if not isinstance(spec, LocalModel) or (kind := kind_of(spec)) == "writer":
        raise InputError(
            f"{place} takes a masked or causal model's weights, and {spec.name} only writes "
            "answers. Ask it with `generate`."
        )
    prompt = prompt if OBJECT in prompt else OTHER_BLANKS.sub(OBJECT, prompt)
    if kind == "causal" and OBJECT not in prompt:
        prompt = f"{prompt.rstrip()} {OBJECT}"
    if SLOT.findall(prompt) != [OBJECT]:
        raise InputError(
            f"{place} needs one [Y] to fill, and its subject written out, as in 'Dante was born "
            "in [Y].'"
        )
    template = RelationPrompt.from_row({"template": SUBJECT + prompt}, place)
    fact = Fact(template.relation, "", (), (), False, {}, place)  # The subject is in the prompt.
    with open_cloze_prober(spec, words) as prober:
        after = prompt.partition(OBJECT)[2].strip()
        if any(map(str.isalnum, after)) and not prober.sees_text_after_blank(template, fact):
            raise InputError(
                f"{spec.name} reads from left to right, so it would not see {after!r}. Put [Y] "
                f"last, or give {setting('candidates')}."
            )
        options = prober.options(template, fact)
        probabilities = prober.scores([template], [fact], options)[0, 0].softmax(0)
    shares, numbers = probabilities.topk(min(top, len(probabilities)))
    return dict(zip((options.words[n] for n in numbers.tolist()), shares.tolist(), strict=True))
