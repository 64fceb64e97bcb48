"""What a model is to be asked: the templates of each relation, and the prober that suits them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self

from knowwhen.errors import InputError, count, setting, warn
from knowwhen.generation.prompt_files import (
    EVERY_RELATION,
    QUESTION,
    Prompts,
    RelationPrompt,
    by_relation,
    read_prompts,
    warn_of_other_model,
)
from knowwhen.generation.templates import read_template
from knowwhen.lab.probing import DEFAULT_BATCH_SIZE
from knowwhen.lab.probing.asking import QuestionProber
from knowwhen.lab.probing.facts import Fact, WordLists
from knowwhen.lab.probing.prober import Prober
from knowwhen.models.specs import Control, Endpoint, LocalModel, Model, as_model, check_can_run
from knowwhen.models.torch.memory import within_memory
from knowwhen.records.sources import Source
from knowwhen.storage.files import StrPath, is_file

if TYPE_CHECKING:
    from knowwhen.lab.probing.scoring import ClozeProber


@dataclass(frozen=True, slots=True)
class Templates:
    """The manual template of each relation, and the others that came from prompts files."""

    manuals: Prompts
    others: Prompts

    @classmethod
    def read(
        cls,
        relations: Source | None,
        template: StrPath | None,
        files: Sequence[Source] = (),
        sources: Sequence[str] = (),
    ) -> Self:
        if relations is not None and template is not None:
            both = f"{setting('relations')} and {setting('template')}"
            raise InputError(f"{both} each give the manual prompts. Drop one.")
        if sources and not files:
            idle = setting("sources", flag="--source")
            raise InputError(f"{idle} does nothing without {setting('prompts')}. Add that.")
        manuals = {} if relations is None else read_prompts([relations])
        if template is not None:
            is_text = isinstance(template, str) and not is_file(template)
            text = template if is_text else read_template(Path(template))
            manuals[EVERY_RELATION] = [
                RelationPrompt.from_row({"template": text}, setting("template"))
            ]
        for first, *more in manuals.values():
            if more:
                raise InputError(
                    f"{more[0].place}: {first.relation!r} has a template already. Keep one for "
                    f"each relation, and give further ones as {setting('prompts')}."
                )
        return cls(manuals, read_prompts(files, sources))

    def manual(self, relation: str) -> RelationPrompt | None:
        """Return the relation's manual template, if it has one."""
        found = self._resolve(self.manuals, relation)
        return found[0].but(weight=1.0, source=found[0].source or "manual") if found else None

    def given(self, relation: str) -> list[RelationPrompt]:
        """Return the relation's templates from the prompts files."""
        return self._resolve(self.others, relation)

    def every(self, *relations: str) -> list[RelationPrompt]:
        """Return all the templates of these relations, with each one's manual template first."""
        return [p for name in relations for p in (self.manual(name), *self.given(name)) if p]

    def control(self) -> Control | None:
        """Return how the prompts' model was randomised, to test them on that very model."""
        controls = {prompt.randomised: prompt for group in self.others.values() for prompt in group}
        if len(controls) > 1:
            raise InputError(
                f"{list(controls.values())[-1].place}: the prompts mix a control with other runs. "
                "Keep each in a file of its own."
            )
        return next(iter(controls), None)

    def _resolve(self, prompts: Prompts, relation: str) -> list[RelationPrompt]:
        """Return a relation's prompts. One without label tokens borrows those of another."""
        every = (*_listed(self.others, relation), *_listed(self.manuals, relation))
        labels = next((prompt.labels for prompt in every if prompt.labels), {})
        found = _listed(prompts, relation)
        for prompt in found:
            if prompt.labels and prompt.labels.keys() != labels.keys():
                raise InputError(
                    f"{prompt.place}: its 'labels' have other classes than the other prompts of "
                    f"{relation!r}. Give all of them the same classes."
                )
        return [prompt.but(relation=relation, labels=prompt.labels or labels) for prompt in found]


def _listed(prompts: Prompts, relation: str) -> list[RelationPrompt]:
    return prompts.get(relation) or prompts.get(EVERY_RELATION, [])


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


@contextmanager
def open_cloze_prober(
    model: LocalModel, words: WordLists, control: Control | None = None, *, rough: bool = False
) -> Iterator["ClozeProber"]:
    """Load a model to fill blanks with. `rough` allows lower precision, which suits a search."""
    from knowwhen.lab.probing.cloze import ClozeModel
    from knowwhen.lab.probing.scoring import ClozeProber

    with within_memory():
        yield ClozeProber(ClozeModel(model, control, rough=rough), words)


class Inquiry:
    """A model, the facts to ask it, and the templates and words to ask them with."""

    def __init__(
        self,
        model: Model | StrPath,
        facts: list[Fact],
        templates: Templates,
        words: WordLists,
        control: Control | None,
    ) -> None:
        self.model, self.control = as_model(model, DEFAULT_BATCH_SIZE), control
        self.facts, self.templates, self.words = facts, templates, words
        self.grouped = by_relation(facts)
        self.prompts = templates.every(*self.grouped)

    def check_cover(self) -> None:
        """Refuse facts whose relation has no template."""
        for relation, (first, *_) in self.grouped.items():
            if not self.templates.every(relation):
                raise InputError(
                    f"{first.place}: the relation {relation!r} has no template. Give one in "
                    f"{setting('relations', flag='--relations FILE')}, or as "
                    f"{setting('template')}, or leave the relation out with {setting('only')}."
                )

    def check_blanks(self, kind: str) -> None:
        """Refuse a template without [Y], unless it is a question that the model can answer."""
        for prompt in self.prompts:
            asks = any(mark in prompt.template for mark in ("?", "？", ":", QUESTION))
            if prompt.is_question and (kind == "masked" or (kind == "causal" and not asks)):
                other = "" if kind == "masked" else ", or make it a question with a question mark"
                raise InputError(
                    f"{prompt.place}: the template {prompt.template!r} has no [Y] for "
                    f"{self.model.name} to fill. Add one where the object goes{other}."
                )

    @contextmanager
    def open_prober(
        self, *, rough: bool = False, job: object = None
    ) -> Iterator["ClozeProber | QuestionProber"]:
        """Open a prober that fills blanks if the model can and every prompt has one, or else asks.

        The journal of the questions is named by the facts and the prompts, or else by `job`.
        """
        model, kind = self.model, kind_of(self.model)
        self.check_blanks(kind)
        asks = kind == "writer" or any(prompt.is_question for prompt in self.prompts)
        if isinstance(model, LocalModel) and not asks:
            with open_cloze_prober(model, self.words, self.control, rough=rough) as cloze_prober:
                yield cloze_prober
            return
        if self.words.vocabulary or self.words.candidates:
            raise InputError(
                f"{model.name} writes its answers freely here, so no list limits them. Leave out "
                f"{setting('vocab')} and {setting('candidates')}."
            )
        job = job or [[fact.hash for fact in self.facts], [prompt.shown for prompt in self.prompts]]
        prober = QuestionProber(model, self.control, job)
        with within_memory():
            yield prober
        prober.delete_journals()

    def usable_prompts(
        self, prober: Prober, prompts_of: Callable[[str], list[RelationPrompt]]
    ) -> dict[str, list[RelationPrompt]]:
        """Return each relation's prompts that the model can be asked with, and warn of others."""
        usable = {name: prober.usable(prompts_of(name), f) for name, f in self.grouped.items()}
        if refused := [
            f"{prompt.place}: {why}"
            for prompt in self.prompts
            if (why := prober.why_unusable(prompt, self.grouped[prompt.relation]))
        ]:
            total = count(len(self.prompts), "template")
            warn(f"{refused[0]} Left out: {len(refused):,} of {total}.")
        warn_of_other_model(self.prompts, self.model.name, self.control)
        return usable
