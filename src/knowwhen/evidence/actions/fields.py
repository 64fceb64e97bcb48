"""Cues for each field of a structured answer: a call's name or argument, or a value of JSON."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from statistics import fmean
from typing import Any

from knowwhen.evidence.actions.origins import (
    MOST_VALUES,
    Origin,
    identifier_roots,
    plain_values,
)
from knowwhen.evidence.actions.schemas import Violation, schema_at, violations
from knowwhen.evidence.cues import FAIR, STRONG, WEAK
from knowwhen.evidence.parsed import Cues, ParsedRecord
from knowwhen.records.actions import Tool, calls_in, shown
from knowwhen.records.structure import Field, fields_of, json_in
from knowwhen.text.words import words

REACH = 6  # In words: how near its key a value stands in the text that it is drawn from.
PLACEHOLDER = re.compile(
    r"(?i)^\W*(?:unknown|n/?a|none|null|string|todo|x{3,})?\W*$|^[<\[{].*[>\]}]$|example|your[ _]"
)

ORIGIN_DIRECTIONS = {
    "from_nowhere": -STRONG,
    **dict.fromkeys(("word_for_word", "key_is_near"), FAIR),
    **dict.fromkeys(("placeholder", "not_json"), -FAIR),
    "repeated": -WEAK,
}
SCHEMA_DIRECTIONS = {"breaks_schema": -STRONG, "unknown": -STRONG, "tool_fit": FAIR}
SAMPLE_DIRECTIONS = {"same": STRONG, "present": WEAK}


def origin_cues(parsed: ParsedRecord) -> Iterator[Cues]:
    """Measure for each field whether its value is in the request, in what came before, or not."""
    request, earlier = Origin(parsed.question), Origin(*parsed.earlier_texts)
    uses = Counter((field.call, shown(field.value)) for field in parsed.fields)
    for field in parsed.fields:
        if field.steps is None:
            said = identifier_roots(field.value)
            yield {
                "is_name": True,
                "name_in_request": len(said & request.roots) / max(len(said), 1),
            }
        else:
            yield _origin(field, request, earlier) | {
                "repeated": uses[field.call, shown(field.value)] > 1
            }


def _origin(field: Field, request: Origin, earlier: Origin) -> dict[str, float]:
    value, key = field.value, identifier_roots(field.key)
    cues: dict[str, float] = {
        "is_name": False,
        "not_json": not field.steps and isinstance(value, str),
        "is_number": isinstance(value, int | float) and not isinstance(value, bool),
        "is_list": isinstance(value, list),
        "is_flag": isinstance(value, bool),
        "is_empty": value in (None, "", [], {}),
        "depth": len(field.steps or ()),
        "key_in_request": len(key & request.roots) / max(len(key), 1),
    }
    given = (
        each for each in plain_values(value) if each not in (None, "") and type(each) is not bool
    )
    if values := list(islice(given, MOST_VALUES)):
        source = request if request.quotes(values[0]) else earlier
        before, after = source.around(values[0], REACH)
        cues |= {
            "in_request": fmean(map(request.share_of, values)),
            "from_nowhere": 1
            - fmean(max(request.share_of(v), earlier.share_of(v)) for v in values),
            "word_for_word": fmean(request.quotes(v) or earlier.quotes(v) for v in values),
            "key_is_near": not key.isdisjoint(identifier_roots(" ".join(before + after))),
            "words": math.log1p(len(words(shown(value)))),
            "placeholder": any(
                isinstance(v, str) and bool(PLACEHOLDER.search(v[:200])) for v in values
            ),
            "symbols": any(isinstance(v, str) and bool(re.search(r"[\^*=(/]", v)) for v in values),
        }
    return cues


def schema_cues(parsed: ParsedRecord) -> Iterator[Cues]:
    """Measure for each field how it fits its schema, and for a name how its tool fits."""
    tools = {tool.name: tool for tool in parsed.tools}
    schema_of: dict[int | None, object] = {None: parsed.schema}
    value_of: dict[int | None, object] = {None: json_in(parsed.given_answer)}
    for number, call in enumerate(parsed.tool_calls):
        schema_of[number] = tools[call.name].schema if call.name in tools else None
        value_of[number] = call.arguments
    broken = {
        call: violations(value_of[call], schema_of[call])
        for call in {f.call for f in parsed.fields}
    }
    asked, fits = identifier_roots(parsed.question), tool_fits(parsed)
    for field in parsed.fields:
        if field.steps is not None:
            yield _argument(field, schema_of[field.call], broken[field.call], asked)
        elif field.value in tools:
            yield {
                "unknown": False,
                "tool_fit": fits[field.value],
                "behind_best_tool": max(fits.values()) - fits[field.value],
                "broken_schema": broken[field.call] is None,
                "breaks_schema": any(not each.steps for each in broken[field.call] or ()),
                "left_out": _named_but_left_out(tools[field.value], value_of[field.call], asked),
            }
        else:
            yield {"unknown": True, "tool_fit": 0} if tools else {}


def _argument(
    field: Field, schema: object, broken: Sequence[Violation] | None, asked: frozenset[str]
) -> Cues:
    if not isinstance(schema, Mapping):
        return {}
    steps, value = field.steps or (), field.value
    own, required = schema_at(schema, steps)
    about = own or {}
    described = Origin(shown(about.get("description", "")), shown(about.get("enum", "")))
    meaning = identifier_roots(f"{field.key} {shown(about.get('description', ''))}")
    return {
        "unknown": own is None,
        "breaks_schema": any(each.steps[: len(steps)] == steps for each in broken or ()),
        "required": required,
        "is_default": "default" in about and about["default"] == value,
        "has_choices": "enum" in about,
        "in_description": described.share_of(value),
        "description_in_request": len(meaning & asked) / max(len(meaning), 1),
        "whole_for_a_real": _is_whole_for_a_real(value, about),
    }


def _is_whole_for_a_real(value: Any, schema: Mapping[str, Any]) -> bool:
    """Tell whether an integer stands where a real number is wanted, which typed tools refuse."""
    if isinstance(value, list) and isinstance(items := schema.get("items"), Mapping):
        return any(_is_whole_for_a_real(item, items) for item in value[:MOST_VALUES])
    return type(value) is int and schema.get("type") == "number"


def _named_but_left_out(tool: Tool, arguments: object, asked: frozenset[str]) -> float:
    """Return how fully the request names a parameter that the call does not give."""
    known = tool.schema.get("properties") if isinstance(tool.schema, Mapping) else None
    if not isinstance(known, Mapping) or not isinstance(arguments, Mapping):
        return 0
    absent = (identifier_roots(str(key)) for key in known if key not in arguments)
    return max((len(key & asked) / max(len(key), 1) for key in absent), default=0)


def tool_fits(parsed: ParsedRecord) -> dict[str, float]:
    """Return for each tool the share of its name and description that the request has."""
    asked = identifier_roots(parsed.question)

    def fit(text: str) -> float:
        said = identifier_roots(text)
        return len(said & asked) / max(len(said), 1)

    return {tool.name: (fit(tool.name) + fit(tool.description)) / 2 for tool in parsed.tools}


def structure_sample_cues(parsed: ParsedRecord) -> Iterator[Cues]:
    """Measure in how many samples each field has the same value, in whichever call of that name."""

    def entry(field: Field, names: Sequence[str]) -> tuple[object, str]:
        place = None if field.call is None else names[field.call], field.steps
        return place, " ".join(words(shown(field.value)))

    samples = []
    for text in parsed.samples:
        calls = (calls_in(text) or ()) if parsed.tool_calls else ()
        samples.append({entry(field, [c.name for c in calls]) for field in fields_of(calls, text)})
    places = [{place for place, _ in sample} for sample in samples]
    for field in parsed.fields:
        own = entry(field, [call.name for call in parsed.tool_calls])
        yield {
            "same": fmean(own in sample for sample in samples),
            "present": fmean(own[0] in sample for sample in places),
        }
