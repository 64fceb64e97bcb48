"""Open the kind of prober that suits a model and its prompts."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Literal

from knowwhen.errors import InputError, setting
from knowwhen.generation.prompt_files import QUESTION, RelationPrompt
from knowwhen.lab.probing.asking import QuestionProber
from knowwhen.lab.probing.word_lists import WordLists
from knowwhen.models.specs import Control, Endpoint, LocalModel, Model, check_can_run
from knowwhen.models.torch.memory import within_memory

if TYPE_CHECKING:
    from knowwhen.lab.probing.scoring import ClozeProber


def kind_of(model: Model) -> Literal["masked", "causal", "writer"]:
    """Say how a model predicts. A writer, such as an endpoint, can only be asked questions."""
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


def check_blanks(prompts: Sequence[RelationPrompt], name: str, kind: str) -> None:
    """Refuse a template without [Y], unless it reads as a question that the model can answer."""
    for prompt in prompts:
        asks = any(mark in prompt.template for mark in ("?", "？", ":", QUESTION))
        if prompt.is_question and (kind == "masked" or (kind == "causal" and not asks)):
            other = "" if kind == "masked" else ", or make it a question with a question mark"
            raise InputError(
                f"{prompt.place}: the template {prompt.template!r} has no [Y] for {name} to fill. "
                f"Add one where the object goes{other}."
            )


@contextmanager
def open_cloze_prober(
    model: LocalModel, words: WordLists, control: Control | None = None, *, rough: bool = False
) -> Iterator["ClozeProber"]:
    """Load a model to fill blanks with. `rough` allows lower precision, which suits a search."""
    from knowwhen.lab.probing.cloze import ClozeModel
    from knowwhen.lab.probing.scoring import ClozeProber

    with within_memory():
        yield ClozeProber(ClozeModel(model, control, rough=rough), words)


@contextmanager
def open_prober(
    model: Model,
    prompts: Sequence[RelationPrompt],
    words: WordLists,
    control: Control | None,
    *,
    job: object,
    rough: bool = False,
) -> Iterator["ClozeProber | QuestionProber"]:
    """Open a prober that fills blanks if the model can and every prompt has one, or else asks.

    `job` is hashed to name the journal of the questions asked.
    """
    kind = kind_of(model)
    check_blanks(prompts, model.name, kind)
    asks = kind == "writer" or any(prompt.is_question for prompt in prompts)
    if isinstance(model, LocalModel) and not asks:
        with open_cloze_prober(model, words, control, rough=rough) as cloze_prober:
            yield cloze_prober
        return
    if words.vocabulary or words.candidates:
        raise InputError(
            f"{model.name} writes its answers freely here, so no list limits them. Leave out "
            f"{setting('vocab')} and {setting('candidates')}."
        )
    prober = QuestionProber(model, control, job)
    with within_memory():
        yield prober
    prober.delete_journals()
