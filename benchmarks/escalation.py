"""What escalating to a stronger model wins, and what `--max-loss` certifies. DIR has `routing`."""

from common import data_parser, print_header, print_row, read
from tracks import TEXT, only

import knowwhen

LOGS, MAX_LOSS = ("mmlupro-8b-70b", "crux-mini-4o", "nq-davinci-chatgpt"), 0.05
LABELS = {"correct", "fallback_correct"}


def main() -> None:
    data = data_parser(__doc__).parse_args().data / "routing"
    print_header(
        *("Log", "Accuracy", "The stronger model's", "Gap won by escalating half"),
        *(f"Escalated with `--max-loss {MAX_LOSS}`", "Accuracy lost"),
    )
    for log in LOGS:
        train, test = (read(data / log / f"{side}.jsonl.gz") for side in ("train", "test"))
        figures = []
        for settings in ({}, {"max_loss": MAX_LOSS}):
            fitted = knowwhen.fit(only(TEXT | LABELS, train), **settings)
            scored = zip(test, fitted.score_rows(only(TEXT, test)), strict=True)
            figures.append(knowwhen.evaluate([row | scores for row, scores in scored]))
        ranked, certified = (each.escalation for each in figures)
        print_row(
            *(log, figures[0].accuracy.value, ranked.fallback_accuracy.value, ranked.gap_won),
            *(certified.escalated.value, certified.loss),
        )


if __name__ == "__main__":
    main()
