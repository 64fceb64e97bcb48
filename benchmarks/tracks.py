"""What each track lets a calibrator see."""

from knowwhen.records.record import Row

TEXT = {"question", "context", "choices", "answer", "reasoning", "model"}
SIGNALS = {"token_logprobs", "answer_probability", "stated_confidence"}
# The fields that a track shows, and those of which a log needs one to take part.
TRACKS = {
    "text": (TEXT, {"answer"}),
    "signals": (TEXT | SIGNALS, SIGNALS),
    "samples": (TEXT | SIGNALS | {"samples"}, {"samples"}),
    "passages": (TEXT, {"context"}),
}


def only(fields: set[str], rows: list[Row]) -> list[Row]:
    return [{name: row[name] for name in row if name in fields} for row in rows]
