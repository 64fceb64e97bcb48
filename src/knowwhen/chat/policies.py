"""Policies: what to do with an answer, given its confidence."""

import os
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import Literal

from knowwhen.calibrator.calibrator import Calibrator, manifest_of
from knowwhen.calibrator.verdicts import Verdict
from knowwhen.errors import InputError, check_range, look_up, setting, warn
from knowwhen.records.fields import parse_probability
from knowwhen.records.formats.text import read_lines
from knowwhen.storage.files import StrPath

Action = Literal["answered", "abstained", "escalated", "trimmed"]

MESSAGE = "I am not sure enough of the answer to give it."
MARK = "[unverified]"
PHRASES = {
    0.95: "I am almost certain of this.",
    0.8: "This is very likely right.",
    0.6: "This is probably right.",
    0.4: "This is about as likely to be wrong as right.",
    0.2: "This is probably wrong.",
    0.0: "This is very likely wrong.",
}
# For scores that only rank answers. None of these claims a chance of being right.
RANK_PHRASES = {
    0.6: "This scores high on a check that is not yet calibrated, so it may still be wrong.",
    0.4: "This scores in the middle on a check that is not yet calibrated.",
    0.0: "This scores low on a check that is not yet calibrated.",
}
POLICY_THRESHOLD = "the policy has a threshold of its own"
ESCALATED = "the answer is the stronger model's, which is not scored"
NOT_ESCALATED = "the answer is doubtful, and was not escalated"
UNSCORED = "the answer was not scored"
# Each policy, with the settings that only it uses.
POLICIES = {
    "annotate": (),
    "say": ("phrases",),
    "abstain": ("threshold",),
    "escalate": ("threshold", "escalate_to"),
    "mark": ("threshold", "phrases"),
    "trim": ("threshold",),
}
WITHHOLDING = ("abstain", "escalate", "trim")
BY_SENTENCE = ("mark", "trim")


class NoThresholdError(InputError):
    """A policy needs a certified threshold, and the calibrator has none."""


@dataclass(frozen=True)
class Policy:
    """What `wrap` does with an answer, given its confidence.

    Args:
        name: "annotate" leaves the answer as it is, and "say" adds its confidence in words.
            "abstain" puts a message in place of a doubtful answer, and "escalate" puts a
            stronger model's answer there. With a calibrator that has parts, "mark" puts
            "[unverified]" after each doubtful sentence, and "trim" drops those sentences.
        threshold: An answer, or for "mark" and "trim" a sentence, is doubtful below this
            confidence. By default the calibrator says which are. With a threshold here, no answer
            is guaranteed.
        message: What stands in place of an answer that is withheld.
        phrases: What to say from each confidence up, as a dict or as a file with lines like
            "0.8 This is very likely right." `{percent}` is filled in. For a calibrator that has
            seen no label, the default phrases state no probability, and `{percent}` is refused.
            For "mark", they follow each sentence in place of the usual mark.
        escalate_to: The stronger model.
        on_failure: "pass" or "withhold" an answer that cannot be scored. By default, the policies
            that withhold doubtful answers withhold these too.

    Attributes:
        phrases: A dict, also where a file was given.
        on_failure: "pass" or "withhold", also where it was left to the default.

    Raises:
        InputError: A setting is faulty, or belongs to another policy.

    Example:
        >>> knowwhen.Policy("abstain", message="Please ask a person.").on_failure
        'withhold'
        >>> knowwhen.Policy("say", phrases={0.6: "", 0: "Please check this."}).phrases
        {0.6: '', 0.0: 'Please check this.'}
    """

    name: str = "annotate"
    _: KW_ONLY
    threshold: float | None = None
    message: str | None = None
    phrases: Mapping[float, str] | StrPath | None = None
    escalate_to: str | None = None
    on_failure: str | None = None

    def __post_init__(self) -> None:
        used = look_up("policy", self.name, POLICIES)
        for name in ("threshold", "phrases", "escalate_to"):
            if getattr(self, name) is not None and name not in used:
                takers = " or ".join(policy for policy in POLICIES if name in POLICIES[policy])
                raise InputError(f"{setting(name)} is for {setting('policy')} {takers}. Add that.")
        if self.name == "escalate" and not self.escalate_to:
            raise InputError(
                f"{setting('policy', 'escalate')} needs the stronger model. "
                f"Give {setting('escalate_to')}."
            )
        check_range(setting("threshold"), self.threshold, 0, 1)
        on_failure = self.on_failure or ("withhold" if self.name in WITHHOLDING else "pass")
        look_up(f"{setting('on_failure')} setting", on_failure, dict.fromkeys(("pass", "withhold")))
        object.__setattr__(self, "on_failure", on_failure)
        if self.name == "say" or self.phrases is not None:
            object.__setattr__(self, "phrases", _read_phrases(self.phrases))


def may_withhold(policy: Policy) -> bool:
    """Tell whether a policy may keep an answer from the client, or change the middle of one."""
    return "threshold" in POLICIES[policy.name] or policy.on_failure == "withhold"


def check_fits(policy: Policy, calibrator: Calibrator) -> None:
    """Refuse a policy that the calibrator cannot serve, and warn if it forgoes the guarantee."""
    manifest = manifest_of(calibrator)
    calibrated, is_certified = manifest.calibrated, manifest.is_certified
    if policy.name in BY_SENTENCE:
        if manifest.parts is None:
            raise InputError(
                f"{setting('policy', policy.name)} works on sentences, which this calibrator does "
                f"not score. Fit it with {setting('parts')}."
            )
        calibrated, is_certified = manifest.parts.calibrated, manifest.certifies_trimming
    has_percent = any("{percent}" in words for words in _phrases_of(policy).values())
    if has_percent and not calibrated:
        raise InputError(
            f"{setting('phrases')} has {{percent}}, but this calibrator's scores are not yet "
            "probabilities. Remove it, or run `knowwhen certify` first."
        )
    if manifest.loss_guarantee and policy.name == "abstain" and policy.threshold is None:
        raise InputError(
            f"The calibrator was fitted with {setting('max_loss')}, which bounds no error rate "
            f"unless answers are escalated. Use {setting('policy', 'escalate')}, or fit with "
            f"{setting('max_risk')}."
        )
    if policy.name not in WITHHOLDING:
        return
    if is_certified and policy.threshold is not None:
        warn(
            f"With {setting('threshold')}, no answer is guaranteed. Leave it out to use the "
            "certified thresholds."
        )
    elif not is_certified and policy.threshold is None and policy.name == "trim":
        raise NoThresholdError(
            f"{setting('policy', 'trim')} needs a threshold for sentences, and the calibrator has "
            f"no certified one. Fit with a {setting('max_part_risk')} that can be met, or give a "
            f"{setting('threshold')} without a guarantee."
        )
    elif not is_certified and policy.threshold is None:
        cause = "has seen no label, so its scores are not yet probabilities. Run"
        if calibrated:
            cause = f"has no certified one. Fit with a {setting('max_risk')} that can be met, run"
        raise NoThresholdError(
            f"{setting('policy', policy.name)} needs a threshold, and the calibrator {cause} "
            f"`knowwhen certify`, or give a {setting('threshold')} without a guarantee."
        )


def under_policy(policy: Policy, verdict: Verdict) -> Verdict:
    """Return a verdict without its guarantee, if the policy does not go by its thresholds."""
    if policy.threshold is None:
        return verdict
    if policy.name in BY_SENTENCE:
        parts = (replace(p, doubtful=p.confidence < policy.threshold) for p in verdict.parts or ())
        verdict = replace(verdict, parts=tuple(parts), trimmed_answer=None)
    return replace(
        verdict, guaranteed=False, promised_risk=None, not_guaranteed_because=POLICY_THRESHOLD
    )


def action_for(policy: Policy, verdict: Verdict | None) -> Action:
    """Decide what becomes of an answer. One that could not be scored has no verdict."""
    if verdict is None:
        is_kept = policy.on_failure == "pass"
    elif policy.name not in WITHHOLDING or policy.name == "trim":  # That has a step of its own.
        is_kept = True
    elif policy.threshold is None:
        is_kept = verdict.decision == "answer"
    else:
        is_kept = verdict.confidence >= policy.threshold
    if is_kept:
        return "answered"
    return "escalated" if policy.escalate_to else "abstained"


def phrase_for(policy: Policy, confidence: float, *, calibrated: bool = True) -> str:
    """Return what a policy says after an answer of this confidence, which may be nothing."""
    phrases = _phrases_of(policy)
    if not calibrated and phrases == PHRASES:
        phrases = RANK_PHRASES
    words = phrases.get(max((low for low in phrases if low <= confidence), default=-1), "")
    # Rounding must not claim a certainty that no calibrator gives.
    return words.replace("{percent}", f"{min(max(confidence, 0.01), 0.99):.0%}")


def _phrases_of(policy: Policy) -> Mapping[float, str]:
    return policy.phrases if isinstance(policy.phrases, Mapping) else {}


def _read_phrases(given: Mapping[float, str] | StrPath | None) -> dict[float, str]:
    """Check the phrases of a dict or a file, and key them by their lowest confidence."""
    entries: list[tuple[str, object, object]] = []  # Each one's place, confidence and words.
    if given is None or isinstance(given, Mapping):
        entries += [("phrases", *pair) for pair in (PHRASES if given is None else given).items()]
    else:
        for row, line in enumerate(read_lines(given), start=1):
            if parts := line.split(None, 1):
                place = f"{os.fspath(given)}, line {row}"
                entries.append((place, parts[0].rstrip(":,"), "".join(parts[1:]).strip()))
    phrases: dict[float, str] = {}
    for place, lowest, words in entries:
        try:
            number = parse_probability(lowest)
        except ValueError:
            number = None
        if number is None or number in phrases or not isinstance(words, str):
            raise InputError(
                f"{place}: {lowest!r} is not a new confidence from 0 to 1, with its words. Write "
                "it like: 0.8 This is very likely right."
            )
        phrases[number] = words
    if not phrases:
        raise InputError(
            f"{setting('phrases')} is empty. Give lines like: 0.8 This is very likely right."
        )
    return phrases
