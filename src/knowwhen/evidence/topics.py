"""Topics, which group evidence for explanations, and those that several sources share."""

from collections.abc import Container
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Topic:
    """A kind of evidence: what explanations call it, and the signal that it needs, if any.

    Stored weights are laid out in one block for each distinct topic. So making two released topics
    equal, or one of them two, would shift the weights of saved calibrators with no error.
    """

    label: str
    needs: str | None = None
    direct: bool = False  # It speaks of correctness itself, so learners shrink it less.

    def is_known_from(self, signals: Container[str]) -> bool:
        """Tell whether a row with these signals has this kind of evidence."""
        return self.needs is None or self.needs in signals


QUESTION = Topic("the question's subject and wording")
ANSWER = Topic("the answer's subject and wording")
FIT = Topic("how the answer fits the question")
REASONING = Topic("the reasoning", "reasoning")
SUPPORT = Topic("support in the context", "context")
AGREEMENT = Topic("agreement with samples", "samples", direct=True)
