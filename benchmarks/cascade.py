"""How much of the AUROC that all samples add does a cascade keep?

Each log in the folder has independent draws in `samples`. Every row is scored by calibrators that
were fitted on the other folds. The intervals resample questions, and hold the fits as they are.
"""

import numpy as np
from common import data_parser, print_header, print_row

import knowwhen
from knowwhen.fitting.reading import read_dataset
from knowwhen.models.onnx import DEFAULT_ENCODER
from knowwhen.stats.intervals import bootstrap
from knowwhen.stats.metrics import auroc
from knowwhen.stats.splits import assign_folds

LIKELIHOODS = ("token_logprobs", "answer_probability")


def held_out(rows, folds, samples, **options):
    """Return each row's confidence, and the mean number of samples used."""
    rows = [row | {"samples": row.get("samples", [])[:samples]} for row in rows]
    confidence, used = np.empty(len(rows)), np.empty(len(rows))
    for fold in np.unique(folds):
        inside = np.flatnonzero(folds == fold)
        calibrator = knowwhen.fit([rows[n] for n in np.flatnonzero(folds != fold)], **options)
        scored = list(calibrator.score_rows([rows[n] for n in inside]))
        confidence[inside] = [row["confidence"] for row in scored]
        used[inside] = [row.get("samples_used", len(row["samples"])) for row in scored]
    return confidence, used.mean()


def measure(name, log, rows, args):
    folds = assign_folds(log.groups, log.correct, np.random.default_rng(0), args.folds)
    ways = {"No samples": (0, None), "All samples": (None, None)}
    for budget in args.budgets:
        ways |= {f"The first {budget}": (budget, None), f"`--cascade {budget}`": (None, budget)}
    found = {
        way: held_out(rows, folds, samples, cascade=cascade, encoder=args.encoder)
        for way, (samples, cascade) in ways.items()
    }

    def area(way, some):
        return auroc(found[way][0][some], log.correct[some])

    def added(way, some):
        return area(way, some) - area("No samples", some)

    for way, (_, used) in found.items():
        figures = (
            lambda some, way=way: area(way, some),
            lambda some, way=way: added(way, some),
            lambda some, way=way: added(way, some) / added("All samples", some),
        )
        print_row(name, way, f"{used:.2f}", *(bootstrap(figure, log.groups) for figure in figures))


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--budgets", nargs="+", type=int, default=[3])
    parser.add_argument("--folds", type=int, default=5)
    parser.add_argument("--encoder", default=DEFAULT_ENCODER)
    args = parser.parse_args()
    print_header("Log", "Calibrator", "Samples", "AUROC", "Added", "Share of what all add")
    for path in sorted([*args.data.glob("*.jsonl"), *args.data.glob("*.jsonl.gz")]):
        log, name = read_dataset(path, (), None), path.name.partition(".")[0]
        rows = [dict(record.row) for record in log.records]
        text = [{key: row[key] for key in row if key not in LIKELIHOODS} for row in rows]
        measure(f"{name}, text", log, text, args)
        measure(f"{name}, with likelihoods", log, rows, args)


if __name__ == "__main__":
    main()
