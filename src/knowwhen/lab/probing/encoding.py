"""A template and a fact as a model's tokens."""

from collections.abc import Sequence

from knowwhen.errors import InputError
from knowwhen.generation.prompt_files import (
    FREE,
    OBJECT,
    SLOT,
    SUBJECT,
    RelationPrompt,
    count_vectors,
)
from knowwhen.lab.probing.cloze import Cloze, ClozeModel, TokenTuple
from knowwhen.lab.probing.facts import Fact
from knowwhen.models.torch.likelihoods import LikelihoodModel


def is_spaced(prompt: RelationPrompt, slot: str = OBJECT) -> bool:
    """Tell whether a space comes before the slot, which changes how a word is tokenized."""
    return prompt.template.partition(slot)[0][-1:].isspace()


def spaced(text: str, has_space: bool) -> str:
    return f" {text}" if has_space else text


def forward(model: ClozeModel, prompt: RelationPrompt, fact: Fact, length: int = 1) -> Cloze:
    """Ask for the object: with so many masks, or by ending just before it."""
    return _cloze(model, prompt, fact, {SUBJECT: fact.subject}, length)


def backward(
    model: ClozeModel, prompt: RelationPrompt, fact: Fact, word: str
) -> tuple[Cloze, TokenTuple]:
    """Ask for the subject, with `word` as the object. Also return the subject's tokens."""
    subject = model.tokens(spaced(fact.subject, is_spaced(prompt, SUBJECT))) or model.tokens("?")
    return _cloze(model, prompt, fact, {OBJECT: word}, len(subject)), subject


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
