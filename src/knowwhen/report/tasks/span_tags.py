"""The spans that a sentence's tags mark, in any of the BIO, BIOES, BMES and BILOU schemes."""

import re
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from knowwhen.errors import InputError
from knowwhen.records.system_files import Entry
from knowwhen.report.tasks.task import from_extra

TAG = re.compile(r"O|[BIESMLU](?:-.+)?")
AS_BIOES = str.maketrans("MLU", "IES")
OUTSIDE, NO_LABEL = "O", "_"


class Span(NamedTuple):
    sentence: int
    start: int
    end: int
    label: str


def read_spans(entries: Sequence[Entry], field: str) -> list[list[Span]]:
    """As in seqeval's default mode, a tag that does not continue a span starts one.

    Only seqeval's schemes are used: importing its metrics takes longer than a whole report.
    """
    scheme = from_extra("seqeval.scheme").IOBES

    @cache
    def step(before: str, tag: str) -> tuple[bool, str]:
        previous, token = (scheme(own[0].translate(AS_BIOES) + own[1:]) for own in (before, tag))
        return token.is_inside(previous), token.tag

    known, sentences = {OUTSIDE}, []
    for number, entry in enumerate(entries):
        spans: list[Span] = []
        before = OUTSIDE
        for at, tag in enumerate(entry[field]):
            if tag not in known and not TAG.fullmatch(tag):
                raise InputError(
                    f"{entry.place_of_token(at)}: {tag!r} marks no part of a span. Use O and tags "
                    "like B-PER and I-PER, or --task pos-tagging."
                )
            if tag != OUTSIDE:
                known.add(tag)
                continues, label = step(before, tag)
                spans.append(Span(number, spans.pop().start if continues else at, at + 1, label))
            before = tag
        sentences.append(spans)
    return sentences
