"""The public functions of the two searches that follow a model's gradients."""

from collections.abc import Sequence
from dataclasses import replace

from knowwhen.errors import InputError, check_range, setting
from knowwhen.generation.prompt_files import RelationPrompt
from knowwhen.lab import probing
from knowwhen.lab.probing import searching
from knowwhen.lab.probing.asking import QuestionProber
from knowwhen.lab.probing.facts import Fact, WordLists, read_facts
from knowwhen.lab.probing.inquiry import Templates, kind_of, open_cloze_prober
from knowwhen.lab.probing.prober import Prober
from knowwhen.lab.probing.searching import Found, RelationSplit, Search, SearchOutcome
from knowwhen.models.specs import LocalModel, Model
from knowwhen.records.sources import Source
from knowwhen.storage.files import StrPath

MOST_VECTORS = 200
PLAIN = RelationPrompt(template="[X] [Y]")  # Stands in for a template that is yet to be found.
CAVEAT = "These facts also picked the best step, which flatters it."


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
    """Search a masked model's vocabulary for the tokens of a prompt, as AutoPrompt does.

    For rows of `text` and `label`, it also finds the tokens that stand for each class.

    Args:
        facts: The training facts, as for `probe`. Those of the `test` split are left out, and a
            development split, or else a fifth of the subjects, is held out.
        output: The prompts file to write.
        model: A masked model that runs on this machine.
        relations: Rows of `relation` and its manual `template`.
        template: One manual template for all relations, as text or a file.
        triggers: Start from so many masks. By default, from the manual template, or else from 5.
        steps: How many steps to take. Each may change one trigger token.
        tries: How many tokens the gradient shortlists in a step.
        facts_in_a_step: How many facts they are tried on.
        label_tokens: How many tokens stand for each class.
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
        InputError: A file or setting is unusable, the model is not a masked one, or no relation
            has facts of five subjects.

    Example:
        >>> lands = ["France", "Italy", "Spain", "Japan", "Egypt"]
        >>> cities = ["Paris", "Rome", "Madrid", "Tokyo", "Cairo"]
        >>> facts = [{"subject": land, "object": city} for land, city in zip(lands, cities)]
        >>> found = knowwhen.autoprompt(facts, "p.jsonl", model="masked-model", triggers=2, steps=2)
        >>> found.rows[0]["template"], len(found.rows[0]["triggers"])
        ('[X] [T] [T] [Y] .', 2)
    """
    path = searching.checked_output(output, [facts, relations, template, vocab, candidates])
    check_range(setting("triggers"), triggers, 1, 50)
    check_range(setting("tries"), tries, 1, 1000)
    check_range(setting("facts_in_a_step"), facts_in_a_step, 1, 10**4)
    check_range(setting("label_tokens"), label_tokens, 1, 100)
    words, templates = WordLists.read(vocab, candidates), Templates.read(relations, template)
    search = Search(model, read_facts(facts, only), templates, words, control, limit, seed)
    spec = search.model
    starts = {name: None if triggers else templates.manual(name) for name in search.grouped}
    masks = triggers or probing.DEFAULT_TRIGGERS
    # It takes a step to replace each mask.
    check_range(setting("steps"), steps, 1 if all(starts.values()) else masks, 10**6)
    if not isinstance(spec, LocalModel) or kind_of(spec) != "masked":
        raise InputError(
            f"AutoPrompt takes a masked model, such as BERT, which {spec.name} is not. For "
            "a generator, use `prompts tune` or `prompts select`."
        )
    from knowwhen.lab.probing.triggers import TriggerSettings, search_triggers

    settings = TriggerSettings(masks, steps, tries, facts_in_a_step, label_tokens, seed)
    search.check_blanks("masked")
    with open_cloze_prober(spec, words, search.control, rough=True) as prober:

        def learn(split: RelationSplit) -> SearchOutcome:
            found = search_triggers(prober, starts[split.relation], split, settings)
            return _outcome(prober, found, split)

        def is_usable(fact: Fact) -> bool:
            return fact.is_class or prober.can_predict(PLAIN, fact)

        described = dict.fromkeys(starts, f"{searching.spelled_settings(settings)}, {triggers!r}")
        return search.run(is_usable, learn, described, path, CAVEAT)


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
    """Train continuous prompts: input vectors for a masked model, or a prefix for a generator.

    The model itself stays frozen.

    Args:
        facts: The training facts, as for `probe`. Those of the `test` split are left out, and a
            development split, or else a fifth of the subjects, is held out.
        output: The prompts file to write.
        model: A masked, causal or encoder-decoder model that runs on this machine.
        relations: Rows of `relation` and its manual `template`.
        template: One manual template for all relations, as text or a file. A generator needs
            this or `relations`.
        vectors: How many vectors to train. By default a masked model gets one for each token of
            the manual template, or else 5, and a prefix has 10.
        epochs: Passes over the facts. By default 10, or 5 for a prefix.
        learning_rate: At its peak. By default 0.003, or 0.001 for a prefix.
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
        InputError: A file or setting is unusable, the model is an endpoint, no relation has facts
            of five subjects, or training diverges.

    Example:
        >>> lands = ["France", "Italy", "Spain", "Japan", "Egypt"]
        >>> cities = ["Paris", "Rome", "Madrid", "Tokyo", "Cairo"]
        >>> facts = [{"subject": land, "object": city} for land, city in zip(lands, cities)]
        >>> found = knowwhen.tune_prompts(facts, "p.jsonl", model="masked-model", epochs=1)
        >>> found.rows[0]["template"]
        '[X] [T] [T] [T] [T] [T] [Y] .'
    """
    path = searching.checked_output(output, [facts, relations, template, vocab, candidates])
    check_range(setting("vectors"), vectors, 1, MOST_VECTORS)
    check_range(setting("epochs"), epochs, 1, 10**4)
    check_range(setting("learning_rate"), learning_rate, 1e-9, 10)
    words, templates = WordLists.read(vocab, candidates), Templates.read(relations, template)
    search = Search(model, read_facts(facts, only), templates, words, control, limit, seed)
    spec = search.model
    if not isinstance(spec, LocalModel):
        raise InputError("Tuning takes a model's weights, which an endpoint hides. Use `select`.")
    if (kind := kind_of(spec)) != "masked":
        search.check_cover()
    from knowwhen.lab.probing import tuning

    def settings_for(relation: str) -> tuning.TuningSettings:
        default = tuning.OPTIPROMPT if kind == "masked" else tuning.PREFIX_TUNING
        from_template = kind == "masked" and templates.manual(relation)
        number = vectors or (0 if from_template else default.vectors)
        rate = learning_rate or default.learning_rate
        return tuning.TuningSettings(number, epochs or default.epochs, rate, seed)

    with search.open_prober(rough=True, job=[fact.hash for fact in search.facts]) as prober:
        for manual in search.prompts:
            prober.usable([manual], search.grouped[manual.relation])  # Or else it refuses.
        frozen = (
            tuning.load_generator(spec, kind, search.control)
            if isinstance(prober, QuestionProber)
            else prober
        )

        def learn(split: RelationSplit) -> SearchOutcome:
            settings = settings_for(split.relation)
            if kind == "masked" and not isinstance(prober, QuestionProber):
                found = tuning.tune_vectors(prober, split, settings)
            else:
                found = tuning.tune_prefix(frozen, split, settings)
            return _outcome(prober, found, split)

        def is_usable(fact: Fact) -> bool:
            return prober.can_predict(templates.manual(fact.relation) or PLAIN, fact)

        described = {
            name: searching.spelled_settings(settings_for(name)) for name in search.grouped
        }
        return search.run(is_usable, learn, described, path, CAVEAT)


def _outcome(prober: Prober, found: RelationPrompt, split: RelationSplit) -> SearchOutcome:
    """Set the prompt that was found beside the baselines, on the held-out facts."""
    if split.manual and not split.manual.labels:
        split = replace(split, manual=split.manual.but(labels=found.labels))
    figures = searching.baselines(prober, split)
    return [found], figures | {found.source: prober.accuracy([found], split.held_out)}
