"""What probing and searching need of a model, whether it fills blanks or writes answers."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from knowwhen.errors import InputError, count, warn
from knowwhen.generation.prompt_files import QUESTION, Prompt
from knowwhen.lab import probing
from knowwhen.lab.probing.ensembles import Sheet
from knowwhen.lab.probing.facts import Fact
from knowwhen.lab.probing.word_lists import WordLists
from knowwhen.models.specs import (
    Control,
    Endpoint,
    LocalModel,
    Model,
    address_of,
    as_model,
    check_can_run,
    settings_of,
)
from knowwhen.models.torch.memory import within_memory
from knowwhen.records.record import Row
from knowwhen.storage.files import StrPath

if TYPE_CHECKING:
    from knowwhen.lab.probing.asking import Asker
    from knowwhen.lab.probing.scoring import Scorer

WEIGHT_FILES = (".safetensors", ".bin")


@dataclass(frozen=True, slots=True)
class Answer:
    text: str
    is_right: bool
    fields: Row  # The rest of its record.


class Prober(Protocol):
    """The facts and prompts of one call are of one relation."""

    scores_backward: bool

    def objection(self, prompt: Prompt, facts: Sequence[Fact]) -> str:
        """Say why this model cannot be asked with the prompt, if it cannot."""

    def is_within_reach(self, prompt: Prompt, fact: Fact) -> bool:
        """Tell whether the object is among what can be predicted."""

    def answer(self, prompts: Sequence[Prompt], facts: Sequence[Fact]) -> list[Answer]:
        """Answer with the prompts together. Their weights sum to 1."""

    def sheet(self, prompts: Sequence[Prompt], facts: Sequence[Fact]) -> Sheet:
        """Score with each prompt apart, for training."""


def model_named(model: Model | StrPath) -> Model:
    return as_model(model, probing.DEFAULT_BATCH_SIZE)


def identity_of(model: Model) -> list[object]:
    """Return what tells a model from another server's, or from its folder before a retraining."""
    folder = Path(model.name).expanduser()
    files = sorted(folder.iterdir()) if isinstance(model, LocalModel) and folder.is_dir() else []
    stamps = [(own.name, own.stat().st_mtime_ns) for own in files if own.suffix in WEIGHT_FILES]
    return [settings_of(model), address_of(model), stamps]


def kind_of(model: Model) -> str:
    """Return `masked`, `causal`, or `writer` for a model that can only be asked questions."""
    if isinstance(model, Endpoint):
        return "writer"
    check_can_run(model)
    from knowwhen.models.torch.loading import is_masked, load_config, writes_text

    config = load_config(model.name)
    if is_masked(config):
        return "masked"
    if not writes_text(config):
        raise InputError(
            f"{model.name} is a {config.architectures[0]}, which predicts no words. Give a masked, "
            "causal or encoder-decoder language model."
        )
    return "writer" if config.is_encoder_decoder else "causal"


def check_blanks(prompts: Sequence[Prompt], name: str, kind: str) -> None:
    """A template that lacks [Y] is a question, unless the [Y] was plainly forgotten."""
    for own in prompts:
        is_meant = any(mark in own.template for mark in ("?", "？", ":", QUESTION))
        if own.is_question and (kind == "masked" or (kind == "causal" and not is_meant)):
            other = "" if kind == "masked" else ", or make it a question with a question mark"
            raise InputError(
                f"{own.place}: the template {own.template!r} has no [Y] for {name} to fill. Add "
                f"one where the object goes{other}."
            )


@contextmanager
def open_scorer(
    model: LocalModel, words: WordLists, control: Control | None = None, *, rough: bool = False
) -> Iterator["Scorer"]:
    from knowwhen.lab.probing.cloze import ClozeModel
    from knowwhen.lab.probing.scoring import Scorer

    with within_memory():
        yield Scorer(ClozeModel(model, control, rough=rough), words)


@contextmanager
def open_prober(
    model: Model,
    prompts: Sequence[Prompt],
    words: WordLists,
    control: Control | None,
    *,
    job: object,
    rough: bool = False,
) -> Iterator["Scorer | Asker"]:
    """A causal model writes its answers if any prompt is a question. `job` names the journal."""
    kind = kind_of(model)
    check_blanks(prompts, model.name, kind)
    asks = kind == "writer" or any(own.is_question for own in prompts)
    if isinstance(model, LocalModel) and not asks:
        with open_scorer(model, words, control, rough=rough) as scorer:
            yield scorer
        return
    if words.vocabulary or words.candidates:
        raise InputError(
            f"{model.name} writes its answers freely here, so no list limits them. Leave out "
            "--vocab and --candidates."
        )
    from knowwhen.lab.probing.asking import Asker

    asker = Asker(model, control, job)
    with within_memory():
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
    remedy = "For objects of several tokens, give --candidates: a list, or this file of facts."
    if len(beyond) == total:
        raise InputError(f"{problem} Nor is any other object. {remedy}")
    warn(f"{problem} Such facts {fate}: {len(beyond):,} of {total:,}. {remedy}")
