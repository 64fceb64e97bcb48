"""Which rows belong together, and so are not independent evidence."""

from collections import Counter
from collections.abc import Hashable, Sequence

import numpy as np
from numpy.typing import NDArray

from knowwhen.records.boilerplate import possible_cores, without_boilerplate
from knowwhen.records.fields import is_blank
from knowwhen.records.record import Record
from knowwhen.records.typos import correct_typos
from knowwhen.records.wrappers import plain_form, without_wrappers
from knowwhen.text.words import STOP_WORDS

FEWEST_USES_OF_A_TEMPLATE, SMALLEST_SHARE_OF_A_TEMPLATE = 20, 0.05


def group_numbers(records: Sequence[Record], group_by: str | None = None) -> NDArray[np.int64]:
    """Number the rows so that repeats of a question, and rows of one `group_by` value, match.

    Near repeats count as repeats: see `bare_questions`.
    """
    from scipy.sparse import coo_array  # Slow to load, and scoring groups nothing.
    from scipy.sparse.csgraph import connected_components

    questions = _question_keys(records, in_conversations=bool(group_by))
    first_with: dict[Hashable, int] = {}
    links = [(number, number) for number in range(len(records))]
    for number, (record, question) in enumerate(zip(records, questions, strict=True)):
        if record.question:
            links.append((number, first_with.setdefault(question, number)))
        if group_by and not is_blank(value := record.row.get(group_by)):
            links.append((number, first_with.setdefault((group_by, str(value)), number)))
    starts, ends = np.array(links).T
    graph = coo_array((np.ones(len(links)), (starts, ends)), shape=(len(records), len(records)))
    return connected_components(graph, directed=False)[1].astype(np.int64)


def bare_questions(questions: Sequence[str]) -> list[str]:
    """Give each question of a log a key that it shares with its near repeats.

    The key is its plain words, without the wrappers at its ends and with typos corrected. Both are
    judged by the whole log, whose order does not matter.
    """
    rows_of = Counter(questions)
    unwrapped = {question: without_wrappers(question) for question in rows_of}
    cores = without_boilerplate(set(unwrapped.values()))
    plain = {core: plain_form(core) for core in set(cores.values())}
    bare = {question: plain[cores[text]] for question, text in unwrapped.items()}
    # If nearly all rows are "Ticket 17: is it closed?", the number is what they ask about.
    for text, wrappings in Counter(bare.values()).most_common(1):
        if wrappings >= max(FEWEST_USES_OF_A_TEMPLATE, len(bare) / 2):
            bare |= {asked: plain_form(asked) for asked, key in bare.items() if key == text}
    spelled = correct_typos(Counter(bare[question] for question in questions))
    return [spelled[bare[question]] for question in questions]


def possible_keys(question: str) -> set[str]:
    """Return the keys that `bare_questions` may have given this question in another log.

    They serve to look up one new row. A new typo is not found, since that takes the other's text.
    """
    unwrapped = without_wrappers(question)
    cores = {without_wrappers(core) for core in possible_cores(unwrapped) if core != unwrapped}
    return set(map(plain_form, {question, unwrapped, *cores}))


def _question_keys(records: Sequence[Record], *, in_conversations: bool) -> list[Hashable]:
    """Key each row by its question, and by its context and choices if the question says little.

    That goes for a template such as "Summarise the ticket", and for a follow-up such as "Why?".
    Either would otherwise chain most of a log into one group.
    """
    texts = bare_questions([record.question for record in records])
    whole = [(text, row.context, row.choices) for text, row in zip(texts, records, strict=True)]
    uses = Counter(asked for asked, _, _ in set(whole))
    many = max(FEWEST_USES_OF_A_TEMPLATE, SMALLEST_SHARE_OF_A_TEMPLATE * len(records))

    def says_little(asked: str) -> bool:
        is_follow_up = in_conversations and len(set(asked.split()) - STOP_WORDS) <= 1
        return is_follow_up or uses[asked] >= many

    return [key if says_little(key[0]) else key[0] for key in whole]
