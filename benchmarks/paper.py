"""Run the whole experiment of Ulmer et al. (2024) on a model of your choice.

It collects plain and chain-of-thought answers with both kinds of stated confidence, on closed-book
questions and on CoQA, then prints the paper's table and its ablation of inputs. Run it again to go
on where it stopped. docs/reference/apricot.md describes the files of questions.
"""

import argparse
import random
import re
import sys
import warnings
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from common import print_header, print_row, read

import knowwhen
from knowwhen.cli.endings import ending_plainly
from knowwhen.cli.flags.declaring import call_with_flags
from knowwhen.cli.flags.model import ModelFlags
from knowwhen.cli.output import show_warning
from knowwhen.errors import check_extra
from knowwhen.evaluation.comparison.results import MethodResult
from knowwhen.generation.prompts import CONFIDENCE_REQUESTS, confidence_prompt
from knowwhen.methods.apricot.settings import LIBRARIES, PRESETS
from knowwhen.models.specs import Model
from knowwhen.records.record import Record, Row

SPLITS = {"train": 12_000, "validation": 1_500, "test": 1_500}
SHOTS = 10
MAX_TOKENS = 50
METHODS = ["constant", "likelihood", "platt", "apricot-binary", "apricot"]
STYLES = {"": "answer", ", CoT": "reasoning,answer"}

CALLS_FOR_A_QUESTION = len(STYLES) * (1 + len(CONFIDENCE_REQUESTS))
METRICS = {"brier": "Brier", "ece": "ECE", "smece": "smECE", "auroc": "AUROC"}

Splits = dict[str, list[Row]]


def draw_questions(folder: Path, name: str, sizes: dict[str, int]) -> Splits:
    """Keep each story's questions in one split. A set with one file gives all splits from that."""
    found = (min(folder.glob(f"{name}-{side}.*"), default=None) for side in ("train", "test"))
    if not (paths := [path for path in found if path]):
        raise knowwhen.InputError(
            f"{folder} has no {name}-train.jsonl or {name}-test.jsonl, in that or another format. "
            "Add questions with references, or name your own files with --sets."
        )
    if len(paths) == 1:
        return _divided(paths[0], sizes)
    seen = {split: size for split, size in sizes.items() if split != "test"}
    return _divided(paths[0], seen) | _divided(paths[1], {"test": sizes["test"]})


def _divided(path: Path, sizes: dict[str, int]) -> Splits:
    rows, rng, by_story = read(path), random.Random(0), defaultdict(list)
    for number, row in enumerate(rows, start=1):
        if not row.get("references"):
            raise knowwhen.InputError(f"{path}, row {number}: there are no 'references'. Add them.")
        by_story[row.get("story_id", row["question"])].append(row)
    stories = rng.sample(list(by_story.values()), len(by_story))
    pools: Splits = {split: [] for split in sizes}
    for story in stories:
        pools[min(sizes, key=lambda split: len(pools[split]) / sizes[split])] += story
    if any(len(pools[split]) < size for split, size in sizes.items()):
        flags = " and ".join(f"--{split}" for split in sizes)
        raise knowwhen.InputError(
            f"{path} has {len(rows):,} rows, too few for {sum(sizes.values()):,}. Lower {flags}."
        )
    return {split: rng.sample(pools[split], size) for split, size in sizes.items()}


def collect(questions: Splits, model: Model, cot: bool, folder: Path) -> dict[str, Splits]:
    """Return the same graded answers with each kind of stated confidence."""
    rows = [row | {"split": split} for split in questions for row in questions[split]]
    shots = {} if cot or "context" in rows[0] else {"shots": SHOTS, "examples": questions["train"]}
    run = knowwhen.generate(
        rows, folder / "answers.jsonl", model=model, cot=cot, max_tokens=MAX_TOKENS, **shots
    )
    print(run.summary, file=sys.stderr)
    # The paper has no multiple choice, where ROUGE would set a letter beside an option's words.
    graded = knowwhen.grade(run.rows, grader="choice" if rows[0].get("choices") else "rouge")
    by_kind = {}
    for kind in CONFIDENCE_REQUESTS:
        asked = ask_how_sure(graded, kind, model, folder / f"{kind}.jsonl")
        by_kind[kind] = {split: [row for row in asked if row["split"] == split] for split in SPLITS}
    return by_kind


def ask_how_sure(rows: list[Row], kind: str, model: Model, path: Path) -> list[Row]:
    """Ask as `generate --confidence` does, but about empty answers too."""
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


def figures(result: MethodResult | None) -> str:
    if result is None:
        return "-"
    values = (getattr(result, name).value for name in METRICS)
    return " / ".join("-" if value is None else f"{value:.3f}".lstrip("0") for value in values)


def measure(
    answers: dict[str, dict[str, Splits]], settings: knowwhen.FineTuning
) -> tuple[dict[str, str], dict[str, str]]:
    """Return one column of the main table, and one of the ablation."""

    def compare(splits: Splits, methods: list[str], inputs: str) -> dict:
        try:
            comparison = knowwhen.compare(
                splits["train"],
                splits["test"],
                methods=["constant", *methods],
                validation=splits["validation"],
                group_by="story_id" if "story_id" in splits["train"][0] else None,
                fine_tuning=replace(settings, inputs=inputs),
            )
        except knowwhen.InputError as error:  # One empty cell must not cost the whole table.
            print(f"Skipped the fits on {inputs}. {error}", file=sys.stderr)
            return {}
        for name, reason in comparison.skipped.items():
            print(f"Skipped {name}: {reason}.", file=sys.stderr)
        return comparison.methods

    alone = compare(answers[""]["percent"], ["apricot"], "question")
    table, ablation = {}, {"question": figures(alone.get("apricot"))}
    for style, by_kind in answers.items():
        inputs = f"question,{STYLES[style]}"
        results = compare(by_kind["percent"], METHODS, inputs)
        accuracy = fmean(row["correct"] for row in by_kind["percent"]["test"])
        table[f"Accuracy{style}"] = f"{accuracy:.0%}"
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
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of the questions")
    parser.add_argument("--dry-run", action="store_true", help="check the files, and count calls")
    asking = parser.add_argument_group("the model, as for `knowwhen generate`")
    asking.add_argument("--model", required=True)
    asking.add_argument("--no-chat", action="store_true")
    for flag in ("--base-url", "--api-key-env", "--device"):
        asking.add_argument(flag)
    for flag in ("--concurrency", "--rate-limit", "--batch-size", "--thinking-tokens"):
        asking.add_argument(flag, type=int)
    parser.add_argument("--sets", nargs="+", default=["triviaqa", "coqa"], help="names in --data")
    parser.add_argument("--work", type=Path, default=Path("build/paper"), help="answers and fits")
    for split, size in SPLITS.items():
        parser.add_argument(f"--{split}", type=int, default=size, help=f"rows (default {size})")
    parser.add_argument("--preset", default="paper", help="`paper`, for a GPU, or `laptop`")
    parser.add_argument("--backbone", help="the encoder to fine-tune, in place of the preset's")
    parser.add_argument("--steps", type=int, help="of fine-tuning, in place of the preset's")
    parser.add_argument("--tune", type=int, default=0, help="the paper searched 50 trials")
    return parser.parse_args()


def check_fine_tuning(settings: knowwhen.FineTuning) -> None:
    """Refuse now what would otherwise fail after every answer has been paid for."""
    check_extra("train", "Fine-tuning APRICOT", *LIBRARIES)
    from knowwhen.models.torch.loading import load_config

    backbone = settings.backbone or PRESETS[settings.preset](True).backbone
    load_config(str(backbone), "Or use --preset laptop, or another --backbone.")


def main() -> None:
    args = arguments()
    model = call_with_flags(ModelFlags, vars(args)).model(args.model)
    given = {name: getattr(args, name) for name in ("preset", "backbone", "steps", "tune")}
    settings = knowwhen.FineTuning(**given, checkpoints=args.work / "fits")
    sizes = {split: getattr(args, split) for split in SPLITS}
    questions = {name: draw_questions(args.data, name, sizes) for name in args.sets}
    calls = len(questions) * sum(sizes.values()) * CALLS_FOR_A_QUESTION
    print(f"The whole experiment takes at least {calls:,} calls to {model.name}.", file=sys.stderr)
    if args.dry_run:
        return
    check_fine_tuning(settings)
    # A trial and the full run draw other examples, so each keeps its own answers.
    work = args.work / re.sub(r"\W+", "-", f"{model.name} {list(sizes.values())}").strip("-")
    columns = []
    for name, splits in questions.items():
        answers = {
            style: collect(splits, model, bool(style), work / name / ("cot" if style else "plain"))
            for style in STYLES
        }
        columns.append(measure(answers, settings))
    for title, parts in zip(
        ("Method", "Inputs of apricot"), zip(*columns, strict=True), strict=True
    ):
        print_header(f"{title}: {' / '.join(METRICS.values())}", *args.sets)
        for row in parts[0]:
            print_row(row, *(part[row] for part in parts))
        print()


if __name__ == "__main__":
    warnings.showwarning = show_warning
    with ending_plainly():
        main()
