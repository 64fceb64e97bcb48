"""Cues in a sentence itself: its form, its place, its working and the likelihood of its tokens."""

import math
import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator

from knowwhen.evidence.cues import FAIR, STRONG, WEAK
from knowwhen.evidence.parsed import Cues, ParsedRecord
from knowwhen.evidence.sources.reasoning import CONCLUDES, CONVERSIONS, SUM, adds_up
from knowwhen.evidence.sources.surface import CONTRAST, ENDS_A_SENTENCE, HEDGE, NEGATION, YEAR
from knowwhen.evidence.statements import ABOUT_THE_SOURCES
from knowwhen.records.fields import as_json
from knowwhen.text.numbers import numbers
from knowwhen.text.refusals import mentions_refusal

AFTER_A_MARKER = re.compile(r"(?:^|\n)[^\n]{1,6}\Z")
LATEX_SIGNS = re.compile(r"\\(times|cdot|div)|\\[()\[\]]|\\(?=\$)")
DOUBTFUL_LOGPROB = -1.0

FORM_DIRECTIONS = {"figures": -WEAK, "names": -WEAK, "added": -WEAK, "leads_in": WEAK}
WORKING_DIRECTIONS = {"wrong_sum": -FAIR, "from_nowhere": -WEAK}
TOKEN_DIRECTIONS = {"mean": STRONG, "weakest": FAIR, "doubtful": -FAIR}


def form_cues(parsed: ParsedRecord) -> Iterator[Cues]:
    """Measure each sentence's length, style and place, and how much it adds."""
    claims, asked, earlier = parsed.sentence_claims, parsed.question_roots, set[str]()
    length = sum(len(claim.text) for claim in claims)
    for number, claim in enumerate(claims):
        sentence, lower, added = claim.sentence, claim.text.lower(), claim.roots - asked
        before = parsed.given_answer[max(sentence.start - 8, 0) : sentence.start]
        yield {
            "words": math.log1p(len(claim.words)),
            "added": math.log1p(len(added)),
            "names": math.log1p(len(claim.names - asked)),
            "figures": math.log1p(len(claim.figures - asked)),
            "has_year": bool(YEAR.search(lower)),
            "commas": math.log1p(lower.count(",")),
            "connectives": claim.share(len(claim.all_roots) - len(claim.content)),
            "echoes": claim.share(len(claim.roots & asked)),
            "question_covered": len(claim.roots & asked) / (len(asked) + 1),
            "repeats": len(added & earlier) / (len(added) + 1),
            "hedges": bool(HEDGE.search(lower)),
            "contrasts": bool(CONTRAST.search(lower)),
            "negates": bool(NEGATION.search(lower)),
            "refuses": mentions_refusal(claim.text),
            "about_the_sources": bool(ABOUT_THE_SOURCES.search(lower)),
            "concludes": bool(CONCLUDES.search(claim.text)),
            "leads_in": lower.rstrip("* ").endswith((":", "：")),
            "asks": lower.endswith(("?", "？", "؟")),
            "unfinished": not ENDS_A_SENTENCE.search(sentence.text[-20:]),
            "is_item": bool(AFTER_A_MARKER.search(before)),
            "first": number == 0,
            "last": number == len(claims) - 1,
            "position": math.log1p(number),
            "share_before": number / len(claims),
            "sentences": math.log(len(claims)),
            "answer_length": math.log1p(length),
        }
        earlier |= claim.roots


def working_cues(parsed: ParsedRecord) -> Iterator[Cues]:
    """Check each step's sums, and whether its figures come from the question or earlier steps."""
    given = set(map(abs, parsed.question_numbers))
    known = set(given)
    for claim in parsed.sentence_claims:
        used = set(map(abs, numbers(claim.text))) if claim.figures else set()
        cues = {
            "new_figures": math.log1p(len(used - known)),
            "given_figures": len(used & given) / (len(used) + 1),
        }
        if used and "=" in claim.text:
            operands = set(map(abs, numbers(claim.text.rpartition("=")[0]))) - CONVERSIONS
            cues["from_nowhere"] = math.log1p(sum(not {n, 100 * n} & known for n in operands))
            if sums := SUM.findall(LATEX_SIGNS.sub(_plain_sign, claim.text)):
                cues["wrong_sum"] = not all(adds_up(*parts) for parts in sums)
        known |= used
        yield cues


def _plain_sign(command: re.Match[str]) -> str:
    return {"times": "*", "cdot": "*", "div": "/"}.get(command[1], "")


def token_cues(parsed: ParsedRecord) -> Iterator[Cues]:
    """Sum up the log-probabilities of each sentence's own tokens."""
    return _of_tokens(parsed, ((c.sentence.start, c.sentence.end) for c in parsed.sentence_claims))


def field_token_cues(parsed: ParsedRecord) -> Iterator[Cues]:
    """Do the same for each value of a JSON answer. A call's fields share all its tokens."""
    text, position, spans = parsed.given_answer, 0, []
    for field in parsed.fields:
        if parsed.tool_calls or not field.steps:
            spans.append((0, len(text) + 1))
            continue
        key = f'"{field.key}"'
        position = text.index(key, position) + len(key) + 1 if key in text[position:] else position
        written = as_json(field.value)
        start = found if (found := text.find(written[:1], position)) >= 0 else position
        spans.append((start, start + len(written)))
    return _of_tokens(parsed, spans)


def _of_tokens(parsed: ParsedRecord, spans: Iterable[tuple[int, int]]) -> Iterator[Cues]:
    logprobs, offsets = parsed.token_logprobs, list(parsed.token_offsets)
    if len(offsets) != len(logprobs):  # Their places are unknown, so they are spread evenly.
        offsets = [n * len(parsed.given_answer) // len(logprobs) for n in range(len(logprobs))]
    for start, end in spans:
        # A token may begin with the space before its part.
        first = min(bisect_left(offsets, start - 1), len(logprobs) - 1)
        own = logprobs[first : max(bisect_left(offsets, end), first + 1)]
        yield {
            "mean": math.exp(sum(own) / len(own)),
            "weakest": -math.log1p(-min(own)),
            "total": -math.log1p(-sum(own)),
            "doubtful": math.log1p(sum(logprob < DOUBTFUL_LOGPROB for logprob in own)),
        }
