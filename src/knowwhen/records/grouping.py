"""Which rows belong together, and so are not independent evidence."""

from collections import Counter
from collections.abc import Hashable, Sequence

import numpy as np
from numpy.typing import NDArray

from knowwhen.records.fields import is_blank
from knowwhen.records.record import Record
from knowwhen.text.words import STOP_WORDS, words

FEWEST_USES_OF_A_TEMPLATE, SMALLEST_SHARE_OF_A_TEMPLATE = 20, 0.05


def group_numbers(records: Sequence[Record], group_by: str | None = None) -> NDArray[np.int64]:
    """Number the rows so that repeats of a question, and rows of one `group_by` value, match."""
    from scipy.sparse import coo_array  # Slow to load, and `check` groups nothing.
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


def _question_keys(records: Sequence[Record], *, in_conversations: bool) -> list[Hashable]:
    """Key each row by its question, and by its context and choices if the question says little.

    That goes for a template such as "Summarise the ticket", and for a follow-up such as "Why?".
    Either would otherwise chain most of a log into one group.
    """
    texts = (" ".join(words(record.question)) or record.question for record in records)
    whole = [(text, row.context, row.choices) for text, row in zip(texts, records, strict=True)]
    uses = Counter(asked for asked, _, _ in set(whole))
    many = max(FEWEST_USES_OF_A_TEMPLATE, SMALLEST_SHARE_OF_A_TEMPLATE * len(records))

    def says_little(asked: str) -> bool:
        is_follow_up = in_conversations and len(set(asked.split()) - STOP_WORDS) <= 1
        return is_follow_up or uses[asked] >= many

    return [key if says_little(key[0]) else key[0] for key in whole]
