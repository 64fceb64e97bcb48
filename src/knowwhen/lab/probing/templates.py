"""Which templates each relation has: its manual one, and those of a prompts file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from knowwhen.errors import InputError, setting
from knowwhen.generation.prompt_files import EVERY_RELATION, Prompts, RelationPrompt, read_prompts
from knowwhen.generation.templates import read_template
from knowwhen.lab.probing.facts import Fact
from knowwhen.models.specs import Control
from knowwhen.records.sources import Source
from knowwhen.storage.files import StrPath, is_file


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
        found = self._resolve(self.manuals, relation)
        return found[0].but(weight=1.0, source=found[0].source or "manual") if found else None

    def given(self, relation: str) -> list[RelationPrompt]:
        """Return the relation's templates from the prompts files."""
        return self._resolve(self.others, relation)

    def every(self, *relations: str) -> list[RelationPrompt]:
        """Return all the templates of these relations, with each one's manual template first."""
        return [p for name in relations for p in (self.manual(name), *self.given(name)) if p]

    def check_cover(self, facts: Mapping[str, Sequence[Fact]]) -> None:
        """Refuse facts whose relation has no template."""
        for relation, (first, *_) in facts.items():
            if not self.every(relation):
                raise InputError(
                    f"{first.place}: the relation {relation!r} has no template. Give one in "
                    f"{setting('relations', flag='--relations FILE')}, or as "
                    f"{setting('template')}, or leave the relation out with {setting('only')}."
                )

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
