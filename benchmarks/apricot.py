"""Set both APRICOT variants beside the baselines and `stacked`, and test the paper's claims."""

from pathlib import Path

from common import data_parser, figures, print_header, print_row, read
from tracks import TEXT, only

import knowwhen
from knowwhen.evaluation.comparison.comparing import USUAL_METHODS

LOGS = ["tq-llama2", "nq-llama70", "nq-davinci", "mmlupro-8b"]
VARIANTS = ["apricot-binary", "apricot"]
QUESTION_ALONE = "apricot, question alone"


def measure(folder: Path, work: Path, seeds: int) -> dict[str, str]:
    train, test = read(folder / "train.jsonl.gz"), read(folder / "test.jsonl.gz")
    shared = {"seeds": seeds, "fine_tuning": knowwhen.FineTuning(checkpoints=work)}
    # Apart from the rest and without signals, so that "the best" is one of the pair in question.
    texts = [only(TEXT | {"correct"}, rows) for rows in (train, test)]
    tuned = knowwhen.compare(*texts, methods=VARIANTS, ablate=True, **shared)
    others = [name for name in USUAL_METHODS if name not in VARIANTS]
    results = knowwhen.compare(train, test, methods=others, **shared).methods | tuned.methods
    cells = {name: figures(results.get(name)) for name in USUAL_METHODS}
    cells[QUESTION_ALONE] = figures(tuned.ablation["question"])
    print(f"\n{folder.name}: {cells}\n\n{tuned.summary()}\n", flush=True)
    return cells


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--logs", nargs="+", default=LOGS)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--work", type=Path, default=Path("build/apricot"), help="finished fits")
    args = parser.parse_args()
    by_log = [measure(args.data / log, args.work, args.seeds) for log in args.logs]
    print_header("Brier / ECE / AUROC", *args.logs)
    for name in by_log[0]:
        print_row(name, *(cells[name] for cells in by_log))


if __name__ == "__main__":
    main()
