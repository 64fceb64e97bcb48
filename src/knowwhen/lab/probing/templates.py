"""Which templates each relation has: its manual one, and those of a prompts file."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from knowwhen.errors import InputError
from knowwhen.generation.prompt_files import EVERY_RELATION, Prompt, Prompts, read_prompts
from knowwhen.generation.templates import read_template
from knowwhen.lab.probing.facts import Facts
from knowwhen.models.specs import Control
from knowwhen.records.sources import Source
from knowwhen.storage.files import StrPath, is_file


@dataclass(frozen=True, slots=True)
class Templates:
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
            raise InputError("--relations and --template each give the manual prompts. Drop one.")
        if sources and not files:
            raise InputError("--source does nothing without --prompts. Add that.")
        manuals = {} if relations is None else read_prompts([relations])
        if template is not None:
            is_text = isinstance(template, str) and not is_file(template)
            text = template if is_text else read_template(Path(template))
            manuals[EVERY_RELATION] = [Prompt.from_row({"template": text})]
        for first, *more in manuals.values():
            if more:
                raise InputError(
                    f"{more[0].place}: {first.relation!r} has a template already. Keep one for "
                    "each relation, and give further ones as --prompts."
                )
        return cls(manuals, read_prompts(files, sources))

    def manual(self, relation: str) -> Prompt | None:
        found = self._of(self.manuals, relation)
        return found[0].but(weight=1.0, source=found[0].source or "manual") if found else None

    def given(self, relation: str) -> list[Prompt]:
        return self._of(self.others, relation)

    def _of(self, prompts: Prompts, relation: str) -> list[Prompt]:
        """A template without label tokens borrows its relation's, or it could never be right."""
        every = (*_listed(self.others, relation), *_listed(self.manuals, relation))
        labels = next((own.labels for own in every if own.labels), {})
        found = _listed(prompts, relation)
        for own in found:
            if own.labels and own.labels.keys() != labels.keys():
                raise InputError(
                    f"{own.place}: its 'labels' have other classes than the other prompts of "
                    f"{relation!r}. Give all of them the same classes."
                )
        return [own.but(relation=relation, labels=own.labels or labels) for own in found]

    def every(self, relation: str) -> list[Prompt]:
        return [*filter(None, [self.manual(relation)]), *self.given(relation)]

    def check_cover(self, facts: Facts) -> None:
        for relation, own in facts.items():
            if not self.every(relation):
                raise InputError(
                    f"{own[0].place}: the relation {relation!r} has no template. Give one in "
                    "--relations FILE, or as --template, or leave the relation out with --only."
                )

    def control(self) -> Control | None:
        """Prompts that were found on a randomised model are tested on that very model."""
        controls = {own.randomised: own for prompts in self.others.values() for own in prompts}
        if len(controls) > 1:
            raise InputError(
                f"{list(controls.values())[-1].place}: the prompts mix a control with other runs. "
                "Keep each in a file of its own."
            )
        return next(iter(controls), None)


def _listed(prompts: Prompts, relation: str) -> list[Prompt]:
    return prompts.get(relation) or prompts.get(EVERY_RELATION, [])
