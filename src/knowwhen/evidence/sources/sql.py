"""Cues in an SQL query, set against its question and the schema. No query is ever run."""

import logging
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise
from statistics import fmean
from typing import TYPE_CHECKING, Self

from rapidfuzz import fuzz

from knowwhen.evidence.actions.origins import Origin, identifier_roots, unused_shares
from knowwhen.evidence.cues import FAIR, STRONG, WEAK, CueSet, Topic
from knowwhen.evidence.parsed import Cues, ParsedRecord
from knowwhen.evidence.signals import FEWEST_ROWS_WITH_A_SIGNAL
from knowwhen.evidence.source import EvidenceSource, SourceSettings
from knowwhen.evidence.windows import roots
from knowwhen.records.structure import unfenced

if TYPE_CHECKING:
    from sqlglot.expressions import Expr

IS_SQL = re.compile(r"(?is)\(?\s*(?:select\b.{1,2000}?\bfrom\b|with\s+\w+.{0,200}?\bas\s*\()")
CREATES = re.compile(r"(?i)create\s+(?:table|view)\s+(?:if not exists\s+)?(?:\w+\.)?")
IDENTIFIER = re.compile(r"\w+")
LONGEST_QUERY = 10_000
DIALECTS = ("mysql", "postgres", "tsql")
# What a question's words ask for, and the kinds of syntax that would give it.
WISHES = {
    "count": (r"how many|number of|\bcount\b", ("Count",)),
    "average": (r"average|\bmean\b", ("Avg",)),
    "sum": (r"\btotal\b|\bsum\b", ("Sum", "Count")),
    "extreme": (r"\bmost\b|\w{3}est\b|least|maximum|minimum|\btop\b", ("Max", "Min", "Limit")),
    "grouping": (r"\beach\b|\bper\b|\bevery\b", ("Group",)),
    "order": (r"\border\b|sort|scending|alphabetic", ("Order",)),
    "distinct": (r"distinct|different|unique", ("Distinct", "Group")),
    "negation": (r"\bnot\b|\bno\b|never|without|n't|except", ("Not", "NEQ", "Except", "Is")),
    "both": (r"\bboth\b", ("Intersect", "Having", "Subquery")),
    "either": (r"\bor\b|either", ("Or", "Union", "In")),
}
COUNTED = ("Join", "Select", "Table", "Column", "Literal", "AggFunc", "Predicate", "Alias", "Star")
PRESENT = ("Group", "Having", "Order", "Limit", "Distinct", "SetOperation", "Like", "In", "Case")

QUERY_DIRECTIONS = {
    "unparsed": -STRONG,
    **dict.fromkeys(("Join", "Select", "wishes_unmet", "literals_from_nowhere"), -FAIR),
    **dict.fromkeys(("selected_unasked", "ungrouped", "unused_figures"), -WEAK),
}
SCHEMA_DIRECTIONS = {
    **dict.fromkeys(("unknown_tables", "unknown_columns", "misplaced_columns"), -STRONG),
    **dict.fromkeys(("named_but_unused", "needless_tables"), -WEAK),
}


def is_sql(answer: str) -> bool:
    return bool(IS_SQL.match(unfenced(answer)))


@lru_cache(maxsize=4)
def _parsed_query(answer: str) -> "Expr | None":
    import sqlglot

    logging.getLogger("sqlglot").setLevel(logging.ERROR)
    for dialect in DIALECTS if len(answer) <= LONGEST_QUERY and is_sql(answer) else ():
        with suppress(sqlglot.errors.SqlglotError, RecursionError):
            return sqlglot.parse_one(unfenced(answer), read=dialect)
    return None


def _found(query: "Expr", kind: str) -> list["Expr"]:
    from sqlglot import expressions

    return list(query.find_all(getattr(expressions, kind)))


def _names(nodes: Iterable["Expr"]) -> set[str]:
    return {node.name.lower() for node in nodes} - {"", "*"}


def query_cues(parsed: ParsedRecord) -> Cues:
    """Measure how complex a query is, and whether it does what the question's words ask for."""
    if (query := _parsed_query(parsed.given_answer)) is None:
        return {"unparsed": True}
    question, request = parsed.question.lower(), Origin(parsed.question)
    cues: dict[str, float] = {kind: math.log1p(len(_found(query, kind))) for kind in COUNTED}
    cues |= {kind: bool(_found(query, kind)) for kind in PRESENT}
    for wish, (words, kinds) in WISHES.items():
        is_wished, is_there = bool(re.search(words, question)), any(_found(query, k) for k in kinds)
        cues[f"{wish}_unmet"] = is_wished and not is_there
        cues[f"{wish}_unasked"] = not is_wished and bool(_found(query, kinds[0]))
    texts = [node.name for node in _found(query, "Literal") if node.name != "1"]
    return cues | {
        "unparsed": False,
        "wishes_unmet": sum(cues[f"{wish}_unmet"] for wish in WISHES),
        "literals_from_nowhere": math.log1p(sum(request.share_of(text) < 1 for text in texts)),
        "literals_recased": sum(request.quotes(t) and t not in parsed.question for t in texts) > 0,
        "outer_joins": sum(bool(join.args.get("side")) for join in _found(query, "Join")) > 0,
        "question_used": Origin(query.sql()).share_of(parsed.question),
        **_selection(query, parsed.question, request),
        **unused_shares(parsed.question, Origin(query.sql())),
    }


def _selection(query: "Expr", question: str, request: Origin) -> Cues:
    """Measure whether the columns that a query returns are those asked for, in their order."""
    select = next(iter(_found(query, "Select")), query)
    selected = select.expressions
    named = [" ".join(column.name for column in _found(each, "Column")) for each in selected]
    asked = roots(question)
    places = [
        next((n for n, root in enumerate(asked) if root in identifier_roots(text)), None)
        for text in named
    ]
    plain = [each for each in selected if not _found(each, "AggFunc")]
    grouped = _names(c for group in _found(select, "Group") for c in _found(group, "Column"))
    has_totals = len(plain) < len(selected)
    items = 1 + question.count(",") + question.replace(", and", ",").count(" and ")
    return {
        "selected": math.log1p(len(selected)),
        "selected_beyond_asked": min(max(len(selected) - items, -2), 2),
        "selected_unasked": min(sum(bool(t) and not request.share_of(t) for t in named), 3),
        "selected_asked": fmean([request.share_of(text) for text in named if text] or [1]),
        "out_of_order": any(a > b for a, b in pairwise(p for p in places if p is not None)),
        "totals_beside_columns": has_totals and bool(plain),
        "total_ranks_one_row": has_totals and bool(plain) and bool(select.args.get("limit")),
        "ungrouped": (has_totals or bool(grouped))
        and bool(_names(c for each in plain for c in _found(each, "Column")) - grouped),
    }


@lru_cache(maxsize=64)
def _tables(context: tuple[str, ...]) -> dict[str, frozenset[str]]:
    """Read tables and their columns from CREATE statements, or else from a line for each table."""
    text = "\n".join(context)
    stretches = CREATES.split(text)[1:] or text.splitlines()
    tables = {}
    for said in (IDENTIFIER.findall(stretch.lower()) for stretch in stretches):
        said = said[1:] if said[:1] == ["table"] else said
        if said:
            tables[said[0]] = frozenset(said[1:])
    return tables


def schema_cues(parsed: ParsedRecord) -> Cues:
    """Measure whether a query's tables and columns are in the schema, and belong together."""
    if (query := _parsed_query(parsed.given_answer)) is None:
        return {}
    tables, asked = _tables(parsed.context), identifier_roots(parsed.question)
    every = frozenset(tables).union(*tables.values())
    own = {
        node.alias.lower() for kind in ("Alias", "CTE", "Subquery") for node in _found(query, kind)
    }
    used = {node.alias_or_name.lower(): node.name.lower() for node in _found(query, "Table")}
    in_reach = frozenset[str]().union(*(tables.get(name, every) for name in used.values()))
    columns = [(c.text("table").lower(), c.name.lower()) for c in _found(query, "Column")]
    columns = [(table, name) for table, name in columns if name not in own and name != "*"]
    joined = [_found(join, "Column") for join in _found(query, "Join")]
    in_joins = {id(column) for pair in joined for column in pair}
    needed = {c.text("table").lower() for c in _found(query, "Column") if id(c) not in in_joins}
    said = identifier_roots(" ".join([*used.values(), *(name for _, name in columns)]))
    return {
        "unknown_tables": bool(set(used.values()) - own - every),
        "unknown_columns": any(name not in every for _, name in columns),
        "misplaced_columns": any(
            name not in tables.get(used.get(table, ""), in_reach) for table, name in columns
        ),
        "ambiguous_columns": any(
            not table and sum(name in tables.get(t, ()) for t in set(used.values())) > 1
            for table, name in columns
        ),
        "needless_tables": len(used.keys() - needed) if joined and "" not in needed else 0,
        "join_keys_alike": min(
            (
                fuzz.ratio(a.name.lower(), b.name.lower()) / 100
                for a, b, *_ in filter(_is_pair, joined)
            ),
            default=1,
        ),
        "named_but_unused": math.log1p(
            len(asked & identifier_roots(" ".join(sorted(every))) - said)
        ),
        "tables_unused": sum(
            identifier_roots(t) <= asked for t in tables.keys() - set(used.values())
        ),
        "used_but_unnamed": len(said - asked) / max(len(said), 1),
        "tables": math.log1p(len(tables)),
    }


def _is_pair(columns: Sequence["Expr"]) -> bool:
    return len(columns) > 1


class SqlSource(EvidenceSource):
    """Answers that are SQL queries."""

    name = "sql"
    cue_sets: Mapping[str, CueSet] = {
        "query": CueSet(
            Topic("how the query fits the question", direct=True), query_cues, QUERY_DIRECTIONS
        ),
        "query_schema": CueSet(
            Topic("how the query fits the schema", "context", direct=True),
            schema_cues,
            SCHEMA_DIRECTIONS,
        ),
    }

    @classmethod
    def set_up(cls, settings: SourceSettings, training: Sequence[ParsedRecord]) -> Self | None:
        queries = sum(is_sql(parsed.given_answer) for parsed in training)
        return cls() if queries >= FEWEST_ROWS_WITH_A_SIGNAL else None
