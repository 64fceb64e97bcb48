"""What to do with an answer, given its confidence."""

import os
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Literal

from knowwhen.calibrator.calibrator import Calibrator
from knowwhen.calibrator.verdicts import Verdict
from knowwhen.errors import InputError, check_range, flag_name, look_up, warn
from knowwhen.records.fields import parse_probability
from knowwhen.records.formats.text import read_lines
from knowwhen.storage.files import StrPath

Action = Literal["answered", "abstained", "escalated"]

MESSAGE = "I am not sure enough of the answer to give it."
PHRASES = {
    0.95: "I am almost certain of this.",
    0.8: "This is very likely right.",
    0.6: "This is probably right.",
    0.4: "This is about as likely to be wrong as right.",
    0.2: "This is probably wrong.",
    0.0: "This is very likely wrong.",
}
# Each policy, with the settings that only it uses.
POLICIES = {
    "annotate": (),
    "say": ("phrases",),
    "abstain": ("threshold",),
    "escalate": ("threshold", "escalate_to"),
}


@dataclass(frozen=True)
class Policy:
    """One of "annotate", "say", "abstain" and "escalate", with its settings.

    Args:
        threshold: Withhold answers below this confidence. By default, the certified one.
        message: What stands in place of an answer that is withheld.
        phrases: What to say from each confidence up, as a dict or a file. `{percent}` is filled in.
        escalate_to: The stronger model, at the same endpoint.
        on_failure: "pass" or "withhold" an answer that cannot be scored. By default, the policies
            that withhold doubtful answers withhold these too.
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
        for setting in ("threshold", "phrases", "escalate_to"):
            if getattr(self, setting) is not None and setting not in used:
                takers = " or ".join(name for name, own in POLICIES.items() if setting in own)
                raise InputError(f"{flag_name(setting)} is for --policy {takers}. Add that.")
        if self.name == "escalate" and not self.escalate_to:
            raise InputError("--policy escalate needs the stronger model. Give --escalate-to.")
        check_range("--threshold", self.threshold, 0, 1)
        on_failure = self.on_failure or ("withhold" if "threshold" in used else "pass")
        look_up("--on-failure setting", on_failure, dict.fromkeys(("pass", "withhold")))
        object.__setattr__(self, "on_failure", on_failure)
        if self.name == "say":
            object.__setattr__(self, "phrases", _checked(self.phrases))


def may_withhold(policy: Policy) -> bool:
    return "threshold" in POLICIES[policy.name] or policy.on_failure == "withhold"


def check_fits(policy: Policy, calibrator: Calibrator) -> None:
    if "threshold" not in POLICIES[policy.name]:
        return
    guarantee = calibrator.guarantee
    if not guarantee or not guarantee.is_certified:
        if policy.threshold is not None:
            return
        raise InputError(
            f"--policy {policy.name} needs a threshold, and the calibrator has no certified one. "
            "Fit with a --max-risk that can be met, or give a --threshold without a guarantee."
        )
    if policy.threshold not in (None, guarantee.threshold):
        certified = "each value's threshold"
        certified = certified if guarantee.by_value else f"a threshold of {guarantee.threshold:g}"
        warn(f"The guarantee is for {certified}, and not for this --threshold.")


def action_for(policy: Policy, verdict: Verdict | None) -> Action:
    """None is the verdict on an answer that could not be scored."""
    if verdict is None:
        is_kept = policy.on_failure == "pass"
    elif "threshold" not in POLICIES[policy.name]:
        is_kept = True
    elif policy.threshold is None:
        is_kept = verdict.decision == "answer"
    else:
        is_kept = verdict.confidence >= policy.threshold
    return "answered" if is_kept else "escalated" if policy.escalate_to else "abstained"


def phrase_for(policy: Policy, confidence: float) -> str:
    phrases = policy.phrases if isinstance(policy.phrases, Mapping) else {}
    words = phrases.get(max((low for low in phrases if low <= confidence), default=-1), "")
    # Rounding must not claim a certainty that no calibrator gives.
    return words.replace("{percent}", f"{min(max(confidence, 0.01), 0.99):.0%}")


def _checked(given: Mapping[float, str] | StrPath | None) -> dict[float, str]:
    pairs: list[tuple[str, object, object]]
    if given is None or isinstance(given, Mapping):
        pairs = [("phrases", *pair) for pair in (PHRASES if given is None else given).items()]
    else:
        pairs = []
        for row, line in enumerate(read_lines(given), start=1):
            if parts := line.split(None, 1):
                place = f"{os.fspath(given)}, line {row}"
                pairs.append((place, parts[0].rstrip(":,"), "".join(parts[1:]).strip()))
    phrases: dict[float, str] = {}
    for place, lowest, words in pairs:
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
        raise InputError("--phrases is empty. Give lines like: 0.8 This is very likely right.")
    return phrases
