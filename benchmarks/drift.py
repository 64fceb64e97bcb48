"""How soon `monitor` notices trivia turning into maths, and how often it cries wolf.

Only the text of each row is shown, so no signal that one log lacks gives the change away.
"""

import random
import statistics
import warnings

import numpy as np
from common import data_parser, print_header, print_row, read

import knowwhen
from knowwhen.stats.intervals import proportion

TRIVIA, MATHS = "tq-chatgpt", "gsm-175b"
ROWS_AFTER_THE_CHANGE = 500


def text_of(data, name: str) -> list:
    rows = read(data / name / "train.jsonl.gz") + read(data / name / "test.jsonl.gz")
    return [{field: row[field] for field in ("question", "answer", "correct")} for row in rows]


def trial(trivia: list, maths: list, size: int, seed: int, **settings) -> tuple[bool, list]:
    """Each run has its own training rows. Return if it cried wolf, and each change's delay."""
    rng = random.Random(seed)
    rows = rng.sample(trivia, len(trivia))
    calibrator = knowwhen.fit(rows[:size], max_risk=0.15, seed=seed, **settings)
    usual = list(calibrator.score_rows(rows[size:]))
    changed = list(calibrator.score_rows(rng.sample(maths, ROWS_AFTER_THE_CHANGE)))
    before, after = usual[:-ROWS_AFTER_THE_CHANGE], usual[-ROWS_AFTER_THE_CHANGE:]
    delays = []
    for share in (1, 0.25):
        mixed = [
            new if rng.random() < share else old for new, old in zip(changed, after, strict=True)
        ]
        alarms = knowwhen.monitor(calibrator, before + mixed).alarms
        first = min((int(alarm.at.split()[-1]) for alarm in alarms), default=np.inf)
        delays.append(first - len(before))
    return bool(knowwhen.monitor(calibrator, usual).alarms), delays


def main() -> None:
    data = data_parser(__doc__).parse_args().data
    warnings.simplefilter("ignore", knowwhen.KnowwhenWarning)
    trivia, maths = text_of(data, TRIVIA), text_of(data, MATHS)
    print_header(
        *("Training rows", "Encoder", "Runs", "Unchanged rows", "False alarms"),
        *("Rows to the alarm, all maths", "The same, a quarter maths"),
    )
    for size, runs, settings in (
        (200, 40, {"encoder": None}),
        (1000, 20, {"encoder": None}),
        (1000, 2, {}),
    ):
        false, delays = zip(
            *(trial(trivia, maths, size, n, **settings) for n in range(runs)), strict=True
        )
        share = proportion(np.array(false), np.arange(runs))
        print_row(
            *(size, "none" if settings else "default", runs, len(trivia) - size),
            f"{sum(false)} ({share.low:.0%} to {share.high:.0%})",
            *map(delay_of, zip(*delays, strict=True)),
        )


def delay_of(delays: tuple) -> str:
    found = [delay for delay in delays if 0 < delay < np.inf]
    spread = f"{statistics.median(found):.0f}, at most {max(found)}" if found else "-"
    return spread + f" (found in {len(found)} runs)" * (len(found) < len(delays))


if __name__ == "__main__":
    main()
