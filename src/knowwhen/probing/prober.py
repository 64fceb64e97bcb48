"""What probing and searching need of a model, whether it fills blanks or writes answers."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Protocol

from knowwhen import probing
from knowwhen.collect.prompt_files import QUESTION, Prompt
from knowwhen.errors import InputError, count, warn
from knowwhen.files import StrPath
from knowwhen.models.memory import within_memory
from knowwhen.models.specs import Control, Endpoint, LocalModel, Model, as_model
from knowwhen.probing.ensembles import Sheet
from knowwhen.probing.facts import Fact
from knowwhen.probing.word_lists import WordLists
from knowwhen.records.record import Row


@dataclass(frozen=True, slots=True)
class Answer:
    text: str
    is_right: bool
    fields: Row  # The rest of its record.


class Prober(Protocol):
    """The facts and prompts of one call are of one relation."""

    def objection(self, prompt: Prompt, facts: Sequence[Fact]) -> str:
        """Say why this model cannot be asked with the prompt, if it cannot."""

    def is_within_reach(self, prompt: Prompt, fact: Fact) -> bool:
        """Tell whether the object is among what can be predicted."""

    def answer(self, prompts: Sequence[Prompt], facts: Sequence[Fact]) -> list[Answer]:
        """Answer with the prompts together. Their weights sum to 1."""

    def sheet(self, prompts: Sequence[Prompt], facts: Sequence[Fact]) -> Sheet:
        """Score with each prompt apart, for training."""


def model_named(model: Model | StrPath) -> Model:
    if isinstance(model, Endpoint | LocalModel):
        return model
    named = as_model(str(model))
    is_local = isinstance(named, LocalModel)
    return LocalModel(named.name, batch_size=probing.DEFAULT_BATCH_SIZE) if is_local else named


def kind_of(model: Model) -> str:
    """Return `masked`, `causal`, or `writer` for a model that can only be asked questions."""
    if isinstance(model, Endpoint):
        return "writer"
    probing.check_extra(f"Running {model.name} on this machine", "torch", "transformers", "peft")
    from knowwhen.models.loading import is_masked, load_config, writes_text

    config = load_config(model.name)
    if is_masked(config):
        return "masked"
    if not writes_text(config):
        raise InputError(
            f"{model.name} is a {config.architectures[0]}, which predicts no words. Give a masked, "
            "causal or encoder-decoder language model."
        )
    return "writer" if config.is_encoder_decoder else "causal"


@contextmanager
def open_prober(
    model: Model,
    prompts: Sequence[Prompt],
    words: WordLists,
    control: Control | None,
    *,
    job: object,
    rough: bool = False,
) -> Iterator[Prober]:
    """A causal model writes its answers if any prompt is a question. `job` names the journal."""
    kind, questions = kind_of(model), [own for own in prompts if own.is_question]
    for own in questions:
        is_meant = any(mark in own.template for mark in ("?", "？", ":", QUESTION))
        if kind == "masked" or (kind == "causal" and not is_meant):
            other = "" if kind == "masked" else ", or make it a question with a question mark"
            raise InputError(
                f"{own.place}: the template {own.template!r} has no [Y] for {model.name} to "
                f"fill. Add one where the object goes{other}."
            )
    with within_memory():
        if isinstance(model, LocalModel) and kind != "writer" and not questions:
            from knowwhen.models.cloze import ClozeModel
            from knowwhen.probing.scoring import Scorer

            yield Scorer(ClozeModel(model, control, rough=rough), words)
            return
        if words.vocabulary or words.candidates:
            raise InputError(
                f"{model.name} writes its answers freely here, so no list limits them. Leave out "
                "--vocab and --candidates."
            )
        from knowwhen.probing.asking import Asker

        asker = Asker(model, control, job)
        yield asker
        asker.forget()


def usable(prober: Prober, prompts: Sequence[Prompt], facts: Sequence[Fact]) -> list[Prompt]:
    """Return the prompts that the model can be asked with, of which there must be one."""
    objections = [prober.objection(prompt, facts) for prompt in prompts]
    if all(objections):
        raise InputError(f"{prompts[0].place}: {objections[0]}")
    return [prompt for prompt, objection in zip(prompts, objections, strict=True) if not objection]


def warn_of_unusable(prober: Prober, asked: Sequence[tuple[Prompt, Sequence[Fact]]]) -> None:
    refused = [(own, why) for own, facts in asked if (why := prober.objection(own, facts))]
    if refused:
        warn(
            f"{refused[0][0].place}: {refused[0][1]} Left out: {len(refused):,} of "
            f"{count(len(asked), 'template')}."
        )


def warn_of_unreachable(beyond: Sequence[Fact], total: int, fate: str) -> None:
    if not beyond:
        return
    first = beyond[0]
    problem = f"{first.place}: {first.objects[0]!r} is not among the words that can be predicted."
    remedy = "For objects of several tokens, list them in --candidates."
    if len(beyond) == total:
        raise InputError(f"{problem} Nor is any other object. {remedy}")
    warn(f"{problem} Such facts {fate}: {len(beyond):,} of {total:,}. {remedy}")
