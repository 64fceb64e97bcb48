"""Check `report` against reference figures for ExplainaBoard's sample outputs, to the last digit.

DIR has a folder for each task. The figures come from seqeval, sacreBLEU, rouge-score and SQuAD's
own script. It exits with 1 if any differs.
"""

import sys
import warnings
from dataclasses import dataclass, field
from pathlib import Path

from common import data_parser, print_header, print_row

import knowwhen


@dataclass
class Case:
    task: str
    gold: str | None
    expected: dict[str, dict[str, str]]  # By file, then by figure.
    options: dict[str, bool] = field(default_factory=dict)


def accuracy(share: str, right: int) -> dict[str, str]:
    return {"accuracy": share, "right": str(right)}


def named(names: str, values: str) -> dict[str, str]:
    return dict(zip(names.split(), values.split(), strict=True))


SPANS, ROUGES, LIKELIHOOD = (
    "precision recall f1",
    "rouge1 rouge2 rougeL",
    "log_probability perplexity",
)
CASES = [
    Case(
        "text-classification",
        "sst2-dataset.tsv",
        {
            "sst2-cnn-output.txt": accuracy("0.8572", 1561),
            "sst2-lstm-output.txt": accuracy("0.8803", 1603),
        },
    ),
    Case(
        "text-pair-classification",
        "snli-dataset.tsv.gz",
        {
            "snli-roberta-output.txt": accuracy("0.8644", 8644)
            | named("without_dash dashes", "0.8799 176")
        },
    ),
    Case(
        "text-pair-classification",
        None,
        {
            "xnli-en-mlpp.json.gz": accuracy("0.7872", 3944),
            "xnli-en-mt5base.json.gz": accuracy("0.7677", 3846),
        },
    ),
    Case(
        "aspect-sentiment",
        "absa-dataset.tsv",
        dict.fromkeys(
            ("absa-example-output.txt", "absa-example-output-confidence.json"),
            accuracy("0.9100", 91),
        ),
    ),
    Case(
        "ner",
        "conll2003-dataset.conll.gz",
        {
            "conll2003-elmo-output.conll.gz": named(
                f"{SPANS} accuracy", "0.9214 0.9230 0.9222 0.9825"
            )
        },
    ),
    Case(
        "chunking",
        "dataset-test-conll00.tsv.gz",
        {"test-conll00-predictions.tsv.gz": named(f"{SPANS} n", "0.9613 0.9610 0.9612 2007")},
        {"skip_unaligned": True},
    ),
    Case("word-segmentation", "test.tsv", {"prediction.tsv": named(SPANS, "0.9048 0.9500 0.9268")}),
    Case(
        "extractive-qa",
        "dataset-xquad-en.json.gz",
        {"output-xquad-en.json": named("exact_match f1", "0.6975 0.8236")},
    ),
    Case(
        "extractive-qa",
        None,
        {"xquad-en-mt5base.json.gz": named("exact_match f1", "0.6857 0.8114")},
    ),
    Case(
        "multiple-choice",
        "fig_qa-dataset.json.gz",
        {
            "fig_qa-roberta-output.json": accuracy("0.8949", 979),
            "fig_qa-bert-output.json": accuracy("0.8364", 915),
            "fig_qa-gpt3-output.json": accuracy("0.6508", 712),
            "fig_qa-gptneo-output.json": accuracy("0.5722", 626),
            "fig_qa-gpt2-output.json": accuracy("0.5430", 594),
        },
    ),
    Case(
        "summarization",
        "cnndm_mini-dataset.tsv.gz",
        {"cnndm_mini-bart-output.txt": named(ROUGES, "0.3197 0.1286 0.2293")},
    ),
    Case(
        "summarization",
        "cnndm_mini-dataset.tsv.gz",
        {"cnndm_mini-bart-output.txt": named(ROUGES, "0.3322 0.1317 0.2354")},
        {"stem": True},
    ),
    Case(
        "translation",
        "ted_multi_slk_eng-dataset.tsv.gz",
        {"ted_multi_slk_eng-nmt-output.txt.gz": named("bleu chrf", "24.10 45.58")},
    ),
    Case(
        "language-modeling",
        "wikitext-dataset.txt.gz",
        {
            "wikitext-sys1-output.txt.gz": named(LIKELIHOOD, "-6.6023 736.76"),
            "wikitext-sys2-output.txt.gz": named(LIKELIHOOD, "-6.0635 429.89"),
        },
    ),
    Case(
        "kg-link-prediction",
        "data_mini.json",
        {"test-kg-prediction-no-user-defined.json": named("mrr hits@1 hits@5", "0.5861 0.5 0.6")},
    ),
]


def figures_of(system) -> dict[str, float]:
    """The metrics, and the counts that the reference gives beside them."""
    figures = {name: estimate.value for name, estimate in system.metrics.items()} | {"n": system.n}
    if system.confusion:
        labels, counts = system.confusion.labels, system.confusion.counts
        figures["right"] = sum(row[number] for number, row in enumerate(counts))
        figures["dashes"] = sum(counts[labels.index("-")]) if "-" in labels else 0
        figures["without_dash"] = figures["right"] / (system.n - figures["dashes"])
    return figures


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--pages", type=Path, help="a folder to write each report to")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", knowwhen.KnowwhenWarning)
    print_header("Output", "Figure", "Reference", "knowwhen", "Equal")
    equal = []
    for number, case in enumerate(CASES):
        folder = arguments.data / case.task
        files = [folder / name for name in case.expected]
        gold = case.gold and folder / case.gold
        report = knowwhen.analyse(files, task=case.task, gold=gold, encoder=None, **case.options)
        if arguments.pages:
            report.save(arguments.pages / f"{number}-{case.task}.html")
        for system, (name, expected) in zip(report.systems, case.expected.items(), strict=True):
            for figure, wanted in expected.items():
                found = f"{figures_of(system)[figure]:.{len(wanted.partition('.')[2])}f}"
                equal.append(found == wanted)
                print_row(name, figure, wanted, found, "yes" if equal[-1] else "NO")
    print(f"\n{sum(equal)} of {len(equal)} figures are equal.")
    sys.exit(0 if all(equal) else 1)


if __name__ == "__main__":
    main()
