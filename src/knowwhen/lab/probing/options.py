"""What a blank may be filled with, in a model's tokens."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property

import torch
from torch import Tensor

from knowwhen.errors import InputError, count, warn
from knowwhen.lab.probing.cloze import ClozeModel, Ids
from knowwhen.lab.probing.facts import Fact
from knowwhen.text.words import STOP_WORDS


class Options:
    """Candidates of any length. Some tokenizers spell a word otherwise after a space."""

    are_phrases = True

    def __init__(self, model: ClozeModel, words: Sequence[str]) -> None:
        self.model, self.words = model, list(words)
        self._by_length: dict[bool, dict[int, tuple[Tensor, Tensor]]] = {}

    def tokens(self, word: str, is_spaced: bool) -> Ids:
        return self.model.tokens(" " * is_spaced + word) or (
            self.model.tokenizer.unk_token_id or 0,
        )

    def _key(self, word: str) -> Hashable:
        return word

    @cached_property
    def _positions(self) -> dict[Hashable, int]:
        return {self._key(word): number for number, word in enumerate(self.words)}

    def right(self, fact: Fact) -> list[int]:
        keys = map(self._key, fact.objects)
        return [self._positions[key] for key in keys if key in self._positions]

    def targets(self, fact: Fact, is_spaced: bool) -> list[Ids]:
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
                    torch.tensor(own, device=self.model.device),
                    torch.tensor([spelled[number] for number in own], device=self.model.device),
                )
                for length, own in groups.items()
            }
        return self._by_length[is_spaced]

    def scores(self, logprobs: Tensor, tokens: Tensor) -> Tensor:
        """From log-probabilities by fact, blank and token, give each option its tokens' mean."""
        each = [logprobs[:, blank].index_select(1, own) for blank, own in enumerate(tokens.T)]
        return torch.stack(each).mean(dim=0)


class Vocabulary(Options):
    """Words of one token each."""

    are_phrases = False

    def __init__(self, model: ClozeModel, given: Sequence[str]) -> None:
        tokenizer = model.tokenizer
        words = given or list(filter(_is_telling, map(str.strip, model.spellings)))
        model.remember([f" {word}" for word in words])
        special, single = set(tokenizer.all_special_ids), {}
        split = []
        for word in words:
            ids = model.tokens(f" {word}")
            if len(ids) != 1 or ids[0] in special:
                split.append(word)
            elif ids not in single or tokenizer.decode(ids).strip() == word:
                single[ids] = word
        if given and split:
            problem = f"{count(len(split), 'word')} of --vocab, such as {split[0]!r}, cannot be "
            problem += f"predicted, as {model.name} has no single token for them."
            if not single:
                raise InputError(f"{problem} Give the list as --candidates.")
            warn(f"{problem} To keep them, give the list as --candidates.")
        super().__init__(model, list(single.values()))

    def tokens(self, word: str, is_spaced: bool) -> Ids:
        ids = super().tokens(word, is_spaced)
        return ids if len(ids) == 1 else super().tokens(word, True)

    def _key(self, word: str) -> Hashable:
        return self.tokens(word, True)  # An uncased model is right with "paris".


class Classes(Options):
    """A class has the summed probability of its label tokens."""

    are_phrases = False

    def __init__(self, model: ClozeModel, labels: Mapping[str, Sequence[str]], place: str) -> None:
        super().__init__(model, sorted(labels))  # So that all templates share one order.
        self._ids = [tuple(_token(model, own, place) for own in labels[n]) for n in self.words]

    def targets(self, fact: Fact, is_spaced: bool) -> list[Ids]:
        return [tuple(token for number in self.right(fact) for token in self._ids[number])]

    def lengths(self, is_spaced: bool) -> dict[int, tuple[Tensor, Tensor]]:
        return {1: (torch.arange(len(self.words), device=self.model.device), torch.empty(0))}

    def scores(self, logprobs: Tensor, tokens: Tensor) -> Tensor:
        return torch.stack([logprobs[:, 0, list(own)].logsumexp(1) for own in self._ids], dim=1)


def _is_telling(word: str) -> bool:
    """A stop word is none at the start of a sentence either, but "US" is."""
    return any(map(str.isalnum, word)) and word[0].lower() + word[1:] not in STOP_WORDS


def _token(model: ClozeModel, word: str, place: str) -> int:
    ids = model.tokens(f" {word}")
    if len(ids) != 1 or ids[0] == model.tokenizer.unk_token_id:
        raise InputError(
            f"{place}: the label {word!r} is not one token of {model.name}. Use another word, or "
            "the model that the prompts were found on."
        )
    return ids[0]
