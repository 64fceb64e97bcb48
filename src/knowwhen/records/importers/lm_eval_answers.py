"""The question and the answer in one line of an lm-evaluation-harness log."""

import math
import re
from collections.abc import Callable
from itertools import takewhile
from string import ascii_uppercase
from typing import Any

from knowwhen.records.fields import unpack
from knowwhen.records.importers.messages import is_messages
from knowwhen.records.importers.payloads import QUESTION_KEYS, as_text, asked, decoded
from knowwhen.records.record import Row

# The harness logs no prediction, so it is rebuilt from a choice's log-likelihood, its text, and
# its log-likelihood without the question.
RANKINGS: dict[str | None, Callable[[float, str, float], float]] = {
    "acc": lambda logprob, text, alone: logprob,
    "acc_norm": lambda logprob, text, alone: logprob / len(text) if text else -math.inf,
    "acc_bytes": lambda logprob, text, alone: logprob / len(text.encode()) if text else -math.inf,
    "acc_mutual_info": lambda logprob, text, alone: logprob - alone,
}
DOC_QUESTIONS = (*QUESTION_KEYS, "goal", "sentence")
DOC_CONTEXTS = ("context", "passage", "article", "story", "support", "paragraph", "sentence")
CATEGORY = re.compile("[a-z]+")  # COPA's `question` is "cause" or "effect".


def _requests(line: Row) -> list[list[Any]]:
    """Newer versions number the requests and their arguments, where older ones list them."""
    given = line["arguments"]
    return list(map(_in_order, _in_order(given))) if isinstance(given, dict) else given


def _in_order(numbered: Row) -> list[Any]:
    """Go by the numbers, since `jq -S` and the like put arg_10 before arg_2."""
    return [numbered[key] for key in sorted(numbered, key=lambda key: (len(key), key))]


def is_multiple_choice(line: Row) -> bool:
    requests = _requests(line)
    return len(requests) > 1 and isinstance(requests[0][1], str)


def has_answer(line: Row) -> bool:
    first = _requests(line)[0]
    return is_multiple_choice(line) or (len(first) > 1 and isinstance(first[1], dict))


def fields(line: Row, metric: str | None) -> Row:
    """Return the record's fields, with the answer that the metric judged."""
    prompt = _prompt(_requests(line)[0][0])
    row = _question(line.get("doc") or {}, prompt)
    if not is_multiple_choice(line):
        return row | _generation(line, is_filtered=metric is not None)
    chosen = _choice(line, metric)
    letters = [text.strip("() ") for text in chosen["choices"]]
    if letters == list(ascii_uppercase[: len(letters)]):
        # The model was scored on letters, whose meaning is in the document or only in the prompt.
        is_known = len(row["choices"]) == len(chosen["choices"])
        return chosen | (row if is_known else {"question": prompt})
    # The order is the dataset's, and SciQ and TruthfulQA keep the right choice in a fixed place.
    return row | chosen | {"choices": sorted(chosen["choices"])}


def _prompt(given: Any) -> str:
    """With a chat template, API models log the messages as JSON, sometimes in a list of one."""
    given = given[0] if isinstance(given, list) and len(given) == 1 else given
    return asked(given).get("question", "") if is_messages(decoded(given)) else as_text(given)


def _question(doc: Row, prompt: str) -> Row:
    """Prefer the document's own fields to a prompt full of examples, if the model saw them."""

    def is_shown(text: object) -> bool:
        return isinstance(text, str) and bool(text.strip()) and text.strip() in prompt

    def shown(keys: tuple[str, ...]) -> list[str]:
        return [doc[key] for key in keys if is_shown(doc.get(key))]

    question = next((text for text in shown(DOC_QUESTIONS) if not CATEGORY.fullmatch(text)), None)
    context = [text for text in shown(DOC_CONTEXTS) if text != question] if question else []
    options = doc.get("choices", doc.get("options"))
    options = options.get("text") if isinstance(options, dict) else options
    choices = options if isinstance(options, list) and all(map(is_shown, options)) else []
    return {"question": question or prompt, "context": context, "choices": choices}


def _generation(line: Row, *, is_filtered: bool) -> Row:
    written = [as_text(text) for text in line["resps"][0]]
    answer = line["filtered_resps"][0] if is_filtered else written[0]
    while isinstance(answer, list):  # Filters that keep every repeat.
        answer = answer[0] if answer else ""
    answer = as_text(answer)
    # GSM8K's targets are worked solutions, of which the harness compares only the end.
    references = [text.rpartition("\n#### ")[2] for text in _targets(line)]
    is_whole = answer.strip() == written[0].strip()
    return {
        "answer": answer,
        "reasoning": written[0] if len(written) == 1 and not is_whole else None,
        "references": references,
        "samples": written[1:] if is_whole else None,
    }


def _targets(line: Row) -> list[str]:
    target = unpack(line.get("target"), "[")
    listed = target if isinstance(target, list) else [target]
    return [as_text(each) for each in listed if each not in (None, "")]


def _choice(line: Row, metric: str | None) -> Row:
    requests = _requests(line)
    logprobs = [float(response[0]) for response in line["filtered_resps"]]
    size = len(requests) // 2 if "acc_mutual_info" in line else len(requests)
    logprobs, alone = logprobs[:size], logprobs[size:] or [0.0] * size
    texts = [request[1] for request in requests[:size]]
    row: Row = {}
    if len({as_text(request[0]) for request in requests[:size]}) > 1 and len(set(texts)) == 1:
        texts, row = _openings([_prompt(request[0]) for request in requests[:size]], texts[0])
    elif all(text[:1].isspace() for text in texts):  # The delimiter is no part of a choice.
        texts = [text[1:] for text in texts]
    rank = RANKINGS.get(metric, RANKINGS["acc"])
    scores = [rank(*choice) for choice in zip(logprobs, texts, alone, strict=True)]
    best = scores.index(max(scores))
    references = [] if row else _right_choices(_targets(line), texts)
    return row | {
        "choices": texts,
        "answer": texts[best],
        "references": references,
        **_evidence(logprobs, scores, best),
    }


def _openings(prompts: list[str], ending: str) -> tuple[list[str], Row]:
    """In tasks such as WinoGrande, the choices end the prompts and the continuation is shared."""
    alike = takewhile(lambda letters: len(set(letters)) == 1, zip(*prompts, strict=False))
    shared = "".join(letters[0] for letters in alike)
    shared = shared[: max(shared.rfind(" "), shared.rfind("\n")) + 1]
    sentence = shared.rpartition("\n\n")[2]  # What comes before it is the examples.
    return [text[len(shared) :] for text in prompts], {"question": f"{sentence}_{ending}"}


def _right_choices(targets: list[str], texts: list[str]) -> list[str]:
    by_index = {str(index): text for index, text in enumerate(texts)}
    by_text = {text: text for text in texts}
    readings = [{way[t] for way in (by_index, by_text) if t in way} for t in targets]
    # A target is logged as text, so "2" among numeric choices could be either.
    return [each.pop() for each in readings] if all(len(each) == 1 for each in readings) else []


def _evidence(logprobs: list[float], scores: list[float], best: int) -> Row:
    if not any(logprobs) or not math.isfinite(max(logprobs)) or any(map(math.isnan, logprobs)):
        return {}
    weights = [math.exp(logprob - max(logprobs)) for logprob in logprobs]
    shares = [weight / sum(weights) for weight in weights]
    signals = {
        "choice_logprob": logprobs[best],
        "choice_margin": scores[best] - sorted(scores)[-2],
        "choice_entropy": -sum(share * math.log(share) for share in shares if share),
    }
    finite = {name: value for name, value in signals.items() if math.isfinite(value)}
    return {"answer_probability": shares[best], "signals": finite}
