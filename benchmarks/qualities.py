"""What each `--quality` gains and costs, by `fit`'s own held-out figures on training splits.

DIR has `answers` and `rag`. Run it with OMP_NUM_THREADS=1.
"""

import time

from common import data_parser, print_header, print_row, read
from tracks import TEXT, only

import knowwhen
from knowwhen.models.onnx import DEFAULT_ENTAILMENT

TIMED_ROWS = 100
FAST, BALANCED, BEST = ({"quality": name} for name in ("fast", "balanced", "best"))
TRIALS = {
    "answers/tq-llama2": (FAST, BALANCED, BEST),
    "rag/ragtruth-qa": (FAST, BALANCED, {"entailment": DEFAULT_ENTAILMENT}),
}


def share_on_a_marked_span(calibrator: knowwhen.Calibrator, rows: list) -> float:
    """Of the answers in which people marked something, how often is the named sentence among it?"""
    marked, hits = [row for row in rows if row["unsupported"]], 0
    for row, scored in zip(marked, calibrator.score_rows(marked, explain=True), strict=True):
        sentence = scored["least_supported"]["sentence"]
        start = row["answer"].index(sentence)
        hits += any(a < start + len(sentence) and b > start for a, b in row["unsupported"])
    return hits / len(marked)


def main() -> None:
    data = data_parser(__doc__).parse_args().data
    print_header("Log", "Setting", "Held-out AUROC", "Rows a second", "Names a marked sentence")
    for log, trials in TRIALS.items():
        train, test = (read(data / log / f"{side}.jsonl.gz") for side in ("train", "test"))
        for settings in trials:
            calibrator = knowwhen.fit(only(TEXT | {"correct"}, train), **settings)
            start = time.process_time()
            list(calibrator.score_rows(only(TEXT, test[:TIMED_ROWS])))
            rate = TIMED_ROWS / (time.process_time() - start)
            # Every setting names the same sentence.
            has_spans = "unsupported" in test[0] and settings is FAST
            print_row(
                log.partition("/")[2],
                f"`--quality {settings['quality']}`" if "quality" in settings else "`--entailment`",
                calibrator.held_out.calibrator.auroc,
                f"{float(f'{rate:.2g}'):,.0f}",
                f"{share_on_a_marked_span(calibrator, test):.0%}" if has_spans else "",
            )


if __name__ == "__main__":
    main()
