"""The loss at the blank of a template with free tokens, which the searches by gradient lower."""

from collections.abc import Sequence

import torch
from torch import Tensor

from knowwhen.errors import InputError, setting
from knowwhen.generation.prompt_files import FREE, OBJECT, SLOT, SUBJECT, RelationPrompt
from knowwhen.lab.probing import encoding
from knowwhen.lab.probing.cloze import Cloze, ClozeModel, TokenTuple
from knowwhen.lab.probing.facts import Fact
from knowwhen.lab.probing.scoring import ClozeProber

FACTS_IN_A_STEP = 16

ClozeExample = tuple[Cloze, list[TokenTuple]]  # With the tokens that are right at each blank.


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
            template += encoding.spaced(" ".join([FREE] * len(tokens)), piece.startswith(" "))
        if piece.endswith(" "):
            template += " "
    if not ids or not manual.is_readable:
        remedy = f"Give {setting(argument)}."
        raise InputError(f"{manual.place}: the template has no words to start from. {remedy}")
    return template, ids


def example_for(prober: ClozeProber, prompt: RelationPrompt, fact: Fact) -> ClozeExample:
    """Make a training example that poses the object just as the prober would score it."""
    model, options = prober.model, prober.options(prompt, fact)
    if model.reader and options.are_phrases:
        word = options.words[options.right(fact)[0]]
        start, (end,) = encoding.sentences(model, prompt, fact, [word])
        return continuing(start, end)
    targets = options.targets(fact, encoding.is_spaced(prompt))
    return encoding.forward(model, prompt, fact, len(targets)), targets


def continuing(start: TokenTuple, end: TokenTuple) -> ClozeExample:
    """Make the example in which a causal model reads `start`, and is to write `end`."""
    blanks = range(len(start) - 1, len(start + end) - 1)
    return Cloze(start + end[:-1], tuple(blanks)), [(token,) for token in end]


def mean_loss(
    model: ClozeModel,
    examples: Sequence[ClozeExample],
    vectors: Tensor | None = None,
    wrapped: torch.nn.Module | None = None,
) -> Tensor:
    """Return the mean negative log-probability of the right tokens."""
    clozes, targets = zip(*examples, strict=True)
    states = model.states(clozes, vectors, wrapped).split_with_sizes(list(map(len, targets)))
    return -model.logprobs(states, targets).mean()


@torch.no_grad()
def right_logprobs(
    prober: ClozeProber, prompts: Sequence[RelationPrompt], facts: Sequence[Fact]
) -> Tensor:
    """Score the right objects by template and fact, uncached, as few trials come again."""
    examples = [example_for(prober, prompt, fact) for prompt in prompts for fact in facts]
    clozes, targets = zip(*examples, strict=True)
    states = prober.model.read(clozes, cached_as=None)
    return prober.model.logprobs(states, targets).view(len(prompts), -1)
