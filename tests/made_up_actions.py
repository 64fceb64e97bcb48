"""Made-up tool calls, JSON, queries and runs, of which some are wrong in the usual ways."""

import json

import numpy as np
from marked_answers import name

BOOKING = {
    "type": "object",
    "properties": {"city": {"type": "string"}, "nights": {"type": "integer", "default": 1}},
    "required": ["city"],
}
TOOLS = [
    {
        "type": "function",
        "function": {"name": "book_hotel", "description": "Book a hotel.", "parameters": BOOKING},
    },
    {"type": "function", "function": {"name": "send_flowers", "parameters": {"type": "object"}}},
]


def call(city, nights, tool="book_hotel"):
    return {"name": tool, "arguments": {"city": city, "nights": nights}}


def booking(rng):
    """Return a request, its right call, and the call that was made."""
    city, nights, luck = name(rng), int(rng.integers(2, 30)), rng.random()
    made = call(name(rng) if luck < 0.15 else city, nights + 40 * (0.15 <= luck < 0.3))
    made["name"] = "send_flowers" if 0.3 <= luck < 0.35 else made["name"]
    return f"Book a hotel in {city} for {nights} nights.", call(city, nights), made


def call_row(rng):
    question, right, made = booking(rng)
    return {"question": question, "tools": TOOLS, "tool_calls": [made], "references": [right]}


def json_row(rng):
    text, right, made = booking(rng)
    return {
        "question": f"Extract the booking: {text}",
        "response_format": {"type": "json_schema", "json_schema": {"name": "b", "schema": BOOKING}},
        "answer": json.dumps(made["arguments"]),
        "references": right["arguments"],
    }


def sql_row(rng):
    table, column, other = (name(rng).lower() for _ in range(3))
    used = rng.choice([column, other, name(rng).lower()], p=[0.6, 0.2, 0.2])
    return {
        "question": f"What is the average {column} of a {table}?",
        "context": f"CREATE TABLE {table} (id INT, {column} INT);\nCREATE TABLE z ({other} INT);",
        "answer": f"```sql\nSELECT AVG({used}) FROM {table}\n```",
        "correct": bool(used == column),
    }


def run_row(rng):
    question, right, made = booking(rng)
    result = "Error: no rooms" if rng.random() < 0.2 else "Booked."
    steps = [{"role": "assistant", "tool_calls": [made]}, {"role": "tool", "content": result}]
    is_right = made == right and result == "Booked."
    return {
        "question": question,
        "steps": steps,
        "answer": "I have booked it.",
        "correct": is_right,
    }


def rows_of(make, size, seed):
    rng = np.random.default_rng(seed)
    return [make(rng) for _ in range(size)]
