"""Every set of cues, under the name that saved calibrators know it by.

A saved calibrator asks for its cues by name, so a cue's meaning must never change. To measure
something better, add a cue with a new name.
"""

from collections.abc import Callable
from dataclasses import dataclass

from knowwhen.evidence import agreement, consensus, likelihood, reasoning, support, surface
from knowwhen.evidence.reading import Cues, Reading


@dataclass(frozen=True, slots=True)
class Topic:
    """A kind of evidence: what explanations call it, and the signal that it needs, if any."""

    label: str
    needs: str | None = None
    direct: bool = False  # It speaks of correctness itself, so learners shrink it less.


QUESTION = Topic("the question's subject and wording")
ANSWER = Topic("the answer's subject and wording")
FIT = Topic("how the answer fits the question")
REASONING = Topic("the reasoning", "reasoning")
SUPPORT = Topic("support in the context", "context")
AGREEMENT = Topic("agreement with samples", "samples", True)

CUE_SETS: dict[str, tuple[Topic, Callable[[Reading], Cues]]] = {
    "question": (QUESTION, surface.question_cues),
    "length": (Topic("the answer's length"), surface.length_cues),
    "hedging": (Topic("hedging or its absence"), surface.hedging_cues),
    "breakdown": (Topic("repetition or being cut off"), surface.breakdown_cues),
    "form": (FIT, surface.form_cues),
    "choice": (Topic("the choices", "choices"), surface.choice_cues),
    "reasoning": (REASONING, reasoning.reasoning_cues),
    "support": (SUPPORT, support.support_cues),
    "likelihood": (Topic("the model's likelihood", "likelihood", True), likelihood.likelihood_cues),
    "tokens": (Topic("the model's likelihood", "token_logprobs", True), likelihood.token_cues),
    "stated": (Topic("the stated confidence", "stated_confidence", True), likelihood.stated_cues),
    "agreement": (AGREEMENT, agreement.agreement_cues),
    "consensus": (AGREEMENT, consensus.consensus_cues),
}

# The texts whose words are counted and whose meaning is embedded.
TEXTS = {"question": QUESTION, "answer": ANSWER, "reasoning": REASONING}

# Cues that come from the encoder or the entailment model.
MODEL_TOPICS = {
    "question_rarity": QUESTION,
    "answer_rarity": ANSWER,
    "claim_rarity": ANSWER,
    "answer_closeness": FIT,
    "reasoning_closeness": REASONING,
    "context_closeness": SUPPORT,
    "context_entailment": SUPPORT,
    "sample_entailment": AGREEMENT,
}
