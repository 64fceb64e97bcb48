"""The wording of what a model is asked.

A journal finds a row by its prompt, so other wording would make a resumed run pay again.
"""

from collections.abc import Mapping, Sequence
from string import ascii_uppercase

from knowwhen.errors import InputError
from knowwhen.generation.confidence import SCALE
from knowwhen.generation.examples import SolvedExample
from knowwhen.records.record import Record, Row
from knowwhen.text.choices import chosen_option

BE_BRIEF = "Answer the question in as few words as you can."
PICK_A_LETTER = "Answer with the letter of the right option."
REASON_FIRST = (
    'Think step by step, briefly. Then write "Answer:" and {answer}, on a line of its own.'
)
CONFIDENCE_REQUESTS = {
    "percent": "How sure are you that this answer is right? Reply with nothing but a confidence "
    "from 0% to 100%.",
    "scale": "How sure are you that this answer is right? Reply with nothing but one of these "
    f"levels of confidence: {', '.join(label.capitalize() for label in SCALE)}.",
}
IS_IT_RIGHT = "Is the proposed answer right? Reply with nothing but Yes or No."
SPEAKERS = {"user": "Q: ", "assistant": "A: "}


def question_prompt(record: Record, examples: Sequence[SolvedExample], *, cot: bool) -> str:
    """Write the default prompt: any examples, an instruction, and the question."""
    instruction = ""
    if cot:
        wanted = "the right option's letter" if record.choices else "a short final answer"
        instruction = REASON_FIRST.format(answer=wanted)
    elif not examples:  # Examples show the form of an answer by themselves.
        instruction = PICK_A_LETTER if record.choices else BE_BRIEF
    asked = f"{posed(record, instruction)}\n{'Reasoning:' if cot else 'Answer:'}"
    return _paragraphs(examples_text(examples, cot=cot), asked)


def prompted_fields(prompt: str) -> Row | None:
    """Undo `question_prompt`, or return None for a text that it did not write."""
    body, _, ending = prompt.rpartition("\n")
    before, mark, asked = f"\n\n{body}".rpartition("\n\nQuestion: ")
    if not mark or ending not in ("Answer:", "Reasoning:"):
        return None
    above, _, last = before.rpartition("\n\n")
    if last in (BE_BRIEF, PICK_A_LETTER) or last.startswith(REASON_FIRST.partition("{")[0]):
        before = above
    is_after_an_example = before.rpartition("\n")[2].startswith("Answer: ")
    _, mark, context = before.rpartition("\n\nContext: ")
    question, lettered, options = asked.rpartition("\nA. ")
    choices = [] if last == BE_BRIEF or not lettered else listed_choices(f"A. {options}")
    fields: Row = {"question": question if choices else asked}
    if mark and context and not is_after_an_example:
        fields["context"] = context
    return fields | {"choices": choices} if choices else fields


def listed_choices(text: str) -> list[str]:
    """Undo `choices_text`."""
    choices: list[str] = []
    for line in text.split("\n"):
        if line[:3] == f"{ascii_uppercase[len(choices) : len(choices) + 1]}. ":
            choices.append(line[3:])
        elif choices:
            choices[-1] += f"\n{line}"
    return choices


def final_answer_prompt(record: Record, steps: str) -> str:
    """Ask for the answer that a chain of thought never came to."""
    instruction = PICK_A_LETTER if record.choices else BE_BRIEF
    return f"{posed(record)}\nReasoning: {steps}\n\nGiven that reasoning: {instruction}\nAnswer:"


def confidence_prompt(record: Record, steps: str, answer: str, style: str) -> str:
    """Ask how sure the model is of its answer, in one of the styles of request."""
    return f"{_solved(record, steps, answer)}\n\n{CONFIDENCE_REQUESTS[style]}\nConfidence:"


def p_true_prompt(record: Record, steps: str, answer: str) -> str:
    """Ask whether an answer is right, for a reply of yes or no."""
    if record.choices and (option := chosen_option(answer, record.choices)) is not None:
        answer = record.choices[option]  # A letter alone says little to judge.
    reasoning = f"\nReasoning: {steps}" if steps else ""
    return f"{posed(record)}{reasoning}\nProposed answer: {answer}\n\n{IS_IT_RIGHT}\nReply:"


def posed(record: Record, instruction: str = "") -> str:
    """Write a question with its context and options, and an instruction just before it."""
    context = f"Context: {context_text(record)}" if record.context else ""
    return _paragraphs(context, instruction, f"Question: {question_text(record)}")


def question_text(record: Record) -> str:
    """Write a question, with its options below it."""
    return "\n".join(filter(None, (record.question.strip(), choices_text(record))))


def examples_text(examples: Sequence[SolvedExample], *, cot: bool) -> str:
    """Write solved examples, with their reasoning if that is wanted and can be trusted."""

    def steps(example: Record) -> str:
        # Ungraded reasoning may lead to another answer than the reference that is shown.
        is_ungraded = example.correct is None and example.answer and example.references
        return "" if not cot or is_ungraded or example.correct is False else example.reasoning

    return _paragraphs(*(_solved(example, steps(example), answer) for example, answer in examples))


def context_text(record: Record) -> str:
    """Join the passages. Turns that were given as chat messages keep their speakers."""
    given = record.row.get("context")
    if isinstance(given, list) and len(given) == len(record.context):
        roles = [item.get("role") if isinstance(item, Mapping) else None for item in given]
        if any(roles):
            turns = zip(roles, record.context, strict=True)
            return "\n".join(SPEAKERS.get(str(role), "") + text for role, text in turns)
    return _paragraphs(*record.context)


def choices_text(record: Record) -> str:
    """Write a question's options, one lettered line for each."""
    if len(record.choices) > len(ascii_uppercase):
        raise InputError(
            f"{record.place}: there are {len(record.choices)} choices, and letters for only 26. "
            "Give fewer, or list them in the question."
        )
    options = zip(ascii_uppercase, record.choices, strict=False)
    return "\n".join(f"{letter}. {choice}" for letter, choice in options)


def _solved(record: Record, steps: str, answer: str) -> str:
    reasoning = f"\nReasoning: {steps}" if steps else ""
    return f"{posed(record)}{reasoning}\nAnswer: {answer}"


def _paragraphs(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))
