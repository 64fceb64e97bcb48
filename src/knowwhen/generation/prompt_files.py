"""A prompts file: a row for each template of each relation, with whatever was learned for it."""

import base64
import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, Literal, Protocol, Self, TypeVar

import numpy as np
import safetensors.numpy
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    field_serializer,
    field_validator,
    model_validator,
)

from knowwhen.errors import InputError, look_up, setting, warn
from knowwhen.models.specs import Control
from knowwhen.records.fields import is_blank, parse_text, parse_texts, unpack
from knowwhen.records.formats.extensions import suffix_of
from knowwhen.records.formats.text import read_lines
from knowwhen.records.record import Row
from knowwhen.records.sources import Source, placed_rows, source_name

FORMAT_VERSION = 1
SUBJECT, OBJECT, FREE = "[X]", "[Y]", "[T]"
QUESTION = "{question}"
SLOT = re.compile(r"(\[[XYT]\])")
EVERY_RELATION = "all"  # The relation of rows that name none.

Text = Annotated[str, BeforeValidator(parse_text)]
Texts = Annotated[tuple[str, ...], BeforeValidator(parse_texts)]
Weight = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Labels = Annotated[dict[str, Texts], BeforeValidator(lambda cell: unpack(cell, "{"))]


class RelationPrompt(BaseModel):
    """A template for one relation, with whatever was learned for it.

    Its fields are the columns of a prompts file.
    """

    model_config = ConfigDict(frozen=True)

    relation: Text = EVERY_RELATION
    template: Text
    label: Text = ""  # The relation's name in words.
    source: Text = ""
    weight: Weight | None = None
    backward_weight: Weight = 0
    triggers: Texts = ()  # A token for each [T].
    labels: Labels = {}  # Each class, with the tokens that stand for it.
    model: Text = ""  # The one that it was learned on.
    control: Literal["weights", "embeddings"] | None = None
    seed: Annotated[int, Field(ge=0)] = 0
    fitted_on: Text = ""  # Short hashes of the relation's training facts, with spaces between.
    vectors: bytes | None = None  # Safetensors, with a row for each [T].
    prefix: bytes | None = None
    place: str = Field(default="--template", exclude=True)

    @field_validator("vectors", "prefix", mode="before")
    @classmethod
    def _decode(cls, given: object) -> bytes | None:
        if given is None or isinstance(given, bytes):
            return given
        try:
            stored = base64.b64decode(str(given), validate=True)
            vectors = safetensors.numpy.load(stored)["vectors"]
        except (ValueError, KeyError, TypeError, safetensors.SafetensorError):
            vectors = np.empty(0)
        if vectors.ndim != 2 or not vectors.size or not np.isfinite(vectors).all():
            raise ValueError("which is damaged. Copy the file again, or tune the prompts again.")
        return stored

    @field_serializer("vectors", "prefix")
    def _encode(self, stored: bytes | None) -> str | None:
        return None if stored is None else base64.b64encode(stored).decode()

    @model_validator(mode="after")
    def _check_slots(self) -> Self:
        subjects, objects = (self.template.count(slot) for slot in (SUBJECT, OBJECT))
        is_question = QUESTION in self.template and not objects
        if not (subjects == 1 or is_question) or objects > 1:
            raise ValueError(
                f"the template {self.template!r} has {subjects} [X] and {objects} [Y]. Write one "
                "[X] for the subject and one [Y] for the object, as in '[X] was born in [Y] .'"
            )
        fillers = count_vectors(self.vectors) or len(self.triggers)
        if self.template.count(FREE) != fillers:
            raise ValueError(
                f"the template has {self.template.count(FREE)} [T], but {fillers} triggers or "
                "vectors to fill them. Copy the row again, or remove the [T]."
            )
        if not all(self.labels.values()):
            raise ValueError("a class in 'labels' has no token. Give it at least one.")
        return self

    @classmethod
    def from_row(cls, row: Mapping[str, Any], place: str = "--template") -> Self:
        """Read a prompt from a row of a file. `place` names that row in messages."""
        given = {
            str(name).strip().lower(): cell for name, cell in row.items() if not is_blank(cell)
        }
        if str(given.get("format_version", FORMAT_VERSION)) != str(FORMAT_VERSION):
            raise InputError(
                f"{place}: it has format {given['format_version']!r}, and this knowwhen reads "
                f"format {FORMAT_VERSION}. Upgrade knowwhen."
            )
        try:
            return cls.model_validate(given | {"place": place})
        except ValidationError as error:
            raise InputError(f"{place}: {_problem(error.errors()[0])}") from None

    def as_row(self) -> Row:
        row = self.model_dump(mode="json", exclude_defaults=True, exclude_none=True)
        return {"relation": self.relation, **row, "format_version": FORMAT_VERSION}

    def but(self, **changes: Any) -> Self:
        """Return a copy with some fields changed."""
        return self.model_copy(update=changes)

    @property
    def is_question(self) -> bool:
        """Whether a generator answers it, as it has no [Y] to fill."""
        return OBJECT not in self.template

    @property
    def is_readable(self) -> bool:
        """Whether it is all words, with no trigger token or tuned vector."""
        return FREE not in self.template

    @property
    def shown(self) -> str:
        """The template as people see it, with its trigger tokens filled in."""
        fillers = iter(self.triggers)
        text = re.sub(re.escape(FREE), lambda _: next(fillers, "[vector]"), self.template)
        return f"[prefix] {text}" if self.prefix else text

    @property
    def randomised(self) -> Control | None:
        """The control model that it was learned on, if any."""
        return Control(self.control, self.seed) if self.control else None

    @property
    def tuned_name(self) -> str:
        """A hash of its vectors or its prefix, or "" if it has neither."""
        tuned = self.vectors or self.prefix
        return hashlib.sha256(tuned).hexdigest() if tuned else ""

    def as_question(self) -> str:
        """Return a template for `generate`. A statement is put as a blank to fill."""
        text = self.template.replace(SUBJECT, QUESTION)
        if self.is_question:
            return text
        blanked = text.replace(OBJECT, "___")
        return f"Fill in the blank, with the missing words alone.\n{blanked}\nAnswer:"


Prompts = dict[str, list[RelationPrompt]]


@lru_cache(4)
def count_vectors(stored: bytes | None) -> int:
    return len(safetensors.numpy.load(stored)["vectors"]) if stored else 0


def searched_on(prompts: Iterable[RelationPrompt]) -> list[str]:
    """Return the hashes of all the facts that went into any of the prompts."""
    return list(dict.fromkeys(name for prompt in prompts for name in prompt.fitted_on.split()))


def warn_of_other_model(
    prompts: Iterable[RelationPrompt], name: str, control: Control | None
) -> None:
    """Warn if a prompt was tuned on another model.

    Its vectors would fit any model of their width, and mean nothing to it.
    """
    for prompt in prompts:
        is_same = Path(prompt.model).name == Path(name).name and prompt.randomised == control
        if prompt.model and (prompt.vectors or prompt.prefix) and not is_same:
            drawn = f" with random {prompt.control}" if prompt.control else ""
            warn(
                f"{prompt.place}: this prompt was tuned on {prompt.model}{drawn}, and works only "
                "with that model. If this is another, tune again."
            )
            return


def _problem(error: Mapping[str, Any]) -> str:
    """Put one of Pydantic's errors into a sentence."""
    cause = str(error["msg"]).removeprefix("Value error, ")
    if not error["loc"]:
        return cause
    if error["type"] == "missing":
        return "there is no 'template'. Add one, such as '[X] was born in [Y] .'"
    field = f"{error['loc'][0]!r} is {repr(error['input'])[:40]}"
    return f"{field}, {cause}" if cause.startswith("which") else f"{field}. {cause}."


class _OfARelation(Protocol):
    @property
    def relation(self) -> str: ...


Related = TypeVar("Related", bound=_OfARelation)


def by_relation(items: Iterable[Related]) -> dict[str, list[Related]]:
    """Group prompts or facts by their relation."""
    grouped = defaultdict(list)
    for item in items:
        grouped[item.relation].append(item)
    return dict(grouped)


def read_prompts(files: Sequence[Source], sources: Sequence[str] = ()) -> Prompts:
    """Return each relation's prompts, or only those whose `source` is among `sources`."""
    sources = [sources] if isinstance(sources, str) else sources
    prompts = []
    for data in files:
        if not (found := [RelationPrompt.from_row(row, place) for place, row in _rows(data)]):
            raise InputError(f"{source_name(data)} has no rows. Give at least one template.")
        prompts += found
    for name in sources:
        known = {prompt.source: prompt for prompt in prompts if prompt.source}
        look_up(setting("sources", flag="--source"), name, known)
    grouped = by_relation(prompt for prompt in prompts if not sources or prompt.source in sources)
    for relation, every in by_relation(prompts).items():
        if kept := grouped.get(relation):  # The row that lists the facts may be of another source.
            kept[0] = kept[0].but(fitted_on=" ".join(searched_on(every)))
    return grouped


def _rows(data: Source) -> Iterable[tuple[str, Row]]:
    """Yield a file's rows with their places. A text file has a template on each line."""
    if isinstance(data, str | os.PathLike) and suffix_of(Path(data)) == ".txt":
        lines = enumerate(read_lines(Path(data)), start=1)
        return (
            (f"{data}, line {number}", {"template": line.strip().replace("\\n", "\n")})
            for number, line in lines
            if line.strip()
        )
    return placed_rows(data)


def best_question(data: Source, relation: str | None) -> RelationPrompt:
    """Return the prompt that `generate` is to use."""
    prompts = read_prompts([data])
    if relation is None and len(prompts) > 1:
        raise InputError(
            f"{source_name(data)} has prompts for {len(prompts)} relations. Name one with "
            f"{setting('relation')}, such as {next(iter(prompts))}."
        )
    candidates = look_up("relation", relation or next(iter(prompts)), prompts)
    best = max(candidates, key=lambda prompt: prompt.weight or 0)
    if not best.is_readable:
        raise InputError(f"{best.place}: this prompt is for a masked model. Use it with `probe`.")
    return best
