"""The policies that work on sentences: `mark` and `trim`."""

from collections.abc import Sequence
from dataclasses import replace

from knowwhen.calibrator.parts import Part, trimmed_answer
from knowwhen.chat.policies import MARK, Policy, phrase_for


def trimmed(answer: str, parts: Sequence[Part], *, is_structured: bool) -> str:
    """Return what is left of an answer. JSON cannot lose a sentence, so it is all or nothing."""
    if is_structured:
        return "" if any(part.doubtful for part in parts) else answer
    return trimmed_answer(answer, parts)


def marked(policy: Policy, reply: str, answer: str, parts: Sequence[Part]) -> str:
    """Return a reply with a mark after each sentence of its answer that the policy marks."""
    shift, pieces, position = max(reply.rfind(answer), 0), [], 0
    for part in parts:
        words = MARK if part.doubtful else ""
        if policy.phrases is not None:
            words = phrase_for(policy, part.confidence)
        if words and part.end is not None:
            sentence, end = answer[part.start : part.end], shift + part.end
            if sentence.endswith("|"):  # The mark belongs in a table's last cell.
                end -= len(sentence) - len(sentence[:-1].rstrip())
            pieces += [
                reply[position:end],
                "\n" if sentence.endswith(("```", "~~~")) else " ",
                words,
            ]
            position = end
    return "".join([*pieces, reply[position:]])


def located_in(content: str, answer: str, parts: Sequence[Part]) -> list[Part]:
    """Return the parts that a client's text has, with offsets that count in that text."""
    located, position = [], max(content.rfind(answer), 0)
    for part in parts:
        sentence = answer[part.start : part.end].rstrip("| ")
        if part.path:
            located.append(part)
        elif (start := content.find(sentence, position)) >= 0:
            position = start + len(sentence)
            located.append(replace(part, start=start, end=position))
    return located
