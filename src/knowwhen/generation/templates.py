"""A user's own prompt, with places such as {question} for the parts of a row."""

import json
import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path

from knowwhen.errors import InputError, setting
from knowwhen.generation.prompts import choices_text, context_text
from knowwhen.records.fields import parse_text
from knowwhen.records.record import Record
from knowwhen.storage.files import StrPath
from knowwhen.storage.fingerprints import fingerprint

# Other braces are left alone, so that a template can show JSON.
PLACE = re.compile(r"\{\{(\w+)\}\}|\{([^\W\d]\w*)\}")


class Template:
    """A prompt with places to fill.

    `given` is the text itself if it has a place in it, and otherwise a file. It must have the
    place that it `needs`, and none that is `barred`.
    """

    def __init__(self, given: StrPath, *, needs: str | None, barred: Collection[str] = ()) -> None:
        is_text = isinstance(given, str) and PLACE.search(given)
        self._name = setting("template") if is_text else os.fspath(given)
        self.text = str(given) if is_text else read_template(Path(given))
        self.places = {name for _, name in PLACE.findall(self.text) if name}
        self.fingerprint = fingerprint(self.text)
        if needs and needs not in self.places:
            raise InputError(f"{self._name} has no {{{needs}}}. Add it where the {needs} goes.")
        if name := min(self.places.intersection(barred), default=None):
            raise InputError(
                f"{self._name} has {{{name}}}, which could give the model the answer. Remove it, "
                f"or write {{{{{name}}}}} for those very characters."
            )

    def fill(self, record: Record, parts: Mapping[str, str]) -> str:
        """Fill each place once, so that braces in a row's text stay text."""
        known = {"context": context_text(record), "choices": choices_text(record), **parts}

        def value(place: re.Match[str]) -> str:
            escaped, name = place.groups()
            if escaped:
                return f"{{{escaped}}}"
            if name in known:
                return known[name]
            if name not in record.row:
                raise InputError(
                    f"{record.place}: there is no {name!r} for the {{{name}}} in {self._name}. Add "
                    f"the column, or write {{{{{name}}}}} for those very characters."
                )
            cell = record.row[name]
            text = cell if isinstance(cell, str) else json.dumps(cell, ensure_ascii=False)
            return "" if cell is None else text

        return parse_text(PLACE.sub(value, self.text))

    def parts_of(self, prompt: str) -> dict[str, str] | None:
        """Undo `fill`, or return None for a prompt that this template did not make."""
        text, *pieces = PLACE.split(self.text)
        literals, names = [text], []
        for escaped, name, text in zip(pieces[::3], pieces[1::3], pieces[2::3], strict=True):
            if escaped:
                literals[-1] += f"{{{escaped}}}{text}"
            else:
                names.append(name)
                literals.append(text)
        first, *between, last = literals
        prompt, first, last = prompt.strip(), first.lstrip(), last.rstrip()
        if not prompt.startswith(first) or not prompt[len(first) :].endswith(last):
            return None
        # From the right, since passages come first and may hold anything.
        rest, parts = prompt[len(first) : len(prompt) - len(last)], {}
        for name, literal in zip(names[:0:-1], between[::-1], strict=True):
            if not literal or literal not in rest:
                return None
            rest, _, parts[name] = rest.rpartition(literal)
        return parts | {names[0]: rest}


def read_template(path: Path) -> str:
    """Return the text of a template's file."""
    try:
        # Editors end a file with a line break, which would change what a model continues.
        return path.read_text(encoding="utf-8-sig").removesuffix("\n")
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text. Save the template as UTF-8.") from None
    except (OSError, ValueError):
        raise InputError(
            f"{setting('template')} {os.fspath(path)!r} is neither a file nor a text with a place "
            "such as {question} in it. Check the path."
        ) from None
