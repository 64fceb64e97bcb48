"""What the searches by gradient share: templates with free places, and the loss at the blank."""

from collections.abc import Sequence

import torch
from torch import Tensor

from knowwhen.errors import InputError
from knowwhen.generation.prompt_files import FREE, OBJECT, SLOT, SUBJECT, Prompt
from knowwhen.lab.probing import encoding
from knowwhen.lab.probing.cloze import Cloze, ClozeModel, Ids
from knowwhen.lab.probing.facts import Fact
from knowwhen.lab.probing.scoring import Scorer

FACTS_IN_A_STEP = 16

Example = tuple[Cloze, list[Ids]]  # With the tokens that are right at each blank.


def free_template(tokens: int) -> str:
    return " ".join([SUBJECT, *[FREE] * tokens, OBJECT, "."])


def with_free_tokens(model: ClozeModel, manual: Prompt, flag: str) -> tuple[str, list[int]]:
    """Return the template with a [T] in place of each token, and those tokens."""
    template = ""
    ids: list[int] = []
    for piece in SLOT.split(manual.template):
        if piece in (SUBJECT, OBJECT):
            template += piece
            continue
        tokens = model.tokens(piece.rstrip())
        ids += tokens
        template += " " * piece.startswith(" ") * bool(tokens) + " ".join([FREE] * len(tokens))
        template += " " * piece.endswith(" ")
    if not ids or not manual.is_readable:
        raise InputError(f"{manual.place}: the template has no words to start from. Give {flag}.")
    return template, ids


def example(scorer: Scorer, prompt: Prompt, fact: Fact) -> Example:
    """The object is put as the scorer would score it."""
    model, options = scorer.model, scorer.options(prompt, fact)
    if model.reader and options.are_phrases:
        word = options.words[options.right(fact)[0]]
        start, (end,) = encoding.sentences(model, prompt, fact, [word])
        return continuing(start, end)
    targets = options.targets(fact, encoding.is_spaced(prompt))
    return encoding.forward(model, prompt, fact, len(targets)), targets


def continuing(start: Ids, end: Ids) -> Example:
    blanks = range(len(start) - 1, len(start + end) - 1)
    return Cloze(start + end[:-1], tuple(blanks)), [(token,) for token in end]


def mean_loss(
    model: ClozeModel,
    examples: Sequence[Example],
    vectors: Tensor | None = None,
    wrapped: torch.nn.Module | None = None,
) -> Tensor:
    clozes, targets = zip(*examples, strict=True)
    states = model.states(clozes, vectors, wrapped).split_with_sizes(list(map(len, targets)))
    return -model.logprobs(states, targets).mean()


@torch.no_grad()
def right_logprobs(scorer: Scorer, prompts: Sequence[Prompt], facts: Sequence[Fact]) -> Tensor:
    """Score the right objects by template and fact. Such trials would only clog the cache."""
    examples = [example(scorer, own, fact) for own in prompts for fact in facts]
    clozes, targets = zip(*examples, strict=True)
    states = scorer.model.read(clozes, kept_as=None)
    return scorer.model.logprobs(states, targets).view(len(prompts), -1)
