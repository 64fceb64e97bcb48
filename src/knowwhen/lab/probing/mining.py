"""Find templates in sentences that hold a subject and its object (Jiang et al. 2020)."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import regex

from knowwhen.errors import InputError, check_extra, check_range, count, look_up, setting, warn
from knowwhen.generation.prompt_files import OBJECT, SLOT, SUBJECT, RelationPrompt
from knowwhen.lab import probing
from knowwhen.lab.probing.facts import Fact, is_plain_text, read_facts
from knowwhen.lab.probing.searching import Found, checked_output, write_templates
from knowwhen.records.fields import is_blank
from knowwhen.records.formats.text import read_lines
from knowwhen.records.sources import Source, placed_rows, source_name
from knowwhen.storage.files import StrPath, is_stream
from knowwhen.terminal.progress import progress
from knowwhen.text.words import STOP_WORDS, UNSPACED, sentences, words

MIDDLE, DEPENDENCY = "middle-words", "dependency-path"
METHODS = {"both": (MIDDLE, DEPENDENCY), MIDDLE: (MIDDLE,), DEPENDENCY: (DEPENDENCY,)}
MOST_WORDS = 10
LETTER = regex.compile(rf"(?V1)[[\p{{L}}\p{{N}}]--[{UNSPACED}]]")

CharacterRange = tuple[int, int]


@dataclass(frozen=True, slots=True)
class Mention:
    """A sentence, and where a fact's subject and object stand in it."""

    fact: Fact
    sentence: str
    subject: CharacterRange
    object: CharacterRange

    def template(self, start: int, end: int) -> str:
        """Return a stretch of the sentence that holds both, with slots in their places."""
        (first, slot), (second, other) = sorted([(self.subject, SUBJECT), (self.object, OBJECT)])
        before, after = self.sentence[start : first[0]], self.sentence[second[1] : end]
        between = self.sentence[first[1] : second[0]]
        return " ".join(f"{before}{slot}{between}{other}{after} .".split())


def mine_prompts(
    sentences: Source,
    output: StrPath,
    *,
    facts: Source | None = None,
    method: str = "both",
    parser: StrPath = probing.DEFAULT_PARSER,
    keep: int = probing.DEFAULT_TEMPLATES_KEPT,
    only: Sequence[str] = (),
) -> Found:
    """Find templates in sentences that state facts, and write each relation's most frequent.

    Args:
        sentences: Facts that each have a `sentence`, or any text in which to look for `facts`.
        output: The prompts file to write.
        facts: The facts to look for. Those of the `test` split are left out.
        method: `middle-words`, `dependency-path` or `both`.
        parser: The spaCy model that finds dependency paths, by name or folder.
        keep: The most templates for each relation.
        only: The relations to mine. By default, all.

    Returns:
        The templates, for `select_prompts` to weigh.

    Raises:
        InputError: A file or setting is unusable, the parser is missing, or no sentence gives a
            template.

    Example:
        >>> rows = [{"subject": "Dante", "object": "Italy", "sentence": "Dante lived in Italy."}]
        >>> knowwhen.mine_prompts(rows, "mined.jsonl", method="middle-words").rows[0]["template"]
        '[X] lived in [Y] .'
    """
    path = checked_output(output, [sentences, facts])
    methods = look_up("method", method, METHODS)
    check_range(setting("keep"), keep, 1, 10**6)
    if facts is None and is_plain_text(sentences) and not is_stream(Path(sentences)):
        raise InputError(
            f"{sentences} is plain text. Give the facts to look for in it as {setting('facts')}."
        )
    given = read_facts(sentences if facts is None else facts, only)
    if not (given := [fact for fact in given if fact.split != "test"]):
        raise InputError("Every fact is of the test split, which is not mined. Give others.")
    mentions = list(_in_rows(given) if facts is None else _in_corpus(given, sentences))
    found: dict[str, Iterator[str]] = {}
    if MIDDLE in methods:
        found[MIDDLE] = map(_middle_words, mentions)
    if DEPENDENCY in methods:
        found[DEPENDENCY] = _dependency_paths(mentions, _load_parser(parser))
    # A template counts once for each fact, however many sentences or methods give it.
    support: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    origins: dict[tuple[str, str], str] = {}
    for name, templates in found.items():
        for mention, template in zip(mentions, templates, strict=True):
            if _is_worth_keeping(template):
                support[mention.fact.relation][template].add(mention.fact.hash)
                origins.setdefault((mention.fact.relation, template), name)
    rows = []
    for relation, hashes in support.items():
        kept = sorted(hashes, key=lambda text: (-len(hashes[text]), len(text)))[:keep]
        seen = " ".join(sorted({name for template in kept for name in hashes[template]}))
        for template in kept:
            source, fitted_on = origins[relation, template], seen if template == kept[0] else ""
            prompt = RelationPrompt(relation=relation, template=template, source=source)
            rows.append(prompt.but(fitted_on=fitted_on).as_row() | {"facts": len(hashes[template])})
    if not rows:
        raise InputError(
            f"{source_name(sentences)} gives no template: no sentence has a subject and its object "
            f"with up to {MOST_WORDS} telling words between them. Give more text."
        )
    if bare := sorted({fact.relation for fact in given} - set(support)):
        warn(f"No template was found for {count(len(bare), 'relation')}, such as {bare[0]!r}.")
    return write_templates(rows, f"from {count(len(mentions), 'sentence')}", path)


def _is_worth_keeping(template: str) -> bool:
    """Tell whether a template is short, has each slot once, and has more than stop words."""
    wording = words(SLOT.sub(" ", template))
    has_its_slots = sorted(SLOT.findall(template)) == [SUBJECT, OBJECT]
    return has_its_slots and len(wording) <= MOST_WORDS and not STOP_WORDS.issuperset(wording)


def _in_rows(facts: Sequence[Fact]) -> Iterator[Mention]:
    """Find each fact in the `sentence` of its row."""
    missed = []
    for fact in facts:
        if is_blank(fact.row.get("sentence")):
            raise InputError(
                f"{fact.place}: there is no 'sentence'. Add one, or give your text as "
                f"{setting('sentences', flag='SENTENCES')} and this file as {setting('facts')}."
            )
        if mention := _mention(fact, str(fact.row["sentence"])):
            yield mention
        else:
            missed.append(fact)
    if missed:
        warn(
            f"{missed[0].place}: the sentence does not hold both the subject and the object. Such "
            f"rows are left out: {len(missed):,} of {len(facts):,}."
        )


def _in_corpus(facts: Sequence[Fact], corpus: Source) -> Iterator[Mention]:
    """Find facts in any text, by way of the longest word of each subject."""
    by_word = defaultdict(list)
    for fact in facts:
        by_word[max(words(fact.subject), key=len, default="")].append(fact)
    for sentence in chain.from_iterable(map(sentences, _texts(corpus))):
        for word in dict.fromkeys(words(sentence)):
            yield from filter(None, (_mention(fact, sentence) for fact in by_word.get(word, ())))


def _texts(corpus: Source) -> Iterator[str]:
    if is_plain_text(corpus):
        yield from read_lines(Path(corpus))
        return
    for place, row in placed_rows(corpus):
        cells = {str(name).strip().lower(): cell for name, cell in row.items()}
        if not isinstance(text := cells.get("sentence", cells.get("text")), str):
            raise InputError(f"{place}: there is no 'sentence' or 'text'. Add one, or use .txt.")
        yield text


def _mention(fact: Fact, sentence: str) -> Mention | None:
    """Return the subject and object where they stand closest together."""
    pairs = [
        (subject, target)
        for subject in _spans(fact.subject, sentence)
        for word in fact.objects
        for target in _spans(word, sentence)
        if subject[1] <= target[0] or target[1] <= subject[0]
    ]
    closest = min(pairs, key=lambda pair: max(pair)[0] - min(pair)[1], default=None)
    return Mention(fact, sentence, *closest) if closest else None


def _spans(name: str, sentence: str) -> Iterator[CharacterRange]:
    """Yield each place where a name stands as whole words."""
    start = -1
    while (start := sentence.find(name, start + 1)) >= 0:
        end = start + len(name)
        if not LETTER.search(sentence[max(start - 1, 0) : start] + sentence[end : end + 1]):
            yield start, end


def _middle_words(mention: Mention) -> str:
    """Keep only the words between the subject and the object."""
    return mention.template(len(mention.sentence), 0)


def _dependency_paths(mentions: Sequence[Mention], parser: Any) -> Iterator[str]:
    """Keep the stretch from the leftmost to the rightmost word on the path between the two."""
    parsed = parser.pipe(mention.sentence[: parser.max_length] for mention in mentions)
    with progress("Parsing", total=len(mentions), unit="sentences") as bar:
        for mention, sentence in zip(mentions, parsed, strict=True):
            bar.update()
            ends = [
                sentence.char_span(*span, alignment_mode="expand")
                for span in (mention.subject, mention.object)
            ]
            up, down = ([end.root, *end.root.ancestors] if end else [] for end in ends)
            if not (shared := [token for token in up if token in down]):
                yield ""  # The parser took them for two sentences.
                continue
            path = [token for token in (*up, *down) if token not in shared[1:]]
            yield mention.template(min(t.idx for t in path), max(t.idx + len(t) for t in path))


def _load_parser(name: StrPath) -> Any:
    check_extra("train", "Mining by dependency paths", "spacy")
    import spacy

    try:
        parser = spacy.load(str(name), exclude=["ner", "lemmatizer", "tagger", "attribute_ruler"])
    except (OSError, ValueError, ImportError, AttributeError):
        parser = None
    if parser is None or not parser.has_pipe("parser"):
        raise InputError(
            f"spaCy has no parser named {str(name)!r} here. Run `python -m spacy download "
            f"{probing.DEFAULT_PARSER}`, name a model's folder with {setting('parser')}, or use "
            f"{setting('method', MIDDLE)}."
        )
    return parser
