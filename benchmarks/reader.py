"""What a second reader adds, and how fast it reads.

DIR has `answers`. Run it with OMP_NUM_THREADS=1. Readings are cached, so it can be run again.
"""

import gc
import random
import resource
import tempfile
import time
from functools import cache, partial
from pathlib import Path
from unittest import mock

import numpy as np
import torch
import transformers
from common import data_parser, print_header, print_row, read
from tracks import TEXT, TRACKS, only

import knowwhen
from knowwhen.fitting import second_reading
from knowwhen.models.torch.reading import LocalReader
from knowwhen.stats.metrics import auroc

LOGS = {"tq-llama2": 800, "tq-chatgpt": 800, "nq-llama70": 800, "gsm-175b": 200}
RISKS, FEWER_ROWS = {"tq-llama2": 0.4}, 400
TIMED_ROWS, COMPARED_ROWS, BATCH = 32, 100, 16


def splits(data: Path, log: str, most: int | None = None) -> list[list[dict]]:
    sides = [read(data / "answers" / log / f"{side}.jsonl.gz") for side in ("train", "test")]
    for rows in sides:
        random.Random(0).shuffle(rows)
    return [rows[: most or LOGS[log]] for rows in sides]


def confidences(
    fitted: knowwhen.Calibrator, rows: list[dict], fields: set[str] = TEXT
) -> np.ndarray:
    return np.array([row["confidence"] for row in fitted.score_rows(only(fields, rows))])


def gains(data: Path, reader: str, logs: list[str]) -> None:
    print_header("Log", "Track", "AUROC without", "With the reader", "Added")
    for log in logs:
        train, test = splits(data, log)
        for track in ("text", "signals", "samples"):
            fields, needs = TRACKS[track]
            if needs.isdisjoint(train[0]):
                continue
            scored = []
            for settings in ({}, {"reader": reader}):
                fitted = knowwhen.fit(only(fields | {"correct"}, train), **settings)
                found = zip(test, confidences(fitted, test, fields), strict=True)
                scored.append([row | {"confidence": value} for row, value in found])
            change = knowwhen.evaluate(scored[1], against=scored[0]).against.changes["auroc"]
            print_row(log, track, change.old, change.new, change.difference)


def doubt(data: Path, reader: str) -> None:
    """Compare the share of test answers that pass at a risk, with the best threshold for each."""
    print_header("Log", "Risk", "Coverage without", "Reading all", "Reading in doubt", "Rows read")
    for log, risk in RISKS.items():
        train, test = splits(data, log, FEWER_ROWS)
        rows, wrong = only(TEXT | {"correct"}, train), ~np.array([row["correct"] for row in test])
        fits = [knowwhen.fit(rows, max_risk=risk)]
        with mock.patch.object(second_reading, "_band_in_doubt", return_value=(0, 1)):
            fits.append(knowwhen.fit(rows, max_risk=risk, reader=reader))
        fits.append(knowwhen.fit(rows, max_risk=risk, reader=reader))
        scores, answered = (
            [confidences(fitted, test) for fitted in fits],
            np.arange(1, len(test) + 1),
        )
        passing = (wrong[np.argsort(-each)].cumsum() <= risk * answered for each in scores)
        coverages = [answered[each].max(initial=0) / len(test) for each in passing]
        print_row(log, risk, *coverages, f"{np.mean(scores[2] != scores[0]):.0%}")


def speed(data: Path, reader: str) -> None:
    train, test = splits(data, "tq-llama2", FEWER_ROWS)
    labels = np.array([row["correct"] for row in test[:COMPARED_ROWS]])
    print_header("How", "Rows a second", "AUROC", "Peak memory so far, in GB")
    with tempfile.TemporaryDirectory() as folder:
        knowwhen.fit(only(TEXT | {"correct"}, train), reader=reader, quality="fast").save(folder)
        for title, in_eight_bits in (("As it runs", True), ("The same in 32 bits", False)):
            gc.collect()
            with mock.patch(
                "knowwhen.models.torch.reading.can_quantise", return_value=in_eight_bits
            ):
                fitted, start = knowwhen.load(folder), time.process_time()
            found = confidences(fitted, test[:COMPARED_ROWS])
            rate = COMPARED_ROWS / (time.process_time() - start)
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
            print_row(title, f"{rate:.1f}", auroc(found, labels), f"{peak:.1f}")
            del fitted
    tokenizer = transformers.AutoTokenizer.from_pretrained(reader)
    model = transformers.AutoModelForCausalLM.from_pretrained(reader, dtype=torch.float32)
    prompts = [f"Question: {row['question']}\nAnswer: {row['answer']}" for row in test[:TIMED_ROWS]]
    prompts, start = sorted(prompts, key=len), time.process_time()
    with torch.inference_mode():
        for first in range(0, TIMED_ROWS, BATCH):
            model(**tokenizer(prompts[first : first + BATCH], padding=True, return_tensors="pt"))
    rate = TIMED_ROWS / (time.process_time() - start)
    print_row("A plain, batched 32-bit pass over question and answer", f"{rate:.1f}", "", "")


def remembering(read):
    """Wrap a reader's method so that it reads no text twice."""
    known = {}

    def read_once(reader, opening, continuations):
        new = [each for each in dict.fromkeys(continuations) if (opening, each) not in known]
        known.update(
            zip(((opening, each) for each in new), read(reader, opening, new), strict=True)
        )
        return [known[opening, each] for each in continuations]

    return read_once


def main() -> None:
    parts = {"gains": gains, "doubt": doubt, "speed": speed}
    parser = data_parser(__doc__)
    parser.add_argument("--reader", default="HuggingFaceTB/SmolLM2-1.7B-Instruct")
    parser.add_argument("part", choices=parts)
    parser.add_argument("--logs", nargs="+", default=list(LOGS), help="for gains")
    args = parser.parse_args()
    parts["gains"] = partial(gains, logs=args.logs)
    if args.part != "speed":  # Every fit then shares one copy of the model.
        second_reading.open_reader = cache(second_reading.open_reader)
        LocalReader.read = remembering(LocalReader.read)
    parts[args.part](args.data, args.reader)


if __name__ == "__main__":
    main()
