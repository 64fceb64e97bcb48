"""Check a value against a JSON Schema, which may be broken or made to stall a validator."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import count, islice
from typing import Any

import regex

from knowwhen.records.structure import Steps, value_at

MOST_VIOLATIONS, MOST_REFERENCES, PATTERN_SECONDS = 50, 500, 0.05


@dataclass(frozen=True, slots=True)
class Violation:
    """A place where a value does not fit its schema, and the keyword that it breaks."""

    steps: Steps
    keyword: str


def violations(value: object, schema: object) -> list[Violation] | None:
    """List what is wrong with a value, or return None if the schema itself cannot be used."""
    import jsonschema
    import referencing

    standard, followed = jsonschema.Draft202012Validator, count()

    def reference(validator: Any, *arguments: Any) -> Iterator[Any]:
        if next(followed) > MOST_REFERENCES:
            raise RecursionError
        yield from standard.VALIDATORS["$ref"](validator, *arguments)

    def pattern(_: Any, wanted: str, text: object, __: object) -> Iterator[Any]:
        if isinstance(text, str) and not regex.search(wanted, text, timeout=PATTERN_SECONDS):
            yield jsonschema.ValidationError("no match")

    if not isinstance(schema, Mapping):
        return None
    kind = jsonschema.validators.extend(standard, {"$ref": reference, "pattern": pattern})
    try:
        # With an empty registry, a `$ref` to anywhere else fails, and is never fetched.
        errors = kind(_tamed(schema), registry=referencing.Registry()).iter_errors(value)
        return [
            Violation(tuple(e.absolute_path), str(e.validator))
            for e in islice(errors, MOST_VIOLATIONS)
        ]
    except Exception:  # A broken schema fails in any number of ways.
        return None


def _tamed(schema: Any) -> Any:
    """Remove the keywords that would get round the limits on references and patterns."""
    if isinstance(schema, list):
        return list(map(_tamed, schema))
    if not isinstance(schema, Mapping):
        return schema
    dropped = {
        "$schema",
        "$dynamicRef",
        "patternProperties",
        "unevaluatedProperties",
        "unevaluatedItems",
    }
    if "patternProperties" in schema:
        dropped.add("additionalProperties")
    return {key: _tamed(value) for key, value in schema.items() if key not in dropped}


def schema_at(schema: object, steps: Steps) -> tuple[Mapping[str, Any] | None, bool]:
    """Return the schema of a value inside another, if it has one, and whether it is required."""
    root, required = schema, False
    for step in steps:
        schema = _resolved(schema, root)
        listed, known = schema.get("required"), schema.get("properties")
        required = isinstance(listed, list) and step in listed
        if isinstance(step, int):
            schema = schema.get("items")
        else:
            schema = known.get(step) if isinstance(known, Mapping) else None
    return _resolved(schema, root) if isinstance(schema, Mapping) else None, required


def _resolved(schema: object, root: object) -> Mapping[str, Any]:
    """Follow one reference within the schema, as Pydantic writes for a nested model."""
    if isinstance(schema, Mapping) and str(target := schema.get("$ref")).startswith("#/"):
        schema = value_at(root, tuple(str(target).split("/")[1:]))
    return schema if isinstance(schema, Mapping) else {}
