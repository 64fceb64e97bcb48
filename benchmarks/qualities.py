"""What each `--quality` gains and costs, by `fit`'s own held-out figures on a training split.

DIR has `answers`. Run it with OMP_NUM_THREADS=1.
"""

import time

from common import data_parser, print_header, print_row, read
from tracks import TEXT, only

import knowwhen

LOG, TIMED_ROWS = "tq-llama2", 100


def main() -> None:
    folder = data_parser(__doc__).parse_args().data / "answers" / LOG
    train, test = (read(folder / f"{side}.jsonl.gz") for side in ("train", "test"))
    print_header("Log", "Setting", "Held-out AUROC", "Rows a second")
    for quality in ("fast", "balanced", "best"):
        calibrator = knowwhen.fit(only(TEXT | {"correct"}, train), quality=quality)
        start = time.process_time()
        list(calibrator.score_rows(only(TEXT, test[:TIMED_ROWS])))
        rate = TIMED_ROWS / (time.process_time() - start)
        auroc = calibrator.held_out.calibrator.auroc
        print_row(LOG, f"`--quality {quality}`", auroc, f"{float(f'{rate:.2g}'):,.0f}")


if __name__ == "__main__":
    main()
