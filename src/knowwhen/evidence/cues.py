"""Cues, which are named numbers about an answer: their sets, topics and known directions.

A saved calibrator asks for its cues by name, so a cue's meaning must never change. To measure
something better, add a cue with a new name.
"""

from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, field

from knowwhen.evidence.parsed import Cues, ParsedRecord

# The sizes of known directions, in log-odds for one standard deviation of a cue. They are round
# figures, not fitted ones, and a few hundred labels that disagree overrule them.
STRONG, FAIR, WEAK = 0.2, 0.1, 0.05

CueName = tuple[str, str]  # The name of its set, and its name within the set.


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


@dataclass(frozen=True, slots=True)
class CueSet:
    """Cues that are measured together. Its topic gives their label and the signal they need."""

    topic: Topic
    measure: Callable[[ParsedRecord], Cues] | None = None  # None: the source measures it itself.
    # Which way a cue is known to point before any label is seen. Learners shrink towards these.
    directions: Mapping[str, float] = field(default_factory=dict)


# The topics that several sources share.
QUESTION = Topic("the question's subject and wording")
ANSWER = Topic("the answer's subject and wording")
FIT = Topic("how the answer fits the question")
REASONING = Topic("the reasoning", "reasoning")
SUPPORT = Topic("support in the context", "context")
DOCUMENTS = Topic("support in the documents", direct=True)
AGREEMENT = Topic("agreement with samples", "samples", direct=True)
