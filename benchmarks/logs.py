"""Convert sample logs of other tools, and compare the records with each tool's own figures."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from common import data_parser, print_header, print_row

from knowwhen.records.record import Row

Figure = tuple[str, Callable[[list[Row]], float], float]


def records(expected: int) -> Figure:
    return "records", len, expected


def having(field: str, expected: int) -> Figure:
    return f"with `{field}`", lambda rows: sum(field in row for row in rows), expected


def accuracy(expected: float, split: str | None = None) -> Figure:
    def measure(rows: list[Row]) -> float:
        labels = [row.get("correct") for row in rows if split in (None, row.get("split"))]
        return labels.count(True) / len(labels)

    return f"accuracy on `{split}`" if split else "accuracy", measure, expected


def ungraded(size: int) -> list[Figure]:
    return [records(size), having("question", size), having("answer", size), having("correct", 0)]


def logprobs(name: str, measure: Callable[[list[float]], float], expected: float) -> Figure:
    return name, lambda rows: measure(rows[0].get("token_logprobs", [])), expected


CASES: list[tuple[str, str | None, list[Figure]]] = [
    ("lm-eval/samples_arc_easy_*", "acc", [records(5), accuracy(0.2)]),
    ("lm-eval/samples_arc_easy_*", "acc_norm", [records(5), accuracy(0.2)]),
    ("lm-eval/samples_gsm8k_*", "strict-match", [records(10), accuracy(0.1)]),
    ("lm-eval/samples_gsm8k_*", "flexible-extract", [records(10), accuracy(0.8)]),
    ("inspect/arc_easy_qwen.json", None, [records(3), accuracy(1 / 3)]),
    ("inspect/popularity.eval", None, [records(10), accuracy(0.8)]),
    (
        "helm/mmlu-philosophy-gpt2",
        None,
        [records(10), accuracy(0.1), accuracy(1 / 9, "test"), having("token_logprobs", 0)],
    ),
    ("helm/hellaswag-pythia-1b", None, [records(10), accuracy(0.3)]),
    ("openai/batch_input.jsonl", None, [records(50), having("question", 50), having("correct", 0)]),
    ("openai/batch_output.jsonl", None, ungraded(50)),
    (
        "openai/chat_completion_logprobs.json",
        None,
        [records(1), logprobs("tokens", len, 17), logprobs("log-probability", sum, -0.099704)],
    ),
    ("langfuse/openai-agents-2025-09-30.json", None, ungraded(1)),
    ("langfuse/langgraph-2025-08-22.json", None, ungraded(1)),
    ("langsmith/wrap_openai_runs.json", None, ungraded(1)),
    ("promptfoo/results.json", None, [records(3), accuracy(2 / 3)]),
]


def convert(path: Path, scorer: str | None) -> list[Row]:
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "records.jsonl"
        command = [sys.executable, "-m", "knowwhen", "convert", str(path), "-o", str(output)]
        command += ["--scorer", scorer] if scorer else []
        run = subprocess.run(command, capture_output=True, text=True, check=False)
        if run.returncode:
            print(run.stderr, end="", file=sys.stderr)
            return []
        with output.open(encoding="utf-8") as lines:
            return [json.loads(line) for line in lines]


def main() -> int:
    logs = data_parser(__doc__).parse_args().data / "logs"
    print_header("Log", "Scorer", "Figure", "Expected", "Found", "Same")
    mismatches = 0
    for pattern, scorer, figures in CASES:
        rows = convert(min(logs.glob(pattern), default=logs / pattern), scorer)
        for name, measure, expected in figures:
            found = measure(rows) if rows else None
            is_same = found is not None and abs(found - expected) < 1e-6
            mismatches += not is_same
            shown = ["-" if value is None else f"{value:.6g}" for value in (expected, found)]
            print_row(pattern, scorer or "-", name, *shown, "yes" if is_same else "NO")
    return 1 if mismatches else 0


if __name__ == "__main__":
    sys.exit(main())
