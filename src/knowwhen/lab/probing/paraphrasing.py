"""Make new templates by translating existing ones there and back."""

import re
from collections.abc import Sequence

from knowwhen.errors import InputError, check_range, count, look_up, setting, warn
from knowwhen.generation.prompt_files import (
    OBJECT,
    QUESTION,
    SLOT,
    SUBJECT,
    RelationPrompt,
    read_prompts,
)
from knowwhen.generation.templates import PLACE
from knowwhen.lab import probing
from knowwhen.lab.probing.mining import MOST_WORDS
from knowwhen.lab.probing.searching import Found, checked_output, write_templates
from knowwhen.lab.translation import BackTranslator, Paraphrasing
from knowwhen.models.torch.memory import within_memory
from knowwhen.records.sources import Source
from knowwhen.storage.files import StrPath
from knowwhen.terminal.progress import progress
from knowwhen.text.words import words

# Translators drop brackets, but leave a capital letter as it is.
STAND_INS = "XYZQWVKJ"
PLACES = re.compile(f"{SLOT.pattern}|{PLACE.pattern}")


def paraphrase_prompts(
    prompts: Source,
    output: StrPath,
    *,
    paraphrase: Paraphrasing | None = None,
    keep: int = probing.DEFAULT_TEMPLATES_KEPT,
    only: Sequence[str] = (),
) -> Found:
    """Reword each relation's template by translating it there and back.

    Args:
        prompts: A relations file or a prompts file. Each relation's heaviest template is reworded,
            or its first if none has a weight.
        output: The prompts file to write.
        paraphrase: How to translate. By default, with Flan-T5 through German, with 7 beams.
        keep: The most templates for each relation, counting the original.
        only: The relations to reword. By default, all.

    Returns:
        Each original and its most probable round trips, for `select_prompts` to weigh.

    Raises:
        InputError: A file or setting is unusable, a template is not prose, or the translator fails.

    Example:
        >>> route = knowwhen.Paraphrasing("causal-model", beams=2)
        >>> start = [{"template": "[X] was born in [Y] ."}]
        >>> knowwhen.paraphrase_prompts(start, "p.jsonl", paraphrase=route).rows[0]["template"]
        '[X] was born in [Y] .'
    """
    path = checked_output(output, [prompts])
    check_range(setting("keep"), keep, 1, 10**6)
    route = paraphrase or Paraphrasing(beams=probing.DEFAULT_BEAMS)
    given = read_prompts([prompts])
    only = [only] if isinstance(only, str) else only
    chosen = [look_up("relation", name, given) for name in only] or given.values()
    starts = [max(group, key=lambda prompt: prompt.weight or 0) for group in chosen]
    for start in starts:
        if not start.is_readable or len(_stand_ins(start.template)) < len(_places(start.template)):
            raise InputError(f"{start.place}: this template is not prose. Start from a plain one.")
    translator = BackTranslator(route, by_probability=True)
    rows, unchanged = [], []
    with within_memory(), progress("Translating", total=len(starts), unit="templates") as bar:
        for start in starts:
            found = _paraphrases(translator, start.template)[:keep]
            if len(found) == 1 and keep > 1:
                unchanged.append(start)
            rows += [
                RelationPrompt(
                    relation=start.relation, template=text, source="paraphrased"
                ).as_row()
                for text in found
            ]
            bar.update()
    if unchanged:
        warn(
            f"{unchanged[0].place}: no round trip is new and keeps the slots. That goes for "
            f"{count(len(unchanged), 'relation')}. Raise "
            f"{setting('beams', flag='--paraphrase-beams')}, or try another translator."
        )
    return write_templates(rows, f"by way of {route.languages[1]}", path)


def _places(template: str) -> list[str]:
    """Return a template's distinct slots, such as [X] and {context}."""
    return list(dict.fromkeys(place[0] for place in PLACES.finditer(template)))


def _stand_ins(template: str) -> dict[str, str]:
    """Give each slot a letter that is no word of the template, the subject and object first."""
    taken = re.findall(r"\w+", PLACES.sub(" ", template))
    order = {SUBJECT: 0, QUESTION: 0, OBJECT: 1}
    places = sorted(_places(template), key=lambda place: order.get(place, 2))
    return dict(zip(places, (letter for letter in STAND_INS if letter not in taken), strict=False))


def _paraphrases(translator: BackTranslator, template: str) -> list[str]:
    """Return the template, and then its round trips that are new and keep every slot."""
    letters = _stand_ins(template)
    places = {letter: place for place, letter in letters.items()}
    pattern = rf"\b[{''.join(letters.values())}]\b"
    text = re.sub(r" (?=[.,]|'s)", "", PLACES.sub(lambda place: letters[place[0]], template))
    longest = max(MOST_WORDS + len(letters), 2 * len(words(text)))
    found = {"".join(text.split()): template}
    for trip in translator.round_trips([text])[text]:
        is_whole = sorted(re.findall(pattern, trip)) == sorted(re.findall(pattern, text))
        if is_whole and len(letters) < len(words(trip)) <= longest and not PLACES.search(trip):
            found.setdefault("".join(trip.split()), re.sub(pattern, lambda m: places[m[0]], trip))
    return list(found.values())
