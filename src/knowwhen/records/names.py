"""The names under which other people keep a record's fields."""

import re
from functools import lru_cache

from knowwhen.records.actions import ACTION_FIELDS
from knowwhen.records.fields import PARSERS

MESSAGES = "messages"
OF_FACTS = ("subject", "relation", "object", "text", "label", "sentence")
MAPPABLE = (*PARSERS, *sorted(ACTION_FIELDS), MESSAGES, *OF_FACTS)

_OTHER_NAMES = {
    "question": """prompt input query user_input user_query user_question user_message user_prompt
        customer_question customer_message instruction problem""",
    "answer": """response output prediction predicted completion generation reply actual_output
        model_answer model_output model_response predicted_answer generated_answer llm_answer
        llm_output llm_response bot_response bot_answer bot_reply bot_message chatbot_response
        chatbot_answer chatbot_reply assistant_response assistant_answer assistant_reply
        assistant_message ai_response ai_answer""",
    "references": """reference gold expected ground_truth ground_truths target targets answers
        expected_output expected_answer gold_answer gold_answers correct_answer reference_answer
        ideal""",
    "correct": "is_correct correctness passed",
    "context": """contexts retrieved_contexts retrieved_context retrieval_context passages passage
        documents""",
    "choices": "options",
    "reasoning": "chain_of_thought",
    "model": "model_name",
    "token_logprobs": "logprobs",
    "samples": "sampled_responses",
    MESSAGES: "conversation conversations chat",
}
# These may as well be a class, so they count only beside an answer, and if they hold only grades.
PERHAPS_CORRECT = ("label", "grade", "verdict", "pass")
# What a header in a file of facts, prompts or a classic task's examples may say.
_FURTHER_HEADERS = "template title weight source score split true_label predicted_label hypothesis"


@lru_cache(4096)
def key_of(column: object) -> str:
    """Return a name in a form in which 'Ground Truth', 'ground_truth' and 'groundTruth' match."""
    return re.sub(r"[\s_?:-]+", "", str(column).lower())


FIELD_BY_NAME = {key_of(name): name for name in (*PARSERS, MESSAGES)}
FIELD_OF = {
    key_of(other): name for name, others in _OTHER_NAMES.items() for other in others.split()
}
HEADERS = frozenset(map(key_of, (*MAPPABLE, *FIELD_OF, *_FURTHER_HEADERS.split())))


def field_of(column: object) -> str | None:
    """Return the field that a column's name stands for, if any."""
    key = key_of(column)
    return FIELD_BY_NAME.get(key) or FIELD_OF.get(key)
