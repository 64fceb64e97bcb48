"""A template with a fact in it, and the options for its blank, as a model's tokens."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property, partial

import torch
from torch import Tensor

from knowwhen.errors import InputError, count, setting, warn
from knowwhen.generation.prompt_files import (
    FREE,
    OBJECT,
    SLOT,
    SUBJECT,
    RelationPrompt,
    count_vectors,
)
from knowwhen.lab.probing.cloze import Cloze, ClozeExample, ClozeModel, TokenTuple
from knowwhen.lab.probing.facts import Fact
from knowwhen.models.torch.likelihoods import LikelihoodModel
from knowwhen.text.words import STOP_WORDS


def is_spaced(prompt: RelationPrompt, slot: str = OBJECT) -> bool:
    """Tell whether a space comes before the slot, which changes how a word is tokenized."""
    return prompt.template.partition(slot)[0][-1:].isspace()


def spaced(text: str, has_space: bool) -> str:
    return f" {text}" if has_space else text


def forward(model: ClozeModel, prompt: RelationPrompt, fact: Fact, length: int = 1) -> Cloze:
    """Ask for the object: with so many masks, or by ending just before it."""
    return _cloze(model, prompt, fact, {SUBJECT: fact.subject}, length)


def backward(model: ClozeModel, prompt: RelationPrompt, fact: Fact, word: str) -> ClozeExample:
    """Ask for the subject, with `word` as the object."""
    subject = model.tokens(spaced(fact.subject, is_spaced(prompt, SUBJECT))) or model.tokens("?")
    cloze = _cloze(model, prompt, fact, {OBJECT: word}, len(subject))
    return cloze, [(token,) for token in subject]


def sentences(
    model: ClozeModel, prompt: RelationPrompt, fact: Fact, words: Sequence[str]
) -> tuple[TokenTuple, list[TokenTuple]]:
    """Return what a causal model reads before the object, and the rest with each word as that."""
    start = forward(model, prompt, fact).ids
    rest = prompt.template.partition(OBJECT)[2].replace(SUBJECT, fact.subject)
    ends = [model.tokens(spaced(word + rest, is_spaced(prompt))) for word in words]
    check_fits(model, count_vectors(prompt.prefix) + len(start) + max(map(len, ends)), fact)
    return start, ends


def _cloze(
    model: ClozeModel, prompt: RelationPrompt, fact: Fact, texts: dict[str, str], length: int
) -> Cloze:
    """Fill the slots that are in `texts`, and put a blank of `length` tokens in the other."""
    ids, text = list(model.opening), ""
    blanks: list[int] = []
    free: list[int] = []
    triggers, mask = iter(prompt.triggers), model.tokenizer.mask_token_id
    for piece in SLOT.split(prompt.template):
        if piece in texts or piece not in (SUBJECT, OBJECT, FREE):
            text += texts.get(piece, piece)
            continue
        ids += model.tokens(text.rstrip())  # The space belongs to the token that comes next.
        text = ""
        if piece == FREE and prompt.vectors:
            free.append(len(ids))
            ids.append(mask)
        elif piece == FREE:
            ids.append(model.tokenizer.convert_tokens_to_ids(next(triggers)))
        elif model.reader:
            ids = ids or [model.tokenizer.bos_token_id or model.reader.end]
            blanks.append(len(ids) - 1)
            break
        else:
            blanks += range(len(ids), len(ids) + length)
            ids += [mask] * length
    ids += (*model.tokens(text), *model.closing)
    check_fits(model, count_vectors(prompt.prefix) + len(ids), fact)
    return Cloze(tuple(ids), tuple(blanks), tuple(free))


def check_fits(model: ClozeModel | LikelihoodModel, length: int, fact: Fact) -> None:
    """Refuse a fact whose prompt is longer than the model's window."""
    if length > model.window:
        raise InputError(
            f"{fact.place}: with its template this row has {length:,} tokens, and {model.name} "
            f"reads {model.window:,}. Shorten it, or leave it out."
        )


def continuing(start: TokenTuple, end: TokenTuple) -> ClozeExample:
    """Make the example in which a causal model reads `start`, and is to write `end`."""
    blanks = range(len(start) - 1, len(start + end) - 1)
    return Cloze(start + end[:-1], tuple(blanks)), [(token,) for token in end]


def free_template(tokens: int) -> str:
    return " ".join([SUBJECT, *[FREE] * tokens, OBJECT, "."])


def with_free_tokens(
    model: ClozeModel, manual: RelationPrompt, argument: str
) -> tuple[str, list[int]]:
    """Return the template with a [T] in place of each token, and those tokens.

    `argument` is the setting that starts a search without a template.
    """
    template = ""
    ids: list[int] = []
    for piece in SLOT.split(manual.template):
        if piece in (SUBJECT, OBJECT):
            template += piece
            continue
        tokens = model.tokens(piece.rstrip())
        ids += tokens
        if tokens:
            template += spaced(" ".join([FREE] * len(tokens)), piece.startswith(" "))
        if piece.endswith(" "):
            template += " "
    if not ids or not manual.is_readable:
        remedy = f"Give {setting(argument)}."
        raise InputError(f"{manual.place}: the template has no words to start from. {remedy}")
    return template, ids


class Options:
    """The candidates for a blank, which may be of any length."""

    are_phrases = True  # Whether an option may have several tokens.

    def __init__(self, model: ClozeModel, words: Sequence[str]) -> None:
        self.model, self.words = model, list(words)
        self._by_length: dict[bool, dict[int, tuple[Tensor, Tensor]]] = {}

    def tokens(self, word: str, is_spaced: bool) -> TokenTuple:
        unknown = self.model.tokenizer.unk_token_id or 0
        return self.model.tokens(spaced(word, is_spaced)) or (unknown,)

    def _key(self, word: str) -> Hashable:
        return word

    @cached_property
    def _positions(self) -> dict[Hashable, int]:
        return {self._key(word): number for number, word in enumerate(self.words)}

    def right(self, fact: Fact) -> list[int]:
        """Return the positions of the fact's objects among the options."""
        keys = map(self._key, fact.objects)
        return [self._positions[key] for key in keys if key in self._positions]

    def targets(self, fact: Fact, is_spaced: bool) -> list[TokenTuple]:
        """Return, for each blank of the right answer, the tokens that are right there."""
        return [(token,) for token in self.tokens(self.words[self.right(fact)[0]], is_spaced)]

    def lengths(self, is_spaced: bool) -> dict[int, tuple[Tensor, Tensor]]:
        """Return the options of each length: their positions, and their tokens."""
        if is_spaced not in self._by_length:
            groups: dict[int, dict[int, TokenTuple]] = defaultdict(dict)
            for number, word in enumerate(self.words):
                ids = self.tokens(word, is_spaced)
                groups[len(ids)][number] = ids
            tensor = partial(torch.tensor, device=self.model.device)
            self._by_length[is_spaced] = {
                length: (tensor(list(group)), tensor(list(group.values())))
                for length, group in groups.items()
            }
        return self._by_length[is_spaced]

    def scores(self, logprobs: Tensor, tokens: Tensor) -> Tensor:
        """From log-probabilities by fact, blank and token, give each option its tokens' mean."""
        each = [logprobs[:, blank].index_select(1, ids) for blank, ids in enumerate(tokens.T)]
        return torch.stack(each).mean(dim=0)


class Vocabulary(Options):
    """Options of one token each: the words given, or all the content words of the model."""

    are_phrases = False

    def __init__(self, model: ClozeModel, given: Sequence[str]) -> None:
        tokenizer = model.tokenizer
        words = given or list(filter(_is_content_word, map(str.strip, model.spellings)))
        model.tokenize_ahead([f" {word}" for word in words])
        special, single = set(tokenizer.all_special_ids), {}
        split = []
        for word in words:
            ids = model.tokens(f" {word}")
            if len(ids) != 1 or ids[0] in special:
                split.append(word)
            elif ids not in single or tokenizer.decode(ids).strip() == word:
                single[ids] = word
        if given and split:
            problem = f"{count(len(split), 'word')} of {setting('vocab')}, such as {split[0]!r}, "
            problem += f"cannot be predicted, as {model.name} has no single token for them."
            if not single:
                raise InputError(f"{problem} Give the list as {setting('candidates')}.")
            warn(f"{problem} To keep them, give the list as {setting('candidates')}.")
        super().__init__(model, list(single.values()))

    def tokens(self, word: str, is_spaced: bool) -> TokenTuple:
        ids = super().tokens(word, is_spaced)
        return ids if len(ids) == 1 else super().tokens(word, True)

    def _key(self, word: str) -> Hashable:
        return self.tokens(word, True)  # An uncased model is right with "paris".


class Classes(Options):
    """Classes as options. Each has the summed probability of its label tokens."""

    are_phrases = False

    def __init__(self, model: ClozeModel, labels: Mapping[str, Sequence[str]], place: str) -> None:
        super().__init__(model, sorted(labels))  # So that all templates share one order.
        self._ids = [[_token(model, word, place) for word in labels[name]] for name in self.words]

    def targets(self, fact: Fact, is_spaced: bool) -> list[TokenTuple]:
        return [tuple(token for number in self.right(fact) for token in self._ids[number])]

    def lengths(self, is_spaced: bool) -> dict[int, tuple[Tensor, Tensor]]:
        return {1: (torch.arange(len(self.words), device=self.model.device), torch.empty(0))}

    def scores(self, logprobs: Tensor, tokens: Tensor) -> Tensor:
        return torch.stack([logprobs[:, 0, ids].logsumexp(1) for ids in self._ids], dim=1)


def _is_content_word(word: str) -> bool:
    """Tell whether a token is a word and no stop word. "The" is a stop word, but "US" is not."""
    return any(map(str.isalnum, word)) and word[0].lower() + word[1:] not in STOP_WORDS


def _token(model: ClozeModel, word: str, place: str) -> int:
    """Return the one token of a label word."""
    ids = model.tokens(f" {word}")
    if len(ids) != 1 or ids[0] == model.tokenizer.unk_token_id:
        raise InputError(
            f"{place}: the label {word!r} is not one token of {model.name}. Use another word, or "
            "the model that the prompts were found on."
        )
    return ids[0]
