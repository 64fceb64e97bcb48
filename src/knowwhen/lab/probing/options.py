"""What a blank may be filled with, in a model's tokens."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property

import torch
from torch import Tensor

from knowwhen.errors import InputError, count, setting, warn
from knowwhen.lab.probing.cloze import ClozeModel, TokenTuple
from knowwhen.lab.probing.encoding import spaced
from knowwhen.lab.probing.facts import Fact
from knowwhen.text.words import STOP_WORDS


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
            spelled = [self.tokens(word, is_spaced) for word in self.words]
            groups = defaultdict(list)
            for number, ids in enumerate(spelled):
                groups[len(ids)].append(number)
            self._by_length[is_spaced] = {
                length: (
                    torch.tensor(numbers, device=self.model.device),
                    torch.tensor([spelled[number] for number in numbers], device=self.model.device),
                )
                for length, numbers in groups.items()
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
