"""Have a small model extract bookings from made-up letters, as JSON and as tool calls."""

import json
import random
from pathlib import Path

import knowwhen
from knowwhen.records.record import Row

EXTRACTOR, LETTERS = "HuggingFaceTB/SmolLM2-360M-Instruct", 320
NAMES = ("Ada", "Boris", "Chen", "Dalia", "Emeka", "Freya", "Goran", "Hana", "Ivo", "Jamal")
CITIES = ("Oslo", "Lima", "Cairo", "Porto", "Osaka", "Leeds", "Quito", "Perth", "Turin", "Accra")
WORDINGS = {
    "guest": (
        "Please book a room for {0}.",
        "This is {1}, writing on behalf of {0}, who needs a room.",
        "{1} cannot come, so the room is for {0}.",
    ),
    "city": (
        "The hotel should be in {0}.",
        "The trip goes from {1} to {0}.",
        "We had planned on {1}, but it will be {0}.",
    ),
    "nights": (
        "It is for {0} nights.",
        "Last time it was {1} nights, and this time it is {0}.",
        "We need {0} nights, starting in {1} weeks.",
    ),
    "price": (
        "We can pay {0} euros.",
        "The offer of {1} euros was too much, and we agreed on {0}.",
        "The room costs {0} euros, and the flight {1}.",
    ),
}
WEIGHTS = 4, 1, 1  # The plain wording is the commonest.
VALUES = {"guest": NAMES, "city": CITIES, "nights": range(2, 15), "price": range(60, 400)}
SCHEMA = {
    "type": "object",
    "properties": {
        name: {"type": "string" if name in ("guest", "city") else "integer"} for name in VALUES
    },
    "required": list(VALUES),
}
TEMPLATE = """{question}
Letter: A room for Mia in Rome, for 3 nights at 90 euros.
JSON: {"guest": "Mia", "city": "Rome", "nights": 3, "price": 90}
Letter: {context}
JSON:"""
TOOL = {"name": "book_room", "description": "Book a hotel room.", "parameters": SCHEMA}


def letter(rng: random.Random) -> Row:
    """Make up a booking. Some values stand beside another that could be mistaken for them."""
    pairs = {name: rng.sample(values, 2) for name, values in VALUES.items()}
    sentences = [
        rng.choices(WORDINGS[name], WEIGHTS)[0].format(*pair) for name, pair in pairs.items()
    ]
    rng.shuffle(sentences)
    return {
        "question": "Extract the guest, city, nights and price of the booking as JSON.",
        "context": " ".join(sentences),
        "response_format": SCHEMA,
        "references": [json.dumps({name: pair[0] for name, pair in pairs.items()})],
    }


def extracted(work: Path) -> list[Row]:
    """Return the model's JSON for each letter, graded."""
    rng = random.Random(0)
    letters = [letter(rng) for _ in range(LETTERS)]
    model = knowwhen.LocalModel(EXTRACTOR, chat=False)
    settings = {"template": TEMPLATE, "max_tokens": 40, "stop": ["\n"]}
    run = knowwhen.generate(letters, work / "bookings.jsonl", model=model, **settings)
    return knowwhen.grade(run.rows)


def as_call(row: Row) -> Row:
    """Return an extraction as a call of the booking tool, with the letter as the request."""
    right = {"name": TOOL["name"], "arguments": json.loads(row["references"][0])}
    return {
        "question": row["context"],
        "tools": [TOOL],
        "tool_calls": [{"name": TOOL["name"], "arguments": row["answer"]}],
        "references": [[right]],
        "correct": row["correct"],
    }
