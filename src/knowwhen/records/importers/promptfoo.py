"""What `promptfoo eval --output` writes as JSON or JSON Lines."""

import re
from collections.abc import Iterator
from typing import Any

from knowwhen.records.importers.log import Importer, ToolLog
from knowwhen.records.importers.messages import as_text, is_messages
from knowwhen.records.importers.payloads import (
    CONTEXT_KEYS,
    QUESTION_KEYS,
    asked,
    decoded,
    first_of,
    is_label,
    passages,
)
from knowwhen.records.importers.replies import reply_fields
from knowwhen.records.importers.scores import ScoredRow, labelled
from knowwhen.records.record import Row

VERDICT = "pass"
ERROR = 2  # As a `failureReason`. A failed assertion fills in `error` too.
# The assertions whose value is a whole accepted answer, and not a part, a pattern or a rubric.
REFERENCE_ASSERTIONS = ("equals", "similar", "factuality")
LONE_VARIABLE = re.compile(r"\{\{\s*(\w+)\s*\}\}")
STRIPPED = "[output stripped]"  # What PROMPTFOO_STRIP_RESPONSE_OUTPUT leaves.


def recognises(first: Row) -> bool:
    results = _results(first)
    result = results[0] if isinstance(results, list) and results else None
    if not isinstance(result, dict):
        return False
    return result.keys() >= {"success", "prompt", "provider"} and (
        "namedScores" in result or "testCase" in result
    )


def _results(line: Row) -> Any:
    results = line.get("results", [line])
    return results.get("results") if isinstance(results, dict) else results


def read(log: ToolLog) -> Iterator[Row]:
    return labelled(log, _answers(log), main=VERDICT)


def _answers(log: ToolLog) -> Iterator[ScoredRow]:
    for line in log.rows():
        for result in log.each(_results(line), "result") if "results" in line else [line]:
            response = result.get("response") or {}
            if response.get("error") or response.get("output") is None:
                log.skip("ended in an error")
            elif response["output"] == STRIPPED:
                log.skip("exported without the output")
            else:
                yield _record(result, response), _scores(result)


def _record(result: Row, response: Row) -> Row:
    test, provider = result.get("testCase") or {}, result["provider"]
    variables = result.get("vars") or test.get("vars") or {}
    checks = [each for each in test.get("assert") or [] if each.get("type") in REFERENCE_ASSERTIONS]
    values = [_filled(check.get("value"), variables) for check in checks]
    logprobs = {"token_logprobs": response.get("logProbs")}  # It keeps no token's text.
    return {
        "id": result.get("id"),
        **_question(variables, result["prompt"]["raw"]),
        **reply_fields(as_text(response["output"]), logprobs=logprobs),
        "references": [as_text(value) for value in values if _is_literal(value)],
        "model": provider.get("label") or provider.get("id"),
        "test_index": result.get("testIdx"),
        "prompt_index": result.get("promptIdx"),
        "description": test.get("description"),
    }


def _question(variables: Row, prompt: str) -> Row:
    """Return the question's variable, or the whole prompt if other variables are part of it."""
    question = first_of(variables, QUESTION_KEYS)
    asking = [
        name
        for name in variables
        if not (name in (*CONTEXT_KEYS, "answer") or is_label(name) or name.startswith("_"))
    ]
    if isinstance(question, str) and len(asking) == 1:
        return {"question": question, "context": passages(first_of(variables, CONTEXT_KEYS))}
    return asked(prompt) if is_messages(decoded(prompt)) else {"question": prompt}


def _filled(value: object, variables: Row) -> object:
    """Return the variable's value for a template such as {{answer}}, or else the value itself."""
    match = LONE_VARIABLE.fullmatch(value) if isinstance(value, str) else None
    return variables.get(match[1]) if match else value


def _is_literal(value: object) -> bool:
    if isinstance(value, str):
        return "{{" not in value and not value.startswith("file://")
    return isinstance(value, int | float)


def _scores(result: Row) -> Row:
    """Return a test's scores, or none if it had no assertions or its grader broke."""
    grading = result.get("gradingResult") or {}
    checks = [grading, *(grading.get("componentResults") or [])]
    is_broken = any((check.get("metadata") or {}).get("graderError") for check in checks)
    is_unchecked = not grading or grading.get("reason") == "No assertions"
    if is_broken or is_unchecked or result.get("failureReason") == ERROR:
        return {}
    overall = {VERDICT: result["success"], "score": result.get("score")}
    return overall | (result.get("namedScores") or {}) | {VERDICT: result["success"]}


IMPORTER = Importer("a promptfoo result file", recognises, read)
