"""What the benchmark scripts share."""

import argparse
from collections.abc import Iterator
from pathlib import Path

from knowwhen.evaluation.comparison.results import MethodResult
from knowwhen.records.record import Row
from knowwhen.records.sources import read_records


def data_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "--data", type=Path, required=True, help="see docs/results.md for its layout"
    )
    return parser


def read(path: Path) -> list[Row]:
    return [dict(record.row) for record in read_records(path, columns=["question"])]


def repeated(rows: list[Row], size: int) -> Iterator[Row]:
    """Repeat rows up to a size. Copies are numbered, or their embeddings would be remembered."""
    for number in range(size):
        copy, row = number // len(rows), rows[number % len(rows)]
        yield row | {name: f"{copy} {row[name]}" for name in ("question", "answer") if copy}


def figures(result: MethodResult | None) -> str:
    """Write Brier, ECE and AUROC in one cell."""
    if result is None:
        return "-"
    values = result.brier.value, result.ece.value, result.auroc.value
    return " / ".join("-" if value is None else f"{value:.3f}".lstrip("0") for value in values)


def print_header(*titles: str) -> None:
    print_row(*titles)
    print_row(*["---"] * len(titles))


def print_row(*cells: object) -> None:
    """Print a row of a Markdown table at once, so that a stopped run keeps what it measured."""
    texts = (f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in cells)
    texts = ("-" if text == "nan" else text for text in texts)
    print(f"| {' | '.join(texts)} |", flush=True)
