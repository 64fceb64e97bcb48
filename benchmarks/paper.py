"""Run the whole experiment of Ulmer et al. (2024) on a model of your choice.

It collects plain and chain-of-thought answers with both kinds of stated confidence, on closed-book
questions and on CoQA, then prints the paper's table and its ablation of inputs. Run it again to go
on where it stopped.
"""

import argparse
import random
import sys
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from common import data_parser, figures, print_header, print_row, read

import knowwhen
from knowwhen.collect.prompts import CONFIDENCE_REQUESTS, confidence_prompt
from knowwhen.records.record import Record, Row

SPLITS = {"train": 12_000, "validation": 1_500, "test": 1_500}
SHOTS = 10
MAX_TOKENS = 50
METHODS = ["constant", "likelihood", "platt", "apricot-binary", "apricot"]
STYLES = {"": "answer", ", CoT": "reasoning,answer"}

Splits = dict[str, list[Row]]


def draw_questions(folder: Path, name: str, sizes: dict[str, int]) -> Splits:
    """Keep each story's questions in one split. A set with one file gives all splits from that."""
    paths = [
        path for side in ("train", "test") if (path := folder / f"{name}-{side}.jsonl.gz").exists()
    ]
    if not paths:
        sys.exit(f"There is no {name}-train.jsonl.gz or {name}-test.jsonl.gz in {folder}.")
    if len(paths) == 1:
        return _divided(paths[0], sizes)
    seen = {split: size for split, size in sizes.items() if split != "test"}
    return _divided(paths[0], seen) | _divided(paths[1], {"test": sizes["test"]})


def _divided(path: Path, sizes: dict[str, int]) -> Splits:
    rows, rng, by_story = read(path), random.Random(0), defaultdict(list)
    for row in rows:
        by_story[row.get("story_id", row["question"])].append(row)
    stories = rng.sample(list(by_story.values()), len(by_story))
    pools: Splits = {split: [] for split in sizes}
    for story in stories:
        pools[min(sizes, key=lambda split: len(pools[split]) / sizes[split])] += story
    if any(len(pools[split]) < size for split, size in sizes.items()):
        flags = " and ".join(f"--{split}" for split in sizes)
        sys.exit(
            f"{path} has {len(rows):,} rows, too few for {sum(sizes.values()):,}. Lower {flags}."
        )
    return {split: rng.sample(pools[split], size) for split, size in sizes.items()}


def collect(
    questions: Splits, model: knowwhen.Endpoint | str, cot: bool, folder: Path
) -> dict[str, Splits]:
    """Return the same graded answers with each kind of stated confidence."""
    rows = [row | {"split": split} for split in questions for row in questions[split]]
    shots = {} if cot or "context" in rows[0] else {"shots": SHOTS, "examples": questions["train"]}
    run = knowwhen.generate(
        rows, folder / "answers.jsonl", model=model, cot=cot, max_tokens=MAX_TOKENS, **shots
    )
    print(run.summary, file=sys.stderr)
    graded = knowwhen.grade(run.rows, grader="rouge")
    by_kind = {}
    for kind in CONFIDENCE_REQUESTS:
        asked = ask_how_sure(graded, kind, model, folder / f"{kind}.jsonl")
        by_kind[kind] = {split: [row for row in asked if row["split"] == split] for split in SPLITS}
    return by_kind


def ask_how_sure(
    rows: list[Row], kind: str, model: knowwhen.Endpoint | str, path: Path
) -> list[Row]:
    """Ask as `generate --confidence` does, which would pay for the answers a second time."""
    prompts = [
        {
            "id": str(number),
            "question": confidence_prompt(record, record.reasoning, record.answer, kind),
        }
        for number, record in enumerate(map(Record.from_row, rows))
    ]
    run = knowwhen.generate(prompts, path, model=model, template="{question}")
    replies = {int(row["id"]): row["answer"] for row in run.rows}
    request = {"confidence_request": CONFIDENCE_REQUESTS[kind]}
    return [row | request | {"confidence_reply": replies.get(n)} for n, row in enumerate(rows)]


def measure(
    answers: dict[str, dict[str, Splits]], settings: knowwhen.FineTuning
) -> tuple[dict[str, str], dict[str, str]]:
    """Return one column of the main table, and one of the ablation."""

    def compare(splits: Splits, methods: list[str], inputs: str) -> dict:
        comparison = knowwhen.compare(
            splits["train"],
            splits["test"],
            methods=["constant", *methods],
            validation=splits["validation"],
            group_by="story_id" if "story_id" in splits["train"][0] else None,
            fine_tuning=replace(settings, inputs=inputs),
        )
        for name, reason in comparison.skipped.items():
            print(f"Skipped {name}: {reason}.", file=sys.stderr)
        return comparison.methods

    alone = compare(answers[""]["percent"], ["apricot"], "question")
    table, ablation = {}, {"question": figures(alone["apricot"])}
    for style, by_kind in answers.items():
        inputs = f"question,{STYLES[style]}"
        results = compare(by_kind["percent"], METHODS, inputs)
        table[f"Accuracy{style}"] = f"{results['constant'].accuracy.value:.0%}"
        table |= {name + style: figures(results.get(name)) for name in METHODS}
        added = "+CoT" if style else "+answer"
        ablation[added] = figures(results.get("apricot"))
        for kind, splits in by_kind.items():
            results = compare(splits, ["verbalized", "apricot"], f"{inputs},confidence")
            stated = results.get("verbalized")
            rate = f" (success {stated.success_rate:.0%})" if stated else ""
            table[f"verbalized {kind}{style}"] = figures(stated) + rate
            ablation[f"{added} +{kind}"] = figures(results.get("apricot"))
    return table, ablation


def arguments() -> argparse.Namespace:
    parser = data_parser(__doc__)
    parser.add_argument("--model", required=True, help="as for `knowwhen generate`")
    parser.add_argument("--base-url", help="of an OpenAI-compatible endpoint")
    parser.add_argument("--sets", nargs="+", default=["triviaqa", "coqa"], help="names in --data")
    parser.add_argument("--work", type=Path, default=Path("build/paper"), help="answers and fits")
    for split, size in SPLITS.items():
        parser.add_argument(f"--{split}", type=int, default=size, help=f"rows (default {size})")
    parser.add_argument("--preset", default="paper", help="or laptop")
    parser.add_argument("--backbone")
    parser.add_argument("--steps", type=int)
    parser.add_argument("--tune", type=int, default=0, help="the paper searched 50 trials")
    return parser.parse_args()


def main() -> None:
    args = arguments()
    model = knowwhen.Endpoint(args.model, args.base_url) if args.base_url else args.model
    given = {name: getattr(args, name) for name in ("preset", "backbone", "steps", "tune")}
    settings = knowwhen.FineTuning(**given, checkpoints=args.work / "fits")
    sizes = {split: getattr(args, split) for split in SPLITS}
    questions = {name: draw_questions(args.data, name, sizes) for name in args.sets}
    columns = []
    for name, splits in questions.items():
        answers = {
            style: collect(
                splits, model, bool(style), args.work / name / ("cot" if style else "plain")
            )
            for style in STYLES
        }
        columns.append(measure(answers, settings))
    for title, parts in zip(
        ("Method", "Inputs of apricot"), zip(*columns, strict=True), strict=True
    ):
        print_header(f"{title}: Brier / ECE / AUROC", *args.sets)
        for row in parts[0]:
            print_row(row, *(part[row] for part in parts))
        print()


if __name__ == "__main__":
    try:
        main()
    except knowwhen.InputError as error:
        sys.exit(f"Error: {error}")
